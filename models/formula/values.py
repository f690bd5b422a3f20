"""An expression's value at each row of a table.

A frame's columns are floats or pandas Categoricals, with nothing missing. Its index says where each
row came from, and the index's name what to call that place, such as "line".
"""

import difflib
from typing import Any

import numpy as np
import pandas as pd

from workbench.models.formula.expressions import ARITHMETIC, OPERATORS, Expression
from workbench.results import Array

CAUSES = {
    "log": "the log of zero or of a negative number is not defined",
    "sqrt": "a negative number has no square root",
    "/": "it divides by zero",
}


def is_category(expression: Expression, frame: pd.DataFrame) -> bool:
    if expression.operation == "column":
        return isinstance(frame[expression.text].dtype, pd.CategoricalDtype)
    return expression.operation == "C"


def as_numbers(expression: Expression, frame: pd.DataFrame) -> Array:
    """A comparison gives 1 or 0."""
    name, parts = expression.operation, expression.parts
    if is_category(expression, frame) or isinstance(expression.value, str):
        example = expression.value or frame[expression.text].iloc[0]
        raise ValueError(
            f"{expression.text} must hold numbers, but has labels such as {example!r}."
        )
    if name == "column":
        return np.asarray(frame[expression.text], float)
    if name == "constant":
        return np.full(len(frame), float(expression.value))
    if name in ("==", "!=") and is_category(parts[0], frame):
        return 1.0 * (_is_level(parts[0], parts[1], frame) == (name == "=="))
    operands = [as_numbers(part, frame) for part in parts]
    function: Any = (ARITHMETIC | OPERATORS)[name]
    with np.errstate(all="ignore"):
        values = np.asarray(function(*operands), float)
    cause = f"so {expression.text} cannot be computed: {CAUSES.get(name, 'it is not finite')}"
    at = -1 if name == "/" else 0
    refuse(~np.isfinite(values), parts[at], operands[at], frame, cause)
    return values


def as_labels(expression: Expression, frame: pd.DataFrame) -> pd.Categorical:
    """Numbers become labels, in their own order."""
    inner = expression.parts[0] if expression.operation == "C" else expression
    if is_category(inner, frame):
        return frame[inner.text].array
    values, codes = np.unique(as_numbers(inner, frame), return_inverse=True)
    positions, labels = pd.factorize(np.array([f"{value + 0:.15g}" for value in values]))
    return pd.Categorical.from_codes(positions[codes], labels.tolist())


def combined_labels(factors: tuple[Expression, ...], frame: pd.DataFrame) -> pd.Categorical:
    """A label such as "north:3" for each combination that occurs."""
    labels, *others = (as_labels(factor, frame) for factor in factors)
    for other in others:
        size = len(other.categories)
        pairs, codes = np.unique(labels.codes.astype(int) * size + other.codes, return_inverse=True)
        names = labels.categories[pairs // size] + ":" + other.categories[pairs % size]
        labels = pd.Categorical.from_codes(codes, names)
    return labels


def positions(labels: pd.Categorical, levels: tuple[str, ...]) -> Array:
    """Each row's place among the levels, or -1."""
    return np.asarray(pd.Index(levels).get_indexer(labels.categories)[labels.codes])


def refuse(bad: Array, subject: Expression, values: Any, frame: pd.DataFrame, why: str) -> None:
    """Name the first of the `bad` rows, if there is one."""
    if bad.any():
        row, count = int(bad.argmax()), int(bad.sum())
        shown = repr(values[row]) if isinstance(values[row], str) else f"{values[row]:.15g}"
        more = f" ({count:,} rows are like it)" if count > 1 else ""
        place = f" in {frame.index.name} {frame.index[row]}{more}" if frame.index.name else ""
        raise ValueError(f"{subject.text} is {shown}{place}, {why}.")


def find_level(subject: str, level: object, levels: tuple[str, ...]) -> int:
    if str(level) not in levels:
        near = difflib.get_close_matches(str(level), levels, n=5, cutoff=0)
        raise ValueError(f"{subject} has no level {level!r}. The nearest are {', '.join(near)}.")
    return levels.index(str(level))


def _is_level(column: Expression, level: Expression, frame: pd.DataFrame) -> Array:
    if level.operation != "constant":
        raise ValueError(f"{column.text} holds labels, so compare it with one, in quotes.")
    labels = as_labels(column, frame)
    return np.asarray(
        labels.codes == find_level(column.text, level.value, tuple(labels.categories))
    )
