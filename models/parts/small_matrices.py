"""The matrices inside a long loop, in the form that XLA runs soonest.

The smallest are NumPy arrays whose entries are traced scalars. That is quicker than JAX's own
arrays, above all for many draws at once, but for larger ones it would take minutes to compile. Both
kinds add, multiply and broadcast alike, so long as a scalar is held as a 1 × 1 matrix.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench.results import Tensor

MOST_UNROLLED = 3
ZERO = np.float64(0)  # an entry that is this very object is left out of products


class Matrices(NamedTuple):
    size: int  # of the square ones

    def of(self, entries: Tensor, columns: int = 1) -> Tensor:
        """From a JAX vector or a list of scalars, row after row."""
        if self.size > MOST_UNROLLED:
            return jnp.array(entries).reshape(-1, columns)
        return np.fromiter(entries, object).reshape(-1, columns)

    def packed(self, *blocks: Tensor) -> Tensor:
        """The blocks side by side, and then row after row as a JAX vector."""
        if self.size > MOST_UNROLLED:
            return jnp.hstack(blocks).ravel()
        return jnp.array(list(np.hstack(blocks).flat))

    def stored(self, symmetric: Tensor, column: Tensor) -> Tensor:
        """As a JAX vector. Of scalars it keeps one triangle, so the other is never computed."""
        if self.size > MOST_UNROLLED:
            return self.packed(symmetric, column)
        return self.packed(symmetric[np.tril_indices(self.size)], column[:, 0])

    def restored(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        if self.size > MOST_UNROLLED:
            both = self.of(vector, self.size + 1)
            return both[:, :-1], both[:, -1:]
        entries, (i, j) = self.of(vector), np.sort(np.indices((self.size,) * 2), axis=0)
        return entries[j * (j + 1) // 2 + i, 0], entries[-self.size :]

    def symmetric(self, matrix: Tensor) -> Tensor:
        """A matrix that is so already, with the work on scalars halved."""
        if self.size > MOST_UNROLLED:
            return matrix
        return np.where(np.tri(self.size), matrix, matrix.T)

    def times(self, first: Tensor, second: Tensor) -> Tensor:
        """The product. A call to a library would break up the loop."""
        if self.size > MOST_UNROLLED:
            return _product(first, second)
        sums = (
            _total(
                a * b for a, b in zip(row, column, strict=True) if ZERO is not a and ZERO is not b
            )
            for row in first
            for column in second.T
        )
        return self.of(sums, second.shape[1])


@jax.custom_jvp
def _product(first: Tensor, second: Tensor) -> Tensor:
    """Term by term, since over many draws XLA would hand a sum to a library."""
    return _total(first[:, k : k + 1] * second[k : k + 1] for k in range(len(second)))


@_product.defjvp
def _product_slope(
    given: tuple[Tensor, Tensor], changes: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """As sums, since the terms' gradients would take minutes to compile."""

    def summed(first: Tensor, second: Tensor) -> Tensor:
        return jnp.sum(first[:, :, None] * second, axis=1)

    return summed(*given), summed(changes[0], given[1]) + summed(given[0], changes[1])


def _total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)
