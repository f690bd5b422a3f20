"""Default priors on a mixture component's scale, and where the data cannot decide it.

Components can differ in width by any factor, so the prior is flat in the logarithm, from below the
narrowest cluster to above the whole range.
"""

import numpy as np
import numpyro.distributions as dist

from workbench.exact.assignments import MOST_ASSIGNMENTS
from workbench.models.defaults.clusters import densest_run, rough_clusters
from workbench.models.defaults.scales import log_uniform
from workbench.results import Array

NARROWEST = 0.4  # of the resolution; a narrower Gaussian would gain by sitting on rounded values
FINEST = 1e-6  # of the range; the statistics x and x² keep no finer detail
MARGIN = 4  # times narrower than the narrowest cluster that shows
FEWEST_MEMBERS = 4  # with fewer, a component's sd keeps its prior's tail
PILE = 4  # times as many rows as the neighbouring values hold


def is_enumerable(components: int, rows: int) -> bool:
    """Whether a conjugate prior would give an exact answer, as it does for one component."""
    return bool(rows * np.log2(components) <= np.log2(MOST_ASSIGNMENTS))


def default_sd(X: Array, count: int, ranges: Array) -> dist.Distribution:
    """From well below the narrowest cluster that shows, in one column or in all of them together.

    With more room than that, a component closes on rows that are near by chance, and NUTS diverges.
    """
    runs = np.array([np.diff(densest_run(column))[0] for column in X.T])
    clusters = (X[own > 0] for own in _rough(X, count).reshape(-1, len(X)))
    sds = [rows.std(axis=0) for rows in clusters if len(rows) >= FEWEST_MEMBERS]
    shown = np.min([runs / 4, ranges / 10, *sds], axis=0)
    finest = np.array([resolution(column) for column in X.T])
    floor = np.where(finest > 0, np.maximum(NARROWEST * finest, FINEST * ranges), 0.01 * ranges)
    return log_uniform(np.maximum(shown / MARGIN, floor), 3 * ranges)


def _rough(X: Array, count: int) -> Array:
    return rough_clusters(np.random.default_rng(0), X, count, tries=3)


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


def outlier_notes(X: Array, count: int) -> list[str]:
    """Where most tries at rough clusters leave a few rows on their own."""
    sizes = _rough(X, count).sum(axis=-1)
    if np.median(sizes.min(axis=1)) >= FEWEST_MEMBERS:
        return []
    return [
        f"Fewer than {FEWEST_MEMBERS} rows lie far from the rest. If a component holds only "
        "those, the prior decides its width."
    ]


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


def rare_outcome_notes(X: Array, count: int) -> list[str]:
    """For columns of 0 and 1, where most tries at rough clusters hold hardly any of one value."""
    members = _rough(X, count)
    if np.median(np.minimum(members @ X, members @ (1 - X)).min(axis=(1, 2))) >= FEWEST_MEMBERS:
        return []
    return [
        f"Some component seems to hold fewer than {FEWEST_MEMBERS} ones, or zeros, in a column. "
        "The prior decides how near to 0 or 1 that probability is."
    ]
