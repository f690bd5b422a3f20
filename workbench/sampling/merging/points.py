"""Few weighted rows that have, for each key, the same count, means and covariances as many."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from workbench.results import Array


class Points(NamedTuple):
    sources: Array  # for each point, a row of the data that has its keys
    values: Array  # (point, polynomial column)
    weights: Array


def merged_points(keys: list[Array], values: Array, degree: int, most: int) -> Points | None:
    """Each array has the rows first. Return None if it takes more than `most` points."""
    needed = values.shape[1] + 1 if degree == 2 else 1
    groups = _groups(keys, len(values), most)
    if groups is None or np.minimum(counts := np.bincount(groups), needed).sum() > most:
        return None
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(counts) - counts
    parts = []
    for count in np.unique(counts):  # groups of one size go together
        members = order[starts[counts == count, None] + np.arange(count)]
        own = values[members] if count <= needed else _simplex(values[members], needed)
        sources = members[:, : own.shape[1]].ravel()
        weights = np.full(len(sources), count / own.shape[1])
        parts.append((sources, own.reshape(len(sources), -1), weights))
    joined = [np.concatenate(own) for own in zip(*parts, strict=True)]
    # In a gradient, each of a run of rows from one group would wait for the one before.
    shuffled = np.random.default_rng(0).permutation(len(joined[0]))
    return _padded(Points(*(own[shuffled] for own in joined)))


def _groups(keys: list[Array], rows: int, most: int) -> Array | None:
    """Number the distinct rows, and give up at the first column that makes too many."""
    groups = np.zeros(rows, int)
    for column in (column for key in keys for column in key.T):
        if (column != column[0]).any():
            levels = np.unique(column, return_inverse=True)[1]
            groups = np.unique(groups * rows + levels, return_inverse=True)[1]
        if groups.max() >= most:
            return None
    return groups


def _simplex(values: Array, count: int) -> Array:
    """For (group, row, column): the mean alone, or one point more than there are columns."""
    mean = values.mean(axis=1, keepdims=True)
    if count == 1:
        return mean
    root = np.linalg.qr(values - mean, mode="r")
    return np.asarray(mean + np.sqrt(count / values.shape[1]) * helmert(count).T @ root)


def _padded(points: Points) -> Points:
    """Round the count up with points of no weight, so that like data share compiled code."""
    count = len(points.weights)
    extra = -count % 2 ** max(count.bit_length() - 4, 0)
    sources, values = (np.concatenate([own, own[:extra]]) for own in points[:2])
    return Points(sources, values, np.pad(points.weights, (0, extra)))
