"""Fit a proposal to its own weighted draws, then draw afresh and judge the weights."""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.checks.reference.weighted.marginals import Marginal, Nested
from workbench.checks.reference.weighted.peaks import Peak
from workbench.checks.reference.weighted.proposal import EM_STEPS, Mixture, Proposal
from workbench.checks.reference.weighted.warp import Warp
from workbench.checks.reference.work import NUMPY_STEP, OverBudget
from workbench.exact.weighted import effective_size
from workbench.results import Array, NoReference

MOST_ROUNDS = 8
MOST_PARTS = 8
ROUND_SECONDS = 0.15
GOOD_SHARE = 0.55  # of the draws that is effective, at which adapting stops
MOST_EFFECTIVE = 20_000  # past this, the reference's error adds under a tenth to a default fit's
FEWEST_EFFECTIVE = 500
TRADE_OFF = 7000  # effective draws times seconds
MOST_ELEMENTS = 12_000_000
HEAVIEST_SHARE = 0.01  # of the total weight, in one cluster
LARGEST_K = 0.6
ATTEMPTS = 3


class Sample(NamedTuple):
    """Clusters of draws, and the outer points at which they were made."""

    points: Array
    log_proposal: Array
    outputs: Array
    log_weights: Array  # (cluster, draw)
    settled: Array

    @property
    def log_totals(self) -> Array:
        return np.asarray(np.logaddexp.reduce(self.log_weights, axis=1))

    @property
    def shares(self) -> Array:
        """Each cluster's share of the weight."""
        return np.asarray(np.nan_to_num(special.softmax(self.log_totals)))

    @property
    def effective(self) -> float:
        return effective_size(self.shares)


def weigh(
    marginal: Marginal, proposal: Proposal, points: Array, rng: np.random.Generator
) -> Sample:
    marginal.density.work.spend(len(points) * (1e-6 + _seconds_each(proposal.mixture)))
    log_proposal = proposal.log_density(points)
    outputs, log_weights, settled = marginal.draw(points, rng)
    log_weights = log_weights - log_proposal[:, None] - np.log(marginal.draws_each)
    return Sample(points, log_proposal, outputs, log_weights, settled)


def sample_well(
    marginal: Marginal, peaks: list[Peak], rng: np.random.Generator
) -> tuple[Proposal, Sample]:
    """Return a proposal and a sample of it whose weights can be trusted, or raise NoReference."""
    work, adapter = marginal.density.work, _Adapter(marginal, peaks, rng)
    adapter.adapt()
    width = marginal.draws_each * len(marginal.density.output_owners)
    complaint: NoReference = OverBudget()
    for _ in range(ATTEMPTS):
        share, seconds, proposal = max(adapter.share, 1e-6), adapter.seconds, adapter.proposal
        wanted = np.clip(np.sqrt(TRADE_OFF * share / seconds), 2 * FEWEST_EFFECTIVE, MOST_EFFECTIVE)
        count = int(min(wanted / share, 0.85 * work.left / seconds, MOST_ELEMENTS / width, 200_000))
        if count * share < FEWEST_EFFECTIVE:
            break
        sample = adapter.draw(count)
        if not (fault := _fault_of(sample)):
            return proposal, sample
        complaint = NoReference(fault)
        adapter.refit()
    if adapter.share < 0.05:
        raise NoReference(
            f"The importance weights are too uneven: {adapter.share:.1%} are effective."
        )
    raise complaint


