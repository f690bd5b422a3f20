"""The columns that a formula names, read as `wb.table` reads them, but not yet made into X."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from workbench.data import suspects
from workbench.data.cells import Spelling, as_names
from workbench.data.encoding import Encoding, Input, as_frame
from workbench.data.sources import read_cells
from workbench.data.table import complete_columns
from workbench.results import Array


class Rows(NamedTuple):
    """`frame` has the complete rows. The other fields are as in a Table."""

    frame: pd.DataFrame
    encoding: Encoding
    complete: Array
    dropped: Array
    notes: tuple[str, ...]


def read_named(
    source: Any,
    target: str,
    outcomes: Sequence[str],
    inputs: Sequence[str],
    categories: Sequence[str],
    groups: Sequence[str],
    *,
    categorical: str | Sequence[str] = (),
    missing: Any = (),
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Rows:
    """`categories` and `groups` hold labels even if they are numbers. A group may have many."""
    spelling = Spelling(decimal, dayfirst, as_names(missing))
    cells = read_cells(source, list(dict.fromkeys([*outcomes, *inputs])), False, encoding, sheet)
    cells, columns, _, kept, notes = complete_columns(
        cells, spelling, categorical, categories, groups
    )
    for name in (name for name in inputs if name not in groups):
        notes += suspects.remarks(name, columns[name], kept)
    entries = (replace(Input.of(name, columns[name]), is_group=name in groups) for name in inputs)
    learnt = Encoding(tuple(entries), target, tuple(spelling.missing))
    return Rows(as_frame(cells, columns, kept), learnt, kept, cells.left_out(kept), tuple(notes))
