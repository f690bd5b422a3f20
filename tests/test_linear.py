import arviz as az
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Ridge

import workbench as wb
from tests.support import assert_mean_is, counting_compilations
from workbench.models import LinearRegression, RBFRegression

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(60, 3))
Y = 3 + Z @ [1.0, -0.5, 0.2] + 0.5 * RNG.normal(size=60)


@pytest.fixture(scope="module")
def fit():
    return wb.fit(LinearRegression(), {"X": pd.DataFrame(Z, columns=list("abc")), "y": Y})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rows=st.integers(1, 12),
    columns=st.integers(1, 12),
    prior_sd=st.floats(0.1, 10),
    noise_sd=st.floats(0.1, 10),
)
def test_exact_layer_agrees_with_the_textbook_formulas(rows, columns, prior_sd, noise_sd):
    rng = np.random.default_rng([rows, columns])
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    exact = LinearRegression(prior_sd, noise_sd, intercept=False).exact(X, y)
    covariance = np.linalg.inv(np.eye(columns) / prior_sd**2 + X.T @ X / noise_sd**2)
    marginal = stats.multivariate_normal(cov=prior_sd**2 * X @ X.T + noise_sd**2 * np.eye(rows))
    np.testing.assert_allclose(exact.covariance, covariance, atol=1e-8)
    np.testing.assert_allclose(exact.mean["w"], covariance @ X.T @ y / noise_sd**2, atol=1e-8)
    assert exact.log_evidence == pytest.approx(marginal.logpdf(y), abs=1e-7)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_posterior_mean_is_scikit_learns_ridge(intercept):
    mean = LinearRegression(0.3, 0.9, intercept).exact(Z + 5, Y).mean
    ridge = Ridge(alpha=0.9**2 / 0.3**2, fit_intercept=intercept).fit(Z + 5, Y)
    np.testing.assert_allclose(mean["w"], ridge.coef_, rtol=1e-10)
    assert mean.get("intercept", 0) == pytest.approx(ridge.intercept_, rel=1e-10)


def test_exact_leave_one_out_equals_refitting():
    model = LinearRegression(1.0, dist.HalfNormal(1.0), dist.Normal(0, 5))
    whole = model.exact(Z[:10], Y[:10])
    without_first = model.exact(Z[1:10], Y[1:10])
    expected = whole.log_evidence - without_first.log_evidence
    assert whole.leave_one_out()[0] == pytest.approx(expected, abs=1e-6)


BADLY_SCALED = {
    "years": np.round(2000 + 10 * Z),
    "timestamps": np.round(1.7e9 + 60 * Z),
    "columns 1e8 apart": Z * [1e-4, 1, 1e4],
    "correlation 0.9999": Z[:, :1] + 0.01 * Z,
    "a repeated column": Z[:, [0, 0, 1]],
    "a constant column": Z * [1, 1, 0] + 4,
}


@pytest.mark.parametrize("X", BADLY_SCALED.values(), ids=BADLY_SCALED)
@pytest.mark.parametrize("y", [Y, 1e9 + Y, 1e-9 * Y], ids=["y", "y far out", "y tiny"])
def test_badly_scaled_data_passes_with_default_settings(X, y):
    wb.verify(wb.fit(LinearRegression(), {"X": X, "y": y})).raise_unless_passed()


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (LinearRegression(), 1),
        (LinearRegression(), 2),
        (LinearRegression(prior_sd=dist.HalfNormal(1.0)), 60),
        (LinearRegression(intercept=dist.StudentT(3, 0, 5)), 60),
        (LinearRegression(prior_cov=np.eye(3) + 0.5, intercept=3.0), 60),
        (RBFRegression(), 60),
    ],
    ids=["one row", "wide", "learnt prior", "Student intercept", "fixed intercept", "RBF defaults"],
)
def test_other_settings_pass(model, rows):
    wb.verify(wb.fit(model, {"X": Z[:rows], "y": Y[:rows]})).raise_unless_passed()


def test_other_containers_give_the_same_draws():
    X, y = np.round(10 * Z), np.round(10 * Y)
    clean = wb.fit(LinearRegression(), {"X": X, "y": y}).draws
    for data in [
        {"X": X, "y": y[:, None]},
        {"X": X.astype(int), "y": y.astype(np.int32)},
        {"X": X.astype(np.float32), "y": y.astype(np.float32)},
        {"X": X.tolist(), "y": y.tolist()},
        {"X": pd.DataFrame(X), "y": pd.Series(y)},
        {"X": np.asfortranarray(X), "y": pd.DataFrame(y)},
    ]:
        np.testing.assert_equal(wb.fit(LinearRegression(), data).draws, clean)


