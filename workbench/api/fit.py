"""The fit that users hold, and loading one from a file."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from workbench.api import effects, priors
from workbench.api.base_fit import BaseFit
from workbench.contract import Story
from workbench.exact.posterior import Posterior
from workbench.results import Verdict


class Fit(BaseFit):
    """A model with its defaults resolved, its data, and the draws as an ArviZ DataTree.

    `idata.attrs` records the seed and what the sampler chose.

    Example:
        >>> fit = wb.fit(*wb.models.LinearRegression.example())
        >>> fit.draws["w"].shape
        (4, 1000, 3)
    """

    def effect(
        self,
        name: str,
        by: str | None = None,
        *,
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        label: Any = None,
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Return the expected outcome as one input changes, averaged over the training rows.

        Args:
            name: A column of the table that was fitted. It is set to each value in every row.
            by: A second input to set: to each level, or to a low, a middle and a high number.
            values: By default every level, or up to 50 numbers across the training range.
            at: Other inputs to hold at one value, such as {"exposure": 1}.
            label: The class whose probability is the outcome. By default it is the second of two,
                each one of more, or for an ordinal outcome the expected rating.
            probability: Of the interval from `lower` to `upper`.
        """
        return effects.effect(self, name, by, values, at, label, probability)

    def contrast(
        self,
        name: str,
        first: Any,
        second: Any,
        *,
        at: Mapping[str, Any] | None = None,
        label: Any = None,
        probability: float = 0.9,
    ) -> pd.Series:
        """Return the `effect` of an input at its `first` value, minus that at its `second`."""
        return effects.contrast(self, name, (first, second), at, label, probability)

    def add_prior(self, draws: int = 1000, seed: int = 0) -> xr.DataTree:
        """Add the groups `prior` and `prior_predictive` to `idata`, for ArviZ's prior plots."""
        return priors.add_prior(self, draws, seed)

    def add_log_prior(self) -> xr.DataTree:
        """Add each latent site's log prior at each draw to `idata`, for `az.psense_summary`."""
        return priors.add_log_prior(self)

    # Files and pages need libraries that a fit need not wait for, so each imports its own.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `wb.load` reads back and ArviZ opens by itself."""
        from workbench.api.storage.saving import save

        save(self, path)

    def report(
        self,
        path: str | os.PathLike[str],
        exact: Posterior | None = None,
        show: str | Sequence[str] | None = None,
    ) -> Verdict:
        """Verify and critique the fit, write one HTML page about it, and return the verdict.

        `show` names the sites, or elements such as "w[age]", for its tables and plots.
        """
        from workbench.api.reporting.report import write_report

        return write_report(self, path, exact, show).verdict

    def _repr_html_(self) -> str:
        from workbench.api.reporting.report import fit_html

        return fit_html(self)


def load(path: str | os.PathLike[str], model: Story | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run.

    Args:
        path: The netCDF file.
        model: A file holds no code, so a fit of your own function or class needs it again.

    Example:
        >>> wb.fit(*wb.models.LinearRegression.example()).save("line.nc")
        >>> list(wb.load("line.nc").data)
        ['X', 'y']
    """
    from workbench.api.storage.saving import read

    return Fit(**vars(read(path, model)))
