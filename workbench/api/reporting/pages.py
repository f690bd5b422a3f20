"""Write an HTML page, over nothing but an earlier page from the same template."""

import os
from typing import Any

from workbench.api.storage.files import Kind, replacing, start_of
from workbench.report.page import SIGNATURE, render


def _kind(name: str, mark: str) -> Kind:
    """Every page has the signature. `mark` is text that only this template writes."""
    return Kind(name, lambda path: all(s.encode() in start_of(path) for s in (SIGNATURE, mark)))


PAGES = {
    "fit": _kind("a report on a fit", "<title>Fit of "),
    "analysis": _kind("the page of an analysis", '<ul class="outcomes">'),
    "gallery": _kind("a gallery", "The analyses</title>"),
}


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    with replacing(path, PAGES[template]) as file:
        file.write(render(template, **values).encode(errors="replace"))
