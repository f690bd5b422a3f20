"""The convex quadratic that touches each term of a story at one point, in a given layout."""

from collections.abc import Callable

import numpy as np

from workbench.results import Array
from workbench.sampling.hierarchy.layout import Layout, probe_blocks

FLAT = 1e-14  # curvature below this share of a block's largest is taken for none
INDEFINITE = 1e-3
RIDGE = 1e-13  # keeps rounding from making a precision indefinite

type Probe = Callable[[Array, Array], Array]  # z, direction -> gradients, precisions times it
# Rows of each term's precision, with its linear part as a last column. There is an array of
# (term, row, column, group) for each set of blocks, then (term, row, column) for the shared part.
type Quadratics = list[Array]


def quadratics_at(
    layout: Layout, probe: Probe, z: Array, rng: np.random.Generator
) -> tuple[Quadratics, bool]:
    """Also return whether every term was concave there."""
    _, blocks, shared = layout.indices
    gradients = probe(z, np.zeros_like(z))[0]
    crossings = np.zeros((len(gradients), len(shared), len(z)))
    for row, index in enumerate(shared):
        crossings[:, row] = probe(z, np.eye(1, len(z), index)[0])[1]

    def with_linear_part(rows: Array, own: Array, pull: Array) -> Array:
        rows = rows * (1 + RIDGE * np.eye(*rows.shape[1:3])[..., None])
        return np.concatenate([rows, (gradients[:, own] + pull)[:, :, None]], axis=2)

    parts, concave = [], True
    explained, pull = 0.0, 0.0  # the shared coordinates' precision and linear part, by the blocks
    for own in blocks:
        probed = probe_blocks(lambda direction: probe(z, direction)[1], own, len(z), rng)
        rows, inverse, sound = _made_convex(np.moveaxis(probed, -1, 1))
        concave &= sound
        x = z[own].T
        if own is blocks[0]:
            solved = inverse @ crossings[:, :, own].transpose(0, 3, 2, 1)
            coupling = rows @ solved  # (term, group, row, shared)
            explained = np.einsum("tgra,tgrb->tab", coupling, solved, optimize=True)
            pull = np.einsum("tgra,gr->ta", coupling, x)
            rows = np.concatenate([rows, coupling], -1)
            x = np.hstack([x, np.tile(z[shared], (len(x), 1))])
        own_pull = np.einsum("tgrc,gc->trg", rows, x)
        parts.append(with_linear_part(np.moveaxis(rows, 1, -1), own, own_pull))

    whole = crossings[:, :, shared]
    left, _, sound = _made_convex(whole - explained, whole)
    rows = left + explained
    last = with_linear_part(rows[..., None], shared[:, None], (pull + rows @ z[shared])[..., None])
    return [*parts, last[..., 0]], concave and sound


def _made_convex(matrices: Array, like: Array | None = None) -> tuple[Array, Array, bool]:
    """Flip any negative curvature. Also return pseudo-inverses, and whether there was none.

    Each matrix is first balanced by the diagonal of `like`, so that units do not matter.
    """
    diagonal = np.abs(np.diagonal(matrices if like is None else like, axis1=-2, axis2=-1))
    unit = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    units = unit[..., None] * unit[..., None, :]
    values, axes = np.linalg.eigh(np.nan_to_num(matrices + matrices.mT) / (2 * units))
    sizes = np.abs(values)
    inverses = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > FLAT)
    convex, inverse = ((axes * own[..., None, :]) @ axes.mT for own in (sizes, inverses))
    return convex * units, inverse / units, bool(np.all(values > -INDEFINITE))
