"""The user's own names for a fit's quantities, and what the built-in models' names mean."""

from collections.abc import Iterable

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import stored_name
from workbench.contract import is_vetted

MEANINGS = {
    "intercept": "the output where every input is 0, which may be far from the data",
    "centred_intercept": "the output at typical inputs; the prior is on this one",
    "noise_sd": "σ, the sd of an observation about its mean",
    "noise_cov": "Σ, the covariance of an observation about its mean",
    "prior_sd": "the prior sd of a weight",
    "prior_scale": "the prior sd of a weight, in units of the noise",
    "prior_cov": "C, the prior covariance of the weights",
    "epsilon": "ε, the chance that a label is flipped",
    "outputs": "the network's output, before any sigmoid or softmax, at a training row (probe)",
    "f": "the curve, without noise, at each training row",
    "weights": "the share of each component",
    "mu": "exp(−rate)",
    "alpha": "α, the squared width of a bump",
    "centres": "z, where the bumps stand",
}


def meanings(fit: BaseFit, names: Iterable[str]) -> dict[str, str]:
    """Of sites or settings. In a user's own model, the same names may mean anything."""
    ours = is_vetted(type(fit.model))
    return {name: MEANINGS[name] for name in names if ours and name in MEANINGS}


def baselines(fit: BaseFit) -> dict[str, str]:
    """For each category, the level that the others are measured from."""
    found, columns = {}, set(fit.columns or ())
    for entry in getattr(fit.encoding, "inputs", ()):
        unweighted = [level for level in entry.levels if f"{entry.name}={level}" not in columns]
        if len(unweighted) == 1:
            found[entry.name] = f"each level is measured from the baseline, {unweighted[0]}"
    return found


def target_name(fit: BaseFit, site: str) -> str:
    """An observed site under the name that the user gave its column."""
    column = fit.encoding and fit.sites[site].argument == "y" and fit.encoding.target
    return column or site


def column_name(fit: BaseFit, site: str, column: int) -> str:
    """One column of an observed table, by its label if it has one."""
    observed = fit.idata["observed_data"][stored_name(site)]
    coordinates = observed[str(list(observed.dims)[1])].to_numpy().tolist()
    labels = (fit.sites[site].argument == "X" and fit.columns) or coordinates
    if isinstance(label := labels[column], str):
        return label
    name = target_name(fit, site)
    return name if len(labels) == 1 else f"column {label} of {name}"
