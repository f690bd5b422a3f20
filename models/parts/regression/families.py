"""The families of `Regression`: each turns the linear predictor η into a distribution of y."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist

from workbench.models.parts.regression import likelihoods


class Family(NamedTuple):
    """`distribution` takes η, and then the values of `parameters`: sites, or the trials."""

    outcome: Literal["number", "positive", "count", "successes", "label"]
    distribution: Callable[..., dist.Distribution]
    parameters: tuple[str, ...]
    latex: str
    can_be_censored: bool = False


FAMILIES = {
    "normal": Family(
        "number", dist.Normal, ("noise_sd",), r"\mathcal{N}(\eta_i, \sigma^2)", can_be_censored=True
    ),
    "student-t": Family(
        "number",
        lambda eta, noise_sd, df: dist.StudentT(df, eta, noise_sd),
        ("noise_sd", "df"),
        r"\mathrm{StudentT}(\nu, \eta_i, \sigma)",
    ),
    "lognormal": Family(
        "positive",
        dist.LogNormal,
        ("noise_sd",),
        r"\mathrm{LogNormal}(\eta_i, \sigma^2)",
        can_be_censored=True,
    ),
    "gamma": Family(
        "positive",
        lambda eta, shape: dist.Gamma(shape, shape * jnp.exp(-eta)),
        ("shape",),
        r"\mathrm{Gamma}(\mathrm{shape} = k, \mathrm{mean} = e^{\eta_i})",
    ),
    "weibull": Family(
        "positive",
        lambda eta, shape: dist.Weibull(jnp.exp(eta), shape),
        ("shape",),
        r"\mathrm{Weibull}(\mathrm{shape} = k, \mathrm{scale} = e^{\eta_i})",
        can_be_censored=True,
    ),
    "bernoulli": Family(
        "label", likelihoods.Bernoulli, (), r"\mathrm{Bernoulli}(\mathrm{logistic}(\eta_i))"
    ),
    "binomial": Family(
        "successes",
        likelihoods.Binomial,
        ("trials",),
        r"\mathrm{Binomial}(n_i, \mathrm{logistic}(\eta_i))",
    ),
    "poisson": Family("count", likelihoods.Poisson, (), r"\mathrm{Poisson}(e^{\eta_i})"),
    "negative-binomial": Family(
        "count",
        likelihoods.NegativeBinomial,
        ("concentration",),
        r"\mathrm{NegativeBinomial}(\mathrm{mean} = e^{\eta_i}, \phi)",
    ),
    "ordinal": Family(
        "label", likelihoods.OrderedLogistic, ("cutpoints",), r"\mathrm{OrderedLogistic}(\eta_i, c)"
    ),
}
