"""What the network models share. A layer is one matrix, whose last row holds the biases."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpyro

from workbench.models.logistic import LogisticRegression
from workbench.results import Array

PROBE_ROWS = 24
MOST_WEIGHTS = 20_000
MOST_PRODUCTS = 200_000_000  # multiplications in one pass over the data


def affine(h: Any, w: Any) -> Any:
    return h @ w[:-1] + w[-1]


def record_outputs(a: Any) -> None:
    """Inside a story: keep the output at evenly spaced rows, as the site `outputs`.

    Several outputs are logits, of which only the differences matter, so they are centred.
    """
    kept = a[np.linspace(0, len(a) - 1, min(len(a), PROBE_ROWS)).astype(int)]
    numpyro.deterministic("outputs", kept - kept.mean(1, keepdims=True) if a.ndim == 2 else kept)


def class_positions(y: Any, rows: int, count: int | None) -> tuple[Array, Array]:
    """Return the classes and each row's position among them, as the last layer alone would."""
    last_layer = LogisticRegression(prior_sd=1.0, intercept=False, classes=count)
    _, data, classes = last_layer.prepare(np.ones(rows), y)
    assert classes is not None
    return classes, data["y"]


def check_choice(model: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value := getattr(model, name), str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_count(model: Any, name: str, least: int) -> None:
    value = getattr(model, name)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    object.__setattr__(model, name, int(value))


def check_size(shapes: Iterable[tuple[int, ...]], rows: int) -> None:
    weights = sum(map(math.prod, shapes))
    if weights > MOST_WEIGHTS:
        raise ValueError(f"The network has {weights:,} weights; the limit is {MOST_WEIGHTS:,}.")
    if weights * rows > MOST_PRODUCTS:
        raise ValueError(
            f"{weights:,} weights on {rows:,} rows are too many to sample: the limit on their "
            f"product is {MOST_PRODUCTS:,}."
        )
