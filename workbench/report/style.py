"""One look for every plot, in Okabe and Ito's colours, which suit colour-blind readers."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

EXACT = "#D55E00"
SAMPLED = "#0072B2"
DATA = "#555555"
ESTIMATE = "#009E73"  # a point estimate, such as ridge regression or EM
OTHERS = ("#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
PALETTE = (SAMPLED, ESTIMATE, *OTHERS, EXACT)  # last, so that no line gets it by accident
CHAINS = (SAMPLED, ESTIMATE, "#CC79A7", "#56B4E9")  # never the colour of the exact answer
PHONE_INCHES = 3.9  # at this width, a phone shows a figure's text at nearly its own size
LONGEST_LABEL = 34
MOST_VECTOR_POINTS = 300  # an artist with more is stored as pixels


class NothingToPlot(ValueError):
    """This plot does not apply to this fit. The message says why."""


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def panels(
    count: int = 1, *, columns: int = 3, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Any]]:
    """Return a figure and `count` axes, each about `size` inches. Pyplot is not involved."""
    columns = min(count, columns)
    rows = -(-count // columns)
    width, height = size or {1: (7.0, 4.0), 2: (4.8, 3.6)}.get(columns, (3.3, 2.6))
    figure = NotebookFigure(figsize=(width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for unused in axes[count:]:
        unused.remove()
    for axis in axes[:count]:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=PALETTE)
    return figure, axes[:count]


def legend_above(figure: Figure, title: str | None = None) -> None:
    """List what the panels label in a row over the figure, where it hides nothing."""
    found: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        found |= {} if axis.get_legend() else dict(zip(labels, handles, strict=True))
    if found:
        _legend(figure, list(found.values()), list(found), title)


def _legend(figure: Figure, handles: list[Any], labels: list[str], title: str | None) -> None:
    entry = 0.65 + 0.075 * max(map(len, labels))  # inches
    columns = min(len(labels), max(int(figure.get_figwidth() / entry), 1))
    options: dict[str, Any] = {"ncols": columns, "frameon": False, "columnspacing": 1.2}
    legend = figure.legend(handles, labels, loc="outside upper center", title=title, **options)
    for handle in legend.legend_handles:  # a cloud's dots are too faint to show one at a time
        if isinstance(handle, Line2D):
            handle.set(alpha=1, markersize=max(handle.get_markersize(), 7))


def for_a_phone(figure: Figure, panel_inches: float | None = None) -> Figure:
    """Stack a figure's panels in one narrow column, each with its own ticks and labels."""
    axes = [axis for axis in figure.axes if axis.get_subplotspec()]
    if not axes:
        return figure
    rows = axes[0].get_subplotspec().get_geometry()[0]  # type: ignore[union-attr]
    panel_inches = panel_inches or min(figure.get_figheight() / rows, 2.9)
    grid = figure.add_gridspec(len(axes), 1)
    for row, axis in enumerate(axes):
        axis.set_subplotspec(grid[row])
        axis.tick_params(labelbottom=True, labelleft=True)
        for name, sharing in (("x", axis.get_shared_x_axes()), ("y", axis.get_shared_y_axes())):
            shared = (getattr(each, f"get_{name}label")() for each in sharing.get_siblings(axis))
            axis.set(**{f"{name}label": getattr(axis, f"get_{name}label")() or max(shared)})
    figure.set_layout_engine("constrained", hspace=0.08)
    figure.set_figwidth(PHONE_INCHES)
    height = 0.3 + panel_inches * len(axes)
    for legend in list(figure.legends):
        labels = [each.get_text() for each in legend.get_texts()]
        legend.remove()
        _legend(figure, legend.legend_handles, labels, legend.get_title().get_text())
        height += 0.15 * len(labels)
    figure.set_figheight(height)
    return figure


def text(label: object) -> str:
    """A user's name or label, which matplotlib must not read as mathematics."""
    printable = (letter if letter.isprintable() or letter == "\n" else " " for letter in str(label))
    return "".join(printable).replace("$", r"\$")


def short(label: object) -> str:
    """The same on one line, cut in the middle if it would not fit under a small panel."""
    line = str(label).replace("\n", " ")
    half = LONGEST_LABEL // 2
    return text(line if len(line) <= LONGEST_LABEL else f"{line[:half]}…{line[1 - half :]}")


def as_svg(figure: Figure) -> bytes:
    """Labels stay text, so the reader's own fonts supply any letters that matplotlib lacks."""
    for axis in figure.axes:
        crowded = sum(np.size(line.get_xdata()) for line in axis.lines) > 8 * MOST_VECTOR_POINTS
        for line in axis.lines:
            line.set_rasterized(crowded)
        for points in axis.collections:
            points.set_rasterized(np.shape(points.get_offsets())[0] > MOST_VECTOR_POINTS)
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None})
    return buffer.getvalue()
