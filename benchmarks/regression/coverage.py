"""How often a 90% interval holds the truth, for groups that the fit has not seen."""

from typing import Any

import numpy as np

import workbench as wb
from benchmarks.regression.simulated import simulated_table
from benchmarks.speed.process import print_row
from workbench.models import Regression

KNOWN, NEW, ROWS_EACH = 20, 100, 5


def covered(family: str, seed: int) -> float:
    """A count on an interval's end counts in part, as its randomised rank would."""
    groups = KNOWN + NEW
    table = simulated_table(family, groups * ROWS_EACH, groups, group_sd=1.0, seed=seed)
    fit = wb.fit(Regression("y ~ x + (1 | g)", family), table[table["g"] < KNOWN], draws=250)
    new = table[KNOWN:groups]
    draws, y = fit.predict(new).draws(seed), new["y"].to_numpy()
    ties = np.random.default_rng(seed).random(NEW) * np.mean(draws == y, axis=0)
    return float(np.mean(np.abs(np.mean(draws < y, axis=0) + ties - 0.5) < 0.45))


def run(options: Any) -> None:
    print_row("Family", "Coverage", "Its standard error", heading=True)
    for family in options.only or ("normal", "poisson"):
        shares = [covered(family, options.seed + at) for at in range(options.simulations)]
        error = np.std(shares, ddof=1) / np.sqrt(len(shares))
        print_row(family, f"{np.mean(shares):.1%}", f"{error:.1%}")
