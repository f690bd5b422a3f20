from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import GOLDEN, failed_checks, golden_problem
from workbench.estimators import experts
from workbench.models import LinearRegression, MixtureOfExperts


def kinked(rows=120):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, rows)
    return x, np.where(x < 0, 1 - x, 2 * x - 1) + 0.2 * rng.normal(size=rows)


def test_a_gate_with_its_shares_reversed_fails():
    model, data = golden_problem(next(case for case in GOLDEN if case["id"] == "experts-two"))
    wrong = wb.fit(replace(model, weights=model.weights[::-1]), data)
    verdict = wb.verify(wrong, exact=model.exact(**data))
    assert verdict.status == "fail"
    assert {"log evidence", "mean"} <= failed_checks(verdict)


def test_one_expert_is_linear_regression():
    _, data = LinearRegression.example()
    ours, theirs = MixtureOfExperts(1).exact(**data), LinearRegression().exact(**data)
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-7)
    np.testing.assert_allclose(ours.flat_mean, theirs.flat_mean, atol=1e-7)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=1e-7)


def test_exchangeable_experts_weigh_distinct_modes_rightly():
    """With three groups of rows and two experts, the middle group can join either side."""
    y = np.repeat([-3.0, 0.0, 3.01], 4) + np.tile([-0.15, -0.05, 0.05, 0.15], 3)
    model = MixtureOfExperts([0.5, 0.5], prior_sd=4.0, noise_sd=0.4, intercept=False)
    for seed in range(3):
        wb.verify(wb.fit(model, {"X": np.ones(12), "y": y}, seed=seed)).raise_unless_passed()


@pytest.mark.parametrize(("factor", "origin"), [(1.0, 0.0), (1e6, 1e9)])
def test_a_softmax_gate_finds_the_kink_in_any_units(factor, origin):
    x, y = kinked()
    fit = wb.fit(MixtureOfExperts(2), {"X": x * factor + origin, "y": y / factor})
    wb.verify(fit).raise_unless_passed()
    slopes = fit.draws["w"][..., 0] * factor**2
    assert np.all(np.abs(slopes.mean(axis=(0, 1)) - [-1, 2]) < 4 * slopes.std(axis=(0, 1)))
    new = np.array([-1.0, 1.5]) * factor + origin
    np.testing.assert_allclose(fit.model.gate(fit.draws, new), np.eye(2), atol=0.01)
    lower, upper = np.array(fit.predict({"X": new}).interval()) * factor
    assert np.all((lower < 2) & (upper > 2) & (upper - lower < 0.9))


def test_gradients_equal_autodiff():
    rng = np.random.default_rng(0)
    X, Y, U, phi = (rng.normal(size=shape) for shape in [(9, 4), (9, 2), (3, 2, 4), (3, 4)])
    covariance, penalty = np.array([[1.5, 0.4], [0.4, 0.7]]), 0.3

    def objective(U, phi, expert):
        outputs = expert(jnp.einsum("jki,ni->njk", U, X))
        each = dist.MultivariateNormal(outputs, covariance).log_prob(Y[:, None])
        likelihood = jax.nn.logsumexp(jax.nn.log_softmax(X @ phi.T) + each, axis=1).sum()
        return likelihood - penalty * jnp.sum(U**2)

    shares, linear = experts.softmax_gate(X, phi), Y[:, None] - experts.residuals_of(X, Y, U)
    for expert, outputs, chain in [
        (jnp.asarray, linear, 1),
        (jnp.tanh, np.tanh(linear), np.cosh(linear) ** -2),
    ]:
        with jax.enable_x64(True):
            value, wanted = jax.jit(jax.value_and_grad(objective, (0, 1)), static_argnums=2)(
                U, phi, expert
            )
        residuals = Y[:, None] - outputs
        gamma = experts.responsibilities(residuals, shares, covariance)
        slopes = experts.output_slopes(residuals, gamma, covariance) * chain
        found = experts.log_likelihood(residuals, shares, covariance) - penalty * np.sum(U**2)
        assert found == pytest.approx(float(value), abs=1e-9)
        np.testing.assert_allclose(
            experts.expert_gradient(X, U, slopes, penalty), wanted[0], rtol=0, atol=1e-9
        )
        np.testing.assert_allclose(
            experts.gate_gradient(X, gamma, shares), wanted[1], rtol=0, atol=1e-9
        )


@pytest.mark.parametrize("shares", [None, np.array([0.5, 0.5])])
def test_generalised_em_climbs_to_the_two_lines(shares):
    x, y = kinked()
    X, start = np.column_stack([x, np.ones(len(x))]), np.array([[[-0.5, 0.0]], [[0.5, 0.0]]])
    found = experts.generalised_em(
        X, y[:, None], start, 0.04 * np.eye(1), shares=shares, penalty=0.1
    )
    assert np.diff(found.objectives).min() > -1e-9
    np.testing.assert_allclose(found.U[:, 0], [[-1, 1], [2, -1]], atol=0.2)  # 4 standard errors


def test_a_learnt_gate_has_no_reference():
    with pytest.raises(wb.NoReference, match="fixed gate"):
        MixtureOfExperts(2).exact(*kinked(8))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="softmax gate"):
        MixtureOfExperts([0.5, 0.5], gate_sd=1.0)
    with pytest.raises(ValueError, match="no noise to learn"):
        wb.fit(MixtureOfExperts(2), {"X": np.arange(9.0), "y": np.ones(9)})
