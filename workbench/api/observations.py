"""A story's observed sites: their values, their log densities and their replicates."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench.contract import Contract
from workbench.results import Array, Data, Values
from workbench.runtime import in_float64
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import as_key, simulated_sites, sites_at, terms_at
from workbench.stories.sites import Site
from workbench.stories.terms import CENSORED, Term, is_discrete, is_factor, is_observed, is_scaled
from workbench.stories.tracing import trace

type Given = tuple[Any, dict[str, Any], list[str]]  # a model, its data and its observed sites


class Observed(NamedTuple):
    """How one observed site enters the likelihood. None stands for nothing masked or censored."""

    discrete: bool
    weighted: bool
    seen_rows: Array | None = None
    seen_values: Array | None = None
    censoring: Array | None = None  # see Term.censoring


class Likelihood(NamedTuple):
    """What a fit's likelihood is made of."""

    observed: dict[str, Observed]
    factors: list[str]
    assignments: list[str]  # discrete latent sites inside a plate

    @classmethod
    @in_float64
    def of(cls, model: Any, data: dict[str, Any], draws: Values) -> "Likelihood":
        """`draws` has one leading axis. Nothing is compiled unless there are masks or censoring."""
        found = cls({}, [], [])

        def read(given: tuple[Any, Data], draw: Values) -> dict[str, dict[str, Any]]:
            sites = sites_at(*given, draw)
            arrays: dict[str, dict[str, Any]] = {}
            found.factors[:] = [name for name, site in sites.items() if is_factor(site)]
            found.assignments[:] = [
                name for name, site in sites.items() if is_discrete(site) and np.ndim(site["value"])
            ]
            for name, term in ((n, Term(site)) for n, site in sites.items() if is_observed(site)):
                found.observed[name] = Observed(
                    term.family.support.is_discrete, is_scaled(term.site)
                )
                own = arrays.setdefault(name, {})
                if term.is_masked:
                    own |= {"seen_rows": term.seen_rows(), "seen_values": term.seen_values()}
                if isinstance(term.family, CENSORED):
                    own["censoring"] = term.censoring()
            return arrays

        traced = trace(read, (model, data), {name: values[0] for name, values in draws.items()})[0]
        if any(jax.tree.leaves(traced.depends_on())):
            raise ValueError(
                f"Which of the observations at {', '.join(map(repr, found.observed))} are masked "
                "or censored depends on the parameters, so they are not one fixed set of rows."
            )
        if traced.outputs.num_leaves:
            arrays = over_draws(read, (model, data), {name: v[:1] for name, v in draws.items()})
            for name, own in arrays.items():
                found.observed[name] = found.observed[name]._replace(
                    **{field: values[0] for field, values in own.items()}
                )
        return found

    def require_rows(self, prior_factors: Collection[str] = ()) -> None:
        """Refuse unless the likelihood is the plain sum of the observed rows' log densities."""
        prior_factors = [prior_factors] if isinstance(prior_factors, str) else prior_factors
        for name in (name for name in self.factors if name not in prior_factors):
            raise ValueError(
                f"Site {name!r} is a factor, which may hold part of the likelihood but has no rows "
                f"to leave out. If it belongs to the prior, pass prior_factors=[{name!r}]. If it "
                "scores data, observe that data at a numpyro.sample instead: "
                "dist.RightCensoredDistribution and its like cover censoring."
            )
        for name in self.assignments:
            raise ValueError(
                f"Site {name!r} assigns rows to classes, so a row that is left out would still be "
                "scored in the class that it chose. Sum it out, by dist.MixtureSameFamily."
            )
        for name in (name for name, site in self.observed.items() if site.weighted):
            raise ValueError(
                f"Site {name!r} is scaled by weights, so a row is not one observation to leave "
                "out. Repeat the rows if the weights are counts, or put them in the distribution, "
                "as in Normal(mean, sd / sqrt(weight))."
            )

    @property
    def seen_rows(self) -> dict[str, Array]:
        """Of the sites that have a mask."""
        return {
            n: site.seen_rows for n, site in self.observed.items() if site.seen_rows is not None
        }


def pointwise_log_likelihood(given: Given, draw: Values) -> dict[str, Any]:
    """While tracing: the log density of each observation, at one draw. A masked one has 0."""
    model, data, observed = given
    if pointwise := Contract(model).pointwise:
        return {observed[0]: pointwise(draw, **data)}
    terms = terms_at(model, data, draw)
    return {name: terms[name].log_density() for name in observed}


def replicate(given: Given, keyed: tuple[Any, Values]) -> Values:
    """While tracing: new observations at one draw, each feeding any that depend on it."""
    model, data, observed = given
    key, draw = as_key(keyed[0]), keyed[1]
    if complete := Contract(model).replicate:
        return {observed[0]: complete(key, draw, **data)}
    sites = simulated_sites(model, data, key, draw)
    return {name: sites[name]["value"] for name in observed}


def observations(
    model: Any, data: dict[str, Any], sites: dict[str, Site], values: Values
) -> Values:
    """Each observed site's value: one of the arguments or, failing that, computed by the story."""
    observed = {name: site for name, site in sites.items() if site.kind == "observed"}
    found = {name: data[site.argument] for name, site in observed.items() if site.argument}
    if computed := [name for name in observed if name not in found]:

        def read(given: tuple[Any, Data], draw: Values) -> Any:
            sites = sites_at(*given, draw)
            return {name: jnp.asarray(sites[name]["value"]) for name in computed}

        one = {name: value[0, :1] for name, value in values.items()}
        found |= {name: value[0] for name, value in over_draws(read, (model, data), one).items()}
    return {name: np.asarray(found[name]) for name in observed}
