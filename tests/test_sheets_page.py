"""docs/sheets.md names only things that exist."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

from workbench.analyses.runner.catalogue import catalogue

TESTS, LESSONS = Path(__file__).parent, catalogue()
PAGE = (
    (TESTS.parent / "docs" / "sheets.md").read_text(encoding="utf-8").partition("## Misprints")[0]
)
ROWS = [
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in PAGE.splitlines()
    if re.match(r"\| [A-Z]+-\d", line)
]


def names(cell):
    return re.findall(r"`(.+?)`", cell)


def test_every_sub_question_has_one_row():
    ids = [row[0] for row in ROWS]
    assert len(ids) == len(set(ids)) == 77


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_row_names_what_exists(row):
    id, question, answer, analyses, code, tests = row
    assert question
    assert answer
    for name in names(code):
        pkgutil.resolve_name(f"workbench.{name}")
    for name in names(analyses):
        assert re.match(r"[A-Z]+-\d+", id)[0] in LESSONS[name].questions
    for file, _, test in (name.partition("::") for name in names(tests)):
        defined = ast.parse((TESTS / file).read_bytes()).body
        assert test in [getattr(node, "name", None) for node in defined]
