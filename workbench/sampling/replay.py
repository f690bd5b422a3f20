"""Run a story again at given draws: forwards to simulate, or to read off its observed sites."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Unit
from numpyro.infer.util import log_density
from numpyro.primitives import Messenger

from workbench.sampling.runtime import in_float64
from workbench.sampling.staging import stage, trace
from workbench.sampling.story import Story, is_latent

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

    def run(*inputs: Any) -> Iterator[tuple[int, Any]]:
        for start in range(0, count, size):
            used = min(size, count - start)
            results = compiled(batch_at(start), used, *inputs)
            yield used, results if reduce else jax.tree.map(lambda r, used=used: r[:used], results)

    return run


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


def sites_at(
    story: Story, data: Mapping[str, Any], draw: Mapping[str, Any], observed: list[str]
) -> dict[str, Any]:
    """While tracing: the `observed` sites of the story, with its latent sites set to `draw`."""

    def value_of(site: Mapping[str, Any]) -> Any:
        name = site["name"]
        if not is_latent(site) or name in observed:
            return None
        if name not in draw:
            raise ValueError(f"The draws have no site {name!r}, which the model needs.")
        return draw[name]

    replayed = handlers.substitute(handlers.seed(story, 0), substitute_fn=value_of)
    sites = handlers.trace(replayed).get_trace(**data)
    for name, site in sites.items():
        if is_latent(site) and name in draw:
            wanted = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
            if wanted != jnp.shape(draw[name]):
                raise ValueError(
                    f"With this data, site {name!r} has shape {wanted}, "
                    f"but it was fitted with shape {jnp.shape(draw[name])}."
                )
    return {name: sites[name] for name in observed}


def keys_from(seed: int | np.random.SeedSequence, count: int) -> Any:
    """Return `count` random keys as plain numbers, for `as_key` to open while tracing."""
    return np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32)


def as_key(numbers: Any) -> Any:
    return jax.random.wrap_key_data(numbers, impl="threefry2x32")


def simulate_sites(story: Story, data: Mapping[str, Any], keys: Any) -> dict[str, Any]:
    """Draw every site from the prior, observed ones included, once for each of `keys`."""

    def run(given: tuple[Story, dict[str, Any]], key: Any) -> dict[str, Any]:
        with handlers.trace() as sites, handlers.seed(rng_seed=as_key(key)), Unobserved():
            given[0](**given[1])
        kept = (s for s in sites.values() if s["type"] in ("sample", "deterministic"))
        return {s["name"]: s["value"] for s in kept if not isinstance(s.get("fn"), Unit)}

    return dict(over_draws(run, (story, dict(data)), keys))


class Unobserved(Messenger):
    """Draw each observed site afresh, in the shape of its data."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["is_observed"] and not isinstance(msg["fn"], Unit):
            msg["fn"] = spanning(msg["fn"], msg["value"])
            msg["value"], msg["is_observed"] = None, False


def spanning(distribution: Any, value: Any) -> Any:
    """Expand a distribution over the axes along which `value` broadcasts against it."""
    batch = jnp.shape(value)[: jnp.ndim(value) - distribution.event_dim]
    return distribution.expand(jnp.broadcast_shapes(batch, distribution.batch_shape))
