"""Place the chains: at draws from the Laplace approximation, or else near the prior's centre."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from workbench.results import Array
from workbench.sampling.adaptation.modes import Mode, Starts, find_modes
from workbench.sampling.compiled import log_densities
from workbench.sampling.hierarchy.follow import follow_scales
from workbench.sampling.hierarchy.search import Followed
from workbench.sampling.nuts.chains import Chains, Metric
from workbench.sampling.nuts.whitened import SMALL_MATRIX
from workbench.sampling.target import Target


class NoFiniteStart(ValueError):
    """The density is zero or undefined at every point tried."""


def start_chains(
    target: Target, rng: np.random.Generator, count: int, on_progress: Callable[[int], object]
) -> Chains:
    if (followed := follow_scales(target, rng)) and (
        chains := _start_followed(followed, rng, count, on_progress)
    ):
        return chains
    starts = Starts(target)
    rngs = rng.spawn(count)
    modes = find_modes(starts, rngs)
    diagonal = starts.near
    if modes[0]:
        best = max((own[0] for own in modes), key=lambda mode: mode.log_mass)
        if _describes_its_neighbourhood(target, best, rng):
            metric = _pooled_metric(best, [mode for own in modes for mode in own])
        elif best.converged:
            diagonal = 1 / np.linalg.norm(best.inverse_scale, axis=0)
            metric = Metric(best.centre, np.diag(diagonal))
            modes = [[Mode(own[0].centre, metric.scale, 0.0, False)] for own in modes]
        else:
            modes = [[] for _ in modes]
    if not modes[0]:
        metric = Metric(starts.centre, np.diag(diagonal) if target.program.dense else diagonal)
    candidates = [_candidates(starts, *own) for own in zip(modes, rngs, strict=True)]
    return Chains(target, rng, *_first_finite(target, candidates), metric, modes, on_progress)


def _start_followed(
    followed: Followed, rng: np.random.Generator, count: int, on_progress: Callable[[int], object]
) -> Chains | None:
    target, size = followed.target, followed.target.program.size
    assert target.program.layout is not None
    scales = target.program.layout.indices[0]
    centre, scale = np.zeros(size), np.ones(size)
    centre[scales], scale[scales] = followed.t, np.linalg.norm(followed.t_scale, axis=1)
    metric = Metric(centre, np.diag(scale) if target.program.dense else scale)
    if size <= SMALL_MATRIX:  # a larger one would slow every step
        metric.scale[np.ix_(scales, scales)] = followed.t_scale
    points = metric.position(rng.standard_normal((count, size)))
    peak, *log_density = log_densities(target, np.vstack([centre, points]))[0]
    if not (np.isfinite(log_density).all() and _suits_laplace(peak - np.array(log_density), size)):
        return None
    return Chains(target, rng, points, np.array(log_density), metric, [[]] * count, on_progress)


def _describes_its_neighbourhood(target: Target, mode: Mode, rng: np.random.Generator) -> bool:
    noise = rng.standard_normal((8, len(mode.centre)))
    fall = mode.log_peak - log_densities(target, mode.centre + noise @ mode.scale.T)[1]
    return _suits_laplace(fall, len(mode.centre))


def _suits_laplace(falls: Array, size: int) -> bool:
    """Whether the log density falls, from a peak to Laplace's draws, roughly as Laplace expects."""
    return bool(np.median(falls) < 5 + 5 * size)


def _pooled_metric(best: Mode, modes: list[Mode]) -> Metric:
    """Average the modes' precisions, so that one step size suits even the narrowest."""
    if all(mode.is_among([best]) for mode in modes):
        return Metric(best.centre, best.scale)
    relative = np.concatenate([mode.inverse_scale @ best.scale for mode in modes])
    root = np.linalg.qr(relative / np.sqrt(len(modes)), mode="r")
    return Metric(best.centre, best.scale @ np.linalg.inv(root))


def _candidates(starts: Starts, modes: list[Mode], rng: np.random.Generator) -> Iterator[Array]:
    """Where a chain could start: near its mode, then closer in, then elsewhere."""
    for shrink in 0.5 ** np.arange(12) if modes else ():
        yield modes[0].centre + shrink * modes[0].scale @ rng.standard_normal(len(starts.centre))
    for points in itertools.islice(starts.rounds(rng, 32), 8):
        yield from points
    raise NoFiniteStart("The model's density is zero or undefined at every starting point tried.")


def _first_finite(target: Target, candidates: list[Iterator[Array]]) -> tuple[Array, Array]:
    """Return each chain's first point of positive density, and the log density there."""
    points = np.array([next(own) for own in candidates])
    while not np.isfinite(densities := log_densities(target, points)).all():
        for chain in np.flatnonzero(~np.isfinite(densities).all(axis=0)):
            points[chain] = next(candidates[chain])
    return points, densities[0]
