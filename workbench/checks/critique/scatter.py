"""How the residuals scatter: with an input, and with their neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.checks.critique.patterns import PREDICTION, evidence_along, has_predictions
from workbench.checks.critique.probes import FROM_A_PATTERN, Probe, limit_for, skipped
from workbench.checks.critique.residuals import Input, Outcome, Residuals
from workbench.checks.critique.scores import by_level, cosines, orthonormal, score
from workbench.results import Array

ROWS = "the rows"
SMALLEST_RATIO = 1.3  # of sds
SMALLEST_CORRELATION = 0.1
SPREAD_WAVES = 3
PARTS = 4  # of the rows, in order of an input, whose spreads are compared
FEWEST_A_LEVEL = 5  # rows
FEWEST_PAIRS = 10
MOST_BLOCKS = 4  # of one class, in rows that are sorted by class
SD_OF_ABSOLUTE = np.sqrt(np.pi / 2 - 1)  # that of |z|, over its mean
INPUT_FIRST = 0.8  # the share of the prediction's statistic at which an input is named instead


def find_spread(
    outcome: Outcome, residuals: Residuals, inputs: Sequence[Input], columns: int
) -> tuple[list[Probe], Array]:
    """Only the clearest change is a finding. Also return the drawn residuals without it."""
    drawn = residuals.drawn
    sizes = np.abs(drawn)
    sizes /= sizes.mean(axis=1, keepdims=True)
    along = [each for each in inputs if FEWEST_A_LEVEL * len(each.levels) <= len(outcome.y)]
    along += [Input(PREDICTION, outcome.mean)] * has_predictions(outcome)
    limit = limit_for(len(along) * columns)
    probes = [probe for each in along if (probe := _spread(each, sizes, limit))]
    if not probes:
        return skipped(["spread"], "There is no input along which it could change."), drawn
    if not (found := [each for each in probes if each.found]):
        return probes, drawn

    grows = any(each.about == (PREDICTION,) and each.facts["grows"] for each in found)
    best = max(found, key=lambda p: p.statistic * (INPUT_FIRST if p.about == (PREDICTION,) else 1))
    evidence = evidence_along(best.facts["along"], drawn.mean(axis=0), outcome)
    facts = {**best.facts, "grows": grows}
    cause = replace(best, facts=facts, evidence=evidence._replace(kind="spreads"))
    even = drawn / np.maximum(1 + SD_OF_ABSOLUTE * best.facts["shift"], 0.25)
    return [cause if each is best else each.explained_by(cause) for each in probes], even


def _spread(along: Input, sizes: Array, limit: float) -> Probe | None:
    """`sizes` are the residuals' absolute values, over their mean."""
    ones = np.ones(sizes.shape[1])
    if along.kind == "category":
        basis, parts = by_level(along.values, ones), along.values
    else:
        basis = orthonormal(cosines(along.values, SPREAD_WAVES), ones)
        along = along._replace(values=np.atleast_2d(along.values).mean(axis=0))
        parts = _parts(along.values)
    counts = np.bincount(parts)
    if np.sum(enough := counts >= FEWEST_A_LEVEL) < 2:
        return None
    test = score((sizes - 1) / SD_OF_ABSOLUTE, ones, basis)
    spreads = np.bincount(parts, sizes.mean(axis=0)) / np.where(enough, counts, np.nan)
    wide, narrow = int(np.nanargmax(spreads)), int(np.nanargmin(spreads))
    ratio, change = spreads[wide] / spreads[narrow], SD_OF_ABSOLUTE * test.size
    # The extremes of many levels differ by chance, so the fitted change must be large too.
    size, harm = min(ratio, np.exp(2.5 * change)), 2 * change**2
    ends = [
        along.levels[at] if along.levels else _span(along, parts == at) for at in (wide, narrow)
    ]
    facts = {"along": along, "ratio": ratio, "ends": ends, "grows": wide > narrow}
    facts["shift"] = test.shift
    return Probe("spread", (along.name,), test.statistic, limit, size, SMALLEST_RATIO, harm, facts)


