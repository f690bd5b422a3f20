"""Regressions with many weights: the exact answer by SVD, and the shortcut that integrates them."""

import numpy as np
import numpyro.distributions as dist
import pytest

import workbench as wb
from workbench.checks.draws.shortcut import check_shortcut
from workbench.exact import linear_posterior
from workbench.models import LinearRegression
from workbench.models.defaults import whitening
from workbench.models.shortcuts import wide_linear

MODELS = {
    "default": LinearRegression(),
    "nothing learnt": LinearRegression(0.7, 0.5, intercept=2.0),
    "two scales": LinearRegression(dist.HalfNormal(1.0), dist.HalfNormal(1.0), dist.Normal(1, 3)),
    "any intercept": LinearRegression(0.7, 0.5, dist.StudentT(4, 0, 3)),
}


def problem(rows, columns):
    rng = np.random.default_rng([rows, columns])
    X = rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns)) / columns + 1
    return X, 2 + X @ rng.normal(size=columns) + 0.5 * rng.normal(size=rows)


@pytest.mark.parametrize("rows", [5, 30])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_answer_by_svd_is_the_answer_by_qr(model, rows, monkeypatch):
    X, y = problem(rows, 8)
    by_qr = model.exact(X, y)
    monkeypatch.setattr(linear_posterior, "FEW_WEIGHTS", 0)
    by_svd = model.exact(X, y)
    point = {name: values[0] for name, values in by_qr.draws(1).items()}
    for read in (
        lambda exact: exact.flat_mean,
        lambda exact: exact.covariance,
        lambda exact: exact.log_evidence,
        lambda exact: exact.log_density(point),
        lambda exact: exact.cdf(by_qr.flat_mean[None] + 0.1),
        lambda exact: exact.predict(X[:3] + 1).interval(),
        lambda exact: exact.leave_one_out() if rows > 8 else 0,
    ):
        np.testing.assert_allclose(read(by_svd), read(by_qr), 1e-6, 1e-6)
    count = 20_000
    below = np.mean(by_svd.sample(np.random.default_rng(0), count) < by_qr.flat_mean + 0.1, axis=0)
    expected = by_qr.cdf(by_qr.flat_mean[None] + 0.1)[0]
    np.testing.assert_allclose(below[:8], expected[:8], 0, 4.5 * 0.5 / np.sqrt(count))


@pytest.mark.parametrize(
    ("name", "rows"),
    [("default", 5), ("nothing learnt", 30), ("two scales", 5), ("any intercept", 30)],
)
def test_integrating_the_weights_out_keeps_the_density(name, rows, monkeypatch):
    monkeypatch.setattr(wide_linear, "FEW_WEIGHTS", 0)
    model, data, _ = MODELS[name].prepare(*problem(rows, 8))
    assert isinstance(model.shortcut(**data)[0], wide_linear.IntegratedWeights)
    draws = model.exact(**data).draws(6)
    if "centred_intercept" in draws:
        del draws["intercept"]
    assert [check.passed for check in check_shortcut(model, data, draws)] == [True] * 6


@pytest.mark.parametrize("thinnest", [1, 1e-7])
def test_many_columns_get_the_same_default_prior_as_few(thinnest, monkeypatch):
    X, y = problem(30, 8)
    X[:, 0] = X[:, 1] + thinnest * np.random.default_rng(0).normal(size=30)
    by_svd = whitening.PrincipalAxes.of(X, y)
    monkeypatch.setattr(whitening, "MANY_COLUMNS", 0)
    squared = whitening.PrincipalAxes.of(X, y)
    np.testing.assert_allclose(squared.noise_sds, by_svd.noise_sds, 1e-9)
    for ours, theirs in zip(
        *(whitening.g_prior(each, 1) for each in (squared, by_svd)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)


@pytest.mark.slow
def test_a_wide_regression_is_verified():
    X, y = problem(300, 110)
    fit = wb.fit(LinearRegression(), {"X": X, "y": y})
    verdict = wb.verify(fit)
    verdict.raise_unless_passed()
    assert fit.idata.attrs["shortcut"] == "IntegratedWeights"
    assert {"log evidence", "shortcut", "predictive mean"} <= set(verdict.table["check"])


def test_exact_leave_one_out_holds_with_more_weights_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 12)), rng.normal(size=6)
    model = LinearRegression(prior_sd=1.0, noise_sd=dist.HalfNormal(1), intercept=False)
    whole = model.exact(X, y)
    rest = [model.exact(np.delete(X, i, 0), np.delete(y, i)).log_evidence for i in range(6)]
    np.testing.assert_allclose(
        whole.leave_one_out(), whole.log_evidence - np.array(rest), atol=1e-4
    )
