"""Mixtures over exponential families (CAM-3). The data is X alone, as (rows, columns).

Each row comes from one component, chosen with probability `weights`, and its columns are then
independent. `weights` is a list of shares, a Dirichlet prior, or a count of components whose shares
are learnt. Every other setting broadcasts to (components, columns).
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact import conjugate, families
from workbench.models import _family_mixture as mixture
from workbench.models import _mixing as mixing
from workbench.models._mixture_priors import default_rate, is_enumerable, pile_notes
from workbench.models._settings import Setting
from workbench.models._text import describe_setting
from workbench.results import Array

__all__ = ["BernoulliMixture", "ExponentialMixture", "PoissonMixture"]

CHOICE = r"z_i \sim \mathrm{Categorical}(c)"


class _WaitingTime(dist.Exponential):
    """NumPyro's own gives a wait of exactly 0 no density."""

    support = dist.constraints.nonnegative


@dataclass(frozen=True)
class ExponentialMixture:
    """Waiting times: x_d ~ Exponential(rate_kd), whose density is proportional to μ^x.

    The site `mu` reports μ = exp(-rate). A Gamma prior on `rate` is conjugate.
    """

    weights: Any = 2
    rate: Setting = None

    dims: ClassVar = mixture.DIMS
    derived: ClassVar = ("mu",)
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Exponential}(\lambda_{z_i d})")

    __call__, prepare, exact = mixture.tell, mixture.prepare, mixture.exact
    shortcut, predictive, prediction = mixture.shortcut, mixture.predictive, mixture.prediction
    symmetry, settings = property(mixture.symmetry), property(lambda self: {"rate": self.rate})
    component = _WaitingTime
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_learnable_weights(self)
        mixing.check_by_component(self, "rate", 0, ndim=2)

    def parameters(self, shape: tuple[int, int]) -> dict[str, Any]:
        parameters = mixture.sample_parameters(self, shape)
        numpyro.deterministic("mu", jnp.exp(-parameters["rate"]))
        return parameters

    def family(self, origin: Any = 0.0) -> families.Family:
        return families.EXPONENTIAL

    def conjugate(self) -> Any:
        return _gamma(self.rate)

    def with_defaults(self, X: Array) -> Self:
        """Allow any rate. Where a conjugate prior gives an exact answer, take one short wait's."""
        mixture.require(X, X >= 0, "waiting times, which are not negative")
        if self.rate is not None:
            return self
        if not is_enumerable(mixing.count_of(self.weights), len(X)):
            return replace(self, rate=default_rate(X))
        short = [np.quantile(column[column > 0], 0.1) if column.any() else 1.0 for column in X.T]
        return replace(
            self, rate=dist.Gamma(np.ones(len(short)), np.array(short), validate_args=False)
        )

    def notes(self, X: Array) -> list[str]:
        zeros = pile_notes(X, only=0.0) if isinstance(self.rate, dist.LogUniform) else []
        return mixture.notes(self, X) + zeros

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).exponential(np.resize([0.3, 0.3, 3.0], (2, 12)).T)
        return cls([0.7, 0.3], dist.Gamma(2.0, 1.0)), {"X": X}


@dataclass(frozen=True)
class PoissonMixture:
    """Counts: x_d ~ Poisson(rate_kd). A Gamma prior on `rate` is conjugate."""

    weights: Any = 2
    rate: Setting = None

    dims: ClassVar = mixture.DIMS
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Poisson}(\lambda_{z_i d})")

    __call__, prepare, exact = mixture.tell, mixture.prepare, mixture.exact
    shortcut, predictive, prediction = mixture.shortcut, mixture.predictive, mixture.prediction
    symmetry, settings = property(mixture.symmetry), property(lambda self: {"rate": self.rate})
    component, parameters, notes = dist.Poisson, mixture.sample_parameters, mixture.notes
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_learnable_weights(self)
        mixing.check_by_component(self, "rate", 0, ndim=2)

    def family(self, origin: Any = 0.0) -> families.Family:
        return families.POISSON

    def conjugate(self) -> Any:
        return _gamma(self.rate)

    def with_defaults(self, X: Array) -> Self:
        mixture.require(X, (X >= 0) & (X % 1 == 0), "counts: whole numbers from 0")
        if self.rate is not None:
            return self
        prior = dist.Gamma(np.ones(X.shape[1]), 1 / (X.max(axis=0) + 1), validate_args=False)
        return replace(self, rate=prior)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).poisson(np.resize([2.0, 9.0], (12, 1)))
        return cls(2, dist.Gamma(3.0, 0.5)), {"X": X}


@dataclass(frozen=True)
class BernoulliMixture:
    """Latent classes: x_d ~ Bernoulli(probability_kd). A Beta prior is conjugate."""

    weights: Any = 2
    probability: Setting = None

    dims: ClassVar = mixture.DIMS
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Bernoulli}(p_{z_i d})")

    __call__, prepare, exact = mixture.tell, mixture.prepare, mixture.exact
    shortcut, predictive, prediction = mixture.shortcut, mixture.predictive, mixture.prediction
    symmetry = property(mixture.symmetry)
    settings = property(lambda self: {"probability": self.probability})
    parameters, notes = mixture.sample_parameters, mixture.notes
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_learnable_weights(self)
        mixing.check_by_component(self, "probability", 0, 1, ndim=2)

    def component(self, probability: Any) -> dist.Distribution:
        return dist.Bernoulli(probability)

    def family(self, origin: Any = 0.0) -> families.Family:
        return families.BERNOULLI

    def conjugate(self) -> Any:
        fields = "concentration1", "concentration0"
        return conjugate.Beta(
            *mixture.hyperparameters("probability", self.probability, dist.Beta, *fields)
        )

    def with_defaults(self, X: Array) -> Self:
        mixture.require(X, (X == 0) | (X == 1), "only 0 and 1")
        if self.probability is not None:
            return self
        return replace(self, probability=dist.Beta(1.0, 1.0, validate_args=False))

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).random((12, 3)) < np.resize([0.15, 0.85], (12, 1))
        return cls([0.5, 0.5], dist.Beta(2.0, 2.0)), {"X": X.astype(int)}


def _gamma(prior: Setting) -> conjugate.Gamma:
    return conjugate.Gamma(
        *mixture.hyperparameters("rate", prior, dist.Gamma, "concentration", "rate")
    )
