"""The sign classifier's posterior, in the form that is sampled.

A step function has no gradient. NUTS follows a stand-in whose steps are narrow logistic ramps, and
a Metropolis test on the true steps corrects each transition, so the draws are exact.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import xlog1py, xlogy

from workbench.exact.simplices import unit
from workbench.models._settings import setting, support_bounds
from workbench.models._sign_guide import approach, into_feasible_cone, separates
from workbench.results import Array

RADIUS_SD = 0.2  # of the log length, whose prior keeps the vector away from 0
RAMP = 0.6  # a ramp's width is this many standard deviations of its margin, over the dimension
PROPOSALS = 24  # after each transition; each costs one density
CHEAP_ELEMENTS = 2000  # smaller data gets more proposals


def sampled_form(model: Any, design: Array, y: Array) -> tuple["SampledSign", dict[str, Array]]:
    rows = unit(design * (2.0 * y - 1)[:, None])
    rows = rows[rows.any(axis=1)]  # a zero row is a coin toss whatever the weights
    total, size = rows.sum(axis=0), design.shape[1]
    learnt = isinstance(model.epsilon, dist.Distribution)
    least, most = support_bounds(model.epsilon) if learnt else [model.epsilon] * 2
    guide = approach(rows, total if total.any() else np.ones(size), float(least), float(most))
    if not most:
        guide = into_feasible_cone(rows, guide)
    ramps = RAMP / size * np.linalg.norm(rows @ guide.scale, axis=1)
    sampled = SampledSign(model, *guide, np.linalg.inv(guide.scale), np.array([least, most]))
    return sampled, {"rows": np.ascontiguousarray(rows.T / ramps)}


@dataclass(frozen=True)
class SampledSign:
    """The direction is that of centre + scale u. Each column of `rows` is t x over its ramp."""

    model: Any
    centre: Array
    scale: Array
    inverse_scale: Array
    limits: Array  # of ε

    whitened: ClassVar = True

    def __call__(self, rows: Any) -> None:
        margins, epsilon = self._prior(rows)
        errors = jnp.sum(margins <= 0, dtype=float)
        numpyro.factor("labels", xlogy(errors, epsilon) + xlog1py(len(margins) - errors, -epsilon))

    def stand_in(self, rows: Any) -> None:
        margins, epsilon = self._prior(rows)
        chances = epsilon + (1 - 2 * epsilon) * jax.nn.sigmoid(margins)
        numpyro.factor("labels", jnp.log(chances + 1e-100).sum())

    def _prior(self, rows: Any) -> tuple[Any, Any]:
        size = len(self.centre)
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real_vector, (), (size,)))
        vector = self.centre + self.scale @ u
        log_length = jnp.log(vector @ vector) / 2
        numpyro.factor("length", -((log_length / RADIUS_SD) ** 2) / 2 - size * log_length)
        direction = vector * jnp.exp(-log_length) if size > 1 else jnp.sign(vector)
        self.model.report(direction)
        return direction @ rows, setting("epsilon", self.model.epsilon)

    def complete(self, key: Any, values: dict[str, Any], rows: Any) -> dict[str, Any]:
        """The data says nothing about the length of the story's `v`, so it keeps its prior."""
        direction = values[self.model.direction_site]
        return {"v": direction * jnp.linalg.norm(jax.random.normal(key, direction.shape))}

    def propose(self, key: Any, index: Any, z: dict[str, Any], rows: Any) -> tuple[Any, Any]:
        """Moves of random reach. Steps hop out of the narrow wells in which NUTS turns back.
        Turns, by any angle, reach other modes. Stretches rescale one weight by any factor, for
        columns whose units are far apart."""
        u, size, kind = z["u"], len(self.centre), index % 6
        noise = jax.random.normal(key, (size + 1,))
        noise, fraction = noise[1:], jax.scipy.special.ndtr(noise[0])
        step = noise * 6 ** (2 * fraction - 1) / np.sqrt(size)

        vector = self.centre + self.scale @ u
        length = jnp.linalg.norm(vector)
        narrowest = jnp.linalg.norm(self.scale, axis=0).min()
        turned = vector / length + noise * narrowest * (30 / narrowest) ** fraction
        stretch = jnp.where(jnp.abs(noise) == jnp.abs(noise).max(), noise, 0)
        stretch *= fraction * jnp.log(3 / narrowest)
        moved = jnp.where(kind < 2, turned, vector / length * jnp.exp(stretch))
        growth = jnp.linalg.norm(moved)
        shift = self.inverse_scale @ (moved * length / growth - vector)
        log_jacobian = jnp.where(kind == 2, stretch.sum() - size * jnp.log(growth), 0)
        changed = {"u": u + jnp.where(kind < 3, shift, step)}
        if "epsilon" not in z:
            return changed, log_jacobian

        def redraw_epsilon() -> tuple[Any, Any]:
            """Another mode has another error rate, so a turn would fail with the old ε."""
            old, new = (self._likely_epsilon(each @ rows) for each in (vector, moved))
            drawn = new.sample(jax.random.fold_in(key, 1))
            return drawn, old.log_prob(z["epsilon"]) - new.log_prob(drawn)

        epsilon, log_ratio = jax.lax.cond(
            kind < 2, redraw_epsilon, lambda: (z["epsilon"], log_jacobian)
        )
        return changed | {"epsilon": epsilon}, log_ratio

    def _likely_epsilon(self, margins: Any) -> dist.Distribution:
        """Roughly ε's posterior given a direction, as the logit of its place in its range."""
        least, most = self.limits
        rate = (jnp.sum(margins <= 0) + 1) / (len(margins) + 2)
        sd = jnp.minimum(jnp.sqrt(rate * (1 - rate) / (len(margins) + 2)) / (most - least), 0.5)
        place = jnp.clip((rate - least) / (most - least), sd, 1 - sd)
        return dist.Logistic(jax.scipy.special.logit(place), 0.6 * sd / (place * (1 - place)))

    def proposals(self, rows: Array) -> int:
        """Noisy labels can make narrow, separate modes, which only many tries will hit."""
        affordable = int(np.clip(CHEAP_ELEMENTS / max(rows.size, 1), 1, 5))
        return PROPOSALS * (affordable if self.limits[1] else 1)

    def starts(self, rng: np.random.Generator, rows: Array) -> list[dict[str, Array]]:
        """Each chain climbs from its own direction, so that R-hat shows a mode that others miss."""
        least, most = self.limits
        noise = rng.standard_normal(len(self.centre))
        if most:
            own = approach(unit(rows.T), noise, least, most).centre
            return [{"u": self.inverse_scale @ (own - self.centre)}]
        nearer = [noise * shrink for shrink in (*0.5 ** np.arange(1, 12), 0)]
        return [{"u": u} for u in nearer if separates(rows.T, self.centre + self.scale @ u)]
