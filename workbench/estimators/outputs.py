"""Maximum likelihood with several outputs (WS-3, WS-4). Residuals are (rows, outputs)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_sylvester

from workbench.results import Array


class Estimate(NamedTuple):
    weights: Array
    covariance: Array
    errors: Array  # after each round


def shared_precision_error(residuals: Array, precision: float) -> float:
    """Minus the log likelihood when Σ = I / β: (β / 2) Σ ‖r‖², plus a term free of the weights."""
    constant = residuals.size * np.log(2 * np.pi / precision)
    return float(precision * np.sum(residuals**2) + constant) / 2


def covariance_error(residuals: Array, covariance: Array) -> float:
    """Minus the log likelihood: Σ r'Σ⁻¹r / 2 + (n / 2) log |2πΣ|."""
    squares = np.sum(residuals.T * np.linalg.solve(covariance, residuals.T))
    return float(squares + len(residuals) * np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def weight_gradient(X: Array, residuals: Array, covariance: Array) -> Array:
    """The gradient of `covariance_error` in W, for outputs X W: -X' R Σ⁻¹."""
    return -np.linalg.solve(covariance, residuals.T @ X).T


def best_covariance(residuals: Array) -> Array:
    """The Σ that minimises `covariance_error`: the mean of r r'."""
    return np.asarray(residuals.T @ residuals / len(residuals))


def alternate(X: Array, y: Array, penalty: float = 0.0, rounds: int = 200) -> Estimate:
    """Minimise `covariance_error` + penalty ‖W‖² / 2, in turn over W and over Σ.

    Without a penalty the best W of a linear model is the same for every Σ, so one round is enough.
    """
    covariance, errors = np.eye(y.shape[1]), [np.inf]
    for _ in range(rounds):
        weights = solve_sylvester(X.T @ X, penalty * covariance, X.T @ y)
        covariance = best_covariance(residuals := y - X @ weights)
        errors.append(covariance_error(residuals, covariance) + penalty * np.sum(weights**2) / 2)
        if errors[-2] - errors[-1] < 1e-13 * len(y):
            break
    return Estimate(weights, covariance, np.array(errors[1:]))
