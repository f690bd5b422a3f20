"""The Gaussian process in linear time, against the dense one and against its own reference."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import workbench as wb
from tests.support import assert_mean_is, counting_compilations, failed_checks
from workbench.models import (
    DampedPeriodic,
    GaussianProcess,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    White,
    gp,
)
from workbench.models.parts.gp_algebra import Process
from workbench.models.parts.gp_series import Series

KERNELS = {
    "Matérn 1/2": Matern12(1.3, 0.8),
    "Matérn 3/2": Matern32(1.3, [0.8]),
    "Matérn 5/2": Matern52(1.3, 0.4, units=2.0),
    "damped periodic": DampedPeriodic(1.3, 4.0, 1.7),
    "sums and products": (Matern12(0.7, 9.0) + White(0.2)) * DampedPeriodic(1.3, 4.0, 1.7)
    + Matern32(0.5, 2.0) * Matern12(1.0, 0.5),
}


def series(rows=230, origin=0.0):
    """Unsorted, with repeated inputs and one long gap."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, rows)
    x[:30], x[-10:] = x[30:60], x[-10:] + 1e4
    return {"X": origin + x[:, None], "y": 3 + np.sin(x) + 0.3 * rng.normal(size=rows)}


def new_rows(X):
    """Unsorted: among the rows, on a repeated one, twice over, and beyond both ends."""
    return np.vstack([X[:3] + 0.1, X[:1], X[:1], X.min(keepdims=True) - 1, X.max(keepdims=True) + 1])


@pytest.fixture
def dense(monkeypatch):
    """Calls a function with the filter switched off."""

    def call(function, *arguments, **named):
        with monkeypatch.context() as patch:
            patch.setattr(gp, "FEWEST_FILTERED", np.inf)
            return function(*arguments, **named)

    return call


@pytest.mark.parametrize("name", KERNELS)
def test_both_filters_equal_the_dense_process(name, dense):
    model = GaussianProcess(KERNELS[name], noise_sd=0.3, mean=2.5, latent=False)
    X, y = series(origin=1.7e9).values()
    new = new_rows(X)

    def told(exact):
        found = exact.predict(new)
        return exact.log_evidence, found.mean, found.mean_sd**2, exact.leave_one_out()

    @jax.jit
    def sampled(X, y):
        process = model.process(model.settings, X)
        assert isinstance(process, Series)
        return process.marginal().log_prob(y), *process.clean_output(new, y), process.leave_one_out(y)

    wanted, exact = told(dense(model.exact, X, y)), model.exact(X, y)
    assert "Kalman" in exact.method
    with jax.enable_x64(True):
        for found in (told(exact), sampled(X, y)):
            for ours, theirs in zip(found, wanted, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)
