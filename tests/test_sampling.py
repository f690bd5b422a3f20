"""The engine, through plain NumPyro functions."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import assert_mean_is, counting_compilations
from workbench.sampling import sampler
from workbench.sampling.adaptation import warmup
from workbench.sampling.nuts import chains

SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}
SHIFT = 0.0
OFFSETS = np.zeros(2)


def location(y):
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    with numpyro.plate("row", len(y)):
        numpyro.sample("y", dist.Normal(mu, 1), obs=y)


def eight_schools(y, sigma):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(y)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def test_the_same_seed_gives_the_same_draws_however_the_run_is_cut_into_calls(monkeypatch):
    first = wb.fit(eight_schools, SCHOOLS, seed=3, draws=100).draws
    monkeypatch.setattr(chains, "FIRST_CALL_COST", 1.0)
    monkeypatch.setattr(chains, "SECONDS_PER_CALL", 1e-4)
    np.testing.assert_equal(wb.fit(eight_schools, SCHOOLS, seed=3, draws=100).draws, first)
    assert (wb.fit(eight_schools, SCHOOLS, seed=4, draws=100).draws["mu"] != first["mu"]).all()


def test_eight_schools_matches_stan():
    fit = wb.fit(eight_schools, SCHOOLS)
    assert fit.idata["posterior"]["theta"].dims == ("chain", "draw", "school")
    assert not fit.idata["sample_stats"]["diverging"].any()
    # posteriordb's reference means, with their own Monte Carlo errors
    assert_mean_is(fit.draws["mu"], 4.4105, 0.0330)
    assert_mean_is(fit.draws["tau"], 3.6021, 0.0319)


def hidden_funnel():
    """Its scale is not a site of its own, so the coordinates cannot follow it."""
    x = numpyro.sample("x", dist.ImproperUniform(dist.constraints.real, (), (3,)))
    numpyro.factor("funnel", dist.Normal(0, jnp.append(3, jnp.exp(x[0]).repeat(2))).log_prob(x))


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_a_divergence_ends_the_attempt_and_is_recorded_however_it_is_cut_into_calls(monkeypatch):
    first = wb.fit(hidden_funnel, draws=300)
    retries = first.idata.attrs["retries"]
    assert 0 < retries <= first.idata.attrs["discarded_divergences"] <= 4 * retries
    monkeypatch.setattr(chains, "FIRST_CALL_COST", 1.0)
    monkeypatch.setattr(chains, "SECONDS_PER_CALL", 1e-4)
    np.testing.assert_equal(wb.fit(hidden_funnel, draws=300).draws, first.draws)


def test_chains_that_mix_slowly_run_for_longer(monkeypatch):
    def banana():
        x = numpyro.sample("x", dist.Normal())
        numpyro.sample("y", dist.Normal(x**2, 0.2))

    monkeypatch.setattr(warmup, "choose_thinning", lambda *_: None)
    fit = wb.fit(banana)
    assert fit.idata.attrs["thinning"] > 1
    assert fit.draws["y"].shape == (4, 1000)
    assert fit.summary()["ess_bulk"].min() > 400
    assert_mean_is(fit.draws["y"], 1.0)


def test_a_posterior_that_only_looks_gaussian_gets_its_trial_run_after_all(monkeypatch):
    def walled():
        x = numpyro.sample("x", dist.Normal().expand([2]))
        numpyro.factor("wall", -jnp.sum(jnp.maximum(jnp.abs(x) - 3.3, 0) ** 2) * 1e4)

    trials = []
    monkeypatch.setattr(sampler, "warm_up", lambda *a: trials.append(a) or warmup.warm_up(*a))
    wb.fit(location, {"y": np.zeros(4)})
    assert not trials
    monkeypatch.setattr(warmup, "NEARLY_GAUSSIAN", np.inf)
    fit = wb.fit(walled)
    assert len(trials) == 1
    assert_mean_is(np.abs(fit.draws["x"]) < 1, 0.68269 / 0.99906)


@pytest.mark.parametrize("running", [True, False])
def test_a_fit_leaves_the_garbage_collector_as_it_was(running):
    (gc.enable if running else gc.disable)()
    try:
        with pytest.raises(ValueError, match="no latent"):
            wb.fit(lambda: None)
        assert gc.isenabled() == running
    finally:
        gc.enable()


def test_a_models_numbers_reach_the_compiled_program_in_one_order_in_every_process():
    code = """
import numpyro.distributions as dist
from workbench.stories.pytrees import join
from workbench.stories.pytrees import split
numbers, skeleton = split([dist.StudentT(3.0, 1.0, 2.0), dist.Gamma(4.0, 5.0)])
student, gamma = join(skeleton, iter(numbers))
print(*numbers, student.df, student.loc, student.scale, gamma.concentration, gamma.rate)
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parent.parent,
            env=os.environ | {"PYTHONHASHSEED": seed},
            text=True,
        )
        for seed in "123"
    }
    assert len(printed) == 1
    assert printed.pop().split()[-5:] == ["3.0", "1.0", "2.0", "4.0", "5.0"]


def test_new_data_of_the_same_shape_compiles_nothing_and_is_used():
    wb.fit(location, {"y": np.zeros(4)})
    with counting_compilations() as compiled:
        fit = wb.fit(location, {"y": np.full(4, 7.0)}, seed=5, chains=3, draws=1500)
    assert not compiled
    assert_mean_is(fit.draws["mu"], 28 / 4.01)


