"""Run a function over many draws through one compiled shape, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workbench.runtime import in_float64
from workbench.stories.tracing import stage, trace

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
