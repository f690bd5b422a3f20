"""What a source holds before it is understood: named columns, and where each row came from."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data.limits import MOST_COLUMNS, check_limit
from workbench.results import Array

type Kind = Literal["number", "date", "time", "boolean", "category"]

LABEL_COLUMNS = 3
INVISIBLE = "[\x00\u200b-\u200f\u2060\ufeff]"


class NoSuchColumn(ValueError):
    """A table lacks a column that was asked for."""


@dataclass(frozen=True)
class Spelling:
    """How a source writes its values. None leaves a choice to the cells themselves."""

    decimal: str | None = None
    dayfirst: bool | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}.")
        object.__setattr__(self, "missing", tuple(as_names(self.missing)))


@dataclass(frozen=True)
class Cells:
    """The chosen columns of a source, as text or as the values that it stores."""

    columns: dict[str, pd.Series]
    places: Array  # each row's line in a file, or its position in a data frame
    unit: str  # what messages call a place
    empty: Array  # rows of a file with nothing in any column
    unused: list[pd.Series]  # the first other columns, where a total may have its label
    labels: Array | None = None  # what `dropped` calls a data frame's rows; None for a file
    shown_decimal: str | None = None  # the mark that the source's unmistakable numbers use
    usual_decimal: str | None = "."  # the mark of most sources of its kind
    has_decimal_commas: bool = False  # in any column, used or not
    notes: tuple[str, ...] = ()

    def take(self, rows: Array | slice) -> Self:
        """Some of a file's rows."""
        columns = {name: v.iloc[rows].reset_index(drop=True) for name, v in self.columns.items()}
        unused = [column.iloc[rows] for column in self.unused]
        places, empty = self.places[rows], self.empty[rows]
        return replace(self, columns=columns, places=places, empty=empty, unused=unused)

    def filled(self) -> Self:
        return self.take(~self.empty) if self.empty.any() else self

    def left_out(self, kept: Array) -> Array:
        """What `dropped` calls the rows that were not kept."""
        return (self.places if self.labels is None else self.labels)[~kept]

    def release(self, name: str) -> None:
        """Let go of a column once it is read: its text takes more room than its numbers."""
        del self.columns[name]
        pa.default_memory_pool().release_unused()

    def first(self, name: str, rows: Any) -> str:
        """Name the first of the marked cells, for a message."""
        row = int(np.argmax(rows))
        value = shorten(str(self.columns[name].iloc[row]).strip())
        return f"Column {name!r} has {value!r} in {self.unit} {self.places[row]}"


def shorten(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def listing(items: Sequence[Any], most: int = 10) -> str:
    shown = ", ".join(shorten(str(item)) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def as_names(names: Any) -> list[str]:
    """One name or several, as a list."""
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [str(name) for name in (names if several else [names])]


def is_text(series: pd.Series) -> bool:
    """Whether a column's type allows nothing but text."""
    return series.dtype != object and pd.api.types.is_string_dtype(series.dtype)


def may_hold_text(series: pd.Series) -> bool:
    return series.dtype.kind in "OU"


def as_text(series: pd.Series) -> pd.Series:
    return series.astype(str).fillna("").str.strip()


def tidy(text: str) -> str:
    return " ".join(re.sub(INVISIBLE, "", unicodedata.normalize("NFC", text)).split())


def name_key(name: str) -> str:
    """Names match whatever their letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def unchosen(columns: Sequence[pd.Series], chosen: dict[str, int]) -> list[pd.Series]:
    positions = sorted(set(range(len(columns))) - set(chosen.values()))
    return [columns[position] for position in positions[:LABEL_COLUMNS]]


def choose(header: Sequence[str], wanted: Sequence[str], others: bool) -> dict[str, int]:
    """Find each wanted name's position and, if `others`, every other named column's."""
    check_limit("The table", len(header), "columns", MOST_COLUMNS)
    names = [tidy(name) for name in header]
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        loose.setdefault(name_key(name), []).append(position)

    def find(name: str) -> int:
        found = exact.get(tidy(name)) or loose.get(name_key(name))
        if not found:
            near = [
                names[loose[key][0]] for key in difflib.get_close_matches(name_key(name), loose)
            ]
            hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            present = listing([name for name in names if name], 30)
            raise NoSuchColumn(f"There is no column {name!r}.{hint} The columns are: {present}.")
        if len(found) > 1:
            numbers = " and ".join(str(position + 1) for position in found[:5])
            raise ValueError(f"Columns {numbers} are each called {name!r}. Rename all but one.")
        return found[0]

    chosen: dict[int, str] = {}
    for name in wanted:
        if (position := find(name)) in chosen:
            raise ValueError(f"Column {name!r} is named twice. It can be the target or one input.")
        chosen[position] = name
    for name in names if others else ():
        if name and not re.fullmatch(r"Unnamed: \d+", name):  # pandas' word for a saved index
            chosen.setdefault(find(name), name)
    return {name: position for position, name in chosen.items()}
