"""Test whether residuals lie along some directions, allowing for what the fit has absorbed.

Along a direction b of unit variance, T = b·residuals is standard normal at any one draw, if the
model made the data. So its posterior mean has variance 1 - Var(T | data): all of it where the
model has no parameter that moves T, and none where the model fitted that direction freely. This
holds for groups, smooths and Gaussian processes alike, with no count of their parameters.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from workbench.checks.critique.probes import as_normal
from workbench.results import Array

LEAST_FREEDOM = 0.25  # less is within the Monte Carlo error of none
MOST_CORRELATION = 0.98

type Basis = Any  # (row, direction), dense or sparse; or (draw, row, direction)


class Score(NamedTuple):
    statistic: float
    shift: Array  # the pattern that was fitted, in sds at each row
    share: float  # of the residuals' variance, beyond what chance would give
    size: float  # the pattern's root mean square, in sds, again beyond chance
    directions: int


def score(values: Array, variance: Array, basis: Basis, least_scale: float = 1.0) -> Score:
    """`values` are (draw, row), with this `variance` by row. `basis` is orthonormal under it.

    A basis that is made from the predictions depends on the data. Each draw's own is biased under a
    vague prior, and their mean under one that shrinks, so the weaker result counts.
    """
    leverage = (basis * basis).sum(axis=-1)
    if basis.ndim == 2:
        return _judge(values @ basis, values, variance, basis, leverage, least_scale)
    along, mean = np.einsum("dr,drk->dk", values, basis), basis.mean(axis=0)
    own = _judge(along, values, variance, mean, leverage.mean(axis=0), least_scale)
    fixed = score(values, variance, orthonormal(mean, variance), least_scale)
    return min(own, fixed, key=lambda each: each.statistic)


def _judge(
    along: Array, values: Array, variance: Array, basis: Basis, leverage: Array, least_scale: float
) -> Score:
    """The test is widened if the values are too spread, or follow each other along the rows, so
    that those faults do not pass for a pattern."""
    count = float(leverage @ variance)
    if count < LEAST_FREEDOM:
        return Score(0.0, np.zeros(len(variance)), 0.0, 0.0, 0)
    mean, typical = along.mean(axis=0), values.mean(axis=0)
    shift, squares = basis @ mean, np.mean(values**2, axis=0)
    scale = max(least_scale, leverage @ squares / count)
    rest = typical - variance * shift
    follows = np.clip(rest[1:] @ rest[:-1] / (rest @ rest + 1e-300), 0, MOST_CORRELATION)
    follows *= np.clip((basis[1:] * basis[:-1]).sum(axis=1) @ variance[1:] / count, 0, 1)
    scale *= (1 + follows) / (1 - follows)

    absorbed = along.var(axis=0, ddof=1).sum() * (1 - 2 / len(values))  # the mean has error too
    freedom = max(count - absorbed, LEAST_FREEDOM * np.sqrt(count))
    df, found = max(freedom, 1.0), float(mean @ mean)
    total = np.sum(squares / variance) + 1e-300
    excess = max(found - scale * freedom * max(1 - found / total, 0), 0.0)
    statistic, size = as_normal(found / scale * df / freedom, df), np.sqrt(excess / variance.sum())
    return Score(statistic, shift, min(excess / total, 0.999), size, round(count))


def orthonormal(columns: Array, variance: Array) -> Array:
    """Of (..., row, column), less a constant. Each stays as near to its own column as it can, so
    that it means the same at every draw. A direction that is not spanned is left out."""
    centred = columns - (variance @ columns)[..., None, :] / variance.sum()
    sizes, axes = np.linalg.eigh(centred.mT @ (variance[:, None] * centred))
    spanned = sizes > 1e-9 * np.maximum(sizes[..., -1:], 1e-9)
    scales = spanned / np.sqrt(np.abs(sizes) + 1e-300)
    return np.asarray(centred @ (axes * scales[..., None, :] @ axes.mT))


def by_level(codes: Array, variance: Array, slope: Array | None = None) -> Basis:
    """A direction for each level: its mean, or its own slope along a number."""
    entries = np.ones(len(codes))
    if slope is not None:
        weights = np.maximum(np.bincount(codes, variance), 1e-300)
        entries = slope - (np.bincount(codes, variance * slope) / weights)[codes]
    lengths = np.sqrt(np.bincount(codes, variance * entries**2))[codes]
    entries = np.divide(entries, lengths, out=np.zeros(len(codes)), where=lengths > 1e-8)
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)))


def cosines(values: Array, count: int) -> Array:
    """Slow waves along (..., row), evenly spaced by quantile so that no outlier can dominate."""
    knots = np.unique(np.quantile(np.atleast_2d(values).mean(axis=0), np.linspace(0, 1, 7)))
    angles = np.interp(values, knots, np.linspace(0, np.pi, len(knots)))
    return np.cos(angles[..., None] * np.arange(1, count + 1))


def standard(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
