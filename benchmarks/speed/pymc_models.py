"""The cases in PyMC, which nutpie compiles."""

from typing import Any

import numpy as np
import pymc as pm

from benchmarks.speed.cases import HIDDEN, PROBES


def regression(X: Any, y: Any, prior_sd: float) -> None:
    mean = pm.Normal("intercept", 0, 100) + X @ pm.Normal("w", 0, prior_sd, shape=X.shape[1])
    pm.Normal("y", mean, pm.HalfCauchy("noise_sd", 2.5), observed=y)


def logistic(X: Any, y: Any) -> None:
    logits = pm.Normal("intercept", 0, 2.5) + X @ pm.Normal("w", 0, 2.5, shape=X.shape[1])
    pm.Bernoulli("y", logit_p=logits, observed=y)


def gaussians(y: Any) -> None:
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    weights, sd = pm.Dirichlet("weights", np.full(2, 5.0)), pm.HalfNormal("sd", 2, shape=2)
    pm.NormalMixture("y", weights, mean, sd, observed=y)


def exponentials(y: Any) -> None:
    pm.Mixture("y", [0.7, 0.3], pm.Exponential.dist(pm.Gamma("rate", 2, 1, shape=2)), observed=y)


def gp(X: Any, y: Any) -> None:
    shape = pm.gp.cov.ExpQuad(1, ls=pm.LogNormal("lengthscale", 0, 0.5))
    process = pm.gp.Marginal(cov_func=pm.HalfNormal("amplitude", 2) ** 2 * shape)
    process.marginal_likelihood("y", X, y, sigma=pm.HalfNormal("noise_sd", 1))


def schools(y: Any, sigma: Any) -> None:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=len(y))
    pm.Normal("y", pm.Deterministic("theta", theta), sigma, observed=y)


def sign(X: Any, y: Any) -> None:
    v = pm.Normal("v", shape=X.shape[1])
    pm.Deterministic("w", v / pm.math.sqrt(v @ v))
    pm.Bernoulli("y", pm.math.where(X @ v > 0, 0.9, 0.1), observed=y)


def mixture_prior(X: Any, y: Any) -> None:
    w = pm.NormalMixture("w", [0.5, 0.5], np.array([-1.0, 1.0]), 0.1, shape=X.shape[1])
    pm.Normal("y", X @ w, 1, observed=y)


def network(X: Any, y: Any) -> None:
    first, last = (
        pm.Normal("first", shape=(X.shape[1] + 1, HIDDEN)),
        pm.Normal("last", shape=HIDDEN + 1),
    )
    outputs = pm.math.tanh(X @ first[:-1] + first[-1]) @ last[:-1] + last[-1]
    pm.Deterministic("outputs", outputs[:PROBES])
    pm.Normal("y", outputs, pm.HalfNormal("noise_sd", 1), observed=y)