class _Adapter:
    """The present proposal, with the share of its draws that is effective and the cost of one."""

    def __init__(self, marginal: Marginal, peaks: list[Peak], rng: np.random.Generator) -> None:
        self._marginal, self._rng, self._size = marginal, rng, len(peaks[0].centre)
        masses = special.softmax([peak.log_mass for peak in peaks])
        centres, roots = (np.array([peak[part] for peak in peaks]) for part in (0, 1))
        self._warp = None
        if isinstance(marginal, Nested) and len(peaks) == 1 and self._size:
            self._warp = Warp.along(marginal.laplace.rough_heights, centres[0], roots[0])
            centres, roots = 0 * centres, roots / np.linalg.norm(roots, axis=-1, keepdims=True)
        self._fit = self._modes = Mixture.at(masses, centres, roots)
        self._seen: list[tuple[Array, Array]] = []
        self.share, self.seconds = 0.0, 0.0

    @property
    def proposal(self) -> Proposal:
        return Proposal(self._fit.defended(self._modes), self._warp)

    def adapt(self) -> None:
        work = self._marginal.density.work
        stop, shares = work.spent + work.left / 4, [0.0, 0.0]
        self.draw(32)
        for round_ in range(MOST_ROUNDS):
            fewest, most = 100 + 20 * self._size, 2000 + 10 * self._size**2
            self.draw(count := int(np.clip(ROUND_SECONDS / self.seconds, fewest, most)))
            stalled = round_ > 2 and self.share > 0.05 and self.share < 1.1 * min(shares[-2:])
            if (
                not self._size
                or ((round_ or count == fewest) and self.share > GOOD_SHARE)
                or stalled
            ):
                return
            shares.append(self.share)
            self.refit()
            if work.spent > stop:
                return

    def draw(self, count: int) -> Sample:
        work, proposal = self._marginal.density.work, self.proposal
        began = work.spent
        sample = weigh(self._marginal, proposal, proposal.draw(self._rng, count), self._rng)
        self.share, self.seconds = sample.effective / count, (work.spent - began) / count
        scores = self._warp.scores(sample.points)[0] if self._warp else sample.points
        self._seen.append(
            (scores, _tempered(sample.log_totals, min(count / 10, 20 + 3 * self._size)))
        )
        return sample

    def refit(self) -> None:
        """To the latest few samples, each counted by its effective size."""
        points, weights = map(np.concatenate, zip(*self._seen[-3:], strict=True))
        if not (self._size and weights.any()):
            return
        # Thin out the light points, and leave their weight to those that stay.
        floor = max(weights.sum() / (2000 + 5 * self._size**2), 0.05)
        kept = weights > floor * self._rng.random(len(weights))
        points, weights = points[kept], np.maximum(weights[kept], floor)
        supported = int(weights.sum() / (60 + 2 * self._size**2))
        if (more := min(supported, MOST_PARTS) - len(self._fit.shares)) > 0:
            places = self._rng.choice(len(points), min(more, 3), p=weights / weights.sum())
            self._fit = self._fit.with_parts_at(points[places])
        self._marginal.density.work.spend(3 * EM_STEPS * len(points) * _seconds_each(self._fit))
        self._fit = self._fit.refitted(points, weights)


def _seconds_each(mixture: Mixture) -> float:
    return NUMPY_STEP * (mixture.centres.size + 15 * len(mixture.shares))


def _tempered(log_weights: Array, least: float) -> Array:
    """Weights flattened until `least` of them are effective, and scaled to sum to that number."""
    for power in 0.7 ** np.arange(60):
        weights = np.nan_to_num(special.softmax(power * log_weights))
        if (effective := effective_size(weights)) >= least:
            break
    return np.asarray(weights * effective)


def _fault_of(sample: Sample) -> str:
    """Why these weights cannot be trusted, if they cannot."""
    shares, effective = sample.shares, sample.effective
    if effective < FEWEST_EFFECTIVE:
        return f"Only {effective:.0f} of {len(shares):,} importance weights are effective."
    if shares.max() > HEAVIEST_SHARE:
        return f"One importance weight is {shares.max():.1%} of the total."
    # Where no weight stands far above the rest, a tail fitted to the largest few means nothing.
    if shares.max() * effective > 10 and (k := _pareto_k(sample.log_totals)) > LARGEST_K:
        return f"The importance weights have too heavy a tail: Pareto k is {k:.2f}."
    core = np.quantile(sample.log_proposal, 0.01, weights=shares, method="inverted_cdf")
    if np.mean(~sample.settled[sample.log_proposal >= core]) > 0.005:
        return "The effects' mode could not be found at some likely values of the scales."
    return ""


def _pareto_k(log_weights: Array) -> float:
    from arviz_stats.base import array_stats

    finite = log_weights[np.isfinite(log_weights)]
    return float(array_stats.psislw(-finite)[1])
