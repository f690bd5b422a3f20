"""A prior's density and moments as NumPy values, by NumPyro's own formulas."""

import jax
import numpy as np
import numpyro.distributions as dist

from workbench.models.parts.settings import Setting, is_learnt, support_bounds
from workbench.results import Array

BATCH = 256  # one compiled shape serves every evaluation of a prior


def log_density(prior: dist.Distribution, points: Array) -> Array:
    """Of each of `points`, as (points, *shape)."""
    shape, starts = (BATCH, *points.shape[1:]), range(0, len(points), BATCH)
    with jax.enable_x64(True):
        parts = [_log_prob(prior, np.resize(points[at : at + BATCH], shape)) for at in starts]
    return np.concatenate(parts)[: len(points)].reshape(len(points), -1).sum(axis=1)


def typical_and_spread(prior: dist.Distribution) -> tuple[Array, Array]:
    """The mean and the sd or, for a prior that has none, a point within its support and 1."""
    lower, upper = support_bounds(prior)
    with jax.enable_x64(True):
        mean, variance = map(np.asarray, _moments(prior))
    margin = np.minimum(1, (upper - lower) / 2)
    inside = np.clip(0.0, lower + margin, upper - margin)
    centre = np.where((mean > lower) & (mean < upper), mean, inside)
    return centre, np.sqrt(np.where(np.isfinite(variance), variance, 1.0))


def typical(value: Setting) -> Array:
    if not is_learnt(value):
        return np.asarray(value)
    return np.broadcast_to(typical_and_spread(value)[0], value.shape())


def unconstrained(prior: dist.Distribution, values: Array) -> Array:
    """A start for mode finding, from values of a learnt setting."""
    lower, upper = support_bounds(prior)
    with np.errstate(all="ignore"):
        rise, fall = np.log(np.maximum([values - lower, upper - values], 0))
    bounded = np.where(np.isfinite(lower), rise, 0) - np.where(np.isfinite(upper), fall, 0)
    free = np.isinf(lower) & np.isinf(upper)
    return np.nan_to_num(np.where(free, values, bounded), posinf=3, neginf=-3)


@jax.jit
def _log_prob(prior: dist.Distribution, points: jax.Array) -> jax.Array:
    return prior.log_prob(points)


@jax.jit
def _moments(prior: dist.Distribution) -> tuple[jax.Array | float, jax.Array | float]:
    try:
        return prior.mean, prior.variance
    except NotImplementedError:
        return np.nan, np.nan
