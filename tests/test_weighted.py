"""Importance-weighted references, against answers known by other means, and their refusals."""

import gc
import sys
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import workbench as wb
from tests.posteriors import CASES, Case
from tests.support import as_datatree, failed_checks
from workbench import progress
from workbench.api import verify
from workbench.checks.reference.automatic import automatic_reference
from workbench.checks.reference.weighted.importance import weighted_reference
from workbench.checks.reference.work import Work
from workbench.exact import by_hand

LIMIT = 4.5  # standard errors


def weighted(case):
    return weighted_reference(case.density(), None)


def exact_draws(name, length=1000):
    return CASES[name].draw(np.random.default_rng(0), (4, length))


def verdict_on(draws, name):
    return wb.verify(as_datatree(draws), model=CASES[name].story, data=CASES[name].data)


@pytest.fixture(scope="module")
def fit():
    case = CASES["Poisson regression"]
    return wb.fit(case.story, case.data)


def rates(y):
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0).expand([len(y)]))
    numpyro.sample("y", dist.Poisson(rate), obs=y)


@pytest.mark.parametrize(("count", "method"), [(5, "sampling of 5"), (100, "Laplace")])
def test_conjugate_rates_have_their_known_moments_and_evidence(count, method):
    y = np.arange(count) % 7
    found, exact = weighted(Case(rates, {"y": y}, ("rate",))), stats.gamma(2 + y, scale=0.5)
    assert method in found.method
    assert np.all(np.abs(found.mean["rate"] - exact.mean()) < LIMIT * found.error * exact.std())
    below = found.cdf(exact.ppf(0.05)[None])
    assert np.all(np.abs(below - 0.05) < LIMIT * found.error * np.sqrt(0.05 * 0.95))
    evidence = stats.nbinom(2, 0.5).logpmf(y).sum()
    assert abs(found.log_evidence - evidence) < LIMIT * found.log_evidence_error < 0.1


def test_a_climb_from_a_vast_depth_finds_no_false_mode():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(200), rng.normal(60, 10, (200, 3))])
    case = CASES["Poisson regression"]._replace(data={"X": X, "y": rng.poisson(20, 200)})
    assert weighted(case).method == "automatic: importance sampling of 4 parameters"


def test_many_weights_with_no_scale_share_one_laplace_approximation():
    rng = np.random.default_rng(0)
    X, y = np.eye(60).repeat(10, axis=0), rng.poisson(5, 600)
    turn = stats.ortho_group.rvs(60, random_state=rng)  # so that no weight is independent
    found = weighted(CASES["Poisson regression"]._replace(data={"X": X @ turn, "y": y}))
    assert "from Laplace's approximation of 60" in found.method
    grid = np.linspace(0, 3, 601)[:, None]
    mass = special.softmax(stats.norm.logpdf(grid, 0, 2) + grid * (y @ X) - 10 * np.exp(grid), 0)
    means = np.sum(mass * grid, axis=0)
    sds = np.sqrt(np.sum(mass * (grid - means) ** 2, axis=0))
    assert np.all(np.abs(turn @ found.mean["w"] - means) < LIMIT * found.error * sds)


def test_a_binomial_hierarchy_agrees_with_a_plain_grid():
    case = CASES["binomial groups"]
    mu, tau = np.meshgrid(np.linspace(-4, 3, 141), np.arange(0.01, 4, 0.02), indexing="ij")
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    chances = special.expit(mu[..., None] + tau[..., None] * nodes)
    mass = stats.norm.pdf(mu, 0, 2) * stats.halfnorm.pdf(tau) * 0.05 * 0.02
    for y in case.data["y"]:
        mass *= (
            special.comb(12, y) * chances**y * (1 - chances) ** (12 - y) @ weights / weights.sum()
        )
    found = weighted(case)
    assert "nested importance sampling of tau" in found.method
    assert abs(found.log_evidence - np.log(mass.sum())) < LIMIT * found.log_evidence_error
    for site, values in (("mu", mu), ("tau", tau)):
        gap = found.mean[site] - np.average(values, weights=mass)
        assert abs(gap) < LIMIT * found.error * found.sd[site]
    neck = mass[tau < 0.1].sum() / mass.sum()
    share = found.cdf(np.full((1, 12), 0.1))[0, 1]
    assert abs(share - neck) < LIMIT * found.error * np.sqrt(neck)


@pytest.mark.parametrize("name", ["funnel", "banana", "Student-t tails", "wall"])
def test_exact_draws_pass_and_shifted_ones_fail(name):
    exact, draws = weighted(CASES[name]), exact_draws(name)
    wb.verify(as_datatree(draws), exact).raise_unless_passed()
    draws["x"][..., 1] += 0.4 * draws["x"][..., 1].std()
    assert wb.verify(as_datatree(draws), exact).status == "fail"


