"""From draws and a reference to a verdict."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.checks.draws.diagnostics import DISAGREEING_RHAT, Diagnosis
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE, Statistics, Tally, compare
from workbench.checks.draws.predictions import predictive_statistics
from workbench.checks.draws.relabel import relabel_chains, relabel_reference
from workbench.checks.draws.scores import Scores
from workbench.checks.draws.statistics import posterior_statistics
from workbench.checks.names import Labels, scalar_names
from workbench.exact.posterior import Posterior
from workbench.results import Check, Resolution, Status, Values, Verdict

REFERENCE_ELEMENTS = 300_000
REFERENCE_DRAWS = (4_000, 50_000)  # fewest and most
SLOW_ESS = 1000
THIN_TAIL = 0.65  # of the share that it should hold


@dataclass
class ReferenceTests:
    """The comparisons with one reference. Any number of batches of draws can be put to them.

    `prediction` is the exact prediction at some rows, and a function that gives each draw's.
    """

    exact: Posterior
    labels: Labels = field(default_factory=dict)
    prediction: tuple[Any, Callable[[Values], Any]] | None = None

    def __post_init__(self) -> None:
        if self.exact.symmetry:
            self.exact, self._key = relabel_reference(self.exact)
        exact = self.exact
        count = int(np.clip(REFERENCE_ELEMENTS // len(exact.flat_mean), *REFERENCE_DRAWS))
        self.reference = exact.draws(count)
        names = scalar_names(exact.shapes, self.labels)
        parts = [posterior_statistics(exact, names, self.reference)]
        if self.prediction:
            parts.append(predictive_statistics(*self.prediction, self.reference, exact.error))
        self.statistics = Statistics.join(parts)

    def ordered(self, draws: Values) -> Values:
        """Name and order the draws as the reference's are."""
        draws = with_elements(self.exact, draws)
        return (
            relabel_chains(self.exact.symmetry, draws, self._key) if self.exact.symmetry else draws
        )

    def tally(self, ordered_draws: Values) -> Tally:
        return Tally.of(self.statistics, ordered_draws)

    def verdict(
        self,
        diagnosis: Diagnosis,
        tally: Tally | None,
        density: Sequence[Check] = (),
        false_alarm_rate: float = FALSE_ALARM_RATE,
    ) -> Verdict:
        checks, faults, doubts = list(density), list(diagnosis.faults), list(diagnosis.doubts)
        if not all(check.passed for check in density):
            gap = np.max([abs(check.sampled - check.exact) for check in density])
            faults.append(
                f"The story's log density is {gap:.3g} away from the exact posterior's, "
                "so the two describe different models. Compare their priors and likelihoods."
            )
        resolution: Resolution | None = None
        if tally is not None:
            compared, resolution = compare(self.statistics, tally, false_alarm_rate)
            checks += compared
            if failed := [check for check in compared if not check.passed]:
                faults.append(_describe_failure(failed))
            elif diagnosis.figures["R-hat"] > DISAGREEING_RHAT and tally.count >= 400:
                faults.append(
                    "The chains sample different distributions, so they cannot all be right."
                )
            else:
                doubts += _thin_tails(compared, tally)
        verdict = Verdict("pass", str(self.exact), tuple(checks), resolution)
        return _judged(verdict, replace(diagnosis, faults=faults, doubts=doubts))


def _thin_tails(compared: list[Check], tally: Tally) -> list[str]:
    """A funnel's neck is missed in the slowest scalar, just where Monte Carlo error is too large
    to prove it. So a thin tail there is enough to withhold a pass."""
    kinds = np.array([check.check for check in compared])
    sizes = tally.ess[kinds == "mean"]
    if sizes.min() >= SLOW_ESS:
        return []
    tails = (compared[i] for i in np.flatnonzero(kinds == "tail").reshape(2, -1)[:, sizes.argmin()])
    return [
        f"Only {tail.sampled:.1%} of the draws lie in the tail {tail.quantity}, for "
        f"{tail.exact:.1%}, and the chains are slowest there. They may be missing a funnel's neck."
        for tail in tails
        if tail.sampled < THIN_TAIL * tail.exact and tail.z < -1.5
    ]


def _judged(verdict: Verdict, diagnosis: Diagnosis) -> Verdict:
    """The verdict keeps its status only if the diagnosis has no faults and no doubts."""
    status: Status = (
        "fail" if diagnosis.faults else "inconclusive" if diagnosis.doubts else verdict.status
    )
    return replace(verdict, status=status, diagnostics=diagnosis.figures, reasons=diagnosis.reasons)


def with_elements(exact: Posterior, draws: Values) -> Values:
    """A reference may know only some elements of a long site. It names them as in f[12]."""
    found = (re.fullmatch(r"(.+)\[(\d+)\]", name) for name in exact.shapes if name not in draws)
    return draws | {m[0]: draws[m[1]][:, :, int(m[2])] for m in found if m and m[1] in draws}


def check_sites(exact: Posterior, draws: Values) -> None:
    draws = with_elements(exact, draws)
    for name, shape in exact.shapes.items():
        if name not in draws:
            raise ValueError(
                f"The reference has a site {name!r}, but the draws have only {list(draws)}."
            )
        if draws[name].shape[2:] != shape:
            raise ValueError(
                f"Site {name!r} has shape {shape} in the reference, "
                f"but {draws[name].shape[2:]} in the draws."
            )


def without_reference(diagnosis: Diagnosis, why: str, scores: Scores) -> Verdict:
    checks, resolution, faults, notes = scores
    verdict = Verdict("no-reference", f"none. {why}", checks, resolution, notes=notes)
    return _judged(verdict, replace(diagnosis, faults=[*diagnosis.faults, *faults]))


def _describe_failure(failed: list[Check]) -> str:
    worst = max(failed, key=lambda check: abs(check.z))
    others = f" In all, {len(failed)} comparisons fail." if len(failed) > 1 else ""
    return (
        f"The {worst.check} of {worst.quantity} is {worst.sampled:.6g} in the draws and should be "
        f"{worst.exact:.6g}: {abs(worst.z):.1f} Monte Carlo errors apart.{others}"
    )


def with_shortcut(verdict: Verdict, name: str, checks: list[Check]) -> Verdict:
    """Add what the comparison of a shortcut with its story showed."""
    if len(checks) < 2:
        note = f"NUTS sampled the shortcut {name}, which could not be compared with the story."
        return replace(verdict, notes=(*verdict.notes, note))
    verdict = replace(verdict, checks=(*verdict.checks, *checks))
    if all(check.passed for check in checks):
        note = f"NUTS sampled the shortcut {name}, whose density was checked against the story's."
        return replace(verdict, notes=(*verdict.notes, note))
    gap = np.max([abs(check.sampled - check.exact) for check in checks])
    reason = (
        f"NUTS sampled the shortcut {name}, whose log density is {gap:.3g} away from the story's. "
        "Fit with shortcuts=False, or mend the shortcut."
    )
    return replace(verdict, status="fail", reasons=(reason, *verdict.reasons))
