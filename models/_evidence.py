"""The marginal likelihood of ridge regression, by which a default basis and prior are chosen."""

from typing import NamedTuple

import numpy as np

from workbench.results import Array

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
    heights = -(np.log(signals).sum(axis=1) + (len(y) - centred) * np.log(noises)) / 2
    best = heights.argmax()
    prior_sd = float(RATIOS[best] * np.sqrt(noises[best]))
    return Ridge(float(heights[best]), prior_sd, bool(noises[best] == LEAST_NOISE**2))
