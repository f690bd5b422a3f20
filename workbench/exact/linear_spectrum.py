"""Linear regression along the singular vectors of its design, for hundreds of weights or more.

With X L = U diag(l) V' and w = L V a, each a_j meets one entry of U'y alone, whose variance is
σ² + prior_sd² l_j². So one decomposition serves every value of the settings, where a QR is needed
for each. A Gaussian intercept is solved for first, and ties the a_j together by one column.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from workbench.exact.linear import LOG_TAU, Moments, Problem
from workbench.exact.mixture import Gaussians, SharedAxes
from workbench.exact.settings import Settings
from workbench.results import Array, Values

WELL_CONDITIONED = 1e-4


class Conditioned(NamedTuple):
    """For each setting: the intercept b, and then a | b ~ N(mean - slope (b - E b), sd²)."""

    level: Array  # E b, as (settings, 1)
    level_sd: Array  # 0 if it is known
    mean: Array
    slope: Array
    sd: Array
    log_evidence: Array


def _singular(design: Array) -> tuple[Array, Array, Array]:
    """The SVD, with every right vector. A well-conditioned design's comes sooner by squaring."""
    if len(design) >= design.shape[1]:
        squares, axes = np.linalg.eigh(design.T @ design)
        if squares[0] > WELL_CONDITIONED * squares[-1]:
            return design @ axes / np.sqrt(squares), np.sqrt(squares), axes.T
    return np.linalg.svd(design, full_matrices=len(design) < design.shape[1])


class WideProblem(Problem):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.flops, self.held = 200 * self.size, 16 * self.size
        design, columns = self.reduced[:, :-2] @ self.prior_factor, self.reduced[:, -2:]
        left, lengths, self.right = _singular(design)
        self.axes = self.prior_factor @ self.right.T
        # What lies at right angles to the design counts as two more axes, of no length.
        along, spare = left.T @ columns, np.zeros((len(self.axes) - len(lengths), 2))
        beside = np.linalg.qr(columns - left @ along, mode="r")
        self.ones, self.targets = np.vstack([along, spare, beside]).T
        self.lengths = np.pad(lengths, (0, len(self.ones) - len(lengths)))

    def condition(self, learnt: Values) -> Conditioned:
        scale, noise, offset = (each[:, None] for each in self.values(learnt))
        centre, width = self.intercept[:2] if self.intercept else (offset, 0.0)
        variances = noise**2 + (scale * self.lengths) ** 2
        pulls, offsets = self.ones / variances, self.targets - (centre - self.y_origin) * self.ones
        shrinkage = 1 + width**2 * np.vecdot(pulls, self.ones, keepdims=True)
        shift = width * np.vecdot(pulls, offsets, keepdims=True) / shrinkage  # in the prior's sds
        level = centre - self.y_origin + width * shift
        residuals = self.targets - level * self.ones
        along = np.sum(residuals**2 / variances + np.log(variances / noise**2), 1, keepdims=True)
        rest = shift**2 + np.log(shrinkage) + len(self.y) * (LOG_TAU + 2 * np.log(noise))
        gains = scale**2 * self.lengths / variances
        of_weights = gains * residuals, gains * self.ones, scale * noise / np.sqrt(variances)
        mean, slope, sd = (each[:, : len(self.axes)] for each in of_weights)
        level_sd = width / np.sqrt(shrinkage)
        return Conditioned(
            level + self.y_origin, level_sd, mean, slope, sd, -(along + rest)[:, 0] / 2
        )

    def _log_evidence(self, learnt: Values) -> Array:
        return self.condition(learnt).log_evidence

    def gaussians(self, learnt: Values) -> Gaussians:
        """With only the spread that comes from the intercept. The rest is along `shared_axes`."""
        found = self.condition(learnt)
        tied = found.level_sd * self._as_sites(-found.slope @ self.axes.T, 1.0)
        return Gaussians(self._as_sites(found.mean @ self.axes.T, found.level), tied[..., None])

    def shared_axes(self, nodes: Settings) -> SharedAxes:
        def sds(block: Array) -> Array:
            found = self.condition(nodes.at(block)).sd
            return np.broadcast_to(found, (len(block), len(self.axes)))

        return SharedAxes(self._as_sites(self.axes.T, 0.0).T, sds)

    def log_density(self, setting: Values, point: Array) -> float:
        level, level_sd, mean, slope, sd, _ = (each[0] for each in self.condition(setting))
        w, offset = point[: len(mean)], point[len(mean) :] - level  # empty if b is known
        a = self.right @ solve_triangular(self.prior_factor, w, lower=True)
        scores = np.append((a - mean + slope * offset.sum()) / sd, offset / level_sd)
        sds = np.append(np.abs(np.diag(self.prior_factor)) * sd, level_sd[: len(offset)])
        return float(-np.sum(scores**2 + LOG_TAU) / 2 - np.log(sds).sum())

    def moments_at(self, design: Array) -> Moments:
        along = (design[:, : len(self.axes)] @ self.axes).T

        def moments(learnt: Values) -> tuple[Array, Array]:
            level, level_sd, mean, slope, sd, _ = self.condition(learnt)
            tied = level_sd * (1 - slope @ along)
            return mean @ along + (level if self.intercept else 0), sd**2 @ along**2 + tied**2

        return moments

    def _as_sites(self, w: Array, level: Array | float) -> Array:
        block = np.hstack([w, np.broadcast_to(level, (len(w), 1))])
        return self.sites(block[:, : self.size])
