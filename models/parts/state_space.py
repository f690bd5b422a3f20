"""Kernels of one input as Markov processes: f(x) = h·z(x), with a short state z ~ N(0, I).

Over a gap, the state's mean is multiplied by a matrix I + E, so the kernel is h'(I + E)h. It is E
that is kept, since a small gap's would be rounded away beside I.

Vectors are lists of scalars, and matrices hold only their nonzero entries. XLA runs that several
times faster than small arrays, and can do each step for many draws at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from workbench.results import Tensor

type Vector = list[Tensor]
type Sparse = list[dict[int, Tensor]]  # each row's entries by column, the diagonal among them

FORGOTTEN = 1e3  # after so many decay lengths nothing is left, and powers of more could overflow


class StateSpace(NamedTuple):
    loading: Vector  # h
    change: Callable[[Tensor], Sparse]  # gap -> E
    white: Tensor = 0.0  # variance that each observation has to itself

    def scaled(self, amplitude: Tensor) -> "StateSpace":
        loading = [amplitude * entry for entry in self.loading]
        return StateSpace(loading, self.change, amplitude**2 * self.white)

    def reversed(self) -> "StateSpace":
        """The same process, followed from right to left."""

        def change(gap: Tensor) -> Sparse:
            rows = list(enumerate(self.change(gap)))
            return [{i: row[j] for i, row in rows if j in row} for j, _ in rows]

        return self._replace(change=change)

    def plus(self, other: "StateSpace") -> "StateSpace":
        """The two states side by side."""

        def change(gap: Tensor) -> Sparse:
            shift = len(self.loading)
            later = [{j + shift: entry for j, entry in row.items()} for row in other.change(gap)]
            return self.change(gap) + later

        return StateSpace(self.loading + other.loading, change, self.white + other.white)

    def times(self, other: "StateSpace") -> "StateSpace":
        """The Kronecker product of the states: (I + A) ⊗ (I + B) - I = A ⊗ B + A ⊗ I + I ⊗ B."""
        size = len(other.loading)

        def change(gap: Tensor) -> Sparse:
            first, second = self.change(gap), other.change(gap)
            return [
                {
                    j * size + n: sum([a] * (m == n) + [b] * (i == j), a * b)
                    for j, a in upper.items()
                    for n, b in lower.items()
                }
                for i, upper in enumerate(first)
                for m, lower in enumerate(second)
            ]

        mine, theirs = (sum(entry**2 for entry in each.loading) for each in (self, other))
        white = self.white * (theirs + other.white) + other.white * mine
        return StateSpace([a * b for a in self.loading for b in other.loading], change, white)


WHITE = StateSpace([], lambda gap: [], 1.0)


def matern(states: int, lengthscale: Tensor) -> StateSpace:
    """Of smoothness `states` - 1/2, along the Laguerre functions, where E is triangular."""
    binomials = [(-1) ** k * math.comb(states - 1, k) for k in range(states)]
    rate = math.sqrt(2 * states - 1) / lengthscale

    def change(gap: Tensor) -> Sparse:
        s = jnp.minimum(rate * gap, FORGOTTEN)
        lost = jnp.expm1(-s)
        beside = -2 * s * (1 + lost)
        bands = lost, beside, beside * (1 - s)
        return [{j: bands[j - i] for j in range(i, states)} for i in range(states)]

    return StateSpace([each / math.hypot(*binomials) for each in binomials], change)


def rotation(period: Tensor) -> StateSpace:
    """Of cos(2π gap / period)."""
    rate = math.pi / period

    def change(gap: Tensor) -> Sparse:
        sine, cosine = jnp.sin(rate * gap), jnp.cos(rate * gap)  # of half the angle
        along, across = -2 * sine**2, 2 * sine * cosine
        return [{0: along, 1: -across}, {0: across, 1: along}]

    return StateSpace([1.0, 0.0], change)
