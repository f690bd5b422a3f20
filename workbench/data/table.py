"""A table of named columns, as the arrays that a model takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.data import suspects
from workbench.data.cells import (
    Cells,
    Spelling,
    as_names,
    as_text,
    listing,
    may_hold_text,
    name_key,
)
from workbench.data.encoding import Encoding, Input
from workbench.data.sources import read_cells
from workbench.data.totals import without_totals
from workbench.data.values import (
    Column,
    convert_plain_numbers,
    read_column,
    without_marks_among_ids,
)
from workbench.progress import shown_as
from workbench.results import Array, Values


@dataclass(frozen=True, eq=False, repr=False)
class Table(Mapping[str, Array]):
    """The complete rows of a table. It is a mapping of "X" and "y", so any model takes it.

    `dropped` holds the rows left out for a missing value: their lines in a file. For a data frame
    it holds their index labels if those are integers, and otherwise their positions.
    """

    X: Array
    y: Array | None
    encoding: Encoding
    complete: Array  # for each row of the source, whether it was kept
    dropped: Array
    notes: tuple[str, ...] = ()
    inputs: Values | None = None  # the input columns, where X cannot give them back

    @property
    def columns(self) -> list[str]:
        """The names of X's columns."""
        return self.encoding.columns

    def __getitem__(self, key: str) -> Any:
        if key not in list(self):
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(["X"] if self.y is None else ["X", "y"])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        target = "" if self.y is None else f"{self.encoding.target} from "
        heading = f"Table of {len(self.X):,} rows: {target}{listing(self.columns)}"
        return "\n".join([heading, *self.notes])

    def without_baseline(self) -> Self:
        """Give every level of the first category a column, for a model with no intercept."""
        inputs, start = list(self.encoding.inputs), 0
        for position, entry in enumerate(inputs):
            if entry.kind == "category" and entry.has_baseline:
                baseline = 1 - self.X[:, start : start + len(entry.columns)].sum(axis=1)
                inputs[position] = replace(entry, has_baseline=False)
                encoding = replace(self.encoding, inputs=tuple(inputs))
                return replace(self, X=np.insert(self.X, start, baseline, 1), encoding=encoding)
            start += len(entry.columns)
        return self


