"""Sampled answers laid over exact ones. Each function returns a matplotlib Figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.report.style import DATA, EXACT, SAMPLED, panels, text
from workbench.results import Array, Prediction

MOST_PANELS = 9


def marginals(
    draws: Array, exact: Any, names: Sequence[str], chosen: Sequence[int] | None = None
) -> Figure:
    """Histograms of draws, as (draws, scalars), under the marginals of an exact Posterior."""
    chosen = list(range(len(names)) if chosen is None else chosen)[:MOST_PANELS]
    low, high = np.quantile(draws, [0.001, 0.999], axis=0)
    edges = np.linspace(low, high, 41)
    below = exact.cdf(edges) if exact.cdf else np.full(edges.shape, np.nan)
    if np.isnan(below[:, chosen]).any():
        independent = exact.sample(np.random.default_rng(0), 40_000)
        counted = np.array([np.mean(independent <= edge, axis=0) for edge in edges])
        below = np.where(np.isnan(below), counted, below)
    figure, axes = panels(len(chosen))
    for axis, column in zip(axes, chosen, strict=True):
        own, widths = edges[:, column], np.diff(edges[:, column])
        sampled = np.histogram(draws[:, column], own)[0] / len(draws) / widths
        axis.stairs(sampled, own, fill=True, color=SAMPLED, alpha=0.5, label="sampled")
        density = np.diff(below[:, column]) / widths
        axis.plot(own[:-1] + widths / 2, density, color=EXACT, label="exact")
        axis.set(xlabel=text(names[column]), yticks=[])
        axis.locator_params(axis="x", nbins=4)
        axis.spines["left"].set_visible(False)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return figure


def bands(
    x: Array,
    sampled: Prediction,
    exact: Prediction | None = None,
    data: tuple[Array, Array] | None = None,
    labels: tuple[str, str] = ("x", "y"),
    axis: Any = None,
) -> Figure:
    """The 90% band of a new observation along one input, and within it that of the mean."""
    axis = axis or panels()[1][0]
    if data is not None:
        axis.plot(*data, ".", color=DATA, markersize=4, alpha=0.6, label="data")
    fill = {"color": SAMPLED, "linewidth": 0}
    axis.fill_between(x, *sampled.interval(), alpha=0.18, label="sampled: new observation", **fill)
    axis.fill_between(x, *sampled.interval(of="mean"), alpha=0.4, label="sampled: mean", **fill)
    if exact is not None:
        curves = np.array([*exact.interval(), *exact.interval(of="mean")])
        axis.plot(x, curves.T, "--", color=EXACT, linewidth=1)[0].set_label("exact")
    axis.set(xlabel=text(labels[0]), ylabel=text(labels[1]))
    axis.legend(frameon=False, fontsize="small", title="90% intervals", title_fontsize="small")
    figure: Figure = axis.figure
    return figure
