"""Priors that conflict with the data, by power-scaling.

Raise one prior to a power near 1. The mean of its parameter moves by `pull` sds, and the variance
shrinks by r, the prior's share of the precision. Where both are Gaussian, pull / √(r (1 - r)) is
the gap between the prior and the likelihood in their joint sds. That is standard normal if the
prior made the data, however tight it is, so a deliberate prior that agrees is no finding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.checks.critique.probes import Probe, limit_for, pull
from workbench.checks.critique.sway import SMALLEST_PULL, Estimates
from workbench.results import Array

BATCHES = 20  # for Monte Carlo errors
LEAST_SHARE = 0.02


class Prior(NamedTuple):
    """One site's, on its unconstrained scale. The arrays are (draw, element).

    `log_density` has one column if the elements share a joint density. `names` is empty for a site
    that users do not see, which then takes the name of the estimate that it stands for.
    """

    site: str
    names: Sequence[str]
    values: Array
    log_density: Array


def find_conflicts(priors: Sequence[Prior], estimates: Estimates) -> list[Probe]:
    """One probe for each site, or one for each of its elements that conflicts."""
    limit, probes = limit_for(sum(p.values.shape[1] for p in priors), sides=2), []
    for prior in priors:
        gaps = _gaps(prior)
        count = np.clip(np.sum(gaps > limit), 1, min(prior.log_density.shape[1], 5))
        for at in np.argsort(gaps)[::-1][:count]:
            pulls = pull(estimates.draws, prior.log_density[:, at % prior.log_density.shape[1]])
            alike = np.abs(pull(estimates.draws, prior.values[:, at])).argmax()
            name = prior.names[at] if prior.names else estimates.names[alike]
            # Other estimates may move a little more, but the prior's own is the clearest to report.
            moved = np.argmax(np.abs(pulls) * np.where(np.array(estimates.names) == name, 2, 1))
            draws, size = estimates.draws[:, moved], abs(pulls[moved])
            facts = {"estimate": estimates.names[moved], "mean": draws.mean(), "sd": draws.std()}
            facts["lowered"] = pulls[moved] < 0
            harm = 1e3 + size  # a prior that holds the fit back is the cause of whatever else shows
            probes.append(
                Probe("prior", (name,), gaps[at], limit, size, SMALLEST_PULL, harm, facts)
            )
    return probes


def _gaps(prior: Prior) -> Array:
    """Each element's conflict. Both of its parts are taken two Monte Carlo errors towards none."""
    values = prior.values - prior.values.mean(axis=0)
    standard = values / np.where(values.any(axis=0), values.std(axis=0), 1)
    density = prior.log_density - prior.log_density.mean(axis=0)

    def mean_and_error(products: Array) -> tuple[Array, Array]:
        means = np.array([batch.mean(axis=0) for batch in np.array_split(products, BATCHES)])
        return means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(BATCHES)

    moved, error = mean_and_error(standard * density)
    share, share_error = mean_and_error((1 - standard**2) * density)
    share = np.clip(np.abs(share) + 2 * share_error, LEAST_SHARE, 0.5)
    return np.asarray(np.maximum(np.abs(moved) - 2 * error, 0) / np.sqrt(share * (1 - share)))
