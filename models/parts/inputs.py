"""The kinds of data that a story can declare. Each has one entry for each row."""

from typing import Annotated, Any

import numpy as np

from workbench.results import Array

MOST_CLASSES = 100


def numbers(name: str, value: Any) -> Array:
    """Return `value` as a finite float64 array."""
    if value is None:
        raise ValueError(f"{name} is None; it must be an array of numbers.")
    try:
        raw = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.asarray(value)
        if raw.dtype.kind in "cmM":
            raise TypeError(f"it holds {raw.dtype} values")
        array = raw.astype(float, order="C", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}.") from None
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        bad = ~np.isfinite(array)
        index = np.unravel_index(bad.argmax(), bad.shape)
        place = f"{name}[{', '.join(map(str, index))}]" if index else name
        found = "NaN" if np.isnan(array[index]) else "infinite"
        raise ValueError(f"{place} is {found}; {name} must be finite ({bad.sum()} values are not).")
    return array


def read_matrix(name: str, value: Any) -> Array:
    """Return (rows, columns). A vector is one column."""
    array = numbers(name, value)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, columns), got {array.shape}.")
    if not array.size:
        raise ValueError(
            f"{name} has no {'columns' if len(array) else 'rows'}: shape {array.shape}."
        )
    return array


def new_rows(X: Any, columns: int) -> Array:
    """Rows to predict from a fit to this many columns."""
    array = read_matrix("X", X)
    if array.shape[1] != columns:
        raise ValueError(f"X has {array.shape[1]} columns, but the model was fitted to {columns}.")
    return array


def read_numbers(name: str, value: Any) -> Array:
    return _one_per_row(name, numbers(name, value))


def read_whole_numbers(name: str, value: Any) -> Array:
    array = read_numbers(name, value)
    require(name, array, (array >= 0) & (array % 1 == 0), "whole numbers from 0")
    return array.astype(int)


def read_labels(name: str, value: Any) -> Array:
    given = _one_per_row(name, np.asarray(value, None if hasattr(value, "dtype") else object))
    if given.dtype == object:
        text = any(isinstance(label, str) for label in given)
        for row, label in enumerate(given):
            if not isinstance(label, str if text else int | float | np.generic):
                raise ValueError(
                    f"{name}[{row}] is {label!r}: missing, or not like the other labels."
                )
        given = np.array(given.tolist())
    if given.dtype.kind == "f":
        numbers(name, value if np.ma.isMA(value) else given)
    return given


Matrix = Annotated[Array, read_matrix]
Numbers = Annotated[Array, read_numbers]
WholeNumbers = Annotated[Array, read_whole_numbers]  # counts, or indices from 0
Labels = Annotated[Array, read_labels]  # the story gets their positions among the sorted classes


def require(name: str, values: Array, valid: Array, wanted: str) -> None:
    if not valid.all():
        place = tuple(np.argwhere(~valid)[0])
        index = ", ".join(map(str, place))
        raise ValueError(f"{name}[{index}] is {values[place]:g}; {name} must hold {wanted}.")


def sorted_labels(y: Array, usual: tuple[int, int] = (0, 1)) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them.

    If only one label occurs, it must be True, False or one of `usual`, which supplies the other.
    """
    classes = np.unique(y)
    if len(classes) == 1:
        pairs = [(False, True)] if y.dtype == bool else [usual, (0, 1), (-1, 1)]
        pair = next((pair for pair in pairs if classes[0].item() in pair), None)
        if pair is None:
            raise ValueError(f"y has only the label {classes[0].item()!r}; two classes are needed.")
        classes = np.array(pair)
    return classes, np.searchsorted(classes, y)


def encode_labels(y: Array, count: int | None) -> tuple[Array, Array]:
    """The same for `count` classes, if that is stated. If some never occur, y must be positions."""
    if count and count > 2 and y.dtype.kind in "iu" and np.isin(y, np.arange(count)).all():
        return np.arange(count), y.astype(int)
    classes, y = sorted_labels(y)
    measured = classes.dtype.kind == "f" and len(classes) > 2 and np.any(classes % 1)
    if measured or len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} distinct values, and a classifier takes up to "
            f"{MOST_CLASSES} words or whole numbers. If y is a measurement, use a regression."
        )
    if count not in (None, len(classes)):
        raise ValueError(f"The model has {count} classes, but y has {len(classes)}.")
    return classes, y


def _one_per_row(name: str, values: Array) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, got shape {values.shape}.")
    return values
