"""What every analysis does with its results: print them, write them and keep the score."""

import argparse
import inspect
import shlex
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import workbench as wb
from workbench.analyses.runner.catalogue import Entry, read_entry
from workbench.analyses.runner.folder import DRAWS, FIGURE, MARK, check_folder
from workbench.analyses.runner.request import Request, add_options, read_request
from workbench.analyses.runner.result import PAGE, Result
from workbench.api.console import escape_unprintable_letters
from workbench.api.reporting.pages import write_page
from workbench.api.reporting.report import ReportSections, sampling_facts, versions
from workbench.api.reporting.story_text import story_blocks
from workbench.api.storage import netcdf
from workbench.api.storage.files import SomeoneElsesFile, replacing
from workbench.plots import plot_marginals
from workbench.report import page
from workbench.results import Status, Verdict

SUMMARY_ROWS = 16


@dataclass
class Study:
    """`out` is this analysis's folder. `file` is the user's own data, if they gave any."""

    out: Path
    file: Path | None = None
    seed: int = 0
    announce: Callable[[str], None] | None = None  # hears of each verdict as it is reached
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    blocks: list[page.Block] = field(default_factory=list)
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by their places among the outcomes
    pictures: list[str] = field(default_factory=list)
    _main: tuple[str, ReportSections] | None = None  # the fit that the page diagnoses in full
    _main_claim: int = -1
    _main_has_marginals: bool = False

    @property
    def as_expected(self) -> bool:
        return Result(self.outcomes, 0.0).as_expected

    def say(self, words: str) -> None:
        print(f"\n{words}")
        self.blocks.append(page.Paragraph(words))

    def table(self, title: str, table: pd.DataFrame) -> None:
        _print_table(title, table)
        self.blocks.append(page.Table.of(title, table))

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """The first figure stands for the analysis in the gallery."""
        path = self.out / f"{name}.png"
        with replacing(path, FIGURE) as file:
            figure.savefig(file, format="png", dpi=110, metadata={"Comment": MARK})
        print(f"\n{path}: {caption}")
        self.pictures.append(path.name)
        width = figure.get_figwidth()
        self.blocks.append(page.Picture(path.read_bytes(), "image/png", caption, width))

    def check(
        self,
        name: str,
        fit: Any,
        verdict: Verdict | None = None,
        *,
        expect: Status | tuple[Status, ...] = "pass",
        main: bool = False,
    ) -> Verdict:
        """Show a Fit's or a DataTree's summary and verdict, and write its draws.

        `fit` may be None for a verdict that stands alone. Some verdicts are expected not to pass.
        The page ends with the diagnostics of one: the `main` one, or else the first Fit.
        """
        sections = ReportSections.of(fit, verdict=verdict)
        verdict, expected = sections.verdict, (expect,) if isinstance(expect, str) else expect
        if self.announce:
            surprise = "" if verdict.status in expected else "un"
            remark = "" if verdict.status == "pass" and not surprise else f" ({surprise}expected)"
            self.announce(f"{name}: {verdict.status.upper()}{remark}")
        print(f"\n== {name} ==")
        if fit is not None:
            _print_table(*sections.summary_frame)
            _save(fit, self.out / f"{name}.nc")
            claim = 2 if main else int(isinstance(fit, wb.Fit))
            if claim > self._main_claim:
                self._main, self._main_claim = (name, sections), claim
                self._main_has_marginals = False
        self.verdicts[len(self.outcomes)] = verdict
        print(f"\n{verdict}")
        self.blocks += _check_blocks(name, sections, expected, f"check-{len(self.outcomes)}")
        self._score(name, verdict.status, expected)
        return verdict

    def marginals(self, name: str, fit: wb.Fit, exact: wb.Posterior | None = None) -> None:
        if self._main and self._main[1].fit is fit:
            self._main_has_marginals = True
            exact = exact or self._main[1].exact
        self.figure(name, plot_marginals(fit, exact), "Draws over the exact posterior density.")

    def claim(self, words: str, holds: bool | np.bool_) -> None:
        """State a finding. The analysis fails if it does not hold."""
        print(f"\n{words}" if holds else f"\nEXPECTED, BUT NOT FOUND: {words}")
        self.blocks.append(page.Finding(words, bool(holds)))
        self._score(words, "pass" if holds else "fail", ("pass",))

    def main_diagnostics(self) -> list[page.Block]:
        if self._main is None:
            return []
        name, sections = self._main
        return [
            page.Heading("How do I know?"),
            page.Paragraph(f"This section is about “{name}”."),
            *(story_blocks(sections.fit) if isinstance(sections.fit, wb.Fit) else []),
            sections.summary,
            *([] if self._main_has_marginals else sections.marginals()),
            *(sections.predictions() if sections.exact else []),
            *sections.errors(),
            *sections.diagnostics(),
        ]

    def _score(self, name: str, status: Status, expected: tuple[Status, ...]) -> None:
        self.outcomes.append({"name": name, "status": status, "expected": expected})
        if status not in expected:
            print(f"UNEXPECTED: wanted {' or '.join(expected)}, got {status}.")


