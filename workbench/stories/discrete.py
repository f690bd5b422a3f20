"""Sum out a story's discrete latent sites, and draw them afterwards, by NumPyro and funsor.

Every value of a site is tried at once, along a new axis to the left of the story's plates. funsor
takes a while to load, so it is imported only for a story that has such a site.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.distributions import CategoricalLogits, constraints

from workbench import compat
from workbench.contract import Story
from workbench.stories.terms import Message, has_value, is_discrete, unwrap

type Sites = Mapping[str, Message]  # from a plain run of the story


def cannot_sum_out(names: list[str], cause: str) -> ValueError:
    return ValueError(
        f"Site {', '.join(map(repr, names))} is discrete and not observed, and NUTS samples only "
        f"continuous sites. It cannot be summed out: {cause}. Pass its data, or sum it out by hand "
        "(dist.MixtureSameFamily does so)."
    )


def summed_log_density(story: Story, data: Mapping[str, Any], sites: Sites) -> jax.Array:
    """While tracing: the log density of a story whose continuous sites are set."""
    from numpyro.contrib.funsor import enum, log_density

    discrete = [name for name, site in sites.items() if is_discrete(site)]
    if endless := [name for name in discrete if not sites[name]["fn"].has_enumerate_support]:
        family = type(unwrap(sites[endless[0]]["fn"])[0]).__name__
        raise cannot_sum_out(endless[:1], f"the values of a {family} cannot be listed")
    try:
        return log_density(enum(_enumerated(story), _free_axis(sites)), (), dict(data), {})[0]
    except Exception as error:  # the same story ran with one value at each site
        cause = "each axis of it, and of the sites that it affects, needs a numpyro.plate, and the "
        raise cannot_sum_out(discrete, f"{cause}story must broadcast over new ones") from error


def draw_discrete(story: Story, data: Mapping[str, Any], sites: Sites, key: Any) -> dict[str, Any]:
    """While tracing: every site's value, with the discrete ones drawn given all the rest."""
    from numpyro.contrib.funsor import infer_discrete

    inferred = infer_discrete(_enumerated(story), _free_axis(sites), rng_key=key)
    indices = handlers.trace(inferred).get_trace(**data)
    drawn = {}
    for name in (name for name, site in sites.items() if is_discrete(site)):
        index = indices.get(_index_site(name), indices[name])["value"]
        drawn[name] = _first_value(sites[name]) + index.reshape(sites[name]["value"].shape)
    found = handlers.trace(handlers.substitute(story, drawn)).get_trace(**data)
    return {name: site["value"] for name, site in found.items() if has_value(site)}


def can_be_drawn(sites: Sites) -> bool:
    """NumPyro can sum over the states of a `scan`, but cannot draw them."""
    return not any(is_discrete(site) and compat.was_in_scan(site) for site in sites.values())


def with_values_pinned(story: Story, sites: Sites) -> Story:
    """The story with only one possible value at each discrete site: the one in `sites`."""

    def pin(site: Message) -> None:
        if is_discrete(site) and (plain := sites.get(compat.name_in_scan(site))):
            step = compat.step_in_scan(site) if compat.was_in_scan(plain) else ...
            values = site["fn"].enumerate_support(expand=False).ravel()
            log_probs = jax.vmap(site["fn"].log_prob, out_axes=-1)(values)
            log_probs = jnp.where(values == plain["value"][step][..., None], log_probs, -jnp.inf)
            site["fn"] = _Table(log_probs, _first_value(site))  # type: ignore[index]

    return handlers.substitute(story, substitute_fn=pin)


class _Table(CategoricalLogits):
    """A log probability for each whole number from `first` on. They need not sum to 1."""

    pytree_aux_fields = ("first",)

    def __init__(self, logits: jax.Array, first: int) -> None:
        self.first = first
        super().__init__(logits, validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(self.first, self.first + self.logits.shape[-1] - 1)

    def enumerate_support(self, expand: bool = True) -> Any:
        return super().enumerate_support(expand) + self.first

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        chosen = jnp.arange(self.logits.shape[-1]) == value[..., None] - self.first
        return jnp.where(chosen, self.logits, 0).sum(axis=-1)


def _enumerated(story: Story) -> Story:
    """NumPyro lists a site's values from 0, whatever its support, so count from its first value."""
    from numpyro.contrib.funsor import config_enumerate

    def from_first(site: Message) -> Any:
        if not is_discrete(site) or not (first := _first_value(site)):
            return None
        count = len(site["fn"].enumerate_support(expand=False))
        site["is_observed"] = True  # type: ignore[index]
        return first + numpyro.sample(_index_site(site["name"]), _Table(jnp.zeros(count), 0))

    return config_enumerate(handlers.substitute(story, substitute_fn=from_first))


def _index_site(name: str) -> str:
    return f"_{name}_index"


def _first_value(site: Message) -> int:
    return int(getattr(site["fn"].support, "lower_bound", 0))


def _free_axis(sites: Sites) -> int:
    plates = (frame for site in sites.values() for frame in site.get("cond_indep_stack", ()))
    return min((frame.dim for frame in plates if frame.dim is not None), default=0) - 1