@shown_as("reading")
def table(
    source: Any,
    y: str | None = None,
    x: str | Sequence[str] | None = None,
    *,
    categorical: str | Sequence[str] = (),
    missing: str | float | Sequence[str | float] = (),
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, or a pandas or Polars data frame, for `wb.fit`.

    Args:
        y: The column to predict.
        x: The input columns; by default, all the others.
        categorical: Columns whose values are levels as they stand, even if they are numbers.
        missing: Further codes for a missing value, such as "?" or -999, matched by value.
        decimal, dayfirst, encoding, sheet: For a file that can be read in more than one way.

    Example:
        >>> wb.table("penguins.csv", y="body_mass_g", x=["flipper_length_mm", "species"]).X.shape
        (342, 3)
    """
    spelling, targets = Spelling(decimal, dayfirst, as_names(missing)), as_names(y)
    if len(targets) > 1:
        raise ValueError(f"y must name one column, got {listing(targets)}.")
    wanted = [*targets, *as_names(x)]
    cells = read_cells(source, wanted, x is None, encoding, sheet)
    if len(cells.columns) == len(targets):
        raise ValueError("There is no column to use as an input. Name at least one in x.")
    cells, columns, codes, kept, notes = complete_columns(cells, spelling, categorical)
    target = _target(targets[0], columns.pop(targets[0]), kept) if targets else None
    inputs = tuple(Input.of(name, column) for name, column in columns.items())
    learnt = Encoding(inputs, targets[0] if targets else None, tuple(spelling.missing))
    if not learnt.columns:
        raise ValueError(f"No input varies: {listing(list(columns))} has only one level.")
    for name, column in columns.items():
        notes += suspects.remarks(name, column, kept)
        if x is None:
            notes += suspects.check_quantity(name, column, kept, codes.get(name))
    X = learnt.matrix(columns, kept)
    return Table(X, target, learnt, kept, cells.left_out(kept), tuple(notes))


def complete_columns(
    cells: Cells,
    spelling: Spelling,
    categorical: str | Sequence[str],
    categories: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> tuple[Cells, dict[str, Column], dict[str, str], Array, list[str]]:
    """Return the rows of data, their columns and padded codes, which are complete, and notes.

    A formula's `categories` and `groups` are labels too, but are still checked for slips.
    """
    declared = _declared(cells, categorical)
    labelled = {*declared, *categories, *groups}
    cells = _data_rows(cells, spelling, labelled)
    columns, codes = _read_columns(cells, spelling, labelled)
    for name in (labelled - declared) & columns.keys():
        columns[name] = without_marks_among_ids(columns[name])
    kept, notes = _complete_rows(cells, columns)
    for name, column in columns.items():
        if isinstance(column.values, pd.Categorical):
            counts = np.bincount(column.values.codes[kept])
            present = column.values.categories[np.flatnonzero(counts)]
            columns[name] = column._replace(values=column.values.set_categories(present))
            if name not in groups:
                suspects.check_count(name, list(present), int(kept.sum()), name in labelled)
            if name not in declared:
                notes += suspects.check_spelling(name, list(present))
    return cells, columns, codes, kept, [*cells.notes, *notes]


@shown_as("reading")
def read_frame(
    source: Any,
    columns: Sequence[str] | None = None,
    *,
    categorical: str | Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    **spelling: Any,
) -> pd.DataFrame:
    """Return a table's cleaned columns, with its missing values. The options are `table`'s."""
    spelt = Spelling(**spelling)
    cells = read_cells(source, as_names(columns), columns is None, encoding, sheet)
    declared = _declared(cells, categorical)
    cells = _data_rows(cells, spelt, declared)
    text = {name: column for name, column in cells.columns.items() if may_hold_text(column)}
    read, codes = _read_columns(cells, spelt, declared)
    cleaned = {}
    for name, (kind, values, *_) in read.items():
        series = pd.Series(values)
        if name in codes:
            cleaned[name] = as_text(text[name]).where(series.notna())
        elif kind == "date":
            cleaned[name] = pd.to_datetime((series * 86_400_000).round(), unit="ms")
        elif kind == "time":
            cleaned[name] = pd.to_timedelta((series * 86_400_000).round(), unit="ms")
        else:
            cleaned[name] = series.astype({"boolean": "boolean", "category": str}.get(kind, float))
    return pd.DataFrame(cleaned)


def _declared(cells: Cells, categorical: str | Sequence[str]) -> set[str]:
    """The columns that the user calls categories."""
    keys = {name_key(name): name for name in as_names(categorical)}
    for key in keys.keys() - set(map(name_key, cells.columns)):
        used = listing(list(cells.columns))
        raise ValueError(f"categorical names {keys[key]!r}, but the columns in use are {used}.")
    return {name for name in cells.columns if name_key(name) in keys}


def _data_rows(cells: Cells, spelling: Spelling, declared: set[str]) -> Cells:
    if not len(cells.places):
        raise ValueError("The table has a header but no rows.")
    convert_plain_numbers(cells, cells.columns.keys() - declared, spelling)
    return without_totals(cells, spelling).filled()


def _read_columns(
    cells: Cells, spelling: Spelling, declared: set[str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Read every column, letting go of its text. Also name a padded code in each that has one."""
    columns, codes = {}, {}
    for name in list(cells.columns):
        columns[name] = read_column(cells, name, spelling, "category" if name in declared else None)
        if code := suspects.padded_code(cells, name, columns[name]):
            codes[name] = code
        cells.release(name)
    return columns, codes


def _complete_rows(cells: Cells, columns: dict[str, Column]) -> tuple[Array, list[str]]:
    gaps = {name: gap for name, column in columns.items() if (gap := column.missing).any()}
    if not gaps:
        return np.ones(len(cells.places), bool), []
    dropped = np.any(list(gaps.values()), axis=0)
    counts = listing([f"{name}: {gap.sum():,}" for name, gap in gaps.items()])
    if dropped.all():
        raise ValueError(f"Every row has a missing value ({counts}). Use fewer columns.")
    plural = "s" if dropped.sum() > 1 else ""
    return ~dropped, [
        f"Left out {dropped.sum():,} of {len(dropped):,} rows for a missing value ({counts}): "
        f"{cells.unit}{plural} {listing(cells.places[dropped].tolist())}."
    ]


def _target(name: str, column: Column, kept: Array) -> Array:
    """Labels keep their own type, so that classes 0 and 1 are not shown as 0.0 and 1.0."""
    values = column.values[kept]
    if isinstance(values, pd.Categorical):
        return np.array(values.categories.tolist())[values.codes]
    if column.kind == "date":
        raise ValueError(f"The target {name!r} holds dates; it must hold numbers or labels.")
    if column.kind == "boolean":
        return values.astype(bool)
    whole = np.abs(values).max() < 2**53 and (values == values.round()).all()
    return values.astype(int) if whole else values
