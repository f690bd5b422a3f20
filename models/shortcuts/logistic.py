"""Logistic regression's density, arranged to cost one product and one exponential a row."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import Story, vetted
from workbench.models.shortcuts.story_priors import level_in, priors_of
from workbench.results import Array, Tensor

BLOCK = 32  # rows that share one logarithm
CACHED_ROWS = 2048  # rows become columns quickly only while they fit the processor's cache


def signed_columns(X: Array, y: Array, origin: Array) -> Array:
    """Return t (x - origin, 1) as columns, with t = ±1, padded with zeros to whole blocks."""
    columns = np.zeros((X.shape[1] + 1, -(-len(X) // BLOCK) * BLOCK))
    signs = columns[-1, : len(X)] = 2.0 * y - 1
    for start in range(0, len(X), CACHED_ROWS):
        block = slice(start, min(start + CACHED_ROWS, len(X)))
        np.multiply((X[block] - origin).T, signs[block], out=columns[:-1, block])
    return columns


@vetted
@dataclass(frozen=True)
class SignedMargins:
    """Each of the `padding` columns has probability 1/2, which the density gives back."""

    model: Any  # a LogisticRegression of two classes
    flips: bool
    padding: float

    def __call__(self, columns: jax.Array) -> None:
        values = priors_of(self.model, len(columns) - 1)
        w, level = values["w"], level_in(values, self.model.intercept)
        epsilon = values.get("epsilon", self.model.epsilon)
        margins = jnp.append(w, level) @ columns
        if self.flips:
            total = jnp.log(epsilon + (1 - 2 * epsilon) * jax.nn.sigmoid(margins)).sum()
        else:
            total = sum_log_sigmoid(margins)
        numpyro.factor("labels", total + self.padding * np.log(2))


@vetted
@dataclass(frozen=True)
class NonCentredWeights:
    """A story whose correlated weights are sampled as w = L u, where u is a unit Gaussian."""

    story: Story

    def __call__(self, **data: Tensor) -> None:
        def non_centred(name: str, prior: dist.Distribution, _: None) -> tuple[None, jax.Array]:
            factor = prior.scale_tril if prior.event_dim == 1 else prior.scale_tril_row
            u = numpyro.sample("u", dist.Normal().expand(prior.shape()).to_event())
            return None, factor @ u

        with numpyro.handlers.reparam(config={"w": non_centred}):
            self.story(**data)

    def starts(self, rng: np.random.Generator, **_: object) -> list[dict[str, Any]]:
        """A draw from so wide a prior would put every row where the likelihood is flat."""
        return [{"u": 0.0, "centred_intercept": 0.0}]


@jax.custom_jvp
def sum_log_sigmoid(margins: jax.Array) -> jax.Array:
    """A block's product overflows only far from the posterior, where the slow form takes over."""
    quick = -jnp.log(jnp.prod((1 + jnp.exp(-margins)).reshape(BLOCK, -1), axis=0)).sum()
    return jax.lax.cond(
        jnp.isfinite(quick), lambda: quick, lambda: jax.nn.log_sigmoid(margins).sum()
    )


@sum_log_sigmoid.defjvp
def _sum_log_sigmoid_slope(
    margins: tuple[jax.Array], changes: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    return sum_log_sigmoid(*margins), jax.nn.sigmoid(-margins[0]) @ changes[0]
