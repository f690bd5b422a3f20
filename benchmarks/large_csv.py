"""Time `fit linear`, `compare` and `predict` on a long CSV, and report each one's peak memory.

python benchmarks/large_csv.py [--rows 100000 1000000]

It exits 1 if a command fails or passes 2 GB. Peak memory is read as Linux and macOS report it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COLUMNS = 20
BLOCK_ROWS = 10_000
MOST_BYTES = 2e9
COMMANDS = {
    "fit": "fit linear data.csv --y y --out all.nc",
    "fit, 2 inputs": "fit linear data.csv --y y --x x0 --x x1 --out two.nc",
    "compare": "compare all.nc two.nc",
    "predict": "predict all.nc data.csv --out predicted.csv",
}


def write_table(path: Path, rows: int) -> None:
    """Write every digit, which makes the largest file."""
    rng = np.random.default_rng(0)
    w = rng.normal(size=COLUMNS - 1)
    with path.open("w") as file:
        print(*(f"x{n}" for n in range(len(w))), "y", sep=",", file=file)
        for start in range(0, rows, BLOCK_ROWS):
            X = rng.normal(size=(min(BLOCK_ROWS, rows - start), len(w)))
            np.savetxt(file, np.column_stack([X, X @ w + rng.normal(size=len(X))]), "%.17g", ",")


def measure(command: str, folder: Path) -> tuple[int, float, float, float]:
    """Return the exit status, the wall and CPU seconds, and the peak resident bytes."""
    began = time.perf_counter()
    words = [sys.executable, "-m", "workbench", *command.split()]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu = usage.ru_utime + usage.ru_stime
    return os.waitstatus_to_exitcode(status), time.perf_counter() - began, cpu, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    lines = ["| Rows | Command | Exit | Seconds | CPU seconds | Peak GB |", "|---" * 6 + "|"]
    failed = False
    for rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "data.csv"), rows)
            for name, command in COMMANDS.items():
                status, wall, cpu, peak = measure(command, Path(folder))
                failed |= bool(status) or peak > MOST_BYTES
                figures = f"{status} | {wall:.1f} | {cpu:.1f} | {peak / 1e9:.2f}"
                lines.append(f"| {rows:,} | {name} | {figures} |")
    print("\n".join(lines))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
