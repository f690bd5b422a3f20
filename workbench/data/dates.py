"""Dates in their usual spellings, as days since 1 January 1970, and times as days too."""

import datetime
import re

import numpy as np
import pandas as pd

from workbench.data.cells import Cells
from workbench.results import Array

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|[+-]\d\d:?\d*))?)?"
_YEAR_LAST = rf"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?({_YEAR})"
_BEFORE_YEAR = rf"{_DAY}\.?[ /-]?{_MONTH},?[ /-]?|{_MONTH} {_DAY},? "
_SPELLINGS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}-(?:0[1-9]|1[0-2])",
    _YEAR_LAST,
    rf"(?:{_BEFORE_YEAR}){_YEAR}",
    rf"{_MONTH}[ -]\d{{4}}",
)
DATE = f"{_WEEKDAY}(?:{'|'.join(_SPELLINGS)}){_TIME}"
CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?"
DAY = pd.Timedelta(days=1)
EPOCH = datetime.date(1970, 1, 1)


def are_dates(text: pd.Series) -> Array:
    return np.asarray(text.str.fullmatch(DATE, case=False))


def in_days(times: pd.Series) -> Array:
    """Times without a zone count as UTC."""
    since = pd.to_datetime(times, utc=True).dt.as_unit("us") - pd.Timestamp(EPOCH, tz="UTC")
    return np.array(since / DAY, float)


def are_times(text: pd.Series) -> Array:
    return np.asarray(text.str.fullmatch(CLOCK, case=False))


def read_times(text: pd.Series) -> Array:
    """Read cells that are each a time of day, a duration in hours and minutes, or blank."""
    parts = text.str.lower().str.extract(CLOCK)
    hours, minutes, seconds = (parts[at].astype(float) for at in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * (parts[3] == "p"))
    return np.array((3600 * hours + 60 * minutes + seconds.fillna(0)) / DAY.total_seconds())


def read_dates(
    cells: Cells, name: str, text: pd.Series, dayfirst: bool | None, trained: bool | None
) -> tuple[Array, bool | None]:
    """Read cells that are each a date or blank. Also return whether the day came first."""
    spelt = _without_weekday(text)
    year_last = spelt.str.match(_YEAR_LAST).to_numpy()
    if not year_last.any():
        dayfirst = None
    elif dayfirst is None:
        dayfirst = _day_comes_first(cells, name, spelt.where(year_last), trained)
    days = _parse(spelt, bool(dayfirst))
    if (impossible := np.isnan(days) & (spelt != "").to_numpy()).any():
        raise ValueError(f"{cells.first(name, impossible)}, which is not a possible date.")
    return days, dayfirst


def where_certain(text: pd.Series, dayfirst: bool | None = None) -> Array:
    """Read each cell on its own, with NaN for a word or a date that could be either of two."""
    spelt = _without_weekday(text.where(are_dates(text), ""))
    if dayfirst is not None:
        return _parse(spelt, dayfirst)
    one, other = _parse(spelt, True), _parse(spelt, False)
    return np.where(np.abs(one - other) > 0, np.nan, np.fmin(one, other))


def _without_weekday(text: pd.Series) -> pd.Series:
    return text.str.replace(f"(?i)^{_WEEKDAY}", "", regex=True)


def _full_year(year: str) -> str:
    return year if len(year) == 4 else f"{19 if year >= '69' else 20}{year}"  # as POSIX has it


def _parse(spelt: pd.Series, dayfirst: bool) -> Array:
    def year_first(found: re.Match[str]) -> str:
        first, _, second, year = found.groups()
        day, month = (first, second) if dayfirst else (second, first)
        return f"{_full_year(year)}-{month:0>2}-{day:0>2}"

    def with_century(found: re.Match[str]) -> str:
        return found[1] + _full_year(found[2])

    if spelt.str.match(_YEAR_LAST).any():
        spelt = spelt.str.replace(f"^{_YEAR_LAST}", year_first, regex=True)
    days = in_days(pd.to_datetime(spelt, format="ISO8601", errors="coerce", utc=True))
    # The general parser would mend 2024-13-01 by swapping the month and the day, and its window
    # for two-digit years moves with today's date.
    wordy = np.isnan(days) & ~spelt.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)").to_numpy()
    full = spelt[wordy].str.replace(f"(?i)^({_BEFORE_YEAR})({_YEAR})", with_century, regex=True)
    days[wordy] = in_days(pd.to_datetime(full, format="mixed", errors="coerce", utc=True))
    return days


def _day_comes_first(cells: Cells, name: str, spelt: pd.Series, trained: bool | None) -> bool:
    parts = spelt.str.extract(f"^{_YEAR_LAST}")
    first, second = parts[0].astype(float).to_numpy(), parts[2].astype(float).to_numpy()
    if (first > 12).any() and (second > 12).any():
        raise ValueError(
            f"{cells.first(name, first > 12)}, with the day first. "
            f"{cells.first(name, second > 12)}, with the month first. Use one order."
        )
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if trained is not None:
        return trained
    differ = np.abs(first - second) > 0
    if (parts[1].dropna() == ".").all() or not differ.any():  # 01.02.2024 is always European
        return True
    one, other = int(first[differ][0]), int(second[differ][0])
    raise ValueError(
        f"{cells.first(name, differ)}, which could be day {one} of month {other} or day "
        f"{other} of month {one}. Set dayfirst to true or false, or write the year first."
    )
