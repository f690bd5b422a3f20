"""Integrate a density over up to three unbounded coordinates.

The trapezoid rule converges geometrically on a smooth density. Each mode gets a lattice in the
coordinates that whiten it, stretched by sinh so that heavy tails cost little. The lattice grows
outwards for as long as it finds mass. It is refined in two alternating steps, which keep every
node: add the centre of each cell, then complete the lattice of half the spacing. Where there are
several modes, a smooth partition of unity shares the density among their lattices.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.exact.frames import Frame, LogDensity, find_frames
from workbench.results import Array, NoReference

MOST_COORDINATES = 3
FIRST_SPACING = 0.7  # in standard deviations
STRETCH = 4.0  # sinh takes over this many standard deviations out
PROPOSALS = 3  # for each draw; enough that a point is seldom kept twice
FURTHEST = 30 * STRETCH
LEAST_ERROR = 1e-5  # what the far end of a long tail can add to a variance unseen
SMALL_ERROR = 1e-4  # far below the Monte Carlo error of a million draws
WORST_ERROR = 1e-3  # a reference that is less accurate than this is not offered


class Patch(NamedTuple):
    """Nodes at x = centre + scale STRETCH sinh(t / STRETCH)."""

    frame: Frame
    t: Array
    points: Array
    log_mass: Array


@dataclass(frozen=True)
class Grid:
    """Points and normalised weights.

    `error` is the change over the last refinements. It bounds the error even at a kink; on a
    smooth density the moments are far more accurate. A `centred` lattice has a node in each cell.
    """

    points: Array
    weights: Array
    log_integral: float
    error: float
    spacing: float
    centred: bool
    patches: list[Patch]

    def cdf(self, coordinate: int | Array, thresholds: Array) -> Array:
        """Return marginal probabilities, by sinc interpolation along the lattice's lines.

        `coordinate` is an index, or the coefficients of a linear combination of the coordinates.
        """
        along: Any = coordinate if np.ndim(coordinate) else np.eye(self.points.shape[1])[coordinate]
        total = np.zeros(len(thresholds))
        for frame, t, points, log_mass in self.patches:
            slopes = np.abs(along @ frame.scale)
            axis = slopes.argmax()
            slope = along @ frame.scale[:, axis]
            spacing = self.spacing
            if self.centred:  # the centres resolve up to twice as finely, most along an axis
                spacing *= np.sort(slopes)[-2:].mean() / slopes[axis]
            offsets, weights = _stretched(t[:, axis]), np.exp(log_mass - self.log_integral)
            for index, threshold in enumerate(thresholds):
                reach = offsets + (threshold - points @ along) / slope
                steps = np.sign(slope) * (STRETCH * np.arcsinh(reach / STRETCH) - t[:, axis])
                total[index] += weights @ (0.5 + special.sici(np.pi * steps / spacing)[0] / np.pi)
        return np.clip(total, 0, 1)

    def draw(self, log_density: LogDensity, rng: np.random.Generator, count: int) -> Array:
        """Draw from the density itself: scatter points over the cells, and thin them to match."""
        frames = [patch.frame for patch in self.patches]
        ends = np.cumsum([len(patch.t) for patch in self.patches])
        repeats = np.split(rng.multinomial(PROPOSALS * count, self.weights), ends[:-1])
        points, log_ratios = [], []
        for patch, repeat in zip(self.patches, repeats, strict=True):
            if repeat.any():
                t = np.repeat(patch.t, repeat, axis=0)
                t += self.spacing * rng.uniform(-0.5, 0.5, t.shape)
                points.append(_points(patch.frame, t))
                heights = _heights(log_density, patch.frame, frames, t)
                log_ratios.append(heights - np.repeat(patch.log_mass, repeat))
        order = rng.permutation(PROPOSALS * count)
        shares = np.cumsum(special.softmax(np.concatenate(log_ratios)[order]))
        chosen = np.searchsorted(shares[:-1], (rng.random() + np.arange(count)) / count)
        return np.asarray(np.concatenate(points)[order[chosen]])


def integrate(
    log_density: LogDensity,
    starts: Array,
    *,
    budget: int = 400_000,
    tolerance: float = 1e-7,
    layers: Array | None = None,
) -> Grid:
    """Integrate exp(log_density), looking for modes from each row of `starts`.

    It stops short of `tolerance` rather than take over `budget` evaluations, and raises
    NoReference if the answer is then too rough to use. The rows of `layers` are combinations of
    the coordinates. The first takes few distinct values on the lattice, and the first two few
    distinct pairs, for a density that can share work among them.
    """
    size = starts.shape[1]
    if size > MOST_COORDINATES:
        raise NoReference(
            f"{size} parameters would have to be integrated numerically, "
            f"and the limit is {MOST_COORDINATES}."
        )
    spent = 0

    def counted(points: Array) -> Array:
        nonlocal spent
        spent += len(points)
        if spent > budget:
            raise _OverBudget
        with np.errstate(all="ignore"):
            values = np.asarray(log_density(points), float)
        return np.where(np.isfinite(values), values, -np.inf)

    grid, depth = None, -1.5 * np.log(tolerance)
    change = np.inf
    try:
        frames = find_frames(counted, starts)
        if layers is not None:
            frames = [_layered(frame, layers) for frame in frames]
        lattices = [_Lattice(counted, frame, frames) for frame in frames]
        for level in itertools.count():
            for lattice in lattices:
                lattice.refine() if level else lattice.begin()
                lattice.grow(depth, max(other.peak for other in lattices))
            grid = _assemble(lattices, grid)
            before, change = change, grid.error
            expected = change
            if level > 1:
                # Each kind of step is blind to ridges in some directions, which the step before it
                # saw. Since then their error is squared if smooth, but only halved at an edge.
                expected = max(change**2 / before, before**2)
                grid = replace(grid, error=max(change, before / 2))
            growth = 4 if size == 3 and grid.centred else 2
            if grid.error < SMALL_ERROR and (expected < tolerance or spent * growth > budget / 8):
                break
            if grid.error < WORST_ERROR / 2 and spent * growth > budget / 3:
                break
            if len(grid.points) * (growth - 1) > budget - spent:
                break
    except _OverBudget:
        pass
    if grid is None or not grid.error <= WORST_ERROR:
        raise NoReference("Numerical integration did not converge within its budget.")
    return replace(grid, error=max(grid.error, tolerance, LEAST_ERROR))


class _OverBudget(Exception):
    pass


def _layered(frame: Frame, layers: Array) -> Frame:
    triangle = np.linalg.qr((layers @ frame.scale).T, mode="r").T
    return frame._replace(scale=np.linalg.inv(layers) @ triangle)


def _stretched(t: Array) -> Array:
    return np.asarray(STRETCH * np.sinh(t / STRETCH))


class _Lattice:
    """One mode's nodes, as whole multiples of `unit`, and its share of the density at each."""

    def __init__(self, log_density: LogDensity, frame: Frame, frames: list[Frame]) -> None:
        self.log_density, self.frame, self.frames = log_density, frame, frames
        self.size = len(frame.centre)
        self.unit, self.centred, self.peak = FIRST_SPACING, False, -np.inf
        self.nodes, self.heights = np.empty((0, self.size), int), np.empty(0)

    def begin(self) -> None:
        """Start with a small ball, which saves many rounds of a few nodes each."""
        cube = np.argwhere(np.ones((7,) * self.size)) - 3
        self.nodes = cube[np.sum(cube**2, axis=1) <= 9]
        self.heights = self._evaluate(self.nodes)

    def refine(self) -> None:
        if not self.centred:
            self.nodes, self.unit = 2 * self.nodes, self.unit / 2
        self.centred = self.size > 1 and not self.centred

    def grow(self, depth: float, highest: float) -> None:
        """Add the neighbours of every node within `depth` nats of the peak, until none is new."""
        axes = np.eye(self.size, dtype=int)
        corners = 2 * np.argwhere(np.ones((2,) * self.size)) - 1
        neighbours = corners if self.centred else np.vstack([axes, -axes])
        places = 2 ** (62 // self.size * np.arange(self.size))
        seen = set((self.nodes @ places).tolist())
        parts = [(self.nodes, self.heights)]
        while True:
            nodes, heights = parts[-1]
            self.peak = max(self.peak, heights.max())
            alive = nodes[heights > max(self.peak, highest) - depth]
            near = (alive[:, None] + neighbours).reshape(-1, self.size)
            codes, first = np.unique(near @ places, return_index=True)
            fresh = near[first[[code not in seen for code in codes.tolist()]]]
            if not len(fresh):
                break
            seen.update(codes.tolist())
            parts.append((fresh, self._evaluate(fresh)))
        self.nodes, self.heights = map(np.concatenate, zip(*parts, strict=True))

    def patch(self) -> Patch:
        kept = np.isfinite(self.heights)
        t = self.nodes[kept] * self.unit
        cell = self.unit**self.size * (2 ** (self.size - 1) if self.centred else 1)
        return Patch(self.frame, t, _points(self.frame, t), self.heights[kept] + np.log(cell))

    def _evaluate(self, nodes: Array) -> Array:
        t = nodes * self.unit
        if np.abs(t).max() > FURTHEST:
            raise NoReference("The density's tails never fall off, so it may be improper.")
        return _heights(self.log_density, self.frame, self.frames, t)


def _points(frame: Frame, t: Array) -> Array:
    return np.asarray(frame.centre + _stretched(t) @ frame.scale.T)


def _heights(log_density: LogDensity, frame: Frame, frames: list[Frame], t: Array) -> Array:
    """The log of this mode's share of the density, for a unit volume of t."""
    points = _points(frame, t)
    heights = log_density(points) + np.log(np.cosh(t / STRETCH)).sum(axis=1)
    if len(frames) > 1:
        claims = [_log_claim(other, points) for other in frames]
        heights += _log_claim(frame, points) - np.logaddexp.reduce(claims)
    return np.asarray(heights + frame.log_volume)


def _log_claim(frame: Frame, points: Array) -> Array:
    """A Student-t bump on the mode, which decides its share of each point."""
    return np.asarray(frame.log_height - 8 * np.log1p(frame.squared_distance(points) / 16))


def _assemble(lattices: list[_Lattice], coarser: Grid | None) -> Grid:
    patches = [lattice.patch() for lattice in lattices]
    points = np.concatenate([patch.points for patch in patches])
    log_mass = np.concatenate([patch.log_mass for patch in patches])
    log_integral = float(special.logsumexp(log_mass))
    weights = np.exp(log_mass - log_integral)
    error = np.inf
    if coarser is not None:
        # Bounded summaries, since a heavy tail may have no moments. Near the centre, the factors
        # turn their changes into those of a mean in sds and of a variance as a share.
        centre = weights @ points
        width = weights @ np.abs(points - centre)
        fine, coarse = (special.erf((x - centre) / (5 * width)) for x in (points, coarser.points))
        changes = [
            factor * np.abs(weights @ fine**power - coarser.weights @ coarse**power).max()
            for power, factor in ((1, 4), (2, 8))
        ]
        error = max(abs(log_integral - coarser.log_integral), *changes, 1e-12)
    centred = lattices[0].centred
    spacing = lattices[0].unit * (2 if centred else 1)
    return Grid(points, weights, log_integral, float(error), spacing, centred, patches)
