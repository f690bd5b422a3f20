"""Random keys for the sampling loop, by SplitMix64 (Steele, Lea and Flood, 2014).

NUTS splits a key at every leapfrog step. With JAX's default generator, that is a third of the time
of a small model's transition. The keys here have as many bits, and pass through `jax.random`.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from workbench import compat

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _outputs(key: jax.Array, counters: jax.Array) -> jax.Array:
    """The generator's outputs at these places in the stream that `key` starts."""
    low, high = lax.unstack(key.astype(np.uint64), 0)
    z = (low | (high << 32)) + GOLDEN_GAMMA * (counters + 1)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _as_keys(words: jax.Array) -> jax.Array:
    return jnp.stack([words, words >> 32], axis=-1).astype(np.uint32)


@partial(jax.jit, static_argnums=(1, 2))
def _bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    counters = lax.iota(np.uint64, math.prod(shape)).reshape(shape)
    return _outputs(key, counters).astype(f"uint{width}")


SPLITMIX = compat.define_generator(
    name="splitmix64",
    seed=lambda seed: _as_keys(seed.astype(np.uint64)),
    split=lambda key, shape: _as_keys(_bits(key, 64, tuple(shape))),
    random_bits=lambda key, width, shape: _bits(key, width, tuple(shape)),
    fold_in=lambda key, index: _as_keys(_outputs(key, jnp.asarray(index, np.uint64))),
)


def as_default_key(key: jax.Array) -> jax.Array:
    """A model gets JAX's default kind of key, which every distribution accepts."""
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")
