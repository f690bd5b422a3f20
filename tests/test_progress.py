"""The line that a terminal shows, and Ctrl-C."""

import io
import sys
import threading

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from workbench import progress
from workbench.api import calibrate
from workbench.checks.sbc import experiment

PATIENCE = 60  # seconds; only a failing test waits


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            super().write(text)
            self.changed.notify_all()

    def comes_to_show(self, text):
        with self.changed:
            return self.changed.wait_for(lambda: text in self.getvalue(), PATIENCE)


@pytest.fixture
def attach(monkeypatch):
    """Attach a terminal from within the test, since pytest replaces standard error before it."""
    monkeypatch.setattr(progress, "DELAY", 0)

    def attach():
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        return terminal

    return attach


def test_nested_tasks_are_drawn_while_the_work_says_nothing_and_then_cleared(attach):
    terminal = attach()
    with progress.task("fitting"):
        assert terminal.comes_to_show("Fitting [00:0")
        with progress.task("sampling", 4000, "draws"):
            progress.advance(1000)
            assert terminal.comes_to_show("Fitting, sampling:  25%")
            assert terminal.comes_to_show("1,000/4,000 draws")
    assert terminal.getvalue().rstrip("\r").rpartition("\r")[2].isspace()


def test_nothing_is_drawn_when_it_is_declined_or_the_call_is_quick(attach, monkeypatch):
    terminal = attach()
    with progress.task("fitting", shown=False), progress.task("sampling"):
        pass
    monkeypatch.setattr(progress, "DELAY", PATIENCE)
    with progress.task("reading"):
        pass
    assert not terminal.getvalue()


def test_each_long_call_names_itself(attach):
    terminal, (model, data) = attach(), wb.models.LinearRegression.example()
    fit = wb.fit(model, data)
    wb.compare({"only": fit})
    wb.verify(fit)
    fit.predict({"X": data["X"]}).interval()
    wb.table({"x": data["X"][:, 0]})
    for name in ("Fitting", "Comparing", "Verifying", "Predicting", "Finding intervals", "Reading"):
        assert name in terminal.getvalue()


def test_ctrl_c_stops_the_fits_that_calibration_has_begun(monkeypatch):
    def story(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal())), obs=y)

    def fit_until_stopped(self, index):
        if index == 0:
            raise KeyboardInterrupt  # which reaches the main thread with this fit's result
        for _ in range(100 * PATIENCE):
            progress.advance(0)
            threading.Event().wait(0.01)
        finished.append(index)

    finished = []
    monkeypatch.setattr(experiment.CompiledExperiment, "run", fit_until_stopped)
    monkeypatch.setattr(calibrate.os, "cpu_count", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        wb.calibrate(story, {"y": np.zeros(3)}, simulations=20)
    assert not finished
