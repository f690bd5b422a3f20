"""A reference from importance weights. It is built without the draws that it will test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.checks.reference.conditional import IMPROPER
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.weighted.adaptation import (
    HEAVIEST_SHARE,
    Sample,
    sample_well,
    weigh,
)
from workbench.checks.reference.weighted.labelling import Labelling
from workbench.checks.reference.weighted.marginals import Flat, Marginal, Nested
from workbench.checks.reference.weighted.peaks import Peak, find_peaks
from workbench.checks.reference.weighted.proposal import Proposal
from workbench.checks.reference.weighted.scales import MOST_OUTER, splits
from workbench.checks.reference.work import OverBudget
from workbench.exact.posterior import Posterior
from workbench.exact.weighted import WeightedDraws
from workbench.results import Array, NoReference, Symmetry, Values
from workbench.runtime import cores_shared_by

MOST_PARAMETERS = 4000
FLAT_FIRST = 10  # parameters; so few are searched best all at once
FEWEST_CLUSTERS = 1000  # that must be affordable, for a form to be tried at all
AUDIT_SECONDS = 1.0
MANY_CHAINS = 1000  # which leaves BLAS one thread


def weighted_reference(
    density: BatchedDensity, symmetry: Symmetry | None, seed: int = 0
) -> Posterior:
    """Return the first form whose weights can be trusted, or raise the likeliest one's refusal."""
    refusals: list[NoReference] = []
    # Proposals overflow far in the tails. The matrices are small, so more threads would only spin.
    with np.errstate(all="ignore"), cores_shared_by(MANY_CHAINS):
        for marginal in _forms(density, symmetry):
            try:
                return _Weighing.of(marginal, symmetry, np.random.default_rng(seed))
            except NoReference as refusal:
                refusals.append(refusal)
            except np.linalg.LinAlgError:
                refusals.append(NoReference(IMPROPER))
    raise refusals[0] if refusals else OverBudget()


def _forms(density: BatchedDensity, symmetry: Symmetry | None) -> Iterator[Marginal]:
    def is_affordable(seconds: float, outer: int) -> bool:
        return seconds * (FEWEST_CLUSTERS + 10 * outer**2) < density.work.left

    size = density.size
    if size > MOST_PARAMETERS or not is_affordable(density.values.seconds, 0):
        return
    flat = size <= MOST_OUTER and is_affordable(density.values.seconds, size)
    masks = [] if symmetry else splits(density)
    if flat and (size <= FLAT_FIRST or not masks or not masks[0].any()):
        flat = False
        yield Flat(density)
    for outer in masks:
        nested = Nested(density, outer)
        # With no scales, only a few Laplace approximations are needed in all.
        if is_affordable(nested.laplace.seconds / (1 if outer.any() else 100), outer.sum()):
            yield nested
    if flat:
        yield Flat(density)


def _survey(marginal: Marginal, symmetry: Symmetry | None) -> tuple[list[Peak], Labelling | None]:
    """Find the modes, and count those that differ only by their labels as one."""
    if not (symmetry and isinstance(marginal, Flat)):
        return find_peaks(marginal), None
    density = marginal.density

    def same(one: Peak, other: Peak) -> bool:
        about = Labelling(density, symmetry, [one.centre], one.root)
        return bool(about.distances(density.output_values(other.centre[None]))[0] < 1)

    peaks = find_peaks(marginal, same)
    marginal.labelling = Labelling(density, symmetry, [p.centre for p in peaks], peaks[0].root)
    return peaks, marginal.labelling


@dataclass
class _Weighing:
    """A proposal that served, and the sample of it that became the reference."""

    marginal: Marginal
    proposal: Proposal
    count: int
    log_total: float
    columns: Array  # the outputs that are finite
    labelling: Labelling | None

    @classmethod
    def of(
        cls, marginal: Marginal, symmetry: Symmetry | None, rng: np.random.Generator
    ) -> Posterior:
        density = marginal.density
        with density.work.at_most(density.work.left / 2):  # or nothing is left to sample with
            peaks, labelling = _survey(marginal, symmetry)
        if isinstance(marginal, Nested):
            marginal.tune(peaks[0].centre, rng)
        proposal, sample = sample_well(marginal, peaks, rng)
        count, log_total = len(sample.points), float(special.logsumexp(sample.log_weights))
        shapes = _sound_sites(density, sample, log_total)
        columns = np.isin(density.output_owners, list(shapes))
        weighing = cls(marginal, proposal, count, log_total, columns, labelling)
        modes = f", started at {len(peaks)} modes" if len(peaks) > 1 else ""
        return Posterior.of_weighted(
            f"automatic: {marginal.describe()}{modes}",
            shapes,
            weighing.draws(sample),
            log_evidence=log_total - np.log(count) + (labelling.log_copies if labelling else 0),
        )

    def draws(self, sample: Sample) -> WeightedDraws:
        weights = np.exp(sample.log_weights - self.log_total)
        values = sample.outputs if self.columns.all() else sample.outputs[..., self.columns]
        # A draw that counts for nothing may hold anything, and infinity times zero is not zero.
        idle = (weights < 1e-16) | ~np.isfinite(values).all(axis=-1)
        values[idle], weights[idle] = values.reshape(weights.size, -1)[weights.argmax()], 0
        return WeightedDraws(values, weights, self.more, self.overlooks)

    def more(self, rng: np.random.Generator) -> WeightedDraws:
        with np.errstate(all="ignore"):
            points = self.proposal.draw(rng, self.count)
            return self.draws(weigh(self.marginal, self.proposal, points, rng))

    def overlooks(self, draws: Values) -> bool:
        """Whether some draw lies where a point of our own would have had an untrustworthy weight.

        Wrong draws lie where the density is low, so they have small weights and cannot hide here.
        """
        marginal, density = self.marginal, self.marginal.density
        if not set(density.owners) <= set(draws):
            return False
        draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
        with np.errstate(all="ignore"):
            if self.labelling:
                draws = self.labelling.canonical(draws)[0]
            points = density.points_of(draws)
            points = points[np.isfinite(points).all(axis=1)]
            if not len(points):
                return False
            count = int(np.clip(AUDIT_SECONDS / marginal.seconds, 4, len(points) / 2 + 4))
            rarest = np.argsort(self.proposal.log_density(points[:, marginal.outer]))[:count]
            points = points[np.union1d(rarest, np.linspace(0, len(points) - 1, count).astype(int))]
            sample = weigh(
                marginal, self.proposal, points[:, marginal.outer], np.random.default_rng(0)
            )
            if sample.log_totals.max() - self.log_total > np.log(2 * HEAVIEST_SHARE):
                return True
            return isinstance(marginal, Nested) and marginal.has_other_modes(points)


def _sound_sites(
    density: BatchedDensity, sample: Sample, log_total: float
) -> dict[str, tuple[int, ...]]:
    """The outputs that are finite wherever there is weight. Every latent site must be."""
    weights, sites = np.exp(sample.log_weights - log_total), density.output_owners
    sizes, latent = np.abs(sample.outputs[weights > 1e-16]), np.isin(sites, density.owners)
    # A scale that runs off to the limits of floating point was only cut short there.
    extreme = np.any(((sizes > 1e100) | (sizes < 1e-100) & (sizes > 0))[:, latent], axis=1)
    if weights[weights > 1e-16] @ extreme > 1e-3:
        raise NoReference(IMPROPER)
    unsound = set(sites[~latent & ~np.all(sizes < 1e100, axis=0)])
    return {name: shape for name, shape in density.outputs if name not in unsound}
