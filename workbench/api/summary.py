"""ArviZ's summary, rounded by Monte Carlo error."""

import shutil
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


class Summary(pd.DataFrame):
    """A data frame that prints every column, wrapping where pandas would leave some out."""

    def __repr__(self) -> str:
        rows = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows")}
        return str(self.to_string(line_width=shutil.get_terminal_size().columns, **rows))


def summarise(
    idata: xr.DataTree, sites: list[str], probability: float, **options: Any
) -> pd.DataFrame:
    """Keep the digits that Monte Carlo error supports, however far a value is from zero."""
    from arviz_stats import summary

    options = {"var_names": sites, "ci_prob": probability, "round_to": "none"} | options
    with np.errstate(all="ignore"):
        table = Summary(summary(idata, **options))
    if options["round_to"] != "none" or "mcse_mean" not in table:
        return table
    for column in table:
        if column.startswith("ess"):
            table[column] = table[column].round()
        elif column == "r_hat":
            table[column] = table[column].round(3)
        else:
            errors = table[
                column
                if column.startswith("mcse")
                else "mcse_sd"
                if column == "sd"
                else "mcse_mean"
            ]
            table[column] = list(map(_rounded, table[column], errors))
    return table


def _rounded(value: float, error: float) -> float:
    """Round to the place of the error's second digit."""
    return round(value, 1 - int(np.floor(np.log10(error)))) if 0 < error < np.inf else value
