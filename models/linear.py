"""Bayesian linear regression (TOR-1, KCL-2)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.linear import linear_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models._defaults import WEAK, Intercept, Scale
from workbench.models._inputs import inputs, targets
from workbench.models._reduced import ReducedRegression, reduce_data, refuse_exact_fit
from workbench.models._settings import (
    Setting,
    check_correlation,
    check_covariance,
    check_setting,
    for_exact,
    setting,
)
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, design_notes, g_prior
from workbench.results import Array, Prepared

__all__ = ["LinearRegression"]

MOST_WEIGHTS = 2000


@dataclass(frozen=True)
class LinearRegression:
    """Linear regression with a Gaussian prior on the weights. X is (n, d) and y is (n,).

    Model:      w ~ N(0, C),  y | w ~ N(intercept + X w, noise_sd² I)
                C = prior_sd² I, or prior_cov
    Posterior:  w | y ~ N(m, S),  S⁻¹ = C⁻¹ + X'X / noise_sd²,  m = S X'y / noise_sd²

    m is ridge regression with penalty noise_sd² / prior_sd². A fixed `prior_sd` may have one value
    for each column. Left out, C is a g-prior, (2.5 sd(y))² times the inverse of the columns'
    covariance, held as `prior_sd` and `prior_correlation`, the Cholesky factor of its correlation.
    """

    prior_sd: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    prior_cov: Array | None = None
    prior_correlation: Array | None = None

    dims: ClassVar = {"w": ("feature",)}
    mathematics: ClassVar = (
        r"w \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \mathcal{N}(b + w^\top x_i, \sigma^2)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        check_linear_settings(self)

    def __call__(self, X: Any, y: Any = None) -> None:
        tell_linear(self, X, y)

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        check_weights(self, X.shape[1])
        if y is None:
            return Prepared(self, {"X": X})
        y = targets(y, len(X))
        model, centred = self, defaults.is_free(self.intercept)
        output = defaults.output_scale(y, self.intercept)
        if self.prior_sd is None and self.prior_cov is None:
            axes = PrincipalAxes.of(X, centred=centred)
            sd, correlation = g_prior(axes, WEAK * output.spread)
            model = replace(self, prior_sd=sd, prior_correlation=correlation)
            model = with_defaults(model, axes.columns, output, len(y))
        elif self.noise_sd is None or self.intercept is True:
            model = with_defaults(self, Scale.of(X, centred=centred), output, len(y))
        return Prepared(model, {"X": X, "y": y})

    def notes(self, X: Array, y: Array) -> list[str]:
        return [] if self.prior_correlation is None else linear_notes(self, X)

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]]:
        return reduced_linear(self, X, y, np.asarray)

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        return exact_linear(model, data["X"], data["y"], np.asarray)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30, 3))
        y = 1.0 + X @ [0.5, -1.0, 0.0] + 0.6 * rng.normal(size=30)
        return cls(prior_sd=1.0, noise_sd=dist.HalfNormal(1.0)), {"X": X, "y": y}


# The functions below serve any model with LinearRegression's settings.


def tell_linear(model: Any, features: Any, y: Any) -> None:
    """The story, from the features on."""
    rows, size = features.shape
    if model.prior_cov is None:
        prior_sd = setting("prior_sd", model.prior_sd)
        prior = defaults.weight_prior(prior_sd, model.prior_correlation, size)
    else:
        prior = dist.MultivariateNormal(jnp.zeros(size), model.prior_cov)
    w = numpyro.sample("w", prior)
    output = defaults.linear_output(model.intercept, features, w)
    noise_sd = setting("noise_sd", model.noise_sd)
    with numpyro.plate("row", rows):
        numpyro.sample("y", dist.Normal(output, noise_sd), obs=y)


def check_linear_settings(model: Any) -> None:
    if model.prior_sd is not None and model.prior_cov is not None:
        raise ValueError("Give prior_sd or prior_cov, not both.")
    learnt = isinstance(model.prior_sd, dist.Distribution)
    check_setting(model, "prior_sd", lower=0, ndim=0 if learnt else 1)
    check_setting(model, "noise_sd", lower=0)
    check_covariance(model, "prior_cov")
    check_correlation(model)
    defaults.check_intercept(model)


def check_weights(model: Any, size: int) -> None:
    if size > MOST_WEIGHTS:
        raise ValueError(f"The model would have {size:,} weights; the limit is {MOST_WEIGHTS:,}.")
    sized = {
        "prior_sd": model.prior_sd,
        "prior_cov": model.prior_cov,
        "prior_correlation": model.prior_correlation,
        "intercept": getattr(model.intercept, "at", None),
    }
    for name, value in sized.items():
        if isinstance(value, np.ndarray) and len(value) != size:
            raise ValueError(f"{name} is for {len(value)} columns, but there are {size} in X.")


def linear_notes(model: Any, X: Array) -> list[str]:
    learnt = isinstance(model.noise_sd, dist.Distribution)
    return design_notes(X, centred=defaults.is_free(model.intercept), learnt_noises=learnt)


def with_defaults[M: Any](model: M, features: Scale, output: Scale, rows: int) -> M:
    """Fill in the noise and the intercept."""
    noise_sd = defaults.default_noise_sd(output, rows - len(features.centre))
    return replace(
        model,
        noise_sd=noise_sd if model.noise_sd is None else model.noise_sd,
        intercept=defaults.default_intercept(model.intercept, features, output),
    )


def _scale_and_factor(model: Any, size: int) -> tuple[Setting, Array]:
    """Write the prior's covariance as scale² L L', where L may be given by its diagonal."""
    if model.prior_cov is not None:
        return 1.0, np.linalg.cholesky(model.prior_cov)
    each = isinstance(model.prior_sd, np.ndarray)
    scale, sds = (1.0, model.prior_sd) if each else (model.prior_sd, np.ones(size))
    correlation = model.prior_correlation
    return scale, sds if correlation is None else defaults.prior_factor(sds, correlation)


def reduced_linear(
    model: Any, X: Array, y: Array, features: Callable[[Array], Array]
) -> tuple[ReducedRegression, dict[str, Any]]:
    data = reduce_data(X, y, features, model.intercept)
    if isinstance(model.noise_sd, dist.Distribution):
        refuse_exact_fit(**data, intercept=model.intercept)
    scale, factor = _scale_and_factor(model, data["R"].shape[1] - 2)
    reduced = ReducedRegression(scale, model.noise_sd, model.intercept, factor)
    return reduced, reduced.with_axes(**data)


def exact_linear(model: Any, X: Array, y: Array, features: Callable[[Array], Array]) -> Posterior:
    scale, factor = _scale_and_factor(model, features(X[:1]).shape[1])
    return linear_posterior(
        X,
        y,
        lambda rows: features(inputs(rows, X.shape[1])),
        prior_factor=factor if factor.ndim == 2 else np.diag(factor),
        prior_sd=for_exact(scale),
        noise_sd=for_exact(model.noise_sd),
        intercept=defaults.intercept_for_exact(model.intercept),
    )
