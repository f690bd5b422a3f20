"""Seconds to read a CSV, fit it, print a summary and save the draws, with warm caches."""

import sys
import tempfile
from statistics import median
from typing import Any

from benchmarks.speed.process import ROOT, print_row, time_command

PENGUINS = ROOT / "analyses" / "tables" / "penguins.csv"
SCRIPTS = ("-m", "benchmarks.speed.table_scripts")


def run(options: Any) -> None:
    wells = options.folder / "wells.csv"
    jobs = {
        "penguins": ["linear", PENGUINS, "body_mass_g", "flipper_length_mm", "species"],
        "wells": ["logistic", wells, *wells.read_text().split("\n")[0].split(",")],
    }
    print_row("Job", "workbench fit", "NumPyro", "NumPyro, not saved", "Bambi", heading=True)
    for name, (model, file, y, *x) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            out = f"{folder}/fit.nc"
            ours = ["-m", "workbench", "fit", model, file, f"--y={y}", *(f"--x={n}" for n in x)]
            commands: list[tuple[list[Any], dict[str, str]]] = [
                ([sys.executable, *ours, "--out", out], {"JAX_COMPILATION_CACHE_DIR": folder}),
                ([sys.executable, *SCRIPTS, "numpyro", out, model, file, y, *x], {}),
                ([sys.executable, *SCRIPTS, "numpyro", "", model, file, y, *x], {}),
                ([options.peers, *SCRIPTS, "bambi", out, model, file, y, *x], {}),
            ]
            rounds = [
                [time_command(*words, **environment).seconds for words, environment in commands]
                for _ in range(options.seeds + 1)
            ]
        print_row(name, *(f"{median(own):.1f}" for own in zip(*rounds[1:], strict=True)))
