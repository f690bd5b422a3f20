"""Integrate a density over up to three unbounded coordinates.

The trapezoid rule converges geometrically on a smooth density. Each mode gets a lattice in the
coordinates that whiten it, stretched by sinh so that heavy tails cost little. The lattice grows
outwards for as long as it finds mass, and its spacing halves until two levels agree. Where there
are several modes, a smooth partition of unity shares the density among their lattices.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, special

from workbench.results import Array, NoReference

type LogDensity = Callable[[Array], Array]  # (points, coordinates) -> (points,)

MOST_COORDINATES = 3
FIRST_SPACING = 1.0  # in standard deviations
STRETCH = 5.0  # sinh takes over this many standard deviations out
FURTHEST = 30 * STRETCH
WORST_ERROR = 1e-3  # a reference that is less accurate than this is not offered


class Frame(NamedTuple):
    """x = centre + scale STRETCH sinh(t / STRETCH), around one mode."""

    centre: Array
    scale: Array
    log_height: float

    def offsets(self, t: Array) -> Array:
        return np.asarray(STRETCH * np.sinh(t / STRETCH))

    def squared_distance(self, x: Array) -> Array:
        return np.asarray(np.sum(np.linalg.solve(self.scale, (x - self.centre).T) ** 2, axis=0))


class Patch(NamedTuple):
    frame: Frame
    t: Array
    points: Array
    log_mass: Array


@dataclass(frozen=True)
class Grid:
    """Points and normalised weights. `error` is the change in the moments at the last halving."""

    points: Array
    weights: Array
    log_integral: float
    error: float
    spacing: float
    patches: list[Patch]

    def cdf(self, coordinate: int, thresholds: Array) -> Array:
        """Return marginal probabilities, by sinc interpolation along the lattice's lines."""
        total = np.zeros(len(thresholds))
        for frame, t, points, log_mass in self.patches:
            axis = np.abs(frame.scale[coordinate]).argmax()
            slope = frame.scale[coordinate, axis]
            gaps = (thresholds[:, None] - points[:, coordinate]) / slope
            crossing = STRETCH * np.arcsinh((frame.offsets(t[:, axis]) + gaps) / STRETCH)
            steps = np.sign(slope) * (crossing - t[:, axis]) / self.spacing
            below = 0.5 + special.sici(np.pi * steps)[0] / np.pi
            total += below @ np.exp(log_mass - self.log_integral)
        return np.clip(total, 0, 1)


