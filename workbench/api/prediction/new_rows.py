"""New rows on their way into a prediction, and the prediction on its way back to them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.api import arguments
from workbench.checks.mistakes.lint import lint_forwards
from workbench.contract import Contract, Story
from workbench.data.encoding import Encoding
from workbench.data.table import Table
from workbench.results import Array, Classification, Prediction, Values

FAR = 0.25  # how far past the training range a row is flagged, as a share of that range


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupPrediction(Prediction):
    new_group: Array  # the rows with a level that the fit has not seen, which got a fresh effect


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupClassification(Classification):
    new_group: Array


def is_arrays(new: Any, encoding: Encoding) -> bool:
    """Whether `new` is a dict of the model's arguments rather than named columns."""
    if isinstance(new, Table):
        if not new.encoding.agrees_with(encoding):
            raise ValueError("That table is encoded differently. Pass its file or data frame.")
        return True
    names = {entry.name for entry in encoding.inputs}
    return isinstance(new, Mapping) and "X" in new and ("X" not in names or np.ndim(new["X"]) == 2)


def checked_arguments(
    model: Story, new: Any, trained: Values, columns: list[str] | None
) -> tuple[Values, Values]:
    """Return the new arguments that have a value for each row, and then the rest.

    Those of the rest that are left out keep their training values. Observations are ignored.
    """
    contract, observations = Contract(model), arguments.observation_names(model)
    if columns and arguments.column_names(new):
        new = {"X": new}
    if not isinstance(new, Mapping):
        raise TypeError(
            "This model was fitted to arrays, so pass new rows as {'X': X_new}; got "
            f"{type(new).__name__}. To predict from a file, fit to wb.table(...)."
        )
    kept = {name: value for name, value in trained.items() if name not in contract.by_row}
    given = {name: value for name, value in (kept | dict(new)).items() if name not in observations}
    if "X" in given and "X" in trained:
        given["X"] = X = arguments.by_name(given["X"], columns)
        shape = np.shape(np.asarray(X, object) if isinstance(X, list) else X)
        width = trained["X"].shape[1] if trained["X"].ndim == 2 and not contract.any_width else 0
        if width and len(shape) in (1, 2) and (*shape, 1)[1] != width:
            raise ValueError(
                f"The new X has shape {shape}, but the model was fitted to {width} columns, so it "
                f"needs shape (rows, {width})."
            )
    data = arguments.prepare(model, given, observed=False).data
    lint_forwards(model, data)
    rows = {name: value for name, value in data.items() if name in contract.by_row}
    return rows, {name: value for name, value in data.items() if name not in rows}


def flag_new_groups(result: Any, is_new: Array) -> Any:
    kind = GroupClassification if isinstance(result, Classification) else GroupPrediction
    return kind(**vars(result), new_group=is_new)


def flag_extrapolation(result: Any, X: Array, trained: Array) -> Any:
    if not hasattr(result, "extrapolated"):
        return result
    low, high = trained.min(axis=0), trained.max(axis=0)
    lowest, highest = low - FAR * (high - low), high + FAR * (high - low)
    far = np.logical_or(lowest > X, highest < X).any(axis=tuple(range(1, X.ndim)))
    return dataclasses.replace(result, extrapolated=far)


def with_gaps(result: Any, complete: Array) -> Any:
    """Put each prediction back in its row's place. An incomplete row gets NaN."""
    if complete.all():
        return result
    count = int(complete.sum())

    def spread(values: Array, gap: Any = np.nan) -> Array:
        full = np.full((len(complete), *values.shape[1:]), gap)
        full[complete] = values[:count]
        return full

    changes: dict[str, Any] = {
        name: spread(value, False if value.dtype == bool else np.nan)
        for name, value in vars(result).items()
        if isinstance(value, np.ndarray) and name != "classes" and value.ndim
    }
    if quantiles := getattr(result, "quantiles", None):
        changes["quantiles"] = lambda levels, of_mean: spread(quantiles(levels, of_mean).T).T
    if simulate := getattr(result, "simulate", None):

        def with_empty_rows(seed: int, of_mean: bool) -> Array:
            gap = None if hasattr(result, "classes") and not of_mean else np.nan
            return spread(simulate(seed, of_mean).swapaxes(0, 1), gap).swapaxes(0, 1)

        changes["simulate"] = with_empty_rows
    return dataclasses.replace(result, **changes)