def _parts(values: Array) -> Array:
    """Runs of about equal size, which keep tied values together."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= PARTS:
        return codes
    return np.searchsorted(np.quantile(values, np.arange(1, PARTS) / PARTS), values)


def _span(along: Input, rows: Array) -> tuple[float, float]:
    return along.values[rows].min(), along.values[rows].max()


def find_correlation(
    outcome: Outcome, before: Residuals, after: Residuals, inputs: Sequence[Input], columns: int
) -> list[Probe]:
    """Between neighbours, along the rows and along each date.

    A missed curve also makes neighbours alike, so a finding must remain `after` such patterns.
    """
    if outcome.why_unordered:
        return skipped(["correlation"], outcome.why_unordered)
    rows = Input(ROWS, outcome.positions)
    orders = [rows, *(each for each in inputs if each.kind == "date")]
    limit, probes = limit_for(len(orders) * columns, sides=2), []
    for each in orders:
        order = np.argsort(each.values, kind="stable")
        pairs = np.stack([order[:-1], order[1:]])
        if each is rows:
            pairs = pairs[:, np.diff(rows.values[order]) <= 3]  # a long table is read in runs
        if pairs.shape[1] < FEWEST_PAIRS:
            probes += skipped(["correlation"], "There are too few neighbouring rows.")
        elif each is rows and _is_sorted_by_outcome(outcome, inputs, order):
            probes += skipped(["correlation"], "The rows are sorted by the outcome.")
        else:
            probe = _correlation(each.name, before, pairs, limit)
            alike = probe.facts["correlation"] > 0
            if probe.found and after is not before:
                again = _correlation(each.name, after, pairs, limit)
                remains = again.found and alike == (again.facts["correlation"] > 0)
                probe = again if remains else replace(probe, note=FROM_A_PATTERN)
            evidence = evidence_along(each, after.typical, outcome)._replace(kind="series")
            drifting = [own for own in inputs if alike and _drifts(own, pairs)]
            facts = {**probe.facts, "drifting": drifting}
            probes.append(replace(probe, facts=facts, evidence=evidence))
    if found := [each for each in probes if each.found]:
        best = max(reversed(found), key=lambda each: each.size)
        probes = [each if each is best else each.explained_by(best) for each in probes]
    return probes


def _correlation(name: str, residuals: Residuals, pairs: Array, limit: float) -> Probe:
    """A fit's own errors are smooth, and fitting makes neighbours differ. The draws' residuals
    suffer from the first and their mean from the second, so the weaker correlation counts."""
    first, second = pairs
    found = []
    for values in (residuals.expected, residuals.typical[None]):
        values = values - values.mean(axis=1, keepdims=True)
        products = np.mean(values[:, first] * values[:, second], axis=0)
        found.append(products / np.mean(values**2))
    products = min(found, key=lambda own: abs(own.mean()))
    correlation = float(np.clip(products.mean(), -0.99, 0.99))
    weights = residuals.variance / residuals.variance.mean()
    error = np.sqrt(max(weights[first] @ weights[second], products @ products))
    statistic, harm = abs(products.sum()) / error, -np.log1p(-(correlation**2))
    facts = {"correlation": correlation}
    size = abs(correlation)
    return Probe("correlation", (name,), statistic, limit, size, SMALLEST_CORRELATION, harm, facts)


def _drifts(along: Input, pairs: Array) -> bool:
    """Whether a number changes little between neighbours."""
    steps = np.diff(along.values[pairs], axis=0)
    return along.kind != "category" and bool(np.mean(steps**2) < along.values.var() / 2)


def _is_sorted_by_outcome(outcome: Outcome, inputs: Sequence[Input], order: Array) -> bool:
    """Perhaps within a few groups. If an input is in order too, the outcome may just follow it."""

    def is_sorted(values: Array) -> bool:
        steps = np.diff(values[order])
        moves = min((steps < 0).sum(), (steps > 0).sum())
        changes, shuffled = np.count_nonzero(steps), np.sum(values != np.median(values))
        # Rare events seldom step either way, but they do step back as often as forwards.
        is_in_blocks = changes <= min(MOST_BLOCKS, shuffled / 4)
        return bool(is_in_blocks or moves <= min(len(values) / 20, changes / 5))

    numbers = (each.values for each in inputs if len(np.unique(each.values)) > len(each.values) / 4)
    return is_sorted(outcome.y) and not any(map(is_sorted, numbers))
