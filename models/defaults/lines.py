"""A quick, rough mixture of lines, from which experts take their starts and their priors' scale."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from workbench.models.defaults.clusters import rough_clusters
from workbench.models.defaults.whitening import PrincipalAxes
from workbench.results import Array

MOST_ROWS = 500
STEPS = 8
TRIES = 3  # from rough clusters, and as many from a random scatter


class RoughLines(NamedTuple):
    """Each field but `rows` has a first axis of tries."""

    rows: Array  # those that were used
    members: Array  # (try, line, row)
    slopes: Array  # (try, line, column)
    levels: Array  # (try, line), at X = 0
    noise_sds: Array


def rough_lines(
    rng: np.random.Generator, X: Array, y: Array, count: int, *, free: bool
) -> RoughLines:
    """Fit a line to each of some clusters, and let the lines compete for the rows.

    Unless their level is `free`, they go through the origin.
    """
    rows = rng.choice(len(y), min(len(y), MOST_ROWS), replace=False)
    axes, origin = PrincipalAxes.of(X[rows], centred=free), y.mean() * free
    basis, centre, target = axes.unit_weights(), axes.columns.centre, y[rows] - origin
    design = np.column_stack(
        [(X[rows] - centre) @ (basis * axes.spanned), np.full(len(rows), free)]
    )
    clustered = rough_clusters(rng, np.column_stack([design, target]), count, TRIES)
    scattered = rng.dirichlet(np.full(count, 0.1), (TRIES, len(rows))).mT
    members = np.concatenate([clustered, scattered])
    # The ridge fades, so that a line can grow steep once it has rows of its own.
    for ridge in np.geomspace(0.1, 1e-5, STEPS):
        weighted = members[..., None, :] * design.T
        gram = weighted @ design + ridge * np.eye(design.shape[1])
        lines = np.linalg.solve(gram, (weighted @ target)[..., None])[..., 0]
        squares = (target - lines @ design.T) ** 2
        variance = np.mean(np.sum(members * squares, axis=1), axis=1) + 1e-300
        members = softmax(-squares / (2 * variance[:, None, None]), axis=1)
    slopes = lines[..., :-1] @ basis.T
    levels = origin + lines[..., -1] - slopes @ centre
    return RoughLines(rows, members, slopes, levels, np.sqrt(variance))
