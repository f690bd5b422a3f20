"""The Student-t stand-in, and the bend that gives it a posterior's skew and tails.

A bend is a table of how far each coordinate is moved at each knot, as (coordinate, knot). Between
and beyond the knots it is linear. No gradient passes through it, so its corners do no harm.
"""

import numpy as np

from workbench.results import Array
from workbench.sampling.nuts.state import Operand

KNOTS, GAP = np.linspace(-4.5, 4.5, 19, retstep=True)


def log_student(u: Operand) -> Operand:
    """It needs more degrees of freedom to stay close to a Gaussian in more dimensions."""
    size, xp = u.shape[-1], u.__array_namespace__()
    freedom = max(8, 2 * size)
    return -(freedom + size) / 2 * xp.log1p(xp.sum(u**2, axis=-1) / freedom)


def bent(u: Operand, bend: Operand) -> tuple[Operand, Operand]:
    """Return the bent coordinates, and the log Jacobian."""
    xp, place = u.__array_namespace__(), (u - KNOTS[0]) / GAP
    knot = xp.clip(place, 0, len(KNOTS) - 2).astype(int)
    below, above = (bend[np.arange(len(bend)), own] for own in (knot, knot + 1))
    rise = above - below
    return u + below + (place - knot) * rise, xp.sum(xp.log1p(rise / GAP), axis=-1)


def unbent(points: Array, bend: Array) -> Array:
    images = KNOTS + bend
    knot = np.sum(points[..., None] > images[:, 1:-1], axis=-1)
    below, above = (images[np.arange(len(bend)), own] for own in (knot, knot + 1))
    return np.asarray(KNOTS[knot] + GAP * (points - below) / (above - below))
