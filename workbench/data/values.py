"""Decide what a column holds, and read it."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from workbench.data import dates, numbers
from workbench.data.cells import Cells, Spelling, tidy
from workbench.results import Array

type Kind = Literal["number", "date", "boolean", "category"]

# These mark a missing number, date or truth value. Among words, each is a word like any other.
NO_VALUE = ("", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "<na>", r"\n")
TRUTHS = {"true": 1.0, "false": 0.0}
TRUTH_SPELLINGS = TRUTHS | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
NOUNS = {"number": "a number", "date": "a date", "boolean": "true or false"}


class Column(NamedTuple):
    """A category's values are a pandas Categorical. The others' are floats, NaN where missing."""

    kind: Kind
    values: Array | pd.Categorical
    decimal: str | None = None
    dayfirst: bool | None = None

    @property
    def missing(self) -> Array:
        return np.asarray(pd.isna(self.values))


def read_column(
    cells: Cells,
    name: str,
    spelling: Spelling,
    kind: Kind | None = None,
    trained: Spelling | None = None,
) -> Column:
    """Read a column as `kind`, or as whatever it holds. `trained` settles what it leaves open."""
    series = cells.columns[name]
    if spelling.missing and types.is_numeric_dtype(series):
        codes = pd.to_numeric(pd.Series(spelling.missing), errors="coerce").dropna()
        series = series.mask(series.isin(codes))
    declared = isinstance(series.dtype, pd.CategoricalDtype) and kind is None
    if declared or kind == "category":
        return _category(series, spelling)
    column = _typed(series)
    if column is None or kind not in (None, column.kind):
        column = _from_text(cells, name, as_text(series), spelling, kind, trained or Spelling())
    if column.kind != "category" and (infinite := np.isinf(column.values)).any():
        raise ValueError(f"{cells.first(name, infinite)}, which is not a finite number.")
    return column


def as_text(series: pd.Series) -> pd.Series:
    return series.astype(str).fillna("").str.strip()


def _typed(series: pd.Series) -> Column | None:
    if types.is_datetime64_any_dtype(series):
        return Column("date", dates.in_days(series))
    if types.is_timedelta64_dtype(series):
        series = series / dates.DAY
    if types.is_numeric_dtype(series) and not types.is_complex_dtype(series):
        kind: Kind = "boolean" if types.is_bool_dtype(series) else "number"
        return Column(kind, series.to_numpy(float, na_value=np.nan))
    return None


def _category(series: pd.Series, spelling: Spelling) -> Column:
    """Levels are sorted, unless a data frame's own categories give them an order."""
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    given = series.array if declared else pd.Categorical(as_text(series))
    # A data frame turns 2007 into 2007.0 as soon as its column has a blank.
    spelt = as_text(pd.Series(given.categories)).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    words = [tidy(word) for word in spelt]
    levels = [word for word in dict.fromkeys(words) if word and word not in spelling.missing]
    if not declared:
        numeric = pd.notna(pd.to_numeric(pd.Series(levels, dtype=str), errors="coerce")).all()
        levels.sort(key=float if numeric else str)
        levels.sort(key=lambda level: level.lower() in NO_VALUE)  # NA makes a poor baseline
    positions = np.append(pd.Index(levels, dtype=str).get_indexer(words), -1)
    return Column("category", pd.Categorical.from_codes(positions[given.codes], levels))


def _from_text(
    cells: Cells,
    name: str,
    text: pd.Series,
    spelling: Spelling,
    kind: Kind | None,
    trained: Spelling,
) -> Column:
    if spelling.missing:
        text = text.mask(text.isin(spelling.missing), "")
    if kind in (None, "number"):
        plain = numbers.plain_numbers(cells, text, spelling.decimal)
        if plain is not None:
            return Column("number", plain, spelling.decimal or cells.shown_decimal)
    lowered = text.str.lower()
    absent = lowered.isin(NO_VALUE).to_numpy()
    recognisers = {
        "number": lambda: numbers.are_numbers(text),
        "date": lambda: dates.are_dates(text),
        "boolean": lambda: lowered.isin(TRUTH_SPELLINGS if kind else TRUTHS).to_numpy(),
    }
    for found in [kind] if kind else recognisers:
        fits = recognisers[found]()
        stray = ~fits & ~absent
        if kind or _outnumber(text, fits, stray):
            break
    else:
        return _category(text, spelling)
    if stray.any():
        count = f" ({stray.sum():,} cells are not)" if stray.sum() > 1 else ""
        other_way = "" if kind else ", or list the column under categorical"
        raise ValueError(
            f"{cells.first(name, stray)}, which is not {NOUNS[found]}{count}. "
            f"Correct it, or list that text under missing{other_way}."
        )
    text = text.mask(absent, "")
    if found == "number":
        values, mark = numbers.read_numbers(cells, name, text, spelling.decimal, trained.decimal)
        return Column("number", values, decimal=mark)
    if found == "date":
        days, order = dates.read_dates(cells, name, text, spelling.dayfirst, trained.dayfirst)
        return Column("date", days, dayfirst=order)
    return Column("boolean", lowered.map(TRUTH_SPELLINGS).to_numpy(float))


def _outnumber(text: pd.Series, fits: Array, stray: Array) -> bool:
    """Whether the values that fit a kind make the rest look like slips, rather than categories."""
    if fits.sum() >= stray.sum():
        return True
    return bool(fits.any() and text[fits].nunique() > text[stray].nunique())
