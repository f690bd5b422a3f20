"""Draw on, a batch at a time, until an error of a given size would be caught.

The false-alarm rate is shared out. The last look takes most of it, and earlier looks, which can
only end the run with a failure, take a halving series of the rest.
"""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.checks.draws.diagnostics import Diagnosis
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE, Statistics, Tally, compare
from workbench.checks.draws.statistics import estimated, weighted_sums
from workbench.checks.draws.verdict import ReferenceTests
from workbench.exact.posterior import stack, unstack
from workbench.exact.weighted import Sums
from workbench.results import Array, Check, Values, Verdict
from workbench.sampling.sampler import Sampler

LAST_LOOK = 0.8 * FALSE_ALARM_RATE
BATCH_ELEMENTS = 4_000_000
BLOCKS = 1000  # a chain, in each batch; the first batch has one draw in each
NODE_BIAS = 2e-3  # in sds: of a clipped average over draws that sit on quadrature nodes
STUCK_RHAT = 1.1


def early_look(index: int) -> float:
    """The false-alarm rate of the look with this index, from 0."""
    return (FALSE_ALARM_RATE - LAST_LOOK) / 2 ** (index + 1)


def draw_until(
    resolution: float,
    seconds: float,
    tests: ReferenceTests,
    start_sampler: Callable[[], Sampler],
    diagnosis_of: Callable[[Values, Array], Diagnosis],
    first: tuple[Diagnosis, Tally | None, Sequence[Check]],
    own_error: float,
) -> Verdict:
    """`first` is what the fit's own draws showed. `own_error` is that of the reference's draws."""
    deadline = time.perf_counter() + seconds
    own_diagnosis, tally, density = first
    verdict = tests.verdict(*first, early_look(0))
    if verdict.status == "fail":
        return verdict
    tests = copy.copy(tests)
    refined = _Reweighed(tests) if tests.exact.weighted else _Refined(tests, own_error)
    sampler, diagnosis, looks, looked_at = start_sampler(), None, 1, tally.count if tally else 0
    count, divergences, shortfall = 2 * BLOCKS, 0, ""
    while True:
        began = time.perf_counter()
        batch = sampler.draw(count)
        draws, diverging = tests.ordered(batch.values), batch.statistics["diverging"]
        divergences += int(diverging.sum())
        if diagnosis is None or not all(np.isfinite(values).all() for values in draws.values()):
            diagnosis = diagnosis_of(draws, np.zeros_like(diverging))
            if not diagnosis.testable:
                return tests.verdict(diagnosis, None, density)
        if diagnosis.doubts and count <= 8 * BLOCKS:
            checked, diagnosis = diagnosis, None  # longer chains may yet mix
        else:
            checked = diagnosis
        more = _tally_in_blocks(tests.statistics, draws)
        tally = tally + more if tally else more
        tests.statistics = refined.keeping_up_with(tally, deadline)

        reached = _resolution(tests.statistics, tally)
        if reached <= resolution:
            break
        if (floor := refined.floor(tally)) > resolution and reached < 1.25 * floor:
            shortfall = f"The reference's own error hides anything below {100 * floor:.2g}%"
            break
        if (left := deadline - time.perf_counter()) <= 0:
            shortfall = f"The budget of {seconds:g} seconds ran out"
            break
        if tally.count >= 4 * looked_at:
            verdict = tests.verdict(checked, tally, density, early_look(looks))
            looks, looked_at = looks + 1, tally.count
            if verdict.status == "fail":
                return _noted(verdict, tally, divergences)
        chains, width = len(diverging), sum(v[0, 0].size for v in draws.values())
        most = BATCH_ELEMENTS / chains / (len(tally.total) + width)
        needed = tally.count * ((reached / resolution) ** 2 - 1) / chains
        in_time = count * left / (time.perf_counter() - began)
        count = BLOCKS * int(max(min(2 * count, most, needed + BLOCKS, in_time) / BLOCKS, 1))

    doubts = list(checked.doubts)
    if (
        own_diagnosis.figures.get("divergences")
        or own_diagnosis.figures.get("R-hat", 1) > STUCK_RHAT
    ):
        doubts += own_diagnosis.doubts
    if divergences:
        doubts.append(f"{divergences} of the further transitions diverged.")
    if shortfall:
        doubts.append(
            f"{shortfall}, so a variance is resolved to {100 * reached:.3g}% "
            f"rather than the {100 * resolution:g}% asked for."
        )
    verdict = tests.verdict(replace(checked, doubts=doubts), tally, density, LAST_LOOK)
    return _noted(verdict, tally, divergences + own_diagnosis.figures.get("divergences", 0))


