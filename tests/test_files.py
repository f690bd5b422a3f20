"""An output replaces only its own kind of file, whole or not at all, and can always be printed."""

import errno
import io
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_base import from_dict

import workbench as wb
from tests.penguins import PENGUINS, penguins_fit
from workbench.api.reporting.pages import write_page
from workbench.api.reporting.report import check_report_destination
from workbench.cli import main, output
from workbench.exact.family_mixture import MixturePrediction
from workbench.results import Classification

FIT = "fit linear penguins.csv --y body_mass_g --x flipper_length_mm --x species --out"
PREDICT = "predict fit.nc penguins.csv --out"
REPORT = "report fit.nc --out"

WRITERS = {
    "fit": lambda path: shutil.copy(Path(__file__).parent / "format_1.nc", path),
    "other draws": lambda path: from_dict({"posterior": {"a": np.ones((2, 5))}}).to_netcdf(path),
    "climate": lambda path: xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(path, engine="h5netcdf"),
    "workbook": lambda path: pd.DataFrame({"a": [1]}).to_excel(path, engine="openpyxl"),
    "table": lambda path: path.write_text("mean,sd\n1,2\n"),
    "tests": lambda path: path.write_text("predicted,p_value\n1,0.2\n"),
    "annotated": lambda path: path.write_text("mean,sd,lower,upper,remark\n1,1,0,2,odd\n"),
    "site": lambda path: path.write_text("<!DOCTYPE html><title>Fit of my suit</title>"),
    "gallery": lambda path: write_page(
        path, "gallery", title="The analyses", topics={}, results=[]
    ),
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)
    penguins_fit().save("fit.nc")


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("kind", WRITERS)
def test_another_kind_of_file_is_refused_before_any_work(kind, monkeypatch, capsys):
    monkeypatch.setattr(wb, "table", None, raising=False)
    monkeypatch.setattr(wb, "load", None, raising=False)
    WRITERS[kind](Path("theirs.html"))
    before = folder()
    for command in (PREDICT, REPORT) if kind == "fit" else (PREDICT, REPORT, FIT):
        assert main(f"{command} theirs.html".split()) == 2
        assert "left alone" in capsys.readouterr().err
    for write in [penguins_fit().report] + [penguins_fit().save] * (kind != "fit"):
        with pytest.raises(ValueError, match="left alone"):
            write("theirs.html")
    assert folder() == before


def test_an_output_replaces_an_earlier_one_or_an_empty_file():
    WRITERS["fit"](Path("old.nc"))
    Path("empty.nc").touch()
    for name in ("old.nc", "empty.nc", "fit.nc"):
        penguins_fit().save(name)
        assert wb.load(name).columns == penguins_fit().columns
    for options in ("", "--of mean"):
        before = folder()
        assert main(f"{PREDICT} new.csv {options}".split()) == 0
        assert folder() != before
    write_page("fit.html", "fit", title="Fit of Own", subtitle="", blocks=[])
    check_report_destination("fit.html")


@pytest.mark.parametrize(
    "result",
    [
        Classification(np.eye(3), np.array(['a, "b"', "two\nlines", "重"])),
        Classification(np.eye(2), np.array([False, True])),
        MixturePrediction(np.eye(2), np.ones(2)),
    ],
)
def test_every_kind_of_prediction_is_recognised(result):
    with Path("new.csv").open("wb") as file:
        frame = output.prediction_frame(result, 0.9, "observation")
        output.write_predictions(frame, None, file, as_json=False)
    assert output.PREDICTIONS.recognises(Path("new.csv"))


@pytest.mark.parametrize("name", ["new.xlsx", "new.NC", "new.parquet", "new.json", "new.csv.gz"])
def test_csv_is_not_written_under_the_name_of_another_format(name, capsys):
    assert main(f"{PREDICT} {name}".split()) == 2
    assert "End the name in .csv" in capsys.readouterr().err
    assert not Path(name).exists()


def test_a_full_disk_gets_one_line_and_keeps_the_old_file(capsys):
    resource = pytest.importorskip("resource")
    assert main(f"{PREDICT} new.csv".split()) == 0
    before, limits = folder(), resource.getrlimit(resource.RLIMIT_FSIZE)
    capsys.readouterr()
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        statuses = [main(command.split()) for command in (f"{FIT} fit.nc", f"{PREDICT} new.csv")]
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            penguins_fit().save("fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    complaints = [line for line in capsys.readouterr().err.splitlines() if "workbench:" in line]
    assert complaints == [f"workbench: {name}: File too large." for name in ("fit.nc", "new.csv")]
    assert statuses == [2, 2]
    assert folder() == before


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_verdict_is_printed_in_any_encoding(encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding))
    assert main(["verify", "fit.nc"]) == 0
    assert b"PASS" in printed.getvalue()
    assert rb"\u219" in printed.getvalue()
