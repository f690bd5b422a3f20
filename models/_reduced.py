"""The linear story's density in a form whose cost does not depend on the number of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.rows import reduce_rows
from workbench.models._defaults import Centred, Intercept
from workbench.models._settings import Setting, setting
from workbench.results import Array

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


def sample_level(intercept: Intercept) -> Any:
    """Inside a story: the intercept, or the centred intercept of a centred model."""
    if isinstance(intercept, Centred):
        return numpyro.sample("centred_intercept", intercept.prior)
    return 0.0 if intercept is False else setting("intercept", intercept)


def observe(
    intercept: Intercept, level: Any, w: Any, noise_sd: Any, R: Any, count: Any, origin: Any
) -> None:
    """Inside a story: add the Gaussian log likelihood of all the rows, and report the intercept."""
    if isinstance(intercept, Centred):
        numpyro.deterministic("intercept", level - intercept.at @ w)
    residuals = (R[:, 0] * (level - origin) + R[:, 1:-1] @ w - R[:, -1]) / noise_sd
    numpyro.factor(
        "y", -(residuals @ residuals) / 2 - count * jnp.log(np.sqrt(2 * np.pi) * noise_sd)
    )


def _decomposed(design: Array) -> tuple[Array, Array, Array]:
    """The SVD. Under a g-prior the columns are orthogonal and of one length, so it is at hand."""
    (rows, size), length = design.shape, np.linalg.norm(design[:, 0])
    if rows >= size and length:
        left, axes = design / length, np.eye(size)
        if np.allclose(left.T @ left, axes, atol=1e-5):
            return left, np.full(size, length), axes
    return np.linalg.svd(design, full_matrices=False)


@dataclass(frozen=True)
class ReducedRegression:
    """Linear regression on reduced data, in coordinates that follow the learnt scales.

    As noise_sd or prior_sd shrinks, so does the room left to the weights: a funnel, which biases
    NUTS. So the weights are written as a shift and a stretch of `u` along the data's principal
    axes. That is only a change of variables, with its Jacobian: the story's own prior and
    likelihood are then evaluated, so a poor choice of coordinates would cost speed alone.
    """

    prior_sd: Setting  # multiplies `prior_factor`
    noise_sd: Setting
    intercept: Intercept
    prior_factor: Array  # of the prior covariance: a lower triangle, or its diagonal

    def with_axes(self, R: Array, count: float, origin: float) -> dict[str, Any]:
        """Add the principal axes of the inputs, in units of the prior, to the reduced data."""
        # A centred intercept is uncorrelated with the weights, and has the first row to itself.
        rows = R[1:] if isinstance(self.intercept, Centred) and len(R) > 1 else R
        factor = self.prior_factor
        design = rows[:, 1:-1] @ factor if factor.ndim == 2 else rows[:, 1:-1] * factor
        left, lengths, axes = _decomposed(design)
        along = np.stack([lengths, rows[:, -1] @ left, rows[:, 0] @ left])
        return {"R": R, "count": count, "origin": origin, "axes": axes, "along": along}

    def __call__(self, R: Any, count: Any, origin: Any, axes: Any, along: Any) -> None:
        prior_sd, noise_sd = setting("prior_sd", self.prior_sd), setting("noise_sd", self.noise_sd)
        level = self._level(noise_sd, count, origin)
        size = axes.shape[1]
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real, (), (size,)))

        lengths, targets, ones = along
        signal = lengths * prior_sd / noise_sd
        stretch = 1 / jnp.sqrt(1 + signal**2)
        shift = signal * stretch**2 * (targets - ones * (level - origin)) / noise_sd
        if len(axes) == size:
            standard = (shift + stretch * u) @ axes
        else:
            standard = u + (shift + (stretch - 1) * (axes @ u)) @ axes
        numpyro.factor("prior", dist.Normal().log_prob(standard).sum() + jnp.log(stretch).sum())

        factor = self.prior_factor
        w = prior_sd * (factor @ standard if factor.ndim == 2 else factor * standard)
        observe(self.intercept, level, numpyro.deterministic("w", w), noise_sd, R, count, origin)

    def _level(self, noise_sd: Any, count: Any, origin: Any) -> Any:
        """The noise pins a centred intercept to the mean of y, so it is stretched too."""
        if not isinstance(self.intercept, Centred):
            return sample_level(self.intercept)
        prior = self.intercept.prior
        stretch = 1 / jnp.sqrt(count / noise_sd**2 + 1 / prior.variance)
        u = numpyro.sample("u_level", dist.ImproperUniform(dist.constraints.real, (), ()))
        level = numpyro.deterministic("centred_intercept", origin + stretch * u)
        numpyro.factor("level_prior", prior.log_prob(level) + jnp.log(stretch))
        return level

    def starts(self, rng: np.random.Generator, **_: Any) -> list[dict[str, Any]]:
        """One start a chain is enough, unless a learnt prior lets the noise explain everything."""
        return [{}] * (3 if isinstance(self.prior_sd, dist.Distribution) else 1)
