"""Conjugate regression with several outputs (WS-3, WS-4).

With W of prior covariance L L' ⊗ Σ and y_i ~ N(W'x_i, Σ), a QR of [X, Y; L⁻¹, 0] gives
[U, U M; 0, E]. Then W | Σ has mean M and covariance (U'U)⁻¹ ⊗ Σ, and an inverse Wishart prior
(ν, Ψ) on Σ becomes (ν + n, Ψ + E'E).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, special

from workbench.exact.mixture import Gaussians, gaussian_given_settings, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.rows import reduce_rows
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, NoReference, Prediction, Values


@dataclass
class OutputsProblem:
    """`level` is (at, mean, scale): the outputs at the inputs `at` are N(mean, scale² Σ)."""

    X: Array
    y: Array
    prior_factor: Array  # L
    level: tuple[Array, Array, float] | None
    read_rows: Callable[[Any], Array]

    def __post_init__(self) -> None:
        (self.count, self.outputs), columns = self.y.shape, len(self.prior_factor)
        self.shapes: dict[str, tuple[int, ...]] = {"w": (columns, self.outputs)}
        self.report = np.eye(columns)  # from the rows of W to the sites
        self.origin = np.zeros(self.outputs)
        factor = self.prior_factor
        if self.level:
            at, self.origin, scale = self.level
            self.shapes |= dict.fromkeys(["centred_intercept", "intercept"], (self.outputs,))
            self.report = np.vstack([np.eye(columns + 1), np.append(-at, 1)])
            factor = linalg.block_diag(factor, scale)
        size, width = len(factor), len(factor) + self.outputs
        reduced = reduce_rows(
            lambda block: np.hstack([self._design(self.X[block]), self.y[block] - self.origin]),
            self.count,
            width,
        )
        prior_rows = linalg.solve_triangular(factor, np.eye(size, width), lower=True)
        full = np.linalg.qr(np.vstack([reduced, prior_rows]), mode="r")
        self.triangle, self.scatter = full[:size, :size], full[size:, size:].T @ full[size:, size:]
        self.root = linalg.solve_triangular(self.triangle, np.eye(size))
        self.mean = self.root @ full[:size, size:]
        self.mean[columns:] += self.origin
        self.log_volume = float(np.log(np.abs(np.diag(self.triangle))).sum())
        self.log_constant = -self.outputs * (self.log_volume + np.log(np.diag(factor)).sum())

    def with_scaled_covariance(self, shape: Array, noise_sd: float | Prior) -> Posterior:
        """Σ = noise_sd² shape."""
        factor, squares = np.linalg.cholesky(shape), np.trace(np.linalg.solve(shape, self.scatter))

        def sds(learnt: Values) -> Array:
            return np.atleast_1d(learnt.get("noise_sd", noise_sd))

        def log_evidence(learnt: Values) -> Array:
            widths = np.sqrt(2 * np.pi) * sds(learnt)[:, None] * np.diag(factor)
            fit = self.count * np.log(widths).sum(axis=1) + squares / sds(learnt) ** 2 / 2
            return np.asarray(self.log_constant - fit)

        def conditional(block: Array) -> Gaussians:
            mean = np.tile((self.report @ self.mean).ravel(), (len(block), 1))
            return Gaussians(mean, sds(nodes.at(block))[:, None, None] * joint_factor)

        def log_density(values: Values) -> float:
            own = sds(values)[0] * factor
            return self._log_density_given(values, own) + nodes.log_density(values)

        def predict(rows: Array) -> Prediction:
            mean, leverage = self._at_rows(rows)
            noise = sds(nodes.at(np.arange(len(weights))))[:, None] ** 2
            # Every row and output is the same scale mixture, shifted and stretched.
            clean = np.sqrt(leverage * np.diag(shape))
            unit = mixed_prediction(weights, 0 * noise, noise, 0 * noise)
            both = np.sqrt(clean**2 + np.diag(shape))
            return _stretched(
                mean, clean, both, unit.sd[0], lambda p: unit.quantiles(p, True)[:, 0]
            )

        priors = {"noise_sd": noise_sd} if isinstance(noise_sd, Prior) else {}
        nodes = integrate_settings(priors, log_evidence, flops=1e3)
        weights = nodes.weights / nodes.weights.sum()
        joint_factor = np.kron(self.report @ self.root, factor)
        posterior = gaussian_given_settings("matrix normal", self.shapes, nodes, conditional)
        return replace(posterior, log_density=log_density, predict=predict)

    def with_learnt_covariance(self, prior_freedom: float, prior_scale: Array) -> Posterior:
        from scipy.stats import invwishart

        k, freedom, scale = self.outputs, prior_freedom + self.count, prior_scale + self.scatter
        if freedom <= k + 3:
            raise NoReference("With so few rows, noise_cov has no finite posterior variance.")
        typical, spare = scale / (freedom - k - 1), freedom - k + 1
        mean, root = self.report @ self.mean, self.report @ self.root
        crossed = np.einsum("ik,jl->ijkl", typical, typical)
        crossed = (freedom - k - 1) * (crossed + crossed.swapaxes(2, 3)).reshape(k * k, k * k)
        of_noise = (2 * np.outer(typical, typical) + crossed) / (freedom - k) / (freedom - k - 3)
        widths = np.sqrt(np.outer(np.sum(root**2, axis=1), np.diag(scale) / spare)).ravel()
        # SciPy takes a matrix whose variances differ greatly for singular, so work at unit scale.
        units = np.sqrt(np.outer(np.diag(typical), np.diag(typical)))
        noise = invwishart(freedom, scale / units)

        def sample(rng: np.random.Generator, count: int) -> Array:
            covariances = units * noise.rvs(count, rng).reshape(count, k, k)
            white = rng.standard_normal((count, root.shape[1], k))
            weights = mean + root @ white @ np.linalg.cholesky(covariances).mT
            return np.hstack([weights.reshape(count, -1), covariances.reshape(count, -1)])

        def cdf(thresholds: Array) -> Array:
            of_weights, of_matrix = np.split(thresholds, [mean.size], axis=1)
            gamma = special.gammaincc(spare / 2, scale.ravel() / 2 / np.abs(of_matrix))
            student = special.stdtr(spare, (of_weights - mean.ravel()) / widths)
            return np.hstack([student, np.where(np.eye(k).ravel(), gamma, np.nan)])

        def log_density(values: Values) -> float:
            covariance = values["noise_cov"]
            own = noise.logpdf(covariance / units) - np.log(units[np.tril_indices(k)]).sum()
            return self._log_density_given(values, np.linalg.cholesky(covariance)) + float(own)

        def predict(rows: Array) -> Prediction:
            centre, leverage = self._at_rows(rows)
            clean, both = (np.sqrt((leverage + extra) * np.diag(scale) / spare) for extra in (0, 1))
            sd = np.sqrt(spare / (spare - 2))
            return _stretched(centre, clean, both, sd, lambda p: special.stdtrit(spare, p))

        def log_normaliser(freedom: float, scale: Array) -> Any:
            return special.multigammaln(freedom / 2, k) - freedom * np.linalg.slogdet(scale)[1] / 2

        ratio = log_normaliser(freedom, scale) - log_normaliser(prior_freedom, prior_scale)
        return Posterior(
            "matrix normal and inverse Wishart",
            self.shapes | {"noise_cov": (k, k)},
            np.append(mean, typical),
            linalg.block_diag(np.kron(root @ root.T, typical), of_noise),
            sample,
            float(self.log_constant + ratio - self.count * k * np.log(np.pi) / 2),
            cdf=cdf,
            log_density=log_density,
            predict=predict,
        )

    def _design(self, X: Array) -> Array:
        return np.column_stack([X - self.level[0], np.ones(len(X))]) if self.level else X

    def _at_rows(self, rows: Any) -> tuple[Array, Array]:
        """The clean outputs' means, and their variances in units of the noise's."""
        design = self._design(self.read_rows(rows))
        return design @ self.mean, np.sum((design @ self.root) ** 2, axis=1, keepdims=True)

    def _log_density_given(self, values: Values, factor: Array) -> float:
        weights = (
            np.vstack([values["w"], values["centred_intercept"]]) if self.level else values["w"]
        )
        white = linalg.solve_triangular(
            factor, (self.triangle @ (weights - self.mean)).T, lower=True
        )
        widths = len(weights) * np.log(np.sqrt(2 * np.pi) * np.diag(factor)).sum()
        return float(self.outputs * self.log_volume - widths - np.sum(white**2) / 2)


def _stretched(
    mean: Array, clean: Array, both: Array, sd: float, standard: Callable[[Array], Array]
) -> Prediction:
    """One standard distribution, stretched by `clean` for the mean and by `both` with the noise."""

    def quantiles(levels: Array, of_mean: bool) -> Array:
        return np.asarray(mean + standard(levels)[:, None, None] * (clean if of_mean else both))

    return Prediction(mean, sd * both, sd * clean, quantiles)
