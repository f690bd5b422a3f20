"""Mixtures over exponential families (CAM-3)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.exact import conjugate, families
from workbench.models.defaults.mixtures import (
    default_rate,
    is_enumerable,
    pile_notes,
    rare_outcome_notes,
)
from workbench.models.parts import mixing
from workbench.models.parts.family_mixture import FamilyMixture, hyperparameters, mixture_of
from workbench.models.parts.inputs import Matrix, require
from workbench.models.parts.settings import Setting, is_learnt, setting
from workbench.results import Array

CHOICE = r"z_i \sim \mathrm{Categorical}(c)"


class _WaitingTime(dist.Exponential):
    """NumPyro's own gives a wait of exactly 0 no density."""

    support = dist.constraints.nonnegative


@vetted
@dataclass(frozen=True)
class ExponentialMixture(FamilyMixture):
    """Waiting times: x_d ~ Exponential(rate_kd), whose density is proportional to μ^x.

    The site `mu` reports μ = exp(-rate).

    Args:
        weights: A list of shares, a Dirichlet prior, or a count of components with learnt shares.
        rate: Fixed, or a prior; it broadcasts to (components, columns). A Gamma is conjugate.

    Example:
        >>> _, data = ExponentialMixture.example()
        >>> fit = wb.fit(ExponentialMixture(2), data)
        >>> fit.draws["rate"].shape
        (4, 1000, 2, 2)
    """

    rate: Annotated[Setting, mixing.ByComponent(2, lower=0)] = None

    form: ClassVar = "exponential"
    parameters: ClassVar = ("rate",)
    derived: ClassVar = ("mu",)
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Exponential}(\lambda_{z_i d})")

    def __call__(self, X: Matrix) -> None:
        weights = setting("weights", self.weights)
        rate = mixing.by_component("rate", self.rate, (self.count, X.shape[1]))
        numpyro.deterministic("mu", jnp.exp(-rate))
        with numpyro.plate("row", len(X)):
            numpyro.sample("X", mixture_of(weights, _WaitingTime(rate)), obs=X)

    def family(self, origin: Array | float = 0.0) -> families.Family:
        return families.EXPONENTIAL

    def conjugate(self) -> conjugate.Gamma:
        return conjugate.Gamma(
            *hyperparameters("rate", self.rate, dist.Gamma, "concentration", "rate")
        )

    def check(self, X: Array) -> None:
        super().check(X)
        require("X", X, X >= 0, "waiting times, which are not negative")

    def defaults(self, X: Array) -> dict[str, object]:
        """Allow any rate. Where a conjugate prior gives an exact answer, take one short wait's."""
        if self.rate is not None:
            return {}
        if not is_enumerable(self.count, len(X)):
            return {"rate": default_rate(X)}
        short = [np.quantile(column[column > 0], 0.1) if column.any() else 1.0 for column in X.T]
        return {"rate": dist.Gamma(np.ones(len(short)), np.array(short), validate_args=False)}

    def notes(self, X: Array) -> list[str]:
        zeros = pile_notes(X, only=0.0) if isinstance(self.rate, dist.LogUniform) else []
        return super().notes(X) + zeros

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).exponential(np.resize([0.3, 0.3, 3.0], (2, 12)).T)
        return cls([0.7, 0.3], dist.Gamma(2.0, 1.0)), {"X": X}


@vetted
@dataclass(frozen=True)
class PoissonMixture(FamilyMixture):
    """Counts: x_d ~ Poisson(rate_kd).

    Args:
        weights: A list of shares, a Dirichlet prior, or a count of components with learnt shares.
        rate: Fixed, or a prior; it broadcasts to (components, columns). A Gamma is conjugate.

    Example:
        >>> _, data = PoissonMixture.example()
        >>> fit = wb.fit(PoissonMixture(2), data)
        >>> fit.draws["rate"].shape
        (4, 1000, 2, 1)
    """

    rate: Annotated[Setting, mixing.ByComponent(2, lower=0)] = None

    form: ClassVar = "poisson"
    parameters: ClassVar = ("rate",)
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Poisson}(\lambda_{z_i d})")

    def __call__(self, X: Matrix) -> None:
        weights = setting("weights", self.weights)
        rate = mixing.by_component("rate", self.rate, (self.count, X.shape[1]))
        with numpyro.plate("row", len(X)):
            numpyro.sample("X", mixture_of(weights, dist.Poisson(rate)), obs=X)

    def family(self, origin: Array | float = 0.0) -> families.Family:
        return families.POISSON

    def conjugate(self) -> conjugate.Gamma:
        return conjugate.Gamma(
            *hyperparameters("rate", self.rate, dist.Gamma, "concentration", "rate")
        )

    def check(self, X: Array) -> None:
        super().check(X)
        require("X", X, (X >= 0) & (X % 1 == 0), "counts: whole numbers from 0")

    def defaults(self, X: Array) -> dict[str, object]:
        return {
            "rate": dist.Gamma(np.ones(X.shape[1]), 1 / (X.max(axis=0) + 1), validate_args=False)
        }

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).poisson(np.resize([2.0, 9.0], (12, 1)))
        return cls(2, dist.Gamma(3.0, 0.5)), {"X": X}


@vetted
@dataclass(frozen=True)
class BernoulliMixture(FamilyMixture):
    """Latent classes: x_d ~ Bernoulli(probability_kd).

    Args:
        weights: A list of shares, a Dirichlet prior, or a count of components with learnt shares.
        probability: As the others' `rate`. A Beta prior is conjugate.

    Example:
        >>> _, data = BernoulliMixture.example()
        >>> fit = wb.fit(BernoulliMixture(2), data)
        >>> fit.draws["probability"].shape
        (4, 1000, 2, 3)
    """

    probability: Annotated[Setting, mixing.ByComponent(2, lower=0, upper=1)] = None

    form: ClassVar = "bernoulli"
    parameters: ClassVar = ("probability",)
    mathematics: ClassVar = (CHOICE, r"x_{id} \sim \mathrm{Bernoulli}(p_{z_i d})")

    def __call__(self, X: Matrix) -> None:
        weights = setting("weights", self.weights)
        probability = mixing.by_component("probability", self.probability, (self.count, X.shape[1]))
        with numpyro.plate("row", len(X)):
            numpyro.sample("X", mixture_of(weights, dist.Bernoulli(probability)), obs=X)

    def family(self, origin: Array | float = 0.0) -> families.Family:
        return families.BERNOULLI

    def conjugate(self) -> conjugate.Beta:
        names = "concentration1", "concentration0"
        return conjugate.Beta(*hyperparameters("probability", self.probability, dist.Beta, *names))

    def check(self, X: Array) -> None:
        super().check(X)
        require("X", X, (X == 0) | (X == 1), "only 0 and 1")

    def defaults(self, X: Array) -> dict[str, object]:
        flat = self.probability is None
        return {"probability": dist.Beta(1.0, 1.0, validate_args=False)} if flat else {}

    def notes(self, X: Array) -> list[str]:
        learnt = self.count > 1 and is_learnt(self.probability)
        return super().notes(X) or (rare_outcome_notes(X, self.count) if learnt else [])

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).random((12, 3)) < np.resize([0.15, 0.85], (12, 1))
        return cls([0.5, 0.5], dist.Beta(2.0, 2.0)), {"X": X.astype(int)}
