"""Weights that are Gaussian given the rest, in coordinates in which they are standard normal.

In units of their prior and of the noise, a ~ N(0, I) and targets ~ N(design a, I). As the noise or
the prior's scale shrinks, so does the room left to a: a funnel, which biases NUTS. Writing a as its
conditional mean plus its conditional spread times u removes it. This is non-centring.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.scipy.linalg import solve_triangular

from workbench.results import Tensor

FEW_WEIGHTS, FEW_PRODUCTS = 34, 10_000


def along_axes(lengths: Tensor, targets: Tensor) -> tuple[jax.Array, jax.Array]:
    """The mean and sd of a, for a diagonal design. A fixed design is diagonalised once."""
    sd = lax.rsqrt(1 + lengths**2)
    return lengths * sd**2 * targets, sd


class GaussianBlock(NamedTuple):
    """For a design that moves: the upper Cholesky factor of I + A'A, where A = [design, targets].

    Its last column holds the whitened mean, and then the length of the residuals.
    """

    factor: jax.Array

    @classmethod
    def of(cls, features: Tensor, targets: Tensor, noise_sd: Tensor) -> Self:
        """`features` is (weights, rows), in units of the weights' prior."""
        rows = jnp.vstack([features, targets])
        return cls(_upper_cholesky(_gram(rows) / noise_sd**2 + jnp.eye(len(rows))))

    def observe(self, name: str, rows: int, noise_sd: Tensor) -> jax.Array:
        """Inside a story: add the marginal likelihood, and return a, sampled through a site `u`."""
        lengths = jnp.diag(self.factor)
        log_scales = jnp.log(lengths[:-1]).sum() + rows * jnp.log(np.sqrt(2 * np.pi) * noise_sd)
        numpyro.factor(name, (1 - lengths[-1] ** 2) / 2 - log_scales)
        u = numpyro.sample("u", dist.Normal().expand([len(lengths) - 1]).to_event())
        return solve_triangular(self.factor[:-1, :-1], self.factor[:-1, -1] + u)


# A call to a matrix library would keep a small model's trajectory from being compiled whole.


def _gram(rows: jax.Array) -> jax.Array:
    if len(rows) * rows.size > FEW_PRODUCTS:
        return rows @ rows.T
    return jnp.sum(rows[:, None] * rows, axis=-1)


def _upper_cholesky(matrix: jax.Array) -> jax.Array:
    def eliminate(rest: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        row = rest[index] * lax.rsqrt(rest[index, index])
        return rest - jnp.outer(row, row), row

    if len(matrix) > FEW_WEIGHTS:
        return jnp.linalg.cholesky(matrix).T
    return lax.scan(eliminate, matrix, jnp.arange(len(matrix)))[1]
