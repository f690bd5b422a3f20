"""Conjugate distributions over one component's parameters. Every field broadcasts.

Each has the same four methods. Parameters come and go in the order of their family's sites.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array


def _stats() -> Any:
    from scipy import stats  # slow to import, and a fit has no need of it

    return stats


class Gamma(NamedTuple):
    shape: Array
    rate: Array

    def log_normaliser(self) -> Array:
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def marginals(self) -> list[Any]:
        return [_stats().gamma(self.shape, scale=1 / self.rate)]

    def sample(self, rng: np.random.Generator) -> list[Array]:
        return [rng.gamma(self.shape, 1 / self.rate)]

    def log_density(self, value: Array) -> Array:
        return (self.shape - 1) * np.log(value) - self.rate * value - self.log_normaliser()


class Beta(NamedTuple):
    ones: Array
    zeros: Array

    def log_normaliser(self) -> Array:
        return special.betaln(*self)

    def marginals(self) -> list[Any]:
        return [_stats().beta(*self)]

    def sample(self, rng: np.random.Generator) -> list[Array]:
        return [rng.beta(*self)]

    def log_density(self, value: Array) -> Array:
        return self.marginals()[0].logpdf(value)


class Normal(NamedTuple):
    """Over a Gaussian's mean. `misfit` is the log of what completing the square left over."""

    centre: Array
    precision: Array
    misfit: Any = 0.0

    def log_normaliser(self) -> Array:
        return self.misfit - np.log(self.precision) / 2

    def marginals(self) -> list[Any]:
        return [_stats().norm(self.centre, self.precision**-0.5)]

    def sample(self, rng: np.random.Generator) -> list[Array]:
        return [rng.normal(self.centre, self.precision**-0.5)]

    def log_density(self, value: Array) -> Array:
        return self.marginals()[0].logpdf(value)


class NormalInverseGamma(NamedTuple):
    """sd² ~ InverseGamma(shape, scale) and mean | sd ~ N(centre, sd² / strength)."""

    centre: Array
    strength: Array
    shape: Array
    scale: Array

    def log_normaliser(self) -> Array:
        return Gamma(self.shape, self.scale).log_normaliser() - np.log(self.strength) / 2

    def marginals(self) -> list[Any]:
        width = np.sqrt(self.scale / (self.shape * self.strength))
        sd = _stats().gengamma(self.shape, -2.0, scale=np.sqrt(self.scale))
        return [_stats().t(2 * self.shape, self.centre, width), sd]

    def sample(self, rng: np.random.Generator) -> list[Array]:
        sd = rng.gamma(self.shape, 1 / self.scale) ** -0.5
        return [rng.normal(self.centre, sd / np.sqrt(self.strength)), sd]

    def log_density(self, mean: Array, sd: Array) -> Array:
        of_precision = Gamma(self.shape, self.scale).log_density(sd**-2)
        given_sd = Normal(self.centre, self.strength / sd**2).log_density(mean)
        return of_precision + np.log(2 / sd**3) + given_sd
