"""Discrete latent sites are summed out for NUTS, and drawn afterwards."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import workbench as wb

Y = np.random.default_rng(0).normal(np.repeat([0.0, 3.0], [25, 15]))


def assigned(y):
    share = numpyro.sample("share", dist.Beta(2, 2))
    shift = numpyro.sample("shift", dist.LogNormal(1, 0.5))
    with numpyro.plate("row", len(y)):
        z = numpyro.sample("z", dist.Bernoulli(share))
        mean = numpyro.deterministic("mean", z * shift)
        numpyro.sample("y", dist.Normal(mean, 1), obs=y)


def summed_by_hand(y):
    share = numpyro.sample("share", dist.Beta(2, 2))
    shift = numpyro.sample("shift", dist.LogNormal(1, 0.5))
    mixing, parts = dist.Categorical(jnp.array([1 - share, share])), jnp.array([0, shift])
    numpyro.sample("y", dist.MixtureSameFamily(mixing, dist.Normal(parts, 1)), obs=y)


def assert_shares_match(indicators, exact):
    """`indicators` is (chain, draw, event). Batch means give the Monte Carlo error."""
    batches = indicators.reshape(80, -1, indicators.shape[-1]).mean(axis=1)
    independent = exact * (1 - exact) / (indicators.size / len(exact))
    error = np.sqrt(np.maximum(batches.var(axis=0, ddof=1) / 80, independent))
    assert np.all(np.abs(batches.mean(axis=0) - exact) < 4.5 * error + 3 / indicators[..., 0].size)


@pytest.fixture(scope="module")
def mixture():
    return wb.fit(assigned, {"y": Y})


def test_a_mixture_with_assignments_is_verified_and_matches_its_summed_form(mixture):
    assert wb.verify(mixture).status == "pass"
    assert wb.verify(mixture.idata, model=summed_by_hand, data={"y": Y}).status == "pass"


def test_assignments_are_drawn_from_their_posterior(mixture):
    share, shift = np.meshgrid(np.linspace(0.005, 0.995, 100), np.linspace(1, 5, 200))
    first = (1 - share[..., None]) * stats.norm.pdf(Y)
    second = share[..., None] * stats.norm.pdf(Y, shift[..., None])
    weights = (first + second).prod(-1) * stats.beta.pdf(share, 2, 2)
    weights *= stats.lognorm.pdf(shift, 0.5, scale=np.e)
    exact = np.tensordot(weights / weights.sum(), second / (first + second), 2)
    draws = mixture.draws
    assert_shares_match(draws["z"], exact)
    np.testing.assert_array_equal(draws["mean"], draws["z"] * draws["shift"][..., None])


def test_a_fit_with_assignments_saves_and_refuses_to_leave_rows_out(mixture, tmp_path):
    mixture.save(tmp_path / "fit.nc")
    loaded = wb.load(tmp_path / "fit.nc", model=assigned)
    np.testing.assert_array_equal(loaded.draws["z"], mixture.draws["z"])
    with pytest.raises(ValueError, match="'z' assigns rows"):
        wb.compare({"one": mixture, "other": mixture})


def test_sites_that_explain_each_other_away_are_drawn_jointly():
    def either(y):
        noise = numpyro.sample("noise", dist.Normal(0, 0.3))
        first, second = (numpyro.sample(name, dist.Bernoulli(0.4)) for name in "ab")
        numpyro.sample("y", dist.Normal(first + second + noise, 0.4), obs=y)

    draws, pairs = wb.fit(either, {"y": 1.0}).draws, np.array([*itertools.product((0, 1), (0, 1))])
    weights = stats.bernoulli.pmf(pairs, 0.4).prod(1) * stats.norm.pdf(1, pairs.sum(1), 0.5)
    assert_shares_match(
        (2 * draws["a"] + draws["b"])[..., None] == range(4), weights / sum(weights)
    )


def test_a_changepoint_takes_its_own_range_of_values():
    counts, years = np.array([5, 3, 4, 6, 1, 2, 0, 1]), np.arange(1900, 1908)

    def change(counts):
        rate = numpyro.sample("rate", dist.Gamma(2, 1))
        year = numpyro.sample("year", dist.DiscreteUniform(1901, 1906))
        with numpyro.plate("row", len(counts)):
            numpyro.sample("counts", dist.Poisson(jnp.where(years < year, rate, 1)), obs=counts)

    before = np.arange(1, 7)
    shape = 2 + np.cumsum(counts)[before - 1]
    exact = special.softmax(special.gammaln(shape) - shape * np.log(1 + before) + before)
    year = wb.fit(change, {"counts": counts}).draws["year"]
    assert_shares_match(year[..., None] == years[before], exact)


def test_the_states_of_a_markov_chain_are_summed_out():
    stay, y = np.array([[0.9, 0.1], [0.2, 0.8]]), Y[22:30]

    def hidden(y):
        shift = numpyro.sample("shift", dist.Normal(2, 1))

        def step(before, now):
            state = numpyro.sample("state", dist.Categorical(jnp.asarray(stay)[before]))
            numpyro.sample("y", dist.Normal(state * shift, 1), obs=now)
            return state, None

        scan(step, 0, y)

    paths, grid = np.array([*itertools.product((0, 1), repeat=len(y))]), np.linspace(-2, 7, 400)
    log_paths = np.log(stay[np.pad(paths, ((0, 0), (1, 0)))[:, :-1], paths]).sum(1)
    log_joint = log_paths + stats.norm.logpdf(y, grid[:, None, None] * paths).sum(-1)
    weights = special.softmax(special.logsumexp(log_joint, 1) + stats.norm.logpdf(grid, 2))
    draws = wb.fit(hidden, {"y": y}).draws
    assert list(draws) == ["shift"]
    cuts = np.array([100, 180, 220, 260])
    below = draws["shift"][..., None] < (grid[cuts] + grid[cuts + 1]) / 2
    assert_shares_match(below, np.cumsum(weights)[cuts])


def endless(y):
    count = numpyro.sample("z", dist.Poisson(numpyro.sample("rate", dist.Exponential(1))))
    numpyro.sample("y", dist.Normal(count, 1), obs=y[0])


def without_a_plate(y):
    z = numpyro.sample("z", dist.Bernoulli(0.5).expand([len(y)]))
    numpyro.sample("y", dist.Normal(z * numpyro.sample("shift", dist.Normal()), 1), obs=y)


def mixed_across_rows(y):
    shift = numpyro.sample("shift", dist.Normal())
    with numpyro.plate("row", len(y)):
        z = numpyro.sample("z", dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(shift * z.mean(), 1), obs=y)


@pytest.mark.parametrize("story", [endless, without_a_plate, mixed_across_rows])
def test_a_site_that_cannot_be_summed_out_is_refused_by_name(story):
    with pytest.raises(ValueError, match=r"'z' is discrete.*cannot be summed out"):
        wb.fit(story, {"y": Y})
