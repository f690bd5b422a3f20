"""Factors, masks, weights and censoring: each call is right, or refuses by the site's name."""

import dataclasses
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import stats

import workbench as wb
from tests.support import assert_mean_is

rng = np.random.default_rng(0)
waits = rng.exponential(2.0, 30)
times, censored = np.minimum(waits, 2.5), waits > 2.5
y, seen = rng.normal(1.0, 1.0, 30), np.arange(30) % 10 > 0


def survival(t, censored):
    rate = numpyro.sample("rate", dist.Gamma(2.0, 2.0))
    numpyro.sample("t", dist.RightCensoredDistribution(dist.Exponential(rate), censored), obs=t)


def survival_by_factor(t, censored):
    rate = numpyro.sample("rate", dist.Gamma(2.0, 2.0))
    numpyro.sample("t", dist.Exponential(rate).mask(~censored), obs=t)
    numpyro.factor("survivors", jnp.where(censored, -rate * t, 0.0))


def plain(y, mask=None):
    mean = numpyro.sample("mean", dist.Normal(0.0, 3.0))
    numpyro.sample("y", dist.Normal(mean).mask(True if mask is None else mask), obs=y)


def weighted(y, weights):
    mean = numpyro.sample("mean", dist.Normal(0.0, 3.0))
    with handlers.scale(scale=weights):
        numpyro.sample("y", dist.Normal(mean), obs=y)


def imputing(y, seen=None):
    mean = numpyro.sample("mean", dist.Normal(0.0, 3.0))
    sd = numpyro.sample("sd", dist.LogNormal(0.0, 0.5))
    with numpyro.plate("row", 30):
        numpyro.sample("y", dist.Normal(mean, sd), obs=y, obs_mask=seen)


@pytest.fixture(scope="module")
def lifetimes():
    return wb.fit(survival, {"t": times, "censored": censored})


@pytest.fixture(scope="module")
def masked():
    return wb.fit(plain, {"y": np.where(seen, y, np.nan), "mask": seen})


def test_a_factor_is_never_left_out_in_silence(lifetimes):
    fit = wb.fit(survival_by_factor, lifetimes.data)
    for call in (lambda: wb.compare({"a": lifetimes, "b": fit}), fit.add_log_likelihood):
        with pytest.raises(ValueError, match=r"'survivors' is a factor.*prior_factors"):
            call()
    with pytest.raises(ValueError, match="different rows"):
        wb.compare({"a": lifetimes, "b": fit}, prior_factors=["survivors"])
    assert np.isfinite(wb.compare({"b": fit}, prior_factors="survivors")["elpd"]).all()
    with pytest.raises(ValueError, match="'survivors' may score the other rows"):
        wb.plots.plot_replicates(fit)


def test_censored_rows_are_compared_only_with_their_like(lifetimes):
    other = wb.fit(survival, {"t": times, "censored": np.zeros(30, bool)})
    with pytest.raises(ValueError, match="censored differently"):
        wb.compare({"a": lifetimes, "b": other})


def test_censored_times_are_plotted_by_kaplan_meier(lifetimes):
    lines = wb.plots.plot_replicates(lifetimes).axes[0].lines
    (data,) = (line for line in lines if "Kaplan" in line.get_label())
    np.testing.assert_allclose(data.get_ydata()[-1], censored.mean())


def test_masked_rows_are_left_out_of_comparisons(masked):
    import arviz

    table = wb.compare({"masked": masked, "again": masked, "cut": wb.fit(plain, {"y": y[seen]})})
    precision = 1 / 9 + seen.sum() - 1
    others = stats.norm((y[seen].sum() - y[seen]) / precision, np.sqrt(1 + 1 / precision))
    # To first order, the error is that of the draws' variance, which `p` measures.
    error = 4.5 * np.sqrt(2 / 1000) * table["p"]
    assert np.all(np.abs(table["elpd"] - others.logpdf(y[seen]).sum()) < error)
    theirs = arviz.loo(masked.add_log_likelihood())
    assert theirs.n_data_points == seen.sum()
    assert theirs.elpd == pytest.approx(table["elpd"]["masked"])


