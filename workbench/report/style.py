"""One look for every plot, in Okabe and Ito's colours, which suit colour-blind readers."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

EXACT = "#D55E00"
SAMPLED = "#0072B2"
DATA = "#555555"
ESTIMATE = "#009E73"  # a point estimate, such as ridge regression or EM
OTHERS = ("#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
PALETTE = (SAMPLED, ESTIMATE, *OTHERS, EXACT)  # last, so that no line gets it by accident
CHAINS = (SAMPLED, ESTIMATE, "#CC79A7", "#56B4E9")  # never the colour of the exact answer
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
