"""Read delimited text. The top rows show the separator and header, and Arrow splits the cells."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from workbench.data import grid, limits, quotes
from workbench.data.cells import Cells, listing
from workbench.results import Array

SEPARATORS = "\t;|,"  # a tie goes to the first, since a comma may be a decimal mark
USUAL_DECIMALS = {",": ".", " ": ".", ";": ","}
TEXT = pd.ArrowDtype(pa.string())  # smaller than pandas' own text
CACHED_BYTES = 2**18
TOP_LINES = re.compile(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){0,%d}" % grid.TOP_ROWS)

type Options = dict[str, Any]
type Block = tuple[Array, pa.Table]  # rows with equally many cells, and their positions in the file


def read_text(
    path: Path, file: pa.NativeFile, wanted: Sequence[str], others: bool, encoding: str | None
) -> Cells:
    content = stored = file.read().removeprefix(codecs.BOM_UTF8)  # Arrow skips it too
    limits.check_limit(str(path), _count_line_ends(content) - 1, "lines of data", limits.MOST_ROWS)
    content = _as_utf8(path, content, encoding)
    separator, top = _find_separator(content, wanted)
    position = grid.find_header(top, wanted).position
    width = grid.usual_width(top[position:])
    content = quotes.without_padding(content, separator)
    long_cells = list(quotes.long_cells(content, separator, width))
    grid.check_header(top, position, wanted, f"line {_lines(position + 1, long_cells)[position]}")
    # Without quotes, an extra cell in each row is likelier a stray comma than a row's name.
    names_must_count = separator == "," and not content.startswith(b'"')

    # A long file is read again, rather than held beside its columns.
    file = file if content == stored else pa.BufferReader(content)
    del content, stored
    blocks = (not long_cells and _split_evenly(file, separator, width)) or _split(
        file, separator, width
    )
    lines = _lines(sum(len(rows) for rows, _ in blocks), long_cells)
    parts = [_below(position, block, lines) for block in blocks]
    header, notes = top[position], []
    if _have_row_names(parts, len(header), names_must_count):
        header = ["", *header]
        notes.append(
            "Each row has one cell more than the header, so the first was taken as the row's name."
        )
    body, short = _joined(parts, header)
    if short:
        notes.append(
            f"Fewer cells than the header, so the last were taken as blank: line {listing(short)}."
        )
    if len(header) == 1:
        return grid.gather(header, body, wanted, others, "line", ".", notes)
    body = _without_blank_lines(body, file)
    return grid.gather(header, body, wanted, others, "line", USUAL_DECIMALS.get(separator), notes)


def _count_line_ends(content: bytes) -> int:
    """Three times faster than `bytes.count`."""
    codes = np.frombuffer(content, np.uint8)
    stretches = (
        codes[start : start + CACHED_BYTES] for start in range(0, len(codes), CACHED_BYTES)
    )
    return sum(int(np.count_nonzero(stretch == ord("\n"))) for stretch in stretches)


def _encoding_of(path: Path, content: bytes) -> str:
    from charset_normalizer import from_bytes

    candidates = ["utf_8", "utf_16", "cp1252"]
    # A table is mostly digits and punctuation, which the usual threshold takes for garbled text.
    matches = from_bytes(
        content, cp_isolation=candidates, threshold=100, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError(
            f"{path} is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. "
            "For other text, set encoding."
        )
    return min((match.encoding for match in matches), key=candidates.index)


def _as_utf8(path: Path, content: bytes, encoding: str | None) -> bytes:
    if encoding is None and content.isascii() and b"\0" not in content:  # UTF-16 has zeros
        return content
    known = encoding or _encoding_of(path, content)
    if encoding is None and known == "utf_8":
        return content
    try:
        return content.decode(known).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} is not {known} text: {error}. Set encoding.") from None


def _find_separator(content: bytes, wanted: Sequence[str]) -> tuple[str, list[list[str]]]:
    """The separator under which the start of a file looks most like a table, and those rows."""
    start = next(TOP_LINES.finditer(content, 0, limits.MOST_ROW_BYTES))[0]
    if not start.strip():
        raise ValueError("The file is empty.")
    tops = {separator: _rows(start, separator) for separator in SEPARATORS}
    headers = {separator: grid.find_header(top, wanted) for separator, top in tops.items()}
    separator = max(headers, key=lambda each: (headers[each].matches, headers[each].agreeing))
    if headers[separator].agreeing < 2:
        spaced = _rows(start, " ")
        has_more_names = grid.find_header(spaced, wanted).matches > headers[separator].matches
        if has_more_names or re.match(rb'"[^"]*" "', start):  # as R writes names
            return " ", spaced
    return separator, tops[separator]


def _rows(content: bytes, separator: str) -> list[list[str]]:
    file = pa.BufferReader(quotes.without_padding(content, separator))
    rows: dict[int, tuple[str, ...]] = {}
    for positions, table in _split(file, separator, 1):
        rows.update(zip(positions, zip(*table.to_pydict().values(), strict=True), strict=True))
    return [list(rows[position]) for position in sorted(rows)]


def _parse(
    file: pa.NativeFile, separator: str, width: int, reading: Options, parsing: Options
) -> pa.Table:
    names = [str(position) for position in range(width)]
    return pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(column_names=names, **reading),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, **parsing),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )


def _split_evenly(file: pa.NativeFile, separator: str, width: int) -> list[Block] | None:
    """On every core, if each line is a row of `width` cells."""
    try:
        # A stream of its own, since Arrow reads ahead even after it has failed.
        table = _parse(file.get_stream(0, file.size()), separator, width, {}, {})
    except pa.ArrowInvalid:
        return None
    return [(np.arange(len(table)), table)]


def _split(file: pa.NativeFile, separator: str, width: int) -> list[Block]:
    """Split every row into cells. Arrow takes one width at a time, so others wait their turn."""
    positions: dict[int, list[int]] = defaultdict(list)
    texts: dict[int, list[str]] = defaultdict(list)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        positions[row.actual_columns].append(row.number - 1)
        texts[row.actual_columns].append(f"{row.text}\n")
        return "skip"

    def parse(file: pa.NativeFile, width: int) -> pa.Table:
        # Arrow numbers the rows that it sets aside only when it reads in one thread.
        reading = {"use_threads": False, "block_size": limits.MOST_ROW_BYTES}
        parsing = {"newlines_in_values": True, "invalid_row_handler": set_aside}
        try:
            return _parse(file, separator, width, reading, parsing)
        except pa.ArrowInvalid as error:
            limit = f"A row may have {limits.MOST_ROW_BYTES:,} bytes at most"
            raise ValueError(f"The file cannot be split into rows. {limit} ({error}).") from None

    file.seek(0)
    table = parse(file, width)
    aside = [position for group in positions.values() for position in group]
    blocks = [(np.delete(np.arange(len(table) + len(aside)), aside), table)]
    for count, group in texts.items():
        rows = pa.BufferReader("".join(group).encode())
        blocks.append((np.array(positions[count]), parse(rows, count)))
    return blocks


def _lines(rows: int, long_cells: Sequence[quotes.LongCell]) -> Array:
    """The line on which each of a file's first rows starts."""
    steps, extra = np.ones(rows, int), 0
    for line, breaks in long_cells:
        if (next_row := line - extra) < rows:
            steps[next_row] += breaks
        extra += breaks
    return steps.cumsum()


