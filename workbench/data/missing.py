"""Which cells mark a missing value. The user's codes match by value, however they are spelt."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.data import dates, numbers
from workbench.data.cells import as_text
from workbench.results import Array

# These mark a missing number, date or truth value. Among words, each is a word like any other.
NO_VALUE = ("", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "<na>", r"\n")


def are_codes(text: pd.Series, codes: Sequence[str], decimal: str | None) -> Array:
    """Mark the text that is one of the codes, or the same number or date."""
    found = np.array(text.isin(_spelt(codes)))
    if len(values := as_numbers(codes, decimal)):
        found |= np.isin(numbers.where_possible(text, decimal), values)
    if len(days := as_days(codes)):
        found |= np.isin(dates.where_certain(text), days)
    return found


def as_numbers(codes: Sequence[str], decimal: str | None) -> Array:
    if not codes:
        return np.empty(0)
    values = numbers.where_possible(_spelt(codes), decimal)
    infinite = [float(code) for code in codes if code.lower() in ("inf", "-inf")]
    return np.append(values[~np.isnan(values)], infinite)


def as_days(codes: Sequence[str], dayfirst: bool | None = None) -> Array:
    if not codes:
        return np.empty(0)
    days = dates.where_certain(_spelt(codes), dayfirst)
    return days[~np.isnan(days)]


def as_times(codes: Sequence[str]) -> Array:
    spelt = _spelt(codes)
    return dates.read_times(spelt[dates.are_times(spelt)])


def blanked(values: Array, codes: Array) -> Array:
    return np.where(np.isin(values, codes), np.nan, values) if len(codes) else values


def _spelt(codes: Sequence[str]) -> pd.Series:
    return as_text(pd.Series(codes))
