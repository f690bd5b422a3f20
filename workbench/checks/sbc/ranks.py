"""Rank a true value among posterior draws, and test many such ranks for uniformity.

Talts et al. (2018) give the method, and Säilynoja et al. (2022) the simultaneous bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special, stats

from workbench.checks.draws.diagnostics import effective_size
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE
from workbench.results import Array, Check, Resolution

THINNED = 99  # draws, so that a rank is one of 0..99
CUTS = np.arange(5, THINNED, 5)  # the band bounds how many ranks lie below each of these
LEVELS = CUTS / (THINNED + 1)
VIEWS = ("rank", "coverage")
SLOWEST = 3  # series whose ESS is computed
TIE = 1e-13  # two programs round a constant differently
POWER = 0.9


def smallest_ess(series: Array) -> float:
    """The ESS of the slowest column of (chain, draw, column), in its location or its spread."""
    pooled = stats.rankdata(series.reshape(-1, series.shape[-1]), axis=0)
    centred = pooled - pooled.mean(axis=0)
    folded = np.abs(centred) - np.abs(centred).mean(axis=0)
    both = np.hstack([centred, folded]).reshape(*series.shape[:2], -1)
    squares = np.sum(both**2, axis=(0, 1))
    moving = squares > 0.1
    if not moving.any():
        return 0.0
    both = both[..., moving]
    likeness = np.sum(both[:, 1:] * both[:, :-1], axis=(0, 1)) / squares[moving]
    return float(effective_size(both[..., np.argsort(likeness)[-SLOWEST:]]).min())


def rank_among(truth: Array, series: Array, rng: np.random.Generator) -> Array:
    """Count the evenly thinned draws below the truth, in each column. Ties fall at random."""
    pooled = series.reshape(-1, series.shape[-1])
    thinned = pooled[np.linspace(0, len(pooled) - 1, THINNED).astype(int)]
    tied = np.isclose(thinned, truth, rtol=TIE, atol=0)
    return np.asarray(((thinned < truth) & ~tied).sum(axis=0) + rng.integers(tied.sum(axis=0) + 1))


def viewed(ranks: Array, view: str) -> Array:
    """The ranks as they are, or renumbered from the middle outwards, which shows a wrong spread."""
    return ranks if view == "rank" else np.abs(2 * ranks - THINNED) - (2 * ranks < THINNED)


def _below(view: str) -> Array:
    """Which of the ranks count towards each level, as (level, rank)."""
    return np.asarray(viewed(np.arange(THINNED + 1), view) < CUTS[:, None])


@dataclass(frozen=True)
class Band:
    """The fewest and the most of `simulations` uniform ranks that may lie below each cut."""

    simulations: int
    lower: Array
    upper: Array

    @classmethod
    def of(cls, simulations: int, quantities: int, rate: float = FALSE_ALARM_RATE) -> Self:
        """The narrowest band that some curve of some quantity leaves with at most this chance."""

        def at(z: float) -> Any:
            lower = stats.binom.ppf(special.ndtr(-z), simulations, LEVELS).astype(int)
            return cls(simulations, lower, simulations - lower[::-1])

        allowed = rate / (quantities * len(VIEWS))
        return at(_smallest(lambda z: at(z).escape_chance() <= allowed, 8.0))

    def escape_chance(self) -> float:
        """Exact: the counts between cuts are Poisson, given that they sum to `simulations`."""
        total = self.simulations
        chances, low, high = np.ones(1), 0, 0
        for lower, upper in zip([*self.lower, total], [*self.upper, total], strict=True):
            steps = np.arange(lower - high, upper - low + 1)
            chances = np.convolve(stats.poisson.pmf(steps, total * LEVELS[0]), chances, "valid")
            low, high = lower, upper
        return float(1 - chances[0] / stats.poisson.pmf(total, total))

    def compare(self, ranks: Array, names: Sequence[str]) -> list[Check]:
        """Judge each column of (simulation, quantity) at its worst cut.

        A failed fit has NaN. It is given whichever rank suits the band best, so that it can never
        raise a false alarm.
        """
        unknown = np.isnan(ranks).sum(axis=0)
        histogram = np.array([np.sum(ranks == rank, axis=0) for rank in range(THINNED + 1)])
        expected = self.simulations * LEVELS[:, None]
        error = np.sqrt(expected * (1 - LEVELS[:, None]))
        checks = []
        for view in VIEWS:
            known = _below(view) @ histogram
            counts = np.clip(np.round(expected), known, known + unknown)
            inside = (counts >= self.lower[:, None]) & (counts <= self.upper[:, None])
            z = (counts - expected) / error
            for column, name in enumerate(names):
                cut = np.lexsort([np.abs(z[:, column]), ~inside[:, column]])[-1]
                shares = np.array([expected[cut, 0], counts[cut, column], error[cut, 0]])
                exact, sampled, mcse = (shares / self.simulations).tolist()
                passed = bool(inside[cut, column])
                checks.append(
                    Check(view, name, exact, sampled, mcse, float(z[cut, column]), passed)
                )
        return checks

    def resolution(self) -> Resolution:
        """What would leave the band nine times in ten, were it in every fit of a Gaussian."""
        truths = special.ndtri((np.arange(1000) + 0.5) / 1000)
        ranks = np.arange(THINNED + 1)[:, None]

        def caught(shift: float, variance: float) -> bool:
            beneath = special.ndtr((truths - shift) / np.sqrt(variance))
            chances = stats.binom.pmf(ranks, THINNED, beneath).mean(axis=1)
            shares = np.minimum([_below(view) @ chances for view in VIEWS], 1)
            power = stats.binom.cdf(self.lower - 1, self.simulations, shares)
            power += stats.binom.sf(self.upper, self.simulations, shares)
            return bool(power.max() >= POWER)

        wider = np.expm1(_smallest(lambda log: caught(0, np.exp(log)), 8.0))
        narrower = -np.expm1(-_smallest(lambda log: caught(0, np.exp(-log)), 8.0))
        shift = _smallest(lambda shift: caught(shift, 1), 8.0)
        return Resolution(shift, 100 * float(max(wider, narrower)))


def _smallest(enough: Callable[[float], bool], high: float) -> float:
    """Bisect for the point at which `enough` turns true, and return one on its true side."""
    low = 0.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
