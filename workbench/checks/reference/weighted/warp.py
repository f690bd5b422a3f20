"""Bend each scale's axis so that its density looks normal.

The log of a scale is often far from it: flat towards zero, then falling off a cliff. A mixture can
learn that from many draws, but where each costs a Laplace approximation a profile is cheaper.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from workbench.results import Array

REACHES = np.array([0.7, 1.4, 2.2, 3.2, 4.5, 6.5, 9.5, 14, 20])  # in Laplace's sds, on each side
DEEPEST = 9.0  # a profile ends once it has fallen this far
SCORES = np.linspace(-3, 3, 41)


class Warp(NamedTuple):
    """Piecewise linear: `knots`, as (axis, knot), go to SCORES. Beyond them it runs straight on."""

    knots: Array

    @classmethod
    def along(cls, heights: Callable[[Array], Array], centre: Array, root: Array) -> "Warp":
        """Follow each axis from the mode, with the others moving as their correlations suggest."""
        covariance, top = root @ root.T, heights(centre[None])[0]
        sds = np.sqrt(np.diag(covariance))
        directions = np.concatenate([-covariance, covariance]) / np.tile(sds, 2)[:, None]
        falls = np.zeros((len(directions), len(REACHES) + 1))
        for step, reach in enumerate(REACHES):
            falls[:, step + 1] = falls[:, step] + DEEPEST
            if (going := falls[:, step] < DEEPEST).any():
                fall = top - heights(centre + reach * directions[going])
                falls[going, step + 1] = np.clip(fall, -1, 3 * DEEPEST)
        places, knots = np.concatenate([-REACHES[::-1], [0], REACHES]), []
        fine = np.linspace(places[0], places[-1], 2001)
        for left, right in zip(*np.split(falls, 2), strict=True):
            density = np.exp(-PchipInterpolator(places, np.append(left[:0:-1], right))(fine))
            below = (np.cumsum(density) - density / 2) / density.sum()
            knots.append(np.interp(special.ndtr(SCORES), below, fine))
        return cls(centre[:, None] + sds[:, None] * np.array(knots))

    def scores(self, points: Array) -> tuple[Array, Array]:
        """Return the points' normal scores, and the log Jacobian of that map."""
        scores, slopes = _through(points, self.knots, np.broadcast_to(SCORES, self.knots.shape))
        return scores, np.log(slopes).sum(axis=1)

    def points(self, scores: Array) -> Array:
        return _through(scores, np.broadcast_to(SCORES, self.knots.shape), self.knots)[0]


def _through(values: Array, inputs: Array, outputs: Array) -> tuple[Array, Array]:
    mapped, slopes = np.empty((2, *values.shape))
    for axis, (x, y) in enumerate(zip(inputs, outputs, strict=True)):
        piece = np.searchsorted(x[1:-1], values[:, axis])
        slopes[:, axis] = (np.diff(y) / np.diff(x))[piece]
        mapped[:, axis] = y[piece] + slopes[:, axis] * (values[:, axis] - x[piece])
    return mapped, slopes
