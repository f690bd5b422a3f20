"""The classifiers' formulas against autodiff, and their training rules against other solvers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import workbench as wb
from workbench.estimators import logistic
from workbench.estimators.perceptron import (
    bayes_point,
    hard_margin_svm,
    kernel_features,
    kernel_perceptron,
    perceptron,
    svm_lagrangian,
)
from workbench.models import SignClassifier

RNG = np.random.default_rng(0)
X, B = RNG.normal(size=(30, 3)), RNG.normal(size=3)
Y, T = (RNG.logistic(size=30) < X @ B).astype(float), np.sign(X @ B)
XOR = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]]), np.array([1, 1, -1, -1])


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


def assert_equals_autodiff(found, function, at):
    for ours, theirs in zip(found, jax.value_and_grad(function)(at), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("penalty", [0.0, 0.4])
def test_gradient_and_hessian_equal_autodiff(penalty):
    def objective(b):
        p = jax.nn.sigmoid(X @ b)
        return jnp.sum(Y * jnp.log(p) + (1 - Y) * jnp.log(1 - p)) - penalty * b @ b

    found = logistic.objective(B, X, Y, penalty), logistic.gradient(B, X, Y, penalty)
    assert_equals_autodiff(found, objective, B)
    hessian = logistic.hessian(B, X, penalty)
    np.testing.assert_allclose(hessian, jax.hessian(objective)(B), rtol=0, atol=1e-9)
    assert np.linalg.eigvalsh(hessian).max() < 0


@pytest.mark.parametrize("epsilon", [0.0, 0.2, 0.5])
def test_sigmoid_delta_equals_autodiff(epsilon):
    def error(a):
        q = epsilon + (1 - 2 * epsilon) * jax.nn.sigmoid(a)
        return -jnp.sum(Y * jnp.log(q) + (1 - Y) * jnp.log(1 - q))

    assert_equals_autodiff(logistic.cross_entropy(X @ B, Y, epsilon), error, X @ B)


def test_softmax_delta_equals_autodiff():
    t = np.random.default_rng(1).dirichlet(np.ones(3), len(X))
    found = logistic.softmax_cross_entropy(X, t)
    assert_equals_autodiff(found, lambda a: -jnp.sum(t * jnp.log(jax.nn.softmax(a))), X)


def test_gradient_ascent_climbs_to_newtons_mode_in_more_steps():
    slow, quick = logistic.gradient_ascent(X, Y, 0.1), logistic.newton(X, Y, 0.1)
    assert np.diff([logistic.objective(b, X, Y, 0.1) for b in slow]).min() > -1e-12
    np.testing.assert_allclose(slow[-1], quick[-1], atol=1e-8)
    assert len(quick) < 10 < np.sum(np.abs(slow - quick[-1]).max(axis=1) > 1e-8)


def test_separable_data_has_a_maximum_only_with_a_penalty():
    with pytest.raises(ValueError, match="separable"):
        logistic.newton(X, T > 0)
    mode = logistic.newton(X, T > 0, 1e-3)[-1]
    np.testing.assert_allclose(logistic.gradient(mode, X, T > 0, 1e-3), 0, atol=1e-8)


@pytest.mark.parametrize(("rows", "columns"), [(30, 3), (200, 10), (8, 20)])
def test_svm_matches_an_independent_quadratic_programme(rows, columns):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(rows, columns))
    t = np.sign(inputs @ rng.normal(size=columns))
    theirs = optimize.minimize(
        lambda w: (w @ w / 2, w),
        np.zeros(columns),
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(inputs * t[:, None], lb=1),
        options={"ftol": 1e-12},
    )
    w, a = hard_margin_svm(inputs, t)
    np.testing.assert_allclose(w, theirs.x, rtol=0, atol=1e-7)
    np.testing.assert_allclose(a, theirs.multipliers, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("units", [1.0, 1e6, 1e-6])
def test_svm_is_a_saddle_of_its_lagrangian(units):
    w, a = hard_margin_svm(X * units, T)
    w, a = w * units, a * units**2
    assert_equals_autodiff(
        (svm_lagrangian(B, a, X, T), B - (a * T) @ X),
        lambda w: w @ w / 2 - jnp.sum(a * (T * (X @ w) - 1)),
        B,
    )
    np.testing.assert_allclose(w, (a * T) @ X, atol=1e-9)
    assert svm_lagrangian(w, a, X, T) == pytest.approx(w @ w / 2)
    assert a.min() >= 0
    assert np.min(T * (X @ w)) == pytest.approx(1)


def test_perceptron_follows_the_algorithm_and_equals_its_kernel_form():
    w, a, clean = np.zeros(3), np.zeros(len(X)), False
    while not clean:
        clean = True
        for n in range(len(X)):
            if T[n] * (w @ X[n]) <= 0:
                w, a[n], clean = w + T[n] * X[n], a[n] + 1, False
    found = perceptron(X, T)
    np.testing.assert_allclose([found.w, (a * T) @ X], [w, w])
    np.testing.assert_array_equal([found.a, kernel_perceptron(X @ X.T, T)], [a, a])


def test_a_kernel_separates_what_no_hyperplane_does():
    inputs, t = XOR
    gram = (1 + inputs @ inputs.T) ** 2
    assert np.all(t * (gram @ (kernel_perceptron(gram, t) * t)) > 0)
    np.testing.assert_allclose(hard_margin_svm(kernel_features(gram), t).a, 1 / 8)


def test_every_separator_lies_in_the_posterior_and_the_bayes_point_is_its_mean():
    fit = wb.fit(SignClassifier(0.0, intercept=False), {"X": X, "y": T})
    exact, centre = fit.model.exact(**fit.data), bayes_point(fit.draws["w"])
    for w in (perceptron(X, T).w, hard_margin_svm(X, T).w, centre):
        assert np.isfinite(exact.log_density({"v": w}))
    assert exact.log_density({"v": -centre}) == -np.inf
    # The verdict's floor on the ESS is 400.
    assert np.all(np.abs(centre - bayes_point(exact.mean["w"])) < 4 * exact.sd["w"] / 400**0.5)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: perceptron(*XOR), "not separable"),
        (lambda: perceptron(np.zeros((2, 2)), np.ones(2)), "not separable"),
        (lambda: hard_margin_svm(X, 2 * Y - 1), "not separable"),
        (lambda: kernel_perceptron(np.ones((4, 4)), XOR[1]), "not separable"),
        (lambda: perceptron(X, T, most_updates=1), "1 updates were not enough"),
        (lambda: perceptron(X, Y), r"only -1 and \+1"),
        (lambda: perceptron(X * np.nan, T), "finite"),
        (lambda: kernel_perceptron(-np.eye(4), XOR[1]), "positive semidefinite"),
        (lambda: logistic.newton(X, T), "only 0 and 1"),
        (lambda: logistic.gradient_ascent(X, Y, -1.0), "penalty must be"),
    ],
)
def test_hopeless_or_bad_input_ends_with_a_message(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
