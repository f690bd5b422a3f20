"""A mixture's likelihood from statistics that are computed once, and where to start it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import Story, vetted
from workbench.models.defaults.clusters import around_densest_run, rough_clusters
from workbench.models.parts import priors
from workbench.models.parts.settings import is_learnt
from workbench.models.shortcuts.story_priors import priors_of
from workbench.models.shortcuts.swaps import Proposal, Swaps, Unconstrained, count_swaps, swap_two
from workbench.results import Array

FACTORS = 8  # multiplied before one logarithm is taken
FEW = 4  # statistics or components; up to this many, plain arithmetic beats matrix routines
START_ROWS = 1000


class NaturalForm(NamedTuple):
    """A component's log density, up to a constant, as offset + Σ_p slope_p (x - origin)^p."""

    powers: tuple[int, ...]
    coefficients: Callable[..., tuple[list[jax.Array], jax.Array]]  # parameters -> slopes, offset
    matching: Callable[..., dict[str, Array]]  # the averages of those powers -> parameters


def _gaussian(mean: jax.Array, sd: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    return [mean / sd**2, -0.5 / sd**2], -((mean / sd) ** 2) / 2 - jnp.log(sd)


FORMS = {
    "exponential": NaturalForm(
        (1,), lambda rate: ([-rate], jnp.log(rate)), lambda x: {"rate": 1 / x}
    ),
    "poisson": NaturalForm(
        (1,), lambda rate: ([jnp.log(rate)], -rate), lambda x: {"rate": np.maximum(x, 1e-12)}
    ),
    "bernoulli": NaturalForm(
        (1,),
        lambda probability: ([jax.scipy.special.logit(probability)], jnp.log1p(-probability)),
        lambda x: {"probability": np.clip(x, 1e-12, 1 - 1e-12)},
    ),
    "gaussian": NaturalForm(
        (1, 2),
        _gaussian,
        lambda x, square: {"mean": x, "sd": np.sqrt(np.maximum(square - x**2, 0))},
    ),
}


def from_statistics(model: Any, form: str, X: Array) -> tuple[Story, dict[str, Array]]:
    # A mean is measured from the data's, so that a far origin costs no digits.
    origin = X.mean(axis=0) * ("mean" in model.settings)
    statistics = np.concatenate([(X - origin).T ** power for power in FORMS[form].powers])
    trades = count_swaps(model.count, model.symmetry)
    return SufficientStatistics(model, form, trades), {"statistics": statistics, "origin": origin}


def log_likelihood(slopes: jax.Array, offsets: jax.Array, statistics: jax.Array) -> jax.Array:
    """Σ_i log Σ_k exp(offsets_k + slopes_k · statistics_i), for statistics as (any, rows)."""

    def linear(slope: jax.Array, offset: jax.Array) -> jax.Array:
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


@vetted
@dataclass(frozen=True)
class SufficientStatistics:
    model: Any  # a FamilyMixture
    form: str
    trades: Swaps

    def __call__(self, statistics: jax.Array, origin: jax.Array) -> None:
        model, shape = self.model, (self.model.count, len(origin))
        values = model.settings | priors_of(model, len(origin), observed="X")
        own = {
            n: jnp.broadcast_to(values[n] - origin * (n == "mean"), shape) for n in model.settings
        }
        slopes, offsets = FORMS[self.form].coefficients(**own)
        offsets = jnp.log(values.get("weights", model.weights)) + offsets.sum(axis=1)
        numpyro.factor("X", log_likelihood(jnp.hstack(slopes), offsets, statistics))

    def starts(
        self,
        rng: np.random.Generator,
        statistics: Array,
        origin: Array,
    ) -> list[dict[str, Any]]:
        """Fit each component to a rough cluster.

        Components that are alike start in one order, or each order would pass for a new mode.
        """
        count, rows = self.model.count, statistics.shape[1]
        chosen = rng.choice(rows, START_ROWS, replace=False) if rows > START_ROWS else slice(None)
        sample, ordered = statistics[:, chosen], not self.proposals()
        points = sample[: len(origin)].T
        members = rough_clusters(rng, points, count, min(count if ordered else 3 * count, 8))
        if not ordered:
            members = np.array([rng.permutation(each) for each in members])
        # One average row joins every cluster, so that none is empty or without spread.
        averages = (members @ sample.T + sample.mean(axis=1)) / (members.sum(-1, keepdims=True) + 1)
        if count > 1 and isinstance(self.model.settings.get("sd"), dist.LogUniform):
            nested = around_densest_run(rng, points, count)
            sizes = np.maximum(nested.sum(-1, keepdims=True), 1)
            averages = np.concatenate([averages, nested @ sample.T / sizes])
        form = FORMS[self.form]
        with np.errstate(divide="ignore"):
            found = form.matching(*np.split(averages, len(form.powers), axis=-1))
        z = {
            name: priors.unconstrained(prior, found[name] + origin * (name == "mean"))
            for name, prior in self.model.settings.items()
            if is_learnt(prior)
        }
        even = {"weights": np.zeros(count - 1)}
        return [even | {name: z[name][index] for name in z} for index in range(len(averages))]

    def proposals(self, **_: object) -> int:
        return self.trades.always

    def swaps(self, **_: object) -> int:
        return self.trades.while_jumping

    def propose(self, key: jax.Array, index: jax.Array, z: Unconstrained, **_: object) -> Proposal:
        return swap_two(key, z, self.model.count)
