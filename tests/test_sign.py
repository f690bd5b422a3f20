"""The sign classifier: its exact answer, its sampler, and what it refuses."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import linalg, special

import workbench as wb
from tests.support import counting_compilations, failed_checks, functions_of
from workbench.checks.draws.diagnostics import effective_size
from workbench.exact.simplices import unit
from workbench.models import SignClassifier
from workbench.results import NoReference
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target
from workbench.stories.evaluate import log_joint

SHEET = {"X": np.eye(2), "y": np.array([1, 1])}


def taught(rows, columns, epsilon):
    """Return data labelled by a random direction, and that direction."""
    rng = np.random.default_rng(0)
    X, teacher = rng.normal(size=(rows, columns)), unit(rng.normal(size=columns))
    return {
        "X": X,
        "y": np.sign(X @ teacher) * np.where(rng.random(rows) < epsilon, -1, 1),
    }, teacher


def cone(width):
    """Rows, all labelled +1, whose separators are a tilted square cone of this half-width."""
    tilt = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    walls = np.array([[1, 0, width], [-1, 0, width], [0, 1, width], [0, -1, width]])
    return {"X": np.resize(walls, (30, 3)) @ tilt, "y": np.ones(30)}


@pytest.mark.parametrize("epsilon", [0.0, 0.2, 0.5])
def test_the_sheets_posterior_and_predictive(epsilon):
    exact = SignClassifier(epsilon, intercept=False).exact(**SHEET)
    assert exact.log_evidence == pytest.approx(np.log(1 / 4))
    np.testing.assert_allclose(exact.mean["w"], (1 - 2 * epsilon) * 2 / np.pi, atol=1e-12)
    angles = np.linspace(0, 2 * np.pi, 25)
    new = exact.predict(np.column_stack([np.cos(angles), np.sin(angles)]))
    signal = (1 - 2 * epsilon) ** 2 * np.interp(angles, angles[::6], [1, 1, -1, -1, 1])
    np.testing.assert_allclose(new.probabilities[:, 1], (1 + signal) / 2, atol=1e-12)
    np.testing.assert_allclose(new.error_probability, (1 - np.abs(signal)) / 2, atol=1e-12)
    decided = np.abs(signal) > 1e-9
    np.testing.assert_array_equal(new.predicted[decided], np.sign(signal[decided]))


def test_cells_match_brute_force_with_repeated_opposed_and_zero_rows():
    X = np.array([[1, 0, 0], [2, 0, 0], [1, 0, 0], [0, 0, 0], [1, 1, 0], [0, 1, 0], [1, -2, 3.0]])
    t = np.array([1, 1, -1, 1, 1, -1, 1])
    exact = SignClassifier(dist.Uniform(0.0, 0.5), intercept=False).exact(X, t)
    rng = np.random.default_rng(0)
    w, epsilon = unit(rng.normal(size=(400_000, 3))), rng.uniform(0, 0.5, (400_000, 1))
    likelihood = np.prod((1 + t * (1 - 2 * epsilon) * np.sign(w @ X.T)) / 2, axis=1)
    new = np.array([[0.3, 1, -1], [1, 0, 0], [0, 0, 0]])
    chances = (1 + (1 - 2 * epsilon) * np.sign(w @ new.T)) / 2
    means = [*exact.mean["w"], exact.mean["epsilon"], *exact.predict(new).probabilities[:, 1]]
    gaps = np.column_stack(
        [
            likelihood - np.exp(exact.log_evidence),
            likelihood[:, None] * (np.hstack([w, epsilon, chances]) - means),
        ]
    )
    assert np.all(np.abs(gaps.mean(axis=0)) <= 4.5 * gaps.std(axis=0) / np.sqrt(len(w)))


def test_skipping_negligible_cells_changes_nothing(monkeypatch):
    model, (data, _) = SignClassifier(intercept=False), taught(120, 3, 0.05)
    skipped = model.exact(**data)
    monkeypatch.setattr("workbench.exact.sign.NEGLIGIBLE", np.inf)
    whole = model.exact(**data)
    assert skipped.log_evidence == pytest.approx(whole.log_evidence, abs=1e-9)
    np.testing.assert_allclose(skipped.covariance, whole.covariance, atol=1e-10)


def test_a_beta_prior_on_twice_epsilon_matches_its_closed_form():
    halve = dist.transforms.AffineTransform(0.0, 0.5, domain=dist.constraints.unit_interval)
    prior = dist.TransformedDistribution(dist.Beta(2.0, 3.0), halve)
    exact = SignClassifier(prior, intercept=False).exact([[1.0, 0.0]] * 3, [1, 1, 1])
    j = np.arange(4)
    right = special.comb(3, j) @ special.beta(2, 3 + j) / special.beta(2, 3) / 8
    wrong = special.beta(5, 3) / special.beta(2, 3) / 8
    assert exact.log_evidence == pytest.approx(np.log((right + wrong) / 2), abs=1e-6)


@pytest.mark.parametrize("width", [1e-4, 1e-9])
def test_a_tiny_cone_is_measured_and_sampled(width):
    fit = wb.fit(SignClassifier(0.0, intercept=False), cone(width))
    exact = fit.model.exact(**fit.data)
    assert exact.log_evidence == pytest.approx(np.log(width**2 / np.pi), abs=1e-5)
    assert np.sum(exact.sd["w"] ** 2) == pytest.approx(2 * width**2 / 3, rel=1e-5, abs=0)
    wb.verify(fit).raise_unless_passed()


@pytest.mark.parametrize(
    ("epsilon", "units"), [(0.5, [1, 1, 1]), (1e-9, [1, 1, 1]), (0.1, [1000, 1, 1])]
)
def test_passes_at_extreme_settings(epsilon, units):
    data, _ = taught(30, 3, epsilon)
    fit = wb.fit(SignClassifier(epsilon, intercept=False), data | {"X": data["X"] * units})
    np.testing.assert_allclose(np.linalg.norm(fit.draws["w"], axis=-1), 1)
    wb.verify(fit).raise_unless_passed()


def test_separate_modes_are_weighed_rightly():
    X = np.random.default_rng(0).normal(size=(30, 2))
    wb.verify(wb.fit(SignClassifier(), {"X": X, "y": X[:, 0] * X[:, 1] > 0})).raise_unless_passed()


def test_the_smoothed_classifier_fails():
    fit = wb.fit(functions_of("sign-classifier").smoothed, SHEET)
    verdict = wb.verify(fit, SignClassifier(0.0, intercept=False).exact(**SHEET))
    assert verdict.status == "fail"
    assert failed_checks(verdict) >= {"log evidence", "variance"}


def test_the_plain_story_can_be_sampled_and_has_the_sheets_likelihood():
    model, data, _ = SignClassifier(0.2, intercept=False).prepare(**SHEET)
    v = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0]])
    found = np.exp(log_joint(model, data, {"v": v}) + 1 + np.log(2 * np.pi))
    np.testing.assert_allclose(found, [0.8 * 0.8, 0.2 * 0.8, 0.2 * 0.2])
    w = (
        Sampler(make_target(model, data, shortcuts=False), seed=0)
        .draw(200, retry=False)
        .values["w"]
    )
    np.testing.assert_allclose(np.linalg.norm(w, axis=-1), 1)


def random_walk(data, epsilon, start, steps, chains=48):
    """Independent Metropolis chains on the sphere: each one's mean of w and of its square."""
    rng, rows = np.random.default_rng(1), (data["X"] * data["y"][:, None]).T.copy()
    cost = np.log((1 - epsilon) / epsilon) if epsilon else 1e9
    w, errors = np.tile(start, (chains, 1)), np.full(chains, np.sum(start @ rows <= 0))
    totals = np.zeros((2, *w.shape))
    for step in range(-steps // 4, steps):
        moved = w + rng.normal(size=w.shape) * 4 ** rng.uniform(0, 2) / rows.shape[1]
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        wrong = np.count_nonzero(moved @ rows <= 0, axis=1)
        accepted = rng.exponential(size=chains) > cost * (wrong - errors)
        w[accepted], errors[accepted] = moved[accepted], wrong[accepted]
        if step >= 0:
            totals += w, (w - start) ** 2
    return np.hstack(totals) / steps


@pytest.mark.parametrize(
    ("rows", "columns", "epsilon", "least", "steps"),
    [(200, 5, 0.1, 600, 20_000), (200, 5, 0.0, 600, 20_000), (500, 20, 0.1, 400, 50_000)],
)
@pytest.mark.slow
def test_mixes_and_agrees_with_a_random_walk(rows, columns, epsilon, least, steps):
    data, teacher = taught(rows, columns, epsilon)
    w = wb.fit(SignClassifier(epsilon, intercept=False), data, draws=2000).draws["w"]
    assert effective_size(w, "bulk").min() >= least
    assert effective_size(w, "tail", prob=(0.05, 0.95)).min() >= least
    ours = np.concatenate([w, (w - teacher) ** 2], axis=-1)
    theirs = random_walk(data, epsilon, teacher, steps)
    variance = ours.var(axis=(0, 1)) / effective_size(ours) + theirs.var(axis=0) / len(theirs)
    z = (ours.mean(axis=(0, 1)) - theirs.mean(axis=0)) / np.sqrt(variance)
    assert np.abs(z).max() < -special.ndtri(1e-3 / (2 * len(z)))


def test_defaults_ignore_units_origins_and_label_names():
    model, data = SignClassifier.example()
    X, words = data["X"] * [1e6, 1] + [0, 1e9], np.where(data["y"] > 0, "yes", "no")
    fit = wb.fit(model, {"X": X, "y": words})
    wb.verify(fit).raise_unless_passed()
    moved, usual = model.exact(X, words).predict(X), model.exact(**data).predict(data["X"])
    np.testing.assert_allclose(moved.probabilities, usual.probabilities, atol=1e-5)

    draws = {name: value[0] for name, value in fit.draws.items()}
    np.testing.assert_allclose(np.linalg.norm(draws["w"], axis=-1), 1)
    white = (X - X.mean(axis=0)) / X.std(axis=0) @ linalg.inv(linalg.sqrtm(np.corrcoef(X.T)))
    standard = np.column_stack([white, np.full(len(X), 2**0.5)])
    sides = np.sign(X @ draws["w"].T + draws["intercept"]) == np.sign(standard @ draws["v"].T)
    assert sides.mean() > 0.9999  # all but those within rounding of a boundary
    assert list(fit.predict({"X": X}).classes) == ["no", "yes"]


@pytest.mark.parametrize(
    "data",
    [
        taught(200, 3, 0.1)[0],
        {"X": [[1.0, 2.0], [1.0, 2.0], [0.0, 1.0]], "y": [1, -1, 1]},
        {"X": [[1.0], [2.0]], "y": [1, -1]},
        cone(0.0),
    ],
)
def test_inseparable_data_without_noise_is_refused(data):
    model = SignClassifier(0.0, intercept=False)
    with counting_compilations() as compiled, pytest.raises(ValueError, match="not linearly sep"):
        wb.fit(model, data)
    assert not compiled
    with pytest.raises(ValueError, match="not linearly separable"):
        model.exact(**data)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: SignClassifier(0.6), "epsilon must be between 0 and 0.5"),
        (lambda: SignClassifier(dist.Beta(1.0, 9.0)), "epsilon must be between 0 and 0.5"),
        (lambda: SignClassifier(intercept=0.3), "True or False"),
        (lambda: SignClassifier().prepare(np.eye(3), [0, 1, 2]), "3 distinct labels"),
        (lambda: SignClassifier().prepare(np.ones((2, 201)), [0, 1]), "limit is 200"),
        (lambda: wb.simulate(SignClassifier(), {"X": np.eye(2)}), "scaled to the data"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_four_weights_have_no_reference():
    with pytest.raises(NoReference, match="up to 3 weights"):
        SignClassifier().exact(**taught(10, 3, 0.1)[0])
