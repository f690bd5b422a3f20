"""The plot behind each of a critique's findings, and priors against posteriors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.report.style import DATA, OTHERS, PALETTE, SAMPLED, legend_above, panels, short
from workbench.results import Array, Evidence

MOST_POINTS = 2000
MOST_BINS = 12
MOST_LEVELS = 30
MOST_SETS = 5
LONGEST_SERIES = 400
POINTS: dict[str, Any] = {"color": DATA, "markersize": 4, "alpha": 0.4}
EXPECTED: dict[str, Any] = {"color": "black", "linewidth": 1, "linestyle": "--"}
UNDER_THE_MODEL = "if the model were right"


def finding(evidence: Evidence) -> Figure:
    figure, (axis,) = panels(size=(7.0, 3.4))
    axis.set(xlabel=short(evidence.labels[0]), ylabel=short(evidence.labels[1]))
    if evidence.is_date:
        axis.xaxis_date()
        axis.tick_params("x", labelrotation=30)
    if evidence.levels:
        evidence = _with_levels_named(axis, evidence)
    draw = {
        "means": _means,
        "spreads": _spreads,
        "series": _series,
        "frequencies": _frequencies,
        "quantiles": _quantiles,
        "zeros": _zeros,
        "rows": _rows,
    }
    draw[evidence.kind](axis, evidence)
    legend_above(figure)
    return figure


def _means(axis: Any, evidence: Evidence) -> None:
    x, y = evidence.x, evidence.y
    _scatter(axis, evidence)
    axis.axhline(0, label=UNDER_THE_MODEL, **EXPECTED)
    if evidence.sets is None:
        _binned(axis, x, y, "mean, ± 2 standard errors", SAMPLED, joined=not evidence.levels)
        return
    # Of many sets, show those whose slopes differ most.
    sets, centred = evidence.sets, x - x.mean()
    slopes = np.abs(np.bincount(sets, centred * y)) * (np.bincount(sets) > 0)
    for at, colour in zip(np.sort(np.argsort(-slopes)[:MOST_SETS]), PALETTE, strict=False):
        if (rows := sets == at).any():
            _binned(axis, x[rows], y[rows], short(evidence.set_names[at]), colour, bins=4)


def _spreads(axis: Any, evidence: Evidence) -> None:
    sizes = np.abs(evidence.y)
    _scatter(axis, evidence._replace(y=sizes))
    axis.axhline(sizes.mean(), label=UNDER_THE_MODEL, **EXPECTED)
    label = "mean, ± 2 standard errors"
    _binned(axis, evidence.x, sizes, label, SAMPLED, joined=not evidence.levels)
    axis.set(ylabel=f"size of the\n{axis.get_ylabel()}")


def _series(axis: Any, evidence: Evidence) -> None:
    order = np.argsort(evidence.x, kind="stable")[:LONGEST_SERIES]
    axis.plot(
        evidence.x[order], evidence.y[order], ".-", color=SAMPLED, linewidth=0.8, markersize=3
    )
    axis.axhline(0, **EXPECTED)


def _frequencies(axis: Any, evidence: Evidence) -> None:
    axis.plot([0, 1], [0, 1], label=UNDER_THE_MODEL, **EXPECTED)
    _binned(axis, evidence.x, evidence.y, "share, ± 2 standard errors", SAMPLED)


def _quantiles(axis: Any, evidence: Evidence) -> None:
    axis.plot(evidence.x, evidence.y, ".", color=SAMPLED, markersize=4, label="data")
    axis.axline((0, 0), slope=1, label=UNDER_THE_MODEL, **EXPECTED)


def _zeros(axis: Any, evidence: Evidence) -> None:
    """`x` is each row's chance of a zero."""
    chances = evidence.x
    error = 2 * np.sqrt(chances @ (1 - chances))
    axis.barh("data", evidence.y.sum(), color=DATA)
    axis.barh("replicates, ± 2 sd", chances.sum(), xerr=error, color=SAMPLED)
    axis.figure.set_figheight(1.8)


