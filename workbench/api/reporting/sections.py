"""The parts of a page about one fit, which reports and analyses both use."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.critique import unasked
from workbench.api.critiquing.result import Critique
from workbench.api.reporting.glossary import baselines, meanings
from workbench.api.reporting.scalars import Scalars, Show, key_of
from workbench.api.verify import Subject
from workbench.checks.draws.diagnostics import FEWEST_EFFECTIVE
from workbench.exact.posterior import Posterior
from workbench.report.page import (
    Beside,
    Block,
    Facts,
    Folded,
    Judgement,
    Paragraph,
    Picture,
    Suitability,
    Table,
    cell_text,
)
from workbench.results import Verdict

SUMMARY_ROWS = 30
FOREMOST_ROWS = 20  # the rest are for the worst
MOMENT_ROWS = 4
MOST_OBSERVED = 3
RELIABILITY = {"ess_bulk": "bulk ESS", "ess_tail": "tail ESS", "r_hat": "R-hat"}
UNMIXED = (
    "The chains have not mixed, so Monte Carlo errors are unreliable and often huge. A comparison "
    "that does not fail shows nothing."
)


@dataclass
class ReportSections:
    """Of one Fit or DataTree. Each part is computed only if it is asked for."""

    fit: Any
    verdict: Verdict
    exact: Posterior | None = None  # the verdict's reference
    show: Show = None

    @classmethod
    def of(cls, fit: Any, exact: Posterior | None = None, show: Show = None) -> Self:
        """Verify the fit."""
        subject = Subject(fit, exact)
        verdict, found = subject.verdict(), subject.reference
        return cls(fit, verdict, found if isinstance(found, Posterior) else None, show)

    def judgement(self, *, advise: bool = True) -> list[Block]:
        """A reason's first sentence is its fact. Any advice follows, and is given only once."""
        reasons, said = [], set()
        for reason in self.verdict.reasons:
            fact, *advice = re.split(r"(?<=\.) (?=[A-Z])", reason)
            reasons.append(" ".join([fact, *(a for a in advice if advise and a not in said)]))
            said |= set(advice)
        if advise and self.verdict.advice:
            reasons.append(f"What to try: {self.verdict.advice}")
        notes = (note for note in getattr(self.fit, "notes", ()) if note not in self.verdict.notes)
        return [Judgement(self.verdict, reasons), *(Paragraph(note, True) for note in notes)]

    @cached_property
    def critique(self) -> Critique:
        return unasked(self.fit)

    def suitability(self) -> list[Block]:
        """The critique, the plot behind each finding, and the checks with the strongest first."""
        own = self.critique
        blocks: list[Block] = [Suitability(own.status, own.headline, own.findings, own.remarks)]
        for at, words in enumerate(own.findings):
            seen = f"{words.partition('; ')[0]}."
            blocks += _picture(seen, _plots().plot_finding, self.fit, at, own)
        table = own.table.round(2).sort_values("statistic", ascending=False, ignore_index=True)
        note = "A finding's statistic passes its limit, and its size reaches the smallest."
        table["note"] = table["note"].mask(table["result"] == "finding", "")
        return [*blocks, Folded("Every check", [Table.of("The checks", table, note)])]

    @cached_property
    def _scalars(self) -> Scalars:
        """All of them, or as many as a table holds."""
        scalars = Scalars.beside(self.fit, self.exact, self.show)[0]
        if len(scalars.names) <= SUMMARY_ROWS:
            return scalars
        broken = np.flatnonzero(~np.isfinite(scalars.draws).all(axis=(0, 1)))
        chosen = [*range(FOREMOST_ROWS), *broken, *scalars.worst(SUMMARY_ROWS, self.verdict)]
        return scalars.take(list(dict.fromkeys(chosen))[:SUMMARY_ROWS])

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return self._scalars.summary()

    def estimates(self) -> list[Block]:
        scalars, note = self._scalars, ""
        if len(scalars.names) < scalars.total:
            note = (
                f"These are {len(scalars.names)} of {scalars.total:,} quantities: the first "
                f"{FOREMOST_ROWS}, then the worst sampled."
            )
        blocks: list[Block] = [Table.of("The posterior", estimates_of(self._summary), note)]
        if isinstance(self.fit, BaseFit):
            sites = dict.fromkeys(key.partition("[")[0] for key in scalars.keys)
            blocks.append(Facts(baselines(self.fit) | meanings(self.fit, sites)))
        return blocks

    def reliability(self) -> list[Block]:
        note = (
            "ESS is the number of independent draws that the chains are worth, and should be over "
            f"{FEWEST_EFFECTIVE}. R-hat compares the chains, and should be about 1.01 or less."
        )
        # Where the verdict has its own Monte Carlo errors, a second estimate would only confuse.
        error = {} if self.verdict.resolution else {"mcse_mean": "Monte Carlo error of mean"}
        table = self._summary.rename(columns=RELIABILITY | error)
        return [
            Table.of("How well each was sampled", table[[*(RELIABILITY | error).values()]], note)
        ]

    def moments(self) -> pd.DataFrame:
        """The verdict's own comparisons of the first few means and variances."""
        compared = {(check.check, key_of(check)): check for check in self.verdict.checks}
        pairs = zip(self._scalars.names, self._scalars.keys, strict=True)
        shown = [(name, key) for name, key in pairs if ("mean", key) in compared]
        rows = {}
        for kind in ("mean", "variance"):
            for name, key in shown[: None if self.show else MOMENT_ROWS]:
                check = compared[kind, key]
                digits = 1 - int(np.floor(np.log10(check.mcse)))
                rows[f"{kind} of {name}{check.quantity.removeprefix(key)}"] = [
                    f"{round(value, digits):z,.{max(digits, 0)}f}"
                    for value in (check.exact, check.sampled, check.mcse)
                ]
        return pd.DataFrame(rows, ["exact", "sampled", "Monte Carlo error"]).T

    @property
    def has_mixed(self) -> bool:
        return self.verdict.diagnostics.get("bulk ESS", np.inf) >= FEWEST_EFFECTIVE

    def comparisons(self) -> list[Block]:
        if not self.verdict.checks:
            return []
        title = f"The worst comparison of each kind, out of {len(self.verdict.checks):,}"
        rows = [list(row) for row in self.verdict.worst_rows()]
        rows[0][-1] = "gap, in Monte Carlo errors"
        if self.has_mixed:
            return [Table(title, rows)]
        return [Table(title, [[row[0], *row[2:5]] for row in rows], UNMIXED)]

    def marginals(self) -> list[Block]:
        over = " over the exact posterior density" if self.exact else ""
        arguments = (self.fit, self.exact or False, self.verdict, self.show)
        return _picture(f"The draws{over}.", _plots().plot_marginals, *arguments, panel=1.8)

    def priors(self) -> list[Block]:
        caption = "Each posterior over its prior. The heights are not to one scale."
        return _picture(caption, _plots().plot_priors, self.fit, self.show, panel=1.5)

    def predictions(self) -> list[Block]:
        if not isinstance(self.fit, BaseFit):
            return []
        against = ", against the exact ones" if self.exact and self.exact.predicts else ""
        caption = f"Predictions from the draws{against}."
        return _picture(caption, _plots().plot_predictions, self.fit, self.exact or False)

    def errors(self) -> list[Block]:
        if not self.has_mixed:
            return []
        caption = (
            "Every error, in units of its Monte Carlo error. Correct draws scatter about zero like "
            "a standard normal. A comparison fails only beyond a limit that allows for how many "
            "there are."
        )
        return _picture(caption, _plots().plot_errors, self.verdict, panel=3.2, wide=False)

    def diagnostics(self) -> list[Block]:
        """These are drawn only at a phone's width, and stand side by side on a wider screen."""
        plots, few = _plots(), (self._scalars, self.verdict)
        ranks = _picture(
            "Ranks of the worst sampled. Each line is a chain's share of low ranks, less the share "
            "expected. A chain that arches far from the others samples something else. Black dots "
            "mark where, and some appear by chance in a correct fit.",
            *(plots.plot_rank, *few),
            panel=1.5,
            wide=False,
        )
        traces = _picture(
            "Traces, a colour to each chain. They should overlap, with no drift and no flat "
            "stretch. Black ticks mark divergences.",
            *(plots.plot_trace, *few),
            panel=1.5,
            wide=False,
        )
        energy = _picture(
            "Energy. If one transition changes it much less than it varies overall, or a chain's "
            "BFMI is left of the dashed line, the tails are hard to reach.",
            *(plots.plot_energy, self.fit),
            panel=1.6,
            wide=False,
        )
        return [Beside([*ranks, *traces]), Beside([*self.errors(), *energy])]

    def pairs(self) -> list[Block]:
        caption = (
            "Pairs. Black crosses are divergences; a cluster of them shows where the posterior is "
            "too sharp for the sampler."
        )
        return _picture(caption, _plots().plot_pairs, self._scalars, self.verdict, narrow=False)

    def replicates(self) -> list[Block]:
        caption = (
            "Posterior predictive check. If the data stands apart from the sampled data sets, the "
            "story does not suit it, however well it was sampled."
        )
        sites, plot = self.fit.observed[:MOST_OBSERVED], _plots().plot_replicates
        return [block for site in sites for block in _picture(caption, plot, self.fit, site)]


