"""Decide what a column holds, and read it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from workbench.data import dates, missing, numbers
from workbench.data.cells import Cells, Kind, Spelling, as_text, is_text, tidy
from workbench.data.missing import NO_VALUE
from workbench.data.stored import distinct
from workbench.results import Array

MANY_ROWS, MOST_THREADS = 10_000, 8
TRUTHS = {"true": 1.0, "false": 0.0}
TRUTH_SPELLINGS = TRUTHS | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
NOUNS: dict[Kind, str] = {
    "number": "a number",
    "date": "a date",
    "time": "a time",
    "boolean": "true or false",
}


class Column(NamedTuple):
    """A category's values are a pandas Categorical. The others' are floats, NaN where missing."""

    kind: Kind
    values: Array | pd.Categorical
    decimal: str | None = None
    dayfirst: bool | None = None

    @property
    def missing(self) -> Array:
        return np.asarray(pd.isna(self.values))


def convert_plain_numbers(cells: Cells, names: Iterable[str], spelling: Spelling) -> None:
    """Replace each named column of plain numbers by its values, which take less room."""
    decimal = spelling.decimal or cells.shown_decimal
    if not spelling.decimal and cells.usual_decimal == ".":
        decimal = None if cells.has_decimal_commas else "."
    blanks = [*NO_VALUE, *map(str.upper, NO_VALUE), *map(str.title, NO_VALUE), *spelling.missing]

    def convert(name: str) -> None:
        column = cells.columns[name].infer_objects()
        if is_text(column) and (values := numbers.plain(column, decimal, blanks)) is not None:
            column = pd.Series(np.asarray(values), copy=False)
        cells.columns[name] = column
        pa.default_memory_pool().release_unused()

    # Arrow lets go of the interpreter's lock, so columns are converted side by side.
    with ThreadPoolExecutor(min(pa.cpu_count(), MOST_THREADS)) as pool:
        list((pool.map if len(cells.places) > MANY_ROWS else map)(convert, names))


def read_column(
    cells: Cells,
    name: str,
    spelling: Spelling,
    kind: Kind | None = None,
    trained: Spelling | None = None,
) -> Column:
    """Read a column as `kind`, or as whatever it holds. `trained` settles what it leaves open."""
    series = cells.columns[name]
    declared = isinstance(series.dtype, pd.CategoricalDtype) and kind is None
    column = None
    if not declared and kind != "category":
        column = _typed(series, spelling.decimal or cells.shown_decimal)
        if column is None or kind not in (None, column.kind):
            column = _cell_by_cell(cells, name, spelling, kind, trained or Spelling())
    if column is None:
        return _category(series, spelling)
    values = missing.blanked(column.values, _codes(column, series, spelling))
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"{cells.first(name, infinite)}, which is not a finite number.")
    return column._replace(values=values)


def _codes(column: Column, series: pd.Series, spelling: Spelling) -> Array:
    """The user's codes for a missing value, as values of the column's kind."""
    if column.kind == "date":
        return missing.as_days(spelling.missing, column.dayfirst or spelling.dayfirst)
    if column.kind == "time":
        return missing.as_times(spelling.missing)
    codes = missing.as_numbers(spelling.missing if column.kind == "number" else (), column.decimal)
    is_single = types.is_float_dtype(series) and series.dtype.itemsize == 4
    return codes.astype(np.float32) if is_single else codes  # -999.9 is another number in float32


def numbers_among(series: pd.Series, decimal: str | None) -> Array:
    """The cells of a column that are numbers, with NaN for all others."""
    if column := _typed(series, decimal):
        return column.values if column.kind == "number" else np.full(len(series), np.nan)
    codes, _, text, stored = distinct(series)
    return np.where(text == "", stored["number"], numbers.where_possible(text, decimal))[codes]


def _typed(series: pd.Series, decimal: str | None) -> Column | None:
    """Read a column whose type says what it holds."""
    if types.is_datetime64_any_dtype(series):
        return Column("date", dates.in_days(series))
    if types.is_timedelta64_dtype(series):
        series = series / dates.DAY
    if types.is_bool_dtype(series) and types.is_numeric_dtype(series):
        return Column("boolean", series.to_numpy(float, na_value=np.nan))
    if types.is_numeric_dtype(series) and not types.is_complex_dtype(series):
        return Column("number", series.to_numpy(float, na_value=np.nan), decimal)
    return None


def _category(series: pd.Series, spelling: Spelling) -> Column:
    """Levels are sorted, unless a data frame's own categories give them an order."""
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if declared:
        codes, given = series.array.codes, series.array.categories
    else:
        codes, given = pd.factorize(series.astype(str))
    # A data frame turns 2007 into 2007.0 as soon as its column has a blank.
    spelt = as_text(pd.Series(given)).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    words = pd.Series([tidy(word) for word in spelt], dtype=str)
    absent = missing.are_codes(words, spelling.missing, spelling.decimal) | (words == "")
    levels = list(dict.fromkeys(words[~absent]))
    if not declared:
        levels.sort()
        if pd.to_numeric(pd.Series(levels, dtype=str), errors="coerce").notna().all():
            levels.sort(key=float)
        levels.sort(key=lambda level: level.lower() in NO_VALUE)  # NA makes a poor baseline
    positions = np.append(pd.Index(levels, dtype=str).get_indexer(words), -1)
    ordered = bool(declared and series.array.ordered)
    return Column("category", pd.Categorical.from_codes(positions[codes], levels, ordered))


