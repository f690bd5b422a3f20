"""Read a sheet of a workbook. Its numbers, dates and truth values stay as they are stored."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from workbench.data import grid
from workbench.data.cells import Cells, listing


def read_workbook(
    path: Path, file: pa.NativeFile, wanted: Sequence[str], others: bool, sheet: str | None
) -> Cells:
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        if sheet is None:
            sheet = _find_sheet(path, book, wanted)
        elif sheet not in book.sheet_names:
            sheets = listing(book.sheet_names)
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {sheets}.")
        rows = _rows(book, sheet)
    except calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
    top = _top_as_text(rows)
    position = grid.find_header(top, wanted).position
    grid.check_header(top, position, wanted, f"row {position + 1}")
    body = pd.DataFrame(
        rows[position + 1 :], range(position + 2, len(rows) + 1), range(len(top[position])), object
    )
    return grid.gather(top[position], body, wanted, others, "row", usual_decimal=".")


def _find_sheet(path: Path, book: calamine.CalamineWorkbook, wanted: Sequence[str]) -> str:
    """The visible sheet that has the wanted columns."""
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if len(sheets) < 2:
        return sheets[0].name if sheets else book.sheet_names[0]
    scores = {}
    for sheet in sheets:
        header = grid.find_header(_top_as_text(_rows(book, sheet.name, grid.TOP_ROWS)), wanted)
        scores[sheet.name] = (header.matches, header.agreeing > 1, header.position >= 0)
    visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    best = max(visible or scores, key=scores.__getitem__)
    matches, _, is_filled = scores[best]
    if hidden := [name for name in scores if scores[name][0] > matches]:
        raise ValueError(
            f"No visible sheet of {path} has all of {listing(wanted)}. The hidden sheet "
            f"{hidden[0]!r} has more of them: set sheet to read that one."
        )
    equals = [name for name in visible if scores[name] == scores[best]]
    if len(equals) > 1 and is_filled and (matches or not wanted):
        raise ValueError(f"{path} has a table in each of {listing(equals)}. Set sheet.")
    return best


def _rows(book: calamine.CalamineWorkbook, name: str, count: int | None = None) -> list[list[Any]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, nrows=count, empty_as_none=True)
    for (top, left), (bottom, right) in merged:
        with suppress(IndexError):  # a merge may lie beyond the last value
            _spread(rows[top : bottom + 1], left, right)
    return rows


def _spread(rows: list[list[Any]], left: int, right: int) -> None:
    """Give a merged cell's value to each cell it covers. A title or heading is not widened."""
    value = rows[0][left]
    is_heading = all(cell is None or isinstance(cell, str) for cell in rows[0])
    for row in rows:
        for column in [left] if is_heading else range(left, min(right + 1, len(row))):
            row[column] = value


def _top_as_text(rows: list[list[Any]]) -> list[list[str]]:
    """The rows that may hold the columns' names."""
    return [[_as_name(cell) for cell in row] for row in rows[: grid.TOP_ROWS]]


def _as_name(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
