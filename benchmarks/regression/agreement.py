"""Default fits, beside R's estimates."""

import re
import resource
import time
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.regression.jobs import read_jobs
from benchmarks.speed.process import print_row
from workbench.models import Regression


def letters(name: str) -> str:
    """What our name for a parameter has in common with R's."""
    return re.sub(r"factor|\W", "", name).lower()


def named_draws(fit: wb.Fit) -> dict[str, Any]:
    draws = {name: own.reshape(-1, *own.shape[2:]) for name, own in fit.draws.items()}
    labels = fit.model.dim_labels
    found = draws | {
        "Residual": draws.get("noise_sd"),
        "Log(scale)": -np.log(draws.get("shape", 1)),
    }
    for site, dim in (("w", "feature"), ("cutpoints", "cutpoint")):
        found |= dict(zip(labels[dim], np.transpose(draws.get(site, ())), strict=True))
    for name, _, terms, _, correlated in fit.model.design.groupings:
        found |= {name + term: draws[f"{name}_sd"][:, at] for at, term in enumerate(terms)}
        if correlated:
            found[name + "".join(terms)] = draws[f"{name}_correlation"][:, 0, 1]
    return {letters(name): own for name, own in found.items()}


def run(options: Any) -> None:
    heads = "Largest gap, in R's SEs", "R's scales inside the 90% interval", "Least ESS", "Verdict"
    print_row("Job", *heads, "CPU s", "Peak GB so far", heading=True)
    for name, job in read_jobs(options).items():
        began = time.process_time()
        fit = wb.fit(Regression(job["formula"], job["family"]), job["path"], seed=options.seed)
        seconds, draws = time.process_time() - began, named_draws(fit)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        fixed = job.get("fixed", {}).items()
        gaps = [(draws[letters(n)].mean() - own["estimate"]) / own["se"] for n, own in fixed]
        if "times" in job:
            gaps = (fit.effect("times", values=job["times"])["mean"] - job["mean"]) / job["se"]
        scales = job.get("sds_and_correlations", {})
        scales |= {n: job[n] for n in ("concentration", "judge_sd") if n in job}
        inside = sum(0.05 < np.mean(draws[letters(n)] < own) < 0.95 for n, own in scales.items())
        verdict = wb.verify(fit)
        found = f"{np.abs(gaps).max():.2f}", f"{inside} of {len(scales)}"
        checked = f"{verdict.diagnostics['bulk ESS']:,.0f}", f"`{verdict.status}`"
        print_row(name, *found, *checked, f"{seconds:.1f}", f"{peak:.1f}")
