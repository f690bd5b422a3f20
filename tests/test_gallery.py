"""`workbench run`, on small analyses that sample nothing."""

import json
import multiprocessing
import subprocess
import sys

import pytest

from workbench.analyses import _catalogue
from workbench.analyses._request import Request
from workbench.analyses._workers import conduct_all
from workbench.cli import main

SCRIPT = '''"""The {name} analysis."""
import os, time
import numpy as np
from arviz_base import from_dict
from workbench.analyses._study import main
from workbench.results import Verdict

TOPIC = "Checking"

def run(study):
    {body}

if __name__ == "__main__":
    main(run)
'''
PASSES = 'study.check("alone", None, Verdict("pass", "none"))'


@pytest.fixture
def analyses(tmp_path, monkeypatch):
    """Write scripts with the given bodies, and make them the whole catalogue."""
    folder = tmp_path / "scripts"
    folder.mkdir()
    monkeypatch.setattr(_catalogue, "FOLDER", folder)

    def write(**bodies):
        for name, body in bodies.items():
            (folder / f"{name}.py").write_text(SCRIPT.format(name=name, body=body))
        return _catalogue.catalogue()

    return write


def test_the_gallery_carries_on_past_a_crash_an_error_and_a_surprise(analyses, tmp_path, capsys):
    analyses(
        a_crash="os._exit(9)",
        b_error=f'{PASSES}; raise KeyError("<b>")',
        c_surprise='study.claim("Up is down.", False)',
        d_good=PASSES,
    )
    out = tmp_path / "out"
    assert main(["run", "--out", str(out), "--json", "--jobs", "2"]) == 1
    printed = capsys.readouterr()
    statuses = {name: [o["status"] for o in own] for name, own in json.loads(printed.out).items()}
    assert statuses == {
        "a-crash": ["error"],
        "b-error": ["pass", "error"],
        "c-surprise": ["fail"],
        "d-good": ["pass"],
    }
    assert "d-good: alone: PASS" in printed.err
    index = (out / "index.html").read_text("utf-8")
    assert "1 of 4 came out as expected" in index
    assert "exit code 9" in index
    assert "<b>" not in index
    assert "a-crash/report.html" not in index
    assert "KeyError" in (out / "b-error" / "report.html").read_text("utf-8")

    assert main(["run", "d-good", "--out", str(out)]) == 0
    assert "1 of 4 came out as expected" in (out / "index.html").read_text("utf-8")


def test_an_interrupt_stops_a_worker_in_the_middle_of_an_analysis(analyses, tmp_path):
    def interrupt(line):
        raise KeyboardInterrupt

    entries = list(analyses(endless=f"{PASSES}; time.sleep(1e6)").values())
    before = multiprocessing.active_children()
    with pytest.raises(KeyboardInterrupt):
        list(conduct_all(entries, Request(tmp_path), 1, interrupt))
    assert multiprocessing.active_children() == before


def test_a_script_writes_its_own_page_with_the_diagnostics_of_a_datatree(analyses, tmp_path):
    draws = '{"posterior": {"w": np.random.default_rng(0).normal(size=(4, 500, 2))}}'
    (entry,) = analyses(
        tree=f'study.check("w", from_dict({draws}), expect="no-reference")'
    ).values()
    done = subprocess.run([sys.executable, entry.script, "--out", tmp_path], capture_output=True)
    assert done.returncode == 0, done.stderr
    html = (tmp_path / "tree" / "report.html").read_text("utf-8")
    assert html.count("<img") == 4  # marginals, ranks, traces and pairs
    assert "could not be drawn" not in html


def test_data_goes_only_to_an_analysis_that_reads_it(analyses, tmp_path, capsys):
    analyses(deaf=PASSES, reader="study.claim('It is five.', int(study.file.read_text()) == 5)")
    file, out = tmp_path / "number.txt", tmp_path / "out"
    options = ["--out", str(out), "--data", str(file)]
    assert main(["run", "reader", *options]) == 2
    assert "does not exist" in capsys.readouterr().err
    file.write_text("5")
    for names in (["deaf"], []):
        assert main(["run", *names, *options]) == 2
        assert "deaf does not read --data. These do: reader." in capsys.readouterr().err
    assert not out.exists()
    assert main(["run", "reader", *options]) == 0
    file.write_text("five")
    assert main(["run", "reader", *options]) == 2


def test_someone_elses_index_is_not_replaced(analyses, tmp_path):
    analyses(good=PASSES)
    (tmp_path / "index.html").write_text("my site")
    assert main(["run", "--out", str(tmp_path)]) == 2
    assert (tmp_path / "index.html").read_text() == "my site"
