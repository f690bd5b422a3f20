"""Choose the cheapest reference that a story's density allows, within one allowance of work.

Everything is found from the density: neither the sites' names nor the draws under test play a part.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from workbench.checks.reference.integrated import Integration
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.weighted.importance import weighted_reference
from workbench.checks.reference.work import Work
from workbench.contract import Contract, Story, is_vetted
from workbench.exact.posterior import Posterior
from workbench.results import Data, NoReference, Symmetry

QUICK = 2.0  # nominal seconds; a quadrature that needs more waits until weights have been tried


def automatic_reference(
    story: Story, data: Data, sites: Collection[str], work: Work | None = None
) -> Posterior:
    """Return the posterior of as many of `sites` as it can, or raise NoReference."""
    density = BatchedDensity(story, data, sites, work or Work())
    if not set(density.owners) & set(sites):
        raise NoReference(f"The draws hold none of the latent sites {list(dict(density.latents))}.")
    symmetry = Contract(story).symmetry
    if symmetry and not set(symmetry.sites) & set(density.output_owners):
        symmetry = None
    refusals: list[str] = []
    with density.work.shown_as("finding a reference"):
        for attempt in _attempts(density, story, symmetry):
            try:
                return replace(attempt(), symmetry=symmetry, shares_density=True)
            except NoReference as refusal:
                refusals.append(str(refusal))
    raise NoReference(" ".join(dict.fromkeys(refusals)) or "Its weights have too many modes.")


def _attempts(
    density: BatchedDensity, story: Story, symmetry: Symmetry | None
) -> list[Callable[[], Posterior]]:
    weights = [] if Contract(story).many_modes else [partial(weighted_reference, density, symmetry)]
    try:
        with density.work.at_most(QUICK):
            integration = Integration(density, vetted=is_vetted(type(story)))
    except NoReference:
        return [*weights]

    def integrated(seconds: float) -> Posterior:
        with density.work.at_most(seconds):
            return integration.posterior(sortable=symmetry is not None)

    if integration.seconds < QUICK:
        return [partial(integrated, 3 * QUICK), *weights]
    return [*weights, partial(integrated, density.work.limit)]
