"""The report's plots. Each takes a Fit and returns a matplotlib Figure.

Those that need only draws also take a DataTree. A plot that does not apply raises ValueError.
`panels`, `bands` and the colours are for figures of your own in the same style.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import stored_name
from workbench.api.effect_plot import plot_effect
from workbench.api.reporting.critique_plots import plot_finding, plot_priors
from workbench.api.reporting.glossary import column_name, target_name
from workbench.api.reporting.scalars import Scalars, Show
from workbench.api.verify import Subject, verify
from workbench.checks.draws.diagnostics import FEWEST_DRAWS, effective_size
from workbench.contract import Contract
from workbench.exact.posterior import Posterior
from workbench.report import diagnostics, plots
from workbench.report.plots import bands
from workbench.report.style import (
    DATA,
    ESTIMATE,
    EXACT,
    OTHERS,
    SAMPLED,
    NothingToPlot,
    panels,
    text,
)
from workbench.results import Array, Classification, Prediction, Verdict

__all__ = [
    "DATA",
    "ESTIMATE",
    "EXACT",
    "OTHERS",
    "SAMPLED",
    "bands",
    "panels",
    "plot_effect",
    "plot_energy",
    "plot_errors",
    "plot_finding",
    "plot_marginals",
    "plot_pairs",
    "plot_predictions",
    "plot_priors",
    "plot_rank",
    "plot_replicates",
    "plot_trace",
    "text",
]

MOST_TRACED = 4
FEWEST_RANKED = 100
FEWEST_ROWS = 5
PREDICTED_ROWS = 150
SHOWN_ROWS = 2000
REPLICATES = 40
REPLICATED_ELEMENTS = 4_000_000

type Reference = Posterior | bool | None  # None looks for the fit's own, and False goes without


def plot_marginals(
    fit: Any, exact: Reference = None, verdict: Verdict | None = None, show: Show = None
) -> Figure:
    """Lay each parameter's draws over its exact density, where there is one."""
    _check_type("verdict", verdict, Verdict | None, "a Verdict")
    scalars, reference = Scalars.beside(fit, find_reference(fit, exact), show)
    few = scalars.take(_plottable(scalars.foremost(plots.MOST_PANELS, verdict)))
    places = [few.places.get(key) for key in few.keys]
    return plots.marginals(few.draws.reshape(-1, len(places)), few.names, reference, places)


def plot_predictions(fit: BaseFit, exact: Reference = None, column: int = 0) -> Figure:
    """Lay the sampled predictive bands, or class probabilities, over the exact ones.

    One input gives a curve along it. With more, training rows are shown in order of prediction.
    `column` chooses among several outputs.
    """
    _check_type("fit", fit, BaseFit, "a Fit")
    contract = Contract(fit.model)
    if not (contract.prepare and {"X", "y"} <= fit.data.keys() <= set(contract.by_row)):
        raise NothingToPlot("Only a model of y given X has predictions to plot.")
    if "event" in fit.data:
        raise NothingToPlot("Censored times are only bounds, so they need not lie in any band.")
    X, y = fit.data["X"], fit.data["y"]
    _check_column(column, y.shape[1] if y.ndim == 2 else 1)
    others = fit.data.keys() - {"X", "y"}  # a formula's groups, smooths, offsets and trials
    along = others <= {"basis"} and X.shape[1:] == (1,) and len(np.unique(X[:SHOWN_ROWS])) > 2
    if not along and len(X) < FEWEST_ROWS:
        raise NothingToPlot("There are too few training rows to plot predictions along.")
    shown = _some(len(X), SHOWN_ROWS if along else PREDICTED_ROWS)
    shown = shown[np.argsort(X[shown, 0])] if along else shown
    is_grid = along and not others
    rows = np.linspace(X.min(axis=0), X.max(axis=0), PREDICTED_ROWS) if is_grid else X[shown]
    # A model with its own predictive, such as a GP, factorises the training data for each draw.
    costly = contract.predictive
    count = int(np.clip(4e9 / len(X) ** 3, 40, 400)) if costly else 4000
    new = {"X": rows} | {name: fit.data[name][shown] for name in others}
    sampled = _thinned(fit, count).predict(new)
    reference = None if others else find_reference(fit, exact)
    truth = reference.predict(rows) if reference and reference.predicts else None

    x, places = (rows[:, 0], X[shown, 0]) if along else (None, shown)
    label = (fit.columns or ["x"])[0] if along else "training rows, in order of prediction"
    name = target_name(fit, fit.observed[0])
    if isinstance(sampled, Classification):
        return plots.probabilities(x, sampled, truth, (places, y[shown]), (label, name))
    if not isinstance(sampled, Prediction):
        raise NothingToPlot("This model predicts neither numbers nor classes.")
    y = y[shown]
    if sampled.mean.ndim == 2:
        sampled, truth = _part(sampled, ..., column), truth and _part(truth, ..., column)
        y, name = y[:, column], column_name(fit, fit.observed[0], column)
    if x is None:
        order = np.argsort(sampled.mean)
        sampled, truth, y = _part(sampled, order), truth and _part(truth, order), y[order]
        x = places = np.arange(len(order))
    return bands(x, sampled, truth, (places, y), (label, name))


