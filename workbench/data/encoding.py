"""How named columns become the columns of X. It is learnt once, and kept with the fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.data import limits
from workbench.data.cells import Cells, Kind, Spelling, listing
from workbench.data.dates import DAY, EPOCH
from workbench.data.sources import read_cells
from workbench.data.totals import without_footer
from workbench.data.values import (
    Column,
    convert_plain_numbers,
    read_column,
    without_marks_among_ids,
)
from workbench.results import Array, Values

BLOCK_ROWS = 4000  # columns become rows quickly only while they fit the processor's cache


@dataclass(frozen=True)
class Input:
    """One named column. A category becomes an indicator for each level but the baseline."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    has_baseline: bool = True  # whether the first level goes without an indicator
    decimal: str | None = None  # these two say how the training file spelt the column
    dayfirst: bool | None = None
    is_group: bool = False  # whether new rows may have new levels

    @property
    def columns(self) -> list[str]:
        if self.kind != "category":
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[self.has_baseline :]]

    @classmethod
    def of(cls, name: str, column: Column) -> Self:
        levels = tuple(getattr(column.values, "categories", ()))
        return cls(name, column.kind, levels, decimal=column.decimal, dayfirst=column.dayfirst)

    def read(self, cells: Cells, spelling: Spelling) -> Column:
        """Read this column from new rows, with its levels as they were in training."""
        trained = Spelling(self.decimal, self.dayfirst)
        column = read_column(cells, self.name, spelling, self.kind, trained)
        if self.kind == "category":
            column = without_marks_among_ids(column, self.levels)
        if not isinstance(given := column.values, pd.Categorical):
            return column
        found, levels = self._positions(given.categories), self.levels
        if self.is_group:
            new = given.categories[found < 0]
            found[found < 0], levels = len(levels) + np.arange(len(new)), (*levels, *new)
        positions = np.append(found, -1)[given.codes]
        if (unseen := (positions < 0) & ~column.missing).any():
            raise ValueError(
                f"{cells.first(self.name, unseen)}, a level that the fit has not seen. "
                f"It knows {listing(self.levels)}."
            )
        return Column("category", pd.Categorical.from_codes(positions, levels))

    def plain(self, values: pd.Series) -> Array:
        """Numbers as they are, and levels as their positions."""
        return np.array(values.cat.codes if self.kind == "category" else values)

    def labelled(self, plain: pd.Series) -> Array | pd.Categorical:
        """The inverse of `plain`."""
        if self.kind == "category":
            return pd.Categorical.from_codes(plain, self.levels)
        return plain.to_numpy()

    def shown(self, plain: pd.Series) -> Array:
        """Labels, dates and times, as a reader would write them."""
        if self.kind in ("date", "time"):
            since = pd.to_timedelta((plain * DAY.total_seconds()).round().astype(int), unit="s")
            return np.asarray(since + pd.Timestamp(EPOCH) if self.kind == "date" else since)
        return np.asarray(self.labelled(plain), bool if self.kind == "boolean" else None)

    def expand(self, values: Array | pd.Categorical) -> Array:
        """The values of this input's columns of X, a row for each."""
        if isinstance(values, pd.Categorical):
            indicated = np.arange(int(self.has_baseline), len(self.levels))
            return np.asarray(values.codes == indicated[:, None])
        return values

    def _positions(self, labels: Iterable[str]) -> Array:
        """A label may differ from one level in its case or its leading zeros. Others get -1."""
        exact, loose = {level: at for at, level in enumerate(self.levels)}, dict[str, int]()
        for level, at in exact.items():
            loose[_loosely(level)] = -1 if _loosely(level) in loose else at
        return np.array([exact.get(each, loose.get(_loosely(each), -1)) for each in labels], int)


@dataclass(frozen=True)
class Encoding:
    inputs: tuple[Input, ...]
    target: str | None = None
    missing: tuple[str, ...] = ()  # the user's own marks for a missing value

    @property
    def columns(self) -> list[str]:
        """The names of X's columns."""
        return [name for entry in self.inputs for name in entry.columns]

    def agrees_with(self, other: "Encoding") -> bool:
        """Whether the columns of X mean the same under both."""
        ours, theirs = ([(e.kind, e.levels) for e in each.inputs] for each in (self, other))
        return ours == theirs and self.columns == other.columns

    def matrix(self, columns: Mapping[str, Column], kept: Array) -> Array:
        """Return X for the `kept` rows. Each category must have this encoding's levels."""
        rows, width = int(kept.sum()), len(self.columns)
        limits.check_limit("X", width, "columns, with categories expanded", limits.MOST_INPUTS)
        limits.check_size("X", rows, width)
        X, done = np.empty((rows, width)), 0
        for start in range(0, len(kept), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            parts = [entry.expand(columns[entry.name].values[block]) for entry in self.inputs]
            part = np.vstack(parts).T[... if kept[block].all() else kept[block]]
            X[done : done + len(part)] = part
            done += len(part)
        return X

    def encode(self, source: Any, **reading: Any) -> tuple[Array, Array]:
        """Return X for the complete rows of a new table, and which rows those are."""
        _, columns, complete = self.read(source, **reading)
        return self.matrix(columns, complete), complete

    def decode(self, X: Array) -> Values:
        """Each input's numbers, or its levels' positions."""
        ends = np.cumsum([len(entry.columns) for entry in self.inputs])
        return {
            entry.name: (own @ np.arange(entry.has_baseline, len(entry.levels))).astype(int)
            if entry.kind == "category"
            else own[:, 0]
            for entry, own in zip(self.inputs, np.split(X, ends[:-1], axis=1), strict=True)
        }

    def read(
        self,
        source: Any,
        *,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        missing: Any = (),
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> tuple[Cells, dict[str, Column], Array]:
        """Return a new table's rows, its input columns, and which rows are complete."""
        own = Spelling(decimal, dayfirst, missing)
        spelling = Spelling(decimal, dayfirst, (*self.missing, *own.missing))
        names = [entry.name for entry in self.inputs]
        cells = read_cells(source, names, False, encoding, sheet)
        if not len(cells.places):
            raise ValueError("The new table has no rows.")
        convert_plain_numbers(cells, [e.name for e in self.inputs if e.kind == "number"], spelling)
        levels = {entry.name: entry.levels for entry in self.inputs if entry.levels}
        cells = without_footer(cells, spelling, levels)
        columns, complete = {}, np.ones(len(cells.places), bool)
        for entry in self.inputs:
            columns[entry.name] = entry.read(cells, spelling)
            complete &= ~columns[entry.name].missing
            cells.release(entry.name)
        return cells, columns, complete


def as_frame(cells: Cells, columns: Mapping[str, Column], kept: Array) -> pd.DataFrame:
    """The `kept` rows, indexed by the places that messages should give for them."""
    values = {name: column.values[kept] for name, column in columns.items()}
    return pd.DataFrame(values, pd.Index(cells.places[kept], name=cells.unit), copy=False)


def _loosely(label: str) -> str:
    return label.lstrip("0") if label.isdecimal() else label.casefold()
