"""ArviZ's summary, rounded by Monte Carlo error."""

import shutil
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from workbench.data.cells import listing


class Summary(pd.DataFrame):
    """A data frame that prints every column, wrapping where pandas would leave some out."""

    def __repr__(self) -> str:
        rows = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows")}
        table = self.to_string(line_width=shutil.get_terminal_size().columns, **rows)
        return "\n".join([table, *self.attrs.get("remarks", ())])

    def _repr_html_(self) -> str:
        remarks = (f"<p>{escape(words)}</p>" for words in self.attrs.get("remarks", ()))
        return "".join([super()._repr_html_() or "", *remarks])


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


def abridged(
    table: pd.DataFrame, idata: xr.DataTree, baselines: Sequence[str], others: Sequence[str]
) -> pd.DataFrame:
    """Show each correlation once, and say what the table measures from and what it leaves out."""
    repeated = []
    for name, site in idata["posterior"].data_vars.items():
        if str(name).endswith("_correlation") and site.ndim == 4:
            terms = site[site.dims[2]].to_numpy()
            repeated += [f"{name}[{a}, {b}]" for at, a in enumerate(terms) for b in terms[: at + 1]]
    table = Summary(table.drop(repeated, errors="ignore"))
    remarks = [baselines_text(baselines)] if baselines else []
    if others:
        remarks.append(f"The rest are in fit.summary(var_names={list(others)}).")
    table.attrs["remarks"] = remarks
    return table


def baselines_text(baselines: Sequence[str]) -> str:
    return f"Baseline levels: {listing(baselines, 30)}."


def _rounded(value: float, error: float) -> float:
    """Round to the place of the error's second digit."""
    return round(value, 1 - int(np.floor(np.log10(error)))) if 0 < error < np.inf else value
