"""Laplace's approximation of the effects, at any number of values of the scales."""

from typing import NamedTuple

import numpy as np

from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.search import NO_START
from workbench.checks.reference.weighted.arrow import Arrow, find_layout
from workbench.checks.reference.work import CALL, MATRIX_STEP, NUMPY_STEP
from workbench.results import Array, NoReference

STEP = 2.0**-14  # of a finite difference, in conditional sds
MOST_ROUNDS = 40
AT_MODE = 1e-5  # in sds
CHORD_STEPS = 4  # further steps with one precision, which cost one gradient each
HOPELESS = 50.0  # a log density this far below the best is not worth refining


class Fitted(NamedTuple):
    """For each value of the scales: the effects' mode, as a whole point, and their Gaussian."""

    points: Array
    arrow: Arrow
    height: Array  # Laplace's log marginal density of the scales
    settled: Array  # whether Newton's method converged


class Laplace:
    """Newton's method, started from the best solution so far. Precisions come from differences of
    the gradient, so a story needs no second derivatives."""

    def __init__(self, density: BatchedDensity, outer: Array) -> None:
        centre, spread = density.location
        self._steps, noise = (
            STEP * np.minimum(spread, 1),
            np.random.default_rng(0).uniform(-1, 1, len(centre)),
        )
        start = centre + self._steps * noise  # at exactly 0, NumPyro's logits have a wrong gradient
        self.density, self.outer, self._centre = density, outer, start
        self._best, self._highest = start, -np.inf
        nearby = centre + 100 * self._steps * noise
        self.layout = find_layout(density, ~outer, nearby, 100 * self._steps)
        self.order, self._probes = self.layout.order, self.layout.probes
        border = len(self.layout.border)
        self.elements = len(self._probes) * density.size  # held for each value of the scales
        self._algebra = 12 * NUMPY_STEP * self.elements + 3e-7 * self.layout.blocks.size
        self._algebra += MATRIX_STEP * border**2 * (len(self.order) + 6 * border)
        self.seconds = self._algebra + (len(self._probes) + 3) * density.gradients.seconds

    def begin(self) -> None:
        for _ in range(3):  # the steps of the differences improve along with the solution
            self._highest = -np.inf
            self.heights(self._best[None, self.outer])
        if self._highest == -np.inf:
            raise NoReference(NO_START)

    def heights(self, scales: Array) -> Array:
        """Laplace's log marginal density, smooth enough to take differences of."""
        found = []
        for block in self.blocks(len(scales)):
            fitted = self.fit(scales[block], drift=1e-3)
            found.append(fitted.height)
            if fitted.height.max() > self._highest:
                self._start_from(fitted.points[fitted.height.argmax()], fitted.height.max())
        return np.concatenate(found)

    def rough_heights(self, scales: Array) -> Array:
        return np.concatenate(
            [self.fit(scales[block]).height for block in self.blocks(len(scales))]
        )

    def blocks(self, count: int, elements: int = 0) -> list[Array]:
        parts = min(count, count * max(self.elements, elements) // 2**19 + 1)
        return np.array_split(np.arange(count), parts)

    def fit(self, scales: Array, drift: float = 0.05, starts: Array | None = None) -> Fitted:
        """Stop once the precision changes by less than the share `drift` along a step."""
        points = self._better_start(scales) if starts is None else starts.copy()
        values, gradients = self._evaluate(points)
        active = np.flatnonzero(np.isfinite(values))
        arrow = Arrow.of(np.zeros((len(points), len(self._probes), len(self.order))), self.layout)
        settled = np.zeros(len(points), bool)
        for _ in range(MOST_ROUNDS):
            if not len(active):
                break
            own = Arrow.of(self._columns(points[active], gradients[active]), self.layout)
            for whole, part in zip(arrow, own, strict=True):
                whole[active] = part
            before = values[active]
            first, second, last = self._advance(own, active, points, values, gradients)
            # A short step proves nothing unless it also closes the distance.
            settled[active] = (first < AT_MODE) | (last < drift) & (
                second < np.where(first < drift, 0.5, drift) * first
            )
            gain = values[active] - before
            shortfall = self._highest - self._height(values[active], own)
            hopeless = (shortfall > HOPELESS + 100 * gain) & (starts is None)
            active = active[~settled[active] & (gain > 0) & ~hopeless]
        # Where the Gaussian is narrower than floating point can tell, its draws would be its mode.
        widths = np.abs(arrow.colour(np.ones((len(points), 1, len(self.order))))[:, 0])
        blurred = np.median(widths / (np.abs(points[:, self.order]) + 1e-300), axis=1) < 1e-12
        height = self._height(values, arrow)
        return Fitted(
            points, arrow, np.where(np.isfinite(height) & ~blurred, height, -np.inf), settled
        )

    def gradients_at(self, fitted: Fitted, u: Array) -> Array:
        """The gradient with respect to u, at the mode plus R u."""
        points = self.points_at(fitted, u)
        gradients = self.density.gradients(points.reshape(-1, points.shape[-1]), keep=1)
        return fitted.arrow.whiten(gradients.reshape(points.shape)[..., self.order])

    def points_at(self, fitted: Fitted, u: Array) -> Array:
        self.density.work.spend(10 * NUMPY_STEP * u.size)
        points = np.repeat(fitted.points[:, None], u.shape[1], axis=1)
        points[..., self.order] += fitted.arrow.colour(u)
        return points

    def _advance(
        self, arrow: Arrow, rows: Array, points: Array, values: Array, gradients: Array
    ) -> tuple[Array, Array, Array]:
        """Move these rows in place. Return how many sds from the mode they seemed to be: at
        first, after one step and at last."""

        def pull() -> tuple[Array, Array]:
            whitened = arrow.whiten(gradients[rows, None])
            return whitened, np.linalg.norm(whitened[:, 0], axis=1)

        whitened, distance = pull()
        distances, going = [distance], distance > AT_MODE
        for chord in range(1 + CHORD_STEPS):
            steps, trying = arrow.colour(whitened)[:, 0], np.flatnonzero(going)
            for length in [1.0] if chord else 0.25 ** np.arange(12):
                if not len(trying):
                    break
                trial = points[rows[trying]]
                trial[:, self.order] += length * steps[trying]
                value, gradient = self._evaluate(trial)
                rose = value >= values[rows[trying]]
                moved = rows[trying[rose]]
                points[moved], values[moved], gradients[moved] = (
                    trial[rose],
                    value[rose],
                    gradient[rose],
                )
                trying = trying[~rose]
            whitened, distance = pull()
            going &= (distance > 1e-4) & (distance < 0.7 * distances[-1])
            distances.append(distance)
            if not going.any():
                break
        self.density.work.spend(len(distances) * (3 * CALL + 15 * NUMPY_STEP * whitened.size))
        return distances[0], distances[1], distances[-1]

    def _columns(self, points: Array, gradients: Array) -> Array:
        self.density.work.spend(len(points) * self._algebra + 3 * CALL)
        moved = np.repeat(points[:, None], len(self._probes), axis=1)
        for place, probe in enumerate(self._probes):
            moved[:, place, probe] += self._steps[probe]
        shifted = self.density.gradients(moved.reshape(-1, points.shape[1]), keep=1)
        columns = gradients[:, None] - shifted.reshape(moved.shape)[..., self.order]
        blocks, border = self.layout
        for place, probe in enumerate(blocks.T):
            columns[:, place, : blocks.size] /= np.repeat(self._steps[probe], blocks.shape[1])
        columns[:, blocks.shape[1] :] /= self._steps[border, None]
        return np.asarray(columns)

    def _start_from(self, point: Array, height: float) -> None:
        self._best, self._highest = point, height
        (columns,) = self._columns(point[None], self._evaluate(point[None])[1])
        groups, size = self.layout.blocks.shape
        rows = np.concatenate([np.tile(np.arange(size), groups), np.arange(size, len(columns))])
        sds = 1 / np.sqrt(np.abs(columns[rows, np.arange(len(rows))]))
        wanted = 2 ** np.round(np.log2(STEP * sds))
        self._steps[self.order] = np.where(
            np.isfinite(wanted) & (wanted > 0), wanted, self._steps[self.order]
        )

    def _better_start(self, scales: Array) -> Array:
        both = np.tile([self._best, self._centre], (len(scales), 1, 1))
        both[..., self.outer] = scales[:, None]
        values = self.density.log_densities(both.reshape(-1, both.shape[-1])).reshape(-1, 2)
        return np.asarray(both[np.arange(len(both)), values.argmax(axis=1)])

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.density.gradients(points)
        gradients = gradients[:, self.order]
        finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, values, -np.inf), gradients

    def _height(self, values: Array, arrow: Arrow) -> Array:
        return np.asarray(values + arrow.log_volume + len(self.order) * np.log(2 * np.pi) / 2)
