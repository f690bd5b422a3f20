"""Dates in their usual spellings, as days since 1 January 1970."""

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
_SPELLINGS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}-(?:0[1-9]|1[0-2])",
    _YEAR_LAST,
    rf"{_DAY}\.?[ /-]?{_MONTH},?[ /-]?{_YEAR}",
    rf"{_MONTH} {_DAY},? {_YEAR}",
    rf"{_MONTH}[ -]\d{{4}}",
)
DATE = f"{_WEEKDAY}(?:{'|'.join(_SPELLINGS)}){_TIME}"
DAY = pd.Timedelta(days=1)


def are_dates(text: pd.Series) -> Array:
    return np.asarray(text.str.fullmatch(DATE, case=False))


def in_days(times: pd.Series) -> Array:
    """Times without a zone count as UTC."""
    since = pd.to_datetime(times, utc=True).dt.as_unit("us") - pd.Timestamp("1970-01-01", tz="UTC")
    return np.array(since / DAY, float)


def read_dates(
    cells: Cells, name: str, text: pd.Series, dayfirst: bool | None, trained: bool | None
) -> tuple[Array, bool | None]:
    """Read cells that are each a date or blank. Also return whether the day came first."""
    codes, distinct = pd.factorize(text)
    spelt = pd.Series(distinct).str.replace(f"^{_WEEKDAY}", "", regex=True, case=False)
    year_last = spelt.str.match(_YEAR_LAST).to_numpy()
    if year_last.any():
        if dayfirst is None:
            dayfirst = _day_comes_first(cells, name, spelt.where(year_last), codes, trained)

        def year_first(found: re.Match[str]) -> str:
            first, _, second, year = found.groups()
            day, month = (first, second) if dayfirst else (second, first)
            century = "" if len(year) == 4 else "19" if year >= "69" else "20"  # as POSIX has it
            return f"{century}{year}-{month:0>2}-{day:0>2}"

        spelt = spelt.str.replace(f"^{_YEAR_LAST}", year_first, regex=True)
    times = pd.to_datetime(spelt, format="ISO8601", errors="coerce", utc=True)
    days = in_days(times)
    # The general parser would mend 2024-13-01 by swapping the month and the day.
    wordy = np.isnan(days) & ~spelt.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)").to_numpy()
    days[wordy] = in_days(pd.to_datetime(spelt[wordy], format="mixed", errors="coerce", utc=True))
    if (impossible := np.isnan(days) & (spelt != "").to_numpy()).any():
        raise ValueError(f"{cells.first(name, impossible[codes])}, which is not a possible date.")
    return days[codes], dayfirst if year_last.any() else None


def _day_comes_first(
    cells: Cells, name: str, spelt: pd.Series, codes: Array, trained: bool | None
) -> bool:
    parts = spelt.str.extract(f"^{_YEAR_LAST}")
    first, second = parts[0].astype(float).to_numpy(), parts[2].astype(float).to_numpy()
    if (first > 12).any() and (second > 12).any():
        raise ValueError(
            f"{cells.first(name, (first > 12)[codes])}, with the day first. "
            f"{cells.first(name, (second > 12)[codes])}, with the month first. Use one order."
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
        f"{cells.first(name, differ[codes])}, which could be day {one} of month {other} or day "
        f"{other} of month {one}. Set dayfirst to true or false, or write the year first."
    )
