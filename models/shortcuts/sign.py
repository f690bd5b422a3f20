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
from jax import lax
from jax.scipy.special import xlog1py, xlogy

from workbench.contract import vetted
from workbench.models.parts.settings import support_bounds
from workbench.models.shortcuts.sign_initialiser import approach, made_feasible, separates, unit
from workbench.models.shortcuts.story_priors import priors_of
from workbench.models.shortcuts.swaps import Proposal, Unconstrained
from workbench.results import Array, Tensor, Values

RADIUS_SD = 0.2  # of the log length, whose prior keeps the vector away from 0
RAMP = 0.6  # a ramp's width is this many standard deviations of its margin, over the dimension
PROPOSALS = 24  # after each transition; each costs one density
CHEAP_ELEMENTS = 2000  # smaller data gets more proposals


def smoothed_steps(model: Any, design: Array, y: Array) -> tuple["SmoothedSteps", dict[str, Array]]:
    rows = unit(design * (2.0 * y - 1)[:, None])
    rows = rows[rows.any(axis=1)]  # a zero row is a coin toss whatever the weights
    total, size = rows.sum(axis=0), design.shape[1]
    learnt = isinstance(model.epsilon, dist.Distribution)
    least, most = support_bounds(model.epsilon) if learnt else [model.epsilon] * 2
    cone = approach(rows, total if total.any() else np.ones(size), float(least), float(most))
    if not most:
        cone = made_feasible(rows, cone)
    ramps = RAMP / size * np.linalg.norm(rows @ cone.scale, axis=1)
    sampled = SmoothedSteps(model, *cone, np.linalg.inv(cone.scale), np.array([least, most]))
    return sampled, {"rows": np.ascontiguousarray(rows.T / ramps)}


@vetted
@dataclass(frozen=True)
class SmoothedSteps:
    """The direction is that of centre + scale u. Each column of `rows` is t x over its ramp."""

    model: Any  # a SignClassifier
    centre: Array
    scale: Array
    inverse_scale: Array
    limits: Array  # of ε

    whitened: ClassVar = True

    def __call__(self, rows: Tensor) -> None:
        margins, epsilon = self._prior(rows)
        errors = jnp.sum(margins <= 0, dtype=float)
        numpyro.factor("labels", xlogy(errors, epsilon) + xlog1py(len(margins) - errors, -epsilon))

    def stand_in(self, rows: Tensor) -> None:
        margins, epsilon = self._prior(rows)
        chances = epsilon + (1 - 2 * epsilon) * jax.nn.sigmoid(margins)
        numpyro.factor("labels", jnp.log(chances + 1e-100).sum())

    def _prior(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        size = len(self.centre)
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real_vector, (), (size,)))
        vector = self.centre + self.scale @ u
        numpyro.factor("length", _log_length_prior(vector))
        direction = vector * lax.rsqrt(vector @ vector) if size > 1 else jnp.sign(vector)
        values = priors_of(self.model, size - bool(self.model.intercept), {"v": direction})
        return direction @ rows, values.get("epsilon", self.model.epsilon)

    def complete(self, key: jax.Array, values: Values, rows: Tensor) -> Values:
        """The data says nothing about the length of the story's `v`, so it keeps its prior."""
        direction = values[self.model.direction_site]
        return {"v": direction * jnp.linalg.norm(jax.random.normal(key, direction.shape))}

    def log_completion(self, values: Values, rows: Tensor) -> jax.Array:
        """The story's density of that length, in place of this one's."""
        vector = self.centre + self.scale @ values["u"]
        return -values["v"] @ values["v"] / 2 - _log_length_prior(vector)

    def propose(self, key: jax.Array, index: jax.Array, z: Unconstrained, rows: Tensor) -> Proposal:
        """Moves of random reach. Steps hop out of the narrow wells in which NUTS turns back.
        Turns, by any angle, reach other modes. Rescalings change one weight by any factor, for
        columns whose units are far apart."""
        u, size, kind = z["u"], len(self.centre), index % 6
        noise = jax.random.normal(key, (size + 1,))
        noise, fraction = noise[1:], jax.scipy.special.ndtr(noise[0])
        step = noise * 6 ** (2 * fraction - 1) / np.sqrt(size)

        vector = self.centre + self.scale @ u
        length = jnp.linalg.norm(vector)
        narrowest = jnp.linalg.norm(self.scale, axis=0).min()
        turned = vector / length + noise * narrowest * (30 / narrowest) ** fraction
        log_factors = jnp.where(jnp.abs(noise) == jnp.abs(noise).max(), noise, 0)
        log_factors *= fraction * jnp.log(3 / narrowest)
        moved = jnp.where(kind < 2, turned, vector / length * jnp.exp(log_factors))
        growth = jnp.linalg.norm(moved)
        shift = self.inverse_scale @ (moved * length / growth - vector)
        log_jacobian = jnp.where(kind == 2, log_factors.sum() - size * jnp.log(growth), 0)
        changed = {"u": u + jnp.where(kind < 3, shift, step)}
        if "epsilon" not in z:
            return changed, log_jacobian

        def redraw_epsilon() -> tuple[Tensor, Tensor]:
            """Another mode has another error rate, so a turn would fail with the old ε."""
            old, new = (self._likely_epsilon(each @ rows) for each in (vector, moved))
            drawn = new.sample(jax.random.fold_in(key, 1))
            return drawn, old.log_prob(z["epsilon"]) - new.log_prob(drawn)

        epsilon, log_ratio = jax.lax.cond(
            kind < 2, redraw_epsilon, lambda: (z["epsilon"], log_jacobian)
        )
        return changed | {"epsilon": epsilon}, log_ratio

    def _likely_epsilon(self, margins: Tensor) -> dist.Distribution:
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
        """Each chain searches from its own direction, so that R-hat shows a missed mode."""
        least, most = self.limits
        noise = rng.standard_normal(len(self.centre))
        if most:
            own = approach(unit(rows.T), noise, least, most).centre
            return [{"u": self.inverse_scale @ (own - self.centre)}]
        nearer = [noise * shrink for shrink in (*0.5 ** np.arange(1, 12), 0)]
        return [{"u": u} for u in nearer if separates(rows.T, self.centre + self.scale @ u)]


def _log_length_prior(vector: Tensor) -> jax.Array:
    log_length = jnp.log(vector @ vector) / 2
    return -((log_length / RADIUS_SD) ** 2) / 2 - len(vector) * log_length
