"""`workbench run`, on small analyses that sample nothing."""

import json
import multiprocessing
import subprocess
import sys
from functools import partial
from html import unescape

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from arviz_base import from_dict
from matplotlib.figure import Figure

import workbench as wb
from workbench.analyses.runner import catalogue
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.study import Study
from workbench.analyses.runner.workers import conduct_all
from workbench.cli import main

SCRIPT = '''"""The {name} analysis."""
import os, time
import numpy as np
from arviz_base import from_dict
from workbench.analyses import begin
from workbench.results import Verdict

TOPIC = "Checking"
QUESTIONS = ["WS-2"]
TAKES_DATA = {takes_data}
study = begin()
{body}
'''
PASSES = 'study.check("alone", None, Verdict("pass", "none"))'


@pytest.fixture
def analyses(tmp_path, monkeypatch):
    """Write scripts with the given bodies, and make them the whole catalogue."""
    folder = tmp_path / "scripts"
    folder.mkdir()
    monkeypatch.setattr(catalogue, "FOLDER", folder)

    def write(**bodies):
        for name, body in bodies.items():
            (folder / f"{name}.py").write_text(
                SCRIPT.format(name=name, body=body, takes_data=name == "reader")
            )
        return catalogue.catalogue()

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
    assert html.count("<img") == 2  # ranks and traces
    assert "could not be drawn" not in html
    assert "python tree.py --seed 0" in html
    assert "index.html" not in html


def test_the_index_finds_a_question_and_counts_claims_apart(analyses, tmp_path):
    analyses(a=f'{PASSES}; study.claim("So.", True)', b='study.claim("So.", True)', c=PASSES)
    for name in "ab":
        assert main(["run", name, "--out", str(tmp_path)]) == 0
    index, page = (
        unescape((tmp_path / name).read_text("utf-8")) for name in ("index.html", "b/report.html")
    )
    assert "</span> 1 fit matches its reference; 1 claim of the script's own holds." in index
    assert "</span> 1 claim of the script's own holds." in index
    question = index.partition('<dt id="WS-2">')[2]
    assert all(way in question for way in ("a/report.html", "b/report.html", "workbench run c"))
    assert all(link in page for link in ('"../index.html"', 'rel="prev" href="../a/report.html"'))
    assert "../c/" not in page


def test_a_failure_on_purpose_gives_its_lesson_and_no_advice(analyses, tmp_path):
    verdict = 'Verdict("fail", "none", reasons=("It is off. Ask for more draws.",))'
    analyses(a=f'study.check("x", None, {verdict}, expect="fail", teaches="Modes matter.")')
    assert main(["run", "--out", str(tmp_path)]) == 0
    html = (tmp_path / "a" / "report.html").read_text("utf-8")
    shown = html[html.index('id="check-0"') : html.index("To repeat it")]
    assert all(words in shown for words in ("on purpose. Modes matter.", "It is off."))
    assert not any(words in shown for words in ("more draws", "What to try"))


def test_a_story_that_is_not_the_fitted_one_is_noticed(tmp_path):
    def story(y, sd=1.0):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, sd))), obs=y)

    fit, study = wb.fit(story, {"y": [0.3, 1.1]}, draws=10), Study(tmp_path)
    for sd in (1.0, 1.01):
        study.same_story(partial(story, sd=sd), fit)
    assert [outcome["status"] for outcome in study.outcomes] == ["pass", "fail"]


def test_a_notebook_keeps_the_seed_and_is_not_replaced_once_edited(analyses, tmp_path, capsys):
    analyses(a=PASSES)
    command = ["run", "--out", str(tmp_path), "--notebook", "--seed", "7"]
    assert main(command) == main(command) == 0
    path = tmp_path / "a" / "a.ipynb"
    path.write_text(edited := path.read_text().replace("begin(seed=7)", "begin(seed=8)"))
    assert main(command) == 2
    assert "is not an unedited notebook" in capsys.readouterr().err
    assert path.read_text() == edited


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


DRAWN = (
    "from matplotlib.figure import Figure; rate = 1; "
    'study.figure("curve", Figure((1, 1)), ""); '
    'draws = from_dict({"posterior": {"w": np.zeros((2, 4))}}); '
    'study.check(f"rate-{rate}", draws, expect="inconclusive")'
)


def someone_elses(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        Figure((2, 1)).savefig(path, dpi=110)
    elif path.suffix == ".nc":
        from_dict({"posterior": {"mine": np.ones((2, 4))}}).to_netcdf(path)
    else:
        path.write_text('{"mine": 1}')
    return path.read_bytes()


@pytest.mark.parametrize(
    "name", ["index.html", "a/report.html", "a/result.json", "a/curve.png", "a/rate-1.nc"]
)
def test_someone_elses_file_stops_a_run(analyses, tmp_path, capsys, name):
    analyses(a=DRAWN)
    before = someone_elses(path := tmp_path / "out" / name)
    assert main(["run", "--out", str(tmp_path / "out")]) == 2
    printed = capsys.readouterr()
    assert f"{path} exists and is not" in printed.err
    assert path.read_bytes() == before
    if path.suffix in (".html", ".json"):  # these names are known before it starts
        assert printed.out == ""
        assert list((tmp_path / "out").rglob("*.*")) == [path]


def test_a_run_replaces_its_own_files_and_leaves_the_rest(analyses, tmp_path, monkeypatch):
    analyses(again=DRAWN, other=PASSES)
    out, names = tmp_path / "out", ("again/mine.png", "again/mine.nc", "other/result.json")
    kept = {name: someone_elses(out / name) for name in names}
    command = ["run", "again", "--out", str(out)]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("workbench.analyses.runner.study.MARK", "unmarked")
        assert main(command) == 0
    assert main(command) == 0
    for name in ("report.html", "result.json"):  # as if the run had been interrupted
        (out / "again" / name).unlink()
    assert main(command) == 0
    assert {name: (out / name).read_bytes() for name in names} == kept


def test_a_full_disk_in_a_worker_ends_the_run_with_one_line(analyses, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100))"
    analyses(a=f"{limit}; {DRAWN}", b=PASSES)
    assert main(["run", "--out", str(tmp_path), "--jobs", "1"]) == 2
    last = capsys.readouterr().err.splitlines()[1:]
    assert last == [f"workbench: {tmp_path / 'a' / 'curve.png'}: File too large."]
    assert list((tmp_path / "a").iterdir()) == []
