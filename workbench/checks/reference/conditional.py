"""The Gaussian that is left of a density at given values of a few of its scalars."""

from typing import NamedTuple

import numpy as np

from workbench.checks.reference.log_density import BatchedDensity, Expansion
from workbench.checks.reference.structure import NOT_GAUSSIAN, interacting_scalars
from workbench.checks.reference.work import MATRIX_STEP, NUMPY_STEP
from workbench.exact.mixture import Gaussians, blocks
from workbench.exact.quadrature import MOST_COORDINATES, WORST_ERROR
from workbench.exact.settings import FLOP_BUDGET
from workbench.results import Array, NoReference

LEAST_PIVOT = 1e-13  # of a precision with unit diagonal; below it, rounding has taken over
RADII = (1.0, 1.0, 1.0, 1.0, 3.0, 10.0, 100.0, 1000.0)  # in sds, of the points that test the form
IMPROPER = "The density never falls off in some direction, so it may be improper."


class Solved(NamedTuple):
    """For each value of the integrated scalars: z = mean + basis root e, with e standard normal."""

    mean: Array
    root: Array
    log_volume: Array  # what integrating the Gaussian adds to the log density at its mean
    rounding: Array  # a bound on the error of that
    outputs: Gaussians


class Conditional:
    """`integrated` lists the scalars that are left to quadrature, which may be all of them."""

    def __init__(self, density: BatchedDensity, base: Array, integrated: list[int]) -> None:
        self.density, self.origin, self.integrated = density, base, integrated
        self.gaussian = [index for index in range(density.size) if index not in integrated]
        self.flops, self._log_basis = density.flops, 0.0
        self.seconds, self._algebra = density.values.seconds, 0.0  # of one evaluation
        self.basis = np.eye(density.size)[:, self.gaussian]
        if not self.gaussian:
            return
        sites = set(density.owners[self.gaussian])
        self._moving = np.flatnonzero(np.isin(density.owners, list(sites)))
        self._expander = density.expander(sites)
        self.flops += self._expander.flops + 2 * len(self.gaussian) ** 3 + 1e4
        count = len(self.gaussian)
        self._algebra = 4e-6 + 12 * NUMPY_STEP * count**2 + 3 * MATRIX_STEP * count**3
        self.seconds += self._expander.seconds + self._algebra

    def integrate_interactions(self) -> None:
        """Also integrate one factor of any product, as of a slope that multiplies parameters."""

        def precision_at(point: Array) -> Array:
            full = np.zeros((len(point), len(point)))
            expansion = self._expander(point[None], np.eye(len(self._moving)))
            full[np.ix_(self._moving, self._moving)] = expansion.precision[0]
            return full

        room = MOST_COORDINATES - len(self.integrated)
        more = (
            interacting_scalars(precision_at, self.origin, self.gaussian, room)
            if self.gaussian
            else []
        )
        self.integrated = sorted(self.integrated + more)
        self.gaussian = [index for index in self.gaussian if index not in more]
        self.basis = np.eye(self.density.size)[:, self.gaussian]

    def anchor(self, values: Array) -> None:
        """Centre and whiten at these values of the other scalars, so that no digits are lost."""
        self.origin = self.points(values[None])[0]
        for _ in range(6 if self.gaussian else 0):
            gradient, precision, *_ = (part[0] for part in self._expand(self.origin[None]))
            if not (np.isfinite(precision).all() and np.isfinite(gradient).all()):
                raise NoReference("The density's derivatives are not finite.")
            if np.abs(precision - np.eye(len(gradient))).max() < 0.01 and gradient @ gradient < 1:
                return
            unit = 1 / np.sqrt(np.maximum(np.abs(np.diag(precision)), 1e-100))
            balanced = unit[:, None] * precision * unit
            try:
                lower = np.linalg.cholesky(balanced + 1e-11 * np.eye(len(unit)))
            except np.linalg.LinAlgError:
                break
            root = unit[:, None] * np.linalg.inv(lower).T
            self.basis = self.basis @ root
            self._log_basis += float(np.log(np.diag(root)).sum())
            self.origin = self.origin + self.basis @ (gradient @ root)
        if self.gaussian:
            raise NoReference(IMPROPER)

    def log_marginal(self, values: Array) -> Array:
        """The log density of the other scalars, with the Gaussian ones marginalised."""
        if not self.gaussian:
            return self.density.log_densities(self.points(values))
        parts = []
        for block in blocks(len(values), 4 * len(self.gaussian) * self.density.size):
            solved = self.solve(values[block])
            parts.append(self.density.log_densities(solved.mean) + solved.log_volume)
        log_densities = np.concatenate(parts)
        return np.where(np.isfinite(log_densities), log_densities, -np.inf)

    def solve(self, values: Array) -> Solved:
        points, count = self.points(values), len(self.gaussian)
        if not count:
            outputs = self.density.output_values(points)
            zeros = np.zeros(len(points))
            nothing = Gaussians(outputs, np.zeros((*outputs.shape, 0)))
            return Solved(points, np.zeros((len(points), 0, 0)), zeros, zeros, nothing)
        gradient, precision, outputs, jacobian = self._expand(points)
        with np.errstate(all="ignore"):
            unit = 1 / np.sqrt(np.diagonal(precision, axis1=1, axis2=2))
            lower = _cholesky(unit[:, :, None] * precision * unit[:, None])
            pivots = np.diagonal(lower, axis1=1, axis2=2)
            sound = np.all(pivots**2 > LEAST_PIVOT, axis=1)
            lower = np.where(sound[:, None, None], lower, np.eye(count))
            root = unit[:, :, None] * np.linalg.inv(lower).mT
            step = np.matvec(root, np.vecmat(gradient, root))
            log_volume = np.log(np.sqrt(2 * np.pi) * unit / pivots).sum(axis=1)
            return Solved(
                points + step @ self.basis.T,
                root,
                np.where(sound, log_volume + self._log_basis, -np.inf),
                np.minimum(1e-14 / pivots.min(axis=1) ** 2, 1.0),
                Gaussians(outputs + np.vecmat(step, jacobian), jacobian.mT @ root),
            )

    def test_form(self, values: Array) -> tuple[float, Array]:
        """Compare the Gaussian with the density, near and far, at each row of `values`.

        Return the mean gap in log density, and which outputs are linear in the gaussian scalars.
        """
        rng, solved = np.random.default_rng(0), self.solve(values)
        affordable = FLOP_BUDGET / 30 / (self.density.flops + self.density.size**2)
        radii = np.tile(RADII, int(np.clip(affordable, 64, 8192)) // len(RADII) // len(values) + 1)
        noise = rng.standard_normal((len(values), len(radii), len(self.gaussian))) * radii[:, None]
        points = solved.mean[:, None] + noise @ solved.root.mT @ self.basis.T
        flat = points.reshape(-1, points.shape[-1])
        nudged = flat * (1 + 2.0**-50 * rng.choice([-1, 1], flat.shape))
        log_densities, again = (
            self.density.log_densities(x).reshape(noise.shape[:2]) for x in (flat, nudged)
        )
        fall = np.sum(noise**2, axis=-1) / 2
        near = radii == 1
        with np.errstate(invalid="ignore"):
            gaps = np.abs(log_densities + fall - self.density.log_densities(solved.mean)[:, None])
            allowed = 1e-6 + 100 * np.median(np.abs(log_densities - again)[:, near])
            gap = gaps[:, near].mean()
            astray = np.mean(~(gaps <= allowed * (1 + fall))[:, ~near])
        if not (gap <= min(10 * allowed, WORST_ERROR) and astray <= 0.01):
            raise NoReference(NOT_GAUSSIAN)
        mean, factor = solved.outputs
        found = self.density.output_values(flat).reshape(*noise.shape[:2], -1)
        slack = 1e-6 * np.linalg.norm(factor, axis=-1) + 1e-12 * np.abs(mean)
        with np.errstate(invalid="ignore"):
            misses = np.abs(found - mean[:, None] - noise @ factor.mT) / radii[:, None]
        return float(gap), np.all(misses <= slack[:, None], axis=(0, 1))

    def points(self, values: Array) -> Array:
        points = np.tile(self.origin, (len(values), 1))
        points[:, self.integrated] = values
        return points

    def _expand(self, points: Array) -> Expansion:
        count = len(self.gaussian)
        self.density.work.spend(len(points) * self._algebra)
        square = np.pad(self.basis[self._moving], ((0, 0), (0, len(self._moving) - count)))
        gradient, precision, outputs, jacobian = self._expander(points, square)
        return Expansion(
            gradient[:, :count], precision[:, :count, :count], outputs, jacobian[:, :count]
        )


def _cholesky(matrices: Array) -> Array:
    """Each matrix's factor, or NaN where it has none."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])
