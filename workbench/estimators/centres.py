"""Adapt the centres of a radial basis network by the gradient of its squared error (TOR-3).

E = Σ_n (y_n - Σ_j w_j h_j(x_n))², with h_j(x) = exp(-‖x - z_j‖² / α). X is (n, d), z is (m, d).
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from workbench.results import Array


class Network(NamedTuple):
    centres: Array
    weights: Array
    errors: Array  # at the start, and after each step
    path: Array  # the centres, likewise


def bumps(X: Array, centres: Array, alpha: float) -> Array:
    return np.asarray(np.exp(-cdist(X, centres, "sqeuclidean") / alpha))


def centre_gradient(X: Array, y: Array, centres: Array, weights: Array, alpha: float) -> Array:
    """∂E/∂z_f = -(4 w_f / α) Σ_n r_n h_f(x_n) (x_n - z_f), where r is y less the output."""
    h = bumps(X, centres, alpha)
    pulls = np.einsum("n,nf,nfd->fd", y - h @ weights, h, X[:, None] - centres)
    return np.asarray(-4 * weights[:, None] / alpha * pulls)


def adapt_centres(X: Array, y: Array, start: Array, alpha: float) -> Network:
    """Descend in the centres, with the weights refitted by least squares at each point.

    E is flat in the weights there, so `centre_gradient` is its whole gradient.
    """
    from scipy.optimize import minimize

    def fitted(centres: Array) -> tuple[Array, float]:
        h = bumps(X, centres, alpha)
        weights = np.linalg.lstsq(h, y)[0]
        return weights, float(np.sum((y - h @ weights) ** 2))

    # The optimiser's tolerances are absolute, so it works in bump widths and in shares of y'y.
    width, total = np.sqrt(alpha), float(y @ y) or 1.0

    def moved(steps: Array) -> Array:
        return np.asarray(start + width * steps.reshape(start.shape))

    def error_and_gradient(steps: Array) -> tuple[float, Array]:
        weights, error = fitted(centres := moved(steps))
        return error / total, centre_gradient(X, y, centres, weights, alpha).ravel() * width / total

    path = [start]
    minimize(
        error_and_gradient,
        np.zeros(start.size),
        jac=True,
        method="BFGS",
        tol=1e-8,
        callback=lambda steps: path.append(moved(steps)),
    )
    errors = np.array([fitted(centres)[1] for centres in path])
    return Network(path[-1], fitted(path[-1])[0], errors, np.array(path))
