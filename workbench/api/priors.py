"""A fit's prior: draws from it, and its density at the posterior's draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from workbench.api import arguments
from workbench.api.base_fit import BaseFit
from workbench.api.datatree import SAMPLE_DIMS, add_group
from workbench.checks.sbc.simulate import simulate_once
from workbench.results import Values
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import keys_from, sites_at


def draw_from_prior(fit: BaseFit, sites: Sequence[str], count: int, seed: int = 0) -> Values:
    """The story run forwards `count` times. Whatever the `sites` do not need is not computed."""
    arguments.check_storage("The prior's draws", count * _size(fit, sites))
    keys = keys_from(arguments.whole_number("seed", seed, 0), count)
    return dict(over_draws(_simulated, (fit.model, fit.data, list(sites)), keys))


def add_prior(fit: BaseFit, draws: int, seed: int) -> xr.DataTree:
    """See `Fit.add_prior`."""
    count, parameters = arguments.whole_number("draws", draws, 1), list(fit.draws)
    values = draw_from_prior(fit, [*parameters, *fit.observed], count, seed)
    add_group(fit.idata, "prior", {name: values[name][None] for name in parameters})
    return add_group(fit.idata, "prior_predictive", {n: values[n][None] for n in fit.observed})


def add_log_prior(fit: BaseFit) -> xr.DataTree:
    """See `Fit.add_log_prior`."""
    leading = [fit.idata["posterior"].sizes[dim] for dim in SAMPLE_DIMS]
    found = over_draws(_log_priors, (fit.model, fit.data), fit.latent_draws())
    values = {name: own.reshape(*leading, *own.shape[1:]) for name, own in found.items()}
    return add_group(fit.idata, "log_prior", values)


def _size(fit: BaseFit, sites: Sequence[str]) -> int:
    return sum(int(np.prod(fit.sites[name].shape)) for name in sites)


def _simulated(given: Any, key: Any) -> Values:
    model, data, sites = given
    values = simulate_once((model, data), key)
    return {name: values[name] for name in sites}


def _log_priors(given: Any, draw: Values) -> Values:
    model, data = given
    sites = sites_at(model, data, draw)
    return {name: sites[name]["fn"].log_prob(value) for name, value in draw.items()}
