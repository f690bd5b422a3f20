"""Sampled answers laid over exact ones. Each function returns a matplotlib Figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.report.style import DATA, EXACT, SAMPLED, NothingToPlot, panels, short, text
from workbench.results import Array, Check, Classification, Prediction

MOST_PANELS = 9
EXACT_ELEMENTS = 4_000_000  # drawn from a reference that has no CDF
LINEAR_ERRORS = 5.0  # the axis of errors is logarithmic beyond this


def marginals(
    draws: Array, exact: Any, names: Sequence[str], chosen: Sequence[int] | None = None
) -> Figure:
    """Histograms of draws, as (draws, scalars), under the marginals of `exact`, if any."""
    chosen = list(range(len(names)) if chosen is None else chosen)[:MOST_PANELS]
    low, high = np.zeros(len(names)), np.ones(len(names))
    low[chosen], high[chosen] = np.quantile(draws[:, chosen], [0.002, 0.998], axis=0)
    if exact is not None:
        # Wrong draws may lie far from the exact density, and both must be seen.
        ends = np.quantile(exact.sample(np.random.default_rng(0), 1000), [0.01, 0.99], axis=0)
        low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
    edges = np.linspace(low, high, 41)
    below = None if exact is None else _exact_cdf(exact, edges, chosen)
    figure, axes = panels(len(chosen), columns=2 if len(chosen) == 4 else 3)
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.06)
    for axis, column in zip(axes, chosen, strict=True):
        own, widths = edges[:, column], np.diff(edges[:, column])
        sampled = np.histogram(draws[:, column], own)[0] / len(draws) / widths
        axis.stairs(sampled, own, fill=True, color=SAMPLED, alpha=0.5, label="sampled")
        if below is not None:
            density = np.diff(below[:, column]) / widths
            axis.plot(own[:-1] + widths / 2, density, color=EXACT, label="exact")
        axis.set(xlabel=short(names[column]), yticks=[])
        axis.locator_params(axis="x", nbins=4)
        axis.spines["left"].set_visible(False)
    legend_above(figure, axes[0])
    return figure


def _exact_cdf(exact: Any, edges: Array, chosen: list[int]) -> Array:
    below = np.array(exact.cdf(edges)) if exact.cdf else np.full(edges.shape, np.nan)
    if unknown := [column for column in chosen if np.isnan(below[:, column]).any()]:
        count = int(np.clip(EXACT_ELEMENTS // edges.shape[1], 4000, 40_000))
        independent = exact.sample(np.random.default_rng(0), count)[:, unknown]
        below[:, unknown] = [np.mean(independent <= edge, axis=0) for edge in edges[:, unknown]]
    return below


def legend_above(figure: Figure, axis: Any, title: str | None = None) -> None:
    """Put one panel's legend in a row over the figure, where it hides nothing."""
    handles, labels = axis.get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper right", ncols=len(labels), frameon=False, title=title
    )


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


def probabilities(
    x: Array | None,
    sampled: Classification,
    exact: Classification | None,
    data: tuple[Array | None, Array],
    label: str = "x",
) -> Figure:
    """Each class's probability along one input, and which observations belong to the class.

    `data` holds inputs and positions among the classes. Without `x`, the probabilities are those
    of the data's own rows, and each panel sorts them.
    """
    count = len(sampled.classes)
    shown = [1] if count == 2 else list(range(min(count, MOST_PANELS)))
    figure, axes = panels(len(shown), sharey=True)
    for axis, position in zip(axes, shown, strict=True):
        chances, belongs = sampled.probabilities[:, position], data[1] == position
        order = np.argsort(chances) if x is None else np.arange(len(x))
        along = order.argsort() if x is None else x
        points = (along if x is None else data[0], belongs)
        axis.plot(*points, "|", color=DATA, alpha=0.5, label="data")
        axis.plot(
            along[order], chances[order], color=SAMPLED, linewidth=5, alpha=0.4, label="sampled"
        )
        if exact is not None:
            truth = exact.probabilities[order, position]
            axis.plot(along[order], truth, "--", color=EXACT, label="exact")
        axis.set(
            xlabel=text(label), ylabel=f"P({short(sampled.classes[position])})", ylim=(-0.05, 1.05)
        )
    legend_above(figure, axes[0])
    return figure


def errors(checks: Sequence[Check]) -> Figure:
    """Each comparison's error in units of its Monte Carlo error, with a row for each kind."""
    checks = [check for check in checks if np.isfinite(check.z)]
    if not checks:
        raise NothingToPlot("The verdict compared no averages with a reference.")
    kinds = list(dict.fromkeys(check.check for check in checks))
    z, passed = np.array([c.z for c in checks]), np.array([c.passed for c in checks])
    rows = np.array([kinds.index(check.check) for check in checks], float)
    rows += np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    figure, (axis,) = panels(size=(8.0, 1.3 + 0.36 * len(kinds)))
    axis.axvspan(-1.96, 1.96, color=DATA, alpha=0.1, linewidth=0, label="95% should lie here")
    axis.axvline(0, color=EXACT, linewidth=1, label="exact")
    axis.scatter(z[passed], rows[passed], 14, SAMPLED, alpha=0.7, linewidths=0, label="passed")
    if not passed.all():
        axis.scatter(z[~passed], rows[~passed], 30, "black", marker="x", label="failed")
    reach = max(1.15 * np.abs(z).max(), 4.5)
    if reach > 3 * LINEAR_ERRORS:
        axis.set_xscale("symlog", linthresh=LINEAR_ERRORS)
        axis.xaxis.set_major_formatter("{x:g}")
        reach *= 1.5
    axis.set_yticks(range(len(kinds)), map(short, kinds))
    axis.set(xlim=(-reach, reach), ylim=(len(kinds) - 0.5, -0.5))
    axis.set_xlabel("(sampled − exact) / Monte Carlo error")
    legend_above(figure, axis)
    return figure
