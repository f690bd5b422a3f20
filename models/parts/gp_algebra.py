"""A Gaussian process at one value of its settings, in JAX. Only K = C + σ²I is ever solved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular

from workbench.models.kernels import Kernel, Pairs
from workbench.models.parts.kernel_tree import covariance
from workbench.results import Tensor

# Both are shares of the mean of C's diagonal.
JITTER = 1e-11  # moved from the noise into f, so that C factors and K is unchanged
NOISE_FLOOR = 1e-10  # the least noise variance with which K factors


def split_noise(noise_sd: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
    """Return the jitter on C's diagonal and the variance of y given f. They add up to σ²."""
    share = noise_sd**2 / jnp.maximum(signal, 1e-60 * noise_sd**2)
    total = noise_sd**2 * jnp.sqrt(1 + (NOISE_FLOOR / share) ** 2)
    return JITTER * signal, total - JITTER * signal


@dataclass(frozen=True)
class Process:
    """`values` holds every setting by site name, `mean` and `noise_sd` among them."""

    kernel: Kernel
    values: Mapping[str, Any]
    X: Tensor
    distances: Sequence[Any] = ()

    @cached_property
    def C(self) -> Tensor:
        pairs = Pairs(self.X[:, None], self.X[None], jnp.eye(len(self.X)), self.X[0])
        return covariance(self.kernel, self.values, pairs, self.distances)

    @cached_property
    def signal(self) -> Tensor:
        return self.prior_variance(self.X).mean()

    @cached_property
    def variances(self) -> tuple[Tensor, Tensor]:
        return split_noise(self.values["noise_sd"], self.signal)

    @property
    def K(self) -> Tensor:
        return _add_diagonal(self.C, sum(self.variances))

    def prior_variance(self, X: Tensor) -> Tensor:
        return covariance(self.kernel, self.values, Pairs(X, X, 1.0, self.X[0]))

    def prior(self) -> dist.Distribution:
        """Of f."""
        return self._normal(self.clean_factor())

    def marginal(self) -> dist.Distribution:
        """Of y, with f integrated out."""
        return self._normal(cholesky(self.K))

    def _normal(self, factor: Tensor) -> dist.Distribution:
        mean = jnp.full(len(self.X), self.values["mean"])
        return dist.MultivariateNormal(mean, scale_tril=factor)

    def clean_factor(self) -> Tensor:
        return cholesky(_add_diagonal(self.C, self.variances[0] + 1e-300))

    def draw_clean(self, key: Tensor, y: Tensor) -> Tensor:
        """Draw f given y, by correcting a draw from the prior (Matheron's rule)."""
        clean, noise = jax.random.normal(key, (2, len(y)))
        variance = self.variances[1]
        noise = noise * jnp.sqrt(variance)
        missed = y - self.values["mean"] - self.clean_factor() @ clean - noise
        return y - (noise + variance * cho_solve((cholesky(self.K), True), missed))

    def clean_output(self, new_X: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of f at new rows, given y."""
        white = self._whitened(self._across(new_X), y)
        variance = self.prior_variance(new_X) - jnp.sum(white[1:] ** 2, axis=1)
        return self.values["mean"] + white[1:] @ white[0], jnp.maximum(variance, 0)

    def draw_new(self, key: Tensor, new_X: Tensor, y: Tensor) -> Tensor:
        """Draw f at new rows, jointly, given y."""
        white = self._whitened(self._across(new_X), y)
        prior = Process(self.kernel, self.values, new_X)
        # Rounding error in the difference is a share of the prior's variance, not the posterior's.
        jitter = 10 * NOISE_FLOOR * prior.prior_variance(new_X).max() + 1e-300
        factor = cholesky(_add_diagonal(prior.C - white[1:] @ white[1:].T, jitter))
        noise = jax.random.normal(key, (len(new_X),))
        return self.values["mean"] + white[1:] @ white[0] + factor @ noise

    def weighted_sums(self, runs: Tensor, weights: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of weights · f(run), given y. `runs` is (run, row, column)."""

        def covariances(run: Tensor) -> tuple[Tensor, Tensor]:
            within = Process(self.kernel, self.values, run).C
            return weights @ self._across(run), weights @ within @ weights

        across, prior_variance = lax.map(covariances, runs)
        white = self._whitened(across, y)
        variance = jnp.maximum(prior_variance - jnp.sum(white[1:] ** 2, axis=1), 0)
        return self.values["mean"] * weights.sum() + white[1:] @ white[0], variance

    def _across(self, new_X: Tensor) -> Tensor:
        """Each new row's covariances with the training rows."""
        pairs = Pairs(new_X[:, None], self.X[None], 0.0, self.X[0])
        return covariance(self.kernel, self.values, pairs)

    def _whitened(self, across: Tensor, y: Tensor) -> Tensor:
        """L⁻¹ times y - mean, and then times each row of `across`, where K = L L'."""
        rows = jnp.vstack([y - self.values["mean"], across])
        return solve_triangular(cholesky(self.K), rows.T, lower=True).T

    def leave_one_out(self, y: Tensor) -> Tensor:
        """log p(y_i | the other rows), with f integrated out."""
        root = solve_triangular(cholesky(self.K), jnp.eye(len(y)), lower=True)
        return log_left_out(root @ (y - self.values["mean"]) @ root, jnp.sum(root**2, axis=0))


def log_left_out(pull: Tensor, precision: Tensor) -> Tensor:
    """Each row's log density given the others, from K⁻¹(y - mean) and the diagonal of K⁻¹."""
    return (jnp.log(precision / (2 * np.pi)) - pull**2 / precision) / 2


def cholesky(matrix: Tensor) -> Tensor:
    return lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK reads by columns


def _add_diagonal(matrix: Tensor, amount: Tensor) -> Tensor:
    return matrix + amount * jnp.eye(len(matrix))


@jax.custom_jvp
def log_marginal(K: Tensor, residuals: Tensor) -> Tensor:
    """log N(residuals; 0, K), by one Cholesky factorisation."""
    return _log_normal(cholesky(K), residuals)


def _log_normal(factor: Tensor, residuals: Tensor) -> Tensor:
    white = solve_triangular(factor, residuals, lower=True)
    return -(white @ white + len(factor) * np.log(2 * np.pi)) / 2 - jnp.log(jnp.diag(factor)).sum()


@log_marginal.defjvp
def _log_marginal_slope(
    given: tuple[Tensor, Tensor], changes: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """With α = K⁻¹r, the gradient is (αα' - K⁻¹) / 2 in K and -α in r."""
    K, residuals = given
    factor = cholesky(K)
    root = solve_triangular(factor, jnp.eye(len(K)), lower=True)
    alpha, inverse = cho_solve((factor, True), residuals), root.T @ root
    value = _log_normal(factor, residuals)
    return value, jnp.vdot(jnp.outer(alpha, alpha) - inverse, changes[0]) / 2 - alpha @ changes[1]
