"""Averages over a long table's draws, taken at a few points, against those over every draw."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import workbench as wb
from workbench.api import loo
from workbench.api.prediction import stencil
from workbench.api.prediction.blocks import Blocks
from workbench.api.prediction.predictor import Predictor
from workbench.models import LinearRegression
from workbench.stories.evaluate import as_key

ROWS, DRAWS = 6000, 4000
SMALL_SHARE = 0.1  # of the Monte Carlo error of independent draws


@pytest.fixture(autouse=True)
def _short_tables_count_as_long(monkeypatch):
    monkeypatch.setattr(stencil, "MANY_ROWS", 1000)


@functools.cache
def awkward_fit():
    """With heavy-tailed inputs, a level that three rows have, and an outlier."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_t(3, (ROWS, 2)) + 1e4, np.arange(ROWS) < 3])
    y = X @ [1.0, -2.0, 0.5] + rng.normal(size=ROWS) + 12 * (np.arange(ROWS) == 9)
    return wb.fit(LinearRegression(), {"X": X, "y": y})


def test_leave_one_out_is_that_of_every_draw(monkeypatch):
    fit = awkward_fit()
    densities = loo._Densities(fit, fit.latent_draws(), {})
    settled = densities.by_stencil(np.arange(ROWS)).settled
    assert settled.mean() > 0.9
    assert not settled[[0, 1, 2, 9]].any()

    quick = loo.leave_one_out(fit)
    monkeypatch.setattr(stencil, "MANY_ROWS", np.inf)
    slow = loo.leave_one_out(fit)
    log_densities = np.concatenate([values for _, values in densities.at(np.arange(ROWS))])
    errors = log_densities.std(axis=1) / np.sqrt(DRAWS)
    for ours, theirs in zip(quick[:2], slow[:2], strict=True):
        assert np.all(np.abs(ours - theirs) < SMALL_SHARE * errors)
        total_error = log_densities.sum(axis=0).std() / np.sqrt(DRAWS)
        assert abs(ours.sum() - theirs.sum()) < SMALL_SHARE * total_error
    np.testing.assert_array_equal(quick.pareto_k, slow.pareto_k)


def test_a_prediction_is_that_of_every_draw():
    fit = awkward_fit()
    X, draws = fit.data["X"], fit.latent_draws()
    found = fit.predict({"X": X})
    means = draws["centred_intercept"][:, None] + draws["w"] @ (X - fit.model.intercept.at).T
    np.testing.assert_allclose(found.mean, means.mean(axis=0), 0, 1e-9)
    np.testing.assert_allclose(found.mean_sd, means.std(axis=0), 1e-9)
    noise = np.mean(draws["noise_sd"] ** 2)
    np.testing.assert_allclose(found.sd**2, means.var(axis=0) + noise, 1e-9)


SHAPES = {
    "sigmoid": lambda xp, at: 1 / (1 + xp.exp(-at)),
    "exponential": lambda xp, at: xp.exp(at),
    "kink": lambda xp, at: xp.maximum(at, 0),
    "step": lambda xp, at: 1.0 * (at > 0),
}


@pytest.mark.parametrize(("size", "skewness"), [(1, 0.01), (1, 1.0), (3, 0.3), (12, 0.6)])
def test_curves_kinks_and_steps_are_averaged_within_a_share_of_monte_carlo_error(size, skewness):
    rng = np.random.default_rng(size)
    w = (rng.gamma(4 / skewness**2, size=(DRAWS, size)) - 4 / skewness**2) @ rng.normal(
        size=(size, size)
    )
    X = rng.normal(size=(2000, size))
    X *= (10 ** rng.uniform(-3, -0.5, len(X)) / (w @ X.T).std(axis=0))[:, None]
    rows = {"X": X, "offset": rng.uniform(-1, 1, len(X)) ** 3}
    blocks = Blocks(Predictor(None, {}, "y"), {"w": w}, rows)

    for name, shape in SHAPES.items():

        def at_draw(_, draw, rows, shape=shape):
            return shape(jnp, rows["X"] @ draw.values["w"] + rows["offset"])

        values = shape(np, w @ X.T + rows["offset"])
        allowed = stencil.TOLERANCE * values.std(axis=0) / np.sqrt(DRAWS) + 1e-12
        errors = np.abs(blocks.average(at_draw) - values.mean(axis=0))
        assert np.all(errors <= allowed), name


def test_a_simulated_result_is_averaged_over_every_draw():
    w = np.random.default_rng(0).normal(size=(DRAWS, 2))
    blocks = Blocks(Predictor(None, {}, "y"), {"w": w}, {"X": np.zeros(2000)})
    noise = blocks.average(lambda _, draw, rows: jax.random.normal(as_key(draw.key), (2048,)))
    assert noise.std() * np.sqrt(DRAWS) == pytest.approx(1, abs=5 / np.sqrt(2 * len(noise)))
