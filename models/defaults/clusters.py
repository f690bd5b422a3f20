"""Quick, rough clusters, from which mixtures take their starts and the scale of their priors."""

import numpy as np
from scipy import special

from workbench.results import Array

CHANCE = 0.002  # of a false dense run, at each length tried
NARROW = 0.05  # of a column's range


def rough_clusters(rng: np.random.Generator, points: Array, count: int, tries: int) -> Array:
    """Seed as k-means++ does, and take two of Lloyd's steps, several times over.

    Returns memberships as (try, cluster, row), with the clusters in order along one direction.
    """
    centred = points - points.mean(axis=0)
    standard = centred / np.maximum(np.sqrt(np.mean(centred**2, axis=0)), 1e-300)
    lengths = np.sum(standard**2, axis=1)

    def squared_distances(centres: Array) -> Array:
        return lengths - 2 * centres @ standard.T + np.sum(centres**2, axis=-1, keepdims=True)

    def nearest(centres: Array) -> Array:
        return 1.0 * (
            squared_distances(centres).argmin(axis=1)[:, None] == np.arange(count)[:, None]
        )

    centres, gaps = np.empty((tries, count, points.shape[1])), np.full((tries, len(points)), 1e100)
    for index in range(count):
        chances = np.cumsum(np.maximum(gaps, 1e-12), axis=1)
        chosen = np.sum(chances < rng.random((tries, 1)) * chances[:, -1:], axis=1)
        centres[:, index] = standard[chosen]
        gaps = np.minimum(gaps, squared_distances(centres[:, index]))
    for _ in range(2):
        members = nearest(centres)
        centres = members @ standard / np.maximum(members.sum(axis=-1, keepdims=True), 1)
    order = np.argsort(centres @ 0.6 ** np.arange(points.shape[1]), axis=1)
    return nearest(np.take_along_axis(centres, order[..., None], axis=1))


def narrowest_spread(X: Array, count: int) -> Array:
    """The least positive sd among `count` clusters of each column alone, or infinity.

    Two rows can be close by chance, so they do not count as a cluster.
    """
    rng = np.random.default_rng(0)
    ranks = np.linspace(0, len(X) - 1, min(len(X), 500)).round().astype(int)
    found = []
    for column in np.sort(X, axis=0)[ranks].T:
        column = column - column[0]
        members = rough_clusters(rng, column[:, None], count, tries=4)
        centres = members @ column / np.maximum(members.sum(axis=-1), 1)
        squares = np.sum(members * (column - centres[..., None]) ** 2, axis=-1)
        clusters = (column[own > 0] for own in members[squares.sum(axis=1).argmin()])
        sds = [own.std(ddof=1) for own in clusters if len(own) > 2 and np.ptp(own)]
        found.append(min(sds, default=np.inf))
    return np.array(found)


def densest_run(column: Array) -> tuple[float, float]:
    """The ends of the shortest run of values that lie closer than chance would put them.

    Each run is compared with as many values on its more crowded side. Where the density is smooth,
    its share of their joint span is about Beta. Failing any such run, the column's ends.
    """
    values, count = np.sort(column), len(column)
    low, high = values[0], values[-1]
    padded = np.pad(values, count, constant_values=(-np.inf, np.inf))
    for gaps in np.unique(np.geomspace(2, max(count // 2, 2), 16).astype(int)):
        first = count + np.arange(0, count - gaps, 1 + gaps // 16)
        before, start, end, after = (padded[first + gaps * step] for step in (-1, 0, 1, 2))
        sides = 2 * np.minimum(start - before, after - end)
        shares = (end - start) / np.maximum(end - start + sides, 1e-300)
        dense = np.isfinite(sides) & (special.betainc(gaps, 2 * gaps, shares) < CHANCE / count)
        spans = np.where(dense, end - start, np.inf)
        if spans.min(initial=np.inf) < high - low:
            low, high = start[spans.argmin()], end[spans.argmin()]
    return float(low), float(high)


def around_densest_run(rng: np.random.Generator, points: Array, count: int) -> Array:
    """Memberships as (try, cluster, row), in which one cluster is a dense run of some column.

    Rough clusters cannot see a narrow cluster within a wide one. With no such run there is no try.
    """
    lows, highs = np.array([densest_run(column) for column in points.T]).T
    shares = (highs - lows + 1e-300) / (np.ptp(points, axis=0) + 1e-300)
    best = shares.argmin()
    inside = (points[:, best] >= lows[best]) & (points[:, best] <= highs[best])
    rest = rough_clusters(rng, points, count - 1, tries=1)[0] * ~inside
    return np.vstack([inside, rest])[None][: int(shares[best] < NARROW)]
