"""Linear experts behind a fixed gate, by enumeration (TOR-2, OX-2).

Once each row is assigned an expert, each expert is a linear regression on its own rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from workbench.exact.assignments import Lines, all_assignments, sum_over_assignments
from workbench.exact.linear import GaussianIntercept, Solved, solve
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior
from workbench.results import Array


def experts_posterior(
    X: Array,
    y: Array,
    rows: Callable[[Any], Array],
    *,
    gate: Array,
    prior_sd: float | Array,
    correlation: Array | None,
    noise_sd: float | Prior,
    intercept: float | GaussianIntercept,
) -> Posterior:
    """`gate` holds each expert's share of the rows, and `correlation` is a Cholesky factor."""
    count = len(gate)
    lines = Lines(X.shape[1], intercept, (count,))
    assignments = all_assignments(len(y), count, lines.size**2)
    design, target = lines.design(X), (y - lines.origin)[:, None]
    if count == 1:  # no row is ever parted from the rest, so a triangle can stand for them all
        reduced = np.linalg.qr(np.hstack([design, target]), mode="r")
        design, target, assignments = (
            reduced[:, :-1],
            reduced[:, -1:],
            assignments[:, : len(reduced)],
        )
    factor = np.diag(np.append(np.broadcast_to(prior_sd, lines.width), lines.level_sd))
    if correlation is not None:
        factor[:, : lines.width] = factor[:, : lines.width] @ correlation
    prior_root = np.kron(np.eye(count), solve_triangular(factor, np.eye(len(factor)), lower=True))

    def given(which: Array, noise: Array) -> Solved:
        # Each row's inputs go in its own expert's columns.
        spread = np.eye(count)[assignments[which]][..., None] * design[:, None, :]
        targets = np.broadcast_to(target, (len(which), *target.shape))
        data = np.concatenate([spread.reshape(len(which), len(design), -1), targets], axis=-1)
        root = np.broadcast_to(prior_root, (len(which), lines.size, lines.size))
        return solve(data, len(y), root, np.zeros(root.shape[:2]), noise)

    return sum_over_assignments(
        lines, np.log(gate)[assignments].sum(axis=1), given, noise_sd, gate, rows
    )
