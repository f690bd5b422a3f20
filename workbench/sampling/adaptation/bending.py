"""Bend each axis of a stand-in until its quantiles are those of the posterior along that axis.

In a hierarchy only the scales are bent, since the rest is meant to be standard normal.
"""

import numpy as np
from scipy import special

from workbench.results import Array
from workbench.sampling.compiled import log_densities
from workbench.sampling.nuts.chains import Metric
from workbench.sampling.nuts.student import KNOTS
from workbench.sampling.target import Program, Target

STOPS = np.sinh(np.linspace(-5, 5, 32))  # along an axis, in Laplace's sds
FINE = np.sinh(np.linspace(-5, 5, 1000))
NEGLIGIBLE = 13.0  # nats below the middle
MARGIN = 1.1  # a stand-in that is too wide costs less than one that is too narrow


def bent_axes(program: Program) -> Array:
    return program.layout.indices[0] if program.layout else np.arange(program.size)


def bend_metric(target: Target, metric: Metric) -> Metric | None:
    """Return None if the density does not fall away along every axis."""
    program, axes = target.program, bent_axes(target.program)
    if not program.layout:
        metric = Metric(metric.centre, _aligned(metric.scale))
    bend = np.zeros((program.size, len(KNOTS)))
    for axis in axes:
        points = metric.position(np.outer(STOPS, np.arange(program.size) == axis))
        if (quantiles := _quantiles(log_densities(target, points)[0])) is None:
            return None
        bend[axis] = quantiles - KNOTS
    return Metric(metric.centre, metric.scale, bend)


def _aligned(scale: Array) -> Array:
    """The same whitening, turned as close as can be to the story's coordinates, which are what
    is skewed."""
    left, _, right = np.linalg.svd(scale / np.linalg.norm(scale, axis=1, keepdims=True))
    return np.asarray(scale @ (left @ right).T)


def _quantiles(log_density: Array) -> Array | None:
    """Those that the knots stand for, from the log density at the stops."""
    middle = len(STOPS) // 2
    if not np.isfinite(peak := log_density[middle - 1 : middle + 1].max()):
        return None
    # Whatever lies beyond a negligible stop may be mere rounding error.
    low = np.flatnonzero(log_density < peak - NEGLIGIBLE)
    if not (low < middle).any() or not (low >= middle).any():
        return None
    kept = slice(low[low < middle].max(), low[low >= middle].min() + 1)
    heights = np.maximum(log_density[kept] - log_density[kept].max(), -50)
    mass = np.exp(np.interp(FINE, STOPS[kept], heights, -np.inf, -np.inf)) * np.gradient(FINE)
    shares = special.ndtr(MARGIN * KNOTS)
    return np.interp(shares, (np.cumsum(mass) - mass / 2) / mass.sum(), FINE)
