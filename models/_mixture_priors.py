"""Default priors on a mixture component's scale, and where the data cannot decide it.

Components can differ in width by any factor, so the prior is flat in the logarithm, between the
finest detail of a column and its whole range.
"""

import jax
import numpy as np
import numpyro.distributions as dist

from workbench.exact.assignments import MOST_ASSIGNMENTS
from workbench.results import Array

NARROWEST = 0.4  # of the resolution; a narrower Gaussian would gain by sitting on rounded values
FINEST = 1e-6  # of the range; the statistics x and x² keep no finer detail
PILE = 4  # times as many rows as the neighbouring values hold


def is_enumerable(components: int, rows: int) -> bool:
    """Whether a conjugate prior would give an exact answer, as it does for one component."""
    return bool(rows * np.log2(components) <= np.log2(MOST_ASSIGNMENTS))


def log_uniform(low: Array, high: Array) -> dist.Distribution:
    with jax.enable_x64(True):
        return dist.LogUniform(low, high, validate_args=False)


def default_sd(X: Array, ranges: Array) -> dist.Distribution:
    finest = np.array([resolution(column) for column in X.T])
    low = np.where(finest > 0, np.maximum(NARROWEST * finest, FINEST * ranges), 0.01 * ranges)
    return log_uniform(low, 3 * ranges)


def default_rate(X: Array) -> dist.Distribution:
    waits = [column[column > 0] if column.any() else np.ones(1) for column in X.T]
    shortest, longest = np.array([(own.min(), own.max()) for own in waits]).T
    return log_uniform(0.1 / longest, 2 / shortest)


def resolution(column: Array) -> float:
    """Half the narrowest span of three distinct values, which one near tie cannot spoil."""
    values = np.unique(column)
    return float(np.min(values[2:] - values[:-2]) / 2) if len(values) > 2 else 0.0


def piles(column: Array) -> Array:
    """The values that occur far more often than their neighbours, or than rounding explains."""
    values, counts = np.unique(column, return_counts=True)
    beside = np.pad(counts, 1)
    neighbours = np.maximum(beside[:-2], beside[2:]) * (len(values) > 2)
    return np.asarray(values[counts > PILE * (neighbours + 1)])


def pile_notes(X: Array, only: float | None = None) -> list[str]:
    for index, column in enumerate(X.T):
        for value in piles(column):
            if only in (None, value):
                return [
                    f"In column {index} of X, {np.sum(column == value):,} rows are exactly "
                    f"{value:g}. A component that holds only those has no width to measure, so "
                    "the prior decides it."
                ]
    return []
