"""EM for a mixture over an exponential family (CAM-3c).

`family` is what a mixture model's `family()` returns.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array, Values


class Estimate(NamedTuple):
    weights: Array
    parameters: Values  # each as (component, column)
    log_likelihoods: Array  # at the start, and after each step


def log_joint(family: Any, X: Array, weights: Array, parameters: Values) -> Array:
    """ln c_m + α_m'f(x_i) - ln Z_m, as (row, component). Its log-sum is a row's log likelihood."""
    natural, log_z = family.natural(**parameters)
    exponents = np.tensordot(family.statistics(X), natural, ((1, 2), (1, 2)))
    return np.log(weights) + exponents - log_z.sum(axis=1) + family.log_base(X).sum(axis=1)[:, None]


def sufficient_statistics(family: Any, X: Array, responsibilities: Array) -> tuple[Array, Array]:
    """n_m = Σ_i γ_im and F_m = Σ_i γ_im f(x_i): all that the M step needs of the data."""
    return responsibilities.sum(axis=0), np.tensordot(responsibilities.T, family.statistics(X), 1)


def expectation_maximisation(
    family: Any,
    X: Array,
    weights: Array,
    parameters: Values,
    *,
    learn_weights: bool = True,
    steps: int = 1000,
    tolerance: float = 1e-9,
) -> Estimate:
    """Climb the likelihood from a start, until a step gains less than `tolerance`."""
    path: list[float] = []
    while True:
        with np.errstate(all="ignore"):
            joint = log_joint(family, X, weights, parameters)
        if not np.isfinite(joint).all():
            raise ValueError(
                "A component emptied, or closed on one value, where the likelihood has no "
                "maximum. Try another start, or fewer components."
            )
        path.append(special.logsumexp(joint, axis=1).sum())
        if len(path) > steps or (len(path) > 1 and path[-1] - path[-2] < tolerance):
            return Estimate(weights, parameters, np.array(path))
        counts, totals = sufficient_statistics(family, X, special.softmax(joint, axis=1))
        with np.errstate(all="ignore"):
            parameters = family.solve(totals / counts[:, None, None])
        weights = counts / len(X) if learn_weights else weights
