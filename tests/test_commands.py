"""`workbench fit`, `predict`, `verify` and `compare`."""

import dataclasses
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.penguins import PENGUINS, penguins_fit
from tests.test_architecture import run_python
from workbench import models
from workbench.cli import main, output
from workbench.cli.models import CLASSES
from workbench.cli.settings import parse_setting
from workbench.models.parts.text import describe_setting
from workbench.results import Classification

FIT = "fit linear penguins.csv --y body_mass_g --x flipper_length_mm --x species"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


def test_penguins_in_three_commands(run):
    shown = run(f"{FIT} --out line.nc")
    for expected in ("w[species=Gentoo]", "lines 5, 273", "HalfNormal(scale=800.8)", "PASS"):
        assert expected in shown.out
    assert "Saved line.nc" in shown.err
    run("fit linear penguins.csv --y body_mass_g --x year --x island --out other.nc")
    ranked = json.loads(run("compare other.nc line.nc --json").out)
    assert [row["fit"] for row in ranked] == ["line.nc", "other.nc"]

    shown = run("predict line.nc penguins.csv")
    frame = pd.read_csv(io.StringIO(shown.out))
    assert list(frame) == ["mean", "sd", "lower", "upper"]
    expected = penguins_fit().predict(PENGUINS)
    np.testing.assert_allclose(frame.T, [expected.mean, expected.sd, *expected.interval()])
    assert "2 of 344 rows left empty" in shown.err
    assert run("predict line.nc penguins.csv --out new.csv").out == ""
    assert pd.read_csv("new.csv").equals(frame)
    rows = json.loads(run("predict line.nc penguins.csv --of mean --json").out)
    assert (rows[0]["sd"], rows[3]["mean"]) == (expected.mean_sd[0], None)
    assert json.loads(run("verify line.nc --json").out)["status"] == "pass"


def test_settings_are_options_and_a_check_that_does_not_pass_exits_1(run):
    settings = "--prior-sd [100,500,500] --noise-sd HalfNormal(900) --draws 10"
    result = json.loads(run(f"{FIT} {settings} --out fit.nc --json", status=1).out)
    assert "prior_sd=[100, 500, 500], noise_sd=HalfNormal(scale=900)" in result["model"]
    assert (result["dropped"], result["verdict"]["status"]) == ([5, 273], "inconclusive")
    assert "INCONCLUSIVE" in run("verify fit.nc", status=1).out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit linear penguins.csv --y body_mas --out f.nc", "Did you mean 'body_mass_g'"),
        ("fit linear absent.csv --y y --out f.nc", "absent.csv: No such file"),
        ("fit linear penguins.csv --out f.nc", "pass --y"),
        ("fit linear penguins.csv --y species --out f.nc", "'species' holds labels"),
        (f"{FIT} --out ./penguins.csv", "never overwritten"),
        (f"{FIT} --out absent/f.nc", "no folder"),
        (f"{FIT} --out f.nc --alpha 2", "has no --alpha"),
        (f"{FIT} --out f.nc --noise-sd -1", "noise_sd must be positive"),
        (f"{FIT} --out f.nc --noise-sd HalfNorml(1)", "the nearest is HalfNormal"),
        (f"{FIT} --out f.nc --noise-sd HalfNormal(-1)", "--noise-sd cannot be"),
        (f"{FIT} --out f.nc --noise-sd open('f.nc','w')", "no prior or kernel called open"),
        (f"{FIT} --out f.nc --noise-sd (1).real", "not a number"),
        ("predict penguins.csv penguins.csv", "not a saved fit"),
        ("predict f.nc penguins.csv --probability 90", "between 0 and 1"),
        ("predict penguins.csv penguins.csv --out penguins.csv", "never overwritten"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, tmp_path, command, message):
    shown = run(command, status=2)
    assert message in shown.err.splitlines()[-1]
    assert shown.out == ""
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [PENGUINS.read_bytes()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("false", "False"),
        ("1e-3", "0.001"),
        ("tanh", "'tanh'"),
        ("Matern52(2) + White", describe_setting(models.Matern52(2) + models.White())),
        ("dist.Normal(-1, scale=2)", "Normal(loc=-1, scale=2)"),
        ("Dirichlet([1, 2])", "Dirichlet(concentration=[1, 2])"),
    ],
)
def test_a_setting_is_parsed(text, expected):
    assert describe_setting(parse_setting("--option", text)) == expected


def test_help_lists_every_setting_of_every_model(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help"])
    shown = " ".join(capsys.readouterr().out.split()).split("that have them")[1]
    for name, kind in CLASSES.items():
        fields = [field.name for field in dataclasses.fields(getattr(models, kind))]
        for setting in fields[:4] if name == "regression" else fields:  # the table gives the rest
            owners = shown.split(f"--{setting.replace('_', '-')} VALUE ")[1].split(" --")[0]
            assert name in owners.replace("- ", "-").replace(",", " ").split()


def test_a_label_cannot_become_a_formula():
    classes = np.array(["+a", "-b", "=1+1", "@c", "plain"])
    probabilities = np.vstack([np.eye(5), np.full(5, np.nan)])
    frame = output.prediction_frame(Classification(probabilities, classes), 0.9, "observation")
    output.write_predictions(frame, None, file := io.StringIO(), as_json=False)
    header, *rows = (line.split(",") for line in file.getvalue().splitlines())
    assert header == ["predicted", *(f"p_{label}" for label in classes)]
    assert [row[0] for row in rows] == ["'+a", "'-b", "'=1+1", "'@c", "plain", ""]


def test_help_and_list_import_nothing_heavy():
    code = """
import contextlib, sys
from workbench.cli import main
for words in (["--help"], ["fit", "linear", "--prior-sd", "2"], ["list"]):
    with contextlib.suppress(SystemExit):
        main(words)
print([name for name in ("jax", "pandas", "numpy") if name in sys.modules])
"""
    assert run_python(code) == "[]"
