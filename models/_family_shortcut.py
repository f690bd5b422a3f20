"""An exponential-family mixture's density from statistics computed once, and where to start."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.models import _mixing as mixing
from workbench.models._clusters import around_densest_run, rough_clusters
from workbench.models._settings import setting
from workbench.results import Array

FACTORS = 8  # multiplied before one logarithm is taken
FEW = 4  # statistics or components; up to this many, plain arithmetic beats matrix routines
START_ROWS = 1000


def shortcut_for(model: Any, X: Array, sites: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
    origin = X.mean(axis=0)
    family = model.family(origin)
    statistics = np.ascontiguousarray(family.statistics(X).reshape(len(X), -1).T)
    data = {"statistics": statistics, "log_base": float(family.log_base(X).sum()), "origin": origin}
    trades = mixing.count_swaps(mixing.count_of(model.weights), model.symmetry)
    return FromStatistics(model, sites, trades), data


def log_likelihood(slopes: Any, offsets: Any, statistics: Any) -> Any:
    """Σ_i log Σ_k exp(offsets_k + slopes_k · statistics_i), for statistics as (any, rows)."""

    def linear(slope: Any, offset: Any) -> Any:
        if len(statistics) > FEW:
            return offset + slope @ statistics
        return sum((slope[j] * row for j, row in enumerate(statistics)), offset)

    if len(offsets) == 2:  # one exponential a row is enough
        first = linear(slopes[0], offsets[0])
        gap = linear(slopes[1] - slopes[0], offsets[1] - offsets[0])
        top, total = first + jnp.where(gap > 0, gap, 0), 1 + jnp.exp(jnp.where(gap > 0, -gap, gap))
    elif len(offsets) <= FEW:
        terms = list(map(linear, slopes, offsets))
        top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
        total = functools.reduce(jnp.add, [jnp.exp(term - top) for term in terms])
    else:
        return jax.nn.logsumexp(offsets[:, None] + slopes @ statistics, axis=0).sum()
    # Each total lies between 1 and the number of components, so a product of a few is safe.
    padded = jnp.pad(total, (0, -len(total) % FACTORS), constant_values=1.0)
    return top.sum() + jnp.log(functools.reduce(jnp.multiply, padded.reshape(FACTORS, -1))).sum()


@dataclass(frozen=True)
class FromStatistics:
    """The story's priors, and its likelihood in the form α'f - log Z."""

    model: Any
    sites: tuple[str, ...]  # the learnt parameters
    trades: mixing.Swaps

    def __call__(self, statistics: Any, log_base: Any, origin: Any) -> None:
        weights = setting("weights", self.model.weights)
        parameters = self.model.parameters((len(weights), len(origin)))
        natural, log_z = self.model.family(origin).natural(jnp, **parameters)
        offsets = jnp.log(weights) - log_z.sum(axis=1)
        slopes = natural.reshape(len(weights), -1)
        numpyro.factor("X", log_likelihood(slopes, offsets, statistics) + log_base)

    def starts(
        self, rng: np.random.Generator, statistics: Array, origin: Array, **_: Any
    ) -> list[dict[str, Any]]:
        """Fit each component to a rough cluster.

        Components that are alike start in one order, or each order would pass for a new mode.
        """
        count, rows = mixing.count_of(self.model.weights), statistics.shape[1]
        chosen = rng.choice(rows, START_ROWS, replace=False) if rows > START_ROWS else slice(None)
        sample, ordered = statistics[:, chosen], not self.proposals()
        points = sample[:: len(sample) // len(origin)].T
        members = rough_clusters(rng, points, count, min(count if ordered else 3 * count, 8))
        if not ordered:
            members = np.array([rng.permutation(each) for each in members])
        # One average row joins every cluster, so that none is empty or without spread.
        averages = (members @ sample.T + sample.mean(axis=1)) / (members.sum(-1, keepdims=True) + 1)
        if count > 1 and isinstance(self.model.settings.get("sd"), dist.LogUniform):
            nested = around_densest_run(rng, points, count)
            sizes = np.maximum(nested.sum(-1, keepdims=True), 1)
            averages = np.concatenate([averages, nested @ sample.T / sizes])
        with np.errstate(divide="ignore"):
            found = self.model.family(origin).solve(
                averages.reshape(*averages.shape[:2], len(origin), -1)
            )
            z = {
                name: mixing.unconstrained(self.model.settings[name], found[name])
                for name in self.sites
            }
        even = {"weights": np.zeros(count - 1)}
        return [even | {name: z[name][index] for name in z} for index in range(len(averages))]

    def proposals(self, **_: Any) -> int:
        return self.trades.always

    def swaps(self, **_: Any) -> int:
        return self.trades.while_jumping

    def propose(self, key: Any, index: Any, z: dict[str, Any], **_: Any) -> tuple[Any, Any]:
        return mixing.swap_two(key, z, mixing.count_of(self.model.weights))
