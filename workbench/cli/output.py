"""Results on standard output, as text, CSV or JSON; remarks on standard error."""

import csv
import dataclasses
import io
import json
import math
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workbench.api.storage.files import Kind, start_of
from workbench.data.cells import listing
from workbench.data.encoding import Encoding
from workbench.results import Array, Classification, Prediction, Values, Verdict

if TYPE_CHECKING:
    from workbench.api.critiquing.result import Critique

SUMMARY_ROWS = 60
JSON_BLOCK, CSV_BLOCK = 10_000, 100_000

# The headers that `prediction_frame` gives, for a regression, a classifier and a mixture.
PREDICTED_HEADER = re.compile(
    rb"""(mean,sd,lower,upper
         |predicted(,p_[^,\n]*|,"p_([^"]|"")*"){2,}
         |(responsibilities_\d+,)+density)\r?\n""",
    re.VERBOSE,
)
PREDICTIONS = Kind(
    "a table that `workbench predict` wrote",
    lambda path: bool(PREDICTED_HEADER.match(start_of(path))),
)
PLOTTER = "workbench effect"
EFFECT_PLOT = Kind(
    "a plot that `workbench effect` drew",
    lambda path: f"tEXtSoftware\0{PLOTTER}".encode() in start_of(path)[:200],
)
OTHER_FORMATS = re.compile(
    r"\.(xls[xmb]?|ods|numbers|nc4?|cdf|h(df)?5|parquet|pq|feather|arrow|tsv|tab|jsonl?|xml|html?"
    r"|pdf|docx?|png|jpe?g|svg|np[yz]|pkl|pickle|rds|rdata|sav|dta|mat|db|sqlite3?|py|ipynb"
    r"|zip|tar|gz|bz2|xz|zst)"
)


def tell(words: str) -> None:
    print(words, file=sys.stderr)


def tell_rows(marked: Any, what: str) -> None:
    if marked is not None and len(rows := (np.flatnonzero(marked) + 1).tolist()):
        tell(f"{len(rows):,} of {len(marked):,} rows {what}. Counting from 1: {listing(rows)}.")


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no NumPy types, NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def verdict_record(verdict: Verdict) -> dict[str, Any]:
    return dataclasses.asdict(verdict) | {"checks": [check._asdict() for check in verdict.checks]}


def critique_record(critique: "Critique") -> dict[str, Any]:
    record = {name: getattr(critique, name) for name in ("status", "findings", "remarks")}
    return record | {"checks": critique.table.to_dict("records")}


def critique_text(critique: "Critique") -> str:
    return f"Does the model suit the data?\n{critique}"


def show_fit(fit: Any, verdict: Verdict) -> None:
    print(fit, fit.summary().to_string(max_rows=SUMMARY_ROWS), verdict, sep="\n\n", flush=True)


def fit_record(fit: Any, verdict: Verdict, critique: "Critique", path: Path) -> dict[str, Any]:
    from workbench.models.parts.text import describe_setting

    return {
        "model": describe_setting(fit.model),
        "out": str(path),
        "rows": len(fit.data["X"]),
        "dropped": fit.dropped,
        "classes": fit.classes,
        "notes": fit.notes,
        "summary": fit.summary().to_dict("index"),
        "verdict": verdict_record(verdict),
        "critique": critique_record(critique),
    }


def prediction_frame(result: Any, probability: float, of: Any) -> pd.DataFrame:
    if isinstance(result, Prediction):
        lower, upper = result.interval(probability, of=of)
        sd = result.mean_sd if of == "mean" else result.sd
        return pd.DataFrame({"mean": result.mean, "sd": sd, "lower": lower, "upper": upper})
    if isinstance(result, Classification):
        frame = pd.DataFrame(result.probabilities, columns=[f"p_{c}" for c in result.classes])
        predicted = pd.Series(result.predicted, dtype=object)
        frame.insert(0, "predicted", predicted.where(frame.notna().all(axis=1), None))
        return frame
    columns: dict[str, Array] = {}  # a model's own kind of result
    for name, values in vars(result).items():
        if isinstance(values, np.ndarray) and name != "extrapolated":
            flat = values.reshape(len(values), -1).T
            columns |= {name if values.ndim == 1 else f"{name}_{k}": v for k, v in enumerate(flat)}
    return pd.DataFrame(columns)


def check_csv_name(path: Path) -> None:
    if OTHER_FORMATS.fullmatch(path.suffix.lower()):
        raise ValueError(f"Predictions are CSV, so {path} would not open. End the name in .csv.")


def write_predictions(frame: pd.DataFrame, marks: Values, file: IO[Any], as_json: bool) -> None:
    if not as_json:
        _write_csv(frame, file)
        return
    frame = frame.assign(**marks)
    for start in range(0, len(frame), JSON_BLOCK):
        rows = _plain(frame[start : start + JSON_BLOCK].to_dict("records"))
        file.write(("," if start else "[") + ",".join(f"\n  {json.dumps(row)}" for row in rows))
    file.write("\n]\n")


def _write_csv(frame: pd.DataFrame, file: IO[Any]) -> None:
    """Arrow spells the numbers, ten times faster than pandas."""

    def line(cells: Iterable[Any]) -> str:
        return pd.DataFrame([list(cells)]).to_csv(index=False, header=False, lineterminator="\n")

    def spelt(column: pd.Series) -> pa.Array:
        if column.dtype != object:
            return pa.array(column).cast(pa.string())
        codes, labels = pd.factorize(column)
        quoted = pa.array([line([inert(label)])[:-1] for label in labels], pa.string())
        return quoted.take(pa.array(codes, mask=codes < 0))

    def write(text: str) -> None:
        file.write(text if isinstance(file, io.TextIOBase) else text.encode())

    write(line(frame.columns))
    for start in range(0, len(frame), CSV_BLOCK):
        columns = [spelt(column) for _, column in frame[start : start + CSV_BLOCK].items()]
        rows = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
        write("\n".join(rows.to_pylist()) + "\n")


def effect_kind(path: Path, encoding: Encoding | None) -> Kind:
    """Many tables end in mean, lower and upper, so ours must also start with fitted names."""
    if path.suffix.lower() not in (".png", ".csv"):
        raise ValueError(f"An effect is a plot or a table, so end {path} in .png or .csv.")
    names = [encoding.target, *(entry.name for entry in encoding.inputs)] if encoding else []

    def recognises(path: Path) -> bool:
        header = next(csv.reader(start_of(path).decode(errors="replace").splitlines()[:1]), [])
        is_ours = len(header) > 3 and set(header[:-3]) <= set(map(inert, names))
        return is_ours and header[-3:] == ["mean", "lower", "upper"]

    table = Kind("a table that `workbench effect` wrote for these columns", recognises)
    return EFFECT_PLOT if path.suffix.lower() == ".png" else table


def write_effect(table: pd.DataFrame, file: IO[Any], as_json: bool) -> None:
    table = table.apply(lambda own: own.astype(str) if own.dtype.kind in "mM" else own)
    if as_json:
        print_json(table.to_dict("records"))
    else:
        table.map(inert).rename(columns=inert).to_csv(file, index=False, lineterminator="\n")


def inert(label: Any) -> Any:
    """Stop a spreadsheet from running a label as a formula."""
    risky = isinstance(label, str) and re.match(r"\s*[=+\-@]|[\t\r]", label)
    return f"'{label}" if risky else label
