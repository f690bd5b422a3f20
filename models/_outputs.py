"""The priors of `MultiOutputRegression`, and its density at a cost free of the number of rows."""

from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import constraints
from scipy import linalg

from workbench.exact.rows import reduce_rows
from workbench.models._defaults import Scale
from workbench.models._settings import check_covariance, check_setting, setting
from workbench.results import Array

NO_NOISE = 1e-7  # a residual sd this small beside y's would make Σ singular in float64


@dataclass(frozen=True)
class CovariancePrior:
    """An inverse Wishart distribution, held in float64."""

    freedom: float
    scale: Array

    def __post_init__(self) -> None:
        check_covariance(self, "scale")
        check_setting(self, "freedom", lower=0)
        if self.freedom <= len(self.scale) - 1:
            raise ValueError(
                f"The prior on noise_cov needs a concentration above {len(self.scale) - 1}."
            )

    @classmethod
    def of(cls, prior: Any) -> Self:
        if not isinstance(prior, dist.InverseWishart) or prior.batch_shape:
            raise ValueError(
                f"noise_cov must be a matrix or a dist.InverseWishart, got {type(prior).__name__}."
            )
        return cls(float(prior.concentration), np.asarray(prior.scale_matrix, float))

    def distribution(self) -> dist.Distribution:
        return dist.InverseWishart(self.freedom, self.scale)


@dataclass(frozen=True)
class Level:
    """The prior N(mean, scale² Σ) on `centred_intercept`, the outputs at the inputs `at`."""

    at: Array
    mean: Array
    scale: float

    def prior(self, factor: Any) -> dist.Distribution:
        return dist.MultivariateNormal(self.mean, scale_tril=self.scale * factor)


def noise_factor(model: Any, outputs: int) -> Any:
    """Inside a story: the Cholesky factor of Σ, with the site of whatever is learnt."""
    if model.noise_sd is not None:
        return setting("noise_sd", model.noise_sd) * jnp.eye(outputs)
    learnt = isinstance(model.noise_cov, CovariancePrior)
    given = model.noise_cov.distribution() if learnt else model.noise_cov
    return jnp.linalg.cholesky(setting("noise_cov", given))


def residual_covariance(
    X: Array, y: Array, columns: Scale, output: Scale, *, shared: bool
) -> Array:
    """What least squares leaves; or, if rows are too few to tell, the outputs' own variances."""
    design = (X - columns.centre) / columns.spread
    targets = (y - output.centre) / output.spread
    fitted, _, rank, _ = np.linalg.lstsq(design, targets)
    spare, outputs = len(y) - rank - 1, y.shape[1]
    residuals = targets - design @ fitted
    left = residuals.T @ residuals / spare if spare >= outputs + 2 else np.eye(outputs)
    if np.linalg.eigvalsh(left)[-1 if shared else 0] < NO_NOISE**2:
        raise ValueError(
            "An output is constant, or an exact linear function of X and the other outputs, so its "
            "noise cannot be learnt. Drop that output, or fix noise_sd or noise_cov."
        )
    covariance = left * np.outer(output.spread, output.spread)
    return np.diag(covariance).mean() * np.eye(outputs) if shared else covariance


@dataclass(frozen=True)
class ReducedOutputs:
    """The story on R from a QR of [1, X, y], in coordinates that follow the noise.

    The weights are shift + stretch u L', and a learnt Σ = L L' is measured against a rough guess.
    These are changes of variables: the story's prior and likelihood are then evaluated.
    """

    model: Any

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
        stretch, left = np.linalg.inv(triangle[:size, :size]), triangle[size:, size:]
        data = {"R": R, "count": float(count), "penalty": penalty[:, :size], "stretch": stretch}
        if isinstance(prior := self.model.noise_cov, CovariancePrior):
            guess = (prior.scale + left.T @ left) / (prior.freedom + count)
            data["guess"] = np.linalg.cholesky(guess)
        return data | {"shift": stretch @ triangle[:size, size:]}

    def __call__(
        self, R: Any, count: Any, penalty: Any, stretch: Any, shift: Any, guess: Any = None
    ) -> None:
        size, outputs = shift.shape
        factor = noise_factor(self.model, outputs) if guess is None else self._factor(guess, count)
        u = numpyro.sample("u", dist.ImproperUniform(constraints.real, (), shift.shape))
        weights, log_root = shift + stretch @ u @ factor.T, jnp.log(jnp.diag(factor)).sum()
        numpyro.factor("stretch", size * log_root + outputs * jnp.log(abs(jnp.diag(stretch))).sum())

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

    def _factor(self, guess: Any, count: Any) -> Any:
        """L = guess T, where T is triangular with entries v / √count, its diagonal in logs."""
        rows, columns = np.tril_indices(outputs := len(guess))
        v = numpyro.sample("v", dist.ImproperUniform(constraints.real, (), rows.shape))
        entries = jnp.zeros(guess.shape).at[rows, columns].set(v / jnp.sqrt(count))
        logs = jnp.diag(entries)
        factor = guess @ (entries + jnp.diag(jnp.exp(logs) - logs))
        numpyro.deterministic("noise_cov", factor @ factor.T)
        prior = self.model.noise_cov.distribution().base_dist  # over the Cholesky factor
        jacobian = logs.sum() + np.arange(1, outputs + 1) @ jnp.log(jnp.diag(guess))
        numpyro.factor("prior", prior.log_prob(factor) + jacobian - len(rows) * jnp.log(count) / 2)
        return factor

    def starts(self, rng: np.random.Generator, **_: Any) -> list[dict[str, Any]]:
        return [{}]
