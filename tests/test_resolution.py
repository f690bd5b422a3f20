"""Drawing on to a resolution, and answers written by hand."""

from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import workbench as wb
from tests.support import as_datatree, failed_checks
from workbench.checks.draws import sequential
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE, Tally
from workbench.checks.draws.verdict import ReferenceTests
from workbench.exact import by_hand


def spread(sd):
    numpyro.sample("x", dist.Normal(0, sd).expand([2]))


@pytest.fixture(scope="module")
def fit():
    return wb.fit(spread, {"sd": 1.0})


def normal(variance):
    """Without a density, so that only the draws can show an error."""
    exact = by_hand.gaussian({"x": np.zeros(2)}, np.diag([1.0, variance]))
    return replace(exact, log_density=None)


def test_an_error_of_the_size_asked_for_is_caught(fit):
    assert wb.verify(fit, normal(1.04)).status == "pass"
    assert "variance" in failed_checks(wb.verify(fit, normal(1.04), resolution=0.03))


def test_a_pass_has_the_resolution_asked_for_and_the_fits_notes(fit):
    verdict = wb.verify(replace(fit, notes=("Mind this.",)), normal(1), resolution=0.03)
    verdict.raise_unless_passed()
    assert 2.5 < verdict.resolution.variance_percent <= 3
    assert verdict.notes == ("Mind this.",)


def test_further_draws_come_from_the_fits_model_and_not_the_references(fit):
    verdict = wb.verify(fit, model=spread, data={"sd": 1.02}, resolution=0.03)
    assert "variance" in failed_checks(verdict)


def test_a_spent_budget_is_not_a_pass(fit):
    verdict = wb.verify(fit, normal(1), resolution=1e-4, budget=1e-3)
    assert verdict.status == "inconclusive"
    assert "ran out" in verdict.reasons[0]


def test_a_reference_that_is_too_rough_says_so(fit):
    verdict = wb.verify(fit, replace(normal(1), error=0.005), resolution=0.01)
    assert verdict.status == "inconclusive"
    assert "reference's own error" in verdict.reasons[0]


def test_expectations_taken_from_the_references_draws_do_not_limit_the_resolution():
    def skewed():
        numpyro.sample("x", dist.LogNormal(0, 0.4))

    exact = by_hand.independent({"x": stats.lognorm(0.4)})
    verdict = wb.verify(wb.fit(skewed), exact, resolution=0.03)
    verdict.raise_unless_passed()
    assert "x (clipped)" in set(verdict.table["quantity"])


def test_all_the_looks_together_keep_the_false_alarm_rate():
    total = sequential.LAST_LOOK + sum(map(sequential.early_look, range(40)))
    assert total <= FALSE_ALARM_RATE


def test_the_ess_from_blocks_is_that_of_the_draws():
    from scipy.signal import lfilter

    noise = np.random.default_rng(0).normal(size=(4, 20_000, 2))
    draws = {"x": lfilter([0.6], [1, -0.8], noise, axis=1)}
    statistics = ReferenceTests(normal(1)).statistics
    blocked = sequential._tally_in_blocks(statistics, draws)
    np.testing.assert_allclose(blocked.total, Tally.of(statistics, draws).total)
    # From 4,000 blocks, an ESS is known to about 6%.
    np.testing.assert_allclose(blocked.ess[:2], 80_000 * 0.2 / 1.8, rtol=0.25)


@pytest.mark.parametrize("options", [{"resolution": 1}, {"resolution": "1%"}, {"budget": 0}])
def test_bad_requests(fit, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        wb.verify(fit, **options)


def test_a_datatree_cannot_be_drawn_on(fit):
    with pytest.raises(ValueError, match="DataTree"):
        wb.verify(fit.idata, normal(1), resolution=0.01)


def test_an_answer_by_hand_checks_the_story_without_knowing_the_evidence(fit):
    wb.verify(fit, by_hand.gaussian({"x": [0, 0]}, np.eye(2))).raise_unless_passed()
    wb.verify(fit, by_hand.independent({"x": stats.norm([0, 0])}, 0.0)).raise_unless_passed()
    slightly_wide = by_hand.independent({"x": stats.norm(0, [1, 1.001])})
    assert failed_checks(wb.verify(fit, slightly_wide)) == {"log evidence"}


def test_an_answer_by_hand_judges_anyones_draws():
    exact = by_hand.independent({"p": stats.beta(8, 4)})
    draws = np.random.default_rng(0).beta(9, 4, (4, 1000))
    assert "mean" in failed_checks(wb.verify(as_datatree({"p": draws}), exact))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: by_hand.gaussian({"x": [0, 0]}, 1.0), "needs shape"),
        (lambda: by_hand.gaussian({"x": [0, 0]}, np.ones((2, 2))), "positive definite"),
        (lambda: by_hand.gaussian([0, 0], np.eye(2)), "name"),
        (lambda: by_hand.independent({"x": stats.poisson(1)}), "continuous"),
        (lambda: by_hand.independent({"x": stats.cauchy()}), "finite variance"),
    ],
)
def test_a_malformed_answer_is_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build()
