"""ArviZ's plots of a few named scalars, in our colours. Draws are (chain, draw, scalar)."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.report.style import (
    CHAINS,
    DATA,
    ESTIMATE,
    SAMPLED,
    NotebookFigure,
    legend_above,
    panels,
    short,
)
from workbench.results import Array

MOST_DRAWS = 1000  # of each chain
MOST_PAIRED = 4
MOST_COUNTED = 12  # an observation with no more values than this is shown as counts


def trace(draws: Array, names: Sequence[str], diverging: Array | None = None) -> Figure:
    visuals = {"trace": {"width": 0.5, "alpha": 0.8}}
    label = "draw" if draws.shape[1] <= MOST_DRAWS else "draw, after thinning"
    return _by_chain("trace", draws, names, diverging, visuals, label)


def rank(draws: Array, names: Sequence[str]) -> Figure:
    """A lone chain is compared with itself, one half against the other."""
    if len(draws) == 1:
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    figure = _by_chain("rank", draws, names, None, {"ecdf_lines": {"width": 1}}, "fractional rank")
    # Its p-value takes each quantity alone, so it would cry wolf beside a sound verdict.
    for label in [label for axis in figure.axes for label in axis.texts]:
        label.remove()
    return figure


def pairs(draws: Array, names: Sequence[str], diverging: Array | None = None) -> Figure:
    draws, names = draws[..., :MOST_PAIRED], names[:MOST_PAIRED]
    side = 1.9 * len(names) + 0.8
    figure = _arviz(
        "pair",
        _groups(draws, diverging),
        names,
        size=(side + 1, side),
        marginal_kind="kde",
        visuals={
            "dist": {"color": SAMPLED},
            "scatter": {"color": SAMPLED, "size": 4, "alpha": 0.25, "width": 0},
            "divergence": diverging is not None and {"color": "black", "marker": "x", "size": 16},
        },
    )
    for axis in figure.axes:
        axis.locator_params(nbins=4)
        axis.xaxis.label.set_fontsize("small")
        axis.yaxis.label.set_fontsize("small")
    return figure


def energy(energies: Array) -> Figure:
    groups = {"sample_stats": {"energy": energies}}
    options: dict[str, Any] = {
        "color": [SAMPLED, ESTIMATE],
        "visuals": {"legend": False},
        "kind": "kde",
    }
    figure = _arviz("energy", groups, size=(8.0, 2.8), **options)
    chains, densities = figure.axes
    chains.locator_params(axis="y", integer=True)
    chains.set(title="", xlabel="BFMI", ylabel="chain")
    densities.set(title="", xlabel="energy, about its mean")
    for colour, label in ((SAMPLED, "over all draws"), (ESTIMATE, "change in one transition")):
        densities.plot([], [], color=colour, label=label)
    legend_above(figure)
    return figure


def replicates(
    observed: Array, replicated: Array, name: str, classes: Array | None = None
) -> Figure:
    """Observations against data sets drawn from the fitted model, as (data set, observation)."""
    values = (
        np.unique(np.append(observed, replicated)) if classes is None else np.arange(len(classes))
    )
    if classes is not None or len(values) <= MOST_COUNTED:
        return _counts(observed, replicated, name, values, classes)
    # One wild replicate would squeeze all the rest into a line.
    low, high = np.quantile(observed, [0, 1]) + np.ptp(observed) * np.array([-0.5, 0.5])
    groups = {
        "posterior_predictive": {
            "0": np.clip(replicated, low, high)[None] if low < high else replicated[None]
        },
        "observed_data": {"0": observed},
    }
    visuals = {"predictive_dist": {"color": SAMPLED}, "title": False, "remove_axis": False}
    options: dict[str, Any] = {"kind": "ecdf", "num_samples": len(replicated), "visuals": visuals}
    figure = _arviz("ppc_dist", groups, size=(7.0, 3.4), **options)
    (axis,) = figure.axes
    axis.set(xlabel=short(name), ylabel="share of observations below")
    axis.plot([], [], color="black", label="data")
    axis.plot([], [], color=SAMPLED, label="sampled data sets")
    legend_above(figure)
    return figure


def censored(observed: Array, censoring: Array, replicated: Array, name: str) -> Figure:
    """The Kaplan-Meier estimate of the uncensored values, against uncensored replicates.

    `censoring` is 0 for a value that was seen. The rest are all 1, or all -1 if censored leftwards.
    """
    from scipy import stats

    side = np.sign(censoring.sum())
    estimate = stats.ecdf(stats.CensoredData.right_censored(side * observed, censoring != 0)).sf
    places = np.sort(side * estimate.quantiles)
    figure, (axis,) = panels(size=(7.0, 3.4))
    step = partial(axis.step, places, where="post" if side > 0 else "pre")
    for each in replicated:
        step(stats.ecdf(side * each).sf.evaluate(side * places), color=SAMPLED, alpha=0.25, lw=1)
    step(estimate.evaluate(side * places), color="black", label="data, by Kaplan-Meier")
    axis.plot([], [], color=SAMPLED, label="sampled data sets")
    axis.set(xlabel=short(name), ylabel=f"share {'above' if side > 0 else 'below'}")
    legend_above(figure)
    return figure


def _counts(
    observed: Array, replicated: Array, name: str, values: Array, classes: Array | None
) -> Figure:
    values = values[:MOST_COUNTED]
    labels = [f"{v:g}" for v in values] if classes is None else classes[values.astype(int)]
    counts = (replicated[..., None] == values).mean(axis=1)
    places = np.arange(len(values))
    jitter = np.linspace(-0.25, 0.25, len(counts))[:, None]
    figure, (axis,) = panels(size=(7.0, 1.4 + 0.45 * len(values)))
    axis.barh(places, (observed[:, None] == values).mean(0), color=DATA, alpha=0.25, label="data")
    axis.scatter(counts, places + jitter, 10, SAMPLED, label="sampled data sets")
    axis.set_yticks(places, map(short, labels))
    axis.set(xlabel="share of observations", ylabel=short(name))
    legend_above(figure)
    return figure


def _groups(draws: Array, diverging: Array | None = None) -> dict[str, dict[str, Array]]:
    """Scalars are stored under their positions, since not every name is allowed in a DataTree."""
    step = -(-draws.shape[1] // MOST_DRAWS)
    groups = {"posterior": {str(k): draws[:, ::step, k] for k in range(draws.shape[2])}}
    if diverging is not None:
        # A kept draw is marked for those dropped after it, so that thinning hides no divergence.
        starts = np.arange(0, draws.shape[1], step)
        groups["sample_stats"] = {"diverging": np.logical_or.reduceat(diverging, starts, axis=1)}
    return groups


def _by_chain(
    plot: str,
    draws: Array,
    names: Sequence[str],
    diverging: Array | None,
    visuals: dict[str, Any],
    xlabel: str,
) -> Figure:
    chains, _, count = draws.shape
    columns = 2 if count == 4 else min(count, 3)
    figure = _arviz(
        plot,
        _groups(draws, diverging),
        names,
        size=(min(4.6 * columns, 10.0), 0.6 + 1.9 * -(-count // columns)),
        col_wrap=columns,
        color=np.resize(CHAINS, chains).tolist(),
        visuals=visuals | {"xlabel": False},
    )
    figure.set_layout_engine("constrained", hspace=0.12, wspace=0.05)
    figure.supxlabel(xlabel, size="medium")
    return figure


def _arviz(
    plot: str,
    groups: Mapping[str, Any],
    names: Sequence[str] = (),
    *,
    size: tuple[float, float],
    **options: Any,
) -> Figure:
    import arviz_plots
    from arviz_base import from_dict
    from arviz_base.labels import MapLabeller
    from matplotlib import pyplot

    with warnings.catch_warnings(action="ignore"):  # ArviZ's own deprecations and hints
        collection = getattr(arviz_plots, f"plot_{plot}")(
            from_dict(groups),
            backend="matplotlib",
            labeller=MapLabeller({str(k): short(name) for k, name in enumerate(names)}),
            figure_kwargs={"figsize": size, "layout": "constrained", "FigureClass": NotebookFigure},
            **options,
        )
    figure: Figure = collection.viz["figure"].item()
    pyplot.close(figure)  # or pyplot would keep it for ever, and show it unasked
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.title.set_fontsize("medium")
    return figure
