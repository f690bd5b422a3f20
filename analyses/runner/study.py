"""What a script does with its results: print them, put them on its page and keep the score."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import workbench as wb
from workbench.analyses.runner.folder import DRAWS, FIGURE, MARK
from workbench.analyses.runner.result import Result
from workbench.api.reporting.report import sampling_facts
from workbench.api.reporting.scalars import Show
from workbench.api.reporting.sections import ReportSections
from workbench.api.reporting.settings_text import settings_blocks
from workbench.api.storage import netcdf
from workbench.api.storage.files import replacing
from workbench.contract import Story
from workbench.plots import plot_marginals
from workbench.report import page
from workbench.report.style import as_svg, for_a_phone, legend_above
from workbench.results import Status, Verdict
from workbench.stories.evaluate import log_joint

PRINTED_ROWS = 8
STORY_POINTS = 20
WITHIN_ERROR = "Correct draws are seldom more than three Monte Carlo errors from the exact value."
CLIPPED = " Where a tail is too heavy for an average to settle, both sides are clipped alike."


@dataclass
class Study:
    """`out` is this analysis's folder, or None in a notebook. `file` is the user's own data."""

    out: Path | None
    file: Path | None = None
    seed: int = 0
    announce: Callable[[str], None] | None = None  # hears of each verdict as it is reached
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    blocks: list[page.Block] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    _verified: dict[int, ReportSections] = field(default_factory=dict)  # by the id of the fit
    _main: tuple[int, ReportSections, list[page.Block]] | None = None  # its claim to be, and fold

    @property
    def as_expected(self) -> bool:
        return Result(self.outcomes, 0.0).as_expected

    def say(self, words: str) -> None:
        """Add a paragraph that depends on the results. It is plain text."""
        _print(words)
        self.blocks.append(page.Paragraph(words))

    def table(self, title: str, table: pd.DataFrame, note: str = "") -> None:
        rows = PRINTED_ROWS if self.out else None
        print(f"\n{title}\n{table.to_string(max_rows=rows)}\n")
        self.blocks.append(page.Table.of(title, table, note))

    def figure(self, name: str, figure: Figure, caption: str, panel: float | None = None) -> None:
        """Add a legend of whatever has a label, and write the figure. It is then laid out again
        for a phone, with panels `panel` inches high. The first stands for the page in the gallery.
        """
        if not figure.legends:
            legend_above(figure)
        if self.out is None:
            from IPython.display import display

            display(figure)
            return _print(caption)
        path = self.out / f"{name}.png"
        with replacing(path, FIGURE) as file:
            figure.savefig(file, format="png", dpi=110, metadata={"Comment": MARK})
        print(f"Wrote {path}")
        self.pictures.append(path.name)
        inches, narrow = figure.get_figwidth(), as_svg(for_a_phone(figure, panel))
        self.blocks.append(page.Picture(path.read_bytes(), caption, inches, narrow))
        return None

    def reference(self, fit: wb.Fit) -> wb.Posterior:
        """The answer that this fit is checked against: its model's own, or an automatic one."""
        sections = self._verify(fit)
        if sections.exact is None:
            raise wb.NoReference(f"Reference: {sections.verdict.reference}")
        return sections.exact

    def marginals(self, name: str, fit: wb.Fit, caption: str, show: Show = None) -> None:
        """A figure of the draws over the exact densities."""
        figure = plot_marginals(fit, self._verify(fit).exact or False, show=show)
        self.figure(name, figure, caption, panel=1.8)

    def moments(self, fit: wb.Fit, show: Show = None) -> None:
        """A table of exact against sampled means and variances."""
        self.reference(fit)
        table = replace(self._verify(fit), show=show).moments()
        note = WITHIN_ERROR + CLIPPED * any("clipped" in name for name in table.index)
        self.table("Exact against sampled", table, note)

    def check(
        self,
        title: str,
        fit: Any,
        verdict: Verdict | None = None,
        *,
        expect: Status | tuple[Status, ...] = "pass",
        teaches: str = "",
        main: bool = False,
    ) -> None:
        """Give the verdict on a Fit or a DataTree, or one that stands alone, and write the draws.

        A fit that expects "no-reference" may also pass. One that fails on purpose says what it
        `teaches`. ArviZ's plots are drawn for one fit: the `main` one, or else the first Fit.
        """
        name = re.sub(r"[^a-z0-9.]+", "-", title.lower()).strip("-.") or "fit"
        if any(outcome["name"] == name for outcome in self.outcomes):
            raise ValueError(f"Two checks would both be saved as {name}.nc. Retitle {title!r}.")
        sections = ReportSections(fit, verdict) if verdict else self._verify(fit)
        verdict, expected = sections.verdict, (expect,) if isinstance(expect, str) else expect
        if "no-reference" in expected:
            expected = (*expected, "pass")
        wanted, remark = verdict.status in expected, verdict.assurance
        status = verdict.status.upper()
        if not wanted:
            status += " (unexpected)"
            remark = f"That is unexpected: the script wanted {' or '.join(expected)}."
        elif verdict.status in ("fail", "inconclusive"):
            status, remark = f"{status} (expected)", teaches and f"That is on purpose. {teaches}"
        if self.announce:
            self.announce(f"{name}: {status}")
        _print(f"{status}: {title}. {verdict.headline}")
        if not wanted:
            print(verdict)
        elif self.out is None and remark:
            _print(remark)

        details = _details(sections, advise=not (wanted and teaches))
        if fit is not None and self.out:
            _save(fit, self.out / f"{name}.nc")
            claim = 2 if main else int(isinstance(fit, wb.Fit))
            if self._main is None or claim > self._main[0]:
                self._main = claim, sections, details
        anchor = f"check-{len(self.outcomes)}"
        self.blocks.append(page.Outcome(title, anchor, verdict, remark, details))
        outcome = {"name": name, "title": title, "status": verdict.status, "expected": expected}
        self.outcomes.append(outcome | {"claim": False})

    def claim(self, words: str, holds: bool | np.bool_) -> None:
        """State a finding. The analysis fails if it does not hold."""
        _print(f"{'Holds' if holds else 'EXPECTED, BUT NOT FOUND'}: {words}")
        self.blocks.append(page.Finding(words, bool(holds)))
        status = "pass" if holds else "fail"
        self.outcomes.append(
            {"name": words, "status": status, "expected": ("pass",), "claim": True}
        )

    def same_story(self, story: Story, fit: wb.Fit) -> None:
        """Claim that a function on the page has the log density of the model that was fitted."""
        draws = fit.latent_draws()
        step = max(len(next(iter(draws.values()))) // STORY_POINTS, 1)
        points = {name: values[::step] for name, values in draws.items()}
        told, fitted = (log_joint(each, fit.data, points) for each in (story, fit.model))
        self.claim(
            f"The NumPyro on this page has the density of the {type(fit.model).__name__} that "
            "was fitted.",
            np.allclose(told, fitted, rtol=1e-6, atol=1e-6),
        )

    def diagnose_main_fit(self) -> None:
        if self._main:
            _, sections, details = self._main
            details += sections.diagnostics()
            details += sections.pairs() if sections.verdict.diagnostics.get("divergences") else []

    def _verify(self, fit: Any) -> ReportSections:
        if id(fit) not in self._verified:  # the sections hold the fit, so its id is not reused
            self._verified[id(fit)] = ReportSections.of(fit)
        return self._verified[id(fit)]


def table_path(name: str) -> Path:
    """Where one of the tables that ship with the analyses is. tables/README.md credits them."""
    return Path(str(files("workbench.analyses") / "tables" / f"{name}.csv"))


def _details(sections: ReportSections, advise: bool) -> list[page.Block]:
    blocks = [*sections.judgement(advise=advise), *sections.comparisons()]
    if sections.fit is None:
        return blocks
    blocks += [*sections.estimates(), *sections.reliability()]
    blocks += settings_blocks(sections.fit) if isinstance(sections.fit, wb.Fit) else []
    return [
        *blocks,
        page.Folded("What the sampler chose", [page.Facts(sampling_facts(sections.fit))]),
    ]


def _save(fit: Any, path: Path) -> None:
    if isinstance(fit, wb.Fit):
        fit.save(path)
    else:
        marked = fit.copy()
        marked.attrs = {**fit.attrs, MARK: 1}
        netcdf.write(marked, path, DRAWS)


def _print(words: str) -> None:
    print(textwrap.fill(words, 100, subsequent_indent="  "))
