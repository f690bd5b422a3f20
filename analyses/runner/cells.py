"""Read a script as cells. A string that stands alone is prose, and the rest is code.

A comment `# %%` starts a new cell of code. Words after it fold that cell under them on the page.
"""

import ast
import re
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

MARKER = re.compile(r"# %%(.*)")


class Text(NamedTuple):
    markdown: str


class Program(NamedTuple):
    source: str
    statements: list[ast.stmt]  # with the script's own line numbers
    title: str = ""


type Cell = Text | Program


def read_cells(script: Path) -> list[Cell]:
    """The first line of the docstring is the title, which is no part of any cell."""
    source = decode_source(script.read_bytes())
    tree, lines = ast.parse(source, script), source.split("\n")
    cells: list[Cell] = []
    ends = [0, *(statement.end_lineno or 0 for statement in tree.body)]
    for statement, (start, end) in zip(tree.body, pairwise(ends), strict=True):
        match statement:
            case ast.Expr(ast.Constant(str(prose))):
                cells.append(Text((prose if cells else prose.partition("\n")[2]).strip()))
                continue
        own, title = lines[start:end], None
        for at, line in enumerate(lines[start : statement.lineno - 1]):
            if marker := MARKER.fullmatch(line):
                own, title = lines[start + at + 1 : end], marker[1].strip()
        if title is None and cells and isinstance(last := cells[-1], Program):
            cells[-1] = Program(
                "\n".join([last.source, *own]), [*last.statements, statement], last.title
            )
        else:
            cells.append(Program("\n".join(own).lstrip("\n"), [statement], title or ""))
    return cells
