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
from workbench.models.parts import gp_limits
from workbench.models.parts.gp_algebra import Process
from workbench.models.parts.gp_series import Series
from workbench.stories.evaluate import log_joint

KERNELS = {
    "Matérn 1/2": Matern12(1.3, 0.8),
    "Matérn 3/2": Matern32(1.3, [0.8]),
    "Matérn 5/2": Matern52(1.3, 0.4, units=2.0),
    "damped periodic": DampedPeriodic(1.3, 4.0, 1.7),
    "sums and products": (Matern12(0.7, 9.0) + White(0.2)) * DampedPeriodic(1.3, 4.0, 1.7)
    + Matern32(0.5, 2.0) * Matern12(1.0, 0.5),
}
WITHIN_THE_LAST = ("Matérn 1/2", "Matérn 3/2", "damped periodic")


def series(rows=230, origin=0.0):
    """Unsorted, with repeated inputs and one long gap."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, rows)
    x[:30], x[-10:] = x[30:60], x[-10:] + 1e4
    return {"X": origin + x[:, None], "y": 3 + np.sin(x) + 0.3 * rng.normal(size=rows)}


def new_rows(X):
    """Unsorted: among the rows, on a repeated one, twice over, and beyond both ends."""
    return np.vstack(
        [X[:3] + 0.1, X[:1], X[:1], X.min(keepdims=True) - 1, X.max(keepdims=True) + 1]
    )


@pytest.fixture
def dense(monkeypatch):
    """Calls a function with the filter switched off."""

    def call(function, *arguments, **named):
        with monkeypatch.context() as patch:
            patch.setattr(gp_limits, "FEWEST_FILTERED", np.inf)
            return function(*arguments, **named)

    return call


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in WITHIN_THE_LAST)) for n in KERNELS]
)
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
        return (
            process.marginal().log_prob(y),
            *process.clean_output(new, y),
            process.leave_one_out(y),
        )

    wanted, exact = told(dense(model.exact, X, y)), model.exact(X, y)
    assert "Kalman" in exact.method
    with jax.enable_x64(True):
        for found in (told(exact), sampled(X, y)):
            for ours, theirs in zip(found, wanted, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)


LEARNT = GaussianProcess(Matern32(), mean=3.0, latent=False)


@pytest.fixture(scope="module")
def filtered_fit():
    return wb.fit(GaussianProcess(Matern32(), latent=False), series(600))


def test_f_is_kept_unasked_only_while_it_is_small():
    def keeps_f(model, rows):
        return model.prepare(**series(rows)).model.latent

    learnt, fixed = GaussianProcess(Matern32()), GaussianProcess(Matern32(1.0, 1.0), 0.3)
    assert [keeps_f(learnt, rows) for rows in (3000, 3001)] == [True, False]
    assert [keeps_f(fixed, rows) for rows in (10_000, 10_001)] == [True, False]
    assert keeps_f(replace(learnt, latent=True), 10_001)


def test_a_long_series_is_fitted_and_verified(filtered_fit):
    verdict = wb.verify(filtered_fit)
    verdict.raise_unless_passed()
    assert "Kalman" in verdict.reference
    assert {"log evidence", "predictive variance", "shortcut"} <= {c.check for c in verdict.checks}


@pytest.mark.slow
def test_the_reference_refuses_draws_of_another_smoothness(filtered_fit):
    wrong = GaussianProcess(Matern12(), latent=False).exact(**filtered_fit.data)
    assert {"log evidence", "mean"} <= failed_checks(wb.verify(filtered_fit, exact=wrong))


@pytest.mark.parametrize(
    "model",
    [LEARNT, GaussianProcess(Matern12(1.0) + White(0.1), 0.3, dist.Normal(0, 5), latent=False)],
    ids=["scale and noise", "length scale and mean"],
)
def test_learnt_settings_are_integrated_as_by_the_dense_answer(model, dense):
    X, y = series(200).values()
    ours, theirs = model.exact(X, y), dense(model.exact, X, y)
    error = ours.error + theirs.error
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=error)
    for site, sd in theirs.sd.items():
        assert ours.mean[site] == pytest.approx(theirs.mean[site], abs=error * sd)
    found, wanted = (each.predict(new_rows(X)) for each in (ours, theirs))
    np.testing.assert_allclose((found.mean - wanted.mean) / wanted.mean_sd, 0, atol=error)
    np.testing.assert_allclose(found.mean_sd, wanted.mean_sd, rtol=error)
    np.testing.assert_allclose(ours.leave_one_out(), theirs.leave_one_out(), atol=error)


@pytest.mark.slow
def test_f_is_drawn_on_request_and_some_of_it_is_checked(monkeypatch):
    model, data = GaussianProcess(Matern12(1.3, 3.0) + White(0.1), 0.3, 2.5), series()
    fit = wb.fit(model, data)
    wb.verify(fit, exact=(whole := model.exact(**data))).raise_unless_passed()

    monkeypatch.setattr(gp, "MOST_ROWS", 0)  # as for a series too long for the dense answer
    some = model.exact(**data)
    rows = [int(name[2:-1]) for name in some.shapes]
    np.testing.assert_allclose(some.flat_mean, whole.flat_mean[rows], atol=1e-8)
    np.testing.assert_allclose(some.covariance, whole.covariance[np.ix_(rows, rows)], atol=1e-8)
    verdict = wb.verify(fit, exact=some)
    verdict.raise_unless_passed()
    assert "Of f, the reference has 12 elements to compare." in verdict.notes
    assert "variance" in failed_checks(wb.verify(fit, replace(model, noise_sd=0.2).exact(**data)))


@pytest.mark.slow
def test_joint_draws_and_sums_at_new_rows_are_the_dense_ones():
    model, (X, y) = GaussianProcess(Matern32(1.3, 2.0), 0.3, 2.5), series().values()
    new, signs = new_rows(X), np.array([1.0, -1.0])
    runs = np.stack([new[:-1], new[1:]], axis=1)

    def sums(kind):
        process = kind(model.kernel, model.settings, X)
        return *process.weighted_sums(runs, signs, y), *process.weighted_sums(
            runs[:, :1], signs[1:], y
        )

    def draw(key):
        return model.new_outputs(key, {}, new, X, y, noisy=False)

    with jax.enable_x64(True):
        found, wanted = (np.array(jax.jit(sums, static_argnums=0)(k)) for k in (Series, Process))
        f = np.asarray(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 4000)))
    np.testing.assert_allclose(found, wanted, atol=1e-8)
    steps = (f[:, :-1] - f[:, 1:]).reshape(4, 1000, -1)
    assert_mean_is(steps, wanted[0])
    differing = wanted[1] > 1e-8
    assert_mean_is(((steps - wanted[0]) ** 2)[..., differing], wanted[1][differing])


def test_a_smooth_series_with_no_noise_keeps_its_digits():
    """Here K's condition number is 10¹², so the truth comes from extended precision."""
    x = np.sort(series(200)["X"][:, 0]) % 20
    s = np.sqrt(np.longdouble(5)) * np.abs(np.subtract.outer(x, x, dtype=np.longdouble)) / 50
    joined = np.column_stack([(1 + s + s**2 / 3) * np.exp(-s) + 1e-10 * np.eye(200), np.sin(x / 9)])
    wanted = 0.0
    while len(joined):  # Gaussian elimination
        wanted += stats.norm.logpdf(float(joined[0, -1]), scale=float(joined[0, 0]) ** 0.5)
        joined = (joined - np.outer(joined[:, 0], joined[0] / joined[0, 0]))[1:, 1:]
    model, data = (
        GaussianProcess(Matern52(1.0, 50.0), 1e-9, 0.0, False),
        {"X": x[:, None], "y": np.sin(x / 9)},
    )
    exact = model.exact(**data)
    assert exact.log_evidence == pytest.approx(wanted, abs=exact.density_error)
    assert log_joint(model, data, {"unused": np.zeros(1)})[0] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.slow
