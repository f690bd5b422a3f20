"""The lessons that ship: their form, their verdicts, their notebooks and copies of them."""

import ast
import json
import re
import shutil
import subprocess
import sys

import arviz_base
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from tests.support import as_datatree
from workbench import analyses, plots
from workbench.analyses.runner.catalogue import FIRST_FIVE, QUICKEST, catalogue
from workbench.analyses.runner.cells import Text, read_cells
from workbench.analyses.runner.lesson import CITED_TEST, cited_test
from workbench.analyses.runner.notebook import write_notebook
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.study import Study
from workbench.cli import main
from workbench.report.markup import markdown
from workbench.results import Verdict

SCREENFUL = 50
SECTIONS = [
    "The question",
    "The story",
    "The closed form",
    "The draws",
    "Is the computation right?",
    "Try next",
]
PUBLIC = {
    "workbench.analyses": analyses.__all__,
    "workbench.plots": plots.__all__,
    "workbench.results": ["Array"],
}


def quickest_or_in_the_gallery(names):
    cases = [pytest.param(name, marks=[pytest.mark.slow] * (name != QUICKEST)) for name in names]
    return pytest.mark.parametrize("name", cases)


@pytest.mark.parametrize("name", catalogue())
def test_a_lesson_has_its_sections_and_cites_tests_that_exist(name):
    cells = read_cells(catalogue()[name].script)
    prose = "\n\n".join(cell.markdown for cell in cells if isinstance(cell, Text))
    headings = re.findall("^## (.+)", prose.replace("The derivation", SECTIONS[2]), re.MULTILINE)
    assert [heading for heading in headings if heading in SECTIONS] == SECTIONS
    assert (cited := CITED_TEST.findall(prose))
    assert [test for test in cited if not cited_test(*test)] == []
    assert re.findall(r'.{0,20}(?:[\\$]|class="unread").{0,20}', markdown(prose)) == []


@pytest.mark.parametrize("name", catalogue())
def test_a_lesson_imports_only_public_names(name):
    for node in ast.walk(ast.parse(catalogue()[name].script.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("workbench"):
            public = re.fullmatch(r"workbench\.(models|estimators(\.\w+)?)", node.module)
            assert public or {alias.name for alias in node.names} <= set(PUBLIC[node.module])


@quickest_or_in_the_gallery(catalogue())
def test_analysis_gets_its_expected_verdicts_and_writes_its_results(name, tmp_path, capsys):
    assert main(["run", name, "--out", str(tmp_path), "--json"]) == 0, capsys.readouterr().err
    printed = capsys.readouterr()
    assert json.loads(printed.out)[name]
    assert len(printed.err.splitlines()) <= SCREENFUL
    html = (tmp_path / name / "report.html").read_text("utf-8")
    assert "could not be drawn" not in html
    assert html.index("<h2>The draws</h2>") < html.index("<figure>")
    assert f"{name}/report.html" in (tmp_path / "index.html").read_text("utf-8")
    for saved in (tmp_path / name).glob("*.nc"):
        assert "posterior" in arviz_base.convert_to_datatree(str(saved)).children


@quickest_or_in_the_gallery(FIRST_FIVE)
def test_a_notebook_runs_and_shows_its_figures_and_verdicts(name, tmp_path):
    (tmp_path / name).mkdir()
    path = write_notebook(catalogue()[name], Request(tmp_path))
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert study.outcomes and study.as_expected"))
    NotebookClient(notebook, resources={"metadata": {"path": str(path.parent)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert any("PASS" in output.get("text", "") for output in outputs)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_a_renamed_copy_follows_its_changed_data(tmp_path):
    copy = shutil.copy(catalogue()["sign-classifier"].script, tmp_path / "kcl3.py")
    first_part = copy.read_text("utf-8").partition('r"""\n## A tempting mistake')[0]
    assert "[0, 90]" in first_part
    copy.write_text(first_part.replace("[0, 90]", "[0, 90, 150]"), "utf-8")
    done = subprocess.run([sys.executable, "kcl3.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    # Only the angles from 60° to 90° are left, and over them cos ω has this mean.
    assert re.search(rf"mean of w\[0\] +{(1 - 3**0.5 / 2) * 6 / np.pi:.3f}"[:-1], done.stdout)
    assert "python kcl3.py" in (tmp_path / "out" / "kcl3" / "report.html").read_text("utf-8")


def test_an_unexpected_verdict_spoils_the_study(tmp_path):
    study = Study(tmp_path)
    study.check("on purpose", None, Verdict("fail", "none"), expect="fail")
    assert study.as_expected
    study.check("by accident", None, Verdict("inconclusive", "none"))
    assert not study.as_expected


def test_the_page_diagnoses_the_first_draws_unless_others_are_marked_as_main(tmp_path):
    study, verdict = Study(tmp_path), Verdict("no-reference", "none")
    draws = as_datatree({"w": np.random.default_rng(0).normal(size=(2, 4))})
    for name in "abc":
        study.check(name, draws, verdict, main=name == "b")
    before = [len(outcome.details) for outcome in study.blocks]
    study.diagnose_main_fit()
    assert list(np.greater([len(o.details) for o in study.blocks], before)) == [False, True, False]


def test_an_unknown_analysis_is_bad_input(capsys):
    assert main(["run", "nope"]) == 2
    assert "linear-regression" in capsys.readouterr().err
