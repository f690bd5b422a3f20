"""The change of variables. NUTS moves the scales t and a vector u, and the rest of the sites are

    x = m(t) + R(t)⁻¹ u,  where N(m, (R'R)⁻¹) approximates the posterior of x given t.

That Gaussian is a sum of quadratics, one for each term of the story, frozen at one point and
rescaled by powers of the scales. A poor one costs speed, and never correctness. The idea is
Kleppe's dynamically rescaled HMC.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from workbench.sampling.hierarchy.layout import Layout
from workbench.sampling.nuts.state import Operand

type PriorPrecisions = Callable[[Operand], Mapping[str, Operand]]  # at a point of the story


class Row(NamedTuple):
    """One row of every group's block of a matrix. The groups are the last axis of each part."""

    own: Sequence[Operand]  # its entries from the diagonal onwards
    coupling: Operand  # those in the columns of the shared coordinates
    linear: Operand  # the right-hand side


class Frozen(NamedTuple):
    """The Gaussian's precision and linear part. Each array is to be summed over its first axis,
    whose entries grow with the scales by the powers in `Layout.exponents`, and then
    as the entries of the correlated priors' precision matrices. In a table, an axis of nodes
    comes before that."""

    log_scales: Operand
    blocks: Sequence[Sequence[Row]]  # only the first set is coupled to the shared coordinates
    shared_precision: Operand
    shared_linear: Operand
    grid: Operand = None  # the evenly spaced values of the tabulated scale


def log_scales(layout: Layout, t: Operand) -> Operand:
    """Up to a constant, for a scale whose lower bound is 0."""
    xp = jnp if isinstance(t, jax.Array) else np
    return xp.where(np.array(layout.bounded), -xp.logaddexp(0, -t), t)


def position(
    layout: Layout, frozen: Frozen, precisions: PriorPrecisions, point: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the story's unconstrained vector at (t, u), and the log Jacobian."""
    t, blocks_u, shared_u = layout.split(point)
    frozen, weights = (
        (frozen, 1.0) if layout.tabulated is None else _near(frozen, t[layout.tabulated])
    )
    rises = log_scales(layout, t) - frozen.log_scales
    growth = weights * jnp.exp(rises @ np.array(layout.exponents).T)
    if layout.correlated:
        # A matrix that read more than t would make the Jacobian wrong, so all else is 0.
        entries = precisions(jnp.zeros_like(point).at[layout.indices[0]].set(t))
        growth = jnp.concatenate([growth, *(entries[name] for name, _ in layout.correlated)])

    def rescaled(parts: jax.Array) -> jax.Array:
        return jnp.tensordot(growth, parts, growth.ndim)

    factors = [_eliminate(jax.tree.map(rescaled, block)) for block in frozen.blocks]
    diagonals = [row.own[0] for factor in factors for row in factor]

    shared = shared_u
    if len(shared_u):
        precision, linear = rescaled(frozen.shared_precision), rescaled(frozen.shared_linear)
        for row in factors[0] if factors else ():
            precision -= row.coupling @ row.coupling.T
            linear -= row.coupling @ row.linear
        lower = jnp.linalg.cholesky(precision, symmetrize_input=False)
        pull = solve_triangular(lower, linear, lower=True)
        shared = solve_triangular(lower, pull + shared_u, lower=True, trans="T")
        diagonals.append(jnp.diag(lower))
    blocks = [_substitute_back(*own, shared) for own in zip(factors, blocks_u, strict=True)]
    log_determinant = sum((jnp.log(each).sum() for each in diagonals), start=jnp.zeros(()))
    return layout.join(t, blocks, shared), -log_determinant


def _near(table: Frozen, value: jax.Array) -> tuple[Frozen, jax.Array]:
    """The three nearest nodes, and the weights of a quadratic B-spline. None is negative, so the
    precision stays positive."""
    grid = table.grid
    place = jnp.clip((value - grid[0]) / (grid[1] - grid[0]), 0.5, len(grid) - 1.5)
    nearest = jnp.clip(jnp.round(place).astype(int), 1, len(grid) - 2)
    off = place - nearest
    weights = jnp.array([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2])
    nodes = jax.tree.map(lambda part: jax.lax.dynamic_slice_in_dim(part, nearest - 1, 3), table)
    return nodes, weights[:, None]


def _eliminate(rows: Sequence[Row]) -> list[Row]:
    """The rows of R, for all groups at once, with the further columns multiplied by R'⁻¹."""
    factor: list[Row] = []
    for row in rows:
        for earlier in factor:
            above = earlier._replace(own=earlier.own[-len(row.own) :])
            row = jax.tree.map(lambda entry, known, by=above.own[0]: entry - by * known, row, above)
        factor.append(jax.tree.map(partial(jnp.multiply, jax.lax.rsqrt(row.own[0])), row))
    return factor


def _substitute_back(factor: list[Row], u: jax.Array, shared: jax.Array) -> jax.Array:
    solved: list[jax.Array] = []
    for row, noise in zip(factor[::-1], list(u)[::-1], strict=True):
        known = sum(entry * x for entry, x in zip(row.own[1:], solved, strict=True))
        if len(row.coupling):
            known += shared @ row.coupling
        solved.insert(0, (row.linear + noise - known) / row.own[0])
    return jnp.stack(solved)
