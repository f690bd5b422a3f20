"""What one draw of the parameters says about new observations. All of it runs while tracing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from workbench.contract import Contract
from workbench.results import Values
from workbench.stories.evaluate import as_key, draw_afresh
from workbench.stories.sites import run
from workbench.stories.terms import CENSORED, Message, is_latent, spanning, unwrap

SIMULATIONS = 128  # at each draw, for a distribution that has no formula for its moments
CATEGORICAL = (dist.CategoricalProbs, dist.CategoricalLogits)  # OrderedLogistic is one of these
NEW_VALUE = "workbench/new value"


class Draw(NamedTuple):
    """The latent sites, and a random key for whatever the story draws beyond them."""

    values: Values
    key: Any
    shared_key: Any = None  # the same in every block of rows, as a new group's effect must be


class Moments(NamedTuple):
    """Of a new observation, given one draw.

    Where they are simulated, `mean` is noisy. `smooth_mean` then reuses the same random numbers at
    every draw, so that it moves only with the parameters, but it has an offset that does not
    average out.
    """

    mean: jax.Array
    variance: jax.Array
    smooth_mean: jax.Array


@dataclass(frozen=True)
class Predictor:
    """A site of a model at new data, which is `data` joined with any block of `rows`.

    A model that has its own `predictive` takes the training data as `data` instead.
    """

    model: Any
    data: dict[str, Any]
    site: str
    trusts_formulas: bool = True  # for the moments
    has_new_groups: bool = False

    def distribution(self, draw: Draw, rows: Values) -> Any:
        if predictive := Contract(self.model).predictive:
            return predictive(draw.values, rows["X"], **self.data)
        site = self._sites(draw, rows)[self.site]
        if site["type"] == "deterministic":
            return dist.Delta(site["value"])
        return _uncensored(spanning(site["fn"], site["value"]))

    def moments(self, draw: Draw, rows: Values) -> Moments:
        distribution = self.distribution(draw, rows)
        if self.trusts_formulas and (formulas := _formulas(distribution)):
            mean, variance = (jnp.broadcast_to(m, distribution.shape()) * 1.0 for m in formulas)
            return Moments(mean, variance, mean)
        site = {"name": self.site, "fn": distribution, "value": None, "infer": {}}
        fresh, common = (
            draw_afresh(site | {"kwargs": {"sample_shape": (SIMULATIONS,)}}, key)
            for key in (jax.random.fold_in(as_key(draw.key), 1), jax.random.key(0))
        )
        return Moments(fresh.mean(axis=0), fresh.var(axis=0, ddof=1), common.mean(axis=0))

    def probabilities(self, draw: Draw, rows: Values) -> jax.Array:
        """Of each class, along a last axis."""
        distribution = self.distribution(draw, rows)
        family, shape = unwrap(distribution)[0], distribution.shape()
        labels = range(class_count(family) or 2)
        return jnp.stack([jnp.broadcast_to(jnp.exp(family.log_prob(k)), shape) for k in labels], -1)

    def observation(self, draw: Draw, rows: Values) -> jax.Array:
        """One new value at every row, with whatever dependence the story gives them."""
        sites = self._sites(draw, rows, drawn=True)
        return sites[NEW_VALUE if NEW_VALUE in sites else self.site]["value"]

    def _sites(self, draw: Draw, rows: Values, *, drawn: bool = False) -> dict[str, Any]:
        key = as_key(draw.key)
        if self.has_new_groups:
            values, rows = self.model.with_new_groups(as_key(draw.shared_key), draw.values, **rows)
            draw = draw._replace(values=values)

        def value_of(site: Message) -> Any:
            if is_latent(site) and site["name"] in draw.values:
                return draw.values[site["name"]]
            if not (drawn and site["name"] == self.site):
                return None
            fn = site["fn"] if site["value"] is None else spanning(site["fn"], site["value"])
            new = draw_afresh({**site, "fn": _uncensored(fn), "value": None}, key)
            numpyro.deterministic(NEW_VALUE, new)
            # Observations that were given stay, since the steps of a series follow from them.
            return new if site["value"] is None and new.shape == site["fn"].shape() else None

        data = rows if Contract(self.model).predictive else self.data | rows
        return run(self.model, data, value_of, key)


def class_count(family: Any) -> int | None:
    """The number of classes, if the distribution is one over categories."""
    if isinstance(family, dist.MixtureSameFamily):
        return class_count(unwrap(family.component_distribution)[0])
    return int(family.support.upper_bound) + 1 if isinstance(family, CATEGORICAL) else None


def _uncensored(distribution: dist.Distribution) -> dist.Distribution:
    family = unwrap(distribution)[0]
    if not isinstance(family, CENSORED):
        return distribution
    shape = distribution.shape()
    return family.base_dist.expand(shape[: len(shape) - family.event_dim])


def _formulas(distribution: dist.Distribution) -> tuple[Any, Any] | None:
    """The mean and the variance, if the distribution's own formulas can be trusted."""
    family = unwrap(distribution)[0]
    if isinstance(family, dist.VonMises) or not _defines_its_moments(family):  # its are circular
        return None
    try:
        mean, variance = family.mean, family.variance
    except NotImplementedError:
        return None
    if isinstance(family, dist.StudentT | dist.Cauchy):  # too heavy a tail still has a centre
        return family.loc, jnp.where(jnp.isnan(variance), jnp.inf, variance)
    return mean, variance


def _defines_its_moments(family: dist.Distribution) -> bool:
    """A user's subclass that changes the density still inherits its parent's moments."""
    parts = [v for v in vars(family).values() if isinstance(v, dist.Distribution)]
    for kind in type(family).__mro__:
        if kind.__module__.startswith("numpyro.") or {"mean", "variance"} <= vars(kind).keys():
            return all(map(_defines_its_moments, parts))
        if {"log_prob", "sample"} & vars(kind).keys():
            break
    return False
