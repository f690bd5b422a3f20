import json

import arviz_base
import pytest

from workbench.analyses._catalogue import catalogue
from workbench.analyses._study import Study
from workbench.cli import main
from workbench.results import Verdict


@pytest.mark.parametrize("name", catalogue())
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


def test_an_unknown_analysis_is_bad_input(capsys):
    assert main(["run", "nope"]) == 2
    assert "linear-regression" in capsys.readouterr().err
