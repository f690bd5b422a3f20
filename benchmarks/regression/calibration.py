"""wb.calibrate on each family, under its default priors."""

from typing import Any

import workbench as wb
from benchmarks.regression.simulated import OUTCOMES, simulated_table
from benchmarks.speed.process import print_row
from workbench.models import Regression
from workbench.models.parts.regression.families import FAMILIES


def run(options: Any) -> None:
    print_row("Family", "Status", "Remarks", heading=True)
    for family in options.only or FAMILIES:
        model = Regression(f"{OUTCOMES.get(family, 'y')} ~ x", family)
        table = simulated_table(family, seed=options.seed)
        verdict = wb.calibrate(model, table, simulations=options.simulations, seed=options.seed)
        print_row(family, f"`{verdict.status}`", " ".join(verdict.reasons + verdict.notes))
