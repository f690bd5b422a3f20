"""Predictions from users' own functions, and joint draws from any prediction."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import workbench as wb
from tests.support import assert_mean_is
from workbench.models import (
    GaussianProcess,
    LinearRegression,
    LogisticRegression,
    SquaredExponential,
)

rng = np.random.default_rng(0)
x, groups = rng.normal(size=40), np.arange(40) % 2


def independent(values):
    """Draws that are independent given the posterior's, as one chain."""
    return np.asarray(values, float)[None]


@pytest.fixture(scope="module")
def grouped():
    def story(g, sd, y=None):
        u = numpyro.sample("u", dist.Normal(0, 5).expand([2]))
        numpyro.sample("y", dist.Normal(u[g], sd), obs=y)

    return wb.fit(story, {"g": groups, "sd": np.ones(40), "y": 3.0 * groups + x})


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"g": [2], "sd": [1.0]}, "site 'y', index 2 is out of range"),
        ({"g": [99], "sd": [1.0]}, "index 99 is out of range"),
        ({"g": [1.0], "sd": [1.0]}, "Site 'y' uses g as indices"),
        ({"g": [1], "sd": [-1.0]}, "Site 'y'.* scale is -1"),
        ({"g": [0, 1], "sd": [1.0, 1.0], "y": [[0.0], [0.0]]}, "would broadcast"),
    ],
)
def test_new_data_is_linted(grouped, new, message):
    with pytest.raises(ValueError, match=message):
        grouped.predict(new)


def test_observations_among_the_new_data_are_ignored(grouped):
    new = {"g": [0, 1], "sd": [1.0, 1.0]}
    alone, beside = grouped.predict(new), grouped.predict(new | {"y": [np.nan, 50.0]})
    np.testing.assert_array_equal(beside.mean, alone.mean)
    np.testing.assert_array_equal(beside.draws(), alone.draws())


@pytest.fixture(scope="module")
def series():
    def story(start, steps, y=None):
        phi = numpyro.sample("phi", dist.Uniform(-1, 1))

        def step(last, _):
            now = numpyro.sample("y", dist.Normal(phi * last, 1.0))
            return now, now

        with handlers.condition(data={} if y is None else {"y": y}):
            scan(step, start, None, length=steps)

    y = [0.0]
    for noise in np.random.default_rng(1).normal(size=80):
        y.append(0.84 * y[-1] + noise)
    return wb.fit(story, {"start": 0.0, "steps": 80, "y": np.array(y[1:])})


@pytest.mark.parametrize("given", [0, 3])
def test_a_forecast_follows_a_new_path_at_each_draw(series, given):
    past = {"y": np.full(given, 4.0)} if given else {}
    forecast = series.predict({"start": 4.0, "steps": given + 6} | past)
    powers = series.draws["phi"].reshape(-1, 1) ** np.arange(7)
    means, variances = 4 * powers[:, 1:], np.cumsum(powers[:, :-1] ** 2, axis=1)
    paths = forecast.draws(seed=1)[:, given:]
    assert_mean_is(independent(paths - means), 0)
    assert_mean_is(independent((paths - means) ** 2 - variances), 0)
    # Each step follows from the one before it on the same path.
    assert_mean_is(independent((paths[:, 1:] - powers[:, 1:2] * paths[:, :-1]) ** 2), 1)
    sd = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    error = 4.5 * sd / np.sqrt(len(means))
    assert np.all(np.abs(forecast.mean[given:] - means.mean(axis=0)) < error)
    assert np.all(np.abs(forecast.sd[given:] - sd) < error)


def test_a_series_is_reported_simulated_and_calibrated(series, tmp_path):
    assert series.report(tmp_path / "page.html").status == "pass"
    assert "could not be drawn" not in (tmp_path / "page.html").read_text()
    assert not np.isin(wb.simulate(series.model, series.data)["y"], series.data["y"]).any()
    wb.calibrate(series.model, series.data, simulations=60).raise_unless_passed()


def test_an_ordinal_outcome_gives_a_classification():
    cuts = np.array([-1.0, 0.0, 1.5])

    def story(x, y=None):
        slope = numpyro.sample("slope", dist.Normal(0, 2))
        numpyro.sample("y", dist.OrderedLogistic(slope * x, cuts), obs=y)

    y = np.searchsorted(cuts, x + np.random.default_rng(2).logistic(size=40))
    with pytest.raises(ValueError, match="Site 'y' uses y as indices or labels"):
        wb.fit(story, {"x": x, "y": 1.0 * y})
    fit = wb.fit(story, {"x": x, "y": y})
    new = fit.predict({"x": x[:3]})
    below = special.expit(cuts - fit.draws["slope"].reshape(-1, 1, 1) * x[:3, None])
    expected = np.diff(below, prepend=0, append=1)
    np.testing.assert_allclose(new.draws(of="mean"), expected)
    np.testing.assert_allclose(new.probabilities, expected.mean(axis=0))
    assert new.classes.tolist() == [0, 1, 2, 3]
    assert_mean_is(independent((new.draws()[..., None] == new.classes) - expected), 0)


class Shifted(dist.Normal):
    """It inherits a mean that is no longer its own."""

    def sample(self, key, sample_shape=()):
        return super().sample(key, sample_shape) + 10

    def log_prob(self, value):
        return super().log_prob(value - 10)


