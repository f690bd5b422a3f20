"""`wb.plots.plot_effect`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from workbench.api.base_fit import BaseFit
from workbench.api.effects import effect, find_input, shown_classes
from workbench.report.style import PALETTE, NothingToPlot, panels, short, text

MOST_CURVES = 24
MOST_LEVELS = 60
LEVEL_CHARACTERS = 60  # more than this many do not fit side by side under the axis


def plot_effect(
    fit: BaseFit,
    name: str,
    by: str | None = None,
    *,
    values: Sequence[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    label: Any = None,
    probability: float = 0.9,
) -> Figure:
    """Draw `fit.effect`, which takes the same arguments: the expected outcome, with its interval.

    Each value of `by`, and each of several classes, has a colour of its own. If there are more than
    the colours, each has a panel instead.
    """
    if not isinstance(fit, BaseFit):
        raise TypeError(f"fit must be a Fit; got {type(fit).__name__}.")
    table, kind = effect(fit, name, by, values, at, label, probability), find_input(fit, name).kind
    keys = [_words(table.iloc[:, k]) for k in range(1, table.shape[1] - 3)]
    curves = list(table.groupby(keys, sort=False)) if keys else [((), table)]
    is_discrete = kind in ("category", "boolean")
    if len(curves) > MOST_CURVES or (is_discrete and len(curves[0][1]) > MOST_LEVELS):
        raise NothingToPlot(
            f"A plot can show {MOST_CURVES} curves, over {MOST_LEVELS} levels. fit.effect gives "
            "the table."
        )
    apart, title = len(curves) > len(PALETTE), ", ".join(short(key.name) for key in keys)
    count, size = (len(curves), (2.4, 1.9)) if apart else (1, None)
    figure, axes = panels(count, columns=4, size=size, sharey=True)
    for index, (key, curve) in enumerate(curves):
        axis, words = axes[index * apart], short(", ".join(key))
        legend = f" {words}" * bool(keys)  # without the space, a level such as _a would be hidden
        style = {"color": PALETTE[0 if apart else index], "label": legend}
        if is_discrete:
            _points(axis, curve, 0 if apart else 0.5 * ((index + 0.5) / len(curves) - 0.5), style)
        else:
            _band(axis, curve, style)
        axis.set_title(f"{title}: {words}" * apart, fontsize="medium")
    if keys and not apart:
        figure.legend(loc="outside right center", frameon=False, title=title)
    figure.supxlabel(text(name + " (hours)" * (kind == "time")), fontsize="medium")
    figure.supylabel(text(_outcome_words(fit, label)), fontsize="medium")
    heading = f"Averaged over the training rows, with {100 * probability:g}% intervals"
    figure.suptitle(heading, fontsize="medium")
    return figure


def _band(axis: Any, curve: pd.DataFrame, style: dict[str, str]) -> None:
    x = curve.iloc[:, 0]
    x = x / pd.Timedelta(hours=1) if x.dtype.kind == "m" else x
    order = np.argsort(x.to_numpy())
    x, (mean, lower, upper) = x.to_numpy()[order], curve.iloc[order, -3:].to_numpy().T
    axis.fill_between(x, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    axis.plot(x, mean, **style)
    if x.dtype.kind == "M":
        axis.tick_params(axis="x", labelrotation=30)


def _points(axis: Any, curve: pd.DataFrame, shift: float, style: dict[str, str]) -> None:
    places, (mean, lower, upper) = np.arange(len(curve)), curve.iloc[:, -3:].to_numpy().T
    axis.vlines(places + shift, lower, upper, color=style["color"])
    axis.plot(places + shift, mean, "o", **style)
    levels = [short(level) for level in curve.iloc[:, 0]]
    crowded = len(levels) * max(map(len, levels)) > LEVEL_CHARACTERS
    axis.set_xticks(places, levels, rotation=90 * crowded)
    axis.set_xlim(-0.5, len(curve) - 0.5)


def _words(values: pd.Series) -> pd.Series:
    """Numbers get as few digits as tell them apart."""
    if values.dtype.kind != "f":
        return values.astype(str)
    tries = (values.map(f"{{:.{digits}g}}".format) for digits in (4, 7, 17))
    return next(words for words in tries if words.nunique() == values.nunique())


def _outcome_words(fit: BaseFit, label: Any) -> str:
    target, classes = getattr(fit.encoding, "target", ""), shown_classes(fit, label)
    if len(classes) == 1:
        return f"probability that {target} is {classes[0]}"
    return "probability" if classes else f"expected {target}"
