"""The cases as our own models, with the same priors."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from benchmarks.speed.cases import ALPHA, CENTRES, HIDDEN, PROBES, Case
from workbench import models


def built_in(case: Case) -> tuple[Any, dict[str, Any]] | None:
    """Return the model and its data, if we ship one."""
    data = {key: case.data[key] for key in ("X", "y") if key in case.data}
    match case.family:
        case "regression":
            settings = case.data["prior_sd"], dist.HalfCauchy(2.5), dist.Normal(0, 100)
            if case.raw_inputs is None:
                return models.LinearRegression(*settings), data
            return models.RBFRegression(CENTRES, ALPHA, *settings), data | {"X": case.raw_inputs}
        case "logistic":
            return models.LogisticRegression(2.5, intercept=dist.Normal(0, 2.5)), data
        case "gaussians":
            weights = dist.Dirichlet(np.full(2, 5.0))
            return models.GaussianMixture(weights, dist.Normal(0, 2), dist.HalfNormal(2)), {
                "X": data["y"]
            }
        case "exponentials":
            return models.ExponentialMixture([0.7, 0.3], dist.Gamma(2, 1)), {"X": data["y"]}
        case "gp":
            kernel = models.SquaredExponential(dist.HalfNormal(2), dist.LogNormal(0, 0.5))
            return models.GaussianProcess(kernel, dist.HalfNormal(1), mean=0.0, latent=False), data
        case "sign":
            return models.SignClassifier(0.1, intercept=False), data
        case "mixture_prior":
            return models.MixturePriorRegression(
                [0.5, 0.5], [-1, 1], 0.1, 1.0, intercept=False
            ), data
        case "network":
            noise_sd = dist.HalfNormal(1)
            return models.NeuralNetwork(
                HIDDEN, prior_sd=1.0, noise_sd=noise_sd, standardise=False
            ), data
    return None


def in_common_form(case: Case, draws: dict[str, Any]) -> dict[str, Any]:
    """Give a built-in model's draws the shapes that the other samplers use."""
    if case.family == "network":
        first, last = (v for name, v in draws.items() if name.startswith("w"))
        if first.ndim < last.ndim:
            first, last = last, first
        hidden = np.tanh(case.data["X"][:PROBES] @ first[..., :-1, :] + first[..., -1:, :])
        return draws | {"outputs": (hidden @ last[..., :-1, None])[..., 0] + last[..., -1:]}
    return draws | {name: draws[name][..., 0] for name in ("rate", "mean", "sd") if name in draws}
