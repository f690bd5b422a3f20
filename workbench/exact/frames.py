"""Find the modes of a density in a few coordinates, and the coordinates that whiten each.

Only values of the density are used, many at a time, so kinks and hard edges do no harm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.results import Array, NoReference

type LogDensity = Callable[[Array], Array]  # (points, coordinates) -> (points,)

MOST_STEPS = 100
MOST_MODES = 32
WIDEST = 1e30
NEGLIGIBLE = 30.0  # nats below the heaviest mode
STRIDES = 4.0 ** np.arange(-2, 3)  # multiples of a Newton step


class Frame(NamedTuple):
    """Near one mode, x = centre + scale u makes the density roughly a standard normal in u."""

    centre: Array
    scale: Array
    log_height: float

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.scale)[1])

    def squared_distance(self, x: Array) -> Array:
        return np.asarray(np.sum(np.linalg.solve(self.scale, (x - self.centre).T) ** 2, axis=0))


def find_frames(log_density: LogDensity, starts: Array) -> list[Frame]:
    """Climb from every start that is not plainly on the slope of a mode already found."""
    heights = log_density(starts)
    waiting = np.argsort(-heights)[: np.isfinite(heights).sum()]
    if not len(waiting):
        raise NoReference("The density is zero at every point where integration could start.")
    frames: list[Frame] = []
    best = -np.inf
    while len(waiting):
        first, waiting = waiting[0], waiting[1:]
        frame = _climb(log_density, starts[first], heights[first], frames)
        if frame is None or frame.log_height + frame.log_volume < best - NEGLIGIBLE:
            continue
        best = max(best, frame.log_height + frame.log_volume)
        frames = [f for f in (*frames, frame) if f.log_height + f.log_volume >= best - NEGLIGIBLE]
        if len(frames) > MOST_MODES:
            raise NoReference(f"The density has over {MOST_MODES} modes, too many to integrate.")
        if len(waiting):
            waiting = waiting[~_rise_towards(log_density, starts[waiting], frame.centre)]
    return frames


def _rise_towards(log_density: LogDensity, starts: Array, end: Array) -> Array:
    paths = starts + np.linspace(0, 0.95, 10)[:, None, None] * (end - starts)
    heights = log_density(paths.reshape(-1, len(end))).reshape(paths.shape[:2])
    with np.errstate(invalid="ignore"):
        return np.asarray(np.all(np.diff(heights, axis=0) > -1e-6, axis=0))


def _climb(
    log_density: LogDensity, centre: Array, height: float, known: list[Frame]
) -> Frame | None:
    """Newton's method on differences one sd wide. None if it arrives at a known mode."""
    size = len(centre)
    scale = np.eye(size)
    first, second = np.triu_indices(size, 1)
    directions = np.vstack([scale, (scale[first] + scale[second]) / 2])
    for step in range(MOST_STEPS):
        if any(frame.squared_distance(centre) < 1 for frame in known):
            return None
        points = centre + np.vstack([directions, -directions]) @ scale.T
        heights = log_density(points)
        ahead, behind = heights.reshape(2, -1) - height
        # At a hard edge, the side that has mass speaks for both.
        ahead, behind = np.where(np.isfinite([ahead, behind]), [ahead, behind], [behind, ahead])
        falls = np.minimum(-(ahead + behind), 1e12)
        hessian = np.diag(falls[:size])
        hessian[first, second] = 2 * falls[size:] - (falls[first] + falls[second]) / 2
        # Where the stencil is far too wide, its cross terms mean nothing.
        trusted = np.abs(falls).max() < 100 * max(np.abs(falls).min(), 1) and falls.max() < 1e12
        curvatures, axes = np.linalg.eigh(hessian, "U") if trusted else (falls[:size], np.eye(size))
        curvatures = np.maximum(np.abs(curvatures), 1e-3)
        with np.errstate(invalid="ignore"):  # both sides may have no density
            slope = np.nan_to_num(ahead - behind, posinf=0, neginf=0)[:size] / 2
        tried = centre + STRIDES[:, None] * (scale @ axes @ (slope @ axes / curvatures))
        points, heights = np.vstack([points, tried]), np.append(heights, log_density(tried))
        gain = heights.max() - height
        if gain > 0:
            centre, height = points[heights.argmax()], float(heights.max())
        if gain < 0.02 and np.all(np.abs(np.log(curvatures)) < 0.3):
            break
        power = 0.4 if step < 20 else 0.15  # a flat top would make full corrections oscillate
        scale = scale @ (axes * np.clip(curvatures**-power, 1 / 16, 8)) @ axes.T
        if not trusted and np.all(falls[:size] < 100):
            scale = scale / 2
        widths = np.linalg.norm(scale, axis=1)
        flat = np.linalg.cond(scale / widths[:, None]) > 1e12 or widths.max() > WIDEST
        if flat or np.any(widths < 1e-13 * np.abs(centre)):
            if any(height < frame.log_height - NEGLIGIBLE for frame in known):
                return None  # far out, rounding makes plateaus and spikes
            raise NoReference(
                "The density never falls off in some direction, so it may be improper."
                if flat
                else "The density is too narrow to integrate in double precision."
            )
    # Tails mostly run along the coordinates, so turn the axes as near to those as they will go.
    left, _, right = np.linalg.svd(scale / np.linalg.norm(scale, axis=1)[:, None])
    return Frame(centre, scale @ right.T @ left.T, height)
