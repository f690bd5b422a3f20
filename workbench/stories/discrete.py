"""Sum out a story's discrete latent sites, and draw them afterwards, by NumPyro and funsor.

Every value of a site is tried at once, along a new axis to the left of the story's plates. funsor
takes a while to load, so it is imported only for a story that has such a site.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions import Distribution

from workbench import compat
from workbench.contract import Story
from workbench.stories.terms import Message, has_value, is_discrete, unwrap

type Sites = Mapping[str, Message]  # from a plain run of the story


def cannot_sum_out(names: list[str], cause: object) -> ValueError:
    return ValueError(
        f"Site {', '.join(map(repr, names))} is discrete and not observed, and NUTS samples only "
        f"continuous sites. It cannot be summed out: {cause}. Pass its data, or sum it out by hand "
        "(dist.MixtureSameFamily does so)."
    )


def summed_log_density(story: Story, data: Mapping[str, Any], sites: Sites) -> jax.Array:
    """While tracing: the log density of a story whose continuous sites are set."""
    from numpyro.contrib.funsor import config_enumerate, enum, log_density

    discrete = [name for name, site in sites.items() if is_discrete(site)]
    if endless := [name for name in discrete if not sites[name]["fn"].has_enumerate_support]:
        family = type(unwrap(sites[endless[0]]["fn"])[0]).__name__
        raise cannot_sum_out(endless[:1], f"the values of a {family} cannot be listed")
    try:
        return log_density(enum(config_enumerate(story), _free_axis(sites)), (), dict(data), {})[0]
    except Exception as error:  # the same story ran with one value at each site
        cause = "each axis of it, and of the sites that it affects, needs a numpyro.plate, and the "
        raise cannot_sum_out(discrete, f"{cause}story must broadcast over new ones") from error


def draw_discrete(story: Story, data: Mapping[str, Any], sites: Sites, key: Any) -> dict[str, Any]:
    """While tracing: every site's value, with the discrete ones drawn given all the rest."""
    from numpyro.contrib.funsor import config_enumerate, infer_discrete

    drawn = infer_discrete(config_enumerate(story), _free_axis(sites), rng_key=key)
    found = handlers.trace(drawn).get_trace(**data)
    return {
        name: jnp.reshape(found[name]["value"], jnp.shape(site["value"]))
        for name, site in sites.items()
        if has_value(site)
    }


def can_be_drawn(sites: Sites) -> bool:
    """NumPyro can sum over the states of a `scan`, but cannot draw them."""
    return not any(is_discrete(site) and compat.was_in_scan(site) for site in sites.values())


def with_values_pinned(story: Story, sites: Sites) -> Story:
    """The story with only one possible value at each discrete site: the one in `sites`."""

    def pin(site: Message) -> None:
        if is_discrete(site):
            plain = sites[compat.name_in_scan(site)]
            step = compat.step_in_scan(site) if compat.was_in_scan(plain) else ...
            site["fn"] = _Pinned(site["fn"], plain["value"][step])  # type: ignore[index]

    return handlers.substitute(story, substitute_fn=pin)


class _Pinned(Distribution):
    has_enumerate_support = True
    pytree_data_fields = ("base_dist", "value")

    def __init__(self, base_dist: Distribution, value: jax.Array) -> None:
        self.base_dist, self.value = base_dist, value
        super().__init__(base_dist.batch_shape)

    @property
    def support(self) -> Any:
        return self.base_dist.support

    def enumerate_support(self, expand: bool = True) -> Any:
        return self.base_dist.enumerate_support(expand)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        return jnp.where(value == self.value, self.base_dist.log_prob(value), -jnp.inf)


def _free_axis(sites: Sites) -> int:
    plates = (frame for site in sites.values() for frame in site.get("cond_indep_stack", ()))
    return min((frame.dim for frame in plates if frame.dim is not None), default=0) - 1
