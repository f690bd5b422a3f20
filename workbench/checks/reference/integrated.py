"""An exact answer for any story that is Gaussian given up to three of its parameters.

Those are integrated by quadrature, and the rest in closed form at each node.
"""

import numpy as np

from workbench.checks.reference.conditional import Conditional
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.node_mixture import NodeMixture
from workbench.checks.reference.search import NO_START, scatter, starts_among
from workbench.checks.reference.structure import (
    NOT_GAUSSIAN,
    PROBES_PER_SCALAR,
    nonquadratic_scalars,
    nonquadratic_sites,
)
from workbench.checks.reference.work import ALLOWANCE, OverBudget
from workbench.exact.posterior import Posterior
from workbench.exact.quadrature import MOST_COORDINATES, integrate
from workbench.exact.settings import afford
from workbench.results import NoReference

MOST_PARAMETERS = 2000  # a dense covariance is factorised several times
TRIALS = 64
USUAL_EVALUATIONS = (10, 3_000, 15_000, 80_000)  # with 0 to 3 integrated scalars, search included


class Integration:
    """Finds the scalars to integrate, and the nominal `seconds` that doing so usually takes."""

    def __init__(self, density: BatchedDensity, *, vetted: bool = False) -> None:
        probing = (TRIALS + PROBES_PER_SCALAR * density.size) * density.values.seconds
        if density.size > MOST_PARAMETERS or probing > density.work.left:
            raise OverBudget
        # A vetted model never packs a scale in with the weights, so nothing need be compiled.
        nonquadratic = np.isin(density.owners, list(nonquadratic_sites(density)))
        if vetted and nonquadratic.sum() > MOST_COORDINATES:
            raise NoReference(NOT_GAUSSIAN)
        trials = scatter(density.location, TRIALS)
        log_densities = density.log_densities(trials)
        if not np.isfinite(log_densities).any():
            raise NoReference(NO_START)
        self._base = trials[log_densities.argmax()]
        self._conditional = Conditional(
            density, self._base, nonquadratic_scalars(density, self._base)
        )
        if self.seconds > ALLOWANCE:
            raise OverBudget
        self._conditional.integrate_interactions()

    @property
    def seconds(self) -> float:
        return USUAL_EVALUATIONS[len(self._conditional.integrated)] * self._conditional.seconds

    def posterior(self, *, sortable: bool = False) -> Posterior:
        """With `sortable`, its draws must serve to put exchangeable components in order."""
        density = self._conditional.density
        if self.seconds > density.work.left:
            raise OverBudget
        try:
            mixture = _integrate(self._conditional)
        except NoReference:
            if density.size > MOST_COORDINATES or not self._conditional.gaussian:
                raise
            mixture = _integrate(Conditional(density, self._base, list(range(density.size))))
        return mixture.posterior(sortable=sortable)


def _integrate(conditional: Conditional) -> NodeMixture:
    integrated = conditional.integrated
    budget, tolerance = afford(len(integrated), conditional.flops)
    conditional.anchor(conditional.origin[integrated])
    if not integrated:
        return NodeMixture(conditional, None, 0.0)
    count = int(np.clip(budget / 40, 64, 2000 * len(integrated)))
    location = conditional.density.location[:, integrated]
    starts = starts_among(conditional.log_marginal, location, count)
    conditional.anchor(starts[0])
    # Half of what is left, since every node is solved again for its Gaussian.
    budget = int(min(budget, conditional.density.work.left / conditional.seconds / 2))
    grid = integrate(conditional.log_marginal, starts, budget=budget, tolerance=tolerance)
    return NodeMixture(conditional, grid, 1e-7 * tolerance)
