from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import special, stats

import workbench as wb
from tests.support import as_datatree, failed_checks
from workbench.checks.draws.relabel import relabel_chains
from workbench.estimators import em
from workbench.models import BernoulliMixture, ExponentialMixture, GaussianMixture, PoissonMixture
from workbench.models.shortcuts.mixture import log_likelihood
from workbench.results import Symmetry

KINDS = pytest.mark.parametrize(
    "kind", [ExponentialMixture, PoissonMixture, BernoulliMixture, GaussianMixture]
)


def start_for(kind):
    model, data = kind.example()
    X = data["X"].astype(float)
    family = model.family(X.mean(axis=0))
    gamma = np.random.default_rng(0).dirichlet([1, 1], len(X))
    counts, totals = em.sufficient_statistics(family, X, gamma)
    return model, family, X, gamma, family.solve(totals / counts[:, None, None])


@KINDS
def test_em_never_lowers_the_likelihood(kind):
    _, family, X, _, start = start_for(kind)
    path = em.expectation_maximisation(family, X, np.array([0.6, 0.4]), start).log_likelihoods
    assert np.diff(path).min() > -1e-12
    assert path[-1] > path[0] + 0.1


@KINDS
def test_the_family_has_the_storys_density_and_its_m_step_is_stationary(kind):
    model, family, X, gamma, parameters = start_for(kind)

    def auxiliary(parameters):
        told = handlers.trace(handlers.substitute(handlers.seed(model, 0), parameters)).get_trace(X)
        each = told["X"]["fn"].base_dist.component_distribution.log_prob(X[:, None])
        return jnp.sum(gamma * each), each

    with jax.enable_x64(True):
        slopes, each = jax.jit(jax.grad(auxiliary, has_aux=True))(parameters)
    np.testing.assert_allclose(em.log_joint(family, X, np.ones(2), parameters), each, atol=1e-9)
    for slope in slopes.values():
        np.testing.assert_allclose(slope, 0, atol=1e-9)


def test_em_says_when_a_gaussian_collapses():
    X, start = (
        np.array([[0.0], [5.0], [6.0]]),
        {"mean": np.array([[0.0], [5.0]]), "sd": np.ones((2, 1))},
    )
    with pytest.raises(ValueError, match="closed on one value"):
        em.expectation_maximisation(GaussianMixture().family(), X, np.full(2, 0.5), start)


@pytest.mark.parametrize(("count", "width"), [(1, 1), (2, 2), (3, 6), (6, 2)])
def test_the_cheap_likelihood_is_a_log_sum_exp(count, width):
    rng = np.random.default_rng(0)
    slopes, offsets, f = (30 * rng.normal(size=s) for s in [(count, width), count, (width, 21)])
    with jax.enable_x64(True):
        found = float(jax.jit(log_likelihood)(slopes, offsets, f))
    assert found == pytest.approx(
        special.logsumexp(offsets[:, None] + slopes @ f, axis=0).sum(), rel=1e-12
    )


def test_one_component_is_conjugate_at_any_size():
    X = np.random.default_rng(0).poisson(3.0, (5000, 1))
    exact = PoissonMixture(1, dist.Gamma(2.0, 0.5)).exact(X)
    wanted = stats.gamma(2 + X.sum(), scale=1 / 5000.5)
    np.testing.assert_allclose(
        [exact.mean["rate"].item(), exact.sd["rate"].item()], [wanted.mean(), wanted.std()]
    )
    with pytest.raises(wb.NoReference, match=r"2\^5000"):
        PoissonMixture(2).exact(X)


def test_fixed_components_leave_only_the_weights_to_learn():
    x = np.array([0.1, 0.5, 4.0, 2.0, 0.2])
    exact = ExponentialMixture(dist.Dirichlet(np.ones(2)), [[3.0], [0.5]]).exact(x)
    share = np.linspace(0, 1, 20_001)
    density = np.prod(
        np.outer(share, 3 * np.exp(-3 * x)) + np.outer(1 - share, np.exp(-x / 2) / 2), axis=1
    )
    assert exact.log_evidence == pytest.approx(np.log(np.trapezoid(density, share)), abs=1e-7)
    mean = np.trapezoid(share * density) / np.trapezoid(density)
    variance = np.trapezoid((share - mean) ** 2 * density) / np.trapezoid(density)
    np.testing.assert_allclose(exact.covariance, variance * np.array([[1, -1], [-1, 1]]), atol=1e-7)


def test_predictions_and_mu_follow_the_exact_answer():
    model, data = ExponentialMixture.example()
    fit, new = wb.fit(model, data), np.array([[0.0, 0.2], [1.0, 1.0], [4.0, 2.0]])
    np.testing.assert_allclose(fit.draws["mu"], np.exp(-fit.draws["rate"]))
    exact, sampled = model.exact(**data).predict(new), fit.predict({"X": new})
    rate = fit.draws["rate"].reshape(-1, 1, 2, 2)
    joint = model.weights * np.prod(rate * np.exp(-rate * new[:, None]), axis=-1)
    error = joint.std(axis=0) / np.sqrt(wb.verify(fit).diagnostics["bulk ESS"])
    found, wanted = (p.responsibilities * p.density[:, None] for p in (sampled, exact))
    assert np.all(np.abs(found - wanted) < 4 * error)
    far = fit.predict({"X": [[1e5, 1e5]]})
    assert far.density == 0
    assert far.responsibilities.sum() == pytest.approx(1)