FAMILIES = {
    "folded": (lambda m: dist.FoldedDistribution(dist.Normal(m)), stats.foldnorm),
    "subclass": (Shifted, lambda m: stats.norm(m + 10)),
    "censored": (lambda m: dist.RightCensoredDistribution(dist.Normal(m), True), stats.norm),
    "interval": (
        lambda m: dist.IntervalCensoredDistribution(dist.Normal(m), False, False),
        stats.norm,
    ),
    "truncated": (
        lambda m: dist.TruncatedCauchy(m, low=m - 1, high=m + 1),
        lambda m: SimpleNamespace(
            mean=lambda: m,
            var=lambda: 0 * m + 4 / np.pi - 1,
            cdf=lambda x: 0.5 + 2 / np.pi * np.arctan(x - m),
        ),
    ),
    "counts": (dist.Poisson, stats.poisson),
}


@pytest.fixture(scope="module")
def any_family():
    def story(scale, family="subclass", y=None):
        level = numpyro.sample("level", dist.LogNormal())
        kind = FAMILIES[family][0] if family in FAMILIES else dist.Cauchy
        numpyro.sample("y", kind(level * scale), obs=y)

    return wb.fit(story, {"scale": np.ones(40), "y": 12 + x})


@pytest.mark.parametrize("family", FAMILIES)
def test_moments_are_simulated_where_no_formula_holds(any_family, family):
    scale = np.array([0.3, 1.0])
    new = any_family.predict({"scale": scale, "family": family})
    exact = FAMILIES[family][1](any_family.draws["level"].reshape(-1, 1) * scale)
    sd = np.sqrt(exact.var().mean(axis=0) + exact.mean().var(axis=0))
    error = 4.5 * sd / np.sqrt(4000 * 128)
    assert np.all(np.abs(new.mean - exact.mean().mean(axis=0)) < error)
    # The spread of the mean rests on one set of 128 numbers, which adds little to the whole.
    assert np.all(np.abs(new.sd - sd) < error + 4.5 / np.sqrt(128) * new.mean_sd**2 / sd)
    assert_mean_is(independent(new.draws() - exact.mean()), 0)
    upper = new.interval(0.9)[1]
    assert np.all(exact.cdf(upper).mean(axis=0) > 0.95 - 4.5 * np.sqrt(0.05 * 0.95 / 4000))


def test_a_tail_too_heavy_for_moments_keeps_its_centre_and_interval(any_family):
    new = any_family.predict({"scale": [1.0], "family": "cauchy"})
    level = any_family.draws["level"].ravel()
    np.testing.assert_allclose([new.mean, new.sd], [[level.mean()], [np.inf]])
    chances = stats.cauchy(level).cdf(new.interval(0.5)).mean(axis=1)
    assert np.all(np.abs(chances - [0.25, 0.75]) < 4.5 * np.sqrt(0.25 * 0.75 / 4000))


@pytest.mark.parametrize(
    ("latent", "message"), [(False, "not independent"), (True, "'f' has a value for each training")]
)
def test_rows_that_depend_on_the_training_rows_are_refused(latent, message):
    def story(x, y=None):
        K = jnp.exp(-((x[:, None] - x) ** 2)) + 0.1 * jnp.eye(len(x))
        if latent:
            f = numpyro.sample("f", dist.MultivariateNormal(0, K))
            numpyro.sample("y", dist.Normal(f), obs=y)
        else:
            numpyro.sample(
                "y", dist.MultivariateNormal(numpyro.sample("m", dist.Normal()), K), obs=y
            )

    fit = wb.fit(story, {"x": x[:5], "y": x[5:10]}, draws=100)
    with pytest.raises(ValueError, match=message):
        fit.predict({"x": x[10:15]})
    if not latent:
        with pytest.raises(ValueError, match="'y' is a single term"):
            wb.compare({"process": fit})


def test_draws_have_new_noise_in_every_row_and_keep_the_gaps():
    data = wb.table({"x": x, "y": x + groups}, "y")
    fit = wb.fit(LinearRegression(noise_sd=0.5), data)
    new = fit.predict({"x": np.append(np.nan, np.zeros(2100))})
    draws, means = new.draws(), new.draws(of="mean")
    assert draws.shape == (4000, 2101)
    assert np.isnan(draws[:, 0]).all()
    np.testing.assert_allclose(means[:, 1], fit.draws["intercept"].ravel())
    noise = (draws - means)[:, 1:]
    assert len(np.unique(noise[0])) == 2100
    assert_mean_is(independent(noise[:, [0, 2048]] ** 2), 0.25)
    np.testing.assert_array_equal(new.draws(seed=0), draws)
    assert not np.isin(new.draws(seed=1)[0], draws[0]).any()


def test_a_gaussian_process_draws_whole_curves():
    model = GaussianProcess(SquaredExponential(1.0, 1.0), noise_sd=0.3, mean=0.0)
    rows = np.array([2.5, 2.5, 3.0])
    new = wb.fit(model, {"X": x, "y": np.sin(x)}).predict({"X": rows})

    def kernel(a, b):
        return np.exp(-((a[:, None] - b) ** 2) / 2)

    gain = np.linalg.solve(kernel(x, x) + 0.09 * np.eye(40), kernel(x, rows)).T
    covariance = kernel(rows, rows) - gain @ kernel(x, rows)
    for of, noise in (("mean", 0), ("observation", 0.09)):
        errors = new.draws(of=of) - gain @ np.sin(x)
        products = errors[:, :, None] * errors[:, None]
        assert_mean_is(independent(products), covariance + noise * np.eye(3))


def test_a_probability_never_passes_one():
    fit = wb.fit(LogisticRegression(), {"X": x, "y": x + groups > 0.5}, draws=999)
    chances = fit.predict({"X": np.geomspace(1, 1e6, 200)}).probabilities
    assert chances.max() == 1
    assert chances.min() >= 0
