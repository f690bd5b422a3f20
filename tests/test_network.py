from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import workbench as wb
from tests.support import assert_has_the_storys_density, counting_compilations, failed_checks
from workbench.estimators import backpropagation as bp
from workbench.models import LinearRegression, NeuralNetwork
from workbench.sampling.target import make_target
from workbench.stories.evaluate import log_joint

MODEL, DATA = NeuralNetwork.example()
X, Y = DATA["X"], DATA["y"]
FROZEN = bp.random_layers(np.random.default_rng(1), [1, 3, 2], 1.5)
MIXTURE = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.7, 0.3])), dist.Normal(np.array([0.0, 1.0]), np.array([0.2, 0.5]))
)


@pytest.fixture(scope="module")
def fit():
    return wb.fit(MODEL, DATA)


def density(model, y, layers, **settings):
    model, data, _ = model.prepare(X, y)
    *hidden, last = layers
    values = {f"w{number}": W for number, W in enumerate(hidden, 1)} | settings
    values["w"] = last if model.output == "softmax" else last[:, 0]
    return log_joint(model, data, {name: np.asarray(v)[None] for name, v in values.items()})[0]


@pytest.mark.parametrize(("name", "activation"), [("tanh", bp.TANH), ("sigmoid", bp.SIGMOID)])
def test_a_frozen_network_is_linear_regression_on_its_features(name, activation):
    noise = dist.HalfNormal(1.0)
    network = NeuralNetwork(FROZEN, name, prior_sd=0.8, noise_sd=noise, standardise=False)
    h = bp.forward([*FROZEN, np.eye(3)], X, activation)[-2]
    line = LinearRegression(0.8, noise, intercept=False).exact(np.c_[h, np.ones(len(h))], Y)
    verdict = wb.verify(wb.fit(network, DATA).idata, line)
    verdict.raise_unless_passed()
    assert network.exact(X, Y).log_evidence == pytest.approx(line.log_evidence, abs=1e-9)


def test_a_frozen_network_passes_at_its_defaults_and_a_wrong_activation_fails():
    data = {"X": 1e3 * X + 50, "y": 20 * Y - 7}
    fit = wb.fit(NeuralNetwork(FROZEN), data)
    wb.verify(fit).raise_unless_passed()
    wrong = wb.verify(fit, replace(fit.model, activation="sigmoid").exact(**data))
    assert {"log evidence", "mean"} <= failed_checks(wrong)


@pytest.mark.parametrize(
    ("output", "outputs", "epsilon"),
    [("bernoulli", 1, None), ("bernoulli", 1, 0.2), ("softmax", 3, None), ("softmax", 3, 0.2)],
)
def test_a_classifiers_density_is_the_sheets(output, outputs, epsilon):
    layers = bp.random_layers(np.random.default_rng(0), [1, 3, 2, outputs], 1.0)
    classes = max(outputs, 2)
    y, sds = np.arange(len(X)) % classes, np.array([0.5, 1.0, 2.0])
    model = NeuralNetwork((3, 2), "sigmoid", output, sds, epsilon=epsilon, standardise=False)
    a = bp.forward(layers, X, bp.SIGMOID)[-1]
    p = special.softmax(a, axis=1) if outputs > 1 else special.expit(np.c_[-a, a])
    p, flips = p[np.arange(len(y)), y], epsilon or 0
    wanted = np.log((1 - flips) * p + flips * (1 - p) / (classes - 1)).sum()
    wanted += sum(stats.norm(0, sd).logpdf(W).sum() for W, sd in zip(layers, sds, strict=True))
    assert density(model, y, layers) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        NeuralNetwork((3, 2), "sigmoid", prior_sd=dist.HalfNormal(1.0)),
        NeuralNetwork((FROZEN[0], 30), prior_sd=np.array([1.0, 0.5, 2.0]), standardise=False),
    ],
    ids=["learnt prior", "wide, after a frozen layer"],
)
def test_freeing_the_output_layer_is_only_a_change_of_variables(model):
    model, data, _ = model.prepare(X, 300 + 40 * Y)
    target = make_target(model, data)
    assert "u" in dict(target.program.latents)
    assert_has_the_storys_density(model, data, target)


