"""Bugs in a story, which its exact form exposes, and bugs in an exact form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from _bugs import DATA, NOISE_SD, PRIOR_SD, REGRESSION, Bug, Trial, X, y
from scipy import stats

import workbench as wb
from workbench.results import Array

NOISE_PRIOR = dist.LogNormal(0.0, 1.0)
WEIGHT_PRIOR = dist.Normal(0.0, PRIOR_SD)


def noise() -> Any:
    return numpyro.sample("noise_sd", NOISE_PRIOR)


def noise_without_jacobian() -> Any:
    sd = numpyro.sample("noise_sd", dist.ImproperUniform(dist.constraints.positive, (), ()))
    numpyro.factor("prior", dist.Normal().log_prob(jnp.log(sd)))
    return sd


def story(
    prior: dist.Distribution = WEIGHT_PRIOR,
    noise: Callable[[], Any] = noise,
    likelihood: Callable[[Any, Any], dist.Distribution] = dist.Normal,
) -> Callable[[int], Trial]:
    """Regression with a learnt noise level, with one part replaced."""

    def model(X: Any, y: Any = None) -> None:
        w = numpyro.sample("w", prior.expand([5]).to_event(1))
        numpyro.sample("y", likelihood(X @ w, noise()), obs=y)

    meant = replace(REGRESSION, noise_sd=NOISE_PRIOR)
    return lambda seed: Trial(wb.fit(model, DATA, seed=seed), meant.exact(X, y))


def without_last_row(mean: Any, sd: Any) -> dist.Distribution:
    return dist.Normal(mean, sd).mask(jnp.arange(len(mean)) < len(mean) - 1)


def gaussian(mean: Array, covariance: Array, log_evidence: float) -> wb.Posterior:
    normal = stats.multivariate_normal(mean, covariance)
    return wb.Posterior(
        "a closed form written for this benchmark",
        {"w": mean.shape},
        mean,
        covariance,
        lambda rng, count: normal.rvs(count, rng),
        log_evidence,
        cdf=stats.norm(mean, np.sqrt(np.diag(covariance))).cdf,
        log_density=lambda values: normal.logpdf(values["w"]),
    )


def closed_form(
    penalty: float = NOISE_SD**2 / PRIOR_SD**2,
    covariance: Callable[[Array], Array] = lambda inverse: NOISE_SD**2 * inverse,
    evidence_offset: float = 0.0,
) -> Callable[[int], Trial]:
    """The textbook posterior of regression with known noise, with one part replaced."""
    inverse = np.linalg.inv(X.T @ X + penalty * np.eye(5))
    marginal = stats.multivariate_normal(cov=PRIOR_SD**2 * X @ X.T + NOISE_SD**2 * np.eye(len(y)))
    exact = gaussian(inverse @ X.T @ y, covariance(inverse), marginal.logpdf(y) + evidence_offset)
    return lambda seed: Trial(wb.fit(REGRESSION, DATA, seed=seed), exact)


def transposed_factor(inverse: Array) -> Array:
    factor = NOISE_SD * np.linalg.cholesky(inverse)
    return factor.T @ factor


def predictive_without_noise(seed: int) -> Trial:
    exact = REGRESSION.exact(X, y)

    def predict(rows: Array) -> wb.Prediction:
        right = exact.predict(rows)
        return replace(right, sd=right.mean_sd)

    return Trial(wb.fit(REGRESSION, DATA, seed=seed), replace(exact, predict=predict))


STORIES = {
    "A variance passed as a standard deviation": story(
        likelihood=lambda m, s: dist.Normal(m, s**2)
    ),
    "The weights' prior dropped": story(dist.ImproperUniform(dist.constraints.real, (), ())),
    "A prior's sd 1% too large": story(dist.Normal(0.0, 1.01 * PRIOR_SD)),
    "A prior on log σ with no Jacobian": story(noise=noise_without_jacobian),
    "The last row left out": story(likelihood=without_last_row),
    "Student-t noise, 30 degrees of freedom": story(likelihood=lambda *at: dist.StudentT(30, *at)),
}
EXACT_FORMS = {
    "The ridge penalty upside down": closed_form(penalty=PRIOR_SD**2 / NOISE_SD**2),
    "The covariance lacks its factor σ²": closed_form(covariance=lambda inverse: inverse),
    "The correlations dropped": closed_form(covariance=lambda i: NOISE_SD**2 * np.diag(np.diag(i))),
    "A Cholesky factor transposed": closed_form(covariance=transposed_factor),
    "The evidence lacks its 2π": closed_form(evidence_offset=len(y) * np.log(2 * np.pi) / 2),
    "The predictive lacks its noise": predictive_without_noise,
}
BUGS = [
    Bug("story", "None", story(), control=True),
    *(Bug("story", *entry) for entry in STORIES.items()),
    Bug("exact form", "None", closed_form(), control=True),
    *(Bug("exact form", *entry) for entry in EXACT_FORMS.items()),
]
