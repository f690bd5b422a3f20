"""Bayesian linear regression by QR (TOR-1, KCL-2b).

With w ~ N(m0, L L') and y | w ~ N(X w, σ² I), the posterior precision is U'U, where U is the
triangle of a QR of [X / σ; L⁻¹]. Neither X'X nor an inverse of it is ever formed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from workbench.exact.mixture import Gaussians, SharedAxes, blocks
from workbench.exact.rows import reduce_rows
from workbench.exact.settings import Prior, Settings
from workbench.results import Array, Values

type Moments = Callable[[Values], tuple[Array, Array]]  # settings -> a mean and a variance by row

LOG_TAU = np.log(2 * np.pi)


class GaussianIntercept(NamedTuple):
    """The prior N(mean, sd²) on the clean output at the features `at`, or at zero."""

    mean: float
    sd: float
    at: Array | None = None


class Solved(NamedTuple):
    """One Gaussian posterior for each setting, with precision triangle' triangle."""

    mean: Array
    triangle: Array
    log_evidence: Array


def solve(
    reduced: Array, count: int, prior_root: Array, prior_mean: Array, noise_sd: Array
) -> Solved:
    """Condition on `reduced`, the triangle of [X y] over `count` rows, for a batch of settings.

    `prior_root` is triangular, with prior precision prior_root' prior_root. Each argument but
    `count` has a leading axis of settings.
    """
    size = prior_root.shape[-1]
    prior_rows = np.concatenate([prior_root, prior_root @ prior_mean[..., None]], axis=-1)
    stacked = np.concatenate([reduced / noise_sd[:, None, None], prior_rows], axis=1)
    # Householder QR is accurate on rows of very different size only if the largest come first.
    order = np.argsort(-np.abs(stacked[..., :size]).max(axis=-1), axis=1)
    full = np.linalg.qr(np.take_along_axis(stacked, order[..., None], axis=1), mode="r")
    triangle = full[:, :size, :size]
    log_evidence = (
        _log_determinant(prior_root)
        - _log_determinant(triangle)
        - count * np.log(np.sqrt(2 * np.pi) * noise_sd)
        - full[:, size, size] ** 2 / 2
    )
    return Solved(np.linalg.solve(triangle, full[:, :size, size:])[..., 0], triangle, log_evidence)


def _log_determinant(triangle: Array) -> Array:
    return np.asarray(np.log(np.abs(np.diagonal(triangle, axis1=-2, axis2=-1))).sum(axis=-1))


def ridge(X: Array, y: Array, penalty: float) -> Array:
    """Minimise ‖y - X w‖² + penalty ‖w‖². At noise_sd² / prior_sd², the posterior mean."""
    size = X.shape[1]
    root, reduced = np.sqrt(penalty) * np.eye(size), np.column_stack([X, y])
    return np.asarray(
        solve(reduced[None], len(y), root[None], np.zeros((1, size)), np.ones(1)).mean[0]
    )


@dataclass
class Problem:
    """The data, reduced once, and the Gaussian block: the weights, then a Gaussian intercept."""

    X: Array
    y: Array
    features: Callable[[Any], Array]
    prior_factor: Array
    intercept: GaussianIntercept | None
    settings: Mapping[str, float | Prior]

    def __post_init__(self) -> None:
        width = len(self.prior_factor)
        self.size = width + (self.intercept is not None)
        self.at = np.zeros(width)
        self.shapes: dict[str, tuple[int, ...]] = {"w": (width,)}
        self.sampled = ["w"]
        if self.intercept and self.intercept.at is not None:
            self.at = self.intercept.at
            self.shapes |= {"centred_intercept": (), "intercept": ()}
            self.sampled.append("centred_intercept")
        elif self.intercept:
            self.shapes["intercept"] = ()
            self.sampled.append("intercept")
        self.y_origin = float(self.y[0])  # taken out first, so that a large offset costs no digits
        self.reduced = reduce_rows(self._rows, len(self.y), width + 2)
        self.flops, self.held = 4 * self.size**3 + 1e4, self.size**2  # for each setting

    @cached_property
    def weight_root(self) -> Array:
        return solve_triangular(self.prior_factor, np.eye(len(self.at)), lower=True)

    def sites(self, block: Array) -> Array:
        """Along a last axis: the Gaussian block, and then any intercept that follows from it."""
        if "centred_intercept" not in self.shapes:
            return block
        return np.concatenate([block, block @ np.append(-self.at, 1)[:, None]], axis=-1)

    def _rows(self, block: slice) -> Array:
        target = self.y[block] - self.y_origin
        return np.column_stack(
            [self.features(self.X[block]) - self.at, np.ones(len(target)), target]
        )

    def design(self, rows: Any) -> Array:
        centred = self.features(rows) - self.at
        return np.column_stack([centred, np.ones(len(centred))])[:, : self.size]

    def values(self, learnt: Values) -> Any:
        """Return prior_sd, noise_sd and the intercept, each with one value for each node."""
        return np.broadcast_arrays(
            *(np.atleast_1d(learnt.get(n, v)) for n, v in self.settings.items())
        )

    def solve(self, learnt: Values) -> Solved:
        prior_sd, noise_sd, offset = self.values(learnt)
        count, width = len(noise_sd), len(self.at)
        root, prior_mean = np.zeros((count, self.size, self.size)), np.zeros((count, self.size))
        root[:, :width, :width] = self.weight_root / prior_sd[:, None, None]
        reduced = np.repeat(self.reduced[None], count, axis=0)
        if self.intercept is None:
            reduced[..., -1] += (self.y_origin - offset)[:, None] * reduced[..., -2]
            return solve(np.delete(reduced, -2, axis=-1), len(self.y), root, prior_mean, noise_sd)
        root[:, -1, -1], prior_mean[:, -1] = (
            1 / self.intercept.sd,
            self.intercept.mean - self.y_origin,
        )
        solved = solve(reduced, len(self.y), root, prior_mean, noise_sd)
        solved.mean[:, -1] += self.y_origin
        return solved

    def log_evidence(self, learnt: Values) -> Array:
        parts = (
            self._log_evidence({name: value[block] for name, value in learnt.items()})
            for block in blocks(len(self.values(learnt)[0]), self.held)
        )
        return np.concatenate(list(parts))

    def _log_evidence(self, learnt: Values) -> Array:
        return self.solve(learnt).log_evidence

    def gaussians(self, learnt: Values) -> Gaussians:
        mean, triangle, _ = self.solve(learnt)
        factor = np.linalg.solve(triangle, np.eye(self.size))
        return Gaussians(self.sites(mean), self.sites(factor.mT).mT)

    def shared_axes(self, nodes: Settings) -> SharedAxes | None:
        return None

    def log_density(self, setting: Values, point: Array) -> float:
        """Of the Gaussian block, at one setting."""
        (mean,), (triangle,), _ = self.solve(setting)
        scores = triangle @ (point - mean)
        return float(_log_determinant(triangle) - (scores @ scores + self.size * LOG_TAU) / 2)

    def moments_at(self, design: Array) -> Moments:
        def moments(learnt: Values) -> tuple[Array, Array]:
            mean, triangle, _ = self.solve(learnt)
            return mean @ design.T, np.sum(np.linalg.solve(triangle.mT, design.T) ** 2, axis=1)

        return moments
