"""Find the rows that sum up a table, and the remarks under it.

A label alone never costs a row its place, since Average is a rating and Total a company. A row is
left out when it stands at an end of a file and its numbers are statistics of the other rows. Where
the evidence is weaker the row stays, with a note.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from workbench.data import missing
from workbench.data.arithmetic import Numbers, Statistic, agree
from workbench.data.cells import Cells, Spelling, listing, may_hold_text, tidy
from workbench.data.values import numbers_among
from workbench.results import Array

type Levels = Mapping[str, Sequence[str]]

FOOTER_ROWS = 30  # a footer starts within this many rows of the end
LONGEST_LABEL = 200
FEWEST_ROWS = 3  # any fewer give their statistics too easily by chance
SURE_CHANCE, DOUBTFUL_CHANCE = 1e-4, 5e-3  # of a row of data matching as well as this row does

TOTAL = (
    r"(.*\W)?(sub-?)?(totals?|totaa?l[ei]?|totalt|sum|summ[ae]|somm[ae]|s[ou]ma|(ins)?gesamt\w*"
    r"|zwischensumme|razem|итого|всего|[合总總小][计計])(\W.*)?|all|overall"
)
MEAN = r"(.*\W)?(mean|average|avg|moyenne|mittel(wert)?|durchschnitt|m[eé]dia|promedio)(\W.*)?"
EXTREME = r"(min|max)(imum)?\W*"
STATISTICS: dict[str, Sequence[Statistic]] = {
    MEAN: [np.mean],
    TOTAL: [np.sum, np.mean],
    EXTREME: [np.min, np.max],
    r"median[ae]?\W*": [np.median],
    r"(s\.?d|st(andar)?d?\W*(dev\w*|abw\w*)|std)\W*": [np.std, partial(np.std, ddof=1)],
    r"var(iance)?\W*": [np.var, partial(np.var, ddof=1)],
    r"(sem?|standard error)\W*": [lambda values: np.std(values, ddof=1) / np.sqrt(len(values))],
    r"(n|count)\W*": [len],
}
WORD = r".*[^\W\d].*"
REMARK = r"[*©†`].+|[#(\[].* .*|[^:]*[^\W\d] ?:( .*)?"  # such as "Source: ONS"


class Evidence(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    SURE = 2


@np.errstate(all="ignore")  # a sum that overflows matches nothing
def without_totals(cells: Cells, spelling: Spelling) -> Cells:
    """Leave out a file's totals and closing remarks, with notes. A data frame loses no row."""
    if not (rows := _Rows.of(cells, spelling)):
        return cells
    start = int(rows.evidence(0, range(1, rows.count)) is Evidence.SURE)
    end, inner = rows.footer(start)
    inner |= rows.subtotals(range(start, end))
    left_out, doubtful = [*range(start), *range(end, rows.count)], sorted(inner)
    if cells.labels is not None:
        left_out, doubtful = [], sorted([*doubtful, *filter(rows.has_numbers, left_out)])
    elif sure := [
        row for row in doubtful if inner[row] is Evidence.SURE and rows.label(row) == TOTAL
    ]:
        raise ValueError(
            f"The total in {rows.places(sure[:1])} has more rows under it. Delete the totals and "
            "subtotals, or pass a data frame, whose rows are all kept."
        )
    notes = [f"Left out as a total or a footer: {rows.places(left_out)}."] if left_out else []
    if doubtful:
        notes.append(
            f"Taken as data, but may be a total or an average: {rows.places(doubtful)}. "
            "If so, delete it."
        )
    cells = replace(cells, notes=(*cells.notes, *notes))
    return cells.take(rows.span(start, end)) if left_out else cells


