"""Mix the Gaussians at the nodes of a quadrature into a Posterior of the story's own sites."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from workbench.checks.draws.verdict import REFERENCE_DRAWS, REFERENCE_ELEMENTS
from workbench.checks.names import scalar_names
from workbench.checks.reference.conditional import IMPROPER, Conditional
from workbench.checks.reference.log_density import owners
from workbench.checks.reference.structure import NOT_GAUSSIAN
from workbench.checks.reference.work import OverBudget
from workbench.exact.mixture import Gaussians, blocks, gaussian_mixture
from workbench.exact.posterior import Posterior
from workbench.exact.quadrature import PROPOSALS, SMALL_ERROR, WORST_ERROR, Grid
from workbench.exact.settings import FLOP_BUDGET
from workbench.results import Array, NoReference

HEAVY_KURTOSIS = 5.0  # above about this, a verdict clips a square and asks the reference's draws


class NodeMixture:
    """Tests that the conditional Gaussian is the density, and finds which sites it describes.

    A deterministic site is kept if it is linear in the Gaussian parameters and varies smoothly
    from node to node. Nodes lighter than `negligible` are left out.
    """

    def __init__(self, conditional: Conditional, grid: Grid | None, negligible: float) -> None:
        self.conditional, self.grid, density = conditional, grid, conditional.density
        self.nodes, self.weights = np.empty((1, 0)), np.ones(1)
        if grid:
            self._kept = grid.weights > negligible
            self.nodes, weights = grid.points[self._kept], grid.weights[self._kept]
            self.weights = weights / weights.sum()
        self._sites = sites = owners(density.outputs)
        latent, linear = np.isin(sites, density.owners), np.ones(len(sites), bool)
        self.error = grid.error if grid else 1e-9
        if conditional.gaussian:
            count = int(np.clip(FLOP_BUDGET / 100 / conditional.flops, 2, 32)) if grid else 1
            gap, linear = conditional.test_form(self.nodes[self._typical(count)])
            self.error += gap
        if not linear[latent].all():
            raise NoReference(NOT_GAUSSIAN)

        self._means, sds = np.empty((2, len(self.nodes), len(sites)))
        for block in blocks(len(self.nodes), len(sites) * density.size):
            solved = conditional.solve(self.nodes[block])
            self._means[block] = solved.outputs.mean
            sds[block] = np.linalg.norm(solved.outputs.factor, axis=-1)
            self.error += float(self.weights[block] @ solved.rounding)
        if not self.error < 2 * WORST_ERROR:
            raise NoReference("The density is too nearly singular for double precision.")
        # A scale that runs off to the limits of floating point was only cut short there.
        sizes = (np.abs(self._means) + sds)[:, latent]
        if self.weights @ np.any((sizes > 1e100) | (sizes < 1e-100) & (sizes > 0), 1) > SMALL_ERROR:
            raise NoReference(IMPROPER)

        smooth = self._overlap(grid, sds) if grid else np.ones(len(sites), bool)
        sound = latent | (linear & smooth & np.isfinite(self._means + sds).all(axis=0))
        self.shapes = {name: shape for name, shape in density.outputs if sound[sites == name].all()}
        self._columns: list[int] = np.flatnonzero(np.isin(sites, list(self.shapes))).tolist()
        self._stepped: list[int] = np.flatnonzero(~smooth[self._columns]).tolist()

    def posterior(self, *, sortable: bool) -> Posterior:
        """With `sortable`, its draws must serve to put exchangeable components in order."""
        grid, conditional = self.grid, self.conditional
        only = None if grid else self._gaussians(self.nodes)
        mixture = gaussian_mixture(
            self._method(),
            self.shapes,
            self.weights,
            lambda block: only or self._gaussians(self.nodes[block]),
            grid.log_integral if grid else float(conditional.log_marginal(self.nodes)[0]),
        )
        if grid is None:
            return replace(mixture, error=self.error)
        axes = {place: self._own_axis(self._columns[place]) for place in self._stepped}

        def cdf(thresholds: Array) -> Array:
            assert mixture.cdf is not None
            chances = mixture.cdf(thresholds)
            for place, axis in axes.items():
                chances[:, place] = np.nan
                if axis is not None:
                    chances[:, place] = self._cdf_along(grid, axis, place, thresholds[:, place])
            return chances

        def between_nodes(rng: np.random.Generator, count: int) -> Array:
            values, draws = grid.draw(conditional.log_marginal, rng, count), []
            for block in blocks(count, len(self._sites) * conditional.density.size):
                mean, factor = self._gaussians(values[block])
                draws.append(mean + np.matvec(factor, rng.standard_normal(factor.shape[::2])))
            return np.concatenate(draws)

        # Draws that sit on the nodes have the right moments, but not the right tails or order.
        needed = sortable or None in axes.values()
        offsets = self._means[:, self._columns] - mixture.flat_mean
        squares = np.minimum(offsets**2 / (np.diag(mixture.covariance) + 1e-300), 1e6)
        heavy = np.any(self.weights @ squares**2 > HEAVY_KURTOSIS)
        count = np.clip(REFERENCE_ELEMENTS / len(self._columns), *REFERENCE_DRAWS)
        cost = (PROPOSALS + 1) * count * (40 if sortable else 1) * conditional.flops / FLOP_BUDGET
        if needed and cost > 1:
            raise OverBudget
        sample = between_nodes if needed or (heavy and cost < 0.1) else mixture.sample
        return replace(mixture, cdf=cdf, sample=sample, error=self.error)

    def _gaussians(self, values: Array) -> Gaussians:
        mean, factor = self.conditional.solve(values).outputs
        return Gaussians(mean[:, self._columns], factor[:, self._columns])

    def _typical(self, count: int) -> Array:
        return np.random.default_rng(0).choice(len(self.nodes), count, p=self.weights)

    def _method(self) -> str:
        names = scalar_names(dict(self.conditional.density.latents), {})
        integrated = ", ".join(names[index] for index in self.conditional.integrated)
        if not self.conditional.gaussian:
            return f"automatic: adaptive quadrature over {integrated}"
        if not integrated:
            return "automatic: jointly Gaussian, in closed form"
        return f"automatic: Gaussian given {integrated}, which adaptive quadrature integrates"

    def _overlap(self, grid: Grid, sds: Array) -> Array:
        """Whether each output's Gaussians overlap from node to node, so their sum has no steps."""
        apart = [patch.t + 1e6 * mode for mode, patch in enumerate(grid.patches)]
        places = np.concatenate(apart)[self._kept]
        jumps = np.zeros_like(sds)
        with np.errstate(all="ignore"):
            for neighbour in KDTree(places).query(places, 2 * places.shape[1] + 1)[1].T[1:]:
                jumps = np.maximum(jumps, np.abs(self._means[neighbour] - self._means))
            ripple = np.where(jumps > 0, np.exp(-2 * (np.pi * sds / jumps) ** 2), 0)
        return np.asarray(self.weights @ ripple < SMALL_ERROR)

    def _along(self, axis: int, column: int, x: Array) -> Array:
        """An output on the line through the heaviest node."""
        values = np.tile(self.nodes[self.weights.argmax()], (len(x), 1))
        values[:, axis] = x
        return self.conditional.density.output_values(self.conditional.points(values))[:, column]

    def _own_axis(self, column: int) -> int | None:
        """The integrated scalar that this output is a bijection of, if there is one."""
        rows, conditional = self._typical(16), self.conditional
        for axis, index in enumerate(conditional.integrated):
            if conditional.density.owners[index] == self._sites[column]:
                x = np.sort(self.nodes[rows, axis])
                steps = np.diff(line := self._along(axis, column, x))
                found = self._means[rows[np.argsort(self.nodes[rows, axis])], column]
                if np.allclose(line, found, 1e-13, 0) and (min(steps) >= 0 or max(steps) <= 0):
                    return axis
        return None

    def _cdf_along(self, grid: Grid, axis: int, place: int, thresholds: Array) -> Array:
        """Undo an output's bijection by bisection, and read its coordinate's distribution."""
        column, ends = self._columns[place], np.quantile(self.nodes[:, axis], [0, 1])
        rising = np.diff(self._along(axis, column, ends))[0] > 0
        low, high = np.repeat(ends[:, None], len(thresholds), axis=1)
        for _ in range(50):
            middle = (low + high) / 2
            short = (self._along(axis, column, middle) < thresholds) == rising
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        below = grid.cdf(axis, middle)
        return below if rising else 1 - below
