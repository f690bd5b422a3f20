"""Defaults scaled to the data, so that a fit does not depend on a column's units or origin."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist

from workbench.models.parts.linear import Centred, Intercept, is_free
from workbench.results import Array

WEAK = 2.5  # a default prior's sd, in units of what the data makes plausible
AMPLE_ROWS = 50  # beyond the number of weights
BLOCK_ROWS = 8192


class Scale(NamedTuple):
    """Where each column lies, and how far it strays from there. `spread` is always positive."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: Array, *, centred: bool = True) -> "Scale":
        """Measure columns about their means or, if not `centred`, about zero."""
        origin = values[0] if centred else np.zeros_like(values[0])
        blocks = [values[start : start + BLOCK_ROWS] for start in range(0, len(values), BLOCK_ROWS)]
        centre = origin
        if centred:
            centre = origin + sum((block - origin).sum(axis=0) for block in blocks) / len(values)
        spread = np.sqrt(sum(((block - centre) ** 2).sum(axis=0) for block in blocks) / len(values))
        if not np.isfinite(spread).all():
            raise ValueError("The data holds values too large to square in float64; rescale it.")
        return cls(centre, np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0)))


def output_scale(y: Array, intercept: Intercept) -> Scale:
    """What the weights have to explain: y about its mean, or about a fixed intercept."""
    if isinstance(intercept, float):
        return Scale.of(y - intercept, centred=False)
    return Scale.of(y, centred=is_free(intercept))


def default_noise_sd(output: Scale, spare_rows: float = np.inf) -> dist.Distribution:
    """The noise may be all of sd(y), and few rows cannot outweigh a prior that doubts it."""
    width = WEAK if spare_rows < AMPLE_ROWS else 1.0
    return dist.HalfNormal(width * output.spread, validate_args=False)


def log_uniform(low: Array, high: Array) -> dist.Distribution:
    with jax.enable_x64(True):
        return dist.LogUniform(low, high, validate_args=False)


def log_normal(median: Array | float, log_sd: float) -> dist.Distribution:
    return dist.LogNormal(np.log(median), log_sd, validate_args=False)


def noise_and_intercept(columns: Scale, output: Scale, spare_rows: float) -> dict[str, object]:
    """The defaults that every regression shares."""
    level = dist.Normal(output.centre, WEAK * output.spread, validate_args=False)
    noise_sd = default_noise_sd(output, spare_rows)
    return {"noise_sd": noise_sd, "intercept": Centred(columns.centre, level)}
