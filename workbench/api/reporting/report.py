"""One page on a fit: can I trust it, what did it find, and how do I know?"""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.api.reporting.pages import PAGES, write_page
from workbench.api.reporting.scalars import Scalars
from workbench.api.reporting.story_text import resolved_settings, story_blocks, target_name
from workbench.api.storage.files import check_destination
from workbench.api.verify import Subject
from workbench.contract import Contract
from workbench.exact.posterior import Posterior
from workbench.report.page import (
    Block,
    Facts,
    Heading,
    Judgement,
    Paragraph,
    Picture,
    Table,
    render,
)
from workbench.results import Verdict

SUMMARY_ROWS = 30
LONE_ROWS = 10
NOTEBOOK_ROWS = 12
MOST_OBSERVED = 3
PACKAGES = ("workbench", "jax", "numpyro", "arviz", "numpy", "scipy")


def write_report(
    fit: BaseFit, path: str | os.PathLike[str], exact: Posterior | None = None
) -> Verdict:
    """Verify a fit and write one HTML page that works offline. Return the verdict."""
    check_report_destination(path)
    began = time.perf_counter()
    sections = ReportSections.of(fit, exact)
    checking = {"verifying": f"{time.perf_counter() - began:.2f} s"}
    blocks = [
        Heading("Can I trust this fit?"),
        *sections.judgement(),
        Heading("What did it find?"),
        sections.summary,
        *sections.marginals(),
        *sections.predictions(),
        Heading("The story", 3),
        *story_blocks(fit),
        Heading("How do I know?"),
        *sections.comparisons(),
        *sections.errors(),
        *sections.diagnostics(),
        Heading("To repeat it"),
        Facts(sampling_facts(fit) | checking | versions()),
    ]
    write_page(path, "fit", blocks=blocks, **_titles(fit))
    return sections.verdict


