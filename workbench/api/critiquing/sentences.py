"""Each finding as one sentence: what was seen, how large it is, and what to try."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.advice import Advice
from workbench.checks.critique.probes import Probe
from workbench.checks.critique.residuals import Input, Outcome
from workbench.data.cells import listing
from workbench.data.dates import DAY, EPOCH


def sentence(
    probe: Probe, fit: BaseFit, outcome: Outcome | None = None, left_out: Sequence[str] = ()
) -> str:
    """`left_out` names the columns that the model does not have."""
    wording = _Wording(probe, outcome, Advice(fit, outcome, left_out))
    seen, remedy = getattr(wording, probe.check.replace(" ", "_"))(**probe.facts)
    return f"{seen}; {remedy}."


@dataclass(frozen=True)
class _Wording:
    """A method for each check. It takes the probe's facts, and gives what was seen and to try."""

    probe: Probe
    outcome: Outcome | None
    advice: Advice

    @property
    def y(self) -> str:
        assert self.outcome is not None
        return "whether " * (self.outcome.kind == "class") + self.outcome.name

    @property
    def residuals(self) -> str:
        return f"The residuals of {self.y}"

    def prior(self, estimate: str, mean: float, sd: float, lowered: bool) -> tuple[str, str]:
        (name,) = self.probe.about
        digits = max(0, 1 - int(np.floor(np.log10(sd))))
        return (
            f"The prior on {name} conflicts with the data, and holds "
            f"{'it' if estimate == name else estimate} at {mean:,.{digits}f}, which is "
            f"{self.probe.size:.1f} sd or more {'below' if lowered else 'above'} where the data "
            "would put it",
            self.advice.for_prior(),
        )

    def trend(self, form: str, share: float, inputs: Sequence[Input], **_: Any) -> tuple[str, str]:
        if form == "levels":
            return self.groups(share, inputs)
        shape = "a straight trend" if form == "straight" else "a curve"
        seen = f"{self.residuals} follow {shape} along {self.probe.about[0]}, {_holding(share)}"
        if not inputs:
            return seen, self.advice.for_link()
        return seen, self.advice.for_trend(inputs[0], is_straight=form == "straight")

    def groups(self, share: float, inputs: Sequence[Input], **_: Any) -> tuple[str, str]:
        seen = f"{self.residuals} differ between the groups of {inputs[0].name}, {_holding(share)}"
        return seen, self.advice.for_groups(inputs[0])

    def interaction(
        self, form: str, share: float, inputs: Sequence[Input], **_: Any
    ) -> tuple[str, str]:
        first, second = self.probe.about
        seen = f"The effect of {first} on {self.y} changes with {second}"
        seen += f", which accounts for {share:.0%} of the residual variance"
        return seen, self.advice.for_interaction(*inputs, is_surface=form == "surface")

    def class_probabilities(self, **_: Any) -> tuple[str, str]:
        assert self.probe.evidence is not None
        chances, seen = self.probe.evidence.x, self.probe.evidence.y
        parts = np.array_split(np.argsort(chances), min(10, max(len(chances) // 25, 2)))
        said, was = max(
            ((chances[part].mean(), seen[part].mean()) for part in parts),
            key=lambda pair: abs(pair[0] - pair[1]) / np.sqrt(pair[0] * (1 - pair[0]) + 1e-9),
        )
        return (
            f"The class probabilities are miscalibrated: {self.y.removeprefix('whether ')} in "
            f"{was:.0%} of the rows where the model gives that a chance of about {said:.0%}",
            self.advice.for_link(),
        )

    def spread(
        self, along: Input, ratio: float, ends: Sequence[Any], grows: bool, **_: Any
    ) -> tuple[str, str]:
        wide, narrow = (_where(along, end) for end in ends)
        return (
            f"The spread of {self.y} changes with {along.name}, and is {ratio:.1f} times as large "
            f"where that is {wide} as where it is {narrow}",
            self.advice.for_spread(along.name, grows=grows),
        )

    def correlation(self, correlation: float, drifting: Sequence[Input]) -> tuple[str, str]:
        return (
            f"{self.residuals} have an autocorrelation of {correlation:.2f} along "
            f"{self.probe.about[0]}, so the estimates are {'less' if correlation > 0 else 'more'} "
            "certain than they seem",
            self.advice.for_correlation(drifting),
        )

    def calibration(self, narrow: bool, covered: float) -> tuple[str, str]:
        held = f"90% intervals hold {'only ' * narrow}{covered:.0%} of the rows that are left out"
        if self.advice.is_count:
            seen = f"The counts in {self.y} are {'over' if narrow else 'under'}dispersed: {held}"
        else:
            seen = f"The predictions of {self.y} are too {'narrow' if narrow else 'wide'}: {held}"
        return seen, self.advice.for_calibration(narrow=narrow)

    def skew(self, right: bool, ratio: float) -> tuple[str, str]:
        side, other = ("above", "below") if right else ("below", "above")
        return (
            f"{self.residuals} are skewed, and reach {ratio:.1f} times as far {side} their median "
            f"as {other} it",
            self.advice.for_skew(right=right),
        )

    def tails(self, heavy: bool, kurtosis: float) -> tuple[str, str]:
        return (
            f"{self.residuals} have {'heavy' if heavy else 'light'} tails, with a kurtosis of "
            f"{kurtosis:.1f} where a replicate's have 3",
            self.advice.for_tails(heavy=heavy),
        )

    def lumps(self, size: float) -> tuple[str, str]:
        return (
            f"The values of {self.y} have clusters or gaps that the model lacks, and stray from "
            f"its density by about {np.sqrt(size):.0%}",
            self.advice.for_tails(heavy=False),
        )

    def zeros(self, seen: int, expected: float) -> tuple[str, str]:
        assert self.outcome is not None
        return (
            f"There are too {'many' if seen > expected else 'few'} zeros in {self.y}: {seen:,} in "
            f"{len(self.outcome.y):,} rows, where the model expects {expected:,.0f}",
            self.advice.for_zeros(many=seen > expected),
        )

    def sway(self, rows: Sequence[int], estimate: str, odd_input: str) -> tuple[str, str]:
        one = len(rows) == 1
        subject = f"Row {rows[0]}" if one else f"Rows {listing(rows, 5)}"
        verbs = "is an outlier in {} that sways" if one else "are outliers in {} that sway"
        return (
            f"{subject} (counting from 0) {verbs.format(odd_input or self.y)} the fit, "
            f"{'moving' if one else 'the first moving'} {estimate} by {self.probe.size:.1f} sd",
            self.advice.for_sway("it" if one else "them", odd_input),
        )


def _holding(share: float) -> str:
    return f"which accounts for {share:.0%} of their variance"


def _where(along: Input, end: Any) -> str:
    if isinstance(end, str):
        return end
    if along.kind == "date":
        low, high = (f"{pd.Timestamp(EPOCH) + days * DAY:%Y-%m-%d}" for days in end)
    else:
        digits = max(0, 2 - int(np.floor(np.log10(np.ptp(along.values)))))
        low, high = (f"{round(value, digits):z.12g}" for value in end)
    return low if low == high else f"{low} to {high}"
