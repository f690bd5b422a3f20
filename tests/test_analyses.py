import json

import arviz_base
import numpy as np
import pytest

from tests.support import as_datatree
from workbench.analyses.runner.catalogue import QUICKEST, catalogue
from workbench.analyses.runner.study import Study
from workbench.cli import main
from workbench.results import Verdict


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.gallery] * (name != QUICKEST)) for name in catalogue()],
)
def test_analysis_gets_its_expected_verdicts_and_writes_its_results(name, tmp_path, capsys):
    assert main(["run", name, "--out", str(tmp_path), "--json"]) == 0, capsys.readouterr().err
    assert json.loads(capsys.readouterr().out)[name]
    assert list((tmp_path / name).glob("*.png"))
    assert "could not be drawn" not in (tmp_path / name / "report.html").read_text("utf-8")
    assert f"{name}/report.html" in (tmp_path / "index.html").read_text("utf-8")
    for saved in (tmp_path / name).glob("*.nc"):
        assert "posterior" in arviz_base.convert_to_datatree(str(saved)).children


def test_an_unexpected_verdict_spoils_the_study(tmp_path):
    study = Study(tmp_path)
    study.check("on purpose", None, Verdict("fail", "none"), expect="fail")
    assert study.as_expected
    study.check("by accident", None, Verdict("inconclusive", "none"))
    assert not study.as_expected


def test_the_page_diagnoses_the_first_draws_unless_others_are_marked_as_main(tmp_path):
    study, verdict = Study(tmp_path), Verdict("no-reference", "none")
    draws = as_datatree({"w": np.random.default_rng(0).normal(size=(2, 4))})
    for name, is_main, shown in [("a", False, "a"), ("b", False, "a"), ("c", True, "c")]:
        study.check(name, draws, verdict, main=is_main)
        assert f"“{shown}”" in study.main_diagnostics()[1].words


def test_an_unknown_analysis_is_bad_input(capsys):
    assert main(["run", "nope"]) == 2
    assert "linear-regression" in capsys.readouterr().err
