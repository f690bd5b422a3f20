"""One check of one thing, and the rule by which it becomes a finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from workbench.results import Array, Evidence

FALSE_ALARMS = 0.003  # for each kind of check, however many inputs share it
FROM_A_PATTERN = "It follows from a pattern that was found."

type Result = Literal["clear", "finding", "too small to matter", "explained", "does not apply"]


@dataclass(frozen=True)
class Probe:
    """`statistic` would be standard normal, or less, if the model had made the data.

    A finding needs it to pass its `limit`, and its `size` to reach the `smallest` that matters.
    `harm` ranks findings: it is about twice the log score that each row loses. `facts` are the
    numbers for its sentence. `note` says why it does not apply, or else what explains it.
    """

    check: str
    about: tuple[str, ...] = ()
    statistic: float = np.nan
    limit: float = np.nan
    size: float = np.nan
    smallest: float = np.nan
    harm: float = 0.0
    facts: Mapping[str, Any] = field(default_factory=dict)
    evidence: Evidence | None = None
    note: str = ""

    @property
    def result(self) -> Result:
        if np.isnan(self.statistic):
            return "does not apply"
        if self.statistic <= self.limit:
            return "clear"
        if self.size < self.smallest:
            return "too small to matter"
        return "explained" if self.note else "finding"

    @property
    def found(self) -> bool:
        return self.result == "finding"

    def explained_by(self, cause: "Probe") -> Self:
        """A symptom of another finding is not one itself."""
        along = f" of {' and '.join(cause.about)}" * bool(cause.about)
        return (
            replace(self, note=f"It may follow from the {cause.check}{along}.")
            if self.found
            else self
        )


def skipped(checks: Sequence[str], why: str) -> list[Probe]:
    return [Probe(check, note=why) for check in checks]


def limit_for(tests: int, *, sides: int = 1) -> float:
    """Bonferroni's limit, in standard deviations."""
    return float(-special.ndtri(FALSE_ALARMS / (max(tests, 1) * sides)))


def as_normal(chi_square: float, df: float) -> float:
    """Wilson and Hilferty's transform, which goes on rising after a p-value would underflow."""
    return float((np.cbrt(chi_square / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df)))


def pull(estimates: Array, log_density: Array) -> Array:
    """How many sds each estimate gains for each unit of power on a part of the posterior.

    `estimates` is (draws, estimates). The derivative of a mean by the power is this covariance.
    """
    standard = (estimates - estimates.mean(axis=0)) / estimates.std(axis=0)
    return np.asarray((log_density - log_density.mean()) @ standard / len(estimates))
