"""How far a posterior mean moves under priors ten times as wide, in posterior sds."""

from dataclasses import replace
from typing import Any

import numpy as np

import workbench as wb
from benchmarks.priors import shift, widened
from benchmarks.regression.jobs import read_jobs
from benchmarks.speed.process import print_row
from workbench.models import Regression


def summarised(fit: wb.Fit) -> Any:
    draws = [fit.draws[name].reshape(4, 1000, -1) for name in fit.identified]
    joined = np.concatenate(draws, axis=-1)
    return joined[..., np.ptp(joined, axis=(0, 1)) > 0]  # a correlation matrix has ones


def run(options: Any) -> None:
    print_row("Job", "Shift", "Says that the prior decides", heading=True)
    for name, job in read_jobs(options).items():
        fit = wb.fit(Regression(job["formula"], job["family"]), job["path"], seed=options.seed)
        wider = replace(fit.model, priors={n: widened(p) for n, p in fit.model.priors.items()})
        moved = shift(summarised(fit), summarised(wb.fit(wider, fit.data, seed=options.seed + 1)))
        print_row(name, f"{moved:.2f}", "yes" * any("prior decides" in n for n in fit.notes))
