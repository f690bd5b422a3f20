"""A fit, and what can be done with it."""

import os
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from workbench.api import arguments, new_rows
from workbench.api.datatree import Groups, name_dimensions, read_draws, stored_name
from workbench.api.observations import pointwise_log_likelihood, replicate
from workbench.api.predict import Predictor, new_arguments, predict
from workbench.api.summary import summarise
from workbench.data.encoding import Encoding
from workbench.data.table import Table
from workbench.models._text import describe_setting
from workbench.results import Array, Values, Verdict
from workbench.sampling.replay import (
    keys_from,
    over_draws,
)
from workbench.sampling.story import Site


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model with its defaults resolved, its data, and the draws as an ArviZ DataTree.

    `idata.attrs` records the seed and what the sampler chose.
    """

    model: Any
    data: dict[str, Any]
    idata: xr.DataTree
    sites: dict[str, Site]
    classes: Array | None = None  # a classifier's labels, in the order of its probabilities
    columns: list[str] | None = None  # the names of X's columns
    notes: tuple[str, ...] = ()  # what the user should know about this fit
    encoding: Encoding | None = None  # how a table's columns became X
    complete: Array | None = None  # for each row of the table, whether it was used
    dropped: Array | None = None  # the table's lines or rows that had a missing value

    @property
    def draws(self) -> Values:
        """Each site's draws, as (chain, draw, ...)."""
        return read_draws(self.idata, list(self.sites))[0]

    @property
    def identified(self) -> list[str]:
        """The sites worth summarising and diagnosing. A network's weights, for one, are not."""
        declared = getattr(self.model, "identified", self.sites)
        return [name for name in declared if stored_name(name) in self.idata["posterior"].data_vars]

    def summary(self, probability: float = 0.9, **options: Any) -> pd.DataFrame:
        """Return ArviZ's summary, rounded by Monte Carlo error. `options` go to `az.summary`."""
        return summarise(
            self.idata, list(map(stored_name, self.identified)), probability, **options
        )

    def predict(self, new: Any, *, site: str | None = None, **reading: Any) -> Any:
        """Predict a new observation, noise included, for each row of `new`.

        A fit to a table takes a file, a data frame or a dict of columns, and `reading` holds
        `wb.table`'s options for reading it. A row with a missing input is predicted as NaN. A fit
        to arrays takes {"X": X_new}, and a plain function takes its own arguments, with `site` to
        choose among several observed sites.

        A regression gives a Prediction and a classifier a Classification.
        """
        if self.encoding is None or new_rows.is_arrays(new, self.encoding):
            if reading:
                raise TypeError(f"Unexpected option {next(iter(reading))!r}: no table is read.")
            return self._predict_arrays(new, site)
        X, complete = self.encoding.encode(new, **reading)
        # With no complete row, a training row stands in to give the result its form.
        result = self._predict_arrays({"X": X if len(X) else self.data["X"][:1]}, site)
        return new_rows.with_gaps(result, complete)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `wb.load` reads back and ArviZ opens by itself."""
        from workbench.api.saving import save

        save(self, path)

    def report(self, path: str | os.PathLike[str], exact: Any = None) -> Verdict:
        """Verify the fit, write one HTML page about it, and return the verdict."""
        from workbench.api.report import write_report

        return write_report(self, path, exact)

    def add_log_likelihood(self) -> xr.DataTree:
        """Add each observation's log likelihood at each draw to `idata`, for `az.loo`."""
        return self._add_group("log_likelihood", pointwise_log_likelihood, self._pooled())

    def add_posterior_predictive(self, seed: int = 0) -> xr.DataTree:
        """Add a replicate of the observations at each draw to `idata`, for `az.plot_ppc_dist`."""
        pooled = self._pooled()
        keys = keys_from(seed, len(next(iter(pooled.values()))))
        return self._add_group("posterior_predictive", replicate, (keys, pooled))

    def __repr__(self) -> str:
        sizes = self.idata["posterior"].sizes
        name = getattr(self.model, "__name__", type(self.model).__name__)
        drawn = f"{sizes['chain']} chains of {sizes['draw']:,} draws"
        lines = [f"Fit of {name}: {drawn} of {', '.join(self.identified)}"]
        if is_dataclass(self.model):
            lines.append(describe_setting(self.model))
        if self.classes is not None:
            lines.append(f"Classes, in order: {', '.join(map(str, self.classes))}.")
        return "\n".join([*lines, *self.notes])

    def _repr_html_(self) -> str:
        from workbench.api.report import fit_html

        return fit_html(self)

    @property
    def observed(self) -> list[str]:
        return [name for name, site in self.sites.items() if site.kind == "observed"]

    def _pooled(self) -> Values:
        return {name: v.reshape(-1, *v.shape[2:]) for name, v in self.draws.items()}

    def _predict_arrays(self, new: Any, site: str | None) -> Any:
        if not hasattr(self.model, "prepare"):
            new = {"X": new.X} if isinstance(new, Table) else new
            given = new_arguments(self.model, self.sites, new) if isinstance(new, dict) else new
            data = arguments.prepare(self.model, given).data
            predictor = Predictor.of(self.model, self.sites, data, self.classes, site)
            return predict(predictor, self._pooled(), None, self.classes)
        X = new_rows.checked_inputs(self.model, new, self.data["X"], self.columns)
        predictor = Predictor.of(self.model, self.sites, self.data, self.classes, site)
        result = predict(predictor, self._pooled(), X, self.classes)
        if getattr(self.model, "any_width", False):
            return result
        return new_rows.flag_extrapolation(result, X, self.data["X"])

    def _add_group(self, group: str, function: Any, draws: Any) -> xr.DataTree:
        sizes = self.idata["posterior"].sizes
        leading = (sizes["chain"], sizes["draw"])
        arguments.check_storage(
            group, np.prod(leading) * sum(np.prod(self.sites[n].shape) for n in self.observed)
        )
        values = over_draws(function, (self.model, self.data, self.observed), draws)
        shaped = {name: v.reshape(*leading, *v.shape[1:]) for name, v in values.items()}
        dims = name_dimensions(self.model, self.sites)
        dims = {name: dims[name][: value.ndim - 2] for name, value in shaped.items()}
        labels = {
            dim: index.to_numpy()
            for g in ("observed_data", "posterior")
            for dim, index in self.idata[g].coords.items()
        }
        self.idata[group] = Groups(dims, labels).make(shaped)
        return self.idata
