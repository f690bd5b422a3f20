"""Simulation-based calibration: what it passes, what it fails and what it refuses."""

import os
import signal
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import workbench as wb
from tests.support import counting_compilations
from workbench.models import LinearRegression
from workbench.results import Symmetry

X = np.random.default_rng(0).normal(size=(20, 2))


def regression(X, y=None, noise_sd=1.0, weights=None):
    w = numpyro.sample("w", dist.Normal().expand([2]).to_event())
    noise_sd = noise_sd if weights is None else noise_sd / weights[:]
    numpyro.sample("obs", dist.Normal(X @ w, noise_sd), obs=y)


@dataclass(frozen=True)
class Missampled(LinearRegression):
    """The right story, with a sampler that is handed other data or other settings."""

    assumed_noise_sd: float = 1.0
    largest_y: float = np.inf

    def shortcut(self, X, y):
        if y[0] > self.largest_y:
            raise FloatingPointError("y is too large")
        return LinearRegression(1.0, self.assumed_noise_sd, False).shortcut(X, y)


def missampled(simulations, **settings):
    model = Missampled(1.0, 1.0, False, **settings)
    return wb.calibrate(model, {"X": X}, simulations=simulations)


def failed(verdict):
    return {check.quantity for check in verdict.checks if not check.passed}


@pytest.fixture(scope="module")
def local():
    return wb.calibrate(regression, {"X": X}, simulations=100)


def test_a_plain_function_passes(local):
    local.raise_unless_passed()
    assert isinstance(local, wb.Verdict)
    assert list(local.ranks) == ["w[0]", "w[1]", "log likelihood"]
    assert local.ranks.shape == (100, 3)
    assert "would have caught" in str(local)


def test_one_of_our_models_passes_and_compiles_once():
    model = LinearRegression(1.0, 1.0, False)
    wb.calibrate(model, {"X": X}, simulations=20)
    with counting_compilations() as compiled:
        verdict = wb.calibrate(model, {"X": X[::-1]}, simulations=200, seed=1)
    verdict.raise_unless_passed()
    assert not compiled


def test_given_observations_supply_only_a_shape(local):
    with counting_compilations() as compiled:
        given = wb.calibrate(regression, {"X": X, "y": np.arange(20.0)}, simulations=20)
    pd.testing.assert_frame_equal(given.ranks, local.ranks[:20])
    assert len(compiled) <= 2  # the story's simulation and its checks, but no sampler


def test_only_the_log_likelihood_shows_a_sampler_that_ignores_the_data():
    verdict = missampled(100, assumed_noise_sd=1e9)
    assert verdict.status == "fail"
    assert failed(verdict) == {"log likelihood"}


@pytest.mark.parametrize("assumed_noise_sd", [0.6, 1.7])
@pytest.mark.slow
def test_a_posterior_of_the_wrong_width_fails(assumed_noise_sd):
    # With 200 simulations, each weight on its own shows the error only five times in six.
    verdict = missampled(600, assumed_noise_sd=assumed_noise_sd)
    assert verdict.status == "fail"
    assert failed(verdict) >= {"w[0]", "w[1]"}


def test_failed_fits_are_counted_and_never_pass():
    verdict = missampled(100, largest_y=1.0)
    assert verdict.status == "inconclusive"
    assert 0 < len(verdict.failures) == verdict.diagnostics["failed fits"] < 100
    assert list(verdict.failures) == list(np.flatnonzero(verdict.ranks["w[0]"].isna()))
    assert "fits failed. FloatingPointError: y is too large" in str(verdict)
    assert missampled(20, largest_y=-np.inf).status == "inconclusive"


@dataclass(frozen=True)
class SortedMixture:
    """Its sampler stays in one labelling, as samplers of well separated mixtures do."""

    def __call__(self, y=None):
        mean = numpyro.sample("mean", dist.Normal(0.0, 3.0).expand([2]).to_event())
        numpyro.deterministic("lowest", mean.min())
        numpyro.deterministic("constant", (mean[0] + 7.0) / (7.0 + mean[0]) / 3)
        numpyro.sample("y", dist.Normal(jnp.sort(mean), 0.5), obs=y)

    def shortcut(self, y):
        return self._sorted, {"y": y}

    def _sorted(self, y):
        ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
        mean = numpyro.sample("mean", ordered)
        numpyro.factor("prior", dist.Normal(0.0, 3.0).log_prob(mean).sum())
        numpyro.deterministic("lowest", mean[0])
        numpyro.deterministic("constant", jnp.asarray(1 / 3 + 1e-16))
        numpyro.sample("y", dist.Normal(mean, 0.5), obs=y)


