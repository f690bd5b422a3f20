"""Run a story again at given draws: forwards to simulate, or to read off its observed sites."""

import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpyro.infer.util import log_density

from workbench import compat
from workbench.contract import Story
from workbench.stories.batching import over_draws
from workbench.stories.sites import Problem, run
from workbench.stories.terms import Message, Term, is_latent, is_observed, spanning


def log_joint(story: Story, data: Mapping[str, Any], draws: Mapping[str, Any]) -> Any:
    """Return the story's log density at each draw of its latent sites."""
    return over_draws(
        lambda given, draw: log_density(given.story, (), given.data, draw)[0],
        Problem(story, dict(data)),
        dict(draws),
    )


def sites_at(story: Story, data: Mapping[str, Any], draw: Mapping[str, Any]) -> dict[str, Any]:
    """While tracing: every site of the story, with its latent sites set to `draw`."""

    def value_of(site: Message) -> Any:
        if is_latent(site) and site["name"] not in draw:
            raise ValueError(f"The draws have no site {site['name']!r}, which the model needs.")
        return draw[site["name"]] if is_latent(site) else None

    return run(story, data, value_of)


def terms_at(story: Story, data: Mapping[str, Any], draw: Mapping[str, Any]) -> dict[str, Term]:
    """While tracing: the observed sites, with the latent ones set to `draw`."""
    sites = sites_at(story, data, draw)
    return {name: Term(site) for name, site in sites.items() if is_observed(site)}


def keys_from(seed: int | np.random.SeedSequence, count: int) -> Any:
    """Return `count` random keys as plain numbers, for `as_key` to open while tracing."""
    return np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32)


def as_key(numbers: Any) -> Any:
    return jax.random.wrap_key_data(numbers, impl="threefry2x32")


def draw_afresh(site: Message, key: Any) -> Any:
    """While tracing: a new value for a site, in the shape of any that it has, by a key of its own.

    Inside `scan`, the site's own key comes first: NumPyro continues a forecast by it.
    """
    if (own := site["kwargs"].get("rng_key")) is None:
        named = jax.random.fold_in(key, zlib.crc32(site["name"].encode()))
        own = jax.random.fold_in(named, compat.step_in_scan(site))
    distribution = site["fn"] if site["value"] is None else spanning(site["fn"], site["value"])
    try:
        return distribution.sample(own, site["kwargs"].get("sample_shape", ()))
    except NotImplementedError:
        raise ValueError(
            f"Site {site['name']!r} cannot be simulated: its distribution has no `sample`. A "
            "simulation needs proper priors, and distributions that have a sampler."
        ) from None


def simulated_sites(
    story: Story, data: Mapping[str, Any], key: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    """While tracing: every site drawn afresh, observed ones included, unless it is `given`."""

    def value_of(site: Message) -> Any:
        known = is_latent(site) and site["name"] in given
        return given[site["name"]] if known else draw_afresh(site, key)

    return run(story, data, value_of)
