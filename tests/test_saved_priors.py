"""A prior loads as the prior that was saved, or is not saved."""

import json

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions import TransformedDistribution as Transformed
from numpyro.distributions import constraints, transforms

import workbench as wb
from workbench.api.storage import codec
from workbench.models.parts.text import describe_setting

COVARIANCE = np.array([[2.0, 0.3], [0.3, 1.0]])
ABOVE_ONE = Transformed(dist.HalfNormal(2.0), transforms.ExpTransform(constraints.positive))


def transformed_pair(transform):
    return Transformed(dist.Normal(np.zeros(2), 1.3).to_event(1), transform)


def scaled(base, domain):
    return Transformed(base, transforms.AffineTransform(0.1, 4.0, domain))


with jax.enable_x64(True):
    CHOICE = dist.Categorical(np.array([0.3, 0.7]))
    PRIORS = [
        dist.HalfNormal(0.1),
        dist.LogNormal(0.1, 2.0),
        dist.InverseGamma(3.0, 0.7),
        dist.Beta(1.1, 9.0),
        dist.BetaProportion(0.2, 9.0),
        dist.Uniform(0.1, 3.0),
        dist.LogUniform(0.1, 3.0),
        dist.StudentT(3.0, 0.1, 2.0),
        dist.Dirichlet(np.array([1.0, 2.0])),
        dist.TruncatedNormal(1.0, 2.0, low=0.1),
        dist.TruncatedCauchy(1.0, 2.0, low=0.1, high=4.0),
        dist.Normal(0.0, 0.3).expand([2, 3]).to_event(2),
        dist.HalfNormal(np.array([1.0, 2.0])).mask(np.array([True, False])),
        dist.HalfNormal(1.0).mask(False),
        dist.ImproperUniform(constraints.greater_than(0.2), (2,), (3,)),
        dist.MultivariateNormal(np.zeros(2), COVARIANCE),
        dist.Wishart(4.0, COVARIANCE),
        dist.FoldedDistribution(dist.StudentT(3.0)),
        dist.MixtureSameFamily(CHOICE, dist.Normal(np.arange(2.0))),
        dist.MixtureGeneral(
            CHOICE, [dist.HalfNormal(1.0), dist.Uniform(0.0, 2.0)], support=constraints.positive
        ),
        ABOVE_ONE,
        scaled(dist.Beta(2.0, 3.0), constraints.unit_interval),
        scaled(dist.Uniform(1.0, 2.0), constraints.interval(1.0, 2.0)),
        Transformed(dist.Gamma(2.0), transforms.PowerTransform(-0.5)),
        Transformed(dist.Gamma(2.0), transforms.ExpTransform().inv),
        Transformed(dist.Normal(), dist.biject_to(constraints.interval(1.0, 3.0))),
        transformed_pair(transforms.OrderedTransform()),
        transformed_pair(transforms.ReshapeTransform((2, 1), (2,))),
    ]


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_a_prior_keeps_its_support_and_density(prior):
    arrays = {}
    again = codec.decode(json.loads(json.dumps(codec.encode(prior, arrays))), arrays)
    assert describe_setting(again) == describe_setting(prior)
    assert "0x" not in describe_setting(prior)

    def at_a_point(each):
        point = prior.support.feasible_like(np.ones(prior.shape()))
        return each.log_prob(point), each.support(point - 1), each.support(point + 3)

    with jax.enable_x64(True):
        loaded, saved = jax.jit(lambda: (at_a_point(again), at_a_point(prior)))()
    for found, expected in zip(loaded, saved, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_a_fit_under_a_prior_with_a_domain_passes_after_loading(tmp_path):
    data = wb.models.LinearRegression.example()[1]
    wb.fit(wb.models.LinearRegression(noise_sd=ABOVE_ONE), data).save(tmp_path / "fit.nc")
    loaded = wb.load(tmp_path / "fit.nc")
    assert loaded.model.noise_sd.support.lower_bound == 1
    assert wb.verify(loaded).status == "pass"


def test_a_prior_that_would_load_as_another_is_refused():
    edited = dist.LogNormal(0.0, 1.0)
    edited.base_dist = dist.Normal(5.0, 1.0)
    with pytest.raises(ValueError, match="LogNormal cannot be saved"):
        codec.encode(edited, {})
