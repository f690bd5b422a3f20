"""A mixture over an exponential family, by summing over every assignment of the rows (CAM-3).

Given the assignment, each component has a conjugate posterior, and so have the mixing weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.exact.assignments import all_assignments, heaviest
from workbench.exact.conjugate import Beta
from workbench.exact.families import Family
from workbench.exact.posterior import Posterior
from workbench.results import Array, Values


@dataclass(frozen=True)
class MixturePrediction:
    """For each new row: the chance that each component made it, and its predictive density."""

    responsibilities: Array
    density: Array


class Dirichlet(NamedTuple):
    """Over the mixing weights, which run along the last axis."""

    counts: Array

    def log_normaliser(self) -> Array:
        return special.gammaln(self.counts).sum(axis=-1) - special.gammaln(self.counts.sum(axis=-1))

    def marginals(self) -> list[Any]:
        return Beta(self.counts, self.counts.sum(axis=-1, keepdims=True) - self.counts).marginals()

    def sample(self, rng: np.random.Generator) -> list[Array]:
        parts = rng.gamma(self.counts)
        return [parts / parts.sum(axis=-1, keepdims=True)]

    def log_density(self, value: Array) -> Array:
        return special.xlogy(self.counts - 1, value).sum(axis=-1) - self.log_normaliser()


def family_mixture_posterior(
    X: Array,
    rows: Callable[[Any], Array],
    family: Family,
    sites: tuple[str, ...],
    prior: Any,
    weights: Array | Dirichlet,
) -> Posterior:
    """`prior` is conjugate, over `sites`. With no sites, it holds the fixed parameters by name."""
    count = len(weights.counts if isinstance(weights, Dirichlet) else weights)
    statistics = family.statistics(X)
    assignments = all_assignments(len(X), count, 8 * count * statistics[0].size)
    members = [assignments == component for component in range(count)]
    sizes = np.stack([member.sum(axis=1) for member in members], axis=1)
    totals = np.stack([np.tensordot(member, statistics, 1) for member in members], axis=1)

    def log_marginal(sizes: Array, totals: Array) -> Array:
        """Of each component's rows, but for the base measure, as (assignment, component)."""
        if not sites:
            natural, log_z = family.natural(**prior)
            return np.sum(np.sum(natural * totals, axis=-1) - sizes[..., None] * log_z, axis=-1)
        posterior = family.update(prior, sizes[..., None], totals)
        return np.sum(posterior.log_normaliser() - prior.log_normaliser(), axis=-1)

    log_masses = log_marginal(sizes, totals).sum(axis=1) + family.log_base(X).sum()
    if isinstance(weights, Dirichlet):
        log_masses += Dirichlet(weights.counts + sizes).log_normaliser() - weights.log_normaliser()
    else:
        log_masses += sizes @ np.log(weights)
    kept, masses = heaviest(log_masses)
    sizes, totals = sizes[kept], totals[kept]

    def given(which: Any) -> dict[tuple[str, ...], Any]:
        """The independent factors of the posterior at some assignments, by their sites."""
        factors = {}
        if sites:
            own = family.update(prior, sizes[which, :, None], totals[which])
            factors[sites] = type(own)(*np.broadcast_arrays(*own))
        if isinstance(weights, Dirichlet):
            factors["weights",] = Dirichlet(weights.counts + sizes[which])
        return factors

    def flat(parts: list[Array]) -> Array:
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    factors = given(slice(None))
    marginals = [marginal for factor in factors.values() for marginal in factor.marginals()]
    each_mean = [marginal.mean() for marginal in marginals]
    names = [name for own in factors for name in own]
    shapes = {name: mean.shape[1:] for name, mean in zip(names, each_mean, strict=True)}
    means = flat(each_mean)
    mean = means[0] + masses @ (means - means[0])
    within = np.diag(masses @ flat([marginal.var() for marginal in marginals]))
    shares = each_mean[-1] if isinstance(weights, Dirichlet) else weights
    if isinstance(weights, Dirichlet):
        products = shares.T * masses @ shares / (weights.counts.sum() + len(X) + 1)
        within[-count:, -count:] -= products * (1 - np.eye(count))

    def sample(rng: np.random.Generator, draws: int) -> Array:
        chosen = given(rng.choice(len(masses), draws, p=masses))
        return flat([part for factor in chosen.values() for part in factor.sample(rng)])

    def cdf(thresholds: Array) -> Array:
        ends = np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1]

        def below(row: Array) -> Array:
            parts = zip(marginals, np.split(row, ends), shapes.values(), strict=True)
            return masses @ flat([own.cdf(part.reshape(shape)) for own, part, shape in parts])

        return np.array([below(row) for row in thresholds])

    def log_density(values: Values) -> float:
        terms = [factor.log_density(*map(values.get, own)) for own, factor in factors.items()]
        return float(special.logsumexp(flat(terms).sum(axis=1), b=masses))

    def predict(new: Any) -> MixturePrediction:
        new = rows(new)
        start = np.log(masses[:, None] * shares) - log_marginal(sizes, totals)
        joined = (start + log_marginal(sizes + 1, totals + f) for f in family.statistics(new))
        log_joint = np.array([special.logsumexp(each, axis=0) for each in joined])
        density = np.exp(special.logsumexp(log_joint, axis=1) + family.log_base(new).sum(axis=1))
        return MixturePrediction(special.softmax(log_joint, axis=1), density)

    return Posterior(
        f"conjugate, summed over {len(assignments):,} assignments" if count > 1 else "conjugate",
        shapes,
        mean,
        within + (means - mean).T * masses @ (means - mean),
        sample,
        float(special.logsumexp(log_masses)),
        cdf=cdf,
        log_density=log_density,
        predict=predict,
    )
