"""A setting is fixed (a number), learnt (a NumPyro distribution) or left to the data (None)."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.distributions import Distribution, constraints

from workbench.exact.settings import Prior
from workbench.models._inputs import numbers
from workbench.results import Array, NoReference

type Setting = float | Array | Distribution | None

PRIOR_BATCH = 256  # one compiled shape serves every evaluation of a prior


def check_setting(
    model: Any,
    name: str,
    lower: float = -np.inf,
    upper: float = np.inf,
    *,
    closed: bool = False,
    ndim: int = 0,
) -> None:
    """Check a frozen model's setting against its range, and store it in float64.

    The range is open unless `closed`. The setting may be an array of up to `ndim` axes.
    """
    value = getattr(model, name)
    if value is None:
        return
    if isinstance(value, Distribution):
        value = jax.tree.map(lambda leaf: np.asarray(leaf, float), value)
        low, high = support_bounds(value)
        shape = value.shape()
        inside = np.all(low >= lower) and np.all(high <= upper) and not value.support.is_discrete
        found = f"a {type(value).__name__} prior, whose support is {value.support}"
    else:
        array = numbers(name, value).copy()
        shape, value = array.shape, array if array.ndim else float(array)
        inside = np.all((array > lower) & (array < upper) | closed & np.isin(array, (lower, upper)))
        found = f"{value}"
    if not inside:
        wanted = f"between {lower:g} and {upper:g}"
        if upper == np.inf:
            wanted = "continuous" if lower else "zero or positive" if closed else "positive"
        raise ValueError(f"{name} must be {wanted}, got {found}.")
    if len(shape) > ndim:
        wanted = f"have at most {ndim} axes" if ndim else "be a single value"
        raise ValueError(f"{name} must {wanted}, got shape {shape}.")
    object.__setattr__(model, name, value)


def check_covariance(model: Any, name: str) -> None:
    """Check that a frozen model's setting is positive definite, and store it in float64."""
    if getattr(model, name) is None:
        return
    matrix = numbers(name, getattr(model, name))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {matrix.shape}.")
    sds = np.sqrt(np.abs(np.diag(matrix)))
    if np.any(np.abs(matrix - matrix.T) > 1e-6 * np.outer(sds, sds)):
        raise ValueError(f"{name} must be symmetric and positive definite; it is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        smallest = np.linalg.eigvalsh(matrix)[0]
        raise ValueError(
            f"{name} is not positive definite: its smallest eigenvalue is {smallest:.3g}."
        ) from None
    object.__setattr__(model, name, matrix)


def check_correlation(model: Any, name: str = "prior_correlation", scale: str = "prior_sd") -> None:
    """Check the Cholesky factor of a frozen model's correlation, and store it in float64.

    A `scale` that is left to the data brings its own correlation, so then this one is dropped.
    """
    if getattr(model, scale) is None:
        object.__setattr__(model, name, None)
    if getattr(model, name) is None:
        return
    factor = numbers(name, getattr(model, name)).copy()
    square = factor.ndim == 2 and factor.shape[0] == factor.shape[1]
    triangular = square and not np.triu(factor, 1).any() and np.all(np.diag(factor) > 0)
    if not (triangular and np.allclose(np.linalg.norm(factor, axis=1), 1)):
        raise ValueError(
            f"{name} must be the lower Cholesky factor of a correlation matrix, "
            "as np.linalg.cholesky gives it."
        )
    object.__setattr__(model, name, factor)


def support_bounds(prior: Distribution) -> tuple[Array, Array]:
    support = getattr(prior.support, "base_constraint", prior.support)
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return np.asarray(lower, float), np.asarray(upper, float)


def setting(name: str, value: Setting) -> Any:
    """Inside a story: a fixed setting's value, or a draw of a learnt one in a site of its name."""
    if value is None:
        raise needs_data(name)
    return numpyro.sample(name, value) if isinstance(value, Distribution) else value


def needs_data(name: str) -> ValueError:
    return ValueError(
        f"{name} is left to be scaled to the data, and there is no y to scale it to. "
        f"Set {name}, or use the model of a fit (fit.model)."
    )


def for_exact(value: Setting) -> Any:
    """Describe a setting to the exact layer: its fixed value, or its Prior."""
    if not isinstance(value, Distribution):
        return value
    support = getattr(value.support, "base_constraint", value.support)
    if support.event_dim or (
        support is not constraints.real
        and not hasattr(support, "lower_bound")
        and not hasattr(support, "upper_bound")
    ):
        raise NoReference(f"A setting whose support is {value.support} is not integrated.")
    lower, upper = support_bounds(value)

    def log_density(points: Array) -> Array:
        with jax.enable_x64(True):
            parts = [np.asarray(_log_prob(value, block)) for block in _padded_blocks(points)]
        return np.concatenate(parts)[: len(points)].reshape(len(points), -1).sum(axis=1)

    with jax.enable_x64(True):
        mean, variance = map(np.asarray, _moments(value))
    middle = np.clip(
        0.0, lower + np.minimum(1, (upper - lower) / 2), upper - np.minimum(1, (upper - lower) / 2)
    )
    typical = np.where((mean > lower) & (mean < upper), mean, middle)
    spread = np.sqrt(np.where(np.isfinite(variance), variance, 1.0))
    return Prior(log_density, value.shape(), lower, upper, typical, spread)


def _padded_blocks(points: Array) -> Iterator[Array]:
    for start in range(0, len(points), PRIOR_BATCH):
        yield np.resize(points[start : start + PRIOR_BATCH], (PRIOR_BATCH, *points.shape[1:]))


@jax.jit
def _log_prob(prior: Distribution, points: Any) -> Any:
    return prior.log_prob(points)


@jax.jit
def _moments(prior: Distribution) -> tuple[Any, Any]:
    try:
        return prior.mean, prior.variance
    except NotImplementedError:
        return np.nan, np.nan
