"""An exact answer for any story that is Gaussian given up to three of its parameters.

Those are integrated by quadrature, and the rest in closed form at each node. Everything is found
from the density: neither the sites' names nor the draws under test play any part.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from workbench.checks.reference.conditional import Conditional
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.node_mixture import TOO_COSTLY, NodeMixture
from workbench.checks.reference.structure import (
    NOT_GAUSSIAN,
    nonquadratic_scalars,
    nonquadratic_sites,
)
from workbench.contract import Contract, Story, is_vetted
from workbench.exact.posterior import Posterior
from workbench.exact.quadrature import MOST_COORDINATES, integrate
from workbench.exact.settings import FLOP_BUDGET, afford
from workbench.results import Array, Data, NoReference

MOST_PARAMETERS = 2000  # a dense covariance is factorised several times
MOST_STARTS = 48


def automatic_reference(story: Story, data: Data, sites: Collection[str]) -> Posterior:
    """Return the posterior of as many of `sites` as it can, or raise NoReference."""
    density = BatchedDensity(story, data, sites)
    if not set(density.owners) & set(sites):
        raise NoReference(f"The draws hold none of the latent sites {list(dict(density.latents))}.")
    if density.size > MOST_PARAMETERS or density.flops * (20 * density.size + 300) > FLOP_BUDGET:
        raise NoReference(TOO_COSTLY)
    # A vetted model never packs a scale in with the weights, so nothing need be compiled to know.
    nonquadratic = np.isin(density.owners, list(nonquadratic_sites(density)))
    if is_vetted(type(story)) and nonquadratic.sum() > MOST_COORDINATES:
        raise NoReference(NOT_GAUSSIAN)

    location = density.location()
    trials = _scatter(location, 64)
    log_densities = density.log_densities(trials)
    if not np.isfinite(log_densities).any():
        raise NoReference("The density is zero at every point where integration could start.")
    base, symmetry = trials[log_densities.argmax()], Contract(story).symmetry
    conditional = Conditional(density, base, nonquadratic_scalars(density, base))
    afford(
        max(len(conditional.integrated), 1),
        conditional.flops / (1 if conditional.integrated else 50),
    )
    conditional.integrate_interactions()
    try:
        mixture = _integrate(conditional, location)
    except NoReference:
        if density.size > MOST_COORDINATES or not conditional.gaussian:
            raise
        mixture = _integrate(Conditional(density, base, list(range(density.size))), location)
    return replace(
        mixture.posterior(sortable=symmetry is not None), symmetry=symmetry, shares_density=True
    )


def _integrate(conditional: Conditional, location: Array) -> NodeMixture:
    integrated = conditional.integrated
    budget, tolerance = afford(len(integrated), conditional.flops)
    conditional.anchor(conditional.origin[integrated])
    if not integrated:
        return NodeMixture(conditional, None, 0.0)
    starts = _starts(
        conditional, location[:, integrated], int(np.clip(budget / 40, 64, 2000 * len(integrated)))
    )
    conditional.anchor(starts[0])
    grid = integrate(conditional.log_marginal, starts, budget=budget, tolerance=tolerance)
    return NodeMixture(conditional, grid, 1e-7 * tolerance)


def _scatter(location: Array, count: int) -> Array:
    """Points across the prior and beyond it, at several scales."""
    centre, spread = location
    near = np.minimum(spread, 1)
    reaches = np.array([near, 4 * near, spread, 4 * spread, 4 * spread, 12 * spread, 50 * near])
    noise = np.random.default_rng(0).uniform(-1, 1, (count, len(centre)))
    return np.asarray(centre + np.resize(reaches, noise.shape) * noise)


def _starts(conditional: Conditional, location: Array, count: int) -> Array:
    """The scattered points that are higher than their neighbours, highest first."""
    points = _scatter(location, count)
    log_densities = conditional.log_marginal(points)
    scores = np.arcsinh((points - location[0]) / location[1])
    neighbours = KDTree(scores).query(scores, 2 + 4 * scores.shape[1])[1]
    peaks = np.flatnonzero(log_densities >= log_densities[neighbours].max(axis=1))
    return np.asarray(points[peaks[np.argsort(-log_densities[peaks])[:MOST_STARTS]]])