def _rows(axis: Any, evidence: Evidence) -> None:
    _scatter(axis, evidence)
    axis.axhline(0, **EXPECTED)
    marked = np.flatnonzero(np.asarray(evidence.sets))
    axis.plot(evidence.x[marked], evidence.y[marked], "o", color=SAMPLED, label="sways the fit")
    for row in marked[np.argsort(-np.abs(evidence.y[marked]))[:MOST_SETS]]:
        place = (evidence.x[row], evidence.y[row])
        axis.annotate(evidence.x[row], place, (6, -3), textcoords="offset points")


def _scatter(axis: Any, evidence: Evidence) -> None:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(evidence.x))[:MOST_POINTS]
    jitter = rng.uniform(-0.2, 0.2, len(rows)) * bool(evidence.levels)
    axis.plot(evidence.x[rows] + jitter, evidence.y[rows], ".", **POINTS)


def _binned(
    axis: Any, x: Array, y: Array, label: str, colour: str, bins: int = 0, *, joined: bool = True
) -> None:
    """Means within runs of about equal size, or at each value if there are few."""
    distinct, codes = np.unique(x, return_inverse=True)
    if joined and len(distinct) > (bins or MOST_BINS):
        bins = bins or int(np.clip(np.sqrt(len(x)) * 1.2, 3, 2 * MOST_BINS))
        edges = np.quantile(x, np.arange(1, bins) / bins)
        codes = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    counts = np.bincount(codes)
    places, means = (np.bincount(codes, values) / counts for values in (x, y))
    squares = np.bincount(codes, (y - means[codes]) ** 2)
    errors = 2 * np.sqrt(squares / np.maximum(counts - 1, 1) / counts)
    style = "o-" if joined else "o"
    axis.errorbar(places, means, errors, fmt=style, color=colour, markersize=4, label=label)


def _with_levels_named(axis: Any, evidence: Evidence) -> Evidence:
    """Of many levels, keep those that stand out most."""
    x, y = evidence.x, np.abs(evidence.y) if evidence.kind == "spreads" else evidence.y
    present = np.unique(x)
    standing = np.abs(np.bincount(x, y - y.mean()))[present] / np.sqrt(np.bincount(x)[present])
    kept = np.sort(present[np.argsort(-standing)[:MOST_LEVELS]])
    names = [short(evidence.levels[at]) for at in kept]
    axis.set_xticks(range(len(kept)), names, rotation=90 if len("".join(names)) > 30 else 0)
    rows = np.isin(x, kept)
    sets = None if evidence.sets is None else evidence.sets[rows]
    return evidence._replace(x=np.searchsorted(kept, x[rows]), y=evidence.y[rows], sets=sets)


def priors(posterior: Array, prior: Array, names: Sequence[str]) -> Figure:
    """Histograms of both sets of draws, as (draws, scalars), each scaled to its own peak.

    A vague prior would squeeze the posterior into a line, so only the part nearby is shown.
    """
    figure, axes = panels(len(names), size=(3.2, 2.4) if len(names) > 1 else (6.0, 2.8))
    for axis, name, after, before in zip(axes, names, posterior.T, prior.T, strict=True):
        before = before[np.isfinite(before)]
        (low, high), ends = np.quantile(after, [0.002, 0.998]), np.quantile(before, [0.01, 0.99])
        reach = 4.5 * (high - low) if np.ptp(ends) > 10 * (high - low) else np.inf
        view = min(low, max(ends[0], low - reach)), max(high, min(ends[1], high + reach))
        shown = (max(view[0], ends[0]), min(view[1], ends[1]))
        for draws, span, colour, label in (
            (before, shown if shown[0] < shown[1] else view, OTHERS[1], "prior"),
            (after, (low, high), SAMPLED, "posterior"),
        ):
            inside = np.sum((draws >= span[0]) & (draws <= span[1]))
            counts, edges = np.histogram(draws, int(np.clip(inside / 100, 1, 30)), span)
            heights = counts / max(int(counts.max()), 1) * (0.6 if label == "prior" else 1)
            axis.stairs(heights, edges, fill=True, color=colour, alpha=0.55, label=label)
        axis.set(xlabel=short(name), yticks=[])
        axis.locator_params(axis="x", nbins=4)
        axis.spines["left"].set_visible(False)
    legend_above(figure)
    return figure
