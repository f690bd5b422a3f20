"""RBF regression with learnt centres or widths: NUTS moves the basis, and the weights follow.

Bumps that nearly coincide trade large opposite weights, a funnel. Integrating the weights out
removes it, and lets one bump cross to where another weight is needed.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from workbench.models._defaults import Centred
from workbench.models._settings import setting
from workbench.results import Values


def bumps(X: Any, centres: Any, alpha: Any) -> Any:
    return jnp.exp(-jnp.sum((X[:, None, :] - centres) ** 2 / alpha, axis=-1))


@dataclass(frozen=True)
class CollapsedBases:
    """`settings` has centres, alpha, prior_sd, noise_sd and, unless it is `level`, intercept."""

    settings: tuple[tuple[str, Any], ...]
    prior_factor: Any  # of the weights' prior covariance, which prior_sd multiplies
    level: Centred | None  # a Gaussian intercept, which is integrated out too

    def __call__(self, X: Any, y: Any) -> None:
        values = {name: setting(name, value) for name, value in self.settings}
        mean, factor, residuals = self._condition(values, X, y)
        widths = len(y) * jnp.log(np.sqrt(2 * np.pi) * values["noise_sd"])
        squares = residuals @ residuals + mean @ mean
        numpyro.factor("y", -squares / 2 - widths - jnp.log(jnp.diag(factor)).sum())

    def complete(self, key: Any, values: Values, X: Any, y: Any) -> Values:
        values = dict(self.settings) | values
        mean, factor, _ = self._condition(values, X, y)
        u = mean + solve_triangular(factor.T, jax.random.normal(key, mean.shape))
        w = values["prior_sd"] * self.prior_factor @ u[: len(self.prior_factor)]
        if not self.level:
            return {"w": w}
        level = self.level.prior.mean + jnp.sqrt(self.level.prior.variance) * u[-1]
        return {"w": w, "centred_intercept": level, "intercept": level - self.level.at @ w}

    def _condition(self, values: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
        """For weights u ~ N(0, I): their mean, their precision's factor, and residuals / noise."""
        features = bumps(X, values["centres"], values["alpha"]) - (
            self.level.at if self.level else 0
        )
        design, targets = values["prior_sd"] * features @ self.prior_factor, y - values["intercept"]
        if self.level:
            prior = self.level.prior
            design = jnp.column_stack([design, jnp.full(len(y), jnp.sqrt(prior.variance))])
            targets = targets - prior.mean
        design, targets = design / values["noise_sd"], targets / values["noise_sd"]
        factor = jnp.linalg.cholesky(design.T @ design + jnp.eye(design.shape[1]))
        mean = jax.scipy.linalg.cho_solve((factor, True), targets @ design)
        return mean, factor, targets - design @ mean


def gaussian_level(intercept: Any, size: int) -> Centred | None:
    if isinstance(intercept, dist.Normal):
        return Centred(np.zeros(size), intercept)
    return intercept if isinstance(intercept, Centred) else None
