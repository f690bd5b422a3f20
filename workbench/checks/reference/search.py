"""Where to start looking for modes. `location` is the prior's centre and spread, as two rows."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from workbench.results import Array

MOST_STARTS = 48
NO_START = "The density is zero at every point where the search for a mode could start."


def scatter(location: Array, count: int) -> Array:
    """Points across the prior and beyond it, at several scales."""
    centre, spread = location
    near = np.minimum(spread, 1)
    reaches = np.array([near, 4 * near, spread, 4 * spread, 4 * spread, 12 * spread, 50 * near])
    noise = np.random.default_rng(0).uniform(-1, 1, (count, len(centre)))
    return np.asarray(centre + np.resize(reaches, noise.shape) * noise)


def starts_among(log_density: Callable[[Array], Array], location: Array, count: int) -> Array:
    """Of so many scattered points, those that are higher than their neighbours, highest first."""
    points = scatter(location, count)
    log_densities = log_density(points)
    scores = np.arcsinh((points - location[0]) / location[1])
    neighbours = KDTree(scores).query(scores, min(2 + 4 * scores.shape[1], 14))[1]
    peaks = np.flatnonzero(log_densities >= log_densities[neighbours].max(axis=1))
    return np.asarray(points[peaks[np.argsort(-log_densities[peaks])[:MOST_STARTS]]])
