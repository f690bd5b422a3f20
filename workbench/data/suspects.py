"""Columns that can be read, but are unlikely to be what the user means to fit."""

import re

import numpy as np
import pandas as pd

from workbench.data import limits, numbers
from workbench.data.cells import Cells, as_text, listing, may_hold_text
from workbench.data.missing import NO_VALUE
from workbench.data.values import Column
from workbench.results import Array

FEW_LEVELS = 4  # this many are categories, however few the rows
MANY_LEVELS = 20  # more than this are worth a note
ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[dD]")
SERIAL_DATES = (32_874, 51_136)  # 1990 to 2040, as spreadsheets count days
CODE_NAME = re.compile(r"(?i)(.*[\W_])?(zip|(zip|post|postal)?code|plz|fips|phone)")


def check_count(name: str, levels: list[str], rows: int, declared: bool) -> None:
    if not declared and len(levels) > max(FEW_LEVELS, rows / 2):
        raise ValueError(
            f"Column {name!r} looks like an ID or free text: it has {len(levels):,} different "
            f"values in {rows:,} rows ({listing(levels, 3)}). Leave it out of the inputs, or list "
            "it under categorical."
        )
    limits.check_limit(f"Column {name!r}", len(levels), "levels", limits.MOST_LEVELS)


def check_spelling(name: str, levels: list[str]) -> list[str]:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(level.casefold(), level)) != level:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {level!r}, which could be one level or "
                "two. Spell them alike, or list the column under categorical to keep both."
            )
    return [
        f"{level!r} in {name} is a level. If it marks a missing value, list it under missing."
        for level in levels
        if level.lower() in (*NO_VALUE, "?", "-")
    ]


def padded_code(cells: Cells, name: str, column: Column) -> str | None:
    """Name a cell such as 02134, if the column has one. Months and hours such as 07 pass."""
    if column.kind != "number" or not may_hold_text(series := cells.columns[name]):
        return None
    padded = as_text(series).str.fullmatch("0[0-9]{2,}").to_numpy() & ~column.missing
    return cells.first(name, padded) if padded.any() else None


def check_quantity(name: str, column: Column, kept: Array, code: str | None) -> list[str]:
    """Numbers that the user did not name as an input may only be labels."""
    remedy = "Name the inputs in x: without it, or with it if it is a quantity."
    if code:
        raise ValueError(
            f"{code}, which looks like a code rather than a number. {remedy} To make each code "
            "a level, list it under categorical."
        )
    if column.kind != "number" or numbers.have_fractions(column.values[:100]):
        return []
    values = column.values[kept]
    if len(values) <= FEW_LEVELS or numbers.have_fractions(values):
        return []
    named_id, is_dense = (
        ID_NAME.fullmatch(name),
        len(values) <= np.ptp(values) + 1 < 2 * len(values),
    )
    is_unique = (named_id or is_dense) and pd.Index(values).is_unique
    if named_id and is_unique:
        raise ValueError(f"Column {name!r} looks like an ID: each row has its own number. {remedy}")
    if is_unique:
        return [f"{name} counts the rows. If it is only an ID, leave it out by naming x."]
    if named_id or CODE_NAME.fullmatch(name):
        return [f"{name} is taken as a quantity. If it is a code, list it under categorical."]
    return []


def remarks(name: str, column: Column, kept: Array) -> list[str]:
    values = column.values if kept.all() else column.values[kept]
    if (values == values[0]).all():
        return [f"{name} has the same value in every row, so the data says nothing of its effect."]
    if isinstance(values, pd.Categorical):
        count = len(values.categories)
        return [f"{name} is a category with {count} levels."] if count > MANY_LEVELS else []
    if column.kind == "date":
        return [f"{name} is counted in days since 1970-01-01."]
    if column.kind == "number" and _may_be_serial_dates(values):
        return [
            f"{name} is read as plain numbers. If they are a spreadsheet's dates, format them so."
        ]
    if column.kind == "time":
        return [f"{name} is counted in days, so 12:00 is 0.5."]
    return []


def _may_be_serial_dates(values: Array) -> bool:
    first, last = SERIAL_DATES
    in_range = first <= values[0] <= last and first <= values.min() and values.max() <= last
    return bool(in_range and not numbers.have_fractions(values))
