from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import GOLDEN, as_datatree, failed_checks, golden_problem
from workbench.estimators import weight_sharing
from workbench.models import LinearRegression, MixturePriorRegression
from workbench.models.shortcuts.pair_gibbs import partner_table, redraw_pairs

MULTIMODAL = next(case for case in GOLDEN if case["id"] == "mixture-prior-multimodal")


def ambiguous(size):
    """Each weight could be near -2 or 2, 40 prior sds apart, and the data hardly says which."""
    rng = np.random.default_rng(size)
    X = 0.08 * rng.normal(size=(20, size))
    model = MixturePriorRegression([0.4, 0.6], [-2.0, 2.0], [0.1, 0.1], 1.0, intercept=False)
    return model, {"X": X, "y": rng.normal(size=20)}


@pytest.mark.parametrize("size", [1, 3, 12])
def test_separated_modes_are_visited_in_proportion(size):
    fit = wb.fit(*ambiguous(size))
    verdict = wb.verify(fit)
    verdict.raise_unless_passed()
    assert verdict.diagnostics["R-hat"] < 1.01
    visited = np.unique(fit.draws["w"].reshape(-1, size) > 0, axis=0)
    assert len(visited) >= min(2**size, 1000)


def test_the_pair_proposal_keeps_the_exact_posterior():
    model, data = golden_problem(MULTIMODAL)
    exact = model.exact(**data)
    columns, target = data["X"] / model.noise_sd, data["y"] / model.noise_sd
    prior = model.weights, *model.for_each_weight(2, model.means, model.sds)
    with jax.enable_x64(True):
        partners, stuck = jnp.asarray(partner_table(columns)), jnp.zeros(2)
        keys = jax.random.split(jax.random.key(0), (4, 5000))
        redraw = jax.vmap(
            jax.vmap(lambda key: redraw_pairs(key, stuck, columns, target, prior, partners)[0])
        )
        draws = np.asarray(jax.jit(redraw)(keys))
    wb.verify(as_datatree({"w": draws}), exact=exact).raise_unless_passed()


def test_a_prior_that_ignores_its_mixing_weights_fails():
    model, data = golden_problem(MULTIMODAL)
    wrong = wb.fit(replace(model, weights=np.full(3, 1 / 3)), data)
    verdict = wb.verify(wrong, exact=model.exact(**data))
    assert verdict.status == "fail"
    assert {"log evidence", "variance"} <= failed_checks(verdict)


def test_one_component_at_zero_is_linear_regression():
    _, data = MixturePriorRegression.example()
    noise = dist.HalfNormal(1.0)
    ours = MixturePriorRegression(1, 0.0, 0.7, noise).exact(**data)
    theirs = LinearRegression(0.7, noise).exact(**data)
    assert ours.shapes == theirs.shapes
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=1e-7)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=1e-7)
    np.testing.assert_allclose(ours.predict(data["X"]).sd, theirs.predict(data["X"]).sd, atol=1e-7)


def clustered():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(60, 12)), np.arange(12) % 3 == 0
    return {"X": X, "y": X @ np.where(groups, 2.0, -1.0) + rng.normal(size=60)}, groups


def test_a_learnt_mixture_finds_the_groups_in_any_units():
    data, groups = clustered()
    units = np.logspace(-3, 6, 12)
    plain = wb.fit(MixturePriorRegression(), data)
    moved = wb.fit(
        MixturePriorRegression(), {"X": data["X"] * units + 1e3, "y": data["y"] * 1e6 + 1e9}
    )
    for fit in (plain, moved):
        wb.verify(fit).raise_unless_passed()
        np.testing.assert_allclose(fit.model.responsibilities(fit.draws)[:, 1], groups, atol=0.02)
    ours, theirs = plain.draws["w"], moved.draws["w"] * units / 1e6
    error = ours.std(axis=(0, 1)) * np.sqrt(2 / 400)  # each has an ESS of at least 400
    assert np.all(np.abs((ours - theirs).mean(axis=(0, 1))) < 4 * error)


def test_only_exchangeable_components_are_relabelled():
    learnt = {"means": dist.Normal(0.0, 1.0), "sds": 0.3}
    assert MixturePriorRegression(3, **learnt).symmetry == (("weights", "means"), (0, 0, 0))
    assert MixturePriorRegression([0.25, 0.5, 0.25], **learnt).symmetry.kinds == (0, 1, 0)
    assert MixturePriorRegression([0.3, 0.7], **learnt).symmetry is None
    assert MixturePriorRegression(2, dist.Normal(np.array([0.0, 1.0]), 1.0), 0.3).symmetry is None


def test_gradients_equal_autodiff():
    rng = np.random.default_rng(0)
    w, (logits, means, log_variances), strength = rng.normal(size=7), rng.normal(size=(3, 4)), 0.7

    def penalty(w, means, sds, logits):
        terms = jax.nn.log_softmax(logits) + jax.scipy.stats.norm.logpdf(w[:, None], means, sds)
        return -strength * jax.nn.logsumexp(terms, axis=1).sum()

    sds = np.exp(log_variances / 2)
    with jax.enable_x64(True):
        value, by = jax.jit(jax.value_and_grad(penalty, (0, 1, 2, 3)))(w, means, sds, logits)
        by_log = jax.jit(jax.grad(lambda eta: penalty(w, means, jnp.exp(eta / 2), logits)))
        expected = [*by[:3], by_log(log_variances), by[3]]
    mixture = weight_sharing.Mixture(np.exp(logits) / np.exp(logits).sum(), means, sds)
    assert strength * weight_sharing.penalty(w, mixture) == pytest.approx(float(value), abs=1e-9)
    for found, wanted in zip(weight_sharing.gradients(w, mixture, strength), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9)
    gamma = MixturePriorRegression(*mixture).responsibilities({"w": w[None, None]})
    np.testing.assert_allclose(weight_sharing.responsibilities(w, mixture), gamma, atol=1e-12)


def test_descent_pulls_the_weights_into_their_groups():
    data, groups = clustered()
    start = weight_sharing.Mixture(np.full(2, 0.5), np.array([-0.5, 0.5]), np.ones(2))
    least_squares = np.linalg.lstsq(data["X"], data["y"])[0]
    w, mixture = weight_sharing.share_weights(*data.values(), least_squares, start, 1.0, 0.02)
    np.testing.assert_allclose(mixture.weights, [2 / 3, 1 / 3], atol=1e-2)
    assert w[groups].std() < least_squares[groups].std() / 5


def test_a_prior_that_lets_a_component_collapse_is_noted():
    _, data = MixturePriorRegression.example()
    (note,) = MixturePriorRegression(sds=dist.HalfNormal(1.0).expand([2])).notes(**data)
    assert "LogNormal" in note
    assert not MixturePriorRegression(sds=dist.LogNormal(0.0, 1.0)).notes(**data)


def test_too_many_assignments_have_no_reference():
    model, data = ambiguous(40)
    with pytest.raises(wb.NoReference, match=r"2\^40"):
        model.exact(**data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"weights": [1.5, -0.5]}, "positive"),
        ({"weights": 0}, "between 1 and 50"),
        ({"weights": dist.Beta(1.0, 1.0)}, "Dirichlet"),
        ({"weights": [0.5, 0.5], "means": [0.0, 1.0, 2.0]}, r"means has shape \(3,\)"),
        ({"sds": [1.0, 0.0]}, "sds must be positive"),
        ({"sds": dist.Normal(0.0, 1.0)}, "sds must be positive"),
        ({"means": [0.0, np.nan]}, "NaN"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        MixturePriorRegression(**settings)
