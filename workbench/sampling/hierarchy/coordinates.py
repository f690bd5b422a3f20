"""The change of variables. NUTS moves the scales t and a vector u, and the rest of the sites are

    x = m(t) + R(t)⁻¹ u,  where N(m, (R'R)⁻¹) approximates the posterior of x given t.

That Gaussian is a sum of quadratics, one for each term of the story, frozen at one point and
rescaled by powers of the scales. A poor one costs speed, and never correctness. The idea is
Kleppe's dynamically rescaled HMC.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench.sampling.hierarchy.layout import Layout

RIDGE = 1e-13  # keeps rounding from making a precision indefinite
UNROLLED = 5  # a LAPACK call costs more than eliminating this many rows

type Operand = Any  # a NumPy array on its way in, and a JAX array inside the loop


class Quadratics(NamedTuple):
    """Some rows of each term's precision matrix, and then its linear part as a last column."""

    rows: Operand  # (term, row, column, group)
    powers: Operand  # (term, row, column, scale)

    def at(self, log_ratios: jax.Array) -> jax.Array:
        """Their sum, where the scales have grown by these logs since they were frozen."""
        factors = jnp.exp(jnp.sum(self.powers * log_ratios, axis=-1))[..., None]
        return sum(factors[term] * self.rows[term] for term in range(len(factors)))


class Frozen(NamedTuple):
    log_scales: Operand
    blocks: Sequence[Quadratics]  # the first also has a column for each shared coordinate
    shared: Quadratics  # as one group


def log_scales(layout: Layout, t: Operand) -> Operand:
    """Up to a constant, for a scale whose lower bound is 0."""
    xp = jnp if isinstance(t, jax.Array) else np
    return xp.where(np.array(layout.bounded), -xp.logaddexp(0, -t), t)


def position(layout: Layout, frozen: Frozen, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the story's unconstrained vector at (t, u), and the log Jacobian."""
    t, blocks_u, shared_u = layout.split(point)
    log_ratios = log_scales(layout, t) - frozen.log_scales
    factors = [_eliminate(block.at(log_ratios)) for block in frozen.blocks]
    diagonals = [row[index] for factor in factors for index, row in enumerate(factor)]

    shared = shared_u
    if len(shared_u):
        precision = _ridged(frozen.shared.at(log_ratios))[..., 0]
        for row in factors[0] if factors else ():
            precision -= _inner_products(row[len(factors[0]) :])[:-1]
        shared, diagonal = _solve_shared(precision, shared_u)
        diagonals.append(diagonal)
    blocks = [
        _substitute_back(factor, u, shared if index == 0 else ())
        for index, (factor, u) in enumerate(zip(factors, blocks_u, strict=True))
    ]
    return layout.join(t, blocks, shared), -sum(jnp.log(each).sum() for each in diagonals)


def _ridged(rows: jax.Array) -> jax.Array:
    return rows * (1 + RIDGE * np.eye(*rows.shape[:2]))[..., None]


def _eliminate(rows: jax.Array) -> list[jax.Array]:
    """The rows of R, for all groups at once, with the further columns multiplied by R'⁻¹."""
    factor: list[jax.Array] = []
    for index, row in enumerate(_ridged(rows)):
        row -= sum(earlier[index] * earlier for earlier in factor)
        factor.append(row * jax.lax.rsqrt(row[index]))
    return factor


def _substitute_back(factor: list[jax.Array], u: jax.Array, shared: Operand) -> jax.Array:
    solved: dict[int, jax.Array] = {}
    for index, row in reversed(list(enumerate(factor))):
        known = sum(row[later] * x for later, x in solved.items())
        if len(shared):
            known += jnp.sum(row[len(factor) : -1] * shared[:, None], axis=0)
        solved[index] = (row[-1] + u[index] - known) / row[index]
    return jnp.stack([solved[index] for index in range(len(factor))])


def _inner_products(rows: jax.Array) -> jax.Array:
    return jnp.sum(rows[:, None] * rows, axis=-1) if len(rows) <= UNROLLED else rows @ rows.T


def _solve_shared(precision: jax.Array, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the shared coordinates, and the diagonal of their R."""
    if len(u) <= UNROLLED:
        factor = _eliminate(precision[..., None])
        return _substitute_back(factor, u[:, None], ())[:, 0], jnp.diag(jnp.stack(factor)[..., 0])
    lower = jnp.linalg.cholesky(precision[:, :-1], symmetrize_input=False)
    pull = jax.scipy.linalg.solve_triangular(lower, precision[:, -1], lower=True)
    shared = jax.scipy.linalg.solve_triangular(lower, pull + u, lower=True, trans="T")
    return shared, jnp.diag(lower)
