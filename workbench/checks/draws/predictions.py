"""Test the predictions that draws imply against the exact predictive distribution."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.checks.draws.moment_tests import Statistics, describe
from workbench.results import Array, Classification, Values

ROWS = 6
REFERENCE_DRAWS = 4000


def probe_rows(X: Array) -> Array:
    """A few rows between and beyond the training rows."""
    chosen = X[np.linspace(0, len(X) - 1, ROWS + 1).astype(int)]
    reach = np.resize([0.37, -0.61], (ROWS, 1))
    return np.asarray(chosen[:-1] + reach * (chosen[1:] - chosen[:-1]))


def predictive_statistics(
    exact: Any, given_draws: Callable[[Values], Any], reference: Values, error: float
) -> Statistics:
    """`exact` is the exact prediction at some rows.

    There, `given_draws` returns each draw's class probabilities, or its mean and variance.
    """
    reference = {name: values[:REFERENCE_DRAWS] for name, values in reference.items()}
    if isinstance(exact, Classification):
        rows, classes = exact.probabilities.shape
        names = [f"new row {r}, class {c}" for r in range(rows) for c in range(1, classes)]

        def probabilities(draws: Values) -> Array:
            chances = given_draws(draws)[..., 1:]
            return np.asarray(chances.reshape(*chances.shape[:-2], -1))

        expected = exact.probabilities[:, 1:].ravel()
        check = "predictive probability"
        return describe(
            check, names, probabilities, expected, reference, error=error, probability=True
        )

    def moments(draws: Values) -> Array:
        mean, variance, _ = given_draws(draws)
        score = (mean - exact.mean) / sd
        both = np.stack([score, score**2 + variance / sd**2], axis=mean.ndim - sd.ndim)
        return both.reshape(*mean.shape[: mean.ndim - sd.ndim], -1)

    sd = np.where(exact.sd > 0, exact.sd, 1.0)
    zeros = np.zeros(sd.size)
    statistics = describe(
        "predictive mean",
        [f"new row {', '.join(map(str, index))}" for index in np.ndindex(sd.shape)] * 2,
        moments,
        np.append(zeros, (exact.sd / sd) ** 2),
        reference,
        error=2 * error,
        shown=(np.append(exact.mean, zeros), np.append(sd, sd**2)),
    )
    return replace(
        statistics, checks=np.repeat(["predictive mean", "predictive variance"], sd.size)
    )
