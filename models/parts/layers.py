"""What the network models share. A layer is one matrix, whose last row holds the biases."""

import math
from collections.abc import Iterable

import jax
import numpy as np
import numpyro

PROBE_ROWS = 24
MOST_WEIGHTS = 20_000
MOST_PRODUCTS = 200_000_000  # multiplications in one pass over the data


def affine(h: jax.Array, w: jax.Array) -> jax.Array:
    return h @ w[:-1] + w[-1]


def record_outputs(a: jax.Array) -> None:
    """Inside a story: keep the output at evenly spaced rows, as the site `outputs`.

    Several outputs are logits, of which only the differences matter, so they are centred.
    """
    kept = a[np.linspace(0, len(a) - 1, min(len(a), PROBE_ROWS)).astype(int)]
    numpyro.deterministic("outputs", kept - kept.mean(1, keepdims=True) if a.ndim == 2 else kept)


def check_size(shapes: Iterable[tuple[int, ...]], rows: int) -> None:
    weights = sum(map(math.prod, shapes))
    if weights > MOST_WEIGHTS:
        raise ValueError(f"The network has {weights:,} weights; the limit is {MOST_WEIGHTS:,}.")
    if weights * rows > MOST_PRODUCTS:
        raise ValueError(
            f"{weights:,} weights on {rows:,} rows are too many to sample: the limit on their "
            f"product is {MOST_PRODUCTS:,}."
        )
