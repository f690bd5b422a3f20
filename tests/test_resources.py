"""The compilation cache, the memory of a check, and the versions that are allowed."""

import os
import tomllib
import tracemalloc

import numpy as np
import pytest
from packaging.requirements import Requirement

import workbench as wb
from tests.penguins import penguins_fit
from tests.test_architecture import ROOT, run_python
from workbench.checks.draws import diagnostics, moment_tests
from workbench.sampling import cache


def test_a_cut_off_cache_entry_is_rewritten_and_the_cache_is_trimmed(tmp_path):
    old, foreign = tmp_path / f"jit_old-{'0' * 64}-cache", tmp_path / "my-notes-cache"
    for path in (old, foreign):
        path.touch()
        os.truncate(path, cache.MOST_BYTES + 1)  # sparse, so it takes no room
        os.utime(path, (0, 0))
    code = f"""
import pathlib, warnings, jax, workbench as wb
warnings.simplefilter("error")
wb.enable_compilation_cache({str(tmp_path)!r})
def triple(x): return 3 * x
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("hits")))
for cut_off in (True, False, False):
    jax.clear_caches()
    jax.jit(triple)(1.0)
    (entry,) = pathlib.Path({str(tmp_path)!r}).glob("jit_triple*")
    if cut_off:
        entry.write_bytes(entry.read_bytes()[:100])
print(sum(hits))
"""
    assert run_python(code) == "1"
    assert (old.exists(), foreign.exists()) == (False, True)


def test_a_check_in_blocks_gives_the_same_verdict(monkeypatch):
    whole = wb.verify(penguins_fit())
    monkeypatch.setattr(moment_tests, "HELD_ELEMENTS", 100_000)
    monkeypatch.setattr(moment_tests, "BLOCK_ELEMENTS", 70_000)
    monkeypatch.setattr(diagnostics, "BLOCK_ELEMENTS", 10_000)
    blocked = wb.verify(penguins_fit())
    assert (str(blocked), blocked.diagnostics) == (str(whole), whole.diagnostics)
    np.testing.assert_allclose(
        *([check.z for check in v.checks] for v in (blocked, whole)), 0, 1e-9
    )


def test_a_tally_never_holds_every_statistic_of_every_draw(monkeypatch):
    monkeypatch.setattr(moment_tests, "HELD_ELEMENTS", 200_000)
    for module in (moment_tests, diagnostics):
        monkeypatch.setattr(module, "BLOCK_ELEMENTS", 20_000)
    draws, shifts = {"w": np.random.default_rng(0).normal(size=(4, 5000, 1))}, np.arange(100.0)
    statistics = moment_tests.describe(
        "mean", ["w"] * 100, lambda values: values["w"] + shifts, shifts, {"w": draws["w"][0]}
    )
    diagnostics.effective_size(draws["w"])  # imports ArviZ, which is not what is measured
    tracemalloc.start()
    try:
        moment_tests.Tally.of(statistics, draws)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < statistics.evaluate(draws).nbytes / 2


@pytest.mark.parametrize(
    ("name", "works", "excluded"),
    [("jax", ["0.12.1", "0.12.2"], ["0.12.0", "0.13.0"]), ("numpyro", ["0.22.0"], ["0.23.0"])],
)
def test_only_versions_that_work_are_allowed(name, works, excluded):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, listed) if each.name == name)
    assert list(allowed.filter(works + excluded)) == works