def table_path(name: str) -> Path:
    """Where one of the tables that ship with the analyses is. tables/README.md credits them."""
    return Path(str(files("workbench.analyses") / "tables" / f"{name}.csv"))


def conduct(
    entry: Entry,
    request: Request,
    run: Callable[[Study], None] | None = None,
    announce: Callable[[str], None] | None = None,
) -> Result:
    """Run one analysis, with its results and its page in a folder of its own name.

    An error stops only this analysis, and its page says so. A fault in the user's file is raised,
    and so is a result that cannot be written.
    """
    began, error = time.perf_counter(), ""
    wb.enable_compilation_cache()
    study = Study(request.out / entry.name, request.file, request.seed, announce)
    study.out.mkdir(parents=True, exist_ok=True)
    print(f"# {entry.title}")
    try:
        (run or _load(entry))(study)
        study.blocks += study.main_diagnostics()
    except Exception as raised:
        if request.file and not study.outcomes and isinstance(raised, ValueError | OSError):
            raise
        unwritten = isinstance(raised, OSError) and Path(str(raised.filename)).parent == study.out
        if unwritten or isinstance(raised, SomeoneElsesFile):
            raise
        traceback.print_exc()
        error = f"{type(raised).__name__}: {raised}"
    picture = next(iter(study.pictures), "")
    result = Result(study.outcomes, time.perf_counter() - began, picture, error)
    _write_page(entry, study, result)
    result.save(study.out)
    print(f"\n{result.sentence} The page is {study.out / PAGE}")
    return result


def main(run: Callable[[Study], None]) -> None:
    """Run an analysis as a script."""
    entry = read_entry(Path(inspect.getfile(run)))
    parser = argparse.ArgumentParser(description=entry.title)
    add_options(parser)
    escape_unprintable_letters()
    try:
        request = read_request(parser.parse_args(), [entry])
        check_folder(entry, request.out)
        result = conduct(entry, request, run)
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    sys.exit(0 if result.as_expected else 1)


def _load(entry: Entry) -> Any:
    """Import a script from its file, as the module that it is when installed."""
    spec = spec_from_file_location(f"workbench.analyses.{entry.script.stem}", entry.script)
    assert spec is not None
    assert spec.loader is not None
    if spec.name not in sys.modules:
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules[spec.name].run


def _save(fit: Any, path: Path) -> None:
    if isinstance(fit, wb.Fit):
        fit.save(path)
    else:
        marked = fit.copy()
        marked.attrs = {**fit.attrs, MARK: 1}
        netcdf.write(marked, path, DRAWS)


def _print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(max_rows=SUMMARY_ROWS)}")


def _check_blocks(
    name: str, sections: ReportSections, expected: tuple[Status, ...], anchor: str
) -> list[page.Block]:
    status, fit = sections.verdict.status, sections.fit
    remark = "" if status == "pass" else "This analysis expects that."
    if status not in expected:
        remark = f"Unexpected: this analysis wanted {' or '.join(expected)}."
    details = sections.comparisons()
    if status == "fail":
        details += sections.errors()
    if fit is not None:
        details = [sections.summary, *details, page.Facts(sampling_facts(fit))]
    blocks = [page.Heading(name, 3, anchor), *sections.judgement(remark)]
    if isinstance(fit, wb.Fit):
        blocks.append(page.Folded("The story, its priors and its source", story_blocks(fit)))
    title = "The comparisons" if fit is None else "The summary and the comparisons"
    return [*blocks, page.Folded(title, details)] if details else blocks


def _write_page(entry: Entry, study: Study, result: Result) -> None:
    data = ["--data", study.file.name] if study.file else []
    command = shlex.join(["workbench", "run", entry.name, "--seed", str(study.seed), *data])
    blocks = [
        page.Heading("What did it find?"),
        *study.blocks,
        page.Heading("To repeat it"),
        page.Facts({"command": command, "time": f"{result.seconds:.1f} s"} | versions()),
        page.Folded(entry.script.name, [page.Code(entry.script.read_text("utf-8"))]),
    ]
    values = {"entry": entry, "result": result, "verdicts": study.verdicts, "blocks": blocks}
    write_page(study.out / PAGE, "analysis", title=entry.title, **values)
