"""Every public call and model has an example in its docstring, and the example is true."""

import doctest
import shutil

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.test_contract import MODELS
from workbench.analyses.runner.study import table_path

CALLS = ("table", "fit", "verify", "critique", "calibrate", "simulate", "compare", "load")
PUBLIC = [*(getattr(wb, name) for name in CALLS), *MODELS]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_example_runs_and_prints_what_it_shows(public, tmp_path, monkeypatch):
    shutil.copy(table_path("penguins"), tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(wb.models, name) for name in dir(wb.models)}
    names |= {"wb": wb, "np": np, "numpyro": numpyro, "dist": dist}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried
    assert not failed
