"""A fit's draws, and all that follows from them alone. Checks, plots and files build on this."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from workbench.api import arguments
from workbench.api.datatree import SAMPLE_DIMS, add_group, stored_name
from workbench.api.observations import Likelihood, pointwise_log_likelihood, replicate
from workbench.api.prediction import new_rows
from workbench.api.prediction.blocks import Blocks
from workbench.api.prediction.functions import function_predictor
from workbench.api.prediction.predictor import Predictor
from workbench.api.prediction.results import predict
from workbench.api.summary import abridged, baselines_text, summarise
from workbench.checks.draws.alarms import alarm
from workbench.contract import Contract
from workbench.data.cells import Cells
from workbench.data.encoding import Encoding, as_frame
from workbench.data.table import Table
from workbench.data.values import Column
from workbench.models.parts.text import describe_setting
from workbench.progress import shown_as
from workbench.results import Array, Values
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import keys_from
from workbench.stories.sites import Site
from workbench.stories.terms import is_imputed


@dataclass(frozen=True, eq=False, repr=False)
class BaseFit:
    """All of a `Fit` but for `save` and `report`, which need the code that builds on this."""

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
    inputs: Values | None = None  # a formula's input columns: numbers, or positions among levels

    @property
    def draws(self) -> Values:
        """Each site's draws, as (chain, draw, ...)."""
        stored = self.idata["posterior"].variables
        return {
            name: stored[stored_name(name)].transpose(*SAMPLE_DIMS, ...).to_numpy()
            for name, site in self.sites.items()
            if site.kind != "observed" and stored_name(name) in stored
        }

    @property
    def identified(self) -> list[str]:
        """The sites worth summarising. A network's weights are not, nor a group's many effects."""
        contract = Contract(self.model)
        return self._stored(contract.summarised or contract.identified or self.sites)

    @property
    def alarm(self) -> str:
        """What is plainly wrong with the draws, such as a frozen chain. Usually it is empty."""
        draws, statistics = self.draws, self.idata.children.get("sample_stats")
        diverging = None if statistics is None else statistics.variables.get("diverging")
        latent = [name for name, site in self.sites.items() if site.kind == "latent"]
        diagnosed = Contract(self.model).identified or self.sites
        shown = {name: draws[name] for name in self._stored(diagnosed)}
        return alarm(shown, latent, None if diverging is None else diverging.to_numpy())

    @shown_as("summarising")
    def summary(self, probability: float = 0.9, **options: Any) -> pd.DataFrame:
        """Return ArviZ's summary, rounded by Monte Carlo error. `options` go to `az.summary`."""
        contract, shown = Contract(self.model), self.identified
        table = summarise(self.idata, list(map(stored_name, shown)), probability, **options)
        if contract.summarised and "var_names" not in options:
            others = [stored_name(n) for n in contract.identified or () if n not in shown]
            table = abridged(table, self.idata, contract.baseline_levels, others)
        return table

    @shown_as("predicting")
    def predict(self, new: Any, *, site: str | None = None, **reading: Any) -> Any:
        """Predict a new observation, noise included, for each row of `new`.

        A fit to a table takes a file, a data frame or a dict of columns, and `reading` holds
        `wb.table`'s options for reading it. A row with a missing input is predicted as NaN. A fit
        to arrays takes them by name, as {"X": X_new}, and a plain function takes its own arguments,
        with `site` to choose among several observed sites.

        A regression gives a Prediction and a classifier a Classification.
        """
        if self.encoding is None or new_rows.is_arrays(new, self.encoding):
            if reading:
                raise TypeError(f"Unexpected option {next(iter(reading))!r}: no table is read.")
            return self._predict_arrays(new, site)
        if self.inputs is not None:
            return self._predict_formula(*self.encoding.read(new, **reading), site)
        X, complete = self.encoding.encode(new, **reading)
        # With no complete row, a training row stands in to give the result its form.
        result = self._predict_arrays({"X": X if len(X) else self.data["X"][:1]}, site)
        return new_rows.with_gaps(result, complete)

    def add_log_likelihood(self, prior_factors: Collection[str] = ()) -> xr.DataTree:
        """Add each observation's log likelihood at each draw to `idata`, for `az.loo`.

        Masked observations are left out. `prior_factors` is as for `wb.compare`.
        """
        self.likelihood.require_rows(prior_factors)
        values = self._at_each_draw("log_likelihood", pointwise_log_likelihood, self.latent_draws())
        seen = {name: values[name][:, :, rows] for name, rows in self.likelihood.seen_rows.items()}
        return add_group(self.idata, "log_likelihood", values | seen, flattened=seen)

    def add_posterior_predictive(self, seed: int = 0) -> xr.DataTree:
        """Add a replicate of the observations at each draw to `idata`, for `az.plot_ppc_dist`."""
        latent = self.latent_draws()
        keys = keys_from(seed, len(next(iter(latent.values()))))
        values = self._at_each_draw("posterior_predictive", replicate, (keys, latent))
        return add_group(self.idata, "posterior_predictive", values)

    def __repr__(self) -> str:
        sizes = self.idata["posterior"].sizes
        name = Contract(self.model).name
        drawn = f"{sizes['chain']} chains of {sizes['draw']:,} draws"
        lines = [f"Fit of {name}: {drawn} of {', '.join(self.identified)}"]
        if description := Contract(self.model).printed_lines:
            lines += description
        elif is_dataclass(self.model):
            lines.append(describe_setting(self.model))
        if self.classes is not None:
            lines.append(f"Classes, in order: {', '.join(map(str, self.classes))}.")
        if baselines := Contract(self.model).baseline_levels:
            lines.append(baselines_text(baselines))
        if warning := self.alarm:
            lines.insert(1, f"WARNING: {warning}")
        return "\n".join([*lines, *self.notes])

    @property
    def observed(self) -> list[str]:
        return [name for name, site in self.sites.items() if site.kind == "observed"]

    def latent_draws(self) -> Values:
        """The latent sites' draws, with the chains joined along one axis."""
        draws = self.draws
        latent = [name for name, site in self.sites.items() if site.kind == "latent"]
        for name in (name for name in latent if name not in draws):
            raise ValueError(f"The draws have no site {name!r}, which the model needs.")
        return {name: draws[name].reshape(-1, *draws[name].shape[2:]) for name in latent}

    @cached_property
    def likelihood(self) -> Likelihood:
        """Which sites make up the likelihood, and how each is masked, weighted or censored."""
        return Likelihood.of(self.model, self.data, self.latent_draws())

    def _blocks(self, new: Any, site: str | None) -> Blocks:
        """New arrays, checked and ready for any function of a draw to be run over them."""
        contract = Contract(self.model)
        latent = {n: v for n, v in self.latent_draws().items() if not is_imputed(n, self.sites)}
        if not contract.prepare:
            new = {"X": new.X} if isinstance(new, Table) else new
            predictor = function_predictor(self.model, self.sites, self.data, new, site)
            return Blocks(predictor, latent, {})
        if site not in (None, *self.observed):
            raise ValueError(f"Pass site=, one of the observed sites {self.observed}.")
        rows, shared = new_rows.checked_arguments(self.model, new, self.data, self.columns)
        has_new_groups = bool(contract.in_new_group and contract.in_new_group(**rows).any())
        if has_new_groups and not contract.with_new_groups:
            raise ValueError(
                f"{contract.name} tells its own story, so it cannot predict new groups."
            )
        data = self.data if contract.predictive else shared
        predictor = Predictor(
            self.model, data, site or self.observed[0], has_new_groups=has_new_groups
        )
        return Blocks(predictor, latent, rows)

    def _stored(self, sites: Iterable[str]) -> list[str]:
        stored = self.idata["posterior"].variables
        return [n for n in sites if stored_name(n) in stored and not is_imputed(n, self.sites)]

    def _predict_arrays(self, new: Any, site: str | None) -> Any:
        contract, blocks = Contract(self.model), self._blocks(new, site)
        result = predict(blocks, self.classes)
        if contract.in_new_group:
            result = new_rows.flag_new_groups(result, contract.in_new_group(**blocks.rows))
        if contract.any_width or "X" not in blocks.rows:
            return result
        return new_rows.flag_extrapolation(result, blocks.rows["X"], self.data["X"])

    def _predict_formula(
        self, cells: Cells, columns: dict[str, Column], complete: Array, site: str | None
    ) -> Any:
        if not complete.any():
            first = {name: values[:1] for name, values in self.data.items()}
            return new_rows.with_gaps(self._predict_arrays(first, site), complete)
        frame = as_frame(cells, columns, complete)
        result = self._predict_arrays(self.model.design_rows(frame), site)
        # The inputs have a range of their own, which products and logs of them would disguise.
        numeric = [name for name, column in columns.items() if column.kind != "category"]
        trained = pd.DataFrame(self.inputs, range(len(self.data["X"])))
        result = new_rows.flag_extrapolation(
            result, frame[numeric].to_numpy(float), trained[numeric].to_numpy(float)
        )
        return new_rows.with_gaps(result, complete)

    @shown_as("evaluating each draw")
    def _at_each_draw(self, group: str, function: Any, draws: Any) -> Values:
        """Something for each observation, as (chain, draw, ...)."""
        leading = [self.idata["posterior"].sizes[dim] for dim in SAMPLE_DIMS]
        size = sum(np.prod(self.sites[name].shape) for name in self.observed)
        arguments.check_storage(f"The {group} group", np.prod(leading) * size)
        values = over_draws(function, (self.model, self.data, self.observed), draws)
        return {name: v.reshape(*leading, *v.shape[1:]) for name, v in values.items()}
