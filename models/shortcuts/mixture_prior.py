"""Regression under a mixture prior, on the triangle of a QR, with moves between its modes."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax

from workbench.contract import vetted
from workbench.models.parts import mixing, priors
from workbench.models.parts.linear import Centred
from workbench.models.parts.settings import Setting, is_learnt
from workbench.models.shortcuts.linear import log_likelihood, reduce_data, refuse_exact_fit
from workbench.models.shortcuts.pair_gibbs import partner_table, redraw_pairs
from workbench.models.shortcuts.story_priors import level_in, priors_of
from workbench.models.shortcuts.swaps import Proposal, Swaps, Unconstrained, count_swaps, swap_two
from workbench.results import Array, Tensor

MOST_CORNERS = 64  # up to this many assignments, each is a start for mode finding


@vetted
@dataclass(frozen=True)
class ReducedMixturePrior:
    model: Any  # a MixturePriorRegression

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        data = reduce_data(X, y, np.asarray, self.model.intercept)
        if is_learnt(self.model.noise_sd):
            refuse_exact_fit(**data, intercept=self.model.intercept)
        return data | {"partners": partner_table(data["R"][:, 1:-1])}

    def __call__(self, R: Tensor, count: Tensor, origin: Tensor, partners: Tensor) -> None:
        values = priors_of(self.model, len(partners))
        level, noise_sd = (
            level_in(values, self.model.intercept),
            values.get("noise_sd", self.model.noise_sd),
        )
        numpyro.factor("y", log_likelihood(level - origin, values["w"], noise_sd, R, count))

    def proposals(self, **_: object) -> int:
        return 1 + self._swaps().always

    def swaps(self, **_: object) -> int:
        return self._swaps().while_jumping

    def _swaps(self) -> Swaps:
        movable = self.model.count if mixing.learnt(self.model.mixture) else 1
        return count_swaps(movable, self.model.symmetry)

    def propose(
        self, key: jax.Array, index: jax.Array, z: Unconstrained, **data: Tensor
    ) -> Proposal:
        model, partners = self.model, data["partners"]

        def current(name: str, value: Setting) -> Tensor:
            return dist.biject_to(value.support)(z[name]) if is_learnt(value) else value

        def redraw() -> Proposal:
            shares, *rest = itertools.starmap(current, model.mixture.items())
            site = "centred_intercept" if isinstance(model.intercept, Centred) else "intercept"
            level = current(site, getattr(model.intercept, "prior", model.intercept))
            scaled = data["R"] / current("noise_sd", model.noise_sd)
            target = scaled[:, -1] - scaled[:, 0] * (level - data["origin"])
            prior = jnp.asarray(shares), *model.for_each_weight(len(partners), *rest)
            w, log_ratio = redraw_pairs(key, z["w"], scaled[:, 1:-1], target, prior, partners)
            return {**z, "w": w}, log_ratio

        def swap() -> Proposal:
            own = {name: z[name] for name in mixing.learnt(model.mixture)}
            swapped, log_ratio = swap_two(key, own, model.count)
            return {**z, **swapped}, log_ratio

        return lax.cond(index == 0, redraw, swap) if mixing.learnt(model.mixture) else redraw()

    def starts(self, rng: np.random.Generator, R: Array, **_: object) -> list[dict[str, Any]]:
        """Least squares and, for a few weights with fixed means, every assignment."""
        model, size = self.model, R.shape[1] - 2
        (units,) = model.for_each_weight(size, 1.0)
        rows = R[1:] if isinstance(model.intercept, Centred) else R
        standard = np.linalg.lstsq(rows[:, 1:-1] * units[:, 0], rows[:, -1], rcond=1e-2)[0]
        fitted = {"w": standard * units[:, 0]}
        if isinstance(model.means, dist.Distribution):
            levels = (np.arange(model.count) + rng.random((3, model.count))) / model.count
            means = priors.unconstrained(model.means, np.quantile(standard, levels))
            return [fitted | {"means": each} for each in means]
        if model.count**size > MOST_CORNERS:
            return [fitted]
        corners = itertools.product(*model.for_each_weight(size, model.means)[0])
        return [fitted, *({"w": np.array(corner)} for corner in corners)]
