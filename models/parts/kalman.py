"""Kalman's filter: the Cholesky factor of K = C + noise I, in one pass over sorted rows.

`gaps` holds each row's distance from the one before it.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from workbench import compat
from workbench.models.parts.small_matrices import ZERO, Matrices
from workbench.models.parts.state_space import StateSpace
from workbench.results import Tensor


class Step(NamedTuple):
    """What one row does. A belief is the state's covariance and mean, stored as one vector."""

    belief: Tensor
    surprise: Tensor  # the value less its forecast
    variance: Tensor  # of that
    shared: Tensor  # its covariance with the state


@dataclass(frozen=True)
class Filter:
    """Of values whose distribution is N(mean, C + noise I)."""

    space: StateSpace
    gaps: Tensor
    mean: Tensor
    noise: Tensor

    def log_density(self, values: Tensor) -> Tensor:
        def step(carry: tuple[Tensor, Tensor], row: Tensor) -> tuple[Any, None]:
            belief, surprise, variance, _ = self._observe(carry[0], *row)
            return (belief, carry[1] + jnp.log(variance) + surprise**2 / variance), None

        total = _scan(step, (self._prior, 0.0), (self.gaps, values))[0][1]
        return -(total + len(values) * np.log(2 * np.pi)) / 2

    def coloured(self, white: Tensor) -> Tensor:
        """Turn independent standard normals into a draw of the values."""

        def step(belief: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            gap, score = row
            at_zero = self._observe(belief, gap, 0.0)
            value = jnp.sqrt(at_zero.variance) * score - at_zero.surprise
            return self._observe(belief, gap, value).belief, value

        return _scan(step, self._prior, (self.gaps, white))[1]

    def whitened(self, values: Tensor) -> Tensor:
        """Undo `coloured`."""
        surprise, variance = self._factored(values)[:, :2].T
        return surprise / jnp.sqrt(variance)

    def solved(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """K⁻¹(values - mean) and the diagonal of K⁻¹, by de Jong's pass back over the rows.

        It carries the later rows' log density as a quadratic in the state's forecast.
        """
        small, h = self._small, self._loading

        def step(later: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            (curvature, slope), factor = small.restored(later), small.of(row[1])
            surprise, variance, gain = factor[:1], factor[1:2], factor[2:] / factor[1:2]
            bent = small.times(curvature, gain)
            pull = surprise / variance - small.times(gain.T, slope)
            precision = 1 / variance + small.times(gain.T, bent)
            slope = slope + h * pull
            curvature = small.symmetric(curvature + h * (h * precision - bent).T - bent * h.T)
            E = self._change(row[0]).T
            earlier = (
                curvature + self._congruent_change(E, curvature),
                slope + small.times(E, slope),
            )
            return small.stored(*earlier), small.packed(pull, precision)

        found = _scan(step, 0 * self._prior, (self.gaps, self._factored(values)), reverse=True)[1]
        return found[:, 0], found[:, 1]

    def states(self, values: Tensor, counts: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
        """The state's mean and covariance given each of the rising `counts` of rows, at a distance
        `beyond` the last of them. Nothing is stored for the rows between."""
        absorb = compat.as_one_kernel(lambda *given: self._observe(*given).belief)

        def run(belief: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            start, end, gap = row
            belief = lax.fori_loop(
                start, end, lambda i, b: absorb(b, self.gaps[i], values[i]), belief
            )
            return belief, self._small.packed(*self._moved(belief, gap))

        beliefs = lax.scan(run, self._prior, (jnp.append(0, counts[:-1]), counts, beyond))[1]
        beliefs = beliefs.reshape(len(counts), self._small.size, -1)
        return beliefs[..., -1], beliefs[..., :-1]

    def _factored(self, values: Tensor) -> Tensor:
        """Each row's surprise, its variance, and its covariances with the state."""

        def step(belief: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            belief, *rest = self._observe(belief, *row)
            return belief, ravel_pytree(rest)[0]

        return _scan(step, self._prior, (self.gaps, values))[1]

    def _observe(self, belief: Tensor, gap: Tensor, value: Tensor) -> Step:
        small, h, (covariance, mean) = self._small, self._loading, self._moved(belief, gap)
        shared = small.times(covariance, h)
        variance = small.times(h.T, shared)[0, 0] + (self.space.white + self.noise)
        surprise = value - self.mean - small.times(h.T, mean)[0, 0]
        gain = shared * small.of([1 / variance])
        told = covariance - gain * shared.T, mean + gain * small.of([surprise])
        return Step(small.stored(*told), surprise, variance, small.packed(shared))

    def _moved(self, belief: Tensor, gap: Tensor) -> tuple[Tensor, Tensor]:
        """Across a gap, what the rows have explained of the prior's covariance fades."""
        small, E = self._small, self._change(gap)
        covariance, mean = small.restored(belief)
        explained = np.eye(len(mean)) - covariance
        return covariance - self._congruent_change(E, explained), mean + small.times(E, mean)

    def _congruent_change(self, E: Tensor, S: Tensor) -> Tensor:
        """(I + E) S (I + E)' - S."""
        small = self._small
        left = small.times(E, S)
        return small.symmetric(left + small.times(S + left, E.T))

    def _change(self, gap: Tensor) -> Tensor:
        rows, size = self.space.change(gap), self._small.size
        return self._small.of([row.get(j, ZERO) for row in rows for j in range(size)], size)

    @property
    def _small(self) -> Matrices:
        return Matrices(len(self.space.loading))

    @property
    def _loading(self) -> Tensor:
        return self._small.of(self.space.loading)

    @property
    def _prior(self) -> Tensor:
        size = self._small.size
        return self._small.stored(np.eye(size), np.zeros((size, 1)))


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
