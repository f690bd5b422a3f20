"""A network with a Gaussian output, in coordinates that free its last layer from the others."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.scipy.linalg import solve_triangular

from workbench.models import _layers as layers
from workbench.models._settings import setting

MOST_UNITS = 32  # in the last hidden layer; the cost grows with their square
FEW_PRODUCTS = 10_000


@dataclass(frozen=True)
class FreedOutputLayer:
    """The last layer is written as a shift and a stretch of `u`, which is then a unit Gaussian.

    Any move of a hidden weight needs a matching move of the last layer, so the posterior is a thin
    curved ridge. Here that move is made for NUTS, whose trajectories become ten times shorter.
    """

    model: Any

    def __call__(self, X: Any, y: Any) -> None:
        model, units = self.model, self.model.units(X.shape[1])
        h, prior = model.tell_hidden(X)
        noise_sd = setting("noise_sd", model.noise_sd)
        size, prior_sd = h.shape[1] + 1, prior.scale
        features = jnp.vstack([h.T, jnp.ones(len(h))]) * (units.output_spread * prior_sd)
        rows = jnp.vstack([features, y - units.output_centre])

        # The factor's last column holds the weights' shift, and then the length of the residuals.
        factor = _upper_factor(_products(rows) / noise_sd**2 + jnp.eye(size + 1))
        lengths = jnp.diag(factor)
        log_scales = jnp.log(lengths[:-1]).sum() + len(y) * jnp.log(np.sqrt(2 * np.pi) * noise_sd)
        numpyro.factor("y", (1 - lengths[-1] ** 2) / 2 - log_scales)

        u = numpyro.sample("u", dist.Normal().expand([size]).to_event())
        standard = solve_triangular(factor[:-1, :-1], factor[:-1, -1] + u)
        numpyro.deterministic("w", prior_sd * standard)
        layers.record_outputs(units.output_centre + standard @ features)


# A call to a matrix library would keep a small network's trajectory from being compiled whole.


def _products(rows: Any) -> Any:
    if len(rows) * rows.size > FEW_PRODUCTS:
        return rows @ rows.T
    return jnp.sum(rows[:, None] * rows, axis=-1)


def _upper_factor(matrix: Any) -> Any:
    """Cholesky's factor."""

    def eliminate(rest: Any, index: Any) -> tuple[Any, Any]:
        row = rest[index] * lax.rsqrt(rest[index, index])
        return rest - jnp.outer(row, row), row

    return lax.scan(eliminate, matrix, jnp.arange(len(matrix)))[1]
