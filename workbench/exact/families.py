"""Exponential families: p(x | α) = h(x) exp(α'f(x)) / Z(α), for each column on its own (CAM-3)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.exact.conjugate import Beta, Gamma, Normal, NormalInverseGamma
from workbench.results import Array, Values


class Family(NamedTuple):
    """One family. A last axis runs over the statistics, of which most families have one.

    statistics:  x -> f(x)
    natural:     the parameters, by name -> α, log Z
    solve:       the average of f -> the parameters at which ∇ log Z equals it
    update:      (conjugate prior, count, sum of f) -> posterior
    log_base:    x -> log h(x)
    """

    statistics: Callable[[Array], Array]
    natural: Callable[..., tuple[Any, Any]]
    solve: Callable[[Array], Values]
    update: Callable[[Any, Array, Array], Any]
    log_base: Callable[[Array], Array] = np.zeros_like


def _itself(x: Array) -> Array:
    return x[..., None]


EXPONENTIAL = Family(
    _itself,
    lambda rate: (-rate[..., None], -np.log(rate)),
    lambda average: {"rate": 1 / average[..., 0]},
    lambda prior, count, total: Gamma(prior.shape + count, prior.rate + total[..., 0]),
)

POISSON = Family(
    _itself,
    lambda rate: (np.log(rate)[..., None], rate),
    lambda average: {"rate": np.maximum(average[..., 0], 1e-12)},
    lambda prior, count, total: Gamma(prior.shape + total[..., 0], prior.rate + count),
    lambda x: -special.gammaln(x + 1),
)

BERNOULLI = Family(
    _itself,
    lambda probability: (
        (np.log(probability) - np.log1p(-probability))[..., None],
        -np.log1p(-probability),
    ),
    lambda average: {"probability": np.clip(average[..., 0], 1e-12, 1 - 1e-12)},
    lambda prior, count, total: Beta(
        prior.ones + total[..., 0], prior.zeros + count - total[..., 0]
    ),
)


def gaussian(origin: Any = 0.0, known_sd: Any = None) -> Family:
    """f = (x, x²), with x measured from `origin` so that a far origin costs no digits."""

    def natural(mean: Array, sd: Array) -> tuple[Array, Array]:
        score = (mean - origin) / sd
        return np.stack([score / sd, -0.5 / sd**2], axis=-1), score**2 / 2 + np.log(sd)

    def solve(average: Array) -> Values:
        first, second = average[..., 0], average[..., 1]
        sd = np.sqrt(np.maximum(second - first**2, 0)) if known_sd is None else known_sd + 0 * first
        return {"mean": origin + first, "sd": sd}

    def update(prior: Any, count: Array, total: Array) -> Any:
        strength = prior.strength if known_sd is None else prior.precision * known_sd**2
        start = prior.centre - origin
        centre = (strength * start + total[..., 0]) / (strength + count)
        squares = np.maximum(
            total[..., 1] + strength * start**2 - (strength + count) * centre**2, 0
        )
        if known_sd is None:
            shape, scale = prior.shape + count / 2, prior.scale + squares / 2
            return NormalInverseGamma(origin + centre, strength + count, shape, scale)
        misfit = prior.misfit - squares / (2 * known_sd**2) - count * np.log(known_sd)
        return Normal(origin + centre, (strength + count) / known_sd**2, misfit)

    return Family(
        lambda x: np.stack([x - origin, (x - origin) ** 2], axis=-1),
        natural,
        solve,
        update,
        lambda x: np.full(np.shape(x), -np.log(2 * np.pi) / 2),
    )
