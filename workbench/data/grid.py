"""Find the table among the rows of a text file or a sheet, and gather its columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.data import numbers
from workbench.data.cells import Cells, as_text, choose, name_key, unchosen
from workbench.data.limits import check_size
from workbench.results import Array

type Rows = Sequence[Sequence[str]]

TOP_ROWS = 100  # the header is looked for among these


class Header(NamedTuple):
    matches: int  # how many of the wanted names it holds
    agreeing: (
        int  # how many of the top rows have as many cells, or a row name too; 0 for one column
    )
    position: int  # -1 if every row is empty


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def usual_width(top: Rows) -> int:
    widths = [len(cells) for cells in top if _filled(cells)]
    return max(widths, key=widths.count, default=1)


def find_header(top: Rows, wanted: Sequence[str]) -> Header:
    """The first row with the most wanted names or, failing that, the first that is no title."""
    counts = [_filled(cells) for cells in top]
    if not any(counts):
        return Header(0, 0, -1)
    usual, fullest = usual_width(top), max(counts)
    keys = {name_key(name) for name in wanted}
    best = (0, False, -len(top))
    for position, cells in enumerate(top):
        full = 2 * counts[position] > fullest and len(cells) >= usual - 1
        if counts[position] and not (position == 0 and cells[0].startswith("sep=")):
            best = max(best, (len(keys.intersection(map(name_key, cells))), full, -position))
            if best[:2] == (len(keys), True):
                break
    position = -best[2] % len(top)
    width = len(top[position])
    agreeing = sum(len(cells) in (width, width + 1) for cells in top if _filled(cells))
    return Header(best[0], agreeing if width > 1 else 0, position)


def check_header(top: Rows, position: int, wanted: Sequence[str], place: str) -> None:
    if position < 0:
        raise ValueError("The file is empty.")
    names = as_text(pd.Series(top[position]))
    if numbers.are_numbers(names).all() and not set(names).intersection(wanted):
        raise ValueError(f"The columns have no names: {place} holds only numbers. Add a header.")


def gather(
    header: Sequence[str],
    body: pd.DataFrame,
    wanted: Sequence[str],
    others: bool,
    unit: str,
    usual_decimal: str | None,
    notes: Sequence[str] = (),
) -> Cells:
    """Take the chosen columns of the rows under a header, which are indexed by their places."""
    chosen = choose(header, wanted, others)
    check_size("The table", len(body), len(chosen))
    repeated = _rows_where(body, lambda at, cells: _hold(cells, header[at]))
    if repeated.any():  # files joined end to end
        body = body[~repeated]
    empty = empty_rows(body)
    end = len(body) - int(np.argmin(empty[::-1])) if not empty.all() else 0
    body = body.iloc[:end]
    every = [column.reset_index(drop=True) for _, column in body.items()]
    # An unused column may hold versions or lists. It can confirm the usual mark, but set no other.
    mark = _shown_decimal(body.iloc[:TOP_ROWS])
    is_trusted = mark in (usual_decimal, _shown_decimal(body.iloc[:TOP_ROWS, [*chosen.values()]]))
    return Cells(
        {name: every[position] for name, position in chosen.items()},
        places=body.index.to_numpy(),
        unit=unit,
        empty=empty[:end],
        unused=unchosen(every, chosen),
        shown_decimal=mark if is_trusted else None,
        usual_decimal=usual_decimal,
        has_decimal_commas=mark == ",",
        notes=tuple(notes),
    )


def are_blank(cells: pd.Series) -> Array:
    return _hold(cells, "")


def empty_rows(body: pd.DataFrame) -> Array:
    return _rows_where(body, lambda _, cells: are_blank(cells))


def _hold(cells: pd.Series, text: str) -> Array:
    return np.asarray(as_text(cells) == text.strip())


def _rows_where(body: pd.DataFrame, test: Callable[[int, pd.Series], Array]) -> Array:
    """Mark the rows whose cells all pass. Few get past the first column, so this is quick."""
    passing = np.ones(len(body), bool)
    for position, (_, column) in enumerate(body.items()):
        passing[passing] = test(position, column[passing] if position else column)
        if not passing.any():
            break
    return passing


def _shown_decimal(top: pd.DataFrame) -> str | None:
    text = [cell for cell in top.to_numpy(object).flat if isinstance(cell, str)]
    return numbers.shown_decimal(as_text(pd.Series(text)))
