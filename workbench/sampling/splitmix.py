"""Random keys for the sampling loop, by SplitMix64 (Steele, Lea and Flood, 2014).

NUTS splits a key at every leapfrog step. With JAX's default generator, that is a third of the time
of a small model's transition. The keys here have as many bits, and pass through `jax.random`.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import define_prng_impl

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _outputs(key: Any, counters: Any) -> Any:
    """The generator's outputs at these places in the stream that `key` starts."""
    low, high = lax.unstack(key.astype(np.uint64), 0)
    z = (low | (high << 32)) + GOLDEN_GAMMA * (counters + 1)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _as_keys(words: Any) -> Any:
    return jnp.stack([words, words >> 32], axis=-1).astype(np.uint32)


@partial(jax.jit, static_argnums=(1, 2))
def _bits(key: Any, width: int, shape: tuple[int, ...]) -> Any:
    counters = lax.iota(np.uint64, math.prod(shape)).reshape(shape)
    return _outputs(key, counters).astype(f"uint{width}")


SPLITMIX = define_prng_impl(
    name="splitmix64",
    key_shape=(2,),
    seed=lambda seed: _as_keys(seed.astype(np.uint64)),
    split=lambda key, shape: _as_keys(_bits(key, 64, tuple(shape))),
    random_bits=lambda key, width, shape: _bits(key, width, tuple(shape)),
    fold_in=lambda key, index: _as_keys(_outputs(key, jnp.asarray(index, np.uint64))),
)
