"""Turn what users pass as data into clean arrays, or say what is wrong with it."""

from typing import Any

import numpy as np

from workbench.results import Array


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


def inputs(X: Any, columns: int | None = None) -> Array:
    """Return X as (rows, columns). A vector is one column."""
    array = numbers("X", X)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise ValueError(f"X must have shape (rows, columns), got {array.shape}.")
    if not array.size:
        raise ValueError(f"X has no {'columns' if len(array) else 'rows'}: shape {array.shape}.")
    if columns is not None and array.shape[1] != columns:
        raise ValueError(f"X has {array.shape[1]} columns, but the model was fitted to {columns}.")
    return array


def targets(y: Any, rows: int) -> Array:
    """Return y as one number for each row."""
    return _one_per_row(numbers("y", y), rows)


def labels(y: Any, rows: int, usual: tuple[int, int] = (0, 1)) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them.

    If only one label occurs, it must be True, False or one of `usual`, which supplies the other.
    """
    given = _one_per_row(np.asarray(y, dtype=None if hasattr(y, "dtype") else object), rows)
    if given.dtype == object:
        text = [isinstance(label, str) for label in given]
        for row, label in enumerate(given):
            if not isinstance(label, str if any(text) else int | float | np.generic):
                raise ValueError(f"y[{row}] is {label!r}: missing, or not like the other labels.")
        given = np.array(given.tolist())
    if given.dtype.kind == "f":
        numbers("y", given)
    classes = np.unique(given)
    if len(classes) == 1:
        pairs = [(False, True)] if given.dtype == bool else [usual, (0, 1), (-1, 1)]
        pair = next((pair for pair in pairs if classes[0].item() in pair), None)
        if pair is None:
            raise ValueError(f"y has only the label {classes[0].item()!r}; two classes are needed.")
        classes = np.array(pair)
    return classes, np.searchsorted(classes, given)


def _one_per_row(y: Array, rows: int) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y must have one value for each row, got shape {y.shape}.")
    if len(y) != rows:
        raise ValueError(f"X and y differ in length: X has {rows} rows and y has {len(y)}.")
    return y