def integrate(
    log_density: LogDensity, starts: Array, *, budget: int = 400_000, tolerance: float = 1e-7
) -> Grid:
    """Integrate exp(log_density), looking for modes from each row of `starts`.

    It stops short of `tolerance` rather than take over `budget` evaluations, and raises
    NoReference if the answer is then too rough to use.
    """
    if starts.shape[1] > MOST_COORDINATES:
        raise NoReference(
            f"{starts.shape[1]} parameters would have to be integrated numerically, "
            f"and the limit is {MOST_COORDINATES}."
        )

    def finite_log_density(points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(log_density(points), float)
        return np.where(np.isfinite(values), values, -np.inf)

    frames = _find_frames(finite_log_density, starts)
    depth = 8 - np.log(tolerance)
    grid = None
    for level in itertools.count():
        spacing = FIRST_SPACING / 2**level
        patches = []
        for frame in frames:
            lattice = _Lattice(finite_log_density, frame, frames, spacing, depth)
            patch = lattice.fill(budget, grid)
            if patch is None:
                break
            budget -= len(patch.t)
            patches.append(patch)
        else:
            grid = _assemble(patches, spacing, grid)
            if grid.error > tolerance and len(grid.points) * 2 ** starts.shape[1] < budget:
                continue
        break
    if grid is None or grid.error > WORST_ERROR:
        raise NoReference("Numerical integration did not converge within its budget.")
    return grid


def _assemble(patches: list[Patch], spacing: float, coarser: Grid | None) -> Grid:
    points = np.concatenate([patch.points for patch in patches])
    log_mass = np.concatenate([patch.log_mass for patch in patches])
    log_integral = float(special.logsumexp(log_mass))
    weights = np.exp(log_mass - log_integral)
    error = np.inf
    if coarser is not None:
        # Bounded summaries, since a heavy tail may have no moments.
        centre = weights @ points
        width = weights @ np.abs(points - centre)
        fine, coarse = (np.arctan((x - centre) / (3 * width)) for x in (points, coarser.points))
        changes = [weights @ fine**power - coarser.weights @ coarse**power for power in (1, 2)]
        error = max(abs(log_integral - coarser.log_integral), 10 * np.abs(changes).max(), 1e-12)
    return Grid(points, weights, log_integral, float(error), spacing, patches)


@dataclass
class _Lattice:
    log_density: LogDensity
    frame: Frame
    frames: list[Frame]
    spacing: float
    depth: float  # nats below the peak at which growth stops

    def fill(self, budget: int, coarser: Grid | None) -> Patch | None:
        """Grow from the mode and from the coarser level's nodes; None if that is over budget."""
        size = len(self.frame.centre)
        neighbours = np.argwhere(ndimage.generate_binary_structure(size, 1)) - 1
        seeds = np.zeros((1, size), int)
        for patch in coarser.patches if coarser else ():
            if patch.frame is self.frame:
                seeds = np.rint(patch.t / self.spacing).astype(int)
        # Starting with a small ball saves many rounds of one node each.
        ball = np.argwhere(np.ones((7,) * size)) - 3
        frontier = np.concatenate([seeds, ball[np.sum(ball**2, axis=1) <= 9]])
        seen, parts, peak = np.empty(0, np.int64), [], -np.inf
        while True:
            codes, first = np.unique(
                (frontier + 2**19) @ 2 ** (20 * np.arange(size)), return_index=True
            )
            fresh = ~np.isin(codes, seen, assume_unique=True)
            nodes, seen = frontier[first[fresh]], np.concatenate([seen, codes[fresh]])
            if not len(nodes):
                break
            if len(seen) > budget:
                return None
            t = nodes * self.spacing
            if np.abs(t).max() > FURTHEST:
                raise NoReference("The density's tails never fall off, so it may be improper.")
            points, log_mass = self._evaluate(t)
            parts.append((t, points, log_mass))
            peak = max(peak, log_mass.max())
            alive = nodes[log_mass > peak - self.depth]
            frontier = (alive[:, None, :] + neighbours).reshape(-1, size)
        t, points, log_mass = map(np.concatenate, zip(*parts, strict=True))
        kept = np.isfinite(log_mass)
        return Patch(self.frame, t[kept], points[kept], log_mass[kept])

    def _evaluate(self, t: Array) -> tuple[Array, Array]:
        frame = self.frame
        points = frame.centre + frame.offsets(t) @ frame.scale.T
        log_volume = np.log(self.spacing * np.cosh(t / STRETCH)).sum(axis=1)
        log_mass = self.log_density(points) + log_volume + np.linalg.slogdet(frame.scale)[1]
        if len(self.frames) > 1:
            claims = [_log_claim(other, points) for other in self.frames]
            log_mass += _log_claim(frame, points) - special.logsumexp(claims, axis=0)
        return points, log_mass


def _log_claim(frame: Frame, points: Array) -> Array:
    """A Student-t bump on the mode, which decides its share of each point."""
    return np.asarray(frame.log_height - 15 * np.log1p(frame.squared_distance(points) / 30))


def _find_frames(log_density: LogDensity, starts: Array) -> list[Frame]:
    """Climb from every start that is not plainly on the slope of a mode already found."""
    heights = log_density(starts)
    frames: list[Frame] = []
    for index in np.argsort(-heights)[: np.isfinite(heights).sum()]:
        start = starts[index]
        if any(_rises_towards(log_density, start, frame.centre) for frame in frames):
            continue
        frame = _climb(log_density, start)
        if not any(other.squared_distance(frame.centre[None])[0] < 1 for other in frames):
            frames.append(frame)
    if not frames:
        raise NoReference("The density is zero at every point where integration could start.")
    masses = [frame.log_height + np.linalg.slogdet(frame.scale)[1] for frame in frames]
    return [frame for frame, mass in zip(frames, masses, strict=True) if mass > max(masses) - 30]


def _rises_towards(log_density: LogDensity, start: Array, end: Array) -> bool:
    heights = log_density(start + np.linspace(0, 1, 12)[:, None] * (end - start))
    return bool(np.isfinite(heights).all() and np.all(np.diff(heights) > -1e-6))


def _climb(log_density: LogDensity, start: Array) -> Frame:
    """Alternate a simplex search with a fresh whitening, so that any scale is found."""
    size = len(start)
    frame = Frame(start, np.eye(size), -np.inf)
    for _ in range(12):
        centre, scale, before = frame
        found = optimize.minimize(
            lambda u, centre=centre, scale=scale: min(
                -log_density((centre + scale @ u)[None])[0], 1e300
            ),
            np.zeros(size),
            method="Nelder-Mead",
            options={"initial_simplex": np.eye(size + 1, size, -1), "xatol": 0.02, "fatol": 1e-3},
        )
        centre, height = centre + scale @ found.x, -float(found.fun)
        frame = Frame(centre, _whitening(log_density, centre, scale, height), height)
        if height - before < 0.01:
            break
    return frame


def _whitening(log_density: LogDensity, centre: Array, scale: Array, height: float) -> Array:
    """Scale each axis to fall by about half a nat, then remove the correlation of differences."""
    for _ in range(80):
        ends = log_density(np.concatenate([centre + scale.T, centre - scale.T])).reshape(2, -1)
        fall = height - ends.mean(axis=0)
        if np.all((fall > 0.35) & (fall < 0.7)):
            break
        scale = scale * np.clip((2 * np.maximum(fall, 1e-9)) ** -0.35, 1 / 8, 4)
    corners = np.array([[a + b, a - b, b - a, -a - b] for a in scale.T / 2 for b in scale.T / 2])
    values = log_density(centre + corners.reshape(-1, len(centre))).reshape(*scale.shape, 4)
    if not np.isfinite(values).all():
        return scale
    curvatures, axes = np.linalg.eigh(-values @ np.array([1, -1, -1, 1]))
    return np.asarray(scale @ axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-2)))
