"""Bayesian linear regression (TOR-1, KCL-2)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, vetted
from workbench.exact.posterior import Posterior
from workbench.models.defaults.scales import WEAK, Scale, noise_and_intercept, output_scale
from workbench.models.defaults.whitening import PrincipalAxes, g_prior, regression_notes
from workbench.models.parts.inputs import Matrix, Numbers
from workbench.models.parts.linear import (
    MOST_WEIGHTS,
    Intercept,
    is_free,
    linear_output,
    weight_prior,
)
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import linear_reference
from workbench.models.parts.settings import Correlation, Covariance, Positive, PositiveEach, setting
from workbench.models.shortcuts.wide_linear import reduced_regression
from workbench.results import Array


@vetted
@dataclass(frozen=True)
class LinearRegression(Model):
    """Linear regression with a Gaussian prior on the weights. X is (n, d) and y is (n,).

    Model:      w ~ N(0, C),  y | w ~ N(intercept + X w, noise_sd² I)
                C = prior_sd² I, or prior_cov
    Posterior:  w | y ~ N(m, S),  S⁻¹ = C⁻¹ + X'X / noise_sd²,  m = S X'y / noise_sd²

    m is ridge regression with penalty noise_sd² / prior_sd². A number fixes a setting, a NumPyro
    distribution makes it learnt, and None scales it to the data.

    Args:
        prior_sd: If fixed, it may have a value for each column. Left out, C is a g-prior.
        noise_sd: Left out, it is learnt.
        intercept: True, False, a number, or a prior on the output at zero.
        prior_cov: C itself, in place of `prior_sd`.
        prior_correlation: The Cholesky factor of C's correlation, beside `prior_sd`.

    Example:
        >>> _, data = LinearRegression.example()
        >>> fit = wb.fit(LinearRegression(prior_sd=1.0, noise_sd=dist.HalfNormal(1.0)), data)
        >>> fit.draws["w"].shape
        (4, 1000, 3)
    """

    prior_sd: PositiveEach = None
    noise_sd: Positive = None
    intercept: Intercept = True
    prior_cov: Covariance | None = None
    prior_correlation: Correlation | None = None

    dims: ClassVar = {"w": ("feature",)}
    mathematics: ClassVar = (
        r"w \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \mathcal{N}(b + w^\top x_i, \sigma^2)",
    )
    exclusive: ClassVar = ("prior_sd", "prior_cov")

    def __call__(self, X: Matrix, y: Numbers | None = None) -> None:
        prior_sd = setting("prior_sd", self.prior_sd) if self.prior_cov is None else None
        prior = weight_prior(X.shape[1], prior_sd, self.prior_correlation, self.prior_cov)
        mean = linear_output(self.intercept, X, numpyro.sample("w", prior))
        noise_sd = setting("noise_sd", self.noise_sd)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(mean, noise_sd), obs=y)

    def check(self, X: Array) -> None:
        check_limit(X.shape[1], MOST_WEIGHTS)
        self.check_columns(X.shape[1], "prior_sd", "prior_cov", "prior_correlation", "intercept")

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
        centred, output = is_free(self.intercept), output_scale(y, self.intercept)
        if self.prior_sd is None and self.prior_cov is None:
            axes = PrincipalAxes.of(X, centred=centred)
            sd, correlation = g_prior(axes, WEAK * output.spread)
            shared = noise_and_intercept(axes.columns, output, len(y) - X.shape[1])
            return shared | {"prior_sd": sd, "prior_correlation": correlation}
        if self.noise_sd is None or self.intercept is True:
            return noise_and_intercept(Scale.of(X, centred=centred), output, len(y) - X.shape[1])
        return {}

    def notes(self, X: Array, y: Array) -> list[str]:
        default = self.prior_correlation is not None
        return regression_notes(X, self.intercept, self.noise_sd) if default else []

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]]:
        return reduced_regression(self, X, y, np.asarray)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        return linear_reference(model, data["X"], data["y"], np.asarray)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30, 3))
        y = 1.0 + X @ [0.5, -1.0, 0.0] + 0.6 * rng.normal(size=30)
        return cls(prior_sd=1.0, noise_sd=dist.HalfNormal(1.0)), {"X": X, "y": y}
