"""Scatters, and the products, factors and solves of small matrices, written as plain loops.

XLA compiles the sampler's loop as a whole only if it holds no scatter and no call to a library, and
stepping through it costs ten times the arithmetic of a small story. The gradient of `effect[group]`
is a scatter. These take the library's place after derivatives have been taken.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from workbench import compat

MOST_ROWS = 32
MOST_MULTIPLICATIONS = 2**15


def scatter(
    combine: Callable[[jax.Array, jax.Array], jax.Array],
    operand: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    *,
    dimension_numbers: lax.ScatterDimensionNumbers,
    mode: lax.GatherScatterMode,
    **hints: Any,
) -> jax.Array:
    """The gather that mirrors a scatter tells where each update goes."""
    numbers = dimension_numbers
    widths = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    places = lax.gather(
        jnp.arange(operand.size, dtype="uint32").reshape(operand.shape),
        indices,
        lax.GatherDimensionNumbers._make(numbers),
        [1 if axis in dropped else next(widths) for axis in range(operand.ndim)],
        mode="clip" if mode == lax.GatherScatterMode.CLIP else "fill",
        fill_value=operand.size,  # a spare entry, for updates that are out of range
    ).ravel()
    updates = updates.ravel()

    def put(index: jax.Array, flat: jax.Array) -> jax.Array:
        place = _take(places, index, -1)
        value = combine(_take(flat, place, -1), _take(updates, index, -1))
        return lax.dynamic_update_index_in_dim(flat, value, place, 0)

    return _repeat(len(places), put, jnp.pad(operand.ravel(), (0, 1)))[:-1].reshape(operand.shape)


def dot_general(
    a: jax.Array, b: jax.Array, *, dimension_numbers: Any, preferred_element_type: Any, **hints: Any
) -> jax.Array:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers

    def as_matrices(array: jax.Array, batch: Any, summed: Any) -> tuple[jax.Array, list[int]]:
        free = [axis for axis in range(array.ndim) if axis not in (*batch, *summed)]
        shapes = [[array.shape[axis] for axis in axes] for axes in (batch, summed, free)]
        moved = array.transpose(*batch, *summed, *free)
        return moved.reshape(*shapes[0], *map(math.prod, shapes[1:])), shapes[2]

    (a, a_free), (b, b_free) = as_matrices(a, a_batch, a_summed), as_matrices(b, b_batch, b_summed)

    # XLA's loops are quick along the last axis, so it should be the longer one.
    left, right = a.mT, b.mT if b.ndim == 2 and b.shape[0] > b.shape[1] else None

    def fill(index: jax.Array, product: jax.Array) -> jax.Array:
        weights = _take(left, index, -2)
        row = _combination(weights, b) if right is None else right @ weights
        return lax.dynamic_update_index_in_dim(product, row, index, -2)

    empty = jnp.zeros((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype)
    product = _repeat(a.shape[-1], fill, empty).reshape(*a.shape[:-2], *a_free, *b_free)
    return product.astype(preferred_element_type or a.dtype)


def cholesky(matrix: jax.Array) -> jax.Array:
    rows = jnp.arange(matrix.shape[-1])

    def fill(index: jax.Array, upper: jax.Array) -> jax.Array:
        explained = _combination(_take(upper, index, -1), upper)
        row = _take(matrix, index, -1) - explained
        row = jnp.where(rows >= index, row / jnp.sqrt(_take(row, index, -1))[..., None], 0)
        return lax.dynamic_update_index_in_dim(upper, row, index, -2)

    return _repeat(len(rows), fill, jnp.zeros_like(matrix)).mT


def triangular_solve(
    a: jax.Array,
    b: jax.Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> jax.Array:
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    a, b = jnp.tril(a) if lower else jnp.triu(a), b if left_side else b.mT
    size = a.shape[-1]

    def fill(count: jax.Array, x: jax.Array) -> jax.Array:
        index = count if lower else size - 1 - count
        weights = _take(a, index, -2)
        row = _take(b, index, -2) - _combination(weights, x)
        row = row if unit_diagonal else row / _take(weights, index, -1)[..., None]
        return lax.dynamic_update_index_in_dim(x, row, index, -2)

    x = _repeat(size, fill, jnp.zeros_like(b))
    return x if left_side else x.mT


def _repeat(count: int, step: Callable[..., jax.Array], start: jax.Array) -> jax.Array:
    """It stays one kernel even where something else breaks up the loop around it."""
    return compat.as_one_kernel(functools.partial(lax.fori_loop, 0, count, step))(start)


def _take(array: jax.Array, index: jax.Array, axis: int) -> jax.Array:
    return lax.dynamic_index_in_dim(
        array, index, array.ndim + axis, keepdims=False, allow_negative_indices=False
    )


def _combination(weights: jax.Array, rows: jax.Array) -> jax.Array:
    return weights @ rows if rows.ndim == 2 else jnp.sum(weights[..., None] * rows, axis=-2)


def _is_small(matrix: Any, *others: Any, **options: Any) -> bool:
    return bool(0 < matrix.shape[-1] <= MOST_ROWS and matrix.dtype.kind == "f")


def _is_small_product(a: Any, b: Any, *, dimension_numbers: Any, **options: Any) -> bool:
    """XLA writes its own loop for one matrix times one vector."""
    (summed, _), (batch, _) = dimension_numbers
    length, copies = (math.prod(a.shape[axis] for axis in axes) for axes in (summed, batch))
    if length in (a.size, b.size) or not a.size or a.dtype != b.dtype or a.dtype.kind != "f":
        return False
    return bool(a.size * b.size <= MOST_MULTIPLICATIONS * length * copies)


def _has_numbers(operand: Any, indices: Any, updates: Any, **options: Any) -> bool:
    return bool(operand.size and updates.size and jnp.issubdtype(operand.dtype, jnp.number))


def _only_sets(*inputs: Any, update_jaxpr: Any, **options: Any) -> bool:
    """`x.at[i].apply(f)` is the same step as `x.at[i].set(y)`, with a function."""
    return update_jaxpr is None and _has_numbers(*inputs)


LOOPS: compat.Replacements = {
    lax.dot_general_p: (_is_small_product, dot_general),
    lax.linalg.cholesky_p: (_is_small, cholesky),
    lax.linalg.triangular_solve_p: (_is_small, triangular_solve),
    lax.scatter_add_p: (_has_numbers, functools.partial(scatter, jnp.add)),
    lax.scatter_p: (_only_sets, functools.partial(scatter, lambda old, new: new)),
}