def plot_errors(fit: BaseFit | Verdict) -> Figure:
    """Show each of a verdict's comparisons in units of its Monte Carlo error."""
    return plots.errors((fit if isinstance(fit, Verdict) else verify(fit)).checks)


def plot_rank(fit: Any, verdict: Verdict | None = None, show: Show = None) -> Figure:
    """ArviZ's rank plot: chains that agree stay near the level line."""
    few = _few(fit, verdict, show)
    # Its test takes draws as independent. A chain that is stuck still keeps enough to show it.
    chains, length, _ = few.draws.shape
    sizes = [
        effective_size(few.draws, "bulk"),
        effective_size(few.draws, "tail", prob=(0.05, 0.95)),
    ]
    dependence = chains * length / np.min(sizes)
    step = int(np.clip(np.nan_to_num(np.round(dependence)), 1, max(length // FEWEST_RANKED, 1)))
    return diagnostics.rank(few.draws[:, ::step], few.names)


def plot_trace(fit: Any, verdict: Verdict | None = None, show: Show = None) -> Figure:
    """ArviZ's trace plot, with divergences marked below."""
    few = _few(fit, verdict, show)
    return diagnostics.trace(few.draws, few.names, few.diverging)


def plot_pairs(fit: Any, verdict: Verdict | None = None, show: Show = None) -> Figure:
    """ArviZ's pair plot, with divergences as crosses."""
    few = _few(fit, verdict, show, diagnostics.MOST_PAIRED)
    if len(few.names) < 2:
        raise NothingToPlot("A pair plot needs two parameters.")
    return diagnostics.pairs(few.draws, few.names, few.diverging)


def plot_energy(fit: Any) -> Figure:
    """ArviZ's energy plot, with each chain's BFMI."""
    _check_type("fit", fit, BaseFit | xr.DataTree, "a Fit or a DataTree")
    statistics = getattr(fit, "idata", fit).children.get("sample_stats")
    if statistics is None or "energy" not in statistics.data_vars:
        raise NothingToPlot("The sampler recorded no energy.")
    energy = statistics["energy"].to_numpy()
    if energy.shape[1] < FEWEST_DRAWS or not 0 < np.ptp(energy) < np.inf:
        raise NothingToPlot("There are too few distinct, finite energies to plot.")
    return diagnostics.energy(energy)


def plot_replicates(fit: BaseFit, site: str | None = None, column: int = 0) -> Figure:
    """A posterior predictive check: an observed site against data sets drawn from the fit.

    The columns of an observed X or y have their own units, so only one is shown.
    """
    _check_type("fit", fit, BaseFit, "a Fit")
    if not fit.observed or site not in (None, *fit.observed):
        raise NothingToPlot(f"site must be one of the observed sites, {fit.observed}.")
    site, likelihood = site or fit.observed[0], fit.likelihood
    own = likelihood.observed[site]
    if own.weighted:
        raise NothingToPlot(f"Site {site!r} is scaled, and its replicates would carry no weights.")
    if likelihood.factors and own.seen_values is not None:
        raise NothingToPlot(
            f"Site {site!r} is masked, and factor {likelihood.factors[0]!r} may score the other "
            "rows, so those that are left need not be like its replicates."
        )
    shape, is_table = fit.sites[site].shape, fit.sites[site].argument in ("X", "y")
    _check_column(column, shape[1] if is_table and len(shape) == 2 else 1)
    size = sum(int(np.prod(fit.sites[name].shape)) for name in fit.observed)
    count = int(np.clip(REPLICATED_ELEMENTS // max(size, 1), 1, REPLICATES))
    idata = _thinned(fit, count).add_posterior_predictive()
    observed = idata["observed_data"][stored_name(site)].to_numpy()
    replicated = idata["posterior_predictive"][stored_name(site)].to_numpy()
    if own.seen_values is not None:
        observed = np.where(own.seen_values, observed, np.nan)
    name = target_name(fit, site)
    if fit.sites[site].argument in ("X", "y") and observed.ndim == 2:
        observed, replicated = observed[:, column], replicated[..., column]
        name = column_name(fit, site, column)
    observed = np.broadcast_to(observed, replicated.shape[2:]).ravel().astype(float)
    kept = np.flatnonzero(np.isfinite(observed))
    kept = kept[_some(len(kept), 10 * SHOWN_ROWS)]
    replicated = replicated.reshape(-1, len(observed))[:, kept].astype(float)
    if not (len(kept) and np.isfinite(replicated).all()):
        raise NothingToPlot(f"Site {site!r} has no finite observations, or no finite replicates.")
    if own.censoring is not None and own.censoring.any():
        if np.ptp(own.censoring) > 1:
            raise NothingToPlot(f"Site {site!r} is censored on both sides, so it has no one curve.")
        return diagnostics.censored(observed[kept], own.censoring.ravel()[kept], replicated, name)
    return diagnostics.replicates(observed[kept], replicated, name, fit.classes)


def find_reference(fit: Any, exact: Reference = None) -> Posterior | None:
    _check_type("exact", exact, Posterior | bool | None, "a Posterior, or False for none")
    if isinstance(exact, Posterior):
        return exact
    found = Subject(fit).reference if isinstance(fit, BaseFit) and exact is not False else None
    return found if isinstance(found, Posterior) else None


def _check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}; got {type(value).__name__}.")


def _check_column(column: Any, count: int) -> None:
    is_position = isinstance(column, Integral) and not isinstance(column, bool)
    if not (is_position and -count <= column < count):
        wanted = f"a position from 0 to {count - 1}" if count > 1 else "0, as there is only one"
        raise ValueError(f"column picks an observed column, and must be {wanted}; got {column!r}.")


def _plottable(chosen: list[int]) -> list[int]:
    if not chosen:
        raise NothingToPlot("Every parameter's draws are constant, or include NaN or infinity.")
    return chosen


def _few(fit: Any, verdict: Verdict | None, show: Show, count: int = MOST_TRACED) -> Scalars:
    _check_type("verdict", verdict, Verdict | None, "a Verdict")
    scalars = fit if isinstance(fit, Scalars) else Scalars.of(fit, show)
    if scalars.draws.shape[1] < FEWEST_DRAWS:
        raise NothingToPlot("There are too few draws to diagnose.")
    return scalars.take(_plottable(scalars.worst(count, verdict)))


def _some(count: int, most: int) -> Array:
    """The positions of at most `most` rows. They are random, since rows may repeat in a pattern."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _thinned(fit: BaseFit, count: int) -> BaseFit:
    """A copy with about `count` draws, to which groups can be added."""
    sizes = fit.idata["posterior"].sizes
    step = -(-sizes["draw"] // max(count // sizes["chain"], 1))
    return replace(fit, idata=fit.idata.isel(draw=slice(None, None, step), missing_dims="ignore"))


def _part(prediction: Prediction, *index: Any) -> Prediction:
    return Prediction(
        prediction.mean[index],
        prediction.sd[index],
        prediction.mean_sd[index],
        lambda levels, of_mean: prediction.quantiles(levels, of_mean)[:, *index],
    )
