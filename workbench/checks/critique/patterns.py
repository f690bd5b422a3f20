"""Patterns in the residuals' mean: along an input, between levels, and in pairs of inputs."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.checks.critique.probes import Probe, limit_for
from workbench.checks.critique.residuals import Input, Outcome, Residuals
from workbench.checks.critique.scores import (
    Basis,
    Score,
    by_level,
    cosines,
    orthonormal,
    score,
    standard,
)
from workbench.results import Array, Evidence

SMALLEST_SHIFT = 0.1  # sds
WAVES = {"bend": 0, "curve": 6, "wiggle": 24}
SIMPLE = ("straight", "bend", "product", "slopes")
SURFACE_WAVES = 4  # along each input of a pair
ROWS_A_DIRECTION = 4
MOST_LEVELS = 0.75  # for each row; with more, a category is a set of names and not of groups
MOST_PAIRED = 8  # inputs
MOST_PATTERNS = 6
PRICE = 5.0  # of a direction, in chi-square, when forms compete for one pattern
PREDICTION = "the prediction"


class Candidate(NamedTuple):
    """One check. It tries each of its `forms`, whose bases are made only when they are needed."""

    check: str
    inputs: tuple[Input, ...]
    forms: dict[str, Callable[[], Basis]]


def find_patterns(
    outcome: Outcome,
    residuals: Residuals,
    inputs: Sequence[Input],
    columns: int,
    drifting: Collection[str] = (),
) -> tuple[list[Probe], Residuals]:
    """Also return the residuals without what was found.

    Related inputs all show a pattern that belongs to one, so the strongest is taken out first, and
    the others must then show it again. Along `drifting` inputs, correlated noise passes for any
    but the simplest forms, so only those are tried.
    """
    candidates = []
    for each in _candidates(outcome, residuals.variance, inputs):
        drifts = any(own.name in drifting for own in each.inputs)
        drifts |= bool(drifting) and each.check == "trend" and not each.inputs
        forms = {form: basis for form, basis in each.forms.items() if form in SIMPLE or not drifts}
        candidates += [each._replace(forms=forms)] * bool(forms)
    tests = Counter(each.check for each in candidates for _ in each.forms)

    def probe(at: int) -> Probe:
        return _probe(candidates[at], residuals, limit_for(tests[candidates[at].check] * columns))

    probes = [probe(at) for at in range(len(candidates))]
    waiting = {at: each for at, each in enumerate(probes) if each.found}
    for _ in range(MOST_PATTERNS):
        if not waiting:
            break
        best = max(waiting, key=lambda at: _precedence(waiting[at]))
        cause = waiting.pop(best)
        harm = cause.harm * residuals.left
        evidence = _evidence(candidates[best], cause, outcome, residuals)
        probes[best] = replace(cause, harm=harm, evidence=evidence)
        residuals = residuals.without(cause.facts["shift"])
        for at in list(waiting):
            waiting[at] = probe(at)
            if not waiting[at].found:
                probes[at] = probes[at].explained_by(cause)
                del waiting[at]
    for at in waiting:
        probes[at] = probes[at].explained_by(cause)
    return probes, residuals


def _precedence(probe: Probe) -> tuple[bool, float]:
    """A simple term says what to change. The prediction and a free surface say less, and the cells
    of two categories also hold the effect of each alone."""
    is_specific = bool(probe.facts["inputs"]) and probe.facts["form"] not in ("surface", "cells")
    return is_specific, probe.facts["merit"]


def _probe(candidate: Candidate, residuals: Residuals, limit: float) -> Probe:
    rows = len(residuals.variance)
    scores = {
        form: score(residuals.expected, residuals.variance, basis(), residuals.left)
        for form, basis in candidate.forms.items()
    }

    def merit(own: Score) -> float:
        return float(-rows * np.log1p(-own.share) - (PRICE - 1) * own.directions)

    strongest = max(scores, key=lambda form: scores[form].statistic)
    passed = [form for form, own in scores.items() if own.statistic > limit]
    form = max(passed, key=lambda form: merit(scores[form]), default=strongest)
    best, names = scores[form], tuple(each.name for each in candidate.inputs) or (PREDICTION,)
    # Where the model has no scale to learn, a pattern can hold more than the noise's variance.
    harm = max(-np.log1p(-best.share), best.size**2 * residuals.variance.mean())
    facts = {"form": form, "share": best.share, "shift": best.shift, "merit": merit(best)}
    facts["inputs"] = candidate.inputs
    facts["mostly_straight"] = "straight" in scores and 2 * scores["straight"].share > best.share
    return Probe(
        candidate.check, names, best.statistic, limit, best.size, SMALLEST_SHIFT, harm, facts
    )


def _candidates(outcome: Outcome, variance: Array, inputs: Sequence[Input]) -> Iterator[Candidate]:
    for each in inputs:
        if each.kind != "category":
            yield Candidate("trend", (each,), _along(each.values, variance))
        elif len(np.unique(each.values)) <= MOST_LEVELS * len(variance):
            yield Candidate("groups", (each,), {"levels": partial(by_level, each.values, variance)})
    for pair in itertools.combinations(_foremost(inputs, outcome), 2):
        first, second = sorted(pair, key=lambda each: each.kind == "category")
        if forms := _across(first, second, variance):
            yield Candidate("interaction", (first, second), forms)
    if has_predictions(outcome):
        check = "class probabilities" if outcome.kind == "class" else "trend"
        waves = partial(orthonormal, cosines(outcome.mean, 5), variance)
        yield Candidate(check, (), {"curve": waves})


def has_predictions(outcome: Outcome) -> bool:
    """Whether the rows' means exist and differ. A draw's residuals are independent of its own."""
    return bool(np.isfinite(outcome.mean).all() and np.ptp(outcome.mean, axis=1).all())


def _along(values: Array, variance: Array) -> dict[str, Callable[[], Basis]]:
    distinct, codes = np.unique(values, return_inverse=True)

    def curve(waves: int) -> Basis:
        x = standard(values)
        return orthonormal(np.column_stack([x, x**2, cosines(values, waves)]), variance)

    forms = {"straight": lambda: orthonormal(standard(values)[:, None], variance)}
    # Rows that share a value often share more, so a curve that could visit each value is not tried.
    most = min(max(len(distinct) // 2, 2), len(distinct) - 1, len(values) // ROWS_A_DIRECTION)
    forms |= {form: partial(curve, waves) for form, waves in WAVES.items() if waves + 2 <= most}
    # Whole numbers with few gaps may be codes, whose order means nothing.
    is_coded = not np.any(distinct % 1) and np.ptp(distinct) < 1.25 * len(distinct)
    if 3 < len(distinct) <= len(values) // ROWS_A_DIRECTION and (is_coded or len(distinct) < 9):
        forms["levels"] = partial(by_level, codes, variance)
    return forms


def _across(first: Input, second: Input, variance: Array) -> dict[str, Callable[[], Basis]]:
    """Of two inputs, where a number comes before a category."""
    most = len(variance) // 2
    if first.kind == "category":
        _, cells = np.unique(first.values * len(second.levels) + second.values, return_inverse=True)
        is_crossed = max(len(first.levels), len(second.levels)) < cells.max() + 1 <= most
        return {"cells": partial(by_level, cells, variance)} if is_crossed else {}
    if second.kind == "category":
        return {"slopes": partial(by_level, second.values, variance, standard(first.values))}

    def surface() -> Basis:
        one, other = (cosines(each.values, SURFACE_WAVES) for each in (first, second))
        return orthonormal((one[:, :, None] * other[:, None]).reshape(len(one), -1), variance)

    def product() -> Basis:
        return orthonormal((standard(first.values) * standard(second.values))[:, None], variance)

    is_rich = min(len(np.unique(each.values)) for each in (first, second)) > 2 * SURFACE_WAVES
    return {"product": product} | ({"surface": surface} if is_rich and most > 50 else {})


def _foremost(inputs: Sequence[Input], outcome: Outcome) -> list[Input]:
    """Pairs are many, so only the categories and the inputs that matter most are paired."""
    fitted = standard(np.nan_to_num(outcome.mean.mean(axis=0), posinf=0, neginf=0))
    weights = [
        np.inf if each.kind == "category" else abs(standard(each.values) @ fitted)
        for each in inputs
    ]
    return [inputs[at] for at in np.sort(np.argsort(weights)[::-1][:MOST_PAIRED])]


def _evidence(candidate: Candidate, probe: Probe, outcome: Outcome, left: Residuals) -> Evidence:
    if probe.check == "class probabilities":
        labels = (f"chance that {outcome.name}", "share of rows")
        return Evidence("frequencies", outcome.mean.mean(axis=0), outcome.y, labels)
    first, *others = candidate.inputs or (Input(PREDICTION, outcome.mean.mean(axis=0)),)
    evidence = evidence_along(first, left.typical, outcome)
    for other in others:
        if other.kind == "category":
            sets, names = other.values, other.levels
        else:
            sets, names = (other.values > other.values.mean()).astype(int), ("low", "high")
        evidence = evidence._replace(sets=sets, set_names=[f"{other.name}: {n}" for n in names])
    return evidence


def evidence_along(along: Input, residuals: Array, outcome: Outcome) -> Evidence:
    labels = (along.name, f"residual of {outcome.name}")
    return Evidence("means", along.values, residuals, labels, along.levels, along.kind == "date")
