"""Rows that the other rows would not have predicted, and that move an estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.checks.critique.probes import Probe, limit_for, pull
from workbench.checks.critique.residuals import Input, Outcome, Residuals, normal_score
from workbench.checks.critique.scores import orthonormal, score, standard
from workbench.results import Array, Evidence

SMALLEST_PULL = 0.5  # posterior sds
ORDINARY_ROWS = 2500  # in a longer table an sd is too small to matter, so the pull must grow
MOST_ROWS = 20
FEW_ROWS = 3  # more than this are a tail, and not slips
FAR = 2.0  # times the width of an input's central 90%


class Estimates(NamedTuple):
    """What a fit reports, as (draw, estimate). None of them is constant."""

    names: list[str]
    draws: Array


def find_sway(
    outcome: Outcome,
    residuals: Residuals,
    inputs: Sequence[Input],
    estimates: Estimates,
    rows: int,
    columns: int,
) -> tuple[Probe, Array]:
    """Also return the rows that were found. `rows` counts those of the whole table."""
    surprise, limit = _surprise(outcome, residuals), limit_for(rows * columns, sides=2)
    marks, odd_input = np.abs(surprise), dict[int, str]()
    for each in (each for each in inputs if each.kind != "category"):
        far, disagreement = _far_along(each, residuals)
        marks[far] = np.maximum(marks[far], disagreement)
        odd_input |= dict.fromkeys(far.tolist(), each.name)
    worst = np.argsort(marks)[::-1][: np.clip(np.sum(marks > limit), 1, MOST_ROWS)]
    pulls = np.abs([pull(estimates.draws, outcome.log_density[:, row]) for row in worst])
    sizes, smallest = pulls.max(axis=1), SMALLEST_PULL * np.sqrt(max(1, rows / ORDINARY_ROWS))
    order = np.argsort(sizes)[::-1]
    swaying = worst[order[sizes[order] >= smallest]]
    facts = {
        "rows": outcome.positions[swaying].tolist(),
        "estimate": estimates.names[pulls[order[0]].argmax()],
        "odd_input": odd_input.get(worst[order[0]], ""),
    }
    labels, marked = ("row", f"residual of {outcome.name}"), np.isin(np.arange(len(marks)), swaying)
    evidence = Evidence("rows", outcome.positions, surprise, labels, sets=marked)
    probe = Probe("sway", (), marks.max(), limit, sizes.max(), smallest, 0.0, facts, evidence)
    return probe, swaying if probe.found else swaying[:0]


def _surprise(outcome: Outcome, residuals: Residuals) -> Array:
    """A row draws the fit towards itself, so its residual is divided by the sd that is left to it.

    A count or a censored value is taken at the least surprising end of its interval.
    """
    nearest = np.clip(0, normal_score(outcome.lower), normal_score(outcome.upper)).mean(axis=0)
    absorbed = residuals.expected.var(axis=0, ddof=1)
    error = 3 * np.sqrt(2 / len(residuals.expected)) * np.minimum(absorbed, 1)  # Monte Carlo
    return np.asarray(nearest / np.sqrt(np.maximum(1 - absorbed, error)))


def _far_along(each: Input, residuals: Residuals) -> tuple[Array, float]:
    """A row with a wild input can tilt a line until it fits. Then the other rows show the trend."""
    low, middle, high = np.quantile(each.values, [0.05, 0.5, 0.95])
    is_far = np.abs(each.values - middle) > FAR * (high - low)
    if low == high or not 0 < is_far.sum() <= FEW_ROWS:
        return np.array([], int), 0.0
    variance = residuals.variance[~is_far]
    line = orthonormal(standard(each.values[~is_far])[:, None], variance)
    return np.flatnonzero(is_far), score(residuals.expected[:, ~is_far], variance, line).statistic
