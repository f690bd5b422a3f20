"""Stop where summing out discrete sites would give another density than the story's.

A story that does not broadcast over the new axes, as in `z.sum()` or `X @ (z * w)`, can run without
error and be wrong. With every site pinned to one value, the sum must equal the plain density.
"""

from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

from workbench.contract import Story
from workbench.results import Data
from workbench.stories import discrete
from workbench.stories.evaluate import as_key, keys_from
from workbench.stories.sites import Problem, any_value, run
from workbench.stories.terms import Message, is_discrete, is_latent
from workbench.stories.tracing import stage

TRIALS = 8


def check_summing(story: Story, data: Data) -> None:
    names: list[str] = []

    def both_densities(given: Problem, key: Any) -> tuple[Any, Any]:
        def somewhere(site: Message) -> Any:
            if not is_latent(site) or is_discrete(site):
                return None
            transform = biject_to(site["fn"].support)
            shape = transform.inverse_shape(np.shape(any_value(site)))
            return transform(jax.random.normal(as_key(key), shape) / 2)

        sites = run(*given, somewhere, as_key(key))
        names[:] = [name for name, site in sites.items() if is_discrete(site)]
        values = {name: site["value"] for name, site in sites.items() if is_latent(site)}
        continuous = {name: value for name, value in values.items() if name not in names}
        pinned = discrete.with_values_pinned(handlers.substitute(given.story, continuous), sites)
        summed = discrete.summed_log_density(pinned, given.data, sites)
        return log_density(given.story, (), given.data, values)[0], summed

    keys = keys_from(0, TRIALS)
    plain, summed = np.array(
        [*map(stage(both_densities, Problem(story, dict(data)), keys[0]), keys)]
    ).T
    finite = np.isfinite(plain)
    if not np.allclose(summed[finite], plain[finite], rtol=1e-8):
        cause = "the story mixes its entries across a plate, or does not broadcast over new axes"
        raise discrete.cannot_sum_out(names, cause)
