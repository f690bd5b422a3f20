"""Logistic regression: against other libraries, against wrong versions, and at its edges."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn import linear_model

import workbench as wb
from tests.support import failed_checks
from workbench.checks.draws.diagnostics import effective_size
from workbench.estimators.logistic import laplace, newton
from workbench.models import LogisticRegression
from workbench.models.shortcuts.logistic import sum_log_sigmoid
from workbench.results import NoReference
from workbench.stories.evaluate import log_joint

MODEL, EXAMPLE = LogisticRegression.example()
X, Y = EXAMPLE["X"], EXAMPLE["y"]


def three_classes(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, np.argmax(X @ rng.normal(size=(columns, 3)) + rng.gumbel(size=(rows, 3)), axis=1)


def test_newton_and_laplace_match_statsmodels():
    theirs = sm.Logit(Y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    mode, covariance = laplace(sm.add_constant(X), Y)
    np.testing.assert_allclose(mode, theirs.params, atol=1e-8)
    np.testing.assert_allclose(covariance, theirs.cov_params(), atol=1e-8)


@pytest.mark.parametrize("data", [(X, Y), three_classes(60, 2)], ids=["binary", "softmax"])
def test_the_storys_mode_is_scikit_learns(data):
    inputs, y = data
    theirs = linear_model.LogisticRegression(
        alpha=1 / 0.7**2, fit_intercept=False, tol=1e-12, solver="newton-cholesky"
    ).fit(inputs, y)
    mode = theirs.coef_.T.squeeze()
    model, clean, _ = LogisticRegression(0.7, intercept=False).prepare(inputs, y)
    nudges = 1e-5 * np.eye(mode.size).reshape(-1, *mode.shape)
    heights = log_joint(model, clean, {"w": mode + np.concatenate([nudges, -nudges])})
    np.testing.assert_allclose(np.diff(heights.reshape(2, -1), axis=0) / 2e-5, 0, atol=1e-6)
    if mode.ndim == 1:
        np.testing.assert_allclose(newton(inputs, y, 1 / (2 * 0.7**2))[-1], mode, atol=1e-8)


def test_with_many_rows_the_draws_match_statsmodels():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3020, 4)) * [40, 1, 0.5, 4] + [50, 2, 0, 5]
    y = rng.logistic(size=3020) < inputs @ [-0.01, 0.5, -0.1, 0.04]
    draws = wb.fit(LogisticRegression(), {"X": inputs, "y": y}).draws
    theirs = sm.Logit(y, sm.add_constant(inputs)).fit(disp=False)
    z = (np.dstack([draws["intercept"], draws["w"]]) - theirs.params) / theirs.bse
    # The posterior's skew moves its mean from the mode by about weights / sqrt(rows) sds.
    assert np.all(np.abs(z.mean(axis=(0, 1))) < 4 / np.sqrt(effective_size(z)) + 5 / 3020**0.5)
    assert np.all(np.abs(z.var(axis=(0, 1)) - 1) < 4 * np.sqrt(2 / effective_size(z**2)))


def test_softmax_with_flips_passes():
    inputs, y = three_classes(40, 1)
    data = {"X": inputs, "y": np.array(["c", "a", "b"])[y]}
    fit = wb.fit(LogisticRegression(1.0, epsilon=0.1, intercept=False), data)
    wb.verify(fit).raise_unless_passed()
    assert list(fit.idata["posterior"]["class"]) == ["a", "b", "c"]
    np.testing.assert_allclose(fit.predict({"X": inputs}).probabilities.sum(axis=1), 1)


def test_learnt_flips_and_a_learnt_prior_sd_pass():
    model = LogisticRegression(dist.LogNormal(0.5, 0.3), dist.Uniform(0.0, 0.5), intercept=0.5)
    wb.verify(wb.fit(model, {"X": X[:, :1], "y": Y})).raise_unless_passed()


def test_ignoring_flips_fails():
    fit = wb.fit(MODEL, EXAMPLE)
    verdict = wb.verify(fit, LogisticRegression(epsilon=0.1).exact(**EXAMPLE))
    assert verdict.status == "fail"
    assert failed_checks(verdict) >= {"log evidence", "mean"}


def test_defaults_ignore_units_origins_and_label_names():
    inputs, words = X * [1e6, 1] + [0, 1e9], np.where(Y, "yes", "no")
    fit = wb.fit(MODEL, {"X": inputs, "y": words})
    wb.verify(fit).raise_unless_passed()
    moved, usual = MODEL.exact(inputs, words), MODEL.exact(X, Y)
    np.testing.assert_allclose(moved.mean["w"] * [1e6, 1], usual.mean["w"], rtol=1e-4)
    np.testing.assert_allclose(
        moved.predict(inputs).probabilities, usual.predict(X).probabilities, atol=1e-4
    )
    assert not fit.notes


def test_separable_data_passes_and_says_that_the_prior_bounds_it():
    fit = wb.fit(MODEL, {"X": X, "y": X[:, 0] > 0})
    wb.verify(fit).raise_unless_passed()
    assert "Only the prior bounds" in repr(fit)


def separation_cases():
    rng = np.random.default_rng(0)
    inputs, coins = rng.normal(size=(2000, 2)), rng.integers(2, size=2000)
    clean, rare = inputs[:, 0] > 1, np.arange(2000) == 3
    yield "whole", inputs, clean, True
    yield "far from the origin", inputs * [1e6, 1] + [0, 1e9], inputs[:, 1] > 1, True
    yield "one wrong row", inputs, clean ^ rare, False
    yield "a rare category", np.column_stack([inputs, rare]), coins, True
    yield "collinear columns", inputs @ [[1, 0, 1], [0, 1, 1]], coins, False
    yield "a constant column", np.column_stack([inputs, np.ones(2000)]), coins, False
    yield "one label", inputs, np.ones(2000), True
    yield "three mixed classes", *three_classes(300, 2), False
    yield "three sectors", inputs, np.arctan2(*inputs.T) % (2 * np.pi) // (2 * np.pi / 3), True


@pytest.mark.parametrize("case", list(separation_cases()), ids=lambda case: case[0])
def test_separation_is_noted_only_where_it_is(case):
    _, inputs, y, separable = case
    model, data, _ = MODEL.prepare(inputs, y)
    assert any("separable" in note for note in model.notes(**data)) == separable


@pytest.mark.parametrize("size", [0.0, 1.0, 40.0, 1e4])
def test_the_quick_density_and_its_slope_are_exact_at_any_margin(size):
    margins = size * np.random.default_rng(0).normal(size=64)
    with jax.enable_x64(True):
        total, slope = map(np.asarray, jax.value_and_grad(sum_log_sigmoid)(margins))
    np.testing.assert_allclose(total, special.log_expit(margins).sum(), rtol=1e-12)
    np.testing.assert_allclose(slope, special.expit(-margins), rtol=1e-12, atol=1e-300)


def test_a_fitted_softmax_keeps_a_class_that_new_labels_lack():
    model = MODEL.prepare(*three_classes(40, 2)).model
    again = model.prepare(X, 2 * Y)
    assert list(again.classes) == [0, 1, 2]
    np.testing.assert_array_equal(again.data["y"], 2 * Y)
    assert wb.simulate(model, {"X": X})["intercept"].shape == (3,)
    with pytest.raises(NoReference, match="up to 3 unknowns, not 9"):
        model.exact(X, 2 * Y)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: LogisticRegression(epsilon=0.7), "epsilon must be between"),
        (lambda: LogisticRegression(prior_sd=0.0), "prior_sd must be positive"),
        (lambda: LogisticRegression(classes=1), "classes must be a whole number, at least 2"),
        (lambda: LogisticRegression(classes=2).prepare(*three_classes(40, 2)), "y has 3"),
        (lambda: LogisticRegression([1.0, 2.0, 3.0]).prepare(X, Y), "is for 3 columns"),
        (lambda: MODEL.prepare(X, X[:, 0]), "use a regression"),
        (lambda: MODEL.prepare(np.ones((2, 2001)), [0, 1]), "limit is 2,000"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
