"""Find roughly where a sign classifier's posterior lies, and how wide it is, before sampling.

Rows are unit vectors t x, so a direction classifies a row correctly if their product is positive.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from workbench.results import Array

ITERATIONS = 120  # each can halve a variance, so this reaches the limit of float64
SOFTNESS = 0.5  # a row's step is smoothed over this many standard deviations of its margin
ROUNDING = 1e-14


class Cone(NamedTuple):
    """A unit vector, and a matrix that turns standard normal noise into steps around it."""

    centre: Array
    scale: Array


def unit(vectors: Array) -> Array:
    """Scale the last axis to unit length. A zero vector stays zero."""
    lengths = np.hypot.reduce(vectors, axis=-1, keepdims=True, initial=0.0)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def approach(rows: Array, start: Array, least: float, most: float) -> Cone:
    """Fisher scoring on steps that are smoothed by the current uncertainty, for ε in a range.

    The steps sharpen as the uncertainty shrinks, which anneals past local optima. Each iteration
    works in the last one's whitened coordinates, so a thin region is as easy as a round one.
    """
    size = rows.shape[1]
    centre, scale = unit(start), np.eye(size) / np.sqrt(size)
    for _ in range(ITERATIONS if size > 1 else 0):
        whitened = rows @ scale
        widths = SOFTNESS * np.linalg.norm(whitened, axis=1)
        whitened /= widths[:, None]
        margins = np.clip(rows @ centre / widths, -30, 30)
        epsilon = np.clip(min((np.sum(margins <= 0) + 1) / (len(rows) + 2), 0.4), least, most)
        right, wrong = special.expit(margins), special.expit(-margins)
        slope = (1 - 2 * epsilon) * right * wrong
        right, wrong = (epsilon + (1 - 2 * epsilon) * chance for chance in (right, wrong))
        information = whitened.T * (slope**2 / (right * wrong)) @ whitened + size * scale.T @ scale
        precisions, axes = np.linalg.eigh(information)

        covariance = axes / np.maximum(precisions, 1) @ axes.T
        step, outward = covariance @ (slope / right @ whitened), centre @ scale
        step -= covariance @ outward * (outward @ step) / (outward @ covariance @ outward)
        length = np.linalg.norm(step)
        centre = unit(centre + scale @ step / max(1.5, length / np.sqrt(size)))
        changes = np.clip(np.sqrt(np.abs(precisions)), 0.5, 2)
        scale = scale @ axes / np.sqrt(changes)
        if length < 0.1 and np.abs(np.log(changes)).max() < 0.03:
            break
    return Cone(centre, scale)


def made_feasible(rows: Array, cone: Cone) -> Cone:
    """Move the centre to where it classifies every row correctly, or say that nothing does."""
    if separates(rows, cone.centre):
        return cone
    # The widest margin is along the point of the rows' convex hull that is nearest the origin.
    whitened = unit(rows @ cone.scale)
    system = np.vstack([whitened.T, np.ones(len(rows))])
    nearest = optimize.nnls(system, np.eye(len(system))[-1])[0] @ whitened
    centre = unit(cone.scale @ nearest)
    if not separates(rows, centre):
        raise ValueError(
            "The classes are not linearly separable, so epsilon = 0 leaves no posterior to sample. "
            "Allow for flipped labels: set epsilon above 0, or leave it out to learn it."
        )
    return cone._replace(centre=centre)


def separates(rows: Array, direction: Array) -> bool:
    return bool(np.all(rows @ direction > ROUNDING * np.abs(rows) @ np.abs(direction)))
