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
from workbench.models._settings import Setting, setting, support_bounds
from workbench.models._sign_guide import approach, into_feasible_cone, separates
from workbench.results import Array

RADIUS_SD = 0.2  # of the log length, whose prior keeps the vector away from 0
RAMP = 0.6  # a ramp's width is this many standard deviations of its margin, over the dimension
PROPOSALS = 24  # after each transition; each costs one density


def sampled_form(model: Any, design: Array, y: Array) -> tuple["SampledSign", dict[str, Array]]:
    rows = unit(design * (2.0 * y - 1)[:, None])
    rows = rows[rows.any(axis=1)]  # a zero row is a coin toss whatever the weights
    total, size = rows.sum(axis=0), design.shape[1]
    least, most = _range_of(model.epsilon)
    guide = approach(rows, total if total.any() else np.ones(size), least, most)
    if not most:
        guide = into_feasible_cone(rows, guide)
    ramps = RAMP / size * np.linalg.norm(rows @ guide.scale, axis=1)
    sampled = SampledSign(model, *guide, np.linalg.inv(guide.scale))
    return sampled, {"rows": np.ascontiguousarray(rows.T / ramps)}


def _range_of(epsilon: Setting) -> tuple[Any, Any]:
    return support_bounds(epsilon) if isinstance(epsilon, dist.Distribution) else (epsilon, epsilon)


@dataclass(frozen=True)
class SampledSign:
    """The direction is that of centre + scale u. Each column of `rows` is t x over its ramp."""

    model: Any
    centre: Array
    scale: Array
    inverse_scale: Array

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
        moved = jnp.where(kind == 0, turned, vector / length * jnp.exp(stretch))
        growth = jnp.linalg.norm(moved)
        shift = self.inverse_scale @ (moved * length / growth - vector)
        log_jacobian = jnp.where(kind == 1, stretch.sum() - size * jnp.log(growth), 0)
        return {"u": u + jnp.where(kind < 2, shift, step)}, log_jacobian

    def proposals(self, rows: Array) -> int:
        return PROPOSALS

    def starts(self, rng: np.random.Generator, rows: Array) -> list[dict[str, Array]]:
        """Each chain climbs from its own direction, so that R-hat shows a mode that others miss."""
        least, most = _range_of(self.model.epsilon)
        noise = rng.standard_normal(len(self.centre))
        if most:
            own = approach(unit(rows.T), noise, least, most).centre
            return [{"u": self.inverse_scale @ (own - self.centre)}]
        nearer = [noise * shrink for shrink in (*0.5 ** np.arange(1, 12), 0)]
        return [{"u": u} for u in nearer if separates(rows.T, self.centre + self.scale @ u)]
