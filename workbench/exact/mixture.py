"""Posteriors and predictions that are weighted sums of Gaussians."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.exact.posterior import Posterior, Shapes
from workbench.exact.settings import Settings
from workbench.results import Array, Prediction

BLOCK_ELEMENTS = 2**21


class Gaussians(NamedTuple):
    """Means as (parts, scalars), and factors F as (parts, scalars, any) with covariance F F'."""

    mean: Array
    factor: Array


class SharedAxes(NamedTuple):
    """Further spread, along axes that all the parts share. It spares each a square factor."""

    axes: Array  # (scalars, axes)
    sds: Callable[[Array], Array]  # indices of parts -> (parts, axes)


def blocks(count: int, elements_each: int) -> Iterator[Array]:
    """Cut range(count) into blocks that are small enough to hold at once."""
    step = max(1, BLOCK_ELEMENTS // max(elements_each, 1))
    return (np.arange(start, min(start + step, count)) for start in range(0, count, step))


def gaussian_mixture(
    method: str,
    shapes: Shapes,
    weights: Array,
    parts: Callable[[Array], Gaussians],
    log_evidence: float,
    shared: SharedAxes | None = None,
) -> Posterior:
    """Mix the Gaussians that `parts` returns for any block of indices into `weights`."""
    size = sum(map(math.prod, shapes.values()))
    held = 8 * size if shared else size**2
    means, sds = np.empty((2, len(weights), size))
    within = np.zeros((size, size))
    for block in blocks(len(weights), held):
        means[block], factor = parts(block)
        sds[block] = np.linalg.norm(factor, axis=-1)
        weighted = np.hstack(list(factor * np.sqrt(weights[block])[:, None, None]))
        within += weighted @ weighted.T
    if shared:
        squares, mean_variances = shared.axes.T**2, 0.0
        for block in blocks(len(weights), held):
            variances = shared.sds(block) ** 2
            sds[block] = np.sqrt(sds[block] ** 2 + variances @ squares)
            mean_variances += weights[block] @ variances
        within += shared.axes * mean_variances @ shared.axes.T
    heaviest = means[weights.argmax()]
    mean = heaviest + weights @ (means - heaviest)
    covariance = within + (means - mean).T * weights @ (means - mean)

    def sample(rng: np.random.Generator, count: int) -> Array:
        chosen, repeats = np.unique(rng.choice(len(weights), count, p=weights), return_counts=True)
        draws = [
            centre + rng.standard_normal((repeat, factor.shape[1])) @ factor.T
            for block in blocks(len(chosen), held)
            for centre, factor, repeat in zip(*parts(chosen[block]), repeats[block], strict=True)
        ]
        joined = np.concatenate(draws)
        if shared:
            owners = chosen.repeat(repeats)
            for block in blocks(count, size):
                joined[block] += rng.normal(0, shared.sds(owners[block])) @ shared.axes.T
        return rng.permutation(joined)

    def cdf(thresholds: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array([weights @ special.ndtr((row - means) / sds) for row in thresholds])

    return Posterior(method, shapes, mean, covariance, sample, log_evidence, cdf=cdf)


def gaussian_given_settings(
    method: str,
    shapes: Shapes,
    settings: Settings,
    conditional: Callable[[Array], Gaussians],
    shared: SharedAxes | None = None,
) -> Posterior:
    """Join learnt settings to the sites that are Gaussian given them, at each node."""
    count = settings.nodes.shape[1]

    def parts(block: Array) -> Gaussians:
        mean, factor = conditional(block)
        padded = np.pad(factor, ((0, 0), (0, count), (0, 0)))
        return Gaussians(np.hstack([mean, settings.nodes[block]]), padded)

    weights = settings.weights / settings.weights.sum()
    joint = gaussian_mixture(
        settings.describe(method),
        {**shapes, **settings.shapes},
        weights,
        parts,
        settings.log_evidence,
        shared and shared._replace(axes=np.pad(shared.axes, ((0, count), (0, 0)))),
    )

    def cdf(thresholds: Array) -> Array:
        assert joint.cdf is not None
        first = thresholds.shape[1] - count
        return np.hstack([joint.cdf(thresholds)[:, :first], settings.cdf(thresholds[:, first:])])

    return replace(joint, cdf=cdf, error=settings.error)


def mixed_prediction(weights: Array, means: Array, variances: Array, noise: Array) -> Prediction:
    """Mix Gaussian predictions. The clean output's mean and variance are (parts, rows)."""
    mean = weights @ means
    mean_variance = weights @ (variances + (means - mean) ** 2)
    noise = np.broadcast_to(noise, means.shape)

    def quantiles(levels: Array, of_mean: bool) -> Array:
        sds = np.sqrt(np.maximum(variances if of_mean else variances + noise, 1e-300))
        found = []
        for level in levels:
            own = means + special.ndtri(level) * sds
            low, high = own.min(axis=0), own.max(axis=0)
            point = weights @ own
            for _ in range(60):  # Newton's method, kept between the parts' quantiles by bisection
                scores = (point - means) / sds
                gap = weights @ special.ndtr(scores) - level
                if np.all(
                    (np.abs(gap) < 1e-12 * level) | (high - low <= 4 * np.spacing(abs(point)))
                ):
                    break
                low, high = np.where(gap < 0, point, low), np.where(gap > 0, point, high)
                with np.errstate(all="ignore"):
                    slope = weights @ (np.exp(-(scores**2) / 2) / sds) / np.sqrt(2 * np.pi)
                    stepped = point - gap / slope
                point = np.where((stepped >= low) & (stepped <= high), stepped, (low + high) / 2)
            found.append(point)
        return np.array(found)

    sd = np.sqrt(mean_variance + weights @ noise)
    return Prediction(mean, sd, np.sqrt(mean_variance), quantiles)
