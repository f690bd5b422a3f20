"""Defaults scaled to the data, so that a fit does not depend on a column's units or origin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.linear import GaussianIntercept
from workbench.models._settings import check_setting, for_exact, needs_data, setting
from workbench.results import Array

WEAK = 2.5  # a default prior's sd, in units of what the data makes plausible
AMPLE_ROWS = 50  # beyond the number of weights
BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Centred:
    """An intercept whose prior is on `centred_intercept`, the output at the inputs `at`.

    The site `intercept` reports the output at zero, in the user's units.
    """

    at: Array
    prior: dist.Distribution


type Intercept = bool | float | dist.Distribution | Centred


class Scale(NamedTuple):
    """Where each column lies, and how far it strays from there. `spread` is always positive."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: Array, *, centred: bool = True) -> "Scale":
        """Measure columns about their means or, if not `centred`, about zero."""
        origin = values[0] if centred else np.zeros_like(values[0])
        blocks = [values[start : start + BLOCK_ROWS] for start in range(0, len(values), BLOCK_ROWS)]
        centre = origin
        if centred:
            centre = origin + sum((block - origin).sum(axis=0) for block in blocks) / len(values)
        spread = np.sqrt(sum(((block - centre) ** 2).sum(axis=0) for block in blocks) / len(values))
        if not np.isfinite(spread).all():
            raise ValueError("The data holds values too large to square in float64; rescale it.")
        return cls(centre, np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0)))


LOGIT = Scale(np.zeros(()), np.ones(()))  # the output scale of a classifier


def check_intercept(model: Any) -> None:
    if isinstance(model.intercept, bool | np.bool_):
        object.__setattr__(model, "intercept", bool(model.intercept))
    elif not isinstance(model.intercept, Centred):
        if model.intercept is None:
            raise ValueError("intercept must be True, False, a number or a distribution, got None.")
        check_setting(model, "intercept")


def is_free(intercept: Intercept) -> bool:
    """Whether the intercept is learnt, so that the data's origin is of no account."""
    return intercept is True or isinstance(intercept, Centred | dist.Distribution)


def default_intercept(intercept: Intercept, inputs: Scale, output: Scale) -> Intercept:
    if intercept is not True:
        return intercept
    prior = dist.Normal(output.centre, WEAK * output.spread, validate_args=False)
    return Centred(inputs.centre, prior)


def output_scale(y: Array, intercept: Intercept) -> Scale:
    """What the weights have to explain: y about its mean, or about a fixed intercept."""
    if isinstance(intercept, float):
        return Scale.of(y - intercept, centred=False)
    return Scale.of(y, centred=is_free(intercept))


def default_noise_sd(output: Scale, spare_rows: float = np.inf) -> dist.Distribution:
    """The noise may be all of sd(y), and few rows cannot outweigh a prior that doubts it."""
    width = WEAK if spare_rows < AMPLE_ROWS else 1.0
    return dist.HalfNormal(width * output.spread, validate_args=False)


def log_uniform(low: Array, high: Array) -> dist.Distribution:
    with jax.enable_x64(True):
        return dist.LogUniform(low, high, validate_args=False)


def weight_prior(sd: Any, correlation: Array | None, size: int) -> dist.Distribution:
    """Inside a story: the Gaussian prior on one vector of weights."""
    if correlation is None:
        return dist.Normal(jnp.zeros(size), sd).to_event(1)
    return dist.MultivariateNormal(jnp.zeros(size), scale_tril=prior_factor(sd, correlation))


def prior_factor(sd: Any, correlation: Array) -> Any:
    """The Cholesky factor of a prior's covariance, from its sds and its correlation's factor."""
    return (correlation.T * sd).T


def linear_output(intercept: Intercept, X: Any, w: Any) -> Any:
    """Inside a story: intercept + X w, with the intercept's sites. `w` is (inputs, ...)."""
    if intercept is True:
        raise needs_data("intercept")
    if isinstance(intercept, Centred):
        level = numpyro.sample("centred_intercept", intercept.prior)
        numpyro.deterministic("intercept", level - intercept.at @ w)
        return level + (X - intercept.at) @ w
    return X @ w if intercept is False else setting("intercept", intercept) + X @ w


def intercept_for_exact(intercept: Intercept) -> Any:
    """Describe the intercept to the exact layer: a GaussianIntercept, a Prior or a number."""
    at, prior = (
        (intercept.at, intercept.prior) if isinstance(intercept, Centred) else (None, intercept)
    )
    if isinstance(prior, dist.Normal):
        return GaussianIntercept(float(prior.loc), float(prior.scale), at)
    return for_exact(0.0 if prior is False else prior)
