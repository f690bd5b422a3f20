"""References found from the density alone, against answers worked out by other means."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import integrate, stats

import workbench as wb
from tests.posteriors import Case
from tests.support import as_datatree, failed_checks
from workbench.checks.reference.automatic import automatic_reference
from workbench.checks.reference.integrated import Integration
from workbench.models import LinearRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 4))
y = X @ [1.0, -2, 0, 0.5] + rng.normal(size=30)
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}
FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def reference(story, data=None, sites=("x",)):
    return automatic_reference(story, data or {}, sites)


def prior(distribution):
    return lambda: numpyro.sample("x", distribution())


def assert_moments(found, site, mean, sd):
    assert np.all(np.abs(found.mean[site] - mean) <= found.error * sd)
    assert np.all(np.abs(found.sd[site] / sd - 1) <= found.error)


def test_a_flat_prior_on_badly_scaled_columns_gives_least_squares():
    def story(X, y):
        numpyro.sample("y", dist.Normal(X @ numpyro.sample("x", FLAT.expand([5]))), obs=y)

    design = np.column_stack([X * [1e6, 1, 1e-4, 1] + [0, 2e4, 0, 0], np.ones(30)])
    found = reference(story, {"X": design, "y": y})
    q, r = np.linalg.qr(design)
    assert "jointly Gaussian" in found.method
    assert found.error < 1e-8
    assert_moments(
        found, "x", np.linalg.solve(r, q.T @ y), np.linalg.norm(np.linalg.inv(r), axis=1)
    )
    with pytest.raises(wb.NoReference):
        reference(story, {"X": X[:, [0, 1, 2, 3, 3]], "y": y})


def test_a_scale_packed_into_one_vector_with_the_weights_is_found():
    def story(X, y):
        x = numpyro.sample("x", dist.Normal().expand([5]))
        numpyro.sample("y", dist.Normal(X @ x[1:], jnp.exp(x[0])), obs=y)

    found = reference(story, {"X": X, "y": y})
    exact = LinearRegression(1.0, dist.LogNormal(), intercept=False).exact(X, y)
    assert "given x[0]" in found.method
    assert abs(found.log_evidence - exact.log_evidence) < found.error
    np.testing.assert_allclose(found.sd["x"][1:], exact.sd["w"], rtol=found.error)
    scales = np.array([0.8, 1.0, 1.2])
    np.testing.assert_allclose(
        found.cdf(np.log(scales)[:, None] * np.ones(5))[:, 0],
        exact.cdf(scales[:, None] * np.ones(5))[:, -1],
        atol=found.error + exact.error,
    )


def centred(y, sigma):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    theta = numpyro.sample("theta", dist.Normal(mu, tau).expand([8]))
    numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def non_centred(y, sigma):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    raw = numpyro.sample("raw", dist.Normal().expand([8]))
    theta = numpyro.deterministic("theta", mu + tau * raw)
    numpyro.deterministic("positive", 1.0 * (theta > 0))
    numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


@pytest.mark.parametrize("story", [centred, non_centred])
def test_eight_schools(story):
    def moments(tau):
        """The unnormalised density of tau, times 1, tau, theta[0] and their squares."""
        prior_cov = 25 + tau**2 * np.eye(8)
        total = prior_cov + np.diag(SCHOOLS["sigma"] ** 2)
        gain = np.linalg.solve(total, prior_cov[0])
        mean, variance = gain @ SCHOOLS["y"], prior_cov[0, 0] - gain @ prior_cov[0]
        height = stats.multivariate_normal(cov=total).pdf(SCHOOLS["y"]) / (25 + tau**2)
        return 1e15 * height * np.array([1, tau, mean, tau**2, mean**2 + variance])

    totals = integrate.quad_vec(moments, 0, 2000)[0]
    means, squares = (totals[1:] / totals[0]).reshape(2, 2)
    sds = np.sqrt(squares - means**2)
    found = reference(story, SCHOOLS, ["tau", "theta", "positive"])
    assert list(found.shapes) == ["tau", "theta"]
    assert found.error < 1e-3
    assert np.all(np.abs(found.flat_mean[:2] - means) < found.error * sds)
    np.testing.assert_allclose(np.sqrt(np.diag(found.covariance))[:2], sds, rtol=found.error)
    below = integrate.quad_vec(moments, 0, 0.3)[0][0] / totals[0]
    assert abs(found.cdf(np.full((1, 9), 0.3))[0, 0] - below) < found.error
    share = np.mean(found.draws(40_000)["tau"] < 0.3)
    assert abs(share - below) < 4.5 * np.sqrt(below / 40_000)


def test_a_product_of_parameters_is_gaussian_given_one_factor():
    def story(y):
        gain = numpyro.sample("gain", dist.Normal(1, 1))
        numpyro.sample(
            "y", dist.Normal(gain * numpyro.sample("x", dist.Normal().expand([6]))), obs=y
        )

    found = reference(story, {"y": y[:6]}, ["gain", "x"])
    gains = np.linspace(-12, 12, 2001)
    weights = stats.norm.pdf(gains, 1) * stats.norm.pdf(y[:6, None], 0, np.hypot(1, gains)).prod(0)
    mean, square = (np.average(gains**k, weights=weights) for k in (1, 2))
    assert_moments(found, "gain", mean, np.sqrt(square - mean**2))


def test_a_narrow_mode_far_from_the_rest_is_found():
    parts = dist.Normal(np.array([0.0, 50]), np.array([1.0, 0.125]))
    found = reference(
        prior(lambda: dist.MixtureSameFamily(dist.Categorical(np.array([0.9, 0.1])), parts))
    )
    assert_moments(found, "x", 5, np.sqrt(0.9 + 0.1 / 64 + 250 - 25))


def test_a_simplex_is_judged_on_draws_that_lie_between_the_nodes():
    counts = np.array([2.0, 3, 7])
    story = prior(lambda: dist.Dirichlet(counts))
    right, wrong = (rng.dirichlet(c, (4, 5000)) for c in (counts, 0.85 * counts))
    wb.verify(as_datatree({"x": right}), model=story).raise_unless_passed()
    assert "variance" in failed_checks(wb.verify(as_datatree({"x": wrong}), model=story))


def test_a_posterior_without_moments_is_still_judged():
    story, draws = prior(dist.Cauchy), rng.standard_cauchy((4, 2000))
    wb.verify(as_datatree({"x": draws}), model=story).raise_unless_passed()
    assert wb.verify(as_datatree({"x": 1.5 * draws}), model=story).status == "fail"


def with_factor(term):
    return lambda: numpyro.factor("extra", term(numpyro.sample("x", dist.Normal().expand([5]))))


NEARLY_GAUSSIAN = {
    "Student-t": prior(lambda: dist.StudentT(1e6).expand([5])),
    "a faint quartic": with_factor(lambda x: -1e-9 * jnp.sum(x**4)),
    "a faint product": with_factor(lambda x: -1e-6 * jnp.sum(jnp.triu(jnp.outer(x, x), 1) ** 2)),
    "a far wall": with_factor(lambda x: jnp.where(x.sum() > 40, -jnp.inf, 0.0)),
    "a narrow bump": with_factor(lambda x: jnp.exp(-100 * (x[0] - x[1] - 9) ** 2)),
}


@pytest.mark.parametrize("case", NEARLY_GAUSSIAN)
def test_nearly_gaussian_is_not_taken_for_gaussian(case):
    with pytest.raises(wb.NoReference, match="not Gaussian"):
        Integration(Case(NEARLY_GAUSSIAN[case], {}, ("x",)).density()).posterior()


def test_a_scale_that_runs_off_to_zero_is_refused():
    def story():
        x = numpyro.sample("x", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.factor("prior", -jnp.log(x) - x)

    with pytest.raises(wb.NoReference):
        reference(story)


def test_a_fit_of_a_plain_function_is_verified_with_a_note_on_what_that_shows():
    verdict = wb.verify(wb.fit(non_centred, SCHOOLS))
    verdict.raise_unless_passed()
    assert "given tau" in verdict.reference
    assert "not the story" in verdict.notes[0]
    assert "theta[7]" in set(verdict.table["quantity"])