def test_a_wait_of_zero_is_data_like_any_other():
    model, data = ExponentialMixture.example()
    data["X"][0] = 0.0
    wb.verify(wb.fit(model, data)).raise_unless_passed()


@dataclass(frozen=True)
class TakesRateForMean(ExponentialMixture):
    def __call__(self, X):
        mean = numpyro.sample("rate", self.rate.expand([2, X.shape[1]]).to_event())
        numpyro.deterministic("mu", jnp.exp(-mean))
        waits = dist.Exponential(1 / mean).to_event(1)
        numpyro.sample("X", dist.MixtureSameFamily(dist.Categorical(self.weights), waits), obs=X)


def test_a_rate_taken_for_a_mean_fails():
    model, data = ExponentialMixture.example()
    verdict = wb.verify(wb.fit(TakesRateForMean(model.weights, model.rate), data))
    assert verdict.status == "fail"
    assert {"log evidence", "mean"} <= failed_checks(verdict)


@pytest.fixture(scope="module")
def three_clusters():
    X = np.repeat([-4.0, 0.0, 4.0], 3) + 0.5 * np.random.default_rng(0).normal(size=9)
    model = GaussianMixture(dist.Dirichlet(np.full(3, 4.0)), dist.Normal(0.0, 4.0), 0.5)
    return wb.fit(model, {"X": X}), model.exact(X)


def test_swapped_labels_pass(three_clusters):
    fit, exact = three_clusters
    assert np.all(np.diff(fit.draws["mean"].mean(axis=(0, 1))[:, 0]) > 3)
    orders = [[0, 1, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1]]
    swapped = {
        name: np.array([chain[:, order] for chain, order in zip(draws, orders, strict=True)])
        for name, draws in fit.draws.items()
    }
    wb.verify(as_datatree(swapped), exact=exact).raise_unless_passed()


@pytest.mark.parametrize("chains", [slice(1), slice(None)])
def test_a_missed_cluster_fails(three_clusters, chains):
    fit, exact = three_clusters
    draws = {name: values.copy() for name, values in fit.draws.items()}
    draws["mean"][chains, :, 1] += 4
    assert wb.verify(as_datatree(draws), exact=exact).status == "fail"


def test_swapped_labels_fail_where_the_weights_differ():
    model, data = ExponentialMixture.example()
    exact = model.exact(**data)
    rate = exact.draws(4000)["rate"].reshape(4, 1000, 2, 2)
    assert wb.verify(as_datatree({"rate": rate}), exact=exact).status == "pass"
    assert wb.verify(as_datatree({"rate": rate[:, :, ::-1]}), exact=exact).status == "fail"


@pytest.mark.parametrize("columns", [2, 3])
def test_components_that_tie_in_every_coordinate_are_told_apart(columns):
    rng = np.random.default_rng(0)
    corners = 5.0 * np.indices([2] * columns).reshape(columns, -1).T
    labels = np.array([rng.permutation(len(corners)) for _ in range(600)]).reshape(2, 300, -1)
    draws = {"mean": corners[labels] + 0.1 * rng.normal(size=(*labels.shape, columns))}
    ordered = relabel_chains(Symmetry(("mean",), (0,) * len(corners)), draws)["mean"]
    assert ordered.std(axis=(0, 1)).max() < 0.2


def test_only_components_of_one_kind_are_exchanged():
    draws = {"mean": np.random.default_rng(0).normal(size=(2, 50, 3))}
    ordered = relabel_chains(Symmetry(("mean",), (0, 1, 0)), draws)["mean"]
    np.testing.assert_array_equal(ordered[..., 1], draws["mean"][..., 1])
    assert np.all(ordered[..., 0] < ordered[..., 2])


def test_default_clusters_do_not_depend_on_units_or_origin():
    rng = np.random.default_rng(0)
    centres = np.array([[0.0, 0.0], [0.0, 8.0], [8.0, 0.0]])
    X = np.repeat(centres, 50, axis=0) + rng.normal(size=(150, 2))
    for factor, origin in [(1.0, 0.0), (np.array([1e6, 1e-3]), np.array([0.0, 1e9]))]:
        fit = wb.fit(GaussianMixture(3), {"X": X * factor + origin})
        wb.verify(fit).raise_unless_passed()
        means = ((fit.draws["mean"] - origin) / factor).mean(axis=(0, 1))
        order = fit.predict({"X": centres * factor + origin}).responsibilities.argmax(axis=1)
        groups = X.reshape(3, 50, 2)
        np.testing.assert_allclose(means[order], groups.mean(axis=1), atol=0.05)  # a third of an sd
        sds = (fit.draws["sd"] / factor).mean(axis=(0, 1))
        np.testing.assert_allclose(sds[order], groups.std(axis=1), atol=0.05)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (ExponentialMixture(), [1.0, -2.0], r"X\[1, 0\] is -2"),
        (PoissonMixture(), [1.0, 2.5], "whole numbers"),
        (BernoulliMixture(), [0.0, 2.0], "only 0 and 1"),
        (ExponentialMixture(2, np.ones((3, 1))), [1.0, 2.0], r"rate has shape \(3, 1\)"),
        (GaussianMixture(50), np.ones((2, 30)), "limit is 2,000"),
    ],
)
def test_bad_data_is_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        wb.fit(model, {"X": X})
