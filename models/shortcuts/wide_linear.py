"""Choose a linear regression's shortcut. Hundreds of weights are integrated out, and drawn after.

Any gradient in the weights multiplies by their square matrices. Along the principal axes of the
data, the settings' own density needs only sums over those axes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import Story, vetted
from workbench.models.parts.linear import Centred, LinearSettings
from workbench.models.parts.settings import is_learnt, setting
from workbench.models.shortcuts.gaussian_block import along_axes
from workbench.models.shortcuts.linear import (
    ReducedRegression,
    is_orthogonal,
    reduce_data,
    refuse_exact_fit,
    scale_and_factor,
)
from workbench.models.shortcuts.story_priors import level_in
from workbench.results import Array, Tensor, Values

FEW_WEIGHTS = 100
ROUNDING = 1e-11  # these axes give the density itself, so they must be exact


def reduced_regression(
    model: LinearSettings, X: Array, y: Array, features: Callable[[Array], Array]
) -> tuple[Story, dict[str, Any]]:
    data = reduce_data(X, y, features, model.intercept)
    if is_learnt(model.noise_sd):
        refuse_exact_fit(**data, intercept=model.intercept)
    scale, factor = scale_and_factor(model, data["R"].shape[1] - 2)
    kind = IntegratedWeights if len(factor) > FEW_WEIGHTS else ReducedRegression
    reduced = kind(scale, model.noise_sd, model.intercept, factor)
    return reduced, reduced.with_axes(**data)


@vetted
@dataclass(frozen=True)
class IntegratedWeights(ReducedRegression):
    """w = prior_sd · root a, where the entries of a are independent, given the settings.

    If nothing else is learnt, NUTS samples a itself, non-centred as `u`.
    """

    def with_axes(self, R: Array, count: float, origin: float) -> dict[str, Any]:
        """`along` and `beside` hold the columns y and 1, along the axes and at right angles."""
        design, size = self._in_units_of_prior(R[:, 1:-1]), R.shape[1] - 2
        root = self.prior_factor if self.prior_factor.ndim == 2 else np.diag(self.prior_factor)
        if is_orthogonal(design, ROUNDING):
            lengths = np.linalg.norm(design, axis=0)
            left = design / lengths
        else:
            left, lengths, axes = np.linalg.svd(design, full_matrices=len(design) < size)
            root = root @ axes.T
        along = R[:, [-1, 0]].T @ left
        beside = np.linalg.qr(R[:, [-1, 0]] - left @ along.T, mode="r").T
        along = np.pad(np.vstack([lengths, along]), ((0, 0), (0, size - len(lengths))))
        return {"count": count, "origin": origin, "root": root, "along": along, "beside": beside}

    def __call__(  # type: ignore[override]
        self, count: Tensor, origin: Tensor, along: Tensor, beside: Tensor, **_: object
    ) -> None:
        prior_sd, noise_sd = setting("prior_sd", self.prior_sd), setting("noise_sd", self.noise_sd)
        level = self._level(noise_sd, count, origin) - origin
        lengths, targets, ones = along
        inflation = 1 + (lengths * prior_sd / noise_sd) ** 2
        misfit = jnp.sum((targets - ones * level) ** 2 / inflation)
        misfit += jnp.sum((beside[0] - beside[1] * level) ** 2)
        log_volume = jnp.log(inflation).sum() + count * jnp.log(2 * np.pi * noise_sd**2)
        numpyro.factor("y", -(misfit / noise_sd**2 + log_volume) / 2)
        if not self._is_learnt():
            numpyro.sample("u", dist.Normal().expand(lengths.shape).to_event())

    def complete(self, key: jax.Array, values: Values, root: Tensor, **data: Tensor) -> Values:
        mean, sd = self._given(values, **data)
        u = jax.random.normal(key, mean.shape) if self._is_learnt() else values["u"]
        drawn = {"w": root @ (mean + sd * u)}
        if isinstance(self.intercept, Centred):
            drawn["intercept"] = values["centred_intercept"] - self.intercept.at @ drawn["w"]
        return drawn

    def log_completion(self, values: Values, root: Tensor, **data: Tensor) -> jax.Array:
        """log p(w | the settings), less what `u` and `u_level` add to the story's density."""
        mean, sd = self._given(values, **data)
        total = dist.Normal(mean, sd).log_prob(jnp.linalg.solve(root, values["w"])).sum()
        if isinstance(self.intercept, Centred):
            noise_sd = values.get("noise_sd", self.noise_sd)
            total -= jnp.log(self._level_sd(self.intercept.prior, noise_sd, data["count"]))
        return total + jnp.sum(values.get("u", 0.0) ** 2) / 2

    starts = ReducedRegression.starts

    def _given(self, values: Values, origin: Tensor, along: Tensor, **_: object) -> Tensor:
        """The mean and sd of prior_sd · a."""
        prior_sd, noise_sd = (values.get(n, getattr(self, n)) for n in ("prior_sd", "noise_sd"))
        lengths, targets, ones = along
        left = targets - ones * (level_in(values, self.intercept) - origin)
        shift, sd = along_axes(lengths * prior_sd / noise_sd, left / noise_sd)
        return prior_sd * shift, prior_sd * sd

    def _is_learnt(self) -> bool:
        settings = (self.prior_sd, self.noise_sd, getattr(self.intercept, "prior", self.intercept))
        return any(map(is_learnt, settings))
