"""The ranks of a calibration, as ArviZ's difference between their ECDF and the uniform one."""

from collections.abc import Mapping
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from workbench.report.plots import MOST_PANELS
from workbench.report.style import EXACT, SAMPLED, panels, text
from workbench.results import Array


def rank_curves(shares: Mapping[str, Array], levels: Array, limits: Array, label: str) -> Figure:
    """Plot the first few of `shares`, whose ECDFs should lie between the two rows of `limits`."""
    names = list(shares)[:MOST_PANELS]
    figure, axes = panels(len(names), sharex=True, sharey=True)
    # A DataTree's names are restricted, and a site's are not.
    data = xr.Dataset({f"q{i}": ("simulation", shares[name]) for i, name in enumerate(names)})
    targets = {key: ((), np.array(axis, object)) for key, axis in zip(data, axes, strict=True)}
    layout = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": np.array(figure, object)}), "plot": xr.Dataset(targets)}
    )
    hidden: Any = dict.fromkeys(["p_value_text", "suspicious_points", "title", "xlabel"], False)
    arviz_plots.plot_ecdf_pit(
        xr.DataTree.from_dict({"prior_sbc": data}),
        sample_dims=["simulation"],
        plot_collection=arviz_plots.PlotCollection(data, layout, backend="matplotlib"),
        visuals={"ecdf_lines": {"color": SAMPLED, "label": "sampled"}, **hidden},
    )
    for axis, name in zip(axes, names, strict=True):
        band = {"color": EXACT, "alpha": 0.2, "linewidth": 0, "label": "simultaneous band"}
        axis.fill_between(levels, *(limits - levels), **band)
        axis.set_title(text(name), fontsize="medium")
        axis.tick_params(labelbottom=True)
    axes[0].autoscale(axis="y")
    figure.supxlabel(label, fontsize="medium")
    figure.supylabel("share of simulations − uniform", fontsize="medium")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return figure
