"""Compare averages over draws with their exact values, in units of Monte Carlo error.

Each statistic's variance and skewness come from the reference; only its ESS comes from the draws.
A Bonferroni bound holds the false-alarm rate of the whole family.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import special

from workbench.checks.draws.diagnostics import BLOCK_ELEMENTS, column_blocks, effective_size
from workbench.results import Array, Check, Resolution, Values

FALSE_ALARM_RATE = 1e-3
POWER_Z = 1.645  # 95% power, so that 90% holds although the ESS is itself an estimate
HEAVY_SKEW = 8.0  # a squared Gaussian has 2.8
CLIPPED_SHARE = 0.005
ROUNDING = 1e-9
HELD_ELEMENTS = 40_000_000  # values of statistics in memory at once


@dataclass(frozen=True)
class Statistics:
    """Functions of a draw, one a column, and what the reference says about each.

    evaluate:  sites as (..., *shape) -> (..., columns)
    exact:     the expectation, known to within `error` (one standard error)
    extreme:   how far it strays from its expectation, on rare occasions
    counted:   whether it is judged as a count of events, by binomial tails
    gain:      how fast it moves with the error that `resolution` speaks of
    shown:     offset and factor, as (2, columns), that put it in the user's units
    """

    evaluate: Callable[[Values], Array]
    checks: Array
    quantities: Array
    exact: Array
    error: Array
    sd: Array
    skew: Array
    extreme: Array
    counted: Array
    gain: Array
    shown: Array

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = (
            np.concatenate([getattr(part, entry.name) for part in parts], axis=-1)
            for entry in fields(cls)[1:]
        )
        return cls(lambda values: np.concatenate([p.evaluate(values) for p in parts], -1), *columns)


@dataclass(frozen=True)
class Tally:
    """Running totals over batches of draws. Batches add, so memory stays bounded."""

    count: int
    total: Array
    inflated_count: Array  # the sum of count² / ESS

    @classmethod
    def of(cls, statistics: Statistics, draws: Values) -> Self:
        totals, sizes = [], []
        for series in _in_column_blocks(statistics, draws):
            count = series.shape[0] * series.shape[1]
            totals.append(series.sum(axis=(0, 1)))
            sizes.append(effective_size(series))
        ess = np.concatenate(sizes)
        # A chain that seldom reached a tail tells little about how long it stays there.
        tails, variances = statistics.checks == "tail", statistics.checks == "variance"
        ess[tails] = np.minimum(ess[tails], np.tile(ess[variances], 2))
        return cls(count, np.concatenate(totals), count**2 / ess)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            self.total + other.total,
            self.inflated_count + other.inflated_count,
        )

    @property
    def ess(self) -> Array:
        return self.count**2 / self.inflated_count


def _in_column_blocks(statistics: Statistics, draws: Values) -> Iterator[Array]:
    """Yield the statistics as (chain, draw, column). An ESS needs the whole of its column, so a
    long run is evaluated again for each block, a stretch of draws at a time."""
    chains, length = next(iter(draws.values())).shape[:2]
    columns = len(statistics.exact)
    blocks = column_blocks(chains * length, columns, HELD_ELEMENTS)
    if len(blocks) == 1:
        yield statistics.evaluate(draws)
        return
    step = max(BLOCK_ELEMENTS // (chains * columns), 1)
    for block in blocks:
        series = np.empty((chains, length, len(statistics.exact[block])))
        for start in range(0, length, step):
            stretch = {name: values[:, start : start + step] for name, values in draws.items()}
            series[:, start : start + step] = statistics.evaluate(stretch)[..., block]
        yield series


def describe(
    check: str,
    quantities: Sequence[str],
    evaluate: Callable[[Values], Array],
    exact: Array,
    reference: Values,
    *,
    error: float | Array = 0.0,
    shown: tuple[float | Array, float | Array] = (0.0, 1.0),
    probability: bool = False,
    within_seen: bool = False,
) -> Statistics:
    """Measure statistics on independent draws from the reference.

    Where `exact` is NaN, those draws supply it. So they do for a statistic whose tail is too heavy
    for its average to settle, once it has been clipped. With `within_seen`, the reference knows
    nothing beyond the range of those draws, so every statistic is held to that range.
    """
    values = evaluate(reference)
    sd, skew, kurtosis = _shape_of(values)
    heavy = (np.abs(skew) > HEAVY_SKEW) | (kurtosis > 3 * HEAVY_SKEW**2)
    if check == "principal variance":  # most of a narrow axis's may lie in rare, unseen settings
        heavy |= exact - values.mean(axis=0) > 2 * sd / np.sqrt(len(values))
    two_valued = np.all((values == 0) | (values == 1), axis=0)
    counted = probability & (heavy | two_valued | (sd < ROUNDING))
    clipped = heavy & ~counted
    low, high = np.full((2, len(sd)), [[-np.inf], [np.inf]])
    if within_seen and not probability:
        low, high = values.min(axis=0), values.max(axis=0)
    gain = np.ones(len(sd))
    if clipped.any():
        low[clipped], high[clipped] = np.quantile(
            values[:, clipped], [CLIPPED_SHARE, 1 - CLIPPED_SHARE], axis=0
        )
        inside = (values > low) & (values < high)
        gain = np.where(clipped, np.mean(inside * (values if check == "variance" else 1), 0), 1)
        values = np.clip(values, low, high)
        sd, skew, _ = _shape_of(values)
    estimated = clipped | np.isnan(exact)
    exact = np.where(estimated, values.mean(axis=0), exact)
    error = np.hypot(error, np.where(estimated, sd / np.sqrt(len(values)), 0))
    return Statistics(
        (lambda draws: np.clip(evaluate(draws), low, high)) if np.isfinite(low).any() else evaluate,
        np.full(len(sd), check),
        np.array(
            [q + " (clipped)" * bool(c) for q, c in zip(quantities, clipped, strict=True)], str
        ),
        exact,
        np.hypot(error, ROUNDING * np.maximum(np.abs(exact), 1)),
        np.where(counted, np.sqrt(np.abs(exact * (1 - exact))), sd),
        skew,
        np.where(clipped, np.maximum(high - exact, exact - low), 5 * sd),
        counted,
        gain,
        np.array([np.broadcast_to(part, len(sd)) for part in shown]),
    )


def _shape_of(values: Array) -> tuple[Array, Array, Array]:
    centred = values - values.mean(axis=0)
    squares = centred * centred
    variance = squares.mean(axis=0)
    safe = np.where(variance > 1e-24, variance, np.inf)
    third, fourth = (np.einsum("ij,ij->j", squares, x) / len(values) for x in (centred, squares))
    return np.sqrt(variance), third / safe**1.5, fourth / safe**2


def critical_z(statistics: Statistics, false_alarm_rate: float = FALSE_ALARM_RATE) -> float:
    return float(-special.ndtri(false_alarm_rate / (2 * len(statistics.exact))))


def compare(
    statistics: Statistics, tally: Tally, false_alarm_rate: float = FALSE_ALARM_RATE
) -> tuple[list[Check], Resolution]:
    """Judge every statistic, and say how small an error the judgement would have caught."""
    ess, sampled = tally.ess, tally.total / tally.count
    sampling_error = statistics.sd / np.sqrt(ess)
    mcse = np.hypot(sampling_error, statistics.error)
    skew = statistics.skew / np.sqrt(ess) * (sampling_error / mcse) ** 3
    # A reference that saw too little of a long tail has too small an average and too small an sd.
    own_share = np.minimum(statistics.error / np.maximum(statistics.sd, ROUNDING), 0.1)
    skew += 2 * statistics.skew * own_share * (statistics.error / mcse) ** 3
    z = _normal_score((sampled - statistics.exact) / mcse, skew)
    counted = statistics.counted
    z[counted] = _binomial_score(
        sampled[counted], statistics.exact[counted], ess[counted], statistics.error[counted]
    )
    limit = critical_z(statistics, false_alarm_rate)

    offset, factor = statistics.shown
    columns = (offset + factor * statistics.exact, offset + factor * sampled, factor * mcse, z)
    rows = zip(statistics.checks, statistics.quantities, *columns, np.abs(z) <= limit, strict=True)
    checks = [Check(*(entry.item() for entry in row)) for row in rows]

    # A skewed average needs to stray further on its long side before it is rejected.
    reach = mcse * (limit + np.abs(skew) * (limit**2 - 1) / 6 + POWER_Z)
    means, variances = statistics.checks == "mean", statistics.checks == "variance"
    # Draws that are too wide are also noisier, in proportion.
    variance_gain = np.maximum(statistics.gain - POWER_Z * sampling_error, 1e-12)
    return checks, Resolution(
        float(np.max(reach[means] / statistics.gain[means])),
        100 * float(np.max(reach[variances] / variance_gain[variances])),
    )


def _normal_score(z: Array, skew: Array) -> Array:
    """Remove an average's skewness, by the Wilson-Hilferty cube root of a gamma variable."""
    skew = np.where(np.abs(skew) < 1e-6, 1e-6, skew)
    return np.asarray(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)


def _binomial_score(share: Array, chance: Array, ess: Array, error: Array) -> Array:
    """The normal score of a binomial tail, with fewer trials where `chance` is itself uncertain."""
    chance, share = np.clip(chance, 1e-9, 1 - 1e-9), np.clip(share, 0, 1)
    trials = 1 / (1 / ess + error**2 / np.maximum(chance * (1 - chance), error))
    excess = share > chance
    events = trials * np.where(excess, share, 1 - share)
    tail = special.betainc(events, trials - events + 1, np.where(excess, chance, 1 - chance))
    return np.asarray(np.where(excess, -1, 1) * special.ndtri(np.clip(tail, 1e-300, 0.5)))