def test_a_changed_global_never_meets_stale_code(monkeypatch):
    def shifted():
        numpyro.sample("x", dist.Normal(SHIFT + jnp.asarray(OFFSETS), 1))

    wb.fit(shifted)
    monkeypatch.setitem(globals(), "OFFSETS", np.array([1.0, 2.0]))
    assert_mean_is(wb.fit(shifted).draws["x"], [1, 2])
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    assert_mean_is(wb.fit(shifted).draws["x"], [6, 7])


def test_an_array_inside_a_jitted_helper_never_meets_stale_code():
    def closing_over(centre):
        helper = jax.jit(lambda x: x - centre)

        def story():
            x = numpyro.sample("x", dist.ImproperUniform(dist.constraints.real, (), (2,)))
            numpyro.factor("bowl", -jnp.sum(helper(x) ** 2) / 2)

        return story

    for centre in (np.array([1.0, 2.0]), np.array([-3.0, 4.0])):
        assert_mean_is(wb.fit(closing_over(centre)).draws["x"], centre)


def test_a_function_that_cannot_take_traced_data_gets_constants():
    def logged(y, count):
        mu = numpyro.sample("mu", dist.Normal(0, 10))
        with numpyro.plate("row", int(count[0])):
            numpyro.sample("log_y", dist.Normal(mu, 1), obs=np.log(y))

    for level in (1.0, 3.0):
        fit = wb.fit(logged, {"y": np.full(4, np.exp(level)), "count": [4]})
        assert_mean_is(fit.draws["mu"], 4 * level / 4.01)
        np.testing.assert_allclose(fit.idata["observed_data"]["log_y"], level)


def test_separated_modes_are_visited_in_proportion():
    weights = np.array([0.2, 0.3, 0.5])

    def modes():
        parts = dist.Normal(np.array([-8.0, 0, 9]), np.array([0.3, 1, 0.5]))
        numpyro.sample("x", dist.MixtureSameFamily(dist.Categorical(weights), parts))

    x = wb.fit(modes).draws["x"]
    assert_mean_is(np.digitize(x, [-5, 5])[..., None] == np.arange(3), weights)


def test_many_parameters_of_very_different_sizes_get_a_diagonal_metric():
    def independent(sds):
        numpyro.sample("x", dist.Normal(0, sds))

    sds = np.logspace(-3, 3, 500)
    x = wb.fit(independent, {"sds": sds}, draws=500).draws["x"]
    assert_mean_is((x / sds)[..., ::50] ** 2, 1)


def test_a_log_link_on_inputs_in_large_units_finds_its_mode():
    def counts(x, y):
        w = numpyro.sample("w", dist.Normal().expand([2]))
        numpyro.sample("y", dist.Poisson(jnp.exp(w[0] + w[1] * x)), obs=y)

    x = np.linspace(-3000, 3000, 50)
    fit = wb.fit(counts, {"x": x, "y": np.random.default_rng(0).poisson(np.exp(1 + x / 3000))})
    assert fit.idata.attrs["route"] == "Laplace whitening"
    wb.verify(fit).raise_unless_passed()


def test_a_story_with_only_discrete_sites_is_refused_by_name():
    def coin():
        numpyro.sample("heads", dist.Bernoulli(0.5))

    with pytest.raises(ValueError, match="'heads' is discrete"):
        wb.fit(coin)


def test_a_plain_function_predicts_from_its_own_arguments():
    fit = wb.fit(location, {"y": np.full(4, 7.0)})
    new = fit.predict({"y": np.zeros(2)})
    np.testing.assert_allclose(new.mean, fit.draws["mu"].mean())
    np.testing.assert_allclose(new.sd**2, 1 + fit.draws["mu"].var())


@pytest.mark.parametrize(
    "options", [{"draws": 0}, {"chains": 1.5}, {"seed": -1}, {"target_accept": 1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        wb.fit(location, {"y": np.zeros(4)}, **options)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops_the_run():
    import pty
    import termios

    code = """
import signal, numpy as np, numpyro, numpyro.distributions as dist, workbench as wb
signal.signal(signal.SIGINT, signal.default_int_handler)
def slow(y):
    numpyro.sample("y", dist.StudentT(3, numpyro.sample("mu", dist.Normal())), obs=y)
try:
    wb.fit(slow, {"y": np.linspace(-1, 1, 20_000)}, draws=50_000_000)
except KeyboardInterrupt:
    print("interrupted")
"""
    terminal, child_end = pty.openpty()
    termios.tcsetwinsize(child_end, (24, 100))
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        stderr=child_end,
        cwd=Path(__file__).parent.parent,
    ) as child:
        os.close(child_end)
        try:
            shown = b""
            while b"sampling" not in shown:
                shown += os.read(terminal, 1024)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=600)[0].strip() == b"interrupted"
        finally:
            child.kill()
            os.close(terminal)


@pytest.mark.parametrize("size", [33, 100])
def test_many_independent_parameters_of_equal_width_all_move(size):
    """Their whitening may be a permutation, which has as few entries as a diagonal."""

    def unit_gaussian():
        numpyro.sample("u", dist.Normal().expand([size]).to_event())

    assert_mean_is(wb.fit(unit_gaussian).draws["u"] ** 2, 1.0)


def test_one_seed_gives_different_data_sets_independent_errors():
    def location(y=None):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)

    first, second = (wb.fit(location, {"y": y}).draws["mean"] - y / 2 for y in (1.0, 2.0))
    assert_mean_is(first * second, 0.0)
