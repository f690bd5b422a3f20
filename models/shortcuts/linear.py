"""Linear regression on the triangle of a QR, so that a density costs nothing in the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.models.parts.linear import Centred, Intercept, LinearSettings, prior_factor
from workbench.models.parts.rows import reduce_rows
from workbench.models.parts.settings import Setting, is_learnt, setting
from workbench.models.shortcuts.gaussian_block import along_axes
from workbench.results import Array, Tensor

EXACT_FIT = 1e-13  # residuals this small beside y are rounding error


def reduce_data(
    X: Array, y: Array, features: Callable[[Array], Array], intercept: Intercept
) -> dict[str, Any]:
    """Return R from a QR of [1, features(X), y], the data of `log_likelihood`.

    A centred model's columns and y are centred first, so that a far origin costs no digits.
    """
    at, origin = (intercept.at, y.mean()) if isinstance(intercept, Centred) else (0.0, 0.0)

    def rows(block: slice) -> Array:
        return np.column_stack([np.ones(len(y[block])), features(X[block]) - at, y[block] - origin])

    R = reduce_rows(rows, len(y), features(X[:1]).shape[1] + 2)
    return {"R": R, "count": float(len(y)), "origin": float(origin)}


def refuse_exact_fit(R: Array, count: float, origin: float, intercept: Intercept) -> None:
    """With no residual at all, a learnt noise level collapses to zero and has no posterior."""
    size = np.linalg.norm(R[:, -1]) + abs(origin) * np.sqrt(count)
    if len(R) == R.shape[1] and abs(R[-1, -1]) > EXACT_FIT * size:
        return
    design, target = R[:, :-1], R[:, -1]
    if isinstance(intercept, bool | float):
        design, target = design[:, 1:], target - intercept * design[:, 0]
    design = design / np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    solution, _, rank, _ = np.linalg.lstsq(design, target)
    if count > rank and np.linalg.norm(target - design @ solution) <= EXACT_FIT * size:
        raise ValueError(
            "y is constant or an exact linear function of X, so there is no noise to learn. "
            "Check that X does not contain y, or fix noise_sd at a number."
        )


def log_likelihood(
    level: Tensor, w: Tensor, noise_sd: Tensor, R: Tensor, count: Tensor
) -> jax.Array:
    """Of all the rows. `level` is measured from the origin of the reduced y."""
    residuals = (R[:, 0] * level + R[:, 1:-1] @ w - R[:, -1]) / noise_sd
    return -(residuals @ residuals) / 2 - count * jnp.log(np.sqrt(2 * np.pi) * noise_sd)


def scale_and_factor(model: LinearSettings, size: int) -> tuple[Setting, Array]:
    """Write the prior's covariance as scale² L L', where L may be given by its diagonal."""
    if model.prior_cov is not None:
        return 1.0, np.linalg.cholesky(model.prior_cov)
    sd = model.prior_sd
    scale, sds = (1.0, sd) if isinstance(sd, np.ndarray) else (sd, np.ones(size))
    return scale, sds if (given := model.prior_correlation) is None else prior_factor(sds, given)


def is_orthogonal(design: Array, tolerance: float) -> bool:
    """Under a g-prior the columns are orthogonal and of one length, so their SVD is at hand."""
    (rows, size), square = design.shape, design[:, 0] @ design[:, 0]
    if rows < size or not square:
        return False
    return bool(np.abs(design.T @ design / square - np.eye(size)).max() <= tolerance)


def _decomposed(design: Array) -> tuple[Array, Array, Array]:
    if not is_orthogonal(design, 1e-5):
        return np.linalg.svd(design, full_matrices=False)
    size, length = design.shape[1], np.linalg.norm(design[:, 0])
    return design / length, np.full(size, length), np.eye(size)


@vetted
@dataclass(frozen=True)
class ReducedRegression:
    """The weights are non-centred along the principal axes of the data.

    That is only a change of variables, with its Jacobian: the prior and the likelihood are then
    evaluated, so a poor choice of coordinates would cost speed alone.
    """

    prior_sd: Setting  # multiplies `prior_factor`
    noise_sd: Setting
    intercept: Intercept
    prior_factor: Array  # of the prior covariance: a lower triangle, or its diagonal

    def with_axes(self, R: Array, count: float, origin: float) -> dict[str, Any]:
        """Add the principal axes of the inputs, in units of the prior, to the reduced data."""
        # A centred intercept is uncorrelated with the weights, and has the first row to itself.
        rows = R[1:] if isinstance(self.intercept, Centred) and len(R) > 1 else R
        left, lengths, axes = _decomposed(self._in_units_of_prior(rows[:, 1:-1]))
        along = np.stack([lengths, rows[:, -1] @ left, rows[:, 0] @ left])
        return {"R": R, "count": count, "origin": origin, "axes": axes, "along": along}

    def __call__(
        self, R: Tensor, count: Tensor, origin: Tensor, axes: Tensor, along: Tensor
    ) -> None:
        prior_sd, noise_sd = setting("prior_sd", self.prior_sd), setting("noise_sd", self.noise_sd)
        level = self._level(noise_sd, count, origin)
        size = axes.shape[1]
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real, (), (size,)))

        lengths, targets, ones = along
        left = targets - ones * (level - origin)
        shift, sd = along_axes(lengths * prior_sd / noise_sd, left / noise_sd)
        if len(axes) == size:
            standard = (shift + sd * u) @ axes
        else:
            standard = u + (shift + (sd - 1) * (axes @ u)) @ axes
        numpyro.factor("prior", dist.Normal().log_prob(standard).sum() + jnp.log(sd).sum())

        factor = self.prior_factor
        w = prior_sd * (factor @ standard if factor.ndim == 2 else factor * standard)
        numpyro.deterministic("w", w)
        if isinstance(self.intercept, Centred):
            numpyro.deterministic("intercept", level - self.intercept.at @ w)
        numpyro.factor("y", log_likelihood(level - origin, w, noise_sd, R, count))

    def _in_units_of_prior(self, design: Array) -> Array:
        factor = self.prior_factor
        return design @ factor if factor.ndim == 2 else design * factor

    @staticmethod
    def _level_sd(prior: dist.Distribution, noise_sd: Tensor, count: Tensor) -> Tensor:
        return 1 / jnp.sqrt(count / noise_sd**2 + 1 / prior.variance)

    def _level(self, noise_sd: Tensor, count: Tensor, origin: Tensor) -> Tensor:
        """The noise pins a centred intercept to the mean of y, so it is non-centred too."""
        if not isinstance(self.intercept, Centred):
            return 0.0 if self.intercept is False else setting("intercept", self.intercept)
        prior = self.intercept.prior
        sd = self._level_sd(prior, noise_sd, count)
        u = numpyro.sample("u_level", dist.ImproperUniform(dist.constraints.real, (), ()))
        level = numpyro.deterministic("centred_intercept", origin + sd * u)
        numpyro.factor("level_prior", prior.log_prob(level) + jnp.log(sd))
        return level

    def starts(self, rng: np.random.Generator, **_: object) -> list[dict[str, Any]]:
        """One start a chain is enough, unless a learnt prior lets the noise explain everything."""
        return [{}] * (3 if is_learnt(self.prior_sd) else 1)
