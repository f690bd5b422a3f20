"""Tabulate many one-dimensional densities from their slopes, and draw from each.

Effects that are independent given the rest can all be moved at once, and the gradient then gives
the slope of each one's own log density. So thousands of quadratures cost as much as one.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array

KNOTS = 3 * np.sinh(np.linspace(-1.55, 1.55, 21))  # in sds: under half apart at first, out to 6.7
GAPS = np.diff(KNOTS)
LEAST_SLOPE = 0.3  # at which the tails beyond the knots fall


class Profiles(NamedTuple):
    """Densities that are exponential on each piece. Arrays are (piece, batch, effect).

    A piece is described from its anchor: its left knot, or for the first piece the first knot.
    """

    log_density: Array  # at the anchor
    slope: Array
    cumulative: Array  # the mass up to the piece's end

    @classmethod
    def of(cls, slopes: Array) -> "Profiles":
        """`slopes` are those of the log densities at the knots, as (knot, batch, effect)."""
        inward = -KNOTS[:, None, None]
        slopes = np.clip(np.where(np.isfinite(slopes), slopes, 100 * inward), -1e4, 1e4)
        between, gaps = (slopes[1:] + slopes[:-1]) / 2, GAPS[:, None, None]
        between = np.where(np.abs(between) < 1e-8, 1e-8, between)
        at_knots = np.cumulative_sum(between * gaps, axis=0, include_initial=True)
        at_knots -= at_knots.max(axis=0)
        heights = np.exp(at_knots)
        left, right = np.maximum(slopes[:1], LEAST_SLOPE), np.minimum(slopes[-1:], -LEAST_SLOPE)
        masses = [heights[:1] / left, np.diff(heights, axis=0) / between, heights[-1:] / -right]
        cumulative = np.cumsum(np.concatenate(masses), axis=0)
        anchored = np.concatenate([at_knots[:1], at_knots]) - np.log(cumulative[-1])
        return cls(anchored, np.concatenate([left, between, right]), cumulative / cumulative[-1])

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return draws and their log densities, both as (batch, count, effect)."""
        which, where = rng.random((2, count, *self.slope.shape[1:]))
        piece = np.asarray(sum(which > mass for mass in self.cumulative[:-1]))
        slope, anchored = (
            np.take_along_axis(part, piece, axis=0) for part in (self.slope, self.log_density)
        )
        # Invert the piece's own distribution function, from whichever end is the higher.
        width = np.concatenate([[np.inf], GAPS, [np.inf]])[piece]
        inset = -np.log1p(where * special.expm1(-np.abs(slope) * width)) / np.abs(slope)
        offset = np.where(slope < 0, inset, np.where(piece > 0, width, 0) - inset)
        draws = KNOTS[np.maximum(piece - 1, 0)] + offset
        return draws.swapaxes(0, 1), (anchored + slope * offset).swapaxes(0, 1)