def without_marks_among_ids(column: Column, known: Sequence[str] = ()) -> Column:
    """Where the labels are numbers, NA marks a missing one, as it does among any numbers."""
    levels = column.values.categories  # type: ignore[union-attr]
    is_mark = levels.str.lower().isin(NO_VALUE)
    if is_mark.any() and numbers.are_numbers(pd.Series(known or levels[~is_mark])).all():
        return column._replace(
            values=pd.Categorical(column.values).remove_categories(levels[is_mark])
        )
    return column


def _cell_by_cell(
    cells: Cells, name: str, spelling: Spelling, kind: Kind | None, trained: Spelling
) -> Column | None:
    """Read text, or cells of mixed types, looking at each value once. None means a category."""
    codes, values, text, stored = distinct(cells.columns[name])
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    cells = replace(cells, columns={name: values}, places=cells.places[first_rows])
    counts = np.bincount(codes)
    if spelling.missing:
        mark = spelling.decimal or numbers.shown_decimal(text) or cells.shown_decimal
        text = text.mask(missing.are_codes(text, spelling.missing, mark or trained.decimal), "")
    text = text.mask(text.str.lower().isin(NO_VALUE), "")
    stored["number"] = missing.blanked(stored["number"], missing.as_numbers(spelling.missing, "."))
    present = (text != "").to_numpy() | ~np.isnan(np.array([*stored.values()])).all(axis=0)
    if kind == "boolean":
        stored[kind] = np.where(np.isin(stored["number"], (0, 1)), stored["number"], stored[kind])

    for found in [kind] if kind else NOUNS:
        fits = present & (_spell(text, found, strictly=not kind) | ~np.isnan(stored[found]))
        stray = present & ~fits
        alike = fits | numbers.are_inexact(text) if found == "number" and fits.any() else fits
        if kind or _outnumber(values, counts, alike, stray & ~alike):
            break
    else:
        return None
    if stray.any():
        count = f" ({counts[stray].sum():,} cells are not)" if counts[stray].sum() > 1 else ""
        other_way = "" if kind else ", or list the column under categorical"
        raise ValueError(
            f"{cells.first(name, stray)}, which is not {NOUNS[found]}{count}. "
            f"Correct it, or list that text under missing{other_way}."
        )
    column = _read_text(cells, name, text, found, spelling, trained)
    return column._replace(values=np.where(text == "", stored[found], column.values)[codes])


def _spell(text: pd.Series, kind: Kind, strictly: bool) -> Array:
    """Mark the text that spells a value of this kind."""
    if kind == "boolean":
        return np.asarray(text.str.lower().isin(TRUTHS if strictly else TRUTH_SPELLINGS))
    tests = {"number": numbers.are_numbers, "date": dates.are_dates, "time": dates.are_times}
    return tests[kind](text)


def _outnumber(cells: pd.Series, counts: Array, fits: Array, stray: Array) -> bool:
    """Whether the values that fit a kind make the rest look like slips, rather than categories."""
    if counts[fits].sum() >= counts[stray].sum():
        return True
    return bool(fits.any() and cells[fits].nunique() > as_text(cells[stray]).nunique())


def _read_text(
    cells: Cells, name: str, text: pd.Series, kind: Kind, spelling: Spelling, trained: Spelling
) -> Column:
    if kind == "number":
        values, mark = numbers.read_numbers(cells, name, text, spelling.decimal, trained.decimal)
        return Column(kind, values, decimal=mark)
    if kind == "date":
        days, order = dates.read_dates(cells, name, text, spelling.dayfirst, trained.dayfirst)
        return Column(kind, days, dayfirst=order)
    if kind == "time":
        return Column(kind, dates.read_times(text))
    return Column(kind, text.str.lower().map(TRUTH_SPELLINGS).to_numpy(float))
