"""Radial basis networks whose centres adapt (TOR-3)."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import failed_checks
from workbench.estimators.centres import adapt_centres, bumps, centre_gradient
from workbench.models import RBFRegression

RNG = np.random.default_rng(0)
X, CENTRES = RNG.uniform(-4, 4, (40, 1)), np.array([[-1.2], [1.8]])
CLEAN = bumps(X, CENTRES, 1.0) @ [1.5, -1.0]
DATA = {"X": X, "y": CLEAN + 0.2 * RNG.normal(size=40)}
MODEL = RBFRegression(dist.Normal(np.zeros((2, 1)), 2.0), alpha=1.0, noise_sd=0.2)


def test_the_centre_gradient_equals_autodiff():
    rng = np.random.default_rng(0)
    X, y, z, w = (rng.normal(size=shape) for shape in [(9, 2), 9, (3, 2), 3])

    def error(z):
        return ((y - jax.numpy.exp(-((X[:, None] - z) ** 2).sum(-1) / 1.7) @ w) ** 2).sum()

    with jax.enable_x64(True):
        wanted = np.asarray(jax.jit(jax.grad(error))(z))
    np.testing.assert_allclose(centre_gradient(X, y, z, w, 1.7), wanted, rtol=1e-9)


def test_descent_recovers_the_centres():
    network = adapt_centres(X, CLEAN, np.array([[-2.0], [1.0]]), 1.0)
    np.testing.assert_allclose(network.centres, CENTRES, atol=1e-5)
    assert np.all(np.diff(network.errors) <= 0)


def test_exchangeable_centres_pass_and_a_wrong_width_fails():
    fit = wb.fit(MODEL, DATA)
    wb.verify(fit).raise_unless_passed()
    found = np.sort(fit.draws["centres"].mean(axis=(0, 1)), axis=0)
    assert np.all(np.abs(found - CENTRES) < 4 * fit.draws["centres"].std(axis=(0, 1)))
    verdict = wb.verify(wb.fit(replace(MODEL, alpha=2.0), DATA), exact=MODEL.exact(**DATA))
    assert verdict.status == "fail"
    assert {"log evidence", "mean"} <= failed_checks(verdict)


def test_a_learnt_width_passes():
    model = RBFRegression(CENTRES, dist.LogNormal(0.0, 0.5), intercept=dist.Laplace(0.0, 1.0))
    wb.verify(wb.fit(replace(model, noise_sd=0.2), DATA)).raise_unless_passed()


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, (0, 0)),
        ({"centres": dist.Normal(0.0, 2.0).expand((2, 1))}, (0, 0)),
        ({"centres": dist.Normal(CENTRES, 2.0)}, None),
        ({"prior_sd": [1.0, 2.0]}, None),
        ({"centres": CENTRES}, None),
    ],
)
def test_only_centres_with_equal_priors_are_relabelled(changes, kinds):
    assert getattr(replace(MODEL, **changes).symmetry, "kinds", None) == kinds