def check_report_destination(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is a web page, so its name must end in .html: {path}")
    check_destination(path, PAGES["fit"])


def fit_html(fit: BaseFit) -> str:
    """A notebook's view of a fit. It verifies nothing and compiles nothing."""
    scalars = Scalars.of(fit)
    title = "Posterior summary"
    if scalars.total > NOTEBOOK_ROWS:
        title += f": the first {NOTEBOOK_ROWS} of {scalars.total:,} quantities"
    first = scalars.take(range(min(len(scalars.names), NOTEBOOK_ROWS)))
    settings = (f"{name} = {value}" for name, value in resolved_settings(fit.model).items())
    blocks: list[Block] = [Paragraph(words) for words in ("; ".join(settings), *fit.notes) if words]
    if fit.alarm:
        blocks.insert(0, Paragraph(fit.alarm, True))
    return render("notebook", blocks=[*blocks, Table.of(title, first.summary())], **_titles(fit))


@dataclass
class ReportSections:
    """The parts of a page about one Fit or DataTree. Each is computed only if it is asked for."""

    fit: Any
    verdict: Verdict
    exact: Posterior | None = None  # the verdict's reference

    @classmethod
    def of(cls, fit: Any, exact: Posterior | None = None, verdict: Verdict | None = None) -> Self:
        """Verify the fit, unless a verdict is given. That may rest on another reference."""
        if verdict and not (isinstance(fit, BaseFit) and verdict.resolution):
            return cls(fit, verdict)
        subject = Subject(fit, exact)
        verdict, found = verdict or subject.verdict(), subject.reference
        if isinstance(found, Posterior) and found.method in verdict.reference:
            return cls(fit, verdict, found)
        return cls(fit, verdict)

    def judgement(self, remark: str = "") -> list[Block]:
        notes = (note for note in getattr(self.fit, "notes", ()) if note not in self.verdict.notes)
        return [Judgement(self.verdict, remark), *(Paragraph(note, True) for note in notes)]

    @cached_property
    def _scalars(self) -> Scalars:
        """All of them, or as many as a table holds."""
        scalars = Scalars.of(self.fit)
        if len(scalars.names) <= SUMMARY_ROWS:
            return scalars
        broken = np.flatnonzero(~np.isfinite(scalars.draws).all(axis=(0, 1)))
        # A site that is one number, such as a noise scale, is wanted however well it was sampled.
        alone = [index for index, name in enumerate(scalars.names) if not name.endswith("]")]
        chosen = [*alone[:LONE_ROWS], *broken, *scalars.worst(SUMMARY_ROWS, self.verdict)]
        return scalars.take(list(dict.fromkeys(chosen or range(SUMMARY_ROWS)))[:SUMMARY_ROWS])

    @cached_property
    def summary_frame(self) -> tuple[str, Any]:
        scalars, title = self._scalars, "Posterior summary, with 90% intervals"
        if len(scalars.names) < scalars.total:
            title += f": {len(scalars.names)} of {scalars.total:,} quantities, including the worst"
        return title, scalars.summary()

    @property
    def summary(self) -> Table:
        return Table.of(*self.summary_frame)

    def comparisons(self) -> list[Block]:
        title = f"The worst comparison of each kind, out of {len(self.verdict.checks):,}"
        return [Table(title, self.verdict.worst_rows())] if self.verdict.checks else []

    def marginals(self) -> list[Block]:
        over = " over the exact posterior density" if self.exact else ""
        many = self._scalars.total > _plots().plots.MOST_PANELS
        return _picture(
            f"The draws{over}.{' Only the worst parameters are shown.' * many}",
            lambda: _plots().plot_marginals(self.fit, self.exact or False, self.verdict),
        )

    def predictions(self) -> list[Block]:
        if not isinstance(self.fit, BaseFit):
            return []
        against = ", against the exact ones" if self.exact and self.exact.predicts else ""
        return _picture(
            f"Predictions from the draws{against}.",
            lambda: _plots().plot_predictions(self.fit, self.exact or False),
        )

    def errors(self) -> list[Block]:
        return _picture(
            "Every error, in units of its Monte Carlo error. Correct draws scatter about zero "
            "like a standard normal. A comparison fails only beyond a limit that allows for "
            "how many there are.",
            lambda: _plots().plot_errors(self.verdict),
        )

    def diagnostics(self) -> list[Block]:
        plots, fit, few = _plots(), self.fit, (self._scalars, self.verdict)
        pictures: list[tuple[Any, ...]] = [
            (
                "Ranks. Each line is a chain's share of low ranks, less the share expected. "
                "A chain that arches far from the others samples something else. Black dots mark "
                "where, and a few appear by chance.",
                plots.plot_rank,
                *few,
            ),
            (
                "Traces, a colour to each chain. They should overlap, with no drift and no flat "
                "stretch. Black ticks mark divergences.",
                plots.plot_trace,
                *few,
            ),
            (
                "Energy. If one transition changes it much less than it varies overall, or a "
                "chain's BFMI is left of the dashed line, the tails are hard to reach.",
                plots.plot_energy,
                fit,
            ),
            (
                "Pairs. Black crosses are divergences; a cluster of them shows where the "
                "posterior is too sharp for the sampler.",
                plots.plot_pairs,
                *few,
            ),
        ]
        pictures += [
            (
                "Posterior predictive check. If the data stands apart from the sampled data "
                "sets, the story does not suit it, however well it was sampled.",
                plots.plot_replicates,
                fit,
                site,
            )
            for site in getattr(fit, "observed", [])[:MOST_OBSERVED]
        ]
        return [block for picture in pictures for block in _picture(*picture)]


def sampling_facts(fit: Any) -> dict[str, str]:
    """The seed, the sizes, what the sampler chose and how long it took."""
    idata = getattr(fit, "idata", fit)
    sizes = idata["posterior"].sizes
    facts = {"seed": ""} if "seed" in idata.attrs else {}
    facts |= {"chains": str(sizes["chain"]), "draws in each": f"{sizes['draw']:,}"}
    for name, value in idata.attrs.items():
        if name == "seconds":
            facts["fitting"] = f"{value:.2f} s"
        elif isinstance(value, float | int | np.number) or len(str(value)) < 200:
            facts[name.replace("_", " ")] = (
                f"{value:.3g}" if isinstance(value, float) else str(value)
            )
    return facts


def versions() -> dict[str, str]:
    found = (
        f"{d.name} {d.version}" for name in PACKAGES for d in metadata.distributions(name=name)
    )
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return {"page written with": ", ".join([*dict.fromkeys(found), system])}


def _titles(fit: BaseFit) -> dict[str, str]:
    sizes = fit.idata["posterior"].sizes
    observed = [
        f"{int(np.prod(fit.sites[name].shape)):,} values of {target_name(fit, name)}"
        for name in fit.observed
    ]
    drawn = f"{sizes['chain']} × {sizes['draw']:,} draws"
    return {
        "title": f"Fit of {Contract(fit.model).name}",
        "subtitle": ", given ".join(filter(None, [drawn, " and ".join(observed[:MOST_OBSERVED])])),
    }


def _plots() -> Any:
    """Matplotlib is slow to import, and a notebook's view of a fit does without it."""
    from workbench import plots

    return plots


def _picture(caption: str, plot: Callable[..., Any], *arguments: Any) -> list[Block]:
    """Draw a plot if it applies. A broken fit needs its page most, so a failure is only noted."""
    from workbench.report.style import NothingToPlot, as_svg

    try:
        figure = plot(*arguments)
        return [Picture(as_svg(figure), "image/svg+xml", caption, figure.get_figwidth())]
    except NothingToPlot:
        return []
    except Exception as error:
        subject = caption.partition(".")[0]
        return [Paragraph(f"{subject}: could not be drawn. {type(error).__name__}: {error}", True)]
