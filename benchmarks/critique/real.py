"""The findings on the R packages' tables, and on two models that are known not to suit them."""

from typing import Any

import workbench as wb
from benchmarks.regression.jobs import read_jobs
from workbench.models import Regression

WRONG = {"epil": {"family": "poisson"}, "mcycle": {"formula": "accel ~ times"}}


def run(options: Any) -> None:
    jobs = read_jobs(options)
    for job in [*jobs.values(), *(jobs[n] | own for n, own in WRONG.items() if n in jobs)]:
        fit = wb.fit(Regression(job["formula"], job["family"]), job["path"])
        print(f"\n{job['data']}: {job['formula']}, {job['family']}\n{wb.critique(fit)}", flush=True)
