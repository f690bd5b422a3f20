"""Find the table among the rows of a text file or a sheet, and gather its columns."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data import numbers
from workbench.data.cells import Cells, choose, listing, name_key
from workbench.data.limits import check_size

type Row = tuple[int, list[str]]  # a line number and its cells

TOP_ROWS = 100  # the header is looked for among these
BLOCK_CELLS = 200_000
TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)


class Header(NamedTuple):
    """A greater header is a likelier one."""

    matches: int  # how many of the wanted names it holds
    agreeing: int  # how many of the top rows have as many cells, if that is more than one
    position: int


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(top: Sequence[Row], wanted: Sequence[str]) -> Header | None:
    """The first row with the most wanted names or, failing that, the first that is no title."""
    counts = [_filled(cells) for _, cells in top]
    if not any(counts):
        return None
    widths = [len(cells) for (_, cells), count in zip(top, counts, strict=True) if count]
    usual, fullest = max(widths, key=widths.count), max(counts)
    keys = {name_key(name) for name in wanted}
    best = (-1, False, 0)
    for position, (_, cells) in enumerate(top):
        full = 2 * counts[position] > fullest and len(cells) >= usual - 1
        if counts[position] and not (position == 0 and cells[0].startswith("sep=")):
            best = max(best, (len(keys.intersection(map(name_key, cells))), full, -position))
            if keys and best[:2] == (len(keys), True):
                break
    width = len(top[-best[2]][1])
    return Header(best[0], widths.count(width) if width > 1 else 0, -best[2])


def gather(
    rows: Iterator[Row], wanted: Sequence[str], others: bool, unit: str, point_is_usual: bool
) -> Cells:
    top = list(itertools.islice(rows, TOP_ROWS))
    if (found := find_header(top, wanted)) is None:
        raise ValueError("The file is empty.")
    (line, header), below = top[found.position], top[found.position + 1 :]
    if not found.matches and numbers.are_numbers(pd.Series(header, dtype=str).str.strip()).all():
        raise ValueError(
            f"The columns have no names: {unit} {line} holds only numbers. Add a header."
        )
    chosen = choose(header, wanted, others)
    body = _Body(header, unit)
    parts: dict[str, list[pa.Array]] = {name: [] for name in chosen}
    size = max(1, BLOCK_CELLS // len(header))
    for block in itertools.batched(body.rows(itertools.chain(below, rows)), size):
        check_size("The table", len(body.places), len(chosen))
        for name, position in chosen.items():
            built = pa.array([cells[position] for cells in block], pa.large_string())
            parts[name].append(pa.concat_arrays([built]))  # a copy, without the builder's slack
    kept, notes = body.extent()
    columns = {
        name: pd.Series(pa.chunked_array(parts.pop(name), pa.large_string())[:kept], dtype=str)
        for name in chosen
    }
    shown = numbers.shown_decimal(cell for _, cells in below for cell in cells)
    places, empty = np.array(body.places[:kept], int), np.array(body.empty[:kept], bool)
    return Cells(columns, places, unit, empty, shown, point_is_usual, notes)


class _Body:
    """The rows under a header, made as wide as it is."""

    def __init__(self, header: list[str], unit: str) -> None:
        self.header, self.unit = header, unit
        self.places: list[int] = []
        self.empty: list[bool] = []
        self.short: list[int] = []
        self.totals: list[int] = []  # positions of rows that start with a word such as Total

    def rows(self, rows: Iterator[Row]) -> Iterator[list[str]]:
        width = len(self.header)
        for line, cells in rows:
            start = next(filter(str.strip, cells), "")
            if len(cells) != width:
                if not start and len(cells) <= 1 < width:
                    continue
                cells = self._widened(line, cells)
            if cells == self.header:  # files joined end to end repeat it
                continue
            if TOTAL.fullmatch(start.strip()):
                self.totals.append(len(self.places))
            self.places.append(line)
            self.empty.append(not start)
            yield cells

    def extent(self) -> tuple[int, tuple[str, ...]]:
        """How many rows are data, leaving out empty ones and totals at the end; and what to say."""
        kept, notes = len(self.places), []
        totals = set(self.totals)
        while kept and (self.empty[kept - 1] or kept - 1 in totals):
            kept -= 1
        if totals and min(totals) < kept:  # the word is a category here
            kept = len(self.empty) - self.empty[::-1].index(False)
        elif totals:
            lines = listing([self.places[position] for position in self.totals])
            notes.append(f"Left out as a total or an average: {self.unit} {lines}.")
        if self.short:
            notes.append(
                f"Fewer cells than the header, so the last were taken as blank: "
                f"{self.unit} {listing(self.short)}."
            )
        return kept, tuple(notes)

    def _widened(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if _filled(cells[width:]):
            raise ValueError(
                f"{self.unit.capitalize()} {line} has {len(cells)} cells, but the header has "
                f"{width}. Put quotes round any cell that holds the separator."
            )
        if _filled(self.header[len(cells) :]) and _filled(cells):
            self.short.append(line)
        return (cells + [""] * width)[:width]
