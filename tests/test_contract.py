"""What every model must do. A model joins by having an `example`."""

import dataclasses

import numpy as np
import pytest

import workbench as wb
from tests.support import assert_has_the_storys_density, counting_compilations
from workbench import models
from workbench.sampling.target import make_target

EXPORTED = [getattr(models, name) for name in dir(models)]
MODELS = [kind for kind in EXPORTED if hasattr(kind, "example")]


@pytest.fixture(scope="module", params=MODELS, ids=lambda kind: kind.__name__)
def example(request):
    return request.param.example()


@pytest.fixture(scope="module")
def fit(example):
    return wb.fit(*example)


def test_is_a_frozen_dataclass(example):
    model, _ = example
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, dataclasses.fields(model)[0].name, None)


def test_passes_where_there_is_a_reference(fit):
    verdict = wb.verify(fit)
    assert verdict.status == ("pass" if verdict.checks else "no-reference"), verdict


def test_shortcut_has_the_storys_density(fit):
    target = make_target(fit.model, fit.data)
    program = target.program
    latent = [name for name, site in fit.sites.items() if site.kind == "latent"]
    if program.complete or program.size != sum(np.prod(fit.sites[n].shape) for n in latent):
        pytest.skip("The shortcut adds or removes variables; the model's own tests compare it.")
    assert_has_the_storys_density(fit.model, fit.data, target)


def test_simulates_every_site(fit):
    simulated = wb.simulate(fit.model, {"X": fit.data["X"]})
    assert {name: value.shape for name, value in simulated.items()} == {
        name: site.shape for name, site in fit.sites.items()
    }


def test_a_row_is_predicted_the_same_alone_or_among_others(example, fit):
    X = np.asarray(example[1]["X"])
    together, alone = fit.predict({"X": X[:4]}), fit.predict({"X": X[2:3]})
    name = dataclasses.fields(alone)[0].name
    np.testing.assert_allclose(getattr(alone, name), getattr(together, name)[2:3], atol=1e-9)


def test_exact_and_sampled_predictions_agree_on_the_uncertainty_of_the_mean(example, fit):
    rows = np.asarray(example[1]["X"])[:4]
    sampled = fit.predict({"X": rows})
    try:
        exact = fit.model.exact(**fit.data)
    except (AttributeError, wb.NoReference):
        pytest.skip("There is no exact form.")
    if not isinstance(sampled, wb.Prediction):
        pytest.skip("It does not predict a number.")
    resolved = wb.verify(fit).resolution.variance_percent / 100
    np.testing.assert_allclose(sampled.mean_sd**2, exact.predict(rows).mean_sd ** 2, rtol=resolved)


def test_adds_log_likelihood_and_replicates(fit):
    (name,) = fit.observed
    fit.add_log_likelihood()
    fit.add_posterior_predictive()
    assert fit.idata["log_likelihood"][name].shape == (4, 1000, len(fit.data["X"]))
    assert np.isfinite(fit.idata["log_likelihood"][name]).all()
    assert fit.idata["posterior_predictive"][name].shape[2:] == fit.sites[name].shape


def test_a_second_fit_compiles_nothing(example, fit):
    model, data = example
    with counting_compilations() as compiled:
        other = wb.fit(model, {key: np.asarray(value)[::-1] for key, value in data.items()}, seed=1)
    assert not compiled
    assert other.sites == fit.sites


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data | {"X": np.asarray(data["X"]) * np.nan}, r"X\[.*NaN"),
        (lambda data: {key: value[:0] for key, value in data.items()}, "no rows"),
        (lambda data: {"x": data["X"]}, "Did you mean 'X'"),
        (lambda data: {}, "missing 'X'"),
    ],
)
def test_bad_data_is_named_before_compiling(example, spoil, message):
    model, data = example
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(model, spoil(data))
    assert not compiled