@pytest.mark.parametrize("mask", [np.ones(30, bool), np.roll(seen, 1)])
def test_fits_under_different_masks_are_refused(masked, mask):
    with pytest.raises(ValueError, match="different rows"):
        wb.compare({"a": masked, "b": wb.fit(plain, {"y": y, "mask": mask})})


def test_rows_summed_by_to_event_are_still_rows():
    def story(y):
        mean = numpyro.sample("mean", dist.Normal(0.0, 3.0))
        numpyro.sample("y", dist.Normal(mean).expand([27]).to_event(1), obs=y)

    fits = {"event": wb.fit(story, {"y": y[seen]}), "rows": wb.fit(plain, {"y": y[seen]})}
    np.testing.assert_allclose(wb.compare(fits)["elpd_diff"], 0, atol=1e-6)


def test_weights_are_fitted_but_not_left_out_or_simulated():
    data = {"y": y, "weights": np.full(30, 2.0)}
    fit = wb.fit(weighted, data)
    assert_mean_is(fit.draws["mean"], 2 * y.sum() / (60 + 1 / 9))
    for call in (
        lambda: wb.compare({"a": fit}),
        fit.add_log_likelihood,
        lambda: wb.plots.plot_replicates(fit),
        lambda: wb.simulate(weighted, data),
        lambda: wb.calibrate(weighted, data),
    ):
        with pytest.raises(ValueError, match="Site 'y' is scaled"):
            call()


def scored_by_factor(y):
    mean = numpyro.sample("mean", dist.Normal())
    numpyro.factor("fit", dist.Normal(mean * jnp.ones(30)).log_prob(y).sum())


def by_row(y, mask):
    mean = numpyro.sample("mean", dist.Normal())
    numpyro.sample("y", dist.Normal(mean * times).mask(mask), obs=y)


def with_exposure(exposure, y):
    numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.LogNormal()) * exposure), obs=y)


def by_group(g, y):
    u = numpyro.sample("u", dist.Normal().expand([2]))
    numpyro.sample("y", dist.Normal(u[g]), obs=y)


def alike_names():
    numpyro.sample("a/b", dist.Normal())
    numpyro.sample("a.b", dist.Normal())


@pytest.mark.parametrize(
    ("story", "data", "message"),
    [
        (weighted, {"y": y, "weights": np.ones((30, 1))}, r"'y'.*\(30, 1\).*30 times"),
        (weighted, {"y": y, "weights": y}, "'y' is scaled by -"),
        (by_row, {"y": y, "mask": seen[:, None]}, "'y'.*counts an observation 27 times"),
        (scored_by_factor, {"y": y[:, None]}, r"'fit', shapes \(30, 1\) and \(30,\)"),
        (with_exposure, {"exposure": [1.0, 0.0], "y": [2, 0]}, "'y'.*rate is 0.* position 1"),
        (by_group, {"g": 1.0 * seen, "y": y}, r"Site 'y' uses g as .* g.astype\(int\)"),
        (by_group, {"g": np.where(seen, 1, np.nan), "y": y}, "Site 'y' uses g .* NaN"),
        (alike_names, {}, "'a/b' and 'a.b'"),
    ],
)
def test_a_silent_mistake_names_its_site_and_cause(story, data, message):
    with pytest.raises(ValueError, match=message):
        wb.fit(story, data)


def ordered_by_factor():
    low, high = numpyro.sample("pair", dist.Normal().expand([2]))
    numpyro.factor("order", jnp.where(low < high, 0.0, -jnp.inf))


def flat_by_mask():
    numpyro.sample("level", dist.Normal().mask(False))


@pytest.mark.parametrize(
    ("story", "message"),
    [(ordered_by_factor, "'order' is a factor"), (flat_by_mask, "'level' is masked")],
)
def test_a_prior_that_simulation_would_get_wrong_is_refused(story, message):
    with pytest.raises(ValueError, match=message):
        wb.simulate(story)


