"""Coordinates that follow the scales, in stories that were written centred or not."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import workbench as wb
from tests.support import assert_mean_is
from workbench.runtime import in_float64
from workbench.sampling.hierarchy.follow import follow_scales
from workbench.sampling.target import make_target

RNG = np.random.default_rng(0)


def assert_easy(fit, scales):
    assert fit.idata.attrs["scales_followed"] == scales
    assert not fit.idata["sample_stats"]["diverging"].any()
    assert fit.idata["sample_stats"]["n_steps"].mean() < 32


def test_neals_funnel_written_centred_matches_its_exact_answer():
    def funnel():
        v = numpyro.sample("v", dist.Normal(0, 3))
        numpyro.sample("x", dist.Normal(0, jnp.exp(v / 2)).expand([9]))

    def draw(rng, count):
        v = 3 * rng.standard_normal((count, 1))
        return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, 9))])

    fit = wb.fit(funnel)
    assert_easy(fit, "v")
    covariance = np.diag([9.0, *[np.exp(4.5)] * 9])
    exact = wb.Posterior("funnel", {"v": (), "x": (9,)}, np.zeros(10), covariance, draw)
    wb.verify(fit, exact).raise_unless_passed()


@pytest.mark.parametrize(("groups", "centred"), [(8, True), (600, True), (600, False)])
def test_a_weakly_known_scale_is_sampled_into_its_neck(groups, centred):
    def schools(y):
        mu, tau = numpyro.sample("mu", dist.Normal()), numpyro.sample("tau", dist.HalfNormal(1))
        with numpyro.plate("school", len(y)):
            effect = numpyro.sample("effect", dist.Normal(mu, tau) if centred else dist.Normal())
            numpyro.sample("y", dist.Normal(effect if centred else mu + tau * effect, 1), obs=y)

    y, tau = np.random.default_rng(groups).normal(size=groups), np.arange(0.0005, 5, 0.001)
    within = 1 + tau**2
    log_weights = -(groups - 1) / 2 * np.log(within) - groups * y.var() / (2 * within) - tau**2 / 2
    weights = special.softmax(
        log_weights + stats.norm.logpdf(y.mean(), 0, (1 + within / groups) ** 0.5)
    )
    fit = wb.fit(schools, {"y": y})
    assert_easy(fit, "tau")
    assert (fit.idata.attrs["route"] == "bent Student-t stand-in") == (groups > 8)
    cuts = np.searchsorted(np.cumsum(weights), [0.03, 0.5, 0.95])
    assert_mean_is(fit.draws["tau"][..., None] < tau[cuts] + 0.0005, np.cumsum(weights)[cuts])


def test_a_lengthscale_is_followed_and_its_posterior_is_exact():
    x = np.linspace(0, 6, 9)
    y, squares = np.sin(x), (x[:, None] - x) ** 2

    def process(y):
        length = numpyro.sample("length", dist.LogNormal(0.5, 0.4))
        height = numpyro.sample("height", dist.LogNormal(0, 0.5))
        z = numpyro.sample("z", dist.Normal().expand([9]))
        root = jnp.linalg.cholesky(jnp.exp(-squares / (2 * length**2)) + 1e-8 * jnp.eye(9))
        numpyro.sample("y", dist.Normal(height * root @ z, 0.1), obs=y)

    logs = np.stack(np.meshgrid(*[np.linspace(-3, 3, 121)] * 2), -1).reshape(-1, 2)
    length, height = np.exp(logs.T[..., None, None])
    covariance = height**2 * np.exp(-squares / (2 * length**2)) + 0.01 * np.eye(9)
    energy = np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ y @ y
    weights = special.softmax(stats.norm.logpdf(logs, [0.5, 0], [0.4, 0.5]).sum(1) - energy / 2)
    fit = wb.fit(process, {"y": y})
    assert_easy(fit, "height, length")
    draws = np.log(np.stack([fit.draws["length"], fit.draws["height"]], -1))
    assert_mean_is(np.concatenate([draws, draws**2], -1), weights @ np.hstack([logs, logs**2]))


def slopes_and_raters(subject, rater, x, y):
    mean = numpyro.sample("mean", dist.Normal(0, 3).expand([2]))
    sd = numpyro.sample("sd", dist.HalfNormal(1).expand([2]))
    root = sd[:, None] * numpyro.sample("correlation", dist.LKJCholesky(2))
    own = numpyro.sample("own", dist.MultivariateNormal(mean, scale_tril=root).expand([7]))
    rater_sd = numpyro.sample("rater_sd", dist.Uniform(0, 5))
    harshness = numpyro.sample("harshness", dist.Normal(0, rater_sd).expand([4]))
    predictor = own[subject, 0] + own[subject, 1] * x + harshness[rater]
    numpyro.sample("y", dist.Normal(predictor, 0.5), obs=y)


@in_float64
def test_gaussian_effects_become_exactly_standard_normal_at_any_scales():
    data = {"subject": np.arange(42) % 7, "rater": RNG.integers(4, size=42)}
    data |= {"x": RNG.normal(size=42), "y": RNG.normal(size=42)}
    target = follow_scales(make_target(slopes_and_raters, data), np.random.default_rng(0)).target
    program, operands = target.program, target.operands

    @jax.jit
    def measure(point):
        jacobian, claimed = jax.jacfwd(program.position, 1, has_aux=True)(operands, point)
        return jax.grad(program.log_density, 1)(operands, point), jacobian, claimed

    point = 1.5 * RNG.normal(size=program.size)
    gradient, jacobian, claimed = measure(point)
    np.testing.assert_allclose(np.linalg.slogdet(jacobian)[1], claimed, atol=1e-8)
    effects = np.setdiff1d(range(program.size), program.layout.indices[0])
    np.testing.assert_allclose(np.asarray(gradient)[effects], -point[effects], atol=1e-5)


@in_float64
def test_chains_do_not_all_start_in_one_of_a_hierarchys_two_modes():
    def squared(y):
        root, tau = numpyro.sample("root", dist.Normal()), numpyro.sample("tau", dist.HalfNormal())
        effect = numpyro.sample("effect", dist.Normal(0, tau).expand([len(y)]))
        numpyro.sample("y", dist.Normal(root**2 + effect, 0.3), obs=y)

    target = make_target(squared, {"y": np.linspace(3.5, 4.5, 8)})
    assert not any(follow_scales(target, rng) for rng in np.random.default_rng(0).spawn(20))


def test_a_noise_sd_alone_is_no_hierarchy():
    def line(x, y):
        w = numpyro.sample("w", dist.Normal().expand([3]))
        numpyro.sample("y", dist.Normal(x @ w, numpyro.sample("sd", dist.HalfNormal())), obs=y)

    assert make_target(line, {"x": np.eye(5, 3), "y": np.ones(5)}).program.hierarchy is None
