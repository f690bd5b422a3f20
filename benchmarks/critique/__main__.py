"""Measure the critique's false alarms, its power, its findings on real tables, and its time."""

import argparse
import warnings
from pathlib import Path

import workbench as wb
from benchmarks._parts import run_parts

PARTS = ("false_alarms", "power", "real", "speed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.critique", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS)
    add("--folder", type=Path, help="the R packages' tables, with reference.json")
    add("--only", nargs="+", help="some models, misfits or jobs")
    add("--repeats", type=int, default=20, help="data sets of each kind and size")
    add("--seed", type=int, default=0)
    add("--verbose", action="store_true", help="print each finding that should not be there")
    options = parser.parse_args()
    wb.enable_compilation_cache()
    warnings.simplefilter("ignore", RuntimeWarning)  # a rare divergence is part of the trial
    run_parts("benchmarks.critique", options)


if __name__ == "__main__":
    main()
