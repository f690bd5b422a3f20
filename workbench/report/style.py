"""One look for every plot, in Okabe and Ito's colours, which suit colour-blind readers."""

from typing import Any

from matplotlib.figure import Figure

EXACT = "#D55E00"
SAMPLED = "#0072B2"
DATA = "#555555"
ESTIMATE = "#009E73"  # a point estimate, such as ridge regression or EM
OTHERS = ("#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
PALETTE = (SAMPLED, EXACT, ESTIMATE, *OTHERS)


def panels(
    count: int = 1, *, columns: int = 3, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Any]]:
    """Return a figure and `count` axes, each about `size` inches. Pyplot is not involved."""
    columns = min(count, columns)
    rows = -(-count // columns)
    width, height = size or {1: (7.0, 4.0), 2: (4.8, 3.6)}.get(columns, (3.3, 2.6))
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for unused in axes[count:]:
        unused.remove()
    for axis in axes[:count]:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=PALETTE)
    return figure, axes[:count]


def text(label: object) -> str:
    """A user's name or label, which matplotlib must not read as mathematics."""
    return str(label).replace("$", r"\$")
