"""The plots of a critique's findings, and of a fit's priors."""

from numbers import Integral

import numpy as np
from matplotlib.figure import Figure

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.critique import critique as make_critique
from workbench.api.critiquing.parameters import is_by_row
from workbench.api.critiquing.result import Critique
from workbench.api.datatree import read_draws
from workbench.api.priors import draw_from_prior
from workbench.api.reporting.scalars import Scalars, Show
from workbench.checks.names import scalar_names
from workbench.report import findings
from workbench.report.plots import MOST_PANELS
from workbench.report.style import NothingToPlot

PRIOR_DRAWS, PRIOR_ELEMENTS = 8000, 4_000_000


def plot_finding(fit: BaseFit, position: int = 0, critique: Critique | None = None) -> Figure:
    """Show what lies behind one of `wb.critique(fit).findings`, by default the worst."""
    if not isinstance(critique, Critique | None):
        raise TypeError(f"critique must be a Critique; got {type(critique).__name__}.")
    if not isinstance(position, Integral):
        raise TypeError(f"position must be a whole number; got {position!r}.")
    found = (critique or make_critique(fit)).found
    if not found:
        raise NothingToPlot("The critique has no findings.")
    if not -len(found) <= position < len(found):
        raise ValueError(f"position must be from 0 to {len(found) - 1}; got {position!r}.")
    probe = found[position].probe
    if probe.evidence is None:
        return plot_priors(fit, probe.facts["estimate"])
    return findings.finding(probe.evidence)


def plot_priors(fit: BaseFit, show: Show = None) -> Figure:
    """Lay each parameter's posterior over its prior, to show what the data changed."""
    if not isinstance(fit, BaseFit):
        raise TypeError(f"fit must be a Fit; got {type(fit).__name__}.")
    scalars = Scalars.of(fit, show)
    draws, labels, _ = read_draws(fit.idata, list(fit.sites))
    if show is None:  # a value for each row, such as a Gaussian process's, is costly to simulate
        by_row = tuple(f"{site}[" for site in draws if is_by_row(fit, site))
        scalars = scalars.take(
            [at for at, key in enumerate(scalars.keys) if not key.startswith(by_row)]
        )
    few = scalars.take(scalars.foremost(MOST_PANELS) if scalars.names else [])
    if not few.names:
        raise NothingToPlot("No parameter has draws that are finite and vary.")
    sites = {key if key in draws else key.partition("[")[0] for key in few.keys}
    shapes = {site: own.shape[2:] for site, own in draws.items() if site in sites}
    keys = scalar_names(shapes, labels)
    count = int(np.clip(PRIOR_ELEMENTS // len(keys), 200, PRIOR_DRAWS))
    try:
        prior = draw_from_prior(fit, list(shapes), count)
    except ValueError as why:
        raise NothingToPlot(why) from None
    flat = np.hstack([prior[site].reshape(count, -1) for site in shapes])
    chosen = flat[:, [keys.index(key) for key in few.keys]]
    return findings.priors(few.draws.reshape(-1, len(few.keys)), chosen, few.names)
