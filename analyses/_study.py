"""What every analysis does with its results: print them, write them and keep the score."""

import argparse
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import workbench as wb
from workbench.analyses._catalogue import read_entry
from workbench.api.plots import plot_marginals
from workbench.results import Status, Verdict

SUMMARY_ROWS = 16


@dataclass
class Study:
    """`out` is this analysis's folder. `file` is the user's own data, if they gave any."""

    out: Path
    file: Path | None = None
    seed: int = 0
    outcomes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def as_expected(self) -> bool:
        return all(outcome["status"] in outcome["expected"] for outcome in self.outcomes)

    def say(self, words: str) -> None:
        print(f"\n{words}")

    def table(self, title: str, table: pd.DataFrame) -> None:
        print(f"\n{title}\n{table.to_string(max_rows=SUMMARY_ROWS)}")

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        path = self.out / f"{name}.png"
        figure.savefig(path, dpi=110)
        print(f"\n{path}: {caption}")

    def check(
        self,
        name: str,
        fit: Any,
        verdict: Verdict | None = None,
        *,
        expect: Status | tuple[Status, ...] = "pass",
    ) -> Verdict:
        """Show a Fit's or a DataTree's summary and verdict, and write its draws.

        `fit` may be None for a verdict that stands alone. Some verdicts are expected not to pass.
        """
        verdict = verdict or wb.verify(fit)
        print(f"\n== {name} ==")
        if isinstance(fit, wb.Fit):
            self.table("Posterior summary", fit.summary())
        if fit is not None:
            getattr(fit, "idata", fit).to_netcdf(self.out / f"{name}.nc")
        print(f"\n{verdict}")
        self._score(name, verdict.status, (expect,) if isinstance(expect, str) else expect)
        return verdict

    def marginals(self, name: str, fit: wb.Fit, exact: wb.Posterior | None = None) -> None:
        self.figure(name, plot_marginals(fit, exact), "Draws over the exact posterior density.")

    def claim(self, words: str, holds: bool) -> None:
        """State a finding. The analysis fails if it does not hold."""
        self.say(words if holds else f"EXPECTED, BUT NOT FOUND: {words}")
        self._score(words, "pass" if holds else "fail", ("pass",))

    def _score(self, name: str, status: Status, expected: tuple[Status, ...]) -> None:
        self.outcomes.append({"name": name, "status": status, "expected": expected})
        if status not in expected:
            print(f"UNEXPECTED: wanted {' or '.join(expected)}, got {status}.")


def table_path(name: str) -> Path:
    """Where one of the tables that ship with the analyses is. tables/README.md credits them."""
    return Path(str(files("workbench.analyses") / "tables" / f"{name}.csv"))


def conduct(run: Callable[[Study], None], out: Path, file: Path | None, seed: int) -> Study:
    """Run one analysis, with its results in a folder of its own name under `out`."""
    entry = read_entry(Path(inspect.getfile(run)))
    wb.enable_compilation_cache()
    study = Study(out / entry.name, file, seed)
    study.out.mkdir(parents=True, exist_ok=True)
    print(f"# {entry.title}")
    run(study)
    return study


def main(run: Callable[[Study], None]) -> None:
    """Run an analysis as a script."""
    parser = argparse.ArgumentParser(description=read_entry(Path(inspect.getfile(run))).title)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    parser.add_argument("--data", type=Path, help="your own file, if the analysis takes one")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.exit(0 if conduct(run, options.out, options.data, options.seed).as_expected else 1)
