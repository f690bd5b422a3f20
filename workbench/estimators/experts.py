"""Ridge experts and a softmax gate, trained by generalised EM (TOR-2, OX-2).

X is (rows, inputs), Y is (rows, outputs), the experts U are (expert, output, input), and the gate's
parameters φ are (expert, input). The objective is

    Σ_n ln Σ_j π_j(x_n) N(y_n; U_j x_n, Σ) - λ ‖U‖²
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array


class Experts(NamedTuple):
    U: Array
    gate: Array | None  # φ, unless the gate is fixed
    objectives: Array  # at the start, and after each step


def softmax_gate(X: Array, phi: Array) -> Array:
    """π_j(x_n), as (row, expert)."""
    return np.asarray(special.softmax(X @ phi.T, axis=1))


def residuals_of(X: Array, Y: Array, U: Array) -> Array:
    """y_n - U_j x_n, as (row, expert, output)."""
    return np.asarray(Y[:, None] - np.tensordot(X, U, (1, 2)))


def _log_joint(residuals: Array, shares: Array, covariance: Array) -> Array:
    squares = np.sum(residuals @ np.linalg.inv(covariance) * residuals, axis=-1)
    with np.errstate(divide="ignore"):
        return np.log(shares) - (squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def log_likelihood(residuals: Array, shares: Array, covariance: Array) -> float:
    """`shares` is π, as (expert,) or (row, expert)."""
    return float(special.logsumexp(_log_joint(residuals, shares, covariance), axis=1).sum())


def responsibilities(residuals: Array, shares: Array, covariance: Array) -> Array:
    """The E step: γ_nj = p(j | x_n, y_n)."""
    return np.asarray(special.softmax(_log_joint(residuals, shares, covariance), axis=1))


def output_slopes(residuals: Array, gamma: Array, covariance: Array) -> Array:
    """The slope in each expert's output, γ Σ⁻¹ r. The chain rule takes it into any expert."""
    return np.asarray(gamma[..., None] * residuals @ np.linalg.inv(covariance))


def expert_gradient(X: Array, U: Array, slopes: Array, penalty: float) -> Array:
    """∂/∂U_j = Σ⁻¹ Σ_n γ_nj r_nj x_n' - 2 λ U_j."""
    return np.asarray(np.tensordot(slopes, X, (0, 0)) - 2 * penalty * U)


def gate_gradient(X: Array, gamma: Array, shares: Array) -> Array:
    """∂/∂φ_j = Σ_n (γ_nj - π_nj) x_n."""
    return np.asarray((gamma - shares).T @ X)


def generalised_em(
    X: Array,
    Y: Array,
    U: Array,
    covariance: Array,
    *,
    shares: Array | None = None,
    penalty: float = 0.0,
    steps: int = 500,
) -> Experts:
    """Follow each E step with one step uphill. The gate is fixed at `shares`, or else learnt.

    Each step size is the inverse of a bound on the curvature, so the objective cannot fall.
    """
    phi = np.zeros((len(U), X.shape[1]))
    curvature = np.linalg.norm(X, 2) ** 2
    expert_step = 1 / (curvature / np.linalg.eigvalsh(covariance)[0] + 2 * penalty)
    objectives = []
    for step in range(steps + 1):
        residuals, pi = residuals_of(X, Y, U), softmax_gate(X, phi) if shares is None else shares
        objectives.append(log_likelihood(residuals, pi, covariance) - penalty * np.sum(U**2))
        if step < steps:
            gamma = responsibilities(residuals, pi, covariance)
            U = U + expert_step * expert_gradient(
                X, U, output_slopes(residuals, gamma, covariance), penalty
            )
            phi = phi + 2 / curvature * gate_gradient(X, gamma, pi)
    return Experts(U, phi if shares is None else None, np.array(objectives))
