"""An analysis's page: its prose and code in order, with what each cell showed beneath it."""

import ast
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from workbench.analyses.runner.catalogue import Entry
from workbench.analyses.runner.cells import Cell, Text
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.result import PAGE, Result
from workbench.api.reporting.pages import write_page
from workbench.api.reporting.report import versions
from workbench.report.page import Beside, Block, Code, Facts, Folded, Heading, Prose

CHECKOUT = Path(__file__).resolve().parents[2]  # an installed wheel has no tests
CITED_TEST = re.compile(r"`(tests/\w+\.py)::(\w+)`")
THROUGH_A_CITATION = re.compile(r".*?`tests/.*?\n\n|.+", re.DOTALL)
SAME_FILE_TWICE = re.compile(r"(`tests/\S+`)\s+and\s+\1")
LAST_EQUATION = re.compile(r"(.*)^(\$\$[^$]+\$\$)", re.DOTALL | re.MULTILINE)


def add_cell(blocks: list[Block], cell: Cell) -> None:
    if isinstance(cell, Text):
        blocks += _prose_with_tests(cell.markdown)
    elif cell.title:
        blocks.append(Folded(cell.title, [Code(cell.source)]))
    elif isinstance(cell.statements[0], ast.FunctionDef) and (parts := _ending_in_equation(blocks)):
        blocks[-1:] = [Prose(parts[1]), Beside([Prose(parts[2]), Code(cell.source)])]
    elif not all(ast.unparse(each).startswith("study.") for each in cell.statements):
        blocks.append(Code(cell.source))  # a call of the study is shown by what it writes


def _prose_with_tests(markdown: str) -> Iterator[Block]:
    """A test's source is folded under the paragraph that cites it."""
    for part in filter(str.strip, THROUGH_A_CITATION.findall(markdown)):
        sources = {name: cited_test(file, name) for file, name in CITED_TEST.findall(part)}
        if all(sources.values()):
            yield Prose(SAME_FILE_TWICE.sub(r"\1", CITED_TEST.sub(r"`\1`", part)))
            for name, source in sources.items():
                yield Folded(f"The test: {' '.join(name.split('_')[1:])}", [Code(source)])
        else:
            yield Prose(part)


def cited_test(file: str, name: str) -> str:
    if not (path := CHECKOUT / file).is_file():
        return ""
    source = path.read_text("utf-8")
    found = (node for node in ast.parse(source).body if getattr(node, "name", "") == name)
    return next((ast.get_source_segment(source, node) or "" for node in found), "")


def _ending_in_equation(blocks: list[Block]) -> re.Match[str] | None:
    last = blocks[-1] if blocks else None
    return LAST_EQUATION.fullmatch(last.markdown) if isinstance(last, Prose) else None


def write_lesson(entry: Entry, request: Request, blocks: list[Block], result: Result) -> None:
    source = entry.script.read_text("utf-8")
    start = ["workbench", "run", entry.name] if request.gallery else ["python", entry.script.name]
    options = [
        "--seed",
        str(request.seed),
        *(["--data", request.file.name] if request.file else []),
    ]
    tables = dict.fromkeys(re.findall(r"""table_path\(["'](\w+)["']\)""", source))
    facts = {"script": f"{'analyses/' * bool(request.gallery)}{entry.script.name}, also below"}
    facts |= {"data": ", ".join(f"analyses/tables/{t}.csv" for t in tables)} if tables else {}
    ending: list[Block] = [
        Heading("To repeat it"),
        Prose(
            f"```\n{shlex.join([*start, *options])}\n```\n\n"
            "Add `--notebook` to get it as a Jupyter notebook too. To change it, copy the script "
            "under any name and run the copy with `python`; it writes a page of its own."
        ),
        Facts(facts | {"time": f"{result.seconds:.1f} s"} | versions()),
        Folded("The whole script", [Code(source)]),
    ]
    others = [None, *request.gallery, None]
    place = others.index(entry) if entry in others else 0
    write_page(
        request.out / entry.name / PAGE,
        "analysis",
        title=entry.title,
        entry=entry,
        result=result,
        blocks=[*blocks, *ending],
        in_gallery=bool(place),
        before=others[place - 1],
        after=others[place + 1],
    )
