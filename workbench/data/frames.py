"""Sources whose columns come named and typed: data frames, dicts and Parquet files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data.cells import Cells, choose, name_key, unchosen
from workbench.data.limits import check_size

# Beside a blank, these would become floats, which cannot tell long IDs apart.
EXACT_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def read_columns(source: Any, wanted: Sequence[str], others: bool) -> Cells:
    frame = _as_frame(source)
    names = [str(name) for name in frame.columns]
    index = frame.index
    levels = _wanted_levels(index.names, names, wanted)
    chosen = choose([*names, *map(str, levels)], wanted, others)
    check_size("The table", len(frame), len(chosen))
    every = [column.reset_index(drop=True) for _, column in frame.items()]
    every += [pd.Series(index.get_level_values(level)) for level in levels]
    # Labels may be private, so messages give positions. Only whole numbers are kept, for `dropped`.
    positions = np.arange(len(frame))
    labels = np.asarray(index) if index.dtype.kind in "iu" and not index.hasnans else positions
    return Cells(
        {name: every[position] for name, position in chosen.items()},
        places=positions,
        unit="row" if index.equals(pd.RangeIndex(len(frame))) else "position",
        empty=np.zeros(len(frame), bool),
        unused=[pd.Series(index.get_level_values(0)), *unchosen(every, chosen)],
        labels=labels,
    )


def read_parquet(path: Path, file: pa.NativeFile, wanted: Sequence[str], others: bool) -> Cells:
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(file)
        schema = parquet.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in schema.names if name not in index]
        names += _wanted_levels([name for name in schema.names if name in index], names, wanted)
        used = [names[position] for position in choose(names, wanted, others).values()]
        check_size(str(path), parquet.metadata.num_rows, len(used))
        return read_columns(parquet.read(used, use_pandas_metadata=True), wanted, others)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _wanted_levels(levels: Sequence[Any], names: Sequence[str], wanted: Sequence[str]) -> list[Any]:
    """An index serves as a column only when it is asked for by name."""
    lacking = set(map(name_key, wanted)) - set(map(name_key, names))
    return [level for level in levels if level is not None and name_key(str(level)) in lacking]


def _as_frame(source: Any) -> pd.DataFrame:
    if hasattr(source, "to_arrow"):  # Polars
        source = source.to_arrow()
    if isinstance(source, pa.Table | pa.RecordBatch):
        return source.to_pandas(types_mapper=EXACT_INTEGERS.get)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, pd.Series):
        source = source.to_dict()
    if isinstance(source, Mapping) and all(np.ndim(value) == 0 for value in source.values()):
        source = [source]
    if isinstance(source, Mapping):
        return pd.DataFrame({name: _exact(column) for name, column in source.items()})
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        return pd.DataFrame(source, dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise TypeError(
            "Expected a file's path, a data frame or a dict of named columns, "
            f"got {type(source).__name__}."
        )
    return source


def _exact(column: Any) -> Any:
    """Keep a list's whole numbers from becoming floats beside a None."""
    has_gap = isinstance(column, list) and any(value is None for value in column)
    return np.array(column, object) if has_gap else column
