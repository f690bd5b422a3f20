"""A verdict must fail for what is wrong, and never pass what cannot be judged."""

from dataclasses import dataclass, replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import as_datatree, failed_checks
from workbench.models import LinearRegression

SETTINGS = {"prior_sd": 0.5, "noise_sd": 0.6, "intercept": False}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 1)) + 0.6 * rng.normal(size=(12, 3))
    return {"X": X, "y": X @ [1.0, -1.0, 0.5] + 0.6 * rng.normal(size=12)}


@pytest.fixture(scope="module")
def fit(data):
    return wb.fit(LinearRegression(**SETTINGS), data)


@pytest.fixture(scope="module")
def exact(fit):
    return fit.model.exact(**fit.data)


def verdict_on(w, exact):
    return wb.verify(as_datatree({"w": w}), exact=exact)


def test_a_right_fit_passes_every_kind_of_check_and_prints_briefly(fit):
    verdict = wb.verify(fit)
    verdict.raise_unless_passed()
    kinds = {"log evidence", "mean", "variance", "tail", "covariance", "predictive variance"}
    assert kinds <= set(verdict.table["check"])
    assert "would have caught" in str(verdict)
    assert len(str(verdict).splitlines()) < 20


class VarianceAsSd(LinearRegression):
    def __call__(self, X, y=None):
        w = numpyro.sample("w", dist.Normal(0, self.prior_sd).expand([X.shape[1]]))
        numpyro.sample("y", dist.Normal(X @ w, self.noise_sd**2), obs=y)


class DroppedPrior(LinearRegression):
    def __call__(self, X, y=None):
        w = numpyro.sample("w", dist.ImproperUniform(dist.constraints.real, (), (X.shape[1],)))
        numpyro.sample("y", dist.Normal(X @ w, self.noise_sd), obs=y)


@pytest.mark.parametrize("wrong", [VarianceAsSd, DroppedPrior])
def test_a_wrong_story_fails_both_with_and_without_sampling(wrong, data):
    verdict = wb.verify(wb.fit(wrong(**SETTINGS), data))
    assert verdict.status == "fail"
    assert {"log evidence", "variance"} <= failed_checks(verdict)
    with pytest.raises(AssertionError, match="different models"):
        verdict.raise_unless_passed()


def test_the_density_check_sees_an_error_far_too_small_for_draws(fit, data):
    nearly = LinearRegression(**SETTINGS | {"prior_sd": 0.5001}).exact(**data)
    assert failed_checks(wb.verify(fit, exact=nearly)) == {"log evidence"}


def test_draws_shifted_by_a_fifth_of_an_sd_fail(fit, exact):
    verdict = verdict_on(fit.draws["w"] + [0, 0.2, 0] * exact.sd["w"], exact)
    assert verdict.status == "fail"
    assert "mean" in failed_checks(verdict)


def test_draws_15_percent_too_wide_fail(fit, exact):
    mean = exact.mean["w"]
    verdict = verdict_on(mean + 1.15 * (fit.draws["w"] - mean), exact)
    assert verdict.status == "fail"
    assert "variance" in failed_checks(verdict)


def test_right_marginals_with_the_wrong_correlation_fail(fit, exact):
    w = fit.draws["w"].copy()
    w[..., 0] = np.roll(w[..., 0], 500, axis=1)
    verdict = verdict_on(w, exact)
    assert verdict.status == "fail"
    assert failed_checks(verdict) == {"covariance", "principal variance"}


def test_a_predictive_without_its_noise_fails(fit):
    @dataclass(frozen=True)
    class Noiseless(LinearRegression):
        def predictive(self, draw, new_X, X, y):
            return dist.Normal(new_X @ draw["w"], 1e-9)

    verdict = wb.verify(replace(fit, model=Noiseless(**SETTINGS)))
    assert verdict.status == "fail"
    assert failed_checks(verdict) == {"predictive variance"}


def with_one(w, index, value):
    w = w.copy()
    w[index] = value
    return w


SPOILT = {
    "constant": lambda w: np.ones_like(w),
    "constant with tiny noise": lambda w: 1 + 1e-30 * w,
    "one frozen chain": lambda w: with_one(w, 2, w[2, 0]),
    "all NaN": lambda w: w * np.nan,
    "one NaN": lambda w: with_one(w, (1, 7, 0), np.nan),
    "one infinity": lambda w: with_one(w, (1, 7, 0), np.inf),
    "one chain copied": lambda w: w[[0, 0, 0, 0]],
    "too few draws": lambda w: w[:, :40],
    "five draws": lambda w: w[:, :5],
    "each draw held 30 times": lambda w: np.repeat(w[:, :40], 30, axis=1),
    "one chain elsewhere": lambda w: with_one(w, 0, w[0] + w.std(axis=(0, 1))),
}


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
def test_unsound_chains_never_pass_with_or_without_a_reference(spoil, fit, exact):
    for reference in (exact, None):
        verdict = verdict_on(spoil(fit.draws["w"]), reference)
        assert verdict.status in ("fail", "inconclusive")
        assert verdict.reasons


def test_one_divergence_is_inconclusive(fit, exact):
    idata = fit.idata.copy(deep=True)
    idata["sample_stats"]["diverging"][0, 0] = True
    assert wb.verify(idata, exact=exact).status == "inconclusive"


def test_clean_draws_alone_have_no_reference(fit):
    verdict = wb.verify(fit.idata)
    assert verdict.status == "no-reference"
    with pytest.raises(AssertionError):
        verdict.raise_unless_passed()


def test_one_long_chain_can_pass(exact):
    verdict_on(exact.draws(4000, seed=1)["w"][None], exact).raise_unless_passed()


def test_resolution_sharpens_with_the_root_of_the_draws(fit, exact):
    longer = wb.fit(fit.model, fit.data, draws=16_000)
    coarse, fine = (wb.verify(each.idata, exact=exact).resolution for each in (fit, longer))
    assert 3 < coarse.mean_in_sds / fine.mean_in_sds < 5.5
    assert 3 < coarse.variance_percent / fine.variance_percent < 5.5


def test_a_reference_for_other_sites_is_an_error(fit, exact):
    with pytest.raises(ValueError, match="site 'w'"):
        wb.verify(as_datatree({"beta": fit.draws["w"]}), exact=exact)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        verdict_on(fit.draws["w"][..., :2], exact)
