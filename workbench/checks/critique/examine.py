"""Run every check on one outcome, in an order that tells causes from their symptoms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.checks.critique import predictions
from workbench.checks.critique.patterns import find_patterns
from workbench.checks.critique.probes import Probe, limit_for, skipped
from workbench.checks.critique.residuals import Input, Outcome, Residuals
from workbench.checks.critique.scatter import find_correlation, find_spread
from workbench.checks.critique.sway import FEW_ROWS, Estimates, find_sway
from workbench.results import Array

OF_NUMBERS = ("calibration", "skew", "tails", "lumps", "spread")
NEEDS = {
    "trend": "There is no numeric input.",
    "groups": "No input puts the rows into groups.",
    "interaction": "There is no pair of inputs to cross.",
    "zeros": "The outcome is not a count.",
    "class probabilities": "The outcome is not a class whose chance differs between rows.",
} | dict.fromkeys(OF_NUMBERS, "A class has no spread or shape beyond its probability.")
CHECKS = (*NEEDS, "correlation", "sway")
NEARLY_ALL = 0.9  # of the residuals' variance
FEWEST_ROWS = 6
SWAMPED = 0.25  # the variance of the other rows' residuals, once wild ones double the noise sd
BARELY = 1.3  # times a limit


def examine(
    outcome: Outcome,
    inputs: Sequence[Input],
    estimates: Estimates,
    sampled: Array,
    rows: int,
    columns: int,
) -> list[Probe]:
    """Only the `sampled` rows are a fair share of the table's `rows`; the rest are its oddest.

    `columns` counts the outcomes that share the false alarms.
    """
    if sampled.sum() < FEWEST_ROWS:
        return skipped(CHECKS, f"The checks need {FEWEST_ROWS} rows.")
    residuals = Residuals.of(outcome)
    sway, swaying = find_sway(outcome, residuals, inputs, estimates, rows, columns)
    kept = sampled.copy()
    if len(swaying) <= FEW_ROWS:
        kept[swaying] = False
    order = np.flatnonzero(kept)
    if dates := [each.values for each in inputs if each.kind == "date"]:
        order = order[np.argsort(dates[0][order], kind="stable")]  # neighbours in time
    if dates or not kept.all():
        outcome = outcome.take(order)
        residuals = Residuals.of(outcome)
    inputs = [each.take(order) for each in inputs if np.ptp(each.values[order])]

    probes, left = _of_means(outcome, residuals, inputs, columns)
    if outcome.kind != "class":
        probes += _of_numbers(outcome, residuals, left, inputs, columns)
    if sway.found:
        # Wild rows tilt a line and widen the noise, so that the other rows seem to misfit.
        swamped = len(swaying) <= FEW_ROWS and np.mean(residuals.drawn**2) < SWAMPED
        probes = [p.explained_by(sway) if swamped or _is_passive(p) else p for p in probes]
    for each in probes:
        if each.found and (each.check == "skew" or each.facts.get("narrow")) and _is_a_tail(sway):
            sway = sway.explained_by(each)
    probes.append(sway)
    ran = {each.check for each in probes}
    return probes + [Probe(check, note=why) for check, why in NEEDS.items() if check not in ran]


def _of_means(
    outcome: Outcome, residuals: Residuals, inputs: Sequence[Input], columns: int
) -> tuple[list[Probe], Residuals]:
    """A missed curve and correlated noise look alike along an input that is in order. Correlation
    that outlasts the curve is taken for the cause of both, unless the curve is nearly all."""
    patterns, left = find_patterns(outcome, residuals, inputs, columns)
    serial = find_correlation(outcome, residuals, left, inputs, columns)
    drifting = [each.name for probe in serial if probe.found for each in probe.facts["drifting"]]
    if drifting and 0 < max(each.facts["share"] * each.found for each in patterns) < NEARLY_ALL:
        patterns, left = find_patterns(outcome, residuals, inputs, columns, drifting)
        serial = find_correlation(outcome, residuals, left, inputs, columns)
    return patterns + serial, left


def _of_numbers(
    outcome: Outcome, before: Residuals, after: Residuals, inputs: Sequence[Input], columns: int
) -> list[Probe]:
    limit, left_out = limit_for(columns, sides=2), predictions.leave_one_out(outcome)
    calibration = predictions.check_calibration(outcome, left_out, before, after, limit)
    spread, even = find_spread(outcome, after, inputs, columns)
    others = [*spread, *predictions.check_shape(outcome, left_out, even, limit)]
    causes = []
    if outcome.kind == "count":
        zeros = predictions.check_zeros(outcome, calibration, limit_for(columns))
        if zeros.found and after is not before:
            zeros = replace(zeros, harm=0.0)  # a missed pattern moves the zeros too
        calibration = calibration.explained_by(zeros) if zeros.found else calibration
        causes = [zeros, calibration]
    # Counts of the wrong variance also have the wrong shape, and more so where they are large.
    if cause := next((each for each in causes if each.found), None):
        others = [each.explained_by(cause) for each in others]
    return [*(causes or [calibration]), *others]


def _is_passive(probe: Probe) -> bool:
    return probe.facts.get("mostly_straight") or probe.facts.get("narrow") is False


def _is_a_tail(probe: Probe) -> bool:
    """Whether rows that sway are just the largest of residuals that are all too large."""
    is_many = len(probe.facts.get("rows", ())) > FEW_ROWS
    return probe.check == "sway" and (is_many or probe.statistic < BARELY * probe.limit)


def with_priors(probes: Sequence[Probe], priors: Sequence[Probe]) -> list[Probe]:
    """A prior that holds a parameter back leaves that parameter's pattern in the residuals."""
    cause = next((each for each in priors if each.found), None)

    def is_symptom(probe: Probe) -> bool:
        return _is_passive(probe) or _is_a_tail(probe) or probe.check in ("groups", "calibration")

    return [each.explained_by(cause) if cause and is_symptom(each) else each for each in probes]
