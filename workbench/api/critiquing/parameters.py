"""Read a fit's priors and estimates for the checks."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import read_draws
from workbench.checks.critique.priors import Prior
from workbench.checks.critique.sway import Estimates
from workbench.checks.names import scalar_names
from workbench.results import Array, Values
from workbench.runtime import in_float64
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import sites_at
from workbench.stories.terms import is_discrete, is_imputed, is_latent, unwrap
from workbench.stories.tracing import trace

MOST_ELEMENTS = 2000  # of a site
MOST_DRAWS = 2000


def read_parameters(fit: BaseFit, latent: Values) -> tuple[Estimates, list[Prior], dict[str, str]]:
    """The estimates at every draw; the priors, at the `prior_draws`; and why others are left."""
    draws, labels, _ = read_draws(fit.idata, list(fit.sites))

    def names(site: str) -> list[str]:
        return scalar_names({site: draws[site].shape[2:]}, labels)

    def is_small(site: str) -> bool:
        return math.prod(fit.sites[site].shape) <= MOST_ELEMENTS

    # A value for each row always follows its own row, so it stands in only if there is no other.
    shown = [site for site in fit.identified if is_small(site) and not is_by_row(fit, site)]
    shown, count = shown or fit.identified, len(next(iter(latent.values())))
    flat = (draws[site].reshape(count, -1)[:, :MOST_ELEMENTS] for site in shown)
    values = np.hstack([np.empty((count, 0)), *flat])
    moves = values.std(axis=0) > 1e-12 * np.abs(values[0])
    named = np.array([name for site in shown for name in names(site)[:MOST_ELEMENTS]], object)
    estimates = Estimates(named[moves].tolist(), values[:, moves])

    first, left = {name: own[0] for name, own in latent.items()}, {}
    follows = in_float64(trace)(_settings, (fit.model, fit.data), first).program.depends_on()
    for site, parts in follows.items():
        if any(parts):
            left[site] = "Its prior is learnt, through those of other parameters."
        elif not is_small(site):
            left[site] = f"It has over {MOST_ELEMENTS:,} elements."
    sites = [site for site in fit.sites if site in follows and site not in left]
    chosen = {name: own[prior_draws(count)] for name, own in latent.items()}
    found = over_draws(_unconstrained, (fit.model, fit.data, sites), chosen) if sites else {}
    priors = []
    for site in sites:
        free, density = found[site]
        if not np.isfinite(free + density).all():
            left[site] = "Its density is not finite at every draw."
            continue
        own = names(site) if density.shape[1] == len(names(site)) else [site] * free.shape[1]
        is_hidden = site not in fit.identified or site.startswith("centred_")
        priors.append(Prior(site, [] if is_hidden else own, free, density))
    return estimates, priors, left


def is_by_row(fit: BaseFit, site: str) -> bool:
    """Whether a parameter has a value for each observation."""
    return fit.sites[site].shape[:1] in {fit.sites[own].shape[:1] for own in fit.observed} - {()}


def prior_draws(count: int) -> Array:
    return np.arange(0, count, -(-count // MOST_DRAWS))


def _settings(given: Any, draw: Values) -> dict[str, list[Any]]:
    """While tracing: the arrays inside each continuous site's prior."""
    model, data = given
    sites = sites_at(model, data, draw)
    return {
        name: [leaf for leaf in jax.tree.leaves(site["fn"]) if isinstance(leaf, jax.core.Tracer)]
        for name, site in sites.items()
        if is_latent(site) and not is_discrete(site) and not is_imputed(name, sites)
    }


def _unconstrained(given: Any, draw: Values) -> dict[str, tuple[Any, Any]]:
    """While tracing: each site's value and log prior density, on the scale that has no bounds."""
    model, data, wanted = given
    sites, found = sites_at(model, data, draw), {}
    for name in wanted:
        family, value = unwrap(sites[name]["fn"])[0], sites[name]["value"]
        transform = biject_to(family.support)
        free = transform.inv(value)
        density, jacobian = family.log_prob(value), transform.log_abs_det_jacobian(free, value)
        if family.event_dim:
            density, jacobian = jnp.sum(density), jnp.sum(jacobian)
        found[name] = jnp.ravel(free), jnp.ravel(density + jacobian)
    return found