@pytest.mark.parametrize(
    ("declared", "wrong"),
    [
        ({}, {"mean[0]", "mean[1]"}),
        ({"symmetry": Symmetry(("mean",), (0, 0))}, set()),
        ({"identified": ("lowest",)}, set()),
    ],
)
def test_only_what_is_identified_is_ranked(declared, wrong):
    model = type("Declared", (SortedMixture,), declared)()
    verdict = wb.calibrate(model, simulations=60)
    assert failed(verdict) == wrong
    assert not verdict.failures


def test_an_observation_computed_by_the_story_is_simulated():
    def logged(X, y):
        regression(np.sqrt(np.abs(X)), np.log(y))

    wb.calibrate(logged, {"X": X, "y": np.ones(20)}, simulations=100).raise_unless_passed()


def flat_prior(y=None):
    level = numpyro.sample("level", dist.ImproperUniform(dist.constraints.real, (), ()))
    numpyro.sample("y", dist.Normal(level), obs=y)


def penalised(X, y=None):
    regression(X, y)
    numpyro.factor("penalty", 1.0)


class Misdeclared(dist.Normal):
    support = dist.constraints.positive


def outside_support(y=None):
    """One simulation in 160 is negative."""
    numpyro.sample("y", dist.Normal(numpyro.sample("rate", Misdeclared(2.5))), obs=y)


def overflowing(y=None):
    numpyro.sample("y", dist.LogNormal(numpyro.sample("level", dist.Normal(0.0, 300.0))), obs=y)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (LinearRegression(), {"X": X}, {}, "scaled to the data"),
        (LinearRegression(1.0, 1.0, False), {"x": X}, {}, "Did you mean 'X'"),
        (regression, {}, {}, "missing 'X'"),
        (regression, {"X": X}, {"simulations": 5}, "simulations must be"),
        (flat_prior, {}, {}, "'level' cannot be simulated"),
        (penalised, {"X": X}, {}, "'penalty' is a factor"),
        (outside_support, {}, {}, "'rate' simulates .* outside the support"),
        (overflowing, {}, {}, "drew NaN, infinity .* at site 'y'"),
        (lambda: numpyro.sample("a", dist.Normal()), {}, {}, "observes nothing"),
    ],
)
def test_what_cannot_be_calibrated_is_named(model, data, options, message):
    with pytest.raises(ValueError, match=message):
        wb.calibrate(model, data, **options)


def test_the_plot_shows_each_quantity_and_its_band(local):
    figure = local.plot("rank")
    assert {axis.get_title() for axis in figure.axes} == set(local.ranks)
    assert all(axis.lines and axis.collections for axis in figure.axes)


class LosesOneTask(Executor):
    def submit(self, function, experiment, indices):
        future = Future()
        if 7 in indices:
            future.set_exception(ConnectionError("the worker went away"))
        else:
            future.set_result(function(experiment, indices))
        return future


def test_a_task_that_the_executor_loses_is_reported(local):
    verdict = wb.calibrate(regression, {"X": X}, simulations=20, executor=LosesOneTask())
    assert verdict.status == "inconclusive"
    assert 7 in verdict.failures
    kept = verdict.ranks.dropna()
    pd.testing.assert_frame_equal(kept, local.ranks.loc[kept.index])


def test_an_executor_that_can_run_nothing_raises():
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(Exception, match=r"pickle|local object"),
    ):
        wb.calibrate(lambda X, y=None: regression(X, y), {"X": X}, simulations=20, executor=pool)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_ranks_although_it_loses_a_worker(local):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        executor, killed = client.get_executor(), []
        pid = min(client.run(os.getpid).values())

        def kill_once(_):
            if not killed:
                killed.append(pid)
                os.kill(pid, signal.SIGKILL)

        class Sabotaged(Executor):
            def submit(self, *task):
                future = executor.submit(*task)
                future.add_done_callback(kill_once)
                return future

        remote = wb.calibrate(regression, {"X": X}, simulations=100, executor=Sabotaged())
    assert killed
    remote.raise_unless_passed()
    pd.testing.assert_frame_equal(remote.ranks, local.ranks)
