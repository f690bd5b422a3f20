"""The formulas that the lessons typeset, as the functions beside them, on other data.

The golden cases were computed independently of this package.
"""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.spatial.distance import cdist

from tests.support import GOLDEN, functions_of, golden_problem
from workbench.checks.reference.automatic import automatic_reference
from workbench.models import MultiOutputRegression, RBFRegression


def golden(name):
    """A case's model, its X and y, some new rows, and what is expected."""
    case = next(case for case in GOLDEN if case["id"] == name)
    model, data = golden_problem(case)
    new = np.array((case.get("query") or {}).get("X", []))
    return model, data["X"], data.get("y"), new, case["expect"]


def assert_moments(expected, mean, variance):
    assert_allclose(mean, expected["mean"], atol=1e-8)
    assert_allclose(np.sqrt(variance), expected["sd"], atol=1e-8)


def test_linear_regression():
    page = functions_of("linear-regression")
    model, X, y, new, expected = golden("linear-isotropic")
    m, S = page.posterior(X, y, model.prior_sd**2, b := model.noise_sd**2)
    assert_moments(expected["posterior"]["w"], m, np.diag(S))
    assert_moments(expected["predictive"], *np.array([page.predictive(x, m, S, b) for x in new]).T)


def test_rbf_regression():
    page = functions_of("rbf-regression")
    model, X, y, new, expected = golden("rbf-1d")
    page.centres, page.alpha = model.centres[:, 0], model.alpha
    mean, cov = page.posterior(page.bumps(X), y, model.prior_cov, model.noise_sd)
    assert_moments(expected["posterior"]["w"], mean, np.diag(cov))
    predicted = page.predictive(page.bumps(new), mean, cov, model.noise_sd)
    assert_moments(expected["predictive"], *predicted)


