"""Arcs of the circle and triangles of the sphere: cut them by planes, measure them, draw from them.

Both are simplices, held as unit corners of shape (simplices, corners, coordinates). Each lies
within one quadrant or octant. Nothing here subtracts nearly equal angles, so a tiny simplex is
measured as accurately as a large one.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from workbench.exact.mixture import blocks
from workbench.results import Array, NoReference

ON_PLANE = 2e-15  # a corner this close to a plane lies on it
MOST_CROSSINGS = 30_000_000  # of a simplex by a plane, over all rounds: about ten seconds
MOST_AT_ONCE = 3_000_000

type Worthwhile = Callable[[Array, Array, Array], Array]


def unit(vectors: Array) -> Array:
    """Scale the last axis to unit length, at any magnitude. A zero vector stays zero."""
    largest = np.abs(vectors).max(axis=-1, keepdims=True)
    vectors = vectors / np.where(largest > 0, largest, 1)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1))


def orthants(size: int) -> Array:
    return np.array([np.diag(signs) for signs in itertools.product((1.0, -1.0), repeat=size)])


def shares(corners: Array) -> Array:
    """Each simplex's share of the whole sphere, by the tangent of half its (solid) angle."""
    size = corners.shape[-1]
    cosines = 1 + (np.sum(corners.sum(axis=1) ** 2, axis=-1) - size) / 2
    return np.asarray(np.arctan2(_volumes(corners), cosines) / (2**size * np.pi / 4))


def _volumes(corners: Array) -> Array:
    edges = corners.copy()
    edges[:, 1:] -= corners[:, :1]
    return np.asarray(np.abs(np.linalg.det(edges)))


def cut(corners: Array, normals: Array, worthwhile: Worthwhile | None = None) -> tuple[Array, ...]:
    """Split simplices until no plane crosses any. Return the pieces, how many planes each lies
    behind, and the simplex that each came from.

    `worthwhile(shares, fewest, most)` picks the pieces to keep in each round, given bounds on the
    number of planes that their points lie behind.
    """
    origins, behind = np.arange(len(corners)), np.zeros(len(corners), int)
    # In a random order, planes cut into few more pieces than they must.
    order = np.random.default_rng(0).permutation(len(normals))
    owner, plane = np.repeat(origins, len(normals)), np.tile(order, len(corners))
    done, spent = [], 0
    while len(corners):
        spent += len(owner)
        if spent > MOST_CROSSINGS or len(owner) > MOST_AT_ONCE:
            raise NoReference("The data cuts the sphere into too many likely cells to add up.")
        heights = np.einsum("pcx,px->cp", corners[owner], normals[plane], order="C")
        above, below = heights.max(axis=0) > ON_PLANE, heights.min(axis=0) < -ON_PLANE
        behind = behind + np.bincount(owner[~above], minlength=len(corners))
        crossing = above & below
        crossings = np.bincount(owner[crossing], minlength=len(corners))
        kept = np.ones(len(corners), bool)
        if worthwhile:
            kept = worthwhile(shares(corners), behind, behind + crossings)
        whole, split = kept & (crossings == 0), kept & (crossings > 0)
        done.append((corners[whole], behind[whole], origins[whole]))

        pairs = np.flatnonzero(crossing & split[owner])
        owner, plane = (np.cumsum(split) - 1)[owner[pairs]], plane[pairs]
        first = pairs[np.cumsum(crossings[split]) - crossings[split]]
        corners = _halves(corners[split], heights[:, first].T)
        behind, origins = np.tile(behind[split], 2), np.tile(origins[split], 2)
        owner, plane = np.concatenate([owner, owner + len(first)]), np.tile(plane, 2)
    return tuple(map(np.concatenate, zip(*done, strict=True)))


def _halves(corners: Array, heights: Array) -> Array:
    """Split the edge from each simplex's highest corner to its lowest, where the height is 0."""
    each = np.arange(len(corners))
    top, bottom = (each, heights.argmax(axis=1)), (each, heights.argmin(axis=1))
    middle = unit(heights[top][:, None] * corners[bottom] - heights[bottom][:, None] * corners[top])
    upper, lower = corners.copy(), corners.copy()
    upper[bottom], lower[top] = middle, middle
    return np.concatenate([upper, lower])


def nodes(corners: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield indices, and Gauss points and weights that average a quadratic to rounding error.

    The flat simplex through the corners projects onto the sphere with density ∝ |p|^-size.
    """
    size = corners.shape[-1]
    diameters = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=-1).max(axis=1)
    orders = np.array([3, 5, 9, 24])[np.searchsorted([0.002, 0.05, 0.4], diameters)]
    for order in np.unique(orders):
        x, w = np.polynomial.legendre.leggauss(order)
        mixes, weights = np.ones((1, 1)), np.ones(1)
        for power in range(size - 1):
            inner = ((1 + x) / 2)[:, None, None] * mixes
            mixes = np.concatenate([inner, 1 - inner.sum(axis=-1, keepdims=True)], axis=-1)
            mixes = mixes.reshape(-1, power + 2)
            weights = np.outer(w * (1 + x) ** power, weights).ravel()
        chosen = np.flatnonzero(orders == order)
        for block in blocks(len(chosen), mixes.size):
            points = mixes @ corners[chosen[block]]
            lengths = np.linalg.norm(points, axis=-1)
            masses = weights / lengths**size
            masses /= masses.sum(axis=1, keepdims=True)
            yield chosen[block], points / lengths[..., None], masses


def draw_within(rng: np.random.Generator, corners: Array) -> Array:
    """One uniform point in each simplex, by rejection from the flat simplex."""
    size = corners.shape[-1]
    nearest = np.sqrt(np.maximum((corners @ corners.mT).min(axis=(1, 2)), 1 / size))
    points, waiting = np.empty((len(corners), size)), np.arange(len(corners))
    while len(waiting):
        mixes = rng.dirichlet(np.ones(size), len(waiting))
        points[waiting] = np.einsum("pc,pcx->px", mixes, corners[waiting])
        chance = (nearest[waiting] / np.linalg.norm(points[waiting], axis=-1)) ** size
        waiting = waiting[rng.random(len(waiting)) > chance]
    return unit(points)
