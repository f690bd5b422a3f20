"""Freeze each term of a story as a quadratic, and measure how it grows with each scale.

In a centred hierarchy the prior's curvature goes as τ⁻², and in a non-centred one the likelihood's
goes as τ². Measuring the powers serves both, and any mixture of the two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.results import Array
from workbench.sampling.hierarchy.coordinates import Frozen, Quadratics, log_scales
from workbench.sampling.hierarchy.layout import Layout, by_column, probe_blocks, random_direction
from workbench.stories.sites import size_of, unflatten

SAME_POWER = 0.05
FLAT = 1e-14  # curvature below this share of a block's largest is taken for none
INDEFINITE = 1e-3

type Probe = Callable[[Array, Array], Array]  # z, direction -> gradients, precisions times it


class Powers(NamedTuple):
    """As (term, coordinate, scale)."""

    curvature: Array
    gradient: Array


def measure_powers(layout: Layout, probe: Probe, t: Array, rng: np.random.Generator) -> Powers:
    """Where all else is 0, a non-centred effect leaves the predictor alone, so powers are exact.

    A scale that has no exact power, such as a correlation, gets 0.
    """
    size = size_of(layout.latents)
    sites = unflatten(layout.latents, np.arange(size))
    others = [site for name, site in sites.items() if name not in dict(layout.scales)]
    columns = [column for site in others for column in by_column(site)]
    directions = [random_direction(column, size, rng) for column in columns]

    def log_sizes(t: Array) -> Array:
        z = np.zeros(size)
        z[layout.indices[0]] = t
        return np.log(np.abs([probe(z, direction) @ direction for direction in directions]))

    def slopes(step: float) -> Array:
        rises = np.stack([log_sizes(moved) - here for moved in t + step * np.eye(len(t))], axis=-1)
        return np.asarray(rises / (log_scales(layout, t + step) - log_scales(layout, t)))

    with np.errstate(all="ignore"):
        here = log_sizes(t)
        up, down = slopes(1.0), slopes(-1.0)  # (column, gradient or curvature, term, scale)
        exact, measured = np.abs(up - down) < SAME_POWER, np.round((up + down) / 2, 2)
    curvature = np.where(exact[:, 1], measured[:, 1], 0.0)
    gradient = np.where(exact.all(axis=1), measured[:, 0], curvature)
    column_of = np.zeros(size, int)
    for index, column in enumerate(columns):
        column_of[column] = index
    return Powers(*(own[column_of].swapaxes(0, 1) for own in (curvature, gradient)))


def freeze(
    layout: Layout, powers: Powers, probe: Probe, z: Array, rng: np.random.Generator
) -> tuple[Frozen, bool]:
    """Return the quadratics that touch the terms at `z`, and whether all were concave there."""
    scales, blocks, shared = layout.indices
    gradients = probe(z, np.zeros_like(z))[0]
    crossings = np.zeros((len(gradients), len(shared), len(z)))
    for row, index in enumerate(shared):
        crossings[:, row] = probe(z, np.eye(1, len(z), index)[0])[1]

    def quadratics(rows: Array, own: Array, columns: Array, pull: Array) -> Quadratics:
        linear = gradients[:, own] + pull
        halves = powers.curvature / 2
        grown = halves[:, own[:, 0], None] + halves[:, None, columns]
        return Quadratics(
            np.concatenate([rows, linear[:, :, None]], axis=2),
            np.concatenate([grown, powers.gradient[:, own[:, 0], None]], axis=2),
        )

    parts, concave = [], True
    explained, pull = 0.0, 0.0  # the shared coordinates' precision and linear part, by the blocks
    for own in blocks:
        probed = probe_blocks(lambda direction: probe(z, direction)[1], own, len(z), rng)
        rows, inverse, sound = _made_convex(np.moveaxis(probed, -1, 1))
        concave &= sound
        x, columns = z[own].T, own[:, 0]
        if own is blocks[0]:
            solved = inverse @ crossings[:, :, own].transpose(0, 3, 2, 1)
            coupling = rows @ solved  # (term, group, row, shared)
            explained = np.einsum("tgra,tgrb->tab", coupling, solved, optimize=True)
            pull = np.einsum("tgra,gr->ta", coupling, x)
            rows, columns = np.concatenate([rows, coupling], -1), np.append(columns, shared)
            x = np.hstack([x, np.tile(z[shared], (len(x), 1))])
        own_pull = np.einsum("tgrc,gc->trg", rows, x)
        parts.append(quadratics(np.moveaxis(rows, 1, -1), own, columns, own_pull))

    whole = crossings[:, :, shared]
    left, _, sound = _made_convex(whole - explained, whole)
    rows = left + explained
    pull = (pull + rows @ z[shared])[..., None]
    last = quadratics(rows[..., None], shared[:, None], shared, pull)
    return Frozen(log_scales(layout, z[scales]), parts, last), concave and sound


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
