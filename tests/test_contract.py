"""What every exported model must do. None is skipped."""

import dataclasses

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS, Predictive

import workbench as wb
from tests.support import counting_compilations
from workbench import models
from workbench.api.arguments import observation_names
from workbench.contract import Contract

EXPORTED = [getattr(models, name) for name in dir(models) if name[0].isupper()]
MODELS = [kind for kind in EXPORTED if "__call__" in dir(kind)]
WITHOUT_REFERENCE = ("NeuralNetwork", "SentenceClassifier")


@pytest.fixture(scope="module", params=MODELS, ids=lambda kind: kind.__name__)
def example(request):
    return request.param.example()


@pytest.fixture(scope="module")
def fit(example):
    return wb.fit(*example)


@pytest.fixture(scope="module")
def verdict(fit):
    return wb.verify(fit)


def inputs(fit, rows=slice(None)):
    """The fit's data at some rows, without its observations."""
    by_row, observations = Contract(fit.model).by_row, observation_names(fit.model)
    return {
        name: value[rows] if name in by_row else value
        for name, value in fit.data.items()
        if name not in observations
    }


def arrays_of(prediction):
    return {
        name: value for name, value in vars(prediction).items() if isinstance(value, np.ndarray)
    }


def test_is_a_frozen_dataclass(example):
    model, _ = example
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, dataclasses.fields(model)[0].name, None)


def test_preparing_twice_changes_nothing(fit):
    again = fit.model.prepare(**fit.data)
    assert repr(again.model) == repr(fit.model)
    np.testing.assert_equal(again.data, fit.data)


def test_passes_unless_it_is_known_to_have_no_reference(fit, verdict):
    passes = type(fit.model).__name__ not in WITHOUT_REFERENCE
    assert verdict.status == ("pass" if passes else "no-reference"), verdict


def test_a_shortcut_is_checked_against_the_story(fit, verdict):
    shortcut = Contract(fit.model).shortcut
    checks = [check for check in verdict.checks if check.check == "shortcut"]
    assert bool(checks) == bool(shortcut and shortcut(**fit.data))
    assert all(check.passed for check in checks)


def test_the_story_runs_under_stock_numpyro(fit):
    @jax.jit  # as a whole, which compiles sooner than step by step
    def run(key):
        stock = MCMC(NUTS(fit.model), num_warmup=5, num_samples=5, progress_bar=False)
        stock.run(key, **fit.data)
        draws = stock.get_samples()
        return draws | Predictive(fit.model, draws)(key, **inputs(fit))

    with jax.enable_x64(True):
        sampled = run(jax.random.key(0))
    assert all(np.isfinite(value).all() for value in sampled.values())
    shapes = {name: value.shape[1:] for name, value in sampled.items()}
    assert shapes == {name: site.shape for name, site in fit.sites.items()}


def test_simulates_every_site(fit):
    simulated = wb.simulate(fit.model, inputs(fit))
    assert {name: value.shape for name, value in simulated.items()} == {
        name: site.shape for name, site in fit.sites.items()
    }


def test_a_row_is_predicted_the_same_alone_or_among_others(fit):
    together, alone = (arrays_of(fit.predict(inputs(fit, rows))) for rows in (slice(4), [2]))
    name = next(iter(alone))
    np.testing.assert_allclose(alone[name], together[name][2:3], atol=1e-9)


def test_every_kind_of_row_data_reaches_the_prediction(fit):
    rows = inputs(fit, slice(4))
    before = next(iter(arrays_of(fit.predict(rows)).values()))
    for name in set(Contract(fit.model).by_row) & set(rows):
        after = next(iter(arrays_of(fit.predict(rows | {name: rows[name][::-1]})).values()))
        assert not np.allclose(before, after), name


def test_a_saved_fit_loads_as_it_was(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = wb.load(tmp_path / "fit.nc")
    assert (repr(loaded), loaded.sites) == (repr(fit), fit.sites)
    assert " at 0x" not in repr(fit) + repr(fit.model)
    np.testing.assert_equal((loaded.draws, loaded.data), (fit.draws, fit.data))
    before, after = (arrays_of(each.predict(inputs(fit, slice(5)))) for each in (fit, loaded))
    np.testing.assert_equal(after, before)


def test_adds_log_likelihood_and_replicates(fit):
    (name,) = fit.observed
    fit.add_log_likelihood()
    fit.add_posterior_predictive()
    assert fit.idata["log_likelihood"][name].shape == (4, 1000, fit.sites[name].shape[0])
    assert np.isfinite(fit.idata["log_likelihood"][name]).all()
    assert fit.idata["posterior_predictive"][name].shape[2:] == fit.sites[name].shape


def test_a_second_fit_compiles_nothing(example, fit):
    model, data = example
    backwards = {name: np.asarray(data[name])[::-1] for name in data.keys() & model.by_row}
    with counting_compilations() as compiled:
        other = wb.fit(model, data | backwards, seed=1)
    assert not compiled
    assert other.sites == fit.sites


def test_bad_data_is_named_before_compiling(example):
    model, data = example
    first = model.by_row[0]
    spoilt = {
        rf"{first}\[.*NaN": data | {first: np.asarray(data[first]) * np.nan},
        "no rows": data | {name: data[name][:0] for name in data.keys() & model.by_row},
        f"Did you mean '{first}'": {first.swapcase(): data[first]},
        f"missing '{first}'": {},
    }
    for message, given in spoilt.items():
        with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
            wb.fit(model, given)
        assert not compiled
