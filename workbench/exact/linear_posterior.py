"""Linear regression's whole answer: a Gaussian at each value of the settings, mixed over them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from workbench.exact.linear import GaussianIntercept, Problem
from workbench.exact.linear_spectrum import WideProblem
from workbench.exact.mixture import Gaussians, blocks, gaussian_given_settings, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, NoReference, Prediction, Values

FEW_WEIGHTS = 100  # with more, a QR for each value of the settings takes too long
LEAST_KEPT, NEGLIGIBLE = 1e-11, 1e-3  # 1 - leverage; and the posterior mass that may have less


def linear_posterior(
    X: Array,
    y: Array,
    features: Callable[[Any], Array],
    *,
    prior_factor: Array,
    prior_sd: float | Prior,
    noise_sd: float | Prior,
    intercept: float | Prior | GaussianIntercept,
) -> Posterior:
    """The posterior of y = intercept + features(X) w + noise, with w ~ N(0, prior_sd² L L').

    L is `prior_factor`, lower triangular. Settings given as a Prior are integrated numerically.
    """
    given = {"prior_sd": prior_sd, "noise_sd": noise_sd}
    gaussian = intercept if isinstance(intercept, GaussianIntercept) else None
    settings: dict[str, Any] = given | {"intercept": 0.0 if gaussian else intercept}
    kind = Problem if len(prior_factor) <= FEW_WEIGHTS else WideProblem
    problem = kind(X, y, features, prior_factor, gaussian, settings)
    learnt = {name: value for name, value in settings.items() if isinstance(value, Prior)}
    nodes = integrate_settings(learnt, problem.log_evidence, problem.flops)
    weights = nodes.weights / nodes.weights.sum()

    def conditional(block: Array) -> Gaussians:
        return problem.gaussians(nodes.at(block))

    def log_density(values: Values) -> float:
        point = np.concatenate([np.ravel(values[name]) for name in problem.sampled])
        setting = {name: np.reshape(values[name], 1) for name in learnt}
        return problem.log_density(setting, point) + nodes.log_density(values)

    def at_rows(rows: Array) -> tuple[Array, Array, Array]:
        """The clean output's mean and variance, and the noise variance, at each node and row."""
        moments, found = problem.moments_at(problem.design(rows)), []
        held = problem.held + min(problem.size, FEW_WEIGHTS) * len(rows)
        for block in blocks(len(weights), held):
            mean, variance = moments(nodes.at(block))
            _, noise, offset = problem.values(nodes.at(block))
            found.append((mean + offset[:, None], variance, noise[:, None] ** 2))
        means, variances, noises = map(np.concatenate, zip(*found, strict=True))
        return means, variances, noises

    def predict(rows: Array) -> Prediction:
        return mixed_prediction(weights, *at_rows(rows))

    def leave_one_out() -> Array:
        """Remove each row at each node by its leverage, then reweight the nodes."""
        terms = []
        for block in blocks(len(y), len(weights) + problem.size // 8):
            means, variances, noises = at_rows(X[block])
            # With more weights than rows, some nodes have leverages that round to 1.
            sound = np.all(variances < (1 - LEAST_KEPT) * noises, axis=1)
            if weights[~sound].sum() > NEGLIGIBLE:
                raise NoReference("The noise is too small to leave a row out by its leverage.")
            means, variances, noises = means[sound], variances[sound], noises[sound]
            kept = 1 - variances / noises
            log_terms = (
                -(np.log(2 * np.pi * noises / kept) + (y[block] - means) ** 2 / (noises * kept)) / 2
            )
            terms.append(
                -logsumexp(-log_terms, b=weights[sound, None] / weights[sound].sum(), axis=0)
            )
        return np.concatenate(terms)

    posterior = gaussian_given_settings(
        "closed-form Gaussian", problem.shapes, nodes, conditional, problem.shared_axes(nodes)
    )
    return replace(posterior, log_density=log_density, predict=predict, leave_one_out=leave_one_out)
