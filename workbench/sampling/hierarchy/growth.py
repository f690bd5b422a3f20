"""Measure how each term's quadratic grows with the scales, and rebuild the Gaussian from that.

In a centred hierarchy the prior's curvature goes as τ⁻², and in a non-centred one the likelihood's
goes as τ². Measuring the powers serves both, and any mixture of the two. A correlation has no
power, but its prior's quadratic is linear in the entries of a precision matrix.
"""

from typing import NamedTuple

import numpy as np

from workbench.results import Array
from workbench.sampling.hierarchy.coordinates import Frozen, PriorPrecisions, Row, log_scales
from workbench.sampling.hierarchy.layout import Layout, by_column, random_direction
from workbench.sampling.hierarchy.quadratics import Probe, Quadratics, quadratics_at
from workbench.stories.sites import size_of, unflatten

SAME_POWER = 0.05


class Powers(NamedTuple):
    """The powers of the scales by which each entry of each term's quadratic grows."""

    exponents: Array  # those that occur, as (exponent, scale)
    entries: Array  # indices of those, as (term, column, column); the linear part comes last
    column_of: Array  # each coordinate's column of its site
    inexact: list[int]  # the scales that change some curvature, but by no power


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
        exact, measured = np.abs(up - down) < SAME_POWER, np.round(up + down) / 2
    curvature = np.where(exact[:, 1], measured[:, 1], 0.0)
    gradient = np.where(exact.all(axis=1), measured[:, 0], curvature)
    both = (curvature[:, None] + curvature) / 2
    entries = np.moveaxis(np.concatenate([both, gradient[:, None]], axis=1), 2, 0)
    exponents, indices = np.unique(entries.reshape(-1, len(t)), axis=0, return_inverse=True)
    column_of = np.zeros(size, int)
    for index, column in enumerate(columns):
        column_of[column] = index
    inexact = np.flatnonzero(np.any(np.abs(up - down)[:, 1] >= SAME_POWER, axis=(0, 1))).tolist()
    return Powers(exponents, indices.reshape(entries.shape[:-1]), column_of, inexact)


def measure_correlated(
    layout: Layout, probe: Probe, precisions: PriorPrecisions, z: Array, rng: np.random.Generator
) -> list[Quadratics]:
    """For each correlated prior: the quadratic that each entry of its precision multiplies."""
    if not layout.correlated:
        return []
    points = np.tile(z, (max(map(len, precisions(z).values())) + 2, 1))
    points[:, layout.indices[0]] += rng.uniform(-1, 1, (len(points), len(layout.indices[0])))
    measured = [quadratics_at(layout, probe, point, rng)[0] for point in points]
    found = []
    for name, term in layout.correlated:
        solver = np.linalg.pinv([precisions(point)[name] for point in points])
        parts = ([part[term] for part in own] for own in zip(*measured, strict=True))
        found.append([np.tensordot(solver, part, 1) for part in parts])
    return found


def freeze(
    layout: Layout, powers: Powers, correlated: list[Quadratics], quadratics: Quadratics, t: Array
) -> Frozen:
    """Sort the quadratics by how they grow from the scales `t`, instead of by term."""
    _, blocks, shared = layout.indices
    rows = [*(own[:, 0] for own in blocks), shared]
    columns = [np.append(rows[0], shared), *rows[1:]] if blocks else rows
    uncorrelated = np.setdiff1d(range(len(powers.entries)), [i for _, i in layout.correlated])

    def by_growth(index: int) -> Array:
        entries = powers.entries[:, powers.column_of[rows[index]]]
        entries = entries[..., [*powers.column_of[columns[index]], -1]]
        parts = np.zeros((len(powers.exponents), *quadratics[index].shape[1:]))
        for term in uncorrelated:
            parts[entries[term], *np.indices(entries[term].shape)] += quadratics[index][term]
        return np.concatenate([parts, *(own[index] for own in correlated)])

    *sets, last = map(by_growth, range(len(rows)))
    return Frozen(log_scales(layout, t), list(map(_as_rows, sets)), last[..., :-1], last[..., -1])


def _as_rows(block: Array) -> list[Row]:
    """From (exponent, row, column, group)."""
    width = block.shape[1]
    return [
        Row([row[:, column] for column in range(index, width)], row[:, width:-1], row[:, -1])
        for index, row in enumerate(block.swapaxes(0, 1))
    ]
