"""One page on a fit: is it computed right, does it suit the data, and what did it find?"""

import inspect
import os
import platform
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.reporting.glossary import target_name
from workbench.api.reporting.pages import PAGES, write_page
from workbench.api.reporting.scalars import Scalars, Show
from workbench.api.reporting.sections import (
    MOST_OBSERVED,
    RELIABILITY,
    ReportSections,
    estimates_of,
)
from workbench.api.reporting.settings_text import settings_line
from workbench.api.reporting.story_text import story_blocks
from workbench.api.storage.files import check_destination
from workbench.contract import Contract
from workbench.exact.posterior import Posterior
from workbench.progress import shown_as
from workbench.report.page import Block, Code, Facts, Heading, Paragraph, Table, render

NOTEBOOK_ROWS = 12
PACKAGES = ("workbench", "jax", "numpyro", "arviz", "numpy", "scipy")
ONLY_THE_COMPUTATION = "This verdict is about the draws: a straight line through a curve can pass."


@shown_as("writing the report")
def write_report(
    fit: BaseFit, path: str | os.PathLike[str], exact: Posterior | None = None, show: Show = None
) -> ReportSections:
    """Verify and critique a fit, and write one HTML page that works offline."""
    check_report_destination(path)
    if show is not None:
        Scalars.of(fit, show)  # refuse an unknown name before the slow work
    began = time.perf_counter()
    sections = ReportSections.of(fit, exact, show)
    checking = {"verifying": f"{time.perf_counter() - began:.2f} s"}
    blocks = [
        Heading("Is the computation right?"),
        *sections.judgement(),
        Paragraph(ONLY_THE_COMPUTATION),
        Heading("Does the model suit the data?"),
        *sections.suitability(),
        Heading("What did it find?"),
        *sections.estimates(),
        *sections.marginals(),
        *sections.priors(),
        *sections.predictions(),
        *sections.replicates(),
        Heading("The story", 3),
        *story_blocks(fit),
        Heading("How do I know?"),
        *sections.comparisons(),
        *sections.reliability(),
        *sections.diagnostics(),
        *sections.pairs(),
        Heading("To repeat it"),
        Code(_calls(fit, Path(path).name)),
        Facts(sampling_facts(fit) | checking | versions()),
    ]
    write_page(path, "fit", blocks=blocks, **_titles(fit))
    return sections


def check_report_destination(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is a web page, so its name must end in .html: {path}")
    check_destination(path, PAGES["fit"])


def fit_html(fit: BaseFit) -> str:
    """A notebook's view of a fit. It verifies nothing and compiles nothing."""
    scalars = Scalars.of(fit)
    title = "The posterior"
    if scalars.total > NOTEBOOK_ROWS:
        title += f": the first {NOTEBOOK_ROWS} of {scalars.total:,} quantities"
    first = scalars.take(range(min(len(scalars.names), NOTEBOOK_ROWS)))
    summary = first.summary()
    reliability = summary[list(RELIABILITY)].rename(columns=RELIABILITY)
    table = Table.of(title, pd.concat([estimates_of(summary), reliability], axis=1))
    blocks: list[Block] = [Paragraph(w) for w in (settings_line(fit.model), *fit.notes) if w]
    if fit.alarm:
        blocks.insert(0, Paragraph(fit.alarm, True))
    return render("notebook", blocks=[*blocks, table], **_titles(fit))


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


def _calls(fit: BaseFit, page: str) -> str:
    """The calls that make this fit again. A fit does not keep the path of its table."""
    sizes, attrs = fit.idata["posterior"].sizes, fit.idata.attrs
    data = "{" + ", ".join(f"{name!r}: ..." for name in fit.data) + "}"
    if Contract(fit.model).named_columns:
        data = "your_file"
    elif inputs := [entry.name for entry in getattr(fit.encoding, "inputs", ())]:
        data = f"wb.table(your_file, y={getattr(fit.encoding, 'target', None)!r}, x={inputs})"
    options = {"seed": int(attrs.get("seed", 0)), "chains": sizes["chain"], "draws": sizes["draw"]}
    options |= {name: attrs[name] for name in ("target_accept", "shortcuts") if name in attrs}
    given = ", ".join(f"{name}={value}" for name, value in options.items())
    model = Contract(fit.model).name
    if not inspect.isroutine(fit.model):
        model += "(...)  # with the settings above"
    return (
        f"model = {model}\ndata = {data}\nfit = wb.fit(model, data, {given})\n"
        f"fit.report({page!r})  # show=[...] chooses the parameters\n"
    )
