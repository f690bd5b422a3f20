"""A few of a quadrature's nodes, reweighted, for averaging a smooth function that is costly.

By Carathéodory's theorem, any k averages over a distribution are also those over some k of its
points, with positive weights. Non-negative least squares finds such points.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy import optimize

from workbench.exact.settings import Settings
from workbench.results import Array

DEGREES = (0, 16, 10, 7)  # of the polynomials that keep their average, for 0 to 3 settings


def condensed(settings: Settings) -> Settings:
    """Each mode keeps the averages of polynomials in its lattice's coordinates, and the settings'
    means and covariances."""
    if settings.grid is None:
        return settings
    patches = settings.grid.patches
    modes = np.repeat(range(len(patches)), [len(patch.t) for patch in patches])[settings.kept]
    t = np.concatenate([patch.t for patch in patches])[settings.kept]
    weights = np.zeros(len(t))
    for mode in np.unique(modes):
        own = modes == mode
        centred = settings.nodes[own] - np.average(settings.nodes[own], 0, settings.weights[own])
        features = np.hstack(
            [_monomials(t[own], DEGREES[t.shape[1]]), _monomials(centred, 2)[:, 1:]]
        )
        root = np.sqrt(settings.weights[own])
        basis = np.linalg.qr(root[:, None] * features)[0]
        weights[own] = root * optimize.nnls(basis.T, root @ basis)[0]
    used = weights > 0
    return replace(settings, nodes=settings.nodes[used], weights=weights[used] / weights.sum())


def _monomials(points: Array, degree: int) -> Array:
    powers = itertools.product(range(degree + 1), repeat=points.shape[1])
    return np.column_stack([np.prod(points**each, 1) for each in powers if sum(each) <= degree])
