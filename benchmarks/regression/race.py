"""Beside Bambi with nutpie, under the same priors. All seconds are CPU seconds."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.regression.jobs import read_jobs
from benchmarks.speed.process import print_row
from workbench.api.arguments import prepare
from workbench.checks.draws.diagnostics import effective_size
from workbench.models import Regression

NOT_FOR_BAMBI = ("mcycle",)  # its smooths have another basis, so the priors could not match


def common_priors(job: dict[str, Any]) -> dict[str, Any]:
    """Our defaults, made independent, each as a distribution's name and arguments."""
    model = prepare(Regression(job["formula"], job["family"]), job["path"]).model
    return {
        name.replace("centred_cutpoints", "cutpoints"): (
            type(prior).__name__,
            [np.asarray(getattr(prior, part)).tolist() for part in prior.arg_constraints],
        )
        for name, prior in model.priors.items()
    }


def entrant(python: str, tool: str, job: dict[str, Any]) -> tuple[float, float, float, float]:
    """The seconds to a first answer, the least ESS a second, and one weight's mean and sd."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        clean = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
        command = [python, "-m", "benchmarks.regression.entrants", tool, json.dumps(job), folder]
        subprocess.run(command, env=clean | caches, check=True, stdout=subprocess.DEVNULL)
        first, *later = (dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz")))
    rates = [effective_size(own["draws"], "bulk").min() / own["seconds"] for own in later]
    pooled = np.concatenate([own["draws"][..., 0] for own in later])
    return float(first["seconds"]), median(rates), pooled.mean(), pooled.std()


def run(options: Any) -> None:
    heads = "Bambi's ESS/s", "Ours", "Ratio", "Bambi's first answer", "Ours", "Means apart, in sds"
    print_row("Job", *heads, heading=True)
    ratios = []
    for name, job in read_jobs(options).items():
        if name in NOT_FOR_BAMBI:
            continue
        job["formula"] = job["formula"].replace("Days |", "Days ||")  # as Bambi reads one bar
        job["priors"] = common_priors(job)
        theirs, ours = entrant(options.peers, "bambi", job), entrant(sys.executable, "ours", job)
        ratios.append(ours[1] / theirs[1])
        rates = f"{theirs[1]:,.0f}", f"{ours[1]:,.0f}", f"**{ratios[-1]:.1f}**"
        apart = abs(ours[2] - theirs[2]) / ours[3]
        print_row(name, *rates, f"{theirs[0]:.1f}", f"{ours[0]:.1f}", f"{apart:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")
