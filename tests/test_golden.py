"""Every independently computed case, through the exact layer and through NUTS."""

import numpy as np
import pytest

import workbench as wb
from tests.support import GOLDEN, golden_problem

CASES = pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["id"])


@CASES
def test_exact_answer(case):
    model, data = golden_problem(case)
    exact, expected = model.exact(**data), case["expect"]

    def assert_close(found, wanted):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-6 if exact.error else 1e-8)

    assert_close(exact.log_evidence, expected["log_evidence"])
    for site, moments in expected["posterior"].items():
        assert_close(exact.mean[site], moments["mean"])
        assert_close(exact.sd[site], moments["sd"])
    for name, wanted in (expected["predictive"] or {}).items():
        new = exact.predict(case["query"]["X"])
        assert_close(new.probabilities[:, 1] if name == "p_plus" else getattr(new, name), wanted)


@CASES
def test_nuts_passes(case):
    wb.verify(wb.fit(*golden_problem(case))).raise_unless_passed()
