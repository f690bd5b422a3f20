"""Open a text file, a workbook, a Parquet file or a data frame."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from workbench.data import grid, limits
from workbench.data.cells import Cells, choose, listing
from workbench.data.limits import check_limit, check_size

SEPARATORS = "\t;|,"  # a tie goes to the first, since a comma may be a decimal mark
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_cells(
    source: Any,
    wanted: Sequence[str],
    others: bool,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Cells:
    """Read the `wanted` columns and, if `others`, the rest. Content tells a file's kind."""
    if not isinstance(source, str | os.PathLike):
        return _from_frame(_as_frame(source), wanted, others)
    path = Path(source).expanduser()
    check_limit(str(path), path.stat().st_size, "bytes", limits.MOST_BYTES)
    content = path.read_bytes()
    if content.startswith(WORKBOOK_STARTS):
        return _from_workbook(path, content, wanted, others, sheet, decimal or ".")
    if sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(b"PAR1"):
        return _from_parquet(path, content, wanted, others)
    check_limit(str(path), content.count(b"\n") - 1, "lines of data", limits.MOST_ROWS)
    encoding = encoding or _encoding_of(path, content)
    # A long file is read again rather than held beside its columns. A pipe can be read only once.
    with path.open("rb") if path.is_file() else io.BytesIO(content) as file:
        del content
        try:
            with io.TextIOWrapper(file, encoding, newline="") as text:
                return _from_text(path, text, wanted, others)
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"{path} is not {encoding} text: {error}. Set encoding.") from None


def _as_frame(source: Any) -> pd.DataFrame:
    if hasattr(source, "to_pandas"):  # Polars and Arrow
        source = source.to_pandas()
    if isinstance(source, pd.Series):
        source = source.to_dict()
    if isinstance(source, Mapping):
        one_row = all(np.ndim(value) == 0 for value in source.values())
        return pd.DataFrame([source] if one_row else source)
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        return pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(
            "Expected a file's path, a data frame or a dict of named columns, "
            f"got {type(source).__name__}."
        )
    return source


def _from_frame(frame: pd.DataFrame, wanted: Sequence[str], others: bool) -> Cells:
    chosen = choose([str(name) for name in frame.columns], wanted, others)
    check_size("The table", len(frame), len(chosen))
    columns = {name: frame.iloc[:, at].reset_index(drop=True) for name, at in chosen.items()}
    index = frame.index
    places = np.asarray(index) if index.dtype.kind in "iu" else np.array(list(map(str, index)))
    return Cells(columns, places, "row", np.zeros(len(frame), bool))


def _from_parquet(path: Path, content: bytes, wanted: Sequence[str], others: bool) -> Cells:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        names = file.schema_arrow.names
        named = ["" if name.startswith("__index_level_") else name for name in names]
        chosen = choose(named, wanted, others)
        check_size(str(path), file.metadata.num_rows, len(chosen))
        frame = file.read([names[at] for at in chosen.values()]).to_pandas(ignore_metadata=True)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    return _from_frame(frame.set_axis(list(chosen), axis=1), list(chosen), others=False)


def _from_workbook(
    path: Path, content: bytes, wanted: Sequence[str], others: bool, sheet: str | None, decimal: str
) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows(name: str, count: int | None = None) -> Iterator[grid.Row]:
        cells = book.get_sheet_by_name(name, load_merged_cells=False)
        values = cells.to_python(skip_empty_area=False, nrows=count)
        return ((number, [_spelt(v, decimal) for v in row]) for number, row in enumerate(values, 1))

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {listing(names)}.")
        if sheet is None and len(names) > 1:
            headers = {n: grid.find_header(list(rows(n, grid.TOP_ROWS)), wanted) for n in names}
            scores = {n: (h.matches, h.agreeing > 1) for n, h in headers.items() if h}
            names = [n for n in scores if scores[n] == max(scores.values())] or names[:1]
            if len(names) > 1 and (not wanted or scores[names[0]][0]):
                raise ValueError(f"{path} has a table in each of {listing(names)}. Set sheet.")
        return grid.gather(rows(sheet or names[0]), wanted, others, "row", point_is_usual=True)
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None


def _spelt(value: Any, decimal: str) -> str:
    """A sheet's cell as text. A stored 1.234 gains a zero, so that it cannot mean 1234."""
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    return re.sub(r"(\.\d{3})$", r"\g<1>0", text).replace(".", decimal)


def _from_text(path: Path, text: TextIO, wanted: Sequence[str], others: bool) -> Cells:
    def rows(separator: str, strict: bool) -> Iterator[grid.Row]:
        text.seek(0)
        if text.read(1) != "\ufeff":
            text.seek(0)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise ValueError(f"Check the quotes from line {line} of {path}: {error}.") from None

    def likelihood(separator: str) -> tuple[int, ...]:
        top = list(itertools.islice(rows(separator, strict=False), grid.TOP_ROWS))
        header = grid.find_header(top, wanted)
        return (0, 0) if header is None else (header.matches, header.agreeing)

    scores = {separator: likelihood(separator) for separator in SEPARATORS}
    separator = max(scores, key=scores.__getitem__)
    if scores[separator][1] < 2 and likelihood(" ")[0] > scores[separator][0]:
        separator = " "
    point_is_usual = separator in ", " or not scores[separator][1]
    return grid.gather(rows(separator, strict=True), wanted, others, "line", point_is_usual)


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