def test_a_heavy_tail_that_a_small_reference_never_saw_is_no_fault():
    exact, draws = weighted(CASES["Student-t tails"]), exact_draws("Student-t tails")
    values = exact.weighted.values[:1000]
    weights = exact.weighted.weights[:1000] * (np.abs(values).max(axis=-1) < 10)
    small = replace(exact.weighted, values=values, weights=weights, overlooks=lambda _: False)
    draws["x"][0, 0, 1] = 100.0  # one run in thirty has such a draw
    verdict = wb.verify(as_datatree(draws), exact.of_weighted("small", exact.shapes, small))
    assert "variance" not in failed_checks(verdict)


def test_draws_that_lose_a_far_mode_fail_and_are_not_told_to_draw_more():
    verdict = verdict_on(exact_draws("far mode"), "far mode")
    verdict.raise_unless_passed()
    assert "2 modes" in verdict.reference
    lost = verdict_on({"x": np.random.default_rng(0).normal(size=(4, 60, 4))}, "far mode")
    assert lost.status == "fail"
    assert "below 400" in str(lost)
    assert "more draws" not in str(lost) + lost.advice


def test_a_reference_that_missed_a_mode_is_set_aside_and_does_not_blame_the_draws():
    verdict = verdict_on(exact_draws("hidden mode"), "hidden mode")
    assert verdict.status == "no-reference"
    assert "importance sampling missed" in verdict.reference


def test_weights_that_cannot_follow_a_sharp_banana_are_refused():
    with pytest.raises(wb.NoReference, match="weight"):
        weighted(CASES["sharp banana"])


def test_a_small_allowance_is_refused_and_never_overspent():
    case, work = CASES["binomial groups"], Work(0.05)
    with pytest.raises(wb.NoReference, match="too long"):
        automatic_reference(case.story, case.data, case.sites, work)
    assert 0 < work.spent <= 0.05


def test_progress_is_shown_on_a_terminal_only(capsys, monkeypatch):
    case = CASES["Poisson regression"]
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        monkeypatch.setattr(progress, "DELAY", 0)
        automatic_reference(case.story, case.data, case.sites)
        assert ("Finding a reference" in capsys.readouterr().err) == is_terminal


def test_the_same_inputs_give_the_same_reference():
    first, second = (weighted(CASES["Poisson regression"]) for _ in range(2))
    np.testing.assert_array_equal(first.covariance, second.covariance)


def test_a_fit_finds_its_reference_once_and_can_still_be_freed(fit):
    own = wb.Fit(**vars(fit))
    with mock.patch.object(verify, "automatic_reference", wraps=automatic_reference) as search:
        verdict, table = wb.verify(own), wb.compare({"own": own})
    assert search.call_count == 1
    verdict.raise_unless_passed()
    assert "importance sampling of 4 parameters" in verdict.reference
    assert table["log_evidence"]["own"] == verify.reference_for(own).log_evidence
    assert 0 < table["log_evidence_error"]["own"] < 0.01
    watched = weakref.ref(own)
    del own
    gc.collect()
    assert watched() is None


@pytest.mark.slow
def test_a_gaussian_process_with_five_settings_is_checked_in_those():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 3))
    model = wb.models.GaussianProcess(wb.models.SquaredExponential(per_input=True))
    verdict = wb.verify(wb.fit(model, {"X": X, "y": np.sin(X[:, 0]) + 0.3 * rng.normal(size=25)}))
    verdict.raise_unless_passed()
    assert "importance sampling of 5 parameters" in verdict.reference
    assert any("reference lacks f" in note for note in verdict.notes)


def test_a_flat_prior_has_no_evidence():
    def story(y):
        mean = numpyro.sample("mean", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.sample("y", dist.Normal(mean), obs=y)

    table = wb.compare({"flat": wb.fit(story, {"y": np.linspace(-1, 1, 20)})})
    assert table[["log_evidence", "log_evidence_error"]].isna().all(axis=None)


def test_a_finer_resolution_refines_the_reference_too(fit):
    verdict = wb.verify(fit, resolution=0.04)
    verdict.raise_unless_passed()
    assert verdict.resolution.variance_percent <= 4
    assert 5 * np.sqrt(2) * verify.reference_for(fit).error > 0.04  # unrefined, it could not


def test_slow_chains_with_a_thin_tail_do_not_pass_although_it_is_within_their_error():
    exact = by_hand.independent({"x": stats.norm()})
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.arange(0.5, 800) / 800).reshape(4, -1).repeat(5, axis=1)
    wb.verify(as_datatree({"x": stats.norm.ppf(levels)}), exact).raise_unless_passed()
    thinned = np.where((levels > 0.025) & (levels < 0.05), 0.06, levels)
    verdict = wb.verify(as_datatree({"x": stats.norm.ppf(thinned)}), exact)
    assert verdict.status == "inconclusive"
    assert "funnel's neck" in verdict.reasons[0]


def test_draws_that_miss_a_funnels_neck_fail():
    draws = exact_draws("funnel", 1200)
    kept = np.argsort(draws["v"] < -2.8, axis=1, kind="stable")[:, :1000]
    cut = {name: values[np.arange(4)[:, None], kept] for name, values in draws.items()}
    assert "tail" in failed_checks(wb.verify(as_datatree(cut), weighted(CASES["funnel"])))