def test_a_mixture_prior_is_soft_weight_sharing():
    layers = bp.random_layers(np.random.default_rng(0), [1, 3, 1], 1.0)
    model = NeuralNetwork(3, prior=MIXTURE, noise_sd=0.6, standardise=False)
    w = np.concatenate(layers, axis=None)
    wanted = np.log(0.7 * stats.norm(0, 0.2).pdf(w) + 0.3 * stats.norm(1, 0.5).pdf(w)).sum()
    wanted += stats.norm(bp.forward(layers, X, bp.TANH)[-1][:, 0], 0.6).logpdf(Y).sum()
    assert density(model, Y, layers) == pytest.approx(wanted, rel=1e-9)


def test_outputs_match_importance_sampling_from_the_prior(fit):
    rng = np.random.default_rng(0)
    w1, w = rng.normal(0, 0.7, (200_000, 2, 2)), rng.normal(0, 0.7, (200_000, 3, 1))
    h = np.tanh(np.c_[stats.zscore(X), np.ones(len(X))] @ w1)
    outputs = Y.mean() + Y.std() * (h @ w[:, :2] + w[:, 2:])[..., 0]
    weights = special.softmax(-np.sum((Y - outputs) ** 2, axis=1) / (2 * 0.6**2))
    mean = weights @ outputs
    summary = fit.summary(round_to="none")
    error = np.sqrt(weights**2 @ (outputs - mean) ** 2 + summary["mcse_mean"] ** 2)
    assert np.max(np.abs(summary["mean"] - mean) / error) < stats.norm.isf(0.0005 / len(X))


def test_it_is_diagnosed_by_its_outputs_not_its_weights(fit):
    assert fit.identified == ["outputs"]
    idata = fit.idata.copy(deep=True)
    into, out_of = (idata["posterior"][name].to_numpy()[..., 0] for name in ("w1", "w"))
    flips = np.sign(out_of) * np.array([[1], [1], [-1], [-1]])  # each chain keeps its own sign
    into *= flips[..., None]
    out_of *= flips
    assert wb.verify(idata).status == "inconclusive"
    assert wb.verify(idata, model=MODEL, data=DATA).status == "no-reference"
    idata["posterior"]["outputs"].to_numpy()[0] += 0.5
    assert wb.verify(idata, model=MODEL, data=DATA).status == "inconclusive"


def test_outputs_are_kept_at_a_bounded_number_of_rows():
    model = NeuralNetwork(2, prior_sd=1.0, noise_sd=1.0, standardise=False)
    assert wb.simulate(model, {"X": np.ones((5000, 1))})["outputs"].shape == (24,)


def test_a_default_fit_ignores_units_and_origin():
    usual = wb.fit(NeuralNetwork(2), DATA)
    moved = wb.fit(NeuralNetwork(2), {"X": 1e6 * X + 1e9, "y": 1e6 * Y + 1e9}, seed=1)
    assert wb.verify(moved).status == "no-reference"
    first, second = (each.summary(round_to="none") for each in (usual, moved))
    second.loc[second.index != "noise_sd", "mean"] -= 1e9
    error = np.hypot(first["mcse_mean"], second["mcse_mean"] / 1e6)
    z = (first["mean"] - second["mean"] / 1e6) / error
    assert z.abs().max() < stats.norm.isf(0.0005 / len(z))


def test_preparing_twice_changes_nothing():
    once = NeuralNetwork(output="softmax").prepare(X, np.array(list("abcd") * 4))
    twice = once.model.prepare(**once.data)
    assert list(once.classes) == list("abcd")
    assert repr(twice.model) == repr(once.model)
    np.testing.assert_array_equal(twice.data["y"], once.data["y"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 0}, "positive whole number"),
        ({"hidden": (3, 2.5)}, "positive whole number"),
        ({"hidden": np.ones((3, 2))}, "Frozen layer 1 has 3 rows, but it needs 2"),
        ({"hidden": (500, 500)}, "the limit is 20,000"),
        ({"activation": "relu"}, "tanh, sigmoid"),
        ({"output": "poisson"}, "gaussian, bernoulli, softmax"),
        ({"output": "bernoulli"}, "use a regression"),
        ({"output": "softmax", "noise_sd": 1.0}, "noise_sd has no meaning"),
        ({"epsilon": 0.1}, "epsilon has no meaning"),
        ({"prior_sd": [1.0, 1.0, 1.0]}, "2 layers"),
        ({"prior_sd": 1.0, "prior": MIXTURE}, "not both"),
        ({"prior": 1.0}, "NumPyro distribution"),
    ],
)
def test_bad_settings_are_named_before_compiling(settings, message):
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(NeuralNetwork(**settings), DATA)
    assert not compiled
