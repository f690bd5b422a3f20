"""Tell a text file, a workbook, a Parquet file and a data frame apart."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from workbench.data import frames, limits, text, workbook
from workbench.data.cells import Cells

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_cells(
    source: Any,
    wanted: Sequence[str],
    others: bool,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Cells:
    """Read the `wanted` columns and, if `others`, the rest. Content tells a file's kind."""
    if not isinstance(source, str | os.PathLike):
        return frames.read_columns(source, wanted, others)
    path = Path(source).expanduser()
    limits.check_limit(str(path), path.stat().st_size, "bytes", limits.MOST_BYTES)
    # A pipe can be read only once, so it is held in memory.
    with pa.OSFile(str(path)) if path.is_file() else pa.BufferReader(path.read_bytes()) as file:
        start = file.read(4)
        file.seek(0)
        if start in WORKBOOK_STARTS:
            return workbook.read_workbook(path, file, wanted, others, sheet)
        if sheet is not None:
            raise ValueError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        if start == b"PAR1":
            return frames.read_parquet(path, file, wanted, others)
        return text.read_text(path, file, wanted, others, encoding)
