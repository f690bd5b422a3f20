"""Run a function over many draws through one compiled shape, in bounded memory."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workbench.runtime import in_float64
from workbench.stories import programs
from workbench.stories.tracing import PROGRAMS_KEPT, Traced, stage, trace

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
    program, constants, numbers = trace(function, given, one, *inputs)
    operands = jax.device_put(constants + numbers)
    batched_values = programs.reached_from(
        program.jaxpr, program.inputs[: len(jax.tree.leaves(one))]
    )
    largest = max([1, *map(programs.size_of, batched_values)])
    size = int(np.clip(BATCH_ELEMENTS // largest, 1, min(LARGEST_BATCH, count)))

    def batched(_: None, operands: Any, batch: Any, used: Any, *inputs: Any) -> Any:
        results = _over_a_batch(program)(operands, batch, inputs)
        return reduce(results, (jnp.arange(size) < used) / used) if reduce else results

    def batch_at(start: int) -> Any:
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return jax.tree.map(lambda values: values[rows], draws)

    compiled = stage(batched, None, operands, batch_at(0), size, *inputs)

    def batches(*inputs: Any) -> Iterator[tuple[int, Any]]:
        for start in range(0, count, size):
            used = min(size, count - start)
            results = compiled(operands, batch_at(start), used, *inputs)
            yield used, results if reduce else jax.tree.map(lambda r, used=used: r[:used], results)

    return batches


def over_draws(function: Callable[..., Any], given: Any, draws: Any) -> Any:
    """Return `function(given, draw)` for every draw along the first axis."""
    parts = [results for _, results in in_batches(function, given, draws)()]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


@functools.lru_cache(PROGRAMS_KEPT)
def _over_a_batch(program: Traced) -> Callable[..., Any]:
    def at_draw(operands: Any, draw: Any, inputs: tuple[Any, ...]) -> Any:
        return program(operands, draw, *inputs)

    return jax.jit(jax.vmap(at_draw, (None, 0, None)))
