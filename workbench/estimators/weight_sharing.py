"""Soft weight sharing: the penalty Ω, its gradients, and the estimate that they give (WS-9).

The total error is E(w) + λ Ω, with Ω = -Σ_i ln Σ_j π_j N(w_i; μ_j, σ_j²).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array


class Mixture(NamedTuple):
    weights: Array  # π = softmax(φ)
    means: Array
    sds: Array  # σ² = exp(η)


class Gradients(NamedTuple):
    """Of λ Ω. For the total error, add ∂E/∂w to `w`."""

    w: Array
    means: Array
    sds: Array
    log_variances: Array  # η
    logits: Array  # φ


def _log_terms(w: Array, mixture: Mixture) -> Array:
    weights, means, sds = mixture
    return np.asarray(
        np.log(weights / (np.sqrt(2 * np.pi) * sds)) - ((w[:, None] - means) / sds) ** 2 / 2
    )


def penalty(w: Array, mixture: Mixture) -> float:
    """Ω."""
    return -float(special.logsumexp(_log_terms(w, mixture), axis=1).sum())


def responsibilities(w: Array, mixture: Mixture) -> Array:
    """γ, as (weight, component)."""
    return np.asarray(special.softmax(_log_terms(w, mixture), axis=1))


def gradients(w: Array, mixture: Mixture, strength: float = 1.0) -> Gradients:
    """`strength` is λ."""
    gamma, gap, sds = responsibilities(w, mixture), w[:, None] - mixture.means, mixture.sds
    pull = strength * gamma * gap / sds**2
    by_sd = strength * np.sum(gamma * (1 / sds - gap**2 / sds**3), axis=0)
    by_logit = strength * np.sum(mixture.weights - gamma, axis=0)
    return Gradients(pull.sum(axis=1), -pull.sum(axis=0), by_sd, by_sd * sds / 2, by_logit)


def share_weights(
    X: Array, y: Array, w: Array, start: Mixture, strength: float, smallest_sd: float
) -> tuple[Array, Mixture]:
    """Descend ‖y - X w‖² / 2 + λ Ω in the weights and the mixture together.

    Ω has no minimum, since a component can close on one weight, so σ stops at `smallest_sd`.
    """
    from scipy.optimize import minimize

    size, count = len(w), len(start.means)

    def unpack(flat: Array) -> tuple[Array, Mixture]:
        logits, means, log_variances = flat[size:].reshape(3, count)
        return flat[:size], Mixture(special.softmax(logits), means, np.exp(log_variances / 2))

    def error(flat: Array) -> tuple[float, Array]:
        w, mixture = unpack(flat)
        residual, slope = X @ w - y, gradients(w, mixture, strength)
        parts = [X.T @ residual + slope.w, slope.logits, slope.means, slope.log_variances]
        return residual @ residual / 2 + strength * penalty(w, mixture), np.concatenate(parts)

    flat = np.concatenate([w, np.log(start.weights), start.means, 2 * np.log(start.sds)])
    bounds = [(None, None)] * (size + 2 * count) + [(2 * np.log(smallest_sd), None)] * count
    return unpack(minimize(error, flat, jac=True, method="L-BFGS-B", bounds=bounds).x)
