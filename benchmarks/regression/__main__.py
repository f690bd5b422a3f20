"""Hold Regression to R's estimates, to simulations, and to the speed of Bambi."""

import argparse
from pathlib import Path

from benchmarks._parts import run_parts

PARTS = ("agreement", "priors", "calibration", "coverage", "race")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS)
    add("--folder", type=Path, help="the R packages' tables, with reference.json")
    add("--peers", help="a Python with Bambi and nutpie")
    add("--only", nargs="+", help="some jobs or families")
    add("--simulations", type=int, default=200)
    add("--seed", type=int, default=0)
    options = parser.parse_args()
    run_parts("benchmarks.regression", options)


if __name__ == "__main__":
    main()
