"""Find a density's modes from its values alone.

Each climb fits a quadratic by differences along axes that it keeps whitened, so neither the units
nor the correlations of the parameters matter. The sampler's own mode finder plays no part.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.checks.reference.search import NO_START
from workbench.checks.reference.weighted.marginals import NEGLIGIBLE, Marginal
from workbench.checks.reference.work import CALL, MATRIX_STEP, NUMPY_STEP
from workbench.results import Array, NoReference

MOST_ROUNDS = 60
LONGEST_STEP = 3.0  # in a bounded scalar, which is on a log or a logit scale
SEARCH_SECONDS = 0.7
SURE_HITS = 3  # a mode that fewer climbs reach suggests others that none did
MOST_MODES = 12


class Peak(NamedTuple):
    centre: Array
    root: Array  # of the covariance
    height: float
    hits: int = 1

    @property
    def log_mass(self) -> float:
        return float(self.height + np.linalg.slogdet(self.root)[1])

    def is_near(self, other: "Peak") -> bool:
        return bool(np.linalg.norm(np.linalg.solve(self.root, other.centre - self.centre)) < 1)


def find_peaks(marginal: Marginal, same: Callable[[Peak, Peak], bool] = Peak.is_near) -> list[Peak]:
    """The modes that hold some of the mass, the heaviest first."""
    work, starts = marginal.density.work, marginal.starts()
    if not marginal.outer.any():
        return [Peak(starts[0], np.empty((0, 0)), 0.0)]
    began, done, count = work.spent, 0, 1
    peaks: list[Peak] = []
    runaway = -np.inf
    while count > 0:
        ends, reached = _climb(marginal, starts[done : done + count])
        for end, is_mode in zip(ends, reached, strict=True):
            if not is_mode:
                runaway = max(runaway, end.height)
            elif known := [index for index, peak in enumerate(peaks) if same(peak, end)]:
                peaks[known[0]] = peaks[known[0]]._replace(hits=peaks[known[0]].hits + 1)
            else:
                peaks.append(end)
        peaks.sort(key=lambda peak: -peak.log_mass)
        heavy = [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - NEGLIGIBLE]
        done, spent = done + count, work.spent - began
        sure = heavy and min(peak.hits for peak in heavy) >= min(SURE_HITS, done)
        left = SEARCH_SECONDS * (1 if sure else 4) - spent
        count = int(min(left / spent * done, 15 * done, len(starts) - done))
    if runaway > max((peak.height for peak in peaks), default=-np.inf) + 1:
        raise NoReference("The density keeps rising where the search for its mode leads.")
    if not peaks:
        raise NoReference(NO_START)
    serious = [peak.hits for peak in heavy if peak.log_mass > heavy[0].log_mass - NEGLIGIBLE / 2]
    if len(heavy) > MOST_MODES or serious.count(1) > 1:
        raise NoReference("The density has so many modes that some were probably not found.")
    return [_widened(marginal, peak) for peak in heavy]


def _climb(marginal: Marginal, starts: Array) -> tuple[list[Peak], Array]:
    """Return where each climb ends, and whether that is a mode."""
    density, points, heights = marginal.density, starts.copy(), marginal.heights(starts)
    widths = 0.3 * np.minimum(density.location[1, marginal.outer], 1)
    frames = np.tile(np.diag(widths), (len(points), 1, 1))
    bounded = np.isin(density.owners[marginal.outer], list(density.bounded))
    reached, active = np.zeros(len(points), bool), np.flatnonzero(np.isfinite(heights))
    for age in range(MOST_ROUNDS):
        if not len(active):
            break
        frames[active], slopes, change = _refit(
            marginal, points[active], heights[active], frames[active], marginal.spacing
        )
        steps = np.matvec(frames[active], slopes)
        longest = np.abs(steps[:, bounded]).max(axis=1, initial=LONGEST_STEP)
        before = heights[active]
        _line_search(marginal, active, points, heights, steps * (LONGEST_STEP / longest[:, None]))
        gain = heights[active] - before
        reached[active] = (gain < 0.003) & ((change < 2) | (age > 10))
        # At its present rate, such a climb would not come near the best in all the rounds left.
        hopeless = (age > 10) & (heights.max() - heights[active] > 50 + gain * MOST_ROUNDS)
        active = active[~reached[active] & ~hopeless]
    reached &= np.isfinite(frames).all(axis=(1, 2))
    return list(map(Peak, points, frames, heights.tolist())), reached


def _refit(
    marginal: Marginal, points: Array, heights: Array, frames: Array, spacing: float
) -> tuple[Array, Array, Array]:
    """Return frames that whiten the curvature, the slopes along them, and how much they changed."""
    count, size = points.shape
    first, second = np.triu_indices(size, 1)
    axes = np.eye(size)
    stencil = spacing * np.concatenate([axes, -axes, axes[first] + axes[second]])
    algebra = 4 * NUMPY_STEP * stencil.size + 100 * MATRIX_STEP * size**3
    marginal.density.work.spend(count * algebra + 5 * CALL)
    around = (points[:, None] + stencil @ frames.mT).reshape(-1, size)
    rises = marginal.heights(around).reshape(count, -1) - heights[:, None]
    rises = np.clip(np.where(np.isfinite(rises), rises, -2 * spacing**2), -1e100, 1e100)
    up, down, both = np.split(rises, [size, 2 * size], axis=1)
    precision = -(up + down)[:, None] * axes
    precision[:, first, second] = precision[:, second, first] = up[:, first] + up[:, second] - both
    curvatures, turns = np.linalg.eigh(precision / spacing**2)
    stretches = 1 / np.sqrt(np.clip(np.abs(curvatures), 1 / 16, 1e8))
    turns *= stretches[:, None]
    change = np.maximum(stretches.max(axis=1), 1 / stretches.min(axis=1))
    return frames @ turns, np.vecmat((up - down) / (2 * spacing), turns), change


def _line_search(
    marginal: Marginal, rows: Array, points: Array, heights: Array, steps: Array
) -> None:
    """Move these rows in place: by shorter steps until one rises, or on while long ones do."""
    lengths, going = np.ones(len(rows)), np.arange(len(rows))
    for _ in range(8):
        trial = points[rows[going]] + lengths[going, None] * steps[going]
        reached = marginal.heights(trial)
        gain = reached - heights[rows[going]]
        rose = gain > 0
        points[rows[going[rose]]] = trial[rose]
        heights[rows[going[rose]]] = reached[rose]
        onward = (gain > 10) & (lengths[going] >= 1)
        back = ~rose & (lengths[going] <= 1) & (gain < -1e-3)
        lengths[going] *= np.where(onward, 1.5, 0.25)
        if not len(going := going[onward | back]):
            return


def _widened(marginal: Marginal, peak: Peak) -> Peak:
    """Refit the curvature over a whole sd, which a kink or a flat top does not mislead."""
    for _ in range(4):
        (root,), _, (change,) = _refit(
            marginal, peak.centre[None], np.array([peak.height]), peak.root[None], 1.0
        )
        # The mixed differences are one-sided, so over such a span skew looks like correlation.
        if change < 2:
            break
        peak = peak._replace(root=root)
    return peak
