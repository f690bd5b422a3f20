"""Cross-entropies, and logistic regression by gradient ascent and Newton (CAM-1, WS-5 to WS-8).

Rows of X are examples, y is 0 or 1, and p = s(X b). The objective is the log likelihood minus
penalty ‖b‖², whose maximum is the mode under the prior N(0, I / (2 penalty)).
"""

import numpy as np
from scipy import special

from workbench.results import Array

CONVERGED = 1e-9  # the largest change in any logit over one Newton step


def cross_entropy(a: Array, t: Array, epsilon: float = 0.0) -> tuple[float, Array]:
    """Return E and δ = ∂E/∂a for sigmoid outputs y = s(a), whose labels flip with chance ε.

    E = -Σ [t ln q + (1 - t) ln(1 - q)],  q = ε + (1 - 2ε) y
    δ = (1 - 2ε) y (1 - y) (q - t) / (q (1 - q)),  which is y - t at ε = 0
    """
    y, not_y = special.expit(a), special.expit(-a)
    if not epsilon:
        return -float(np.sum(t * special.log_expit(a) + (1 - t) * special.log_expit(-a))), y - t
    q, not_q = epsilon + (1 - 2 * epsilon) * y, epsilon + (1 - 2 * epsilon) * not_y
    delta = (1 - 2 * epsilon) * y * not_y * (q - t) / (q * not_q)
    return -float(np.sum(t * np.log(q) + (1 - t) * np.log(not_q))), delta


def softmax_cross_entropy(a: Array, t: Array) -> tuple[float, Array]:
    """Return E = -Σ t ln y and δ = y - t, for y = softmax(a) and rows of t that sum to 1."""
    log_y = special.log_softmax(a, axis=-1)
    return -float(np.sum(t * log_y)), np.exp(log_y) - t


def objective(b: Array, X: Array, y: Array, penalty: float = 0.0) -> float:
    return -cross_entropy(X @ b, y)[0] - penalty * float(b @ b)


def gradient(b: Array, X: Array, y: Array, penalty: float = 0.0) -> Array:
    """g = X'(y - p) - 2λb"""
    return np.asarray(-cross_entropy(X @ b, y)[1] @ X - 2 * penalty * b)


def hessian(b: Array, X: Array, penalty: float = 0.0) -> Array:
    """H = -X'RX - 2λI, with R = diag p(1 - p). It is never positive: the objective is concave."""
    R = special.expit(X @ b) * special.expit(-X @ b)
    return np.asarray(-X.T * R @ X - 2 * penalty * np.eye(len(b)))


def gradient_ascent(
    X: Array, y: Array, penalty: float = 0.0, steps: int = 1000, rate: float | None = None
) -> Array:
    """Return every iterate of b += rate g, from b = 0.

    The default rate is one over the greatest curvature, which is at b = 0, so every step climbs.
    """
    _check(X, y, penalty)
    path = [np.zeros(X.shape[1])]
    rate = rate or 1 / np.linalg.norm(hessian(path[0], X, penalty), 2)
    for _ in range(steps):
        path.append(path[-1] + rate * gradient(path[-1], X, y, penalty))
    return np.array(path)


def newton(X: Array, y: Array, penalty: float = 0.0, most_steps: int = 100) -> Array:
    """Return every iterate of b -= H⁻¹g, from b = 0. A step that would descend is halved."""
    _check(X, y, penalty)
    path = [b := np.zeros(X.shape[1])]
    for _ in range(most_steps):
        try:
            step = -np.linalg.solve(hessian(b, X, penalty), gradient(b, X, y, penalty))
        except np.linalg.LinAlgError:
            break
        if np.abs(X @ step).max() < CONVERGED and objective(b, X, y, penalty) < -CONVERGED:
            return np.array(path)
        floor = objective(b, X, y, penalty) * (1 + 1e-12)
        while objective(b + step, X, y, penalty) < floor:
            step /= 2
        path.append(b := b + step)
    raise ValueError(
        "Newton's method found no single maximum. There is none if the classes are separable or "
        "the columns of X are collinear; a positive penalty gives one."
    )


def laplace(X: Array, y: Array, penalty: float = 0.0) -> tuple[Array, Array]:
    """Return the mean and covariance of the Gaussian that matches the mode and its curvature."""
    mode = newton(X, y, penalty)[-1]
    return mode, np.linalg.inv(-hessian(mode, X, penalty))


def _check(X: Array, y: Array, penalty: float) -> None:
    if X.ndim != 2 or y.shape != X.shape[:1] or not np.isfinite(X).all():
        raise ValueError(f"X must be finite, with a row for each y; got {X.shape} and {y.shape}.")
    if not np.isin(y, (0, 1)).all():
        raise ValueError("y must hold only 0 and 1.")
    if not penalty >= 0:
        raise ValueError(f"penalty must be zero or positive, got {penalty}.")
