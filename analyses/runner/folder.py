"""The files in an analysis's folder, and how each is told from one that someone put there."""

import base64
from pathlib import Path

from workbench.analyses.runner.catalogue import Entry
from workbench.analyses.runner.notebook import NOTEBOOK, notebook_path
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.result import PAGE, RECORD, RECORD_KIND, Result
from workbench.api.reporting.pages import PAGES
from workbench.api.storage import netcdf
from workbench.api.storage.files import Kind, check_destination, start_of

MARK = "written_by_workbench_run"


def _is_figure(path: Path) -> bool:
    """An earlier release left no mark, but the page beside a figure holds a copy of it."""
    if MARK.encode() in start_of(path):
        return True
    page = path.with_name(PAGE)
    return page.is_file() and base64.b64encode(path.read_bytes()) in page.read_bytes()


def _is_draws(path: Path) -> bool:
    """An earlier release left no mark on another sampler's draws, but recorded their check."""
    if netcdf.FIT.recognises(path) or netcdf.holds(path, "/", MARK):
        return True
    result = Result.load(path.parent)
    checked = [outcome["name"] for outcome in result.outcomes] if result else []
    return path.stem in checked and netcdf.holds(path, "posterior")


FIGURE = Kind("a figure from an analysis", _is_figure)
DRAWS = Kind("the draws of an analysis", _is_draws)


def check_folder(entry: Entry, request: Request) -> None:
    """Refuse now, and not after minutes of work, if a file that it needs is someone else's."""
    if (folder := request.out / entry.name).exists():
        check_destination(folder / PAGE, PAGES["analysis"])
        check_destination(folder / RECORD, RECORD_KIND)
        if request.notebook:
            check_destination(notebook_path(entry, request.out), NOTEBOOK)