def test_the_gradient_is_the_dense_one():
    """With four states, which the filter holds in arrays with a derivative rule of their own."""
    model = GaussianProcess(Matern32(1.3, 2.0) + DampedPeriodic(0.5, 4.0, 1.7), 0.3, 2.5)
    X, y = series(80).values()

    def gradient(kind):
        slope = jax.grad(lambda values: kind(model.kernel, values, X).marginal().log_prob(y))
        return np.array(jax.tree.leaves(jax.jit(slope)(model.settings)))

    with jax.enable_x64(True):
        np.testing.assert_allclose(gradient(Series), gradient(Process), rtol=1e-8)


class Rougher(Matern32):
    def profile(self, squared):
        return jax.numpy.exp(-(squared**0.25))


@pytest.mark.parametrize(
    ("kernel", "shape", "message"),
    [
        (None, (3001, 1), "Matern32, Matern52 and DampedPeriodic, but the kernel has SquaredExp"),
        (Matern32() + Linear(), (3001, 1), "the kernel has Linear"),
        (Rougher(), (3001, 1), "the kernel has Rougher"),
        (Matern32(), (3001, 2), "X has 2 columns"),
        (Matern52() * Matern52() * Matern32(), (3001, 1), "needs 18 states"),
        (Matern32(), (1_000_001, 1), "at most 1,000,000 rows"),
    ],
)
def test_a_refusal_names_what_would_work(kernel, shape, message):
    data = {"X": np.ones(shape), "y": np.arange(shape[0])}
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(GaussianProcess(kernel), data)
    assert not compiled