def test_a_censored_site_is_not_calibrated():
    with pytest.raises(ValueError, match="Site 't' is censored"):
        wb.calibrate(survival, {"t": times, "censored": censored})


def test_obs_mask_imputes_the_missing_rows():
    fit = wb.fit(imputing, {"y": np.where(seen, y, np.nan), "seen": seen})
    wb.verify(fit).raise_unless_passed()
    mean, sd = fit.draws["mean"][..., None], fit.draws["sd"][..., None]
    assert_mean_is(((fit.draws["y"][..., ~seen] - mean) / sd) ** 2, 1)
    # The posterior of the seen rows alone, on a grid.
    means, sds = np.meshgrid(np.linspace(-1, 3, 200), np.linspace(0.3, 3, 200))
    density = stats.norm(means, sds).pdf(y[seen, None, None]).prod(axis=0)
    density *= stats.norm(0, 3).pdf(means) * stats.lognorm(0.5).pdf(sds)
    assert_mean_is(sd, np.average(sds, weights=density))
    assert fit.identified == ["mean", "sd", "y"]
    np.testing.assert_allclose(fit.predict({}).mean, mean.mean())
    assert wb.compare({"imputing": fit})["unreliable_rows"].tolist() == [0]


def test_a_story_may_ask_for_a_random_key():
    def story(x, y=None):
        layer = (lambda key, _: ((), jax.random.normal(key)), lambda weight, x: weight * x)
        features = numpyro.module("net", layer, ())(x) + jax.random.normal(numpyro.prng_key())
        numpyro.sample("y", dist.Normal(numpyro.sample("w", dist.Normal()) * features), obs=y)

    fit = wb.fit(story, {"x": times, "y": y})
    with jax.enable_x64(True):
        features = float(jax.random.normal(jax.random.key(0))) * (times + 1)
    assert_mean_is(fit.draws["w"], features @ y / (1 + features @ features))
    np.testing.assert_allclose(fit.predict({"x": times}).mean, fit.draws["w"].mean() * features)


def test_a_fit_owns_arrays_however_deep_they_lie():
    @dataclasses.dataclass
    class Box:
        values: np.ndarray

    def story(parts):
        plain(parts["pair"][0] + parts["box"].values)

    parts = {"pair": (y.copy(), 1), "box": Box(np.zeros(30))}
    fit = wb.fit(story, {"parts": parts})
    parts["pair"][0][:] = parts["box"].values[:] = 99
    wb.verify(fit).raise_unless_passed()


def test_a_broken_fit_warns_and_says_so_when_printed():
    def story():
        numpyro.sample("a", dist.Normal())
        numpyro.factor("cliff", -1e200 * jnp.abs(numpyro.sample("b", dist.Normal())) ** 0.5)

    with pytest.warns(RuntimeWarning, match="frozen.*diverged"):
        fit = wb.fit(story, draws=100)
    assert "WARNING: Chain 0 is frozen" in repr(fit)


def test_a_sound_fit_raises_no_alarm_unless_its_chains_are_pulled_apart(masked):
    assert not masked.alarm
    idata = masked.idata.copy(deep=True)
    idata["posterior"]["mean"][0] += 1
    assert "disagree about mean" in dataclasses.replace(masked, idata=idata).alarm


def test_threads_give_the_serial_result():
    def draws(rows):
        return wb.fit(plain, {"y": y[:rows]}, draws=50).draws["mean"]

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(draws, [11, 12]))
    np.testing.assert_array_equal(together, [draws(11), draws(12)])


def test_an_executor_that_forks_is_refused_at_once():
    with (
        ProcessPoolExecutor(mp_context=get_context("fork")) as pool,
        pytest.raises(ValueError, match="spawn"),
    ):
        wb.calibrate(plain, {"y": y}, executor=pool)
