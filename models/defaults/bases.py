"""A default basis of Gaussian bumps: how many, where and how wide, by the marginal likelihood."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from workbench.models.defaults.scales import Scale
from workbench.results import Array

USUAL_CENTRES = 12
MORE_CENTRES = (24, 48, 96)
WIDENINGS = 2.0 ** np.arange(-1, 5.1, 0.5)  # of the width at which neighbours overlap
NATS_A_CENTRE = 0.05  # more centres must earn their cost
SEARCH_ROWS = 2000
NOISE_FLOOR = 1e-5  # of y's sd; below it, wide bumps' weights cancel to rounding error
PLACEMENT_ROWS = 5000
RATIOS = np.logspace(-1, 5, 25)  # of the weights' prior sd to the noise's
JITTER = 1e-8
LEAST_NOISE = 1e-3  # of y's sd, so that a curve with no noise is not chased into rounding error


class Ridge(NamedTuple):
    log_evidence: float  # up to a constant
    prior_sd: float  # in y's units
    noiseless: bool


def inverse_root(gram: Array) -> Array:
    """A root of the inverse of a kernel matrix, which is often singular in float64."""
    squares, axes = np.linalg.eigh(gram)
    return np.asarray(axes / np.sqrt(np.maximum(squares, 0) + JITTER * squares[-1]))


def best_ridge(features: Array, y: Array, *, centred: bool) -> Ridge:
    """Maximise over the weights' prior sd and the noise. y has mean square 1, or is 0."""
    features = features - centred * features.mean(axis=0)
    y = y - centred * y.mean()
    squares, axes = np.linalg.eigh(features.T @ features)
    signals = 1 + np.outer(RATIOS**2, np.maximum(squares, 0))
    explained = RATIOS**2 * np.sum((y @ features @ axes) ** 2 / signals, axis=1)
    noises = np.maximum((y @ y - explained) / len(y), LEAST_NOISE**2)
    log_evidences = -(np.log(signals).sum(axis=1) + (len(y) - centred) * np.log(noises)) / 2
    best = log_evidences.argmax()
    prior_sd = float(RATIOS[best] * np.sqrt(noises[best]))
    return Ridge(float(log_evidences[best]), prior_sd, bool(noises[best] == LEAST_NOISE**2))


def bump_features(X: Array, centres: Array, alpha: Array) -> Array:
    """Φ, as (rows, centres)."""
    root = np.sqrt(alpha)
    return np.exp(-cdist((X - centres[0]) / root, (centres - centres[0]) / root, "sqeuclidean"))


def smooth_root(centres: Array, alpha: Array) -> Array:
    """A root of K⁻¹, where K holds the bumps at the centres: the "subset of regressors" prior."""
    return inverse_root(bump_features(centres, centres, alpha))


def place_centres(X: Array, count: int, *, must_have_all: bool) -> Array:
    """Space centres evenly along one input. Among several, use k-means from spread starts."""
    if X.shape[1] == 1 and X.min() < X.max():
        return np.linspace(X.min(axis=0), X.max(axis=0), count) if count > 1 else X.mean(0)[None]
    scale = Scale.of(X)
    # Rounding makes ties break the same way whatever the columns' units.
    points = np.unique(np.round((X - scale.centre) / scale.spread, 3), axis=0)
    points = points[:: max(1, len(points) // max(PLACEMENT_ROWS, count))]
    if must_have_all and count > len(points):
        raise ValueError(f"centres is {count}, but X has only {len(points)} distinct rows.")
    chosen = [np.sum(points**2, axis=1).argmin()]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        chosen.append(gaps.argmax())
    with warnings.catch_warnings(action="ignore"):  # a centre that loses its rows stays in place
        centres = kmeans2(points, points[chosen], minit="matrix")[0]
    return np.asarray(scale.centre + scale.spread * centres)


def overlapping_widths(centres: Array, spread: Array) -> Array:
    """Make each bump's sd the usual distance to the next centre, with inputs in their own units."""
    distances = cdist((centres - centres[0]) / spread, (centres - centres[0]) / spread)
    gaps = np.where(distances > 0, distances, np.inf).min(axis=1)
    gap = gaps.mean() if np.isfinite(gaps).all() else 1.0
    return np.asarray(2 * (gap * spread) ** 2)