def _noted(verdict: Verdict, tally: Tally, divergences: float) -> Verdict:
    figures = {
        "draws": tally.count,
        "R-hat": verdict.diagnostics["R-hat"],
        "least ESS": float(tally.ess.min()),
        "divergences": divergences,
    }
    return replace(verdict, diagnostics=figures)


def _resolution(statistics: Statistics, tally: Tally) -> float:
    return compare(statistics, tally, LAST_LOOK)[1].variance_percent / 100


def _tally_in_blocks(statistics: Statistics, draws: Values) -> Tally:
    """Take the ESS from the means of short blocks, which keep the variance of the average."""
    series = statistics.evaluate(draws)
    chains, count, columns = series.shape
    means = series.reshape(chains, BLOCKS, -1, columns).mean(axis=2)
    blocked = Tally.of(replace(statistics, evaluate=lambda _: means), draws)
    within, between = series.var(axis=(0, 1)), means.var(axis=(0, 1))
    ess = blocked.ess * np.divide(within, between, out=np.ones(columns), where=between > 1e-30)
    return Tally(chains * count, blocked.total * count / BLOCKS, (chains * count) ** 2 / ess)


class _Refined:
    """Expectations that came from the reference's draws, improved with more of those draws."""

    def __init__(self, tests: ReferenceTests, own_error: float) -> None:
        self._exact, self._statistics = tests.exact, tests.statistics
        self._rng, self._count, self._total = np.random.default_rng(2), 0, np.zeros(1)
        ordered = np.sort(stack(self._exact.shapes, tests.reference), axis=0)
        distinct = np.mean(np.diff(ordered, axis=0) > 0, axis=0)
        on_nodes = own_error > 0 and np.any((distinct > 0) & (distinct < 0.5))
        self._bias = np.hypot(2 * own_error, on_nodes * NODE_BIAS * self._statistics.sd)
        self._improvable = self._statistics.error > 1.5 * self._bias + 1e-7

    def keeping_up_with(self, tally: Tally, deadline: float) -> Statistics:
        """Draw until the reference's share of the error is the smaller one."""
        statistics = self._statistics
        lagging = self._improvable & (statistics.error > statistics.sd / np.sqrt(2 * tally.ess))
        wanted = 2 * tally.ess[lagging].max(initial=0)
        while self._count < wanted and time.perf_counter() < deadline:
            count = int(min(BATCH_ELEMENTS / len(tally.total), wanted - self._count + 1000))
            draws = unstack(self._exact.shapes, self._exact.sample(self._rng, count))
            self._total = self._total + statistics.evaluate(draws).sum(axis=0)
            self._count += count
        if not self._count:
            return statistics
        error = np.hypot(self._bias, np.maximum(statistics.sd, 1e-6) / np.sqrt(self._count))
        better = self._improvable & (error < statistics.error)
        return replace(
            statistics,
            exact=np.where(better, self._total / self._count, statistics.exact),
            error=np.where(better, error, statistics.error),
        )

    def floor(self, tally: Tally) -> float:
        """The resolution that endless draws would reach."""
        error = np.where(self._improvable, self._bias, self._statistics.error)
        endless = replace(tally, inflated_count=1e-8 * tally.inflated_count)
        return _resolution(replace(self._statistics, error=error + 1e-12), endless)


class _Reweighed:
    """The expectations of an importance-weighted reference, improved with fresh samples."""

    def __init__(self, tests: ReferenceTests) -> None:
        self._exact, self._statistics = tests.exact, tests.statistics
        self._rng = np.random.default_rng(2)
        self._sums: Sums | None = None

    def keeping_up_with(self, tally: Tally, deadline: float) -> Statistics:
        """Sample until the reference adds little to the error of the least accurate statistics."""
        assert self._exact.weighted
        wanted = self._statistics.sd / np.sqrt(tally.ess.min()) + 1e-7
        while np.any(self._statistics.error > wanted) and time.perf_counter() < deadline:
            more = self._exact.weighted.more(self._rng)
            sums = weighted_sums(self._statistics, self._exact.shapes, more)
            self._sums = self._sums.plus(sums) if self._sums else sums
            self._statistics = estimated(self._statistics, self._sums)
        return self._statistics

    def floor(self, tally: Tally) -> float:
        return 0.0
