"""Regression with several outputs (WS-3, WS-4)."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import workbench as wb
from tests.support import counting_compilations, failed_checks
from workbench.estimators import outputs
from workbench.models import LinearRegression, MultiOutputRegression
from workbench.sampling.target import make_target
from workbench.stories.evaluate import log_joint

MODEL, DATA = MultiOutputRegression.example()
X, Y = DATA["X"], DATA["y"]
COVARIANCE = np.array([[0.4, 0.25], [0.25, 0.5]])
KNOWN = MultiOutputRegression(2.0, noise_cov=COVARIANCE, intercept=False)


def test_one_precision_is_separate_regressions():
    joint = MultiOutputRegression(2.0, noise_sd=0.5, intercept=False).exact(X, Y)
    apart = [LinearRegression(1.0, 0.5, intercept=False).exact(X, y) for y in Y.T]
    np.testing.assert_allclose(joint.mean["w"].T, [one.mean["w"] for one in apart])
    np.testing.assert_allclose(joint.sd["w"].T, [one.sd["w"] for one in apart])
    assert joint.log_evidence == pytest.approx(sum(one.log_evidence for one in apart))
    wanted = np.stack([one.predict(X[:3]).interval() for one in apart], axis=-1)
    np.testing.assert_allclose(joint.predict(X[:3]).interval(), wanted)


def test_the_evidence_is_a_matrix_normal_density():
    wanted = stats.matrix_normal(rowcov=4 * X @ X.T + np.eye(40), colcov=COVARIANCE).logpdf(Y)
    assert KNOWN.exact(X, Y).log_evidence == pytest.approx(wanted, abs=1e-9)


def test_a_known_covariance_passes_and_fails_without_its_correlation():
    wb.verify(wb.fit(KNOWN, DATA)).raise_unless_passed()
    wrong = wb.fit(replace(KNOWN, noise_cov=np.diag(np.diag(COVARIANCE))), DATA)
    verdict = wb.verify(wrong, exact=KNOWN.exact(X, Y))
    assert verdict.status == "fail"
    assert {"log evidence", "covariance"} <= failed_checks(verdict)


def test_the_shortcut_has_the_storys_density():
    model, data, _ = MODEL.prepare(X, Y)
    target = make_target(model, data)

    def at(z):
        return target.program.density(target.operands["density"], z)

    def free(z):
        values = at(z).values
        matrix = values["noise_cov"][np.tril_indices(2)]
        return jax.numpy.hstack([values["w"].ravel(), values["centred_intercept"], matrix])

    def corrected(z):
        return at(z).total - jax.numpy.linalg.slogdet(jax.jacfwd(free)(z))[1], at(z).values

    with jax.enable_x64(True):
        points = np.random.default_rng(0).normal(size=(4, 9))
        density, values = jax.tree.map(np.asarray, jax.jit(jax.vmap(corrected))(points))
    np.testing.assert_allclose(density, log_joint(model, data, values), rtol=1e-9)


def test_a_default_fit_ignores_units_and_predicts_each_output():
    units = np.array([1e6, 1e-3])
    moved = {"X": 1e6 * X + 1e9, "y": Y * units + [1e9, 0]}
    fit = wb.fit(MultiOutputRegression(), moved)
    wb.verify(fit).raise_unless_passed()
    plain = MultiOutputRegression().exact(X, Y).predict(X[:3])
    exact = fit.model.exact(**moved).predict(moved["X"][:3])
    np.testing.assert_allclose(exact.sd / units, plain.sd, rtol=1e-6)
    gaps = np.subtract(fit.predict({"X": moved["X"][:3]}).interval(), exact.interval())
    assert np.all(np.abs(gaps) < 0.05 * exact.sd)  # each has a Monte Carlo error near 0.007 sd


def test_the_default_prior_does_not_inflate_a_small_noise():
    y = X @ [[1.0, 2.0], [3.0, -1.0]] + 1e-3 * np.random.default_rng(1).normal(size=(40, 2))
    best = outputs.alternate(np.column_stack([np.ones(40), X]), y).covariance
    found = MultiOutputRegression().exact(X, y).mean["noise_cov"]
    np.testing.assert_allclose(np.diag(found), np.diag(best) * 40 / 37, rtol=0.05)  # unbiased


def test_the_sheets_formulas_equal_autodiff():
    weights = np.array([[0.3, -1.0], [0.2, 0.4]])
    residuals = Y - X @ weights

    @jax.jit
    @jax.value_and_grad
    def error(both):
        return -jax.scipy.stats.multivariate_normal.logpdf(Y, X @ both[0], both[1]).sum()

    with jax.enable_x64(True):
        matrices = (COVARIANCE, np.eye(2) / 3, outputs.best_covariance(residuals))
        full, shared, best = (jax.tree.map(np.asarray, error((weights, m))) for m in matrices)
    assert outputs.covariance_error(residuals, COVARIANCE) == pytest.approx(full[0], rel=1e-9)
    assert outputs.shared_precision_error(residuals, 3.0) == pytest.approx(shared[0], rel=1e-9)
    np.testing.assert_allclose(outputs.weight_gradient(X, residuals, COVARIANCE), full[1][0], 1e-9)
    np.testing.assert_allclose(best[1][1], 0, atol=1e-9)


def test_alternating_descends_to_where_both_gradients_vanish():
    weights, covariance, errors = outputs.alternate(X, Y, penalty=20.0)
    assert len(errors) > 2
    assert np.all(np.diff(errors) < 1e-10)
    gradient = outputs.weight_gradient(X, Y - X @ weights, covariance)
    np.testing.assert_allclose(gradient, -20.0 * weights, atol=1e-4)


def test_numpyros_inverse_wishart_is_the_prior():
    given = replace(MODEL, noise_cov=dist.InverseWishart(8.0, 2 * np.eye(2)))
    assert given.exact(X, Y).log_evidence == MODEL.exact(X, Y).log_evidence


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MODEL, Y[:5], r"X has 40 rows and y has 5"),
        (MODEL, Y[:, :1], "disagree about the number of outputs"),
        (MultiOutputRegression(), np.column_stack([Y, Y.sum(axis=1)]), "exact linear function"),
        (MultiOutputRegression(), np.ones((40, 31)), "limit is 30"),
        (MultiOutputRegression([1.0, 2.0, 3.0]), Y, "prior_scale is for 3 columns"),
    ],
)
def test_bad_input_is_named_before_compiling(model, y, message):
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(model, {"X": X, "y": y})
    assert not compiled
