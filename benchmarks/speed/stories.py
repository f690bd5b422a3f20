"""The cases as plain NumPyro functions, for stock NumPyro and for our engine alone."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import deterministic, factor, plate, sample

from benchmarks.speed.cases import HIDDEN, PROBES


def regression(X: Any, y: Any, prior_sd: float) -> None:
    w = sample("w", dist.Normal(0, prior_sd).expand([X.shape[1]]))
    intercept = sample("intercept", dist.Normal(0, 100))
    sample("y", dist.Normal(intercept + X @ w, sample("noise_sd", dist.HalfCauchy(2.5))), obs=y)


def logistic(X: Any, y: Any) -> None:
    w = sample("w", dist.Normal(0, 2.5).expand([X.shape[1]]))
    sample("y", dist.Bernoulli(logits=sample("intercept", dist.Normal(0, 2.5)) + X @ w), obs=y)


def gaussians(y: Any) -> None:
    mean = sample("mean", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    factor("mean_prior", dist.Normal(0, 2).log_prob(mean).sum())
    parts = dist.Normal(mean, sample("sd", dist.HalfNormal(2).expand([2])))
    choice = dist.Categorical(sample("weights", dist.Dirichlet(jnp.full(2, 5.0))))
    sample("y", dist.MixtureSameFamily(choice, parts), obs=y)


def exponentials(y: Any) -> None:
    parts = dist.Exponential(sample("rate", dist.Gamma(2, 1).expand([2])))
    sample("y", dist.MixtureSameFamily(dist.Categorical(jnp.array([0.7, 0.3])), parts), obs=y)


def gp(X: Any, y: Any) -> None:
    amplitude = sample("amplitude", dist.HalfNormal(2))
    lengthscale = sample("lengthscale", dist.LogNormal(0, 0.5))
    K = amplitude**2 * jnp.exp(-(((X - X.T) / lengthscale) ** 2) / 2)
    K += sample("noise_sd", dist.HalfNormal(1)) ** 2 * jnp.eye(len(y))
    sample("y", dist.MultivariateNormal(jnp.zeros(len(y)), K), obs=y)


def schools(y: Any, sigma: Any) -> None:
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    with plate("school", len(y)):
        theta = deterministic("theta", mu + tau * sample("z", dist.Normal()))
        sample("y", dist.Normal(theta, sigma), obs=y)


def sign(X: Any, y: Any) -> None:
    v = sample("v", dist.Normal().expand([X.shape[1]]))
    deterministic("w", v / jnp.linalg.norm(v))
    sample("y", dist.Bernoulli(jnp.where(X @ v > 0, 0.9, 0.1)), obs=y)


def mixture_prior(X: Any, y: Any) -> None:
    prior = dist.MixtureSameFamily(
        dist.Categorical(jnp.full(2, 0.5)), dist.Normal(jnp.array([-1, 1]), 0.1)
    )
    sample("y", dist.Normal(X @ sample("w", prior.expand([X.shape[1]])), 1), obs=y)


def network(X: Any, y: Any) -> None:
    first = sample("first", dist.Normal().expand([X.shape[1] + 1, HIDDEN]))
    last = sample("last", dist.Normal().expand([HIDDEN + 1]))
    outputs = jnp.tanh(X @ first[:-1] + first[-1]) @ last[:-1] + last[-1]
    deterministic("outputs", outputs[:PROBES])
    sample("y", dist.Normal(outputs, sample("noise_sd", dist.HalfNormal(1))), obs=y)
