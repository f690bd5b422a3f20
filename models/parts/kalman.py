"""Kalman's filter: the Cholesky factor of K = C + noise I, in one pass over sorted rows.

`gaps` holds each row's distance from the one before it.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from workbench import compat
from workbench.models.parts.state_space import Sparse, StateSpace, Vector
from workbench.results import Tensor

type Triangle = list[Vector]  # a symmetric matrix, by the rows of its lower triangle


class Belief(NamedTuple):
    """The state's distribution, given the rows so far."""

    mean: Vector
    covariance: Triangle

    @classmethod
    def prior(cls, space: StateSpace) -> "Belief":
        size = len(space.loading)
        return cls([0.0] * size, [[0.0] * i + [1.0] for i in range(size)])

    def moved(self, change: Sparse) -> "Belief":
        """Across a gap, what the rows have explained of the prior's covariance fades."""
        explained = [[(i == j) - p for j, p in enumerate(row)] for i, row in enumerate(self[1])]
        faded = _congruent_change(change, explained)
        return Belief(_moved(change, self.mean), jax.tree.map(operator.sub, self[1], faded))

    def forecast(self, space: StateSpace, noise: Tensor) -> "Forecast":
        shared = [_dot(row, space.loading) for row in _square(self.covariance)]
        variance = _dot(shared, space.loading) + (space.white + noise)
        return Forecast(_dot(self.mean, space.loading), variance, shared)

    def told(self, forecast: "Forecast", surprise: Tensor) -> "Belief":
        """Given an observation that exceeded its forecast by `surprise`."""
        precision = 1 / forecast.variance
        gain = [entry * precision for entry in forecast.shared]
        mean = [m + g * surprise for m, g in zip(self.mean, gain, strict=True)]
        rows = zip(self.covariance, gain, strict=True)
        return Belief(
            mean, [[p - g * forecast.shared[j] for j, p in enumerate(row)] for row, g in rows]
        )


class Forecast(NamedTuple):
    """Of the next observation."""

    mean: Tensor
    variance: Tensor
    shared: Vector  # its covariance with the state