def _below(header: int, block: Block, lines: Array) -> pd.DataFrame:
    """A block's rows under the header, indexed by line."""
    positions, table = block
    first = np.searchsorted(positions, header, side="right")
    columns = {at: pd.array(column[first:], TEXT) for at, column in enumerate(table.columns)}
    return pd.DataFrame(columns, index=lines[positions[first:]], copy=False)


def _have_row_names(parts: list[pd.DataFrame], width: int, must_count: bool) -> bool:
    """Whether each row starts with a name that the header leaves out, as R writes them."""
    filled = [part for part in parts if not grid.empty_rows(part[: grid.TOP_ROWS]).all()]
    if [part.shape[1] for part in filled] != [width + 1] or grid.are_blank(filled[0][width]).all():
        return False
    names = filled[0][0][~grid.empty_rows(filled[0])]
    if must_count:
        return len(names) > 2 and names.tolist() == [str(n + 1) for n in range(len(names))]
    return names.is_unique and not names.str.fullmatch(r"-?\d*[.,]\d+").any()


def _joined(parts: list[pd.DataFrame], header: list[str]) -> tuple[pd.DataFrame, list[int]]:
    """Make the rows as wide as the header. Also return the lines that lacked a named cell."""
    width, short, long = len(header), [], []
    for part in parts:
        count = part.shape[1]
        if count > width:
            long += [
                (line, count) for line in part.index[~grid.empty_rows(part.iloc[:, width:])][:1]
            ]
        elif "".join(header[count:]).strip():
            short += part.index[~grid.empty_rows(part)].tolist()
    if long:
        line, count = min(long)
        raise ValueError(
            f"Line {line} has {count} cells, but the header has {width}. "
            "Put quotes round any cell that holds the separator."
        )
    widened = [part.reindex(columns=range(width), fill_value="").astype(TEXT) for part in parts]
    return pd.concat(widened).sort_index(), sorted(short)


def _without_blank_lines(body: pd.DataFrame, file: pa.NativeFile) -> pd.DataFrame:
    """A line of bare separators is a row with no values. A blank line is no row at all."""
    empty = grid.empty_rows(body)
    if not (empty[:-1] & ~empty[1:]).any():  # those at the end are left out in any case
        return body
    file.seek(0)
    lines = io.TextIOWrapper(file, "utf-8")
    blank = [number for number, line in enumerate(lines, 1) if not line.strip(" \n")]
    return body[~(empty & body.index.isin(blank))]