def test_a_fit_keeps_its_own_copy_of_the_data():
    X = Z.copy()
    fit = wb.fit(LinearRegression(), {"X": X, "y": Y})
    X[:] = 0
    np.testing.assert_array_equal(fit.data["X"], Z)


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, {"y": np.append(Y[1:], np.inf)}, r"y\[59\] is infinite"),
        ({}, {"y": np.ma.masked_less(Y, 3)}, r"y\[.*NaN"),
        ({}, {"y": Y[1:]}, "60 rows and y has 59"),
        ({}, {"y": np.ones((60, 2))}, "y must have one value for each row"),
        ({}, {"y": None}, "missing 'y'"),
        ({}, {"X": [["a"]] * 60}, "X must be .* numbers"),
        ({}, {"y": Z @ [1, 2, 3] + 4}, "no noise to learn"),
        ({}, {"y": np.ones(60)}, "no noise to learn"),
        ({}, {"X": np.ones((60, 2001))}, "limit is 2,000"),
        ({"noise_sd": 0}, {}, "noise_sd must be positive"),
        ({"noise_sd": np.nan}, {}, "noise_sd is NaN"),
        ({"noise_sd": dist.Normal(1, 1)}, {}, "noise_sd must be positive, got a Normal prior"),
        ({"prior_sd": -1.0}, {}, "prior_sd must be positive"),
        ({"prior_sd": [1.0, 2.0]}, {}, "prior_sd is for 2 columns"),
        ({"prior_cov": np.ones((3, 3))}, {}, "prior_cov is not positive definite"),
        ({"prior_cov": np.tri(3)}, {}, "not symmetric"),
        ({"prior_cov": np.eye(3), "prior_sd": 1}, {}, "not both"),
    ],
)
def test_bad_input_is_named_before_anything_compiles(settings, data, message):
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(LinearRegression(**settings), {"X": Z, "y": Y} | data)
    assert not compiled


def test_new_rows_need_the_same_columns(fit):
    with pytest.raises(ValueError, match="3 columns"):
        fit.predict({"X": Z[:, :2]})
    reordered = pd.DataFrame(Z[:, ::-1], columns=list("cba"))
    np.testing.assert_array_equal(fit.predict({"X": reordered}).mean, fit.predict({"X": Z}).mean)


def test_an_interval_holds_its_share_of_new_observations(fit):
    far = 30 * Z[:5]
    for X in (Z[:5], far):
        outputs = fit.draws["intercept"][..., None] + fit.draws["w"] @ X.T
        for end, level in zip(fit.predict({"X": X}).interval(0.8), (0.1, 0.9), strict=True):
            below = stats.norm.cdf(end, outputs, fit.draws["noise_sd"][..., None])
            np.testing.assert_allclose(below.mean(axis=(0, 1)), level, atol=1e-6)
    for end, level in zip(
        fit.model.exact(Z, Y).predict(far).interval(0.8), (0.1, 0.9), strict=True
    ):
        assert_mean_is(stats.norm.cdf(end, outputs, fit.draws["noise_sd"][..., None]), level)


def test_idata_is_complete_named_and_small_until_asked(fit, tmp_path):
    assert {"posterior", "sample_stats", "observed_data"} <= set(fit.idata.children)
    assert "log_likelihood" not in fit.idata.children
    assert list(fit.idata["posterior"]["w"]["feature"]) == list("abc")
    fit.add_log_likelihood()
    # With 4,000 draws, elpd has a Monte Carlo error of 0.11; with 16,000, half that.
    loo = az.loo(wb.fit(fit.model, fit.data, draws=4000).add_log_likelihood())
    assert loo.elpd == pytest.approx(fit.model.exact(Z, Y).leave_one_out().sum(), abs=0.3)
    fit.idata.to_netcdf(tmp_path / "fit.nc")
    assert az.from_netcdf(tmp_path / "fit.nc")["posterior"].equals(fit.idata["posterior"])


def test_the_summary_keeps_the_digits_of_a_value_far_from_zero():
    fit = wb.fit(LinearRegression(), {"X": Z, "y": Y + 1e6})
    row = fit.summary().loc["intercept"]
    assert abs(row["mean"] - fit.draws["intercept"].mean()) < row["mcse_mean"] / 10
    assert row["eti90_lb"] < row["mean"] < row["eti90_ub"]


def test_simulation_follows_the_story_and_needs_settled_priors():
    X = np.tile(Z, (50, 1))
    drawn = wb.simulate(LinearRegression(1.0, 0.5, intercept=False), {"X": X}, seed=1)
    assert stats.kstest((drawn["y"] - X @ drawn["w"]) / 0.5, "norm").pvalue > 1e-4
    with pytest.raises(ValueError, match="prior_sd is left to be scaled to the data"):
        wb.simulate(LinearRegression(), {"X": Z})
