"""The Student-t that NUTS follows where gradients are costly."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import assert_mean_is
from workbench.runtime import in_float64
from workbench.sampling.adaptation.stand_in import sticks, try_bent_stand_in
from workbench.sampling.adaptation.start import start_chains
from workbench.sampling.nuts.student import KNOTS, bent, unbent
from workbench.sampling.target import make_target


def rate(y, exposure, shape):
    rate = numpyro.sample("rate", dist.Gamma(shape, 1))
    numpyro.sample("y", dist.Poisson(exposure * rate), obs=y)


@pytest.mark.parametrize(
    ("shape", "route"), [(40.0, "Student-t stand-in"), (1.0, "bent Student-t stand-in")]
)
def test_it_is_corrected_to_a_skewed_posterior(shape, route):
    data = {"y": np.zeros(3000, int), "exposure": np.linspace(0.5, 1.5, 3000), "shape": shape}
    fit = wb.fit(rate, data, draws=20_000)
    assert fit.idata.attrs["route"] == route
    scaled = fit.draws["rate"][..., None] * 3001  # Gamma(shape, 1)
    assert_mean_is(scaled ** [1, 2, 3], np.cumprod(shape + np.arange(3)))


def test_a_bend_has_its_inverse_and_its_jacobian_between_and_beyond_the_knots():
    rng = np.random.default_rng(0)
    bend = np.cumsum(rng.exponential(size=(3, len(KNOTS))), axis=1) - KNOTS
    u = rng.uniform(-7, 7, (50, 3))
    points, log_jacobian = bent(u, bend)
    np.testing.assert_allclose(unbent(points, bend), u)
    slopes = (bent(u + 1e-7, bend)[0] - points) / 1e-7
    np.testing.assert_allclose(log_jacobian, np.log(slopes).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize(("flare", "suits"), [(0.0, True), (1.0, False)])
@in_float64
def test_it_is_not_used_on_a_funnel_that_the_coordinates_do_not_follow(flare, suits):
    def funnel(flare, rows):
        v = numpyro.sample("v", dist.Normal().expand([3]))  # no scale is sought in a real vector
        numpyro.sample("x", dist.Normal(0, jnp.exp(flare * v[0] / 2)).expand([6]))
        numpyro.factor("costly", jnp.sum(rows * v[1]))

    target = make_target(funnel, {"flare": flare, "rows": np.zeros(2000)})
    chains = start_chains(target, np.random.default_rng(0), 4, bool)
    assert target.program.suits_bent_student
    assert try_bent_stand_in(chains) == suits


def test_a_long_stay_or_many_shorter_ones_give_it_up():
    draws = np.arange(4000).reshape(4, -1)
    assert not sticks(draws % 3 == 0)
    assert sticks(draws > 50)
    assert sticks(draws % 500 > 8)
