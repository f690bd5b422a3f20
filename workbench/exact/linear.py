"""Bayesian linear regression by QR (TOR-1, KCL-2b).

With w ~ N(m0, L L') and y | w ~ N(X w, σ² I), the posterior precision is U'U, where U is the
triangle of a QR of [X / σ; L⁻¹]. Neither X'X nor an inverse of it is ever formed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from workbench.exact.mixture import Gaussians, blocks, gaussian_given_settings, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.rows import reduce_rows
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, Prediction, Values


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


def linear_posterior(
    X: Array,
    y: Array,
    features: Callable[[Any], Array],
    *,
    prior_factor: Array,
    prior_sd: float | Prior,
    noise_sd: float | Prior,
    intercept: float | Prior | GaussianIntercept,
) -> Posterior:
    """The posterior of y = intercept + features(X) w + noise, with w ~ N(0, prior_sd² L L').

    L is `prior_factor`, lower triangular. Settings given as a Prior are integrated numerically.
    """
    given = {"prior_sd": prior_sd, "noise_sd": noise_sd}
    gaussian = intercept if isinstance(intercept, GaussianIntercept) else None
    settings: dict[str, Any] = given | {"intercept": 0.0 if gaussian else intercept}
    problem = _Problem(X, y, features, prior_factor, gaussian, settings)
    learnt = {name: value for name, value in settings.items() if isinstance(value, Prior)}
    nodes = integrate_settings(learnt, problem.log_evidence, flops=4 * problem.size**3 + 1e4)
    weights = nodes.weights / nodes.weights.sum()

    def conditional(block: Array) -> Gaussians:
        solved = problem.solve(nodes.at(block))
        factor = np.linalg.solve(solved.triangle, np.eye(problem.size))
        return Gaussians(solved.mean @ problem.report.T, problem.report @ factor)

    def log_density(values: Values) -> float:
        mean, triangle, _ = problem.solve({name: np.reshape(values[name], 1) for name in learnt})
        point = np.concatenate([np.ravel(values[name]) for name in problem.sampled])
        standardised = triangle[0] @ (point - mean[0])
        gaussian_part = -(standardised @ standardised + problem.size * np.log(2 * np.pi)) / 2
        return float(gaussian_part + _log_determinant(triangle[0])) + nodes.log_density(values)

    def at_rows(rows: Array) -> tuple[Array, Array, Array]:
        """The clean output's mean and variance, and the noise variance, at each node and row."""
        design, found = problem.design(rows), []
        for block in blocks(len(weights), problem.size * (problem.size + len(rows))):
            mean, triangle, _ = problem.solve(nodes.at(block))
            spread = np.linalg.solve(triangle.mT, design.T)
            _, noise, offset = problem.values(nodes.at(block))
            found.append(
                (mean @ design.T + offset[:, None], np.sum(spread**2, axis=1), noise[:, None] ** 2)
            )
        means, variances, noises = map(np.concatenate, zip(*found, strict=True))
        return means, variances, noises

    def predict(rows: Array) -> Prediction:
        return mixed_prediction(weights, *at_rows(rows))

    def leave_one_out() -> Array:
        """Remove each row at each node by its leverage, then reweight the nodes."""
        terms = []
        for block in blocks(len(y), len(weights)):
            means, variances, noises = at_rows(X[block])
            kept = 1 - variances / noises
            log_terms = (
                -(np.log(2 * np.pi * noises / kept) + (y[block] - means) ** 2 / (noises * kept)) / 2
            )
            terms.append(-logsumexp(-log_terms, b=weights[:, None], axis=0))
        return np.concatenate(terms)

    posterior = gaussian_given_settings("closed-form Gaussian", problem.shapes, nodes, conditional)
    return replace(posterior, log_density=log_density, predict=predict, leave_one_out=leave_one_out)


@dataclass
class _Problem:
    """The data, reduced once, and the Gaussian block: the weights, then a Gaussian intercept."""

    X: Array
    y: Array
    features: Callable[[Any], Array]
    prior_factor: Array
    intercept: GaussianIntercept | None
    settings: Mapping[str, float | Prior]

    def __post_init__(self) -> None:
        width = len(self.prior_factor)
        self.weight_root = solve_triangular(self.prior_factor, np.eye(width), lower=True)
        self.size = width + (self.intercept is not None)
        self.at = np.zeros(width)
        self.shapes: dict[str, tuple[int, ...]] = {"w": (width,)}
        self.sampled = ["w"]
        self.report = np.eye(self.size)  # from the Gaussian block to the sites
        if self.intercept and self.intercept.at is not None:
            self.at = self.intercept.at
            self.shapes |= {"centred_intercept": (), "intercept": ()}
            self.sampled.append("centred_intercept")
            self.report = np.vstack([self.report, np.append(-self.at, 1)])
        elif self.intercept:
            self.shapes["intercept"] = ()
            self.sampled.append("intercept")
        self.y_origin = float(self.y[0])  # taken out first, so that a large offset costs no digits
        self.reduced = reduce_rows(self._rows, len(self.y), width + 2)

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
            self.solve({name: value[block] for name, value in learnt.items()}).log_evidence
            for block in blocks(len(self.values(learnt)[0]), self.size**2)
        )
        return np.concatenate(list(parts))