def estimates_of(summary: pd.DataFrame) -> pd.DataFrame:
    """The interval is one cell, which can wrap on a phone."""
    ends = summary[["eti90_lb", "eti90_ub"]].map(cell_text).agg(" to ".join, axis=1)
    return summary[["mean", "sd"]].assign(**{"90% interval": ends})


def _plots() -> Any:
    """Matplotlib is slow to import, and a notebook's view of a fit does without it."""
    from workbench import plots

    return plots


def _picture(
    caption: str,
    plot: Callable[..., Any],
    *arguments: Any,
    panel: float | None = None,
    wide: bool = True,
    narrow: bool = True,
) -> list[Block]:
    """Draw a plot if it applies. A broken fit needs its page most, so a failure is only noted.

    `panel` is the height in inches of each panel on a phone.
    """
    from workbench.report.style import NothingToPlot, as_svg, for_a_phone

    try:
        figure = plot(*arguments) if wide else for_a_phone(plot(*arguments), panel)
        content, inches = as_svg(figure), figure.get_figwidth()
        stacked = as_svg(for_a_phone(figure, panel)) if wide and narrow else b""
        return [Picture(content, caption, inches, stacked)]
    except NothingToPlot:
        return []
    except Exception as error:
        subject = caption.partition(".")[0]
        return [Paragraph(f"{subject}: could not be drawn. {type(error).__name__}: {error}", True)]
