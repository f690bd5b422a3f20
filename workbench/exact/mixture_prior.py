"""Regression under a mixture-of-Gaussians prior, by enumeration (WS-9).

Once each weight is assigned a component, the prior is Gaussian, and so is the posterior.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.exact.assignments import Lines, all_assignments, sum_over_assignments
from workbench.exact.linear import GaussianIntercept, Solved, solve
from workbench.exact.posterior import Posterior
from workbench.exact.rows import reduce_rows
from workbench.exact.settings import Prior
from workbench.results import Array


def mixture_prior_posterior(
    X: Array,
    y: Array,
    rows: Callable[[Any], Array],
    *,
    weights: Array,
    means: Array,
    sds: Array,
    noise_sd: float | Prior,
    intercept: float | GaussianIntercept,
) -> Posterior:
    """`weights` is (components,); `means` and `sds` are (columns of X, components)."""
    lines = Lines(X.shape[1], intercept)
    assignments = all_assignments(lines.width, len(weights), lines.size**2)
    reduced = reduce_rows(
        lambda block: np.column_stack([lines.design(X[block]), y[block] - lines.origin]),
        len(y),
        lines.size + 1,
    )

    def given(which: Array, noise: Array) -> Solved:
        chosen = np.arange(lines.width), assignments[which]
        level_sd = np.tile(lines.level_sd, (len(which), 1))
        root = np.eye(lines.size) / np.hstack([sds[chosen], level_sd])[:, None, :]
        return solve(reduced[None], len(y), root, np.hstack([means[chosen], 0 * level_sd]), noise)

    log_priors = np.log(weights)[assignments].sum(axis=1)
    return sum_over_assignments(lines, log_priors, given, noise_sd, np.ones(1), rows)
