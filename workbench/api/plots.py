"""The report's plots, drawn from a Fit."""

from matplotlib.figure import Figure

from workbench.api.datatree import read_draws
from workbench.api.fit import Fit
from workbench.checks.names import scalar_names
from workbench.checks.relabel import relabel_chains, relabel_reference
from workbench.exact.posterior import Posterior, stack
from workbench.report import plots


def plot_marginals(fit: Fit, exact: Posterior | None = None) -> Figure:
    """Lay each parameter's draws over its exact density."""
    exact = exact or fit.model.exact(**fit.data)
    draws, labels, _ = read_draws(fit.idata, list(fit.sites))
    if symmetry := exact.symmetry:
        exact, key = relabel_reference(exact)
        draws = relabel_chains(symmetry, draws, key)
    flat = stack(exact.shapes, draws)
    return plots.marginals(
        flat.reshape(-1, flat.shape[-1]), exact, scalar_names(exact.shapes, labels)
    )
