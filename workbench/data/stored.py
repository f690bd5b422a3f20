"""Cells of mixed types, as a sheet holds them. A stored value is never turned into text."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.data import dates
from workbench.data.cells import Kind, as_text, is_text
from workbench.results import Array


class Distinct(NamedTuple):
    """A column's different cells, in order of appearance."""

    codes: Array  # each row's position among them
    cells: pd.Series
    text: pd.Series  # blank where a value is stored
    stored: dict[Kind, Array]  # NaN where the cell is text, or of another kind


def distinct(column: pd.Series) -> Distinct:
    if is_text(column) or isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        cells = pd.Series(values).astype(str if is_text(column) else object)
    else:  # hashing would take True for 1
        codes, cells = np.arange(len(column)), column.astype(object)
    stored: dict[Kind, Array] = {
        kind: np.full(len(cells), np.nan) for kind in ("number", "date", "time", "boolean")
    }
    is_written = np.ones(len(cells), bool)
    if cells.dtype == object:
        type_codes, cell_types = pd.factorize(cells.map(type))
        for code, cell_type in enumerate(cell_types):
            rows = type_codes == code
            for kind, values in _values(cells[rows], cell_type).items():
                stored[kind][rows], is_written[rows] = values, False
    return Distinct(codes, cells, as_text(cells.where(is_written)), stored)


def _values(cells: pd.Series, cell_type: type) -> dict[Kind, Array]:
    """Read cells of one type as each kind that it can be."""
    if issubclass(cell_type, bool | np.bool):
        return {"boolean": cells.to_numpy(float)}
    if issubclass(cell_type, datetime.timedelta | np.timedelta64):
        days = np.asarray(pd.to_timedelta(cells) / dates.DAY)
        return {"number": days, "time": days}
    if issubclass(cell_type, Real | Decimal):
        return {"number": cells.to_numpy(float)}
    if issubclass(cell_type, datetime.date | np.datetime64):
        return {"date": dates.in_days(cells)}
    if issubclass(cell_type, datetime.time):
        moments = [datetime.datetime.combine(dates.EPOCH, cell) for cell in cells]
        return {"time": dates.in_days(pd.Series(moments, dtype=object))}
    return {}
