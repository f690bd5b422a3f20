"""Regression with several outputs, on the triangle of a QR."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from scipy import linalg

from workbench.contract import vetted
from workbench.models.parts.rows import reduce_rows
from workbench.results import Array, Tensor


@vetted
@dataclass(frozen=True)
class ReducedOutputs:
    """The story on R from a QR of [1, X, y], in coordinates that follow the noise.

    The weights are shift + scale u L', and a learnt Σ = L L' is measured against a rough guess.
    These are changes of variables: the story's prior and likelihood are then evaluated.
    """

    model: Any  # a MultiOutputRegression

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        level, (count, outputs) = self.model.intercept, y.shape
        factor = self.model.row_factor(X.shape[1])
        factor = linalg.block_diag(level.scale, factor) if level else factor

        def rows(block: slice) -> Array:
            if not level:
                return np.hstack([X[block], y[block]])
            return np.column_stack(
                [np.ones(len(y[block])), X[block] - level.at, y[block] - level.mean]
            )

        size = len(factor)
        R = reduce_rows(rows, count, size + outputs)
        penalty = linalg.solve_triangular(factor, np.eye(size, size + outputs), lower=True)
        triangle = np.linalg.qr(np.vstack([R, penalty]), mode="r")
        scale, left = np.linalg.inv(triangle[:size, :size]), triangle[size:, size:]
        data = {"R": R, "count": float(count), "penalty": penalty[:, :size], "scale": scale}
        if prior := self.model.covariance_prior:
            guess = (prior.scale + left.T @ left) / (prior.freedom + count)
            data["guess"] = np.linalg.cholesky(guess)
        return data | {"shift": scale @ triangle[:size, size:]}

    def __call__(
        self,
        R: Tensor,
        count: Tensor,
        penalty: Tensor,
        scale: Tensor,
        shift: Tensor,
        guess: Tensor = None,
    ) -> None:
        size, outputs = shift.shape
        factor = self.model.noise_factor(outputs) if guess is None else self._factor(guess, count)
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real, (), shift.shape))
        weights, log_root = shift + scale @ u @ factor.T, jnp.log(jnp.diag(factor)).sum()
        numpyro.factor("jacobian", size * log_root + outputs * jnp.log(abs(jnp.diag(scale))).sum())

        # Each row of penalty @ weights, like each residual, is N(0, Σ).
        errors = jnp.vstack([penalty @ weights, R[:, size:] - R[:, :size] @ weights])
        squares = jnp.sum(solve_triangular(factor, errors.T, lower=True) ** 2)
        normaliser = (size + count) * (log_root + outputs * np.log(2 * np.pi) / 2)
        numpyro.factor("y", -squares / 2 - normaliser + outputs * jnp.log(jnp.diag(penalty)).sum())

        level = self.model.intercept
        w = numpyro.deterministic("w", weights[1:] if level else weights)
        if level:
            centred = numpyro.deterministic("centred_intercept", level.mean + weights[0])
            numpyro.deterministic("intercept", centred - level.at @ w)

    def _factor(self, guess: Tensor, count: Tensor) -> jax.Array:
        """L = guess T, where T is triangular with entries v / √count, its diagonal in logs."""
        rows, columns = np.tril_indices(outputs := len(guess))
        v = numpyro.sample("v", dist.ImproperUniform(dist.constraints.real, (), rows.shape))
        entries = jnp.zeros(guess.shape).at[rows, columns].set(v / jnp.sqrt(count))
        logs = jnp.diag(entries)
        factor = guess @ (entries + jnp.diag(jnp.exp(logs) - logs))
        numpyro.deterministic("noise_cov", factor @ factor.T)
        prior = self.model.noise_cov.distribution().base_dist  # over the Cholesky factor
        jacobian = logs.sum() + np.arange(1, outputs + 1) @ jnp.log(jnp.diag(guess))
        numpyro.factor("prior", prior.log_prob(factor) + jacobian - len(rows) * jnp.log(count) / 2)
        return factor

    def starts(self, rng: np.random.Generator, **_: object) -> list[dict[str, Any]]:
        return [{}]
