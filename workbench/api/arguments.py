"""Check a model and its data, and resolve the model's defaults, before anything compiles."""

import copy
import difflib
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from workbench.contract import Contract, Story
from workbench.results import Array, Data, Prepared

if TYPE_CHECKING:
    from workbench.data.table import Table

MOST_STORED = 500_000_000  # numbers in one group of a DataTree: 4 GB


def read(
    model: Story, data: Any, reading: dict[str, Any], *, observed: bool = True
) -> tuple[Story, Any]:
    """If the model names its own columns, read them. It then comes back with its design learnt."""
    if isinstance(model, type) or Contract(model).named_columns is None or are_arguments(data):
        if reading:
            raise TypeError(f"Unexpected option {next(iter(reading))!r}: no table is read.")
        return model, data
    from workbench.api.formulas import read_for

    return read_for(model, data, reading, observed=observed)


def are_arguments(data: Any) -> bool:
    """Whether these are a formula model's own arrays. A column called X would have one axis."""
    if (table := as_table(data)) is not None:
        return table.inputs is not None
    if not isinstance(data, Mapping):
        return False
    return not data or np.ndim(data.get("X", data.get("x", ()))) == 2


def prepare(model: Story, data: Data | None, *, observed: bool = True) -> Prepared:
    """Return the resolved model and private copies of its data.

    Unless `observed`, the observations may be left out.
    """
    if isinstance(model, type):
        raise TypeError(f"Pass an instance, {model.__name__}(...), rather than the class.")
    if not callable(model):
        raise TypeError(
            f"The model must be a NumPyro function or a model, got {type(model).__name__}."
        )
    model, data = read(model, data, {}, observed=observed)
    if data is not None and not isinstance(data, Mapping):
        raise TypeError(
            f"The data must be a dict of the model's arguments, such as {{'X': X, 'y': y}}, "
            f"or wb.table(file_or_data_frame, y=...); got {type(data).__name__}."
        )
    table = as_table(data)
    data = dict(data or {})
    own_prepare = Contract(model).prepare
    _check_keys(model, data, needs_observations=observed and own_prepare is not None)
    if own_prepare is None:
        return Prepared(model, {key: _owned(value) for key, value in data.items()})
    try:
        prepared = own_prepare(**data)
    except ValueError:
        if table is not None:
            _refuse_words_as_numbers(model, table)
        raise
    owned = {key: _unshared(value, data.get(key)) for key, value in prepared.data.items()}
    return prepared._replace(data=owned)


def observation_names(model: Story) -> list[str]:
    """A model's story simulates without its observations, so they are the arguments with None."""
    return [p.name for p in inspect.signature(model).parameters.values() if p.default is None]


def as_table(data: Data | None) -> "Table | None":
    if data is None or isinstance(data, dict):
        return None  # without waiting for pandas to be imported
    from workbench.data.table import Table

    return data if isinstance(data, Table) else None


def column_names(X: Any) -> list[str] | None:
    """The names of a data frame's columns, if X is one and they are distinct."""
    names = [str(name) for name in getattr(X, "columns", ())]
    return names if names and len(set(names)) == len(names) else None


def by_name(X: Any, columns: list[str] | None) -> Any:
    """Put a data frame's columns in the order that they had in training."""
    names = column_names(X)
    if not (columns and names):
        return X
    if missing := [name for name in columns if name not in names]:
        raise ValueError(f"X lacks the columns {missing}, which the model was fitted to.")
    return X[[X.columns[names.index(name)] for name in columns]]


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def check_storage(what: str, numbers: Any, remedy: str = "store fewer sites") -> None:
    if numbers > MOST_STORED:
        raise ValueError(
            f"{what} would hold {int(numbers):,} numbers, and the limit is {MOST_STORED:,}. "
            f"Ask for fewer draws, or {remedy}."
        )


def _refuse_words_as_numbers(model: Any, table: "Table") -> None:
    """A model has refused this table. If it is a regression and the target is words, say so."""
    if table.y is None or table.y.dtype.kind != "U":
        return
    try:
        classes = model.prepare(X=table.X, y=np.arange(len(table.y)) % 2).classes
    except ValueError:
        return
    if classes is None:
        raise ValueError(
            f"{type(model).__name__} predicts numbers, but {table.encoding.target!r} holds labels "
            f"such as {table.y[0].item()!r}. Use a classifier, or another target."
        ) from None


def _check_keys(model: Story, data: Data, *, needs_observations: bool) -> None:
    parameters = inspect.signature(model).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    names = [p.name for p in named]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for key in (key for key in data if key not in names):
            lowered = {name.lower(): name for name in names}
            near = difflib.get_close_matches(str(key).lower(), lowered, n=1)
            hint = f" Did you mean {lowered[near[0]]!r}?" if near else ""
            raise ValueError(f"The data has a key {key!r}, but the model takes {names}.{hint}")
    for parameter in named:
        name, default = parameter.name, parameter.default
        unobserved = needs_observations and default is None and data.get(name) is None
        if unobserved or (default is parameter.empty and name not in data):
            raise ValueError(f"The data is missing {name!r}; the model takes {names}.")


def _owned(value: Any) -> Any:
    """A fit must not change when the user later edits what they passed, however deep it lies."""
    if (array := _plain(value)) is not value:
        return array
    return jax.tree.map(lambda leaf: _plain(leaf) if np.ndim(leaf) else leaf, _copied(value))


def _copied(value: Any) -> Any:
    try:
        return value if callable(value) else copy.deepcopy(value)
    except TypeError:  # a module or an open file holds no data of the user's
        return value


def _plain(value: Any) -> Any:
    """Copy arrays, lists of numbers and pandas objects into NumPy, floats in double precision."""
    if not (isinstance(value, list) or hasattr(value, "__array__")) or isinstance(
        value, np.generic
    ):
        return value
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.array(value)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError):
        return value
    if array.dtype.kind == "f":
        return array.astype(float, copy=False)
    if array.dtype.kind in "iu":
        return array.astype(int, copy=False)
    return array if array.dtype.kind == "b" else value


def _unshared(array: Array, original: Any) -> Array:
    return array if array.flags.owndata and array is not original else array.copy()
