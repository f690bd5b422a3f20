"""Sampled answers laid over exact ones. Each function returns a matplotlib Figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.report.style import (
    DATA,
    EXACT,
    SAMPLED,
    NothingToPlot,
    legend_above,
    panels,
    short,
    text,
)
from workbench.results import Array, Check, Classification, Prediction

MOST_PANELS = 9
EXACT_ELEMENTS = 4_000_000  # drawn from a reference that has no CDF
WIDEST_STEP = 10  # in bins, between a quadrature's nodes; a wider gap lies between modes
LINEAR_ERRORS = 5.0  # the axis of errors is logarithmic beyond this


def marginals(
    draws: Array, names: Sequence[str], exact: Any, places: Sequence[int | None]
) -> Figure:
    """Histograms of draws, as (draws, scalars), under the densities that `exact` has for them.

    `places` gives each scalar's position in `exact`, or None.
    """
    low, high = np.quantile(draws, [0.002, 0.998], axis=0)
    known = {column: place for column, place in enumerate(places) if place is not None}
    columns, own = list(known), list(known.values())
    if known:
        count = int(np.clip(EXACT_ELEMENTS // len(exact.flat_mean), 4000, 40_000))
        independent = exact.sample(np.random.default_rng(0), count)[:, own]
        # Wrong draws may lie far from the exact density, and both must be seen.
        ends = np.quantile(independent, [0.005, 0.995], axis=0)
        low[columns] = np.minimum(low[columns], ends[0])
        high[columns] = np.maximum(high[columns], ends[1])
    edges = np.linspace(low, high, 41)
    below = _exact_cdf(exact, own, independent, edges[:, columns]) if known else None
    across = 2 if len(names) == 4 else min(len(names), 3)
    figure, axes = panels(len(names), columns=across, size=(3.2 if across == 3 else 4.4, 2.5))
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.06)
    for column, axis in enumerate(axes):
        bins, widths = edges[:, column], np.diff(edges[:, column])
        sampled = np.histogram(draws[:, column], bins)[0] / len(draws) / widths
        axis.stairs(sampled, bins, fill=True, color=SAMPLED, alpha=0.5, label="sampled")
        if below is not None and column in known:
            density = np.diff(below[:, columns.index(column)]) / widths
            axis.plot(bins[:-1] + widths / 2, density, color=EXACT, label="exact")
        axis.set(xlabel=short(names[column]), yticks=[])
        axis.locator_params(axis="x", nbins=4)
        axis.spines["left"].set_visible(False)
    legend_above(figure)
    return figure


def _exact_cdf(exact: Any, places: list[int], independent: Array, edges: Array) -> Array:
    """The reference's own CDF or, where it has none, that of its independent draws."""
    thresholds = np.tile(exact.flat_mean, (len(edges), 1))
    thresholds[:, places] = edges
    below = exact.cdf(thresholds)[:, places] if exact.cdf else np.full(edges.shape, np.nan)
    for column, draws in enumerate(independent.T):
        if np.isnan(below[:, column]).any() or exact.symmetry:  # a relabelled one counts draws
            start, second = edges[:2, column]
            below[:, column] = _cdf_of_draws((draws - start) / (second - start), len(edges))
    return below


def _cdf_of_draws(draws: Array, edges: int) -> Array:
    """The share below 0, 1, 2 and so on, for draws that are measured in bins.

    Draws from a quadrature sit on its nodes, so bins would catch many or none by turns. They are
    spread by a kernel whose variance is zero: over the gaps beside them and, since the rows of a
    tilted grid make a comb with no gaps, over a part of the peak's width.
    """
    from scipy.special import ndtr

    draws = np.sort(draws)
    if len(np.unique(draws)) > len(draws) / 2:
        return np.searchsorted(draws, np.arange(edges)) / len(draws)
    nodes, counts = np.unique(np.round(draws.clip(-edges, 2 * edges), 1), return_counts=True)
    gaps, third = np.diff(nodes), len(draws) // 3
    near = (nodes[1:] >= nodes[:, None] - 1) & (nodes[:-1] <= nodes[:, None] + 1)
    peak = np.clip(np.min(draws[third:] - draws[:-third]) / 2, 0.1, 3.0)
    widths = 0.7 * np.max(near * gaps * (gaps <= WIDEST_STEP), axis=1, initial=peak)
    z = (np.arange(edges)[:, None] - nodes) / widths
    return np.maximum.accumulate((2 * ndtr(z) - ndtr(z / 2**0.5)) @ counts / len(draws))


def bands(
    x: Array,
    sampled: Prediction,
    exact: Prediction | None = None,
    data: tuple[Array, Array] | None = None,
    labels: tuple[str, str] = ("x", "y"),
    axis: Any = None,
) -> Figure:
    """The 90% band of a new observation along one input, and within it that of the mean."""
    alone, axis = axis is None, axis or panels(size=(8.0, 4.2))[1][0]
    if data is not None:
        axis.plot(*data, ".", color=DATA, markersize=4, alpha=0.6, label="data")
    fill = {"color": SAMPLED, "linewidth": 0}
    axis.fill_between(x, *sampled.interval(), alpha=0.18, label="sampled 90%: new value", **fill)
    axis.fill_between(x, *sampled.interval(of="mean"), alpha=0.4, label="sampled 90%: mean", **fill)
    if exact is not None:
        curves = np.array([*exact.interval(), *exact.interval(of="mean")])
        axis.plot(x, curves.T, "--", color=EXACT, linewidth=1)[0].set_label("exact 90% limits")
    axis.set(xlabel=text(labels[0]), ylabel=text(labels[1]))
    figure: Figure = axis.figure
    if alone:
        legend_above(figure)
    return figure


def probabilities(
    x: Array | None,
    sampled: Classification,
    exact: Classification | None,
    data: tuple[Array | None, Array],
    labels: tuple[str, str] = ("x", "y"),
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
        label = sampled.classes[position]
        outcome = f"{labels[1]} is {f'{label:g}' if isinstance(label, float) else label}"
        axis.set(xlabel=text(labels[0]), ylabel=f"chance that\n{short(outcome)}")
        axis.set_ylim(-0.05, 1.05)
    legend_above(figure)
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
    figure.supxlabel("(sampled − exact) / Monte Carlo error", size="medium")
    legend_above(figure)
    return figure
