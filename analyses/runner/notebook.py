"""Write an analysis as a Jupyter notebook, over nothing but an unedited one of ours."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from workbench.analyses.runner.catalogue import Entry
from workbench.analyses.runner.cells import Text, read_cells
from workbench.analyses.runner.request import Request
from workbench.api.storage.files import Kind, replacing

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook_path(entry: Entry, out: Path) -> Path:
    return out / entry.name / f"{entry.name}.ipynb"


def write_notebook(entry: Entry, request: Request) -> Path:
    import nbformat
    from nbformat import v4

    options = [f"seed={request.seed}"] * bool(request.seed)
    options += [f"file={str(request.file.resolve())!r}"] if request.file else []
    call = f"begin({', '.join(options)})"
    cells = [v4.new_markdown_cell(f"# {entry.title}")]
    for cell in read_cells(entry.script):
        if isinstance(cell, Text):
            cells.append(v4.new_markdown_cell(cell.markdown))
        else:
            cells.append(v4.new_code_cell(re.sub(r"\bbegin\(\)", lambda _: call, cell.source)))
    mark = _digest(cell.source for cell in cells)
    notebook = v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL, "workbench": mark})
    with replacing(path := notebook_path(entry, request.out), NOTEBOOK) as file:
        file.write(nbformat.writes(notebook).encode())
    return path


def _digest(sources: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(sources)).encode()).hexdigest()


def _is_unedited(path: Path) -> bool:
    try:
        notebook = json.loads(path.read_bytes())
        sources = ("".join(cell["source"]) for cell in notebook["cells"])
        return bool(notebook["metadata"]["workbench"] == _digest(sources))
    except (ValueError, KeyError, TypeError):
        return False


NOTEBOOK = Kind("an unedited notebook of an analysis", _is_unedited)
