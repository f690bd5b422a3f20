"""A story's observed sites: their values, their log densities and their replicates."""

from typing import Any

import jax
import jax.numpy as jnp

from workbench.results import Values
from workbench.sampling.replay import as_key, over_draws, sites_at, spanning
from workbench.sampling.story import Site
from workbench.sampling.target import offered


def pointwise_log_likelihood(given: tuple[Any, dict[str, Any], list[str]], draw: Values) -> Values:
    """While tracing: the log density of each observation, at one draw."""
    model, data, observed = given
    if pointwise := offered(model, "pointwise"):
        return {observed[0]: pointwise(draw, **data)}
    sites = sites_at(model, data, draw, observed)
    return {name: site["fn"].log_prob(site["value"]) for name, site in sites.items()}


def replicate(given: tuple[Any, dict[str, Any], list[str]], keyed: tuple[Any, Values]) -> Values:
    model, data, observed = given
    key, draw = as_key(keyed[0]), keyed[1]
    if complete := offered(model, "replicate"):
        return {observed[0]: complete(key, draw, **data)}
    sites = sites_at(model, data, draw, observed)
    return {
        name: spanning(site["fn"], site["value"]).sample(own_key)
        for (name, site), own_key in zip(
            sites.items(), jax.random.split(key, len(sites)), strict=True
        )
    }


def observations(
    model: Any, data: dict[str, Any], sites: dict[str, Site], values: Values
) -> Values:
    """Each observed site's value: one of the arguments or, failing that, computed by the story."""
    observed = {name: site for name, site in sites.items() if site.kind == "observed"}
    found = {name: data[site.argument] for name, site in observed.items() if site.argument}
    if computed := [name for name in observed if name not in found]:

        def read(given: Any, draw: Values) -> Any:
            sites = sites_at(given[0], given[1], draw, computed)
            return {n: jnp.asarray(s["value"]) for n, s in sites.items()}

        one = {name: value[0, :1] for name, value in values.items()}
        found |= {name: value[0] for name, value in over_draws(read, (model, data), one).items()}
    return found
