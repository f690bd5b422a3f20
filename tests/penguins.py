"""One fit of the penguins, shared by the tests of tables."""

import functools

import workbench as wb
from workbench.analyses.runner.study import table_path
from workbench.models import LinearRegression

PENGUINS = table_path("penguins")
INPUTS = ["flipper_length_mm", "species"]


@functools.cache
def penguins_fit():
    return wb.fit(LinearRegression(), wb.table(PENGUINS, y="body_mass_g", x=INPUTS))
