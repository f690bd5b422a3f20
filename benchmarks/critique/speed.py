"""The critique's time and memory on long tables, compilation included."""

import time
import tracemalloc
from typing import Any

import numpy as np
import pandas as pd

import workbench as wb
from benchmarks.regression.simulated import outcome
from benchmarks.speed.process import print_row
from workbench.models import Regression

ROWS = 1_000_000


def run(options: Any) -> None:
    """The inputs take few values, so that rows merge and the fits are quick."""
    print_row("Family", "CPU s", "Wall s", "NumPy's peak, MB", "Status", heading=True)
    rng = np.random.default_rng(options.seed)
    for family in options.only or ("normal", "bernoulli"):
        X = rng.normal(size=(ROWS, 10)) if family == "normal" else rng.integers(6, size=(ROWS, 3))
        frame = pd.DataFrame(X).add_prefix("x")
        formula = f"y ~ {' + '.join(frame)}"
        frame["y"] = outcome(family, X @ (0.1 * rng.normal(size=X.shape[1])), rng)
        fit = wb.fit(Regression(formula, family), frame)
        cpu, wall = time.process_time(), time.perf_counter()
        status = wb.critique(fit).status
        times = (time.process_time() - cpu, time.perf_counter() - wall)
        tracemalloc.start()
        wb.critique(fit)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print_row(family, *(f"{seconds:.1f}" for seconds in times), f"{peak:.0f}", status)
