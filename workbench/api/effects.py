"""What one input does to the outcome, for any model that was fitted to a table."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.prediction.averages import averages, training_inputs
from workbench.contract import Contract
from workbench.data.cells import listing
from workbench.data.encoding import Encoding, Input
from workbench.progress import shown_as
from workbench.results import Array, interval_levels

POINTS = 50  # along an input with more values than this
FEW_CURVES = 5  # if `by` has more numbers, these quantiles of it stand in
CURVE_QUANTILES = (0.1, 0.5, 0.9)


@shown_as("averaging over the rows")
def effect(
    fit: BaseFit,
    name: str,
    by: str | None,
    values: Sequence[Any] | None,
    at: Mapping[str, Any] | None,
    label: Any,
    probability: float,
) -> pd.DataFrame:
    """See `Fit.effect`."""
    encoding, tails = _encoding_of(fit), interval_levels(probability)
    trained, entries = training_inputs(fit, encoding), [find_input(fit, name)]
    axes = [_grid(entries[0], trained[name]) if values is None else _read(entries[0], values)]
    if by is not None:
        entries.append(find_input(fit, by))
        axes.append(_curves(entries[1], trained[by]))
    settings = _settings(fit, entries, axes, at)
    classes = shown_classes(fit, label)
    draws = _on_scale(fit, averages(fit, encoding, settings), classes).reshape(
        -1, len(settings) * max(len(classes), 1)
    )
    shown = [pd.Series(each.shown(settings[each.name]), name=each.name) for each in entries]
    if len(classes) > 1:
        shown = [own.repeat(len(classes)).reset_index(drop=True) for own in shown]
        shown.append(pd.Series(classes * len(settings), name=encoding.target))
    lower, upper = np.quantile(draws, tails, axis=0)
    found = pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper})
    return pd.concat([*shown, found], axis=1)


@shown_as("averaging over the rows")
def contrast(
    fit: BaseFit,
    name: str,
    pair: tuple[Any, Any],
    at: Mapping[str, Any] | None,
    label: Any,
    probability: float,
) -> pd.Series:
    """See `Fit.contrast`."""
    encoding, tails, entry = _encoding_of(fit), interval_levels(probability), find_input(fit, name)
    settings = _settings(fit, [entry], [_read(entry, pair)], at)
    if len(classes := shown_classes(fit, label)) > 1:
        raise ValueError(
            f"Pass label=, the class whose probability to compare: {listing(classes)}."
        )
    draws = _on_scale(fit, averages(fit, encoding, settings, (1, -1)), classes).ravel()
    lower, upper = np.quantile(draws, tails)
    found = {"mean": draws.mean(), "sd": draws.std(), "lower": lower, "upper": upper}
    found["probability_positive"] = np.mean(draws > 0)
    return pd.Series(found, name=f"{name}: {pair[0]} minus {pair[1]}")


def find_input(fit: BaseFit, name: str) -> Input:
    entries = {entry.name: entry for entry in _encoding_of(fit).inputs}
    if not (isinstance(name, str) and name in entries):
        near = difflib.get_close_matches(str(name), entries, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        known = f"Its inputs are {listing(list(entries), 30)}." if entries else "It has none."
        raise ValueError(f"The fit has no input {name!r}.{hint} {known}")
    return entries[name]


def shown_classes(fit: BaseFit, label: Any) -> list[Any]:
    """Those whose probabilities are the outcome. A number or a rating has none."""
    classes = [] if fit.classes is None else fit.classes.tolist()
    if label is None:
        is_rating = Contract(fit.model).class_scores is not None
        return [] if is_rating else classes[len(classes) == 2 :]
    if found := [each for each in classes if label in (each, str(each))]:
        return found
    known = f"The classes are {listing(classes)}." if classes else "The outcome is a number."
    raise ValueError(f"label picks a class, and there is no class {label!r}. {known}")


def _on_scale(fit: BaseFit, draws: Array, shown: list[Any]) -> Array:
    if fit.classes is None:
        return draws
    if not shown:
        return np.asarray(draws @ fit.model.class_scores)
    return draws[..., [fit.classes.tolist().index(each) for each in shown]]


def _encoding_of(fit: BaseFit) -> Encoding:
    if fit.encoding is None:
        raise ValueError(
            "This model was fitted to arrays, so its inputs have no names. Use a table."
        )
    if fit.encoding.target is None:
        raise ValueError("This model has no outcome, so its inputs have no effect on one.")
    return fit.encoding


def _settings(
    fit: BaseFit, entries: list[Input], axes: list[Array], at: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Every combination, with the first input changing fastest."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must map inputs to their values, as in {{'age': 40}}; got {at!r}.")
    names = [*(entry.name for entry in entries), *(at or ())]
    if len(set(names)) < len(names):
        raise ValueError(f"An input can be set only once, but these were named: {listing(names)}.")
    held = [_read(find_input(fit, name), [value]) for name, value in (at or {}).items()]
    grid = pd.MultiIndex.from_product([*axes, *held][::-1], names=names[::-1])
    return grid.to_frame(index=False)


def _read(entry: Input, values: Sequence[Any]) -> Array:
    """Values are spelt as in a table of new rows, except that a group must be a known one."""
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"Give {entry.name} a list of one or more values; got {values!r}.")
    alone = Encoding((replace(entry, is_group=False),))
    _, columns, complete = alone.read({entry.name: list(values)})
    if complete.sum() < len(values):
        raise ValueError(f"{entry.name} cannot be set to a missing value.")
    return entry.plain(pd.Series(columns[entry.name].values))


def _grid(entry: Input, trained: pd.Series) -> Array:
    distinct = np.unique(trained)
    if entry.kind == "category" or len(distinct) <= POINTS:
        return distinct
    even = np.linspace(distinct[0], distinct[-1], POINTS)
    return even if np.any(distinct % 1) else even.round()


def _curves(entry: Input, trained: pd.Series) -> Array:
    if entry.kind == "category" or trained.nunique() <= FEW_CURVES:
        return np.unique(trained)
    return np.unique(np.quantile(trained, CURVE_QUANTILES, method="inverted_cdf"))
