"""Pieces of any story with a linear part: the intercept, and a Gaussian prior on the weights."""

from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.models.parts.settings import InRange, Setting, is_learnt, needs_data, setting
from workbench.results import Array

MOST_WEIGHTS = 2000


@vetted
@dataclass(frozen=True)
class Centred:
    """An intercept whose prior is on `centred_intercept`, the output at the inputs `at`.

    The site `intercept` reports the output at zero, in the user's units.
    """

    at: Array
    prior: dist.Distribution


def read_intercept(name: str, value: Any) -> Any:
    if value is None:
        raise ValueError(f"{name} must be True, False, a number or a distribution, got None.")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return value if isinstance(value, Centred) else InRange()(name, value)


Intercept = Annotated[bool | float | dist.Distribution | Centred, read_intercept]


class LinearSettings(Protocol):
    """The settings of a regression that is linear in its weights."""

    @property
    def prior_sd(self) -> Setting: ...
    @property
    def prior_correlation(self) -> Array | None: ...
    @property
    def prior_cov(self) -> Array | None: ...
    @property
    def noise_sd(self) -> Setting: ...
    @property
    def intercept(self) -> Intercept: ...


def is_free(intercept: Intercept) -> bool:
    """Whether the intercept is learnt, so that the data's origin is of no account."""
    return intercept is True or isinstance(intercept, Centred | dist.Distribution)


def weight_prior(
    size: int, sd: Any, correlation: Array | None, covariance: Array | None = None
) -> dist.Distribution:
    """N(0, C) for one vector of weights. C is given, or by sds and a correlation's factor."""
    zeros = jnp.zeros(size)
    if covariance is not None:
        return dist.MultivariateNormal(zeros, covariance)
    if correlation is None:
        return dist.Normal(zeros, sd).to_event(1)
    return dist.MultivariateNormal(zeros, scale_tril=prior_factor(sd, correlation))


def prior_factor(sd: Any, correlation: Array) -> Array:
    """The Cholesky factor of a prior's covariance, from its sds and its correlation's factor."""
    return (correlation.T * sd).T


def linear_output(intercept: Intercept, X: Array | jax.Array, w: jax.Array) -> jax.Array:
    """Inside a story: intercept + X w. If w has several columns, each has an intercept."""

    def one_each(prior: Any) -> Any:
        return prior.expand(w.shape[1:]).to_event(1) if is_learnt(prior) and w.ndim > 1 else prior

    if intercept is True:
        raise needs_data("intercept")
    if isinstance(intercept, Centred):
        level = numpyro.sample("centred_intercept", one_each(intercept.prior))
        numpyro.deterministic("intercept", level - intercept.at @ w)
        return level + (X - intercept.at) @ w
    return jnp.matmul(X, w) + (
        0.0 if intercept is False else setting("intercept", one_each(intercept))
    )