@np.errstate(all="ignore")
def without_footer(cells: Cells, spelling: Spelling, trained: Levels) -> Cells:
    """Leave out the labelled footer of a file of new rows, with a warning. No other row moves."""
    if cells.labels is not None or not (rows := _Rows.of(cells, spelling, trained)):
        return cells
    end, _ = rows.footer(0)
    if end == rows.count:
        return cells
    places = rows.places(list(range(end, rows.count)))
    warnings.warn(f"Not predicted, as a total or a footer: {places}.", stacklevel=2)
    return cells.take(slice(rows.span(0, end).stop))


@dataclass(frozen=True)
class _Rows:
    """The rows of a table that are not empty, as numbers and words."""

    cells: Cells
    positions: Array  # where each is among all rows
    numbers: Numbers
    trained: Levels | None  # for new rows, each category's levels

    @classmethod
    def of(cls, cells: Cells, spelling: Spelling, trained: Levels | None = None) -> Self | None:
        """None if there is no arithmetic to judge by."""
        filled, decimal = cells.filled(), spelling.decimal or cells.shown_decimal
        codes = missing.as_numbers(spelling.missing, decimal)
        columns = [numbers_among(column, decimal) for column in filled.columns.values()]
        numeric = [
            missing.blanked(column, codes) for column in columns if not np.isnan(column).all()
        ]
        if not numeric or len(filled.places) < 2:
            return None
        return cls(filled, np.flatnonzero(~cells.empty), Numbers(numeric), trained)

    @property
    def count(self) -> int:
        return len(self.positions)

    def places(self, rows: list[int]) -> str:
        return f"{self.cells.unit} {listing(self.cells.places[rows].tolist())}"

    def span(self, start: int, end: int) -> slice:
        return slice(self.positions[start], self.positions[end - 1] + 1)

    def has_numbers(self, row: int) -> bool:
        return not np.isnan(self.numbers.row(row)).all()

    def footer(self, start: int) -> tuple[int, dict[int, Evidence]]:
        """Return where the data ends, and the rows just above that which may not be data."""
        first, end = max(start + 1, self.count - FOOTER_ROWS), self.count
        inner: dict[int, Evidence] = {}
        while end > first and self._is_remark(end - 1):
            end -= 1
        for row in range(first, end):
            data = range(start, row)
            if not (evidence := self.evidence(row, data)):
                continue
            is_last = all(self._may_follow(later, data) for later in range(row + 1, end))
            if is_last and evidence is Evidence.SURE:
                return row, {above: inner[above] for above in inner if above < row}
            if is_last:
                inner |= dict.fromkeys(filter(self.has_numbers, range(row, end)), evidence)
            elif evidence is Evidence.SURE:
                inner[row] = evidence
        return end, inner

    def subtotals(self, data: range) -> dict[int, Evidence]:
        """The first row that surely adds up those above it, if data follows."""
        for row in self.numbers.running_totals(data[:-1])[:FOOTER_ROWS]:
            if self.evidence(row, range(data.start, row)) is Evidence.SURE:
                return {row: Evidence.SURE}
        return {}

    def evidence(self, row: int, data: range) -> Evidence:
        """How sure it is that a row sums up the `data` rows."""
        if not data or not self.has_numbers(row) or self._has_trained_level(row):
            return Evidence.NONE
        if (label := self.label(row)) and self._is_new(row, data, label):
            if self._bears_out(label, row, data):
                return Evidence.SURE
            return Evidence.DOUBTFUL if label in (TOTAL, MEAN) else Evidence.NONE
        if self.trained is not None or len(data) < 2:
            return Evidence.NONE
        chance = self._coincidence(row, data)
        if chance > DOUBTFUL_CHANCE:
            return Evidence.NONE
        is_sure = chance < SURE_CHANCE and len(data) >= FEWEST_ROWS
        return Evidence.SURE if is_sure and self._is_new(row, data, WORD) else Evidence.DOUBTFUL

    def label(self, row: int) -> str | None:
        """The pattern of the statistic that a row claims to be."""
        words = [word for _, word in self._words(row)]
        return next((p for p in STATISTICS if any(_matches(p, word) for word in words)), None)

    def _bears_out(self, label: str, row: int, data: range) -> bool:
        """Whether a row's numbers are the statistic that its label names."""
        values = self.numbers.row(row)
        filled, is_telling = np.isfinite(values), self.numbers.chances(row, data) < 1
        if label == TOTAL:
            sums, _ = self.numbers.sums_and_means(data)
            if agree(values, sums)[filled].all() and values[filled].any():
                return True
            # Rounding, or rows withheld, can leave a total far nearer the sum than any row is.
            largest = self.numbers.statistic(lambda column: np.abs(column).max(), data)
            near = 2 * np.abs(values - sums) < np.abs(sums) - largest
            adds_up = (agree(values, sums) & is_telling).any() or 2 * near.sum() > filled.sum()
            if adds_up and len(data) >= FEWEST_ROWS:
                return True
        if not self._equals(row, data, STATISTICS[label]):
            return False
        if row == data.stop < self.count - 1 and self.label(row + 1):  # Mean, then SD
            return True
        enough = len(data) >= FEWEST_ROWS and (filled.sum() > 1 or is_telling.any())
        return bool(enough and label != EXTREME)

    def _coincidence(self, row: int, data: range) -> float:
        """The chance that a row of data would hold sums or means as this one does."""
        values, (sums, means) = self.numbers.row(row), self.numbers.sums_and_means(data)
        filled, step = np.isfinite(values), -1 if row else 1
        # In a series that doubles, as doses do, each number is nearly the sum of those before it.
        doubling = agree(values, 2 * self.numbers.row(row + step))
        doubling &= agree(values, 4 * self.numbers.row(row + 2 * step))
        summed = agree(values, sums) & ~doubling
        matched = summed | agree(values, means)
        if not matched[filled].all():
            matched = summed
        if 2 * matched.sum() < filled.sum():
            return 1.0
        return float(self.numbers.chances(row, data)[matched].prod())

    def _equals(self, row: int, data: range, statistics: Sequence[Statistic]) -> bool:
        values = self.numbers.row(row)
        exact = (self.numbers.statistic(statistic, data) for statistic in statistics)
        return any(agree(values, each)[np.isfinite(values)].all() for each in exact)

    def _may_follow(self, row: int, data: range) -> bool:
        """Whether a row under a total belongs to the footer."""
        if self._has_trained_level(row):
            return False
        if self.label(row) or self._is_remark(row) or not self.has_numbers(row):
            return True
        return self._equals(row, data, [each for group in STATISTICS.values() for each in group])

    def _is_remark(self, row: int) -> bool:
        if self.has_numbers(row) or self._has_trained_level(row):
            return False
        is_prose = any(
            _matches(REMARK, word) and not _matches(REMARK, _word(column.iloc[0]))  # as an ID might
            for column, word in self._words(row)[:1]
        )
        return is_prose and self._is_new(row, range(row), REMARK)

    def _is_new(self, row: int, data: range, pattern: str) -> bool:
        """Whether the data has none of the row's words that match a pattern."""
        return not any(
            column.iloc[data.start : data.stop].isin([column.iloc[row]]).any()
            for column, word in self._words(row)
            if _matches(pattern, word)
        )

    def _has_trained_level(self, row: int) -> bool:
        return any(
            _word(self.cells.columns[name].iloc[row]).casefold() in map(str.casefold, levels)
            for name, levels in (self.trained or {}).items()
        )

    def _words(self, row: int) -> list[tuple[pd.Series, str]]:
        columns = (*self.cells.unused, *self.cells.columns.values())
        words = ((column, _word(column.iloc[row])) for column in columns if may_hold_text(column))
        return [(column, word) for column, word in words if word]


def _word(cell: object) -> str:
    return tidy(cell) if isinstance(cell, str) else ""


def _matches(pattern: str, word: str) -> bool:
    return bool(re.fullmatch(pattern, word[:LONGEST_LABEL], re.IGNORECASE))
