"""Run a story again at given draws: forwards to simulate, or to read off its observed sites."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from workbench.sampling.runtime import in_float64
from workbench.sampling.staging import stage, trace
from workbench.sampling.story import Story, run
from workbench.sampling.terms import Message, Term, is_latent, is_observed, spanning

BATCH_ELEMENTS = 2**20
LARGEST_BATCH = 1000


@in_float64
def in_batches(
    function: Callable[..., Any],
    given: Any,
    draws: Any,
    *inputs: Any,
    reduce: Callable[[Any, Any], Any] | None = None,
) -> Callable[..., Iterator[tuple[int, Any]]]:
    """Compile `function(given, draw, *inputs)` to run over the first axis of `draws`.

    The returned function takes inputs of the same shapes. It yields, for each batch of draws, their
    number and the results, or `reduce(results, weights)` with weights that sum to 1. A batch is
    small enough to hold whatever the size of the data.
    """
    count = len(jax.tree.leaves(draws)[0])
    one = jax.tree.map(lambda values: values[0], draws)
    largest = trace(function, given, one, *inputs)[0].largest
    size = int(np.clip(BATCH_ELEMENTS // largest, 1, min(LARGEST_BATCH, count)))

    def batched(given: Any, batch: Any, used: Any, *inputs: Any) -> Any:
        results = jax.vmap(lambda draw: function(given, draw, *inputs))(batch)
        return reduce(results, (jnp.arange(size) < used) / used) if reduce else results

    def batch_at(start: int) -> Any:
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return jax.tree.map(lambda values: values[rows], draws)

    compiled = stage(batched, given, batch_at(0), size, *inputs)

    def batches(*inputs: Any) -> Iterator[tuple[int, Any]]:
        for start in range(0, count, size):
            used = min(size, count - start)
            results = compiled(batch_at(start), used, *inputs)
            yield used, results if reduce else jax.tree.map(lambda r, used=used: r[:used], results)

    return batches


def over_draws(function: Callable[..., Any], given: Any, draws: Any) -> Any:
    """Return `function(given, draw)` for every draw along the first axis."""
    parts = [results for _, results in in_batches(function, given, draws)()]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def log_joint(story: Story, data: Mapping[str, Any], draws: Mapping[str, Any]) -> Any:
    """Return the story's log density at each draw of its latent sites."""
    return over_draws(
        lambda given, draw: log_density(given[0], (), given[1], draw)[0],
        (story, dict(data)),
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
        step = site["infer"].get("_scan_current_index", 0)
        own = jax.random.fold_in(jax.random.fold_in(key, zlib.crc32(site["name"].encode())), step)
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
