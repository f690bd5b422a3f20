"""NumPyro's own MCMC at its default settings, for analyses that show what ours adds."""

from typing import Any

import jax
import numpy as np
import xarray as xr
from arviz_base import from_dict
from numpyro.infer import MCMC, NUTS

from workbench.api.arguments import prepare
from workbench.results import Data
from workbench.runtime import in_float64


@in_float64
def stock_nuts(
    model: Any, data: Data, seed: int = 0, *, chains: int = 4, draws: int = 1000
) -> xr.DataTree:
    """Sample the story as it is written: no whitening, no shortcut, no Metropolis moves."""
    model, clean, _ = prepare(model, data)
    mcmc = MCMC(
        NUTS(model),
        num_warmup=1000,
        num_samples=draws,
        num_chains=chains,
        chain_method="vectorized",  # compiles once for all the chains
        progress_bar=False,
    )
    mcmc.run(jax.random.key(seed), extra_fields=("energy",), **clean)
    groups = {
        "posterior": mcmc.get_samples(group_by_chain=True),
        "sample_stats": mcmc.get_extra_fields(group_by_chain=True),
    }
    idata: xr.DataTree = from_dict(jax.tree.map(np.asarray, groups))
    return idata
