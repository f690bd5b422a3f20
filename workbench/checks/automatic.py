"""An exact answer for any story that is Gaussian given up to three of its parameters.

Those are integrated by quadrature, and the rest in closed form at each node. Everything is found
from the density: neither the sites' names nor the draws under test play any part.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from workbench.checks.blend import TOO_DEAR, Blend
from workbench.checks.conditional import Conditional
from workbench.checks.lint import is_ours
from workbench.checks.structure import NOT_GAUSSIAN, bent_scalars, bent_sites
from workbench.checks.surface import Surface
from workbench.exact.posterior import Posterior
from workbench.exact.quadrature import MOST_COORDINATES, integrate
from workbench.exact.settings import FLOP_BUDGET, afford
from workbench.results import Array, Data, NoReference
from workbench.stories.sites import Story

MOST_PARAMETERS = 2000  # a dense covariance is factorised several times
MOST_STARTS = 48


def automatic_reference(story: Story, data: Data, sites: Collection[str]) -> Posterior:
    """Return the posterior of as many of `sites` as it can, or raise NoReference."""
    surface = Surface(story, data, sites)
    if not set(surface.owners) & set(sites):
        raise NoReference(f"The draws hold none of the latent sites {list(dict(surface.latents))}.")
    if surface.size > MOST_PARAMETERS or surface.flops * (20 * surface.size + 300) > FLOP_BUDGET:
        raise NoReference(TOO_DEAR)
    # Our own models never pack a scale in with the weights, so nothing need be compiled to know.
    bent = np.isin(surface.owners, list(bent_sites(surface)))
    if is_ours(story) and bent.sum() > MOST_COORDINATES:
        raise NoReference(NOT_GAUSSIAN)

    location = surface.location()
    trials = _scatter(location, 64)
    heights = surface.heights(trials)
    if not np.isfinite(heights).any():
        raise NoReference("The density is zero at every point where integration could start.")
    base, symmetry = trials[heights.argmax()], getattr(story, "symmetry", None)
    conditional = Conditional(surface, base, bent_scalars(surface, base))
    afford(max(len(conditional.held), 1), conditional.flops / (1 if conditional.held else 50))
    conditional.hold_interactions()
    try:
        blend = _integrate(conditional, location)
    except NoReference:
        if surface.size > MOST_COORDINATES or not conditional.free:
            raise
        blend = _integrate(Conditional(surface, base, list(range(surface.size))), location)
    return replace(blend.posterior(sortable=symmetry is not None), symmetry=symmetry)


def _integrate(conditional: Conditional, location: Array) -> Blend:
    held = conditional.held
    budget, tolerance = afford(len(held), conditional.flops)
    conditional.anchor(conditional.origin[held])
    if not held:
        return Blend(conditional, None, 0.0)
    starts = _starts(
        conditional, location[:, held], int(np.clip(budget / 40, 64, 2000 * len(held)))
    )
    conditional.anchor(starts[0])
    grid = integrate(conditional.log_marginal, starts, budget=budget, tolerance=tolerance)
    return Blend(conditional, grid, 1e-7 * tolerance)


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
    heights = conditional.log_marginal(points)
    scores = np.arcsinh((points - location[0]) / location[1])
    neighbours = KDTree(scores).query(scores, 2 + 4 * scores.shape[1])[1]
    peaks = np.flatnonzero(heights >= heights[neighbours].max(axis=1))
    return np.asarray(points[peaks[np.argsort(-heights[peaks])[:MOST_STARTS]]])
