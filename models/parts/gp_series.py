"""A Gaussian process of one input whose kernel has a state space: each formula in linear time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from workbench.models.parts.gp_algebra import Process, log_left_out
from workbench.models.parts.kalman import Filter
from workbench.models.parts.kernel_tree import state_space
from workbench.models.parts.state_space import StateSpace
from workbench.results import Tensor


@dataclass(frozen=True)
class Series(Process):
    """Arguments and results are in the rows' own order. `known_order` saves sorting them."""

    known_order: Tensor | None = None

    @cached_property
    def space(self) -> StateSpace:
        return state_space(self.kernel, self.values)

    @cached_property
    def order(self) -> Tensor:
        return jnp.argsort(self.X[:, 0]) if self.known_order is None else self.known_order

    @cached_property
    def signal(self) -> Tensor:
        return self.prior_variance(self.X[:1])[0]

    def prior(self) -> "SeriesNormal":
        return SeriesNormal(self, self.variances[0])

    def marginal(self) -> "SeriesNormal":
        return SeriesNormal(self, sum(self.variances))

    def draw_clean(self, key: Tensor, y: Tensor) -> Tensor:
        """Draw f given y, by correcting a draw from the prior (Matheron's rule)."""
        clean_key, noise_key = jax.random.split(key)
        f = self.prior().sample(clean_key)
        return f + self.smoothed(y - f - self._noise(noise_key))

    def smoothed(self, residuals: Tensor) -> Tensor:
        """C K⁻¹ residuals, where C has its jitter."""
        return residuals - self.variances[1] * self._solved(residuals)[0]

    def clean_output(self, new_X: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Join what the rows on the left say of the state, N(a, A), to what those on the right
        say, N(b, B). Both count the prior, so together the precision is A⁻¹ + B⁻¹ - I."""
        x, y, rank = self.sort(self.X[:, 0]), self.sort(y), jnp.argsort(new_X[:, 0])
        new, noise = jnp.asarray(new_X)[rank, 0], sum(self.variances)
        before = jnp.searchsorted(x, new)

        def side(space: StateSpace, x: Tensor, y: Tensor, new: Tensor, counts: Tensor) -> Any:
            passing = Filter(space, _gaps(x), self.values["mean"], noise)
            return passing.states(y, counts, abs(new - x[counts - 1]))

        a, A = side(self.space, x, y, new, before)
        from_right = (each[::-1] for each in (x, y, new, len(x) - before))
        b, B = (each[::-1] for each in side(self.space.reversed(), *from_right))
        h, both = jnp.array(self.space.loading), A + B - A @ B
        left, right = (
            jnp.linalg.solve(matrix, (other @ h)[..., None])[..., 0]
            for matrix, other in ((both.mT, B), (both, A))
        )
        mean = self.values["mean"] + jnp.sum(left * a + right * b, axis=1)
        variance = jnp.maximum(jnp.sum(B @ h * right, axis=1), 0) + self.space.white
        return mean[jnp.argsort(rank)], variance[jnp.argsort(rank)]

    def draw_new(self, key: Tensor, new_X: Tensor, y: Tensor) -> Tensor:
        clean_key, noise_key = jax.random.split(key)
        everywhere = Series(self.kernel, self.values, jnp.vstack([self.X, new_X]))
        f, new = jnp.split(everywhere.prior().sample(clean_key), [len(y)])
        mean = self.values["mean"]
        return new + self.clean_output(new_X, y - f - self._noise(noise_key) + mean)[0] - mean

    def weighted_sums(self, runs: Tensor, weights: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if len(weights) > 1:
            return super().weighted_sums(runs, weights, y)
        mean, variance = self.clean_output(runs[:, 0], y)  # one pass for all, not one for each
        return weights * mean, weights**2 * variance

    def leave_one_out(self, y: Tensor) -> Tensor:
        return log_left_out(*self._solved(y - self.values["mean"]))

    def filter(self, mean: Tensor, noise: Tensor) -> Filter:
        return Filter(self.space, _gaps(self.sort(self.X[:, 0])), mean, noise)

    def sort(self, values: Tensor) -> Tensor:
        return jnp.asarray(values)[self.order]

    def unsort(self, values: Tensor) -> Tensor:
        return jnp.zeros_like(values).at[self.order].set(values, unique_indices=True)

    def _whitened(self, across: Tensor, y: Tensor) -> Tensor:
        passing = self.filter(0.0, sum(self.variances))
        rows = jnp.vstack([y - self.values["mean"], across])
        return jax.lax.map(lambda row: passing.whitened(self.sort(row)), rows)

    def _solved(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        pull, precision = self.filter(0.0, sum(self.variances)).solved(self.sort(residuals))
        return self.unsort(pull), self.unsort(precision)

    def _noise(self, key: Tensor) -> Tensor:
        return jnp.sqrt(self.variances[1]) * jax.random.normal(key, (len(self.X),))


class SeriesNormal(dist.Distribution):
    """N(mean, C + noise I) over the rows of a series."""

    support = dist.constraints.real_vector

    def __init__(self, series: Series, noise: Tensor) -> None:
        self.series, self.filter = series, series.filter(series.values["mean"], noise)
        super().__init__(event_shape=(len(series.X),))

    def sample(self, key: Tensor, sample_shape: tuple[int, ...] = ()) -> Tensor:
        def one(white: Tensor) -> Tensor:
            return self.series.unsort(self.filter.coloured(white))

        return jnp.vectorize(one, signature="(n)->(n)")(
            jax.random.normal(key, self.shape(sample_shape))
        )

    def log_prob(self, value: Tensor) -> Tensor:
        def one(values: Tensor) -> Tensor:
            return self.filter.log_density(self.series.sort(values))

        return jnp.vectorize(one, signature="(n)->()")(value)

    @property
    def mean(self) -> Tensor:
        return jnp.full(self.event_shape, self.filter.mean)

    @property
    def variance(self) -> Tensor:
        return jnp.full(self.event_shape, self.series.signal + self.filter.noise)


def _gaps(x: Tensor) -> Tensor:
    return abs(jnp.diff(x, prepend=x[:1]))