class Filter(NamedTuple):
    """Of values whose distribution is N(mean, C + noise I)."""

    space: StateSpace
    gaps: Tensor
    mean: Tensor
    noise: Tensor

    def log_density(self, values: Tensor) -> Tensor:
        def step(carry: tuple[Belief, Tensor], row: Tensor) -> tuple[Any, None]:
            belief, forecast, surprise = self._observe(carry[0], *row)
            term = jnp.log(forecast.variance) + surprise**2 / forecast.variance
            return (belief, carry[1] + term), None

        total = _scan(step, (Belief.prior(self.space), 0.0), (self.gaps, values))[0][1]
        return -(total + len(values) * np.log(2 * np.pi)) / 2

    def coloured(self, white: Tensor) -> Tensor:
        """Turn independent standard normals into a draw of the values."""

        def step(belief: Belief, row: Tensor) -> tuple[Belief, Tensor]:
            belief = belief.moved(self.space.change(row[0]))
            forecast = belief.forecast(self.space, self.noise)
            surprise = jnp.sqrt(forecast.variance) * row[1]
            return belief.told(forecast, surprise), forecast.mean + surprise

        return self.mean + _scan(step, Belief.prior(self.space), (self.gaps, white))[1]

    def whitened(self, values: Tensor) -> Tensor:
        """Undo `coloured`."""
        surprise, variance = self._factored(values)[:, :2].T
        return surprise / jnp.sqrt(variance)

    def solved(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """K⁻¹(values - mean) and the diagonal of K⁻¹, by de Jong's pass back over the rows."""
        h, backwards = self.space.loading, self.space.reversed()

        def step(later: tuple[Vector, Triangle], row: Tensor) -> tuple[Any, Tensor]:
            (slope, curvature), (gap, (surprise, variance, *shared)) = later, row
            gain = [entry / variance for entry in shared]
            bent = [_dot(each, gain) for each in _square(curvature)]
            pull = surprise / variance - _dot(gain, slope)
            precision = 1 / variance + _dot(gain, bent)
            slope = [entry + h[i] * pull for i, entry in enumerate(slope)]
            curvature = [
                [c + h[i] * (h[j] * precision - bent[j]) - bent[i] * h[j] for j, c in enumerate(r)]
                for i, r in enumerate(curvature)
            ]
            change = backwards.change(gap)
            curvature = jax.tree.map(operator.add, curvature, _congruent_change(change, curvature))
            return (_moved(change, slope), curvature), jnp.stack([pull, precision])

        start = jax.tree.map(lambda _: 0.0, tuple(Belief.prior(self.space)))
        found = _scan(step, start, (self.gaps, self._factored(values)), reverse=True)[1]
        return found[:, 0], found[:, 1]

    def states(self, values: Tensor, counts: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
        """The state's mean and covariance given each of the rising `counts` of rows, at a distance
        `beyond` the last of them. Nothing is stored for the rows between."""
        start, unpack = ravel_pytree(Belief.prior(self.space))

        @compat.as_one_kernel
        def absorb(packed: Tensor, gap: Tensor, value: Tensor) -> Tensor:
            return ravel_pytree(self._observe(unpack(packed), gap, value)[0])[0]

        def run(packed: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
            packed = lax.fori_loop(*ends, lambda i, p: absorb(p, self.gaps[i], values[i]), packed)
            return packed, packed

        def arrive(packed: Tensor, gap: Tensor) -> tuple[Tensor, Tensor]:
            mean, covariance = unpack(packed).moved(self.space.change(gap))
            return jnp.array(mean), jnp.array(_square(covariance))

        reached = lax.scan(run, start, (jnp.append(0, counts[:-1]), counts))[1]
        return jax.vmap(arrive)(reached, beyond)

    def _observe(self, belief: Belief, gap: Tensor, value: Tensor) -> tuple[Belief, Forecast, Any]:
        belief = belief.moved(self.space.change(gap))
        forecast = belief.forecast(self.space, self.noise)
        surprise = value - self.mean - forecast.mean
        return belief.told(forecast, surprise), forecast, surprise

    def _factored(self, values: Tensor) -> Tensor:
        """Each row's surprise, its variance, and its covariances with the state."""

        def step(belief: Belief, row: Tensor) -> tuple[Belief, Tensor]:
            belief, forecast, surprise = self._observe(belief, *row)
            return belief, jnp.stack([surprise, forecast.variance, *forecast.shared])

        return _scan(step, Belief.prior(self.space), (self.gaps, values))[1]


def _scan(step: Callable[..., Any], start: Any, rows: Any, reverse: bool = False) -> Any:
    """`lax.scan` with a body of one call, on one vector of state and one of settings. XLA compiles
    such a loop and its gradient whole. It steps through any other, up to fifteen times slower."""
    state, unpack = ravel_pytree(start)

    def on_vector(state: Tensor, row: Any) -> tuple[Tensor, Any]:
        carry, result = step(unpack(state), row)
        return ravel_pytree(carry)[0], result

    closed, captured = jax.closure_convert(on_vector, state, jax.tree.map(lambda r: r[0], rows))
    settings, release = ravel_pytree(captured)

    @compat.as_one_kernel
    @functools.partial(jax.checkpoint, prevent_cse=False)  # a gradient stores only the state
    def body(settings: Tensor, state: Tensor, row: Any) -> Any:
        return closed(state, row, *release(settings))

    state, results = lax.scan(functools.partial(body, settings), state, rows, reverse=reverse)
    return unpack(state), results


def _dot(first: Iterable[Tensor], second: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, map(operator.mul, first, second))


def _row_times(row: dict[int, Tensor], vector: Vector) -> Tensor:
    return _dot(row.values(), (vector[j] for j in row))


def _moved(change: Sparse, vector: Vector) -> Vector:
    return [entry + _row_times(row, vector) for row, entry in zip(change, vector, strict=True)]


def _square(triangle: Triangle) -> list[Vector]:
    return [row + [below[i] for below in triangle[i + 1 :]] for i, row in enumerate(triangle)]


def _congruent_change(change: Sparse, triangle: Triangle) -> Triangle:
    """(I + E) S (I + E)' - S = E S + (S + E S) E'."""
    S = _square(triangle)
    left = [[_row_times(row, column) for column in S] for row in change]
    moved = jax.tree.map(operator.add, S, left)
    return [
        [left[i][j] + _row_times(change[j], moved[i]) for j in range(i + 1)] for i in range(len(S))
    ]
