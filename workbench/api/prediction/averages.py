"""The expected outcome, averaged over the training rows while some inputs are set."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.prediction.blocks import BLOCK_SIZES
from workbench.contract import Contract
from workbench.data.encoding import Encoding
from workbench.data.values import Column
from workbench.results import Array, Values
from workbench.stories.batching import over_draws

MOST_PREDICTED = 5_000_000  # distinct rows times settings
ROWS_AT_ONCE = 20_000
GAUSSIAN_DRAWS, NOISES = 200, 50

# Here a table has a column for each input, which holds numbers or the positions of levels.


def training_inputs(fit: BaseFit, encoding: Encoding) -> pd.DataFrame:
    inputs = encoding.decode(fit.data["X"]) if fit.inputs is None else fit.inputs
    return pd.DataFrame(inputs, range(len(fit.data["X"])))


def averages(
    fit: BaseFit, encoding: Encoding, settings: pd.DataFrame, signs: tuple[int, ...] = (1,)
) -> Array:
    """Return the average under each row of `settings`, as (draw, setting) or (..., class).

    With several `signs`, each run of that many settings gives one signed sum.
    """
    others = training_inputs(fit, encoding).drop(columns=settings.columns)
    if len(others.columns):
        counts = others.value_counts(sort=False)
        others, shares = counts.index.to_frame(index=False), counts.to_numpy() / counts.sum()
    else:
        others, shares = others[:1], np.ones(1)
    if (size := len(settings) * len(others)) > MOST_PREDICTED:
        raise ValueError(
            f"{len(settings):,} settings at {len(others):,} different rows need {size:,} "
            f"predictions, and the limit is {MOST_PREDICTED:,}. Ask for fewer values."
        )
    weights = np.outer(signs, shares).ravel()
    step = len(signs) * max(1, ROWS_AT_ONCE // len(weights))
    total = _gaussian_sums if Contract(fit.model).weighted_outputs else _sums
    parts = []
    for start in range(0, len(settings), step):
        table = settings[start : start + step].merge(others, how="cross")
        parts.append(total(fit, _arguments(fit, encoding, table), weights))
    return np.concatenate(parts, axis=1)


def _arguments(fit: BaseFit, encoding: Encoding, table: pd.DataFrame) -> Values:
    columns = {entry.name: entry.labelled(table[entry.name]) for entry in encoding.inputs}
    if fit.inputs is not None:
        return dict(fit.model.design_rows(pd.DataFrame(columns)))
    read = {entry.name: Column(entry.kind, columns[entry.name]) for entry in encoding.inputs}
    return {"X": encoding.matrix(read, np.ones(len(table), bool))}


def _sums(fit: BaseFit, rows: Values, weights: Array) -> Array:
    """Weight each run of rows. Only one block's draws are held at a time."""
    count = len(rows["X"])
    total: Array | float = 0.0
    for block in np.split(np.arange(count), range(BLOCK_SIZES[-1], count, BLOCK_SIZES[-1])):
        means = fit.predict({name: own[block] for name, own in rows.items()}).draws(of="mean")
        run, place = np.divmod(block, len(weights))
        shares = np.eye(count // len(weights))[run] * weights[place, None]
        total += np.moveaxis(np.tensordot(means, shares, (1, 0)), -1, 1)
    return np.asarray(total)


def _gaussian_sums(fit: BaseFit, rows: Values, weights: Array) -> Array:
    """A Gaussian process's sums are Gaussian given a draw. Draws are costly, so each is reused."""

    def moments(given: tuple[Any, ...], draw: Values) -> Any:
        model, data, runs, weights = given
        return model.weighted_outputs(draw, runs, weights, **data)

    latent = fit.latent_draws()
    few = {name: own[:: max(1, len(own) // GAUSSIAN_DRAWS)] for name, own in latent.items()}
    runs = rows["X"].reshape(-1, len(weights), rows["X"].shape[1])
    mean, variance = over_draws(moments, (fit.model, fit.data, runs, weights), few)
    noise = np.random.default_rng(0).normal(size=(NOISES, len(mean), 1))
    return np.concatenate(mean + np.sqrt(variance) * noise)
