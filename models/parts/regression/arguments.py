"""The settings and arrays that only `Regression` takes."""

from typing import Annotated, Any

import numpy as np

from workbench.models.formula.design import Design
from workbench.models.parts.inputs import numbers, require
from workbench.results import Array, Tensor, Values


def read_formula(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise ValueError(f"{name} must be text, such as 'y ~ x + (1 | g)'; got {value!r}.")
    return " ".join(value.splitlines()).strip()


def read_order(name: str, value: Any) -> tuple[str | float, ...]:
    labels = np.asarray(value, object).tolist()
    if not isinstance(labels, list) or len(set(map(str, labels))) != len(labels) or len(labels) < 2:
        raise ValueError(f"{name} must list two or more different labels; got {value!r}.")
    are_numbers = all(isinstance(label, int | float) for label in labels)
    return tuple(labels if are_numbers else map(str, labels))


def read_columns(name: str, value: Any) -> Array:
    """Unlike a Matrix, this may have no columns, as in y ~ 1."""
    array = numbers(name, value)
    if array.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, columns), got {array.shape}.")
    if not len(array):
        raise ValueError(f"{name} has no rows: shape {array.shape}.")
    return array


def read_levels(name: str, value: Any) -> Array:
    array = read_columns(name, value)
    require(name, array, (array >= 0) & (array % 1 == 0), "whole numbers from 0")
    return array.astype(np.int32)


Formula = Annotated[str, read_formula]
Order = Annotated[tuple[str | float, ...], read_order]
Columns = Annotated[Tensor, read_columns]
Levels = Annotated[Tensor, read_levels]  # a column for each grouping


def check_arrays(design: Design, data: Values) -> None:
    """A table always gives the right ones, but the story's own arguments may be passed instead."""
    formula, rows = design.formula, len(data["X"])
    widths = {"group": len(design.groupings), "Z": len(design.slopes)}
    widths["basis"] = design.smooths[-1].stop if design.smooths else 0
    shapes: dict[str, tuple[int, ...]] = {"X": (rows, len(design.columns))}
    shapes |= {name: (rows, width) for name, width in widths.items() if width}
    shapes |= {"offset": (rows,)} if formula.offsets else {}
    shapes |= {"trials": (rows,)} if formula.outcome.operation == "p" else {}
    given = {name: value.shape for name, value in data.items() if name not in ("y", "event")}
    if given != shapes:
        raise ValueError(f"This formula needs arrays of the shapes {shapes}; got {given}.")
    if "y" in data and design.groupings:
        sizes = [grouping.size for grouping in design.groupings]
        require("group", data["group"], data["group"] < sizes, f"numbers below {sizes}")
