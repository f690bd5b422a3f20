"""Every command and call, on a CSV of 20 inputs. Compilation is cached, and left out."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.process import Cost, print_row, time_command

INPUTS = 20
BLOCK_ROWS = 10_000
MOST_CALIBRATED_ROWS = 100_000
WITHOUT_DATA = {
    "import workbench": ["-c", "import workbench"],
    "from workbench import fit": ["-c", "from workbench import fit"],
    "workbench --help": ["-m", "workbench", "--help"],
    "workbench list": ["-m", "workbench", "list"],
    "workbench run linear-regression": ["-m", "workbench", "run", "linear-regression", "--out={}"],
}
WIDE = """
import numpy as np, workbench as wb
rng = np.random.default_rng(0)
X = rng.normal(size=(10_000, 2_000))
y = X @ rng.normal(size=2_000) / 45 + rng.normal(size=len(X))
wb.verify(wb.fit(wb.models.LinearRegression(), {"X": X, "y": y})).raise_unless_passed()
"""
COMMANDS = {
    "fit linear": "fit linear {}/numbers.csv --y y --out {}/all.nc",
    "fit linear, 2 inputs": "fit linear {}/numbers.csv --y y --x x0 --x x1 --out {}/two.nc",
    "fit logistic": "fit logistic {}/labels.csv --y y --out {}/logistic.nc",
    "predict": "predict {}/all.nc {}/numbers.csv --out {}/predicted.csv",
    "verify": "verify {}/all.nc",
    "compare": "compare {}/all.nc {}/two.nc",
    "report": "report {}/all.nc --out {}/report.html",
}


def write_tables(folder: Path, rows: int, seed: int) -> None:
    """Write every digit, which makes the largest files. The one with words has three decimals."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=INPUTS) / np.sqrt(INPUTS)
    with ExitStack() as stack:
        names = ("numbers.csv", "labels.csv", "words.csv")
        numbers, labels, words = (stack.enter_context((folder / n).open("w")) for n in names)
        for file in (numbers, labels, words):
            print(*(f"x{n}" for n in range(INPUTS)), "y", sep=",", file=file)
        for start in range(0, rows, BLOCK_ROWS):
            X = rng.normal(size=(min(BLOCK_ROWS, rows - start), INPUTS))
            y = X @ w + rng.normal(size=len(X))
            np.savetxt(numbers, np.column_stack([X, y]), "%.17g", ",")
            np.savetxt(labels, np.column_stack([X, y > 0]), "%.17g", ",")
            short = np.column_stack([X, y]).round(3).astype(object)
            short[:, 0] = np.where(X[:, 0] > 0, "north", "south")
            np.savetxt(words, short, "%s", ",")


def time_python(words: list[str], folder: str, clock: str) -> Cost:
    """The second run, after the first has filled the cache."""
    command = [sys.executable, *(word.replace("{}", folder) for word in words)]
    return [
        time_command(*command, clock=clock, JAX_COMPILATION_CACHE_DIR=folder) for _ in range(2)
    ][1]


def time_calls(folder: Path, clock: str) -> dict[str, float]:
    """The seconds of each library call's second use in this process."""
    import pandas as pd

    import workbench as wb
    from workbench.models import LinearRegression

    file = folder / "numbers.csv"
    table, fit, other = wb.table(file, y="y"), *(wb.load(folder / n) for n in ("all.nc", "two.nc"))
    calls: dict[str, Callable[[], Any]] = {
        "wb.table": lambda: wb.table(file, y="y"),
        "pandas.read_csv": lambda: pd.read_csv(file),
        "wb.table, with words": lambda: wb.table(folder / "words.csv", y="y"),
        "pandas.read_csv, with words": lambda: pd.read_csv(folder / "words.csv"),
        "wb.fit": lambda: wb.fit(LinearRegression(), table),
        "fit.summary": fit.summary,
        "fit.predict, with intervals": lambda: fit.predict({"X": table.X}).interval(0.9),
        "wb.verify": lambda: wb.verify(fit),
        "wb.compare": lambda: wb.compare({"all": fit, "two": other}),
        "fit.save": lambda: fit.save(folder / "copy.nc"),
        "wb.load": lambda: wb.load(folder / "copy.nc"),
        "fit.report": lambda: fit.report(folder / "report.html"),
    }
    if len(table.X) <= MOST_CALIBRATED_ROWS:
        calls["wb.calibrate, 100 fits"] = lambda: wb.calibrate(fit.model, table, simulations=100)
    seconds, now = {}, time.process_time if clock == "cpu" else time.perf_counter
    for name, call in calls.items():
        call()
        began = now()
        call()
        seconds[name] = now() - began
    return seconds


def run(options: Any) -> None:
    print_row("Without a file", "Seconds", "Peak MB", heading=True)
    for name, words in (
        WITHOUT_DATA | {"2,000 weights, fitted and verified": ["-c", WIDE]}
    ).items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, megabytes = time_python(words, folder, options.clock)
        print_row(f"`{name}`", f"{seconds:.2f}", f"{megabytes:.0f}")

    cells: dict[str, list[str]] = {}
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_tables(Path(folder), rows, options.data_seed)
            for name, command in COMMANDS.items():
                cost = time_python(["-m", "workbench", *command.split()], folder, options.clock)
                cells.setdefault(f"workbench {name}", []).append("{:.1f}, {:,.0f}".format(*cost))
            time_command(sys.executable, "-m", __name__, folder, options.clock)
            for name, seconds in json.loads(Path(folder, "calls.json").read_text()).items():
                cells.setdefault(name, []).append(f"{seconds:.3f}")
    print_row("Seconds, peak MB", *(f"{rows:,} rows" for rows in options.rows), heading=True)
    for name, own in cells.items():
        print_row(f"`{name}`", *own, *[""] * (len(options.rows) - len(own)))


if __name__ == "__main__":
    Path(sys.argv[1], "calls.json").write_text(
        json.dumps(time_calls(Path(sys.argv[1]), sys.argv[2]))
    )