def test_sign_classifier():
    page = functions_of("sign-classifier")
    model, X, t, new, expected = golden("sign-circle-noisy")
    phi = np.arctan2(t * X[:, 1], t * X[:, 0])
    assert_allclose(np.log(page.evidence(phi, model.epsilon)), expected["log_evidence"])
    chances = [page.predictive(np.arctan2(x[1], x[0]), phi, model.epsilon) for x in new]
    assert_allclose(chances, expected["predictive"]["p_plus"], atol=1e-8)

    two, angles = np.array([0, np.pi / 2]), np.linspace(0.1, 6.2, 40)
    quadrant = (angles // (np.pi / 2)).astype(int)
    density = page.likelihood(angles, two, 0.0) / (2 * np.pi * page.evidence(two, 0.0))
    assert_allclose(density, np.choose(quadrant, [2 / np.pi, 0, 0, 0]))
    P0 = np.choose(quadrant, [1, 2 - 2 * angles / np.pi, 0, 2 * angles / np.pi - 3])
    for epsilon in (0.0, 0.1, 0.35):
        assert_allclose(page.evidence(two, epsilon), 1 / 4)
        chances = [page.predictive(angle, two, epsilon) for angle in angles]
        assert_allclose(chances, 1 / 2 + (1 - 2 * epsilon) ** 2 * (P0 - 1 / 2), atol=1e-12)


def test_gaussian_process():
    page = functions_of("gaussian-process")
    model, X, y, new, expected = golden("gp-fixed")
    prior, length, sigma = model.kernel.amplitude**2, model.kernel.lengthscale, model.noise_sd
    C, c = (prior * np.exp(-(cdist(X, rows) ** 2) / (2 * length**2)) for rows in (X, new))
    assert_allclose(page.log_evidence(C, y, sigma), expected["log_evidence"])
    assert_moments(expected["posterior"]["f"], *page.curve(C, prior, C, y, sigma))
    m, v = page.curve(c, prior, C, y, sigma)
    assert_moments(expected["predictive"], m, v + sigma**2)

    identity, n = np.eye(len(y)), len(y)
    for s in (0.6, 3.0):
        scaled = y * np.sqrt(s / np.mean(y**2))
        typeset = -n / 2 * (np.log(2 * np.pi * (1 + sigma**2)) + s / (1 + sigma**2))
        assert_allclose(page.log_evidence(identity, scaled, sigma), typeset)
        best = optimize.minimize_scalar(
            lambda sd, y: -page.log_evidence(identity, y, sd), bounds=(0, 5), args=(scaled,)
        )
        assert page.best_noise(scaled) == pytest.approx(best.x, abs=1e-4)


def test_mixture_prior():
    page = functions_of("mixture-prior")
    model, X, y, new, expected = golden("mixture-prior-multimodal")
    p, m, S = page.posterior(X, y, model.noise_sd, model.weights, model.means, model.sds)

    def mixed(means, variances):
        return p @ means, p @ (variances + means**2) - (p @ means) ** 2

    assert_moments(expected["posterior"]["w"], *mixed(m, S.diagonal(axis1=1, axis2=2)))
    variances = model.noise_sd**2 + np.sum(new @ S * new, axis=-1)
    assert_moments(expected["predictive"], *mixed(m @ new.T, variances))


def test_adaptive_centres():
    page = functions_of("adaptive-centres")
    _, X, y, _, _ = golden("rbf-1d")

    def joint(z):
        H = page.bumps(X, np.array([[z]]), 1.0)
        return stats.norm.pdf(z) * np.exp(page.log_evidence(H, y, 4.0, 1.5))

    model = RBFRegression(dist.Normal(np.zeros((1, 1)), 1.0), 1.0, 2.0, 1.5, intercept=False)
    exact, evidence = model.exact(X, y), integrate.quad(joint, -8, 8, epsabs=0)[0]
    assert np.log(evidence) == pytest.approx(exact.log_evidence, abs=exact.error + 1e-6)


def test_several_outputs():
    rng = np.random.default_rng(0)
    X, Y, new = rng.normal(size=(12, 2)), rng.normal(size=(12, 3)), rng.normal(size=(4, 2))
    Psi = np.eye(3) + 0.5
    M, S, Sigma = functions_of("several-outputs").posterior(X, Y, 0.7, 6.0, Psi)
    model = MultiOutputRegression(0.7, noise_cov=dist.InverseWishart(6.0, Psi), intercept=False)
    exact = model.exact(X, Y)
    assert_allclose(M, exact.mean["w"])
    assert_allclose(Sigma, exact.mean["noise_cov"])
    variances = np.outer(1 + np.sum(new @ S * new, axis=1), np.diag(Sigma))
    assert_moments(vars(exact.predict(new)), new @ M, variances)


def test_exponential_mixture():
    page = functions_of("exponential-mixture")
    model, X, _, _, _ = golden("exponential-mixture-two")
    x, settings = X[:, 0], (model.weights, model.rate.concentration, model.rate.rate)
    settings = [np.asarray(each, float) for each in settings]
    log_p, means = page.evidence_and_means(x, *settings)
    exact = model.exact(x[:, None])
    assert_allclose(log_p, exact.log_evidence)
    assert_allclose(means, exact.mean["rate"][:, 0])
    with_another = page.evidence_and_means(np.append(x, 0.8), *settings)[0]
    assert_allclose(np.exp(with_another - log_p), exact.predict([[0.8]]).density)


def test_mixture_of_experts():
    page = functions_of("mixture-of-experts")
    model, X, y, new, expected = golden("experts-two")
    m = page.posterior_mean(X, y, model.weights, model.prior_sd**2, model.noise_sd)
    assert_allclose(m, expected["posterior"]["w"]["mean"], atol=1e-8)
    assert_allclose(new @ m.T @ model.weights, expected["predictive"]["mean"], atol=1e-8)


def test_check_your_model():
    page = functions_of("check-your-model")
    data = {"sigma": np.array([2.0, 3.0, 1.0]), "y": np.array([4.0, -5.0, 1.0])}
    found = automatic_reference(page.story, data, ["mu", "tau", "theta"])
    evidence = integrate.quad(page.joint, 0, np.inf, tuple(data.values()), epsabs=0)[0]
    assert np.log(evidence) == pytest.approx(found.log_evidence, abs=found.error + 1e-6)
