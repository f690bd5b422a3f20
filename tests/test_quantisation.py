import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from workbench.estimators import em
from workbench.estimators.quantisation import Codebook, energy, flow, online, shares, velocity
from workbench.models import GaussianMixture

RNG = np.random.default_rng(0)
X = np.repeat([[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]], [30, 20, 10], axis=0) + RNG.normal(size=(60, 2))
EVEN = Codebook(np.array([[1.0, 1.0], [2.0, 1.0], [1.0, 2.0]]), np.zeros(3))
UNEVEN = EVEN._replace(logits=RNG.normal(size=3))


def test_soft_quantisation_becomes_hard_as_beta_grows():
    nearest = np.linalg.norm(X[:, None] - EVEN.vectors, axis=-1).argmin(axis=1)
    np.testing.assert_array_equal(shares(X, EVEN), np.eye(3)[nearest])
    np.testing.assert_allclose(shares(X, UNEVEN, 1e6), shares(X, EVEN), atol=1e-12)
    assert energy(X, UNEVEN, 1e9) == pytest.approx(energy(X, EVEN), abs=1e-7)


@pytest.mark.parametrize("book", [EVEN, UNEVEN])
def test_the_flow_is_minus_the_gradient_of_the_cross_entropy(book):
    beta = 0.7

    def wanted(book):
        each = jax.scipy.stats.norm.logpdf(X[:, None], book.vectors, (2 * beta) ** -0.5).sum(-1)
        return -jnp.mean(jax.nn.logsumexp(jax.nn.log_softmax(book.logits) + each, 1)) / (2 * beta)

    with jax.enable_x64(True):
        value, gradient = jax.tree.map(np.asarray, jax.jit(jax.value_and_grad(wanted))(book))
    assert energy(X, book, beta) == pytest.approx(value, abs=1e-9)
    for found, slope in zip(velocity(X, book, beta, weighted=True), gradient, strict=True):
        np.testing.assert_allclose(found, -slope, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("beta", "weighted"), [(np.inf, False), (0.5, False), (0.5, True)])
def test_energy_falls_along_the_flow(beta, weighted):
    path = flow(X, EVEN, np.linspace(0, 15, 30), beta, weighted=weighted)
    assert np.all(np.diff([energy(X, book, beta) for book in path]) < 0)


def test_at_rest_the_weights_are_the_mean_shares_and_em_agrees():
    rest = flow(X, EVEN, np.array([300.0]), 0.5, weighted=True)[-1]
    weights = special.softmax(rest.logits)
    np.testing.assert_allclose(shares(X, rest, 0.5).mean(axis=0), weights, atol=1e-6)
    start, family = (
        {"mean": EVEN.vectors, "sd": np.ones((3, 2))},
        GaussianMixture(3, sd=1.0).family(),
    )
    found = em.expectation_maximisation(family, X, np.full(3, 1 / 3), start, tolerance=1e-13)
    np.testing.assert_allclose(found.parameters["mean"], rest.vectors, atol=1e-5)
    np.testing.assert_allclose(found.weights, weights, atol=1e-5)


def test_online_learning_approaches_the_flow():
    """Whole passes over the data leave an error of the order of the rate."""
    limit = flow(X, EVEN, np.array([3.0]), 0.5, weighted=True)[-1].vectors

    def error(passes):
        last = online(np.tile(X, (passes, 1)), EVEN, 3 / (60 * passes), 0.5, weighted=True)[-1]
        return np.abs(last.vectors - limit).max()

    assert error(40) == pytest.approx(error(10) / 4, rel=0.1)
