"""What `wb.critique` returns."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Literal, NamedTuple

import pandas as pd

from workbench.checks.critique.probes import Probe
from workbench.data.cells import listing
from workbench.results import CRITIQUE_COLOURS

COLUMNS = ("check", "outcome", "about", "result", "statistic", "limit", "size", "smallest", "note")


class Line(NamedTuple):
    """One check of one outcome. A finding has its sentence."""

    outcome: str
    probe: Probe
    words: str = ""


@dataclass(frozen=True)
class Critique:
    """Whether a model suits its data, as far as these checks can tell.

    `notes` say what was left out, or why the draws cannot be trusted.
    """

    lines: tuple[Line, ...]
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> Literal["clear", "doubtful"]:
        return "doubtful" if self.found else "clear"

    @property
    def findings(self) -> list[str]:
        """Plain sentences, worst first."""
        return [line.words for line in self.found]

    @cached_property
    def found(self) -> list[Line]:
        """What several columns or classes share is said once, of the one that shows it most."""
        found: dict[tuple[str, ...], Line] = {}
        for line in sorted(self.lines, key=lambda line: -line.probe.harm):
            if line.probe.found:
                found.setdefault((line.probe.check, *line.probe.about), line)
        return list(found.values())

    @property
    def table(self) -> pd.DataFrame:
        """Every check, one a row. A finding has `statistic` > `limit` and `size` ≥ `smallest`."""
        rows = [
            vars(probe)
            | {"outcome": outcome, "about": " and ".join(probe.about), "result": probe.result}
            | {"note": words or probe.note}
            for outcome, probe, words in self.lines
        ]
        return pd.DataFrame(rows, columns=list(COLUMNS))

    @property
    def headline(self) -> str:
        ran = sum(line.probe.result != "does not apply" for line in self.lines)
        if self.found:
            return "The model may not suit the data."
        if not ran:
            return (
                "No check applies to this fit, so nothing is known of how well it suits the data."
            )
        checks = f"{ran:,} checks" if ran > 1 else "One check"
        return f"{checks} found nothing. That does not show that the model is right."

    @property
    def remarks(self) -> list[str]:
        """The notes, and why the observations went unexamined if they did."""
        ran = {line.outcome for line in self.lines if line.probe.result != "does not apply"}
        reasons: dict[str, list[str]] = {}
        for outcome, probe, _ in self.lines:
            if probe.check == "sway" and probe.note and (not outcome or outcome not in ran):
                reasons.setdefault(probe.note, []).append(outcome or "the observations")
        unseen = (f"Not examined: {listing(names)}. {why}" for why, names in reasons.items())
        return [*unseen, *self.notes]

    def __str__(self) -> str:
        findings = (f"  - {words}" for words in self.findings)
        return "\n".join([f"{self.status.upper()}: {self.headline}", *findings, *self.remarks])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """For notebooks, whose own styles apply."""
        findings = "".join(f"<li>{escape(words)}</li>" for words in self.findings)
        return (
            f'<div style="border-left: 5px solid {CRITIQUE_COLOURS[self.status]}; padding: 0 1em">'
            f"<p><b>{self.status.upper()}: {self.headline}</b></p><ul>{findings}</ul>"
            + "".join(f"<p>{escape(words)}</p>" for words in self.remarks)
            + "</div>"
        )
