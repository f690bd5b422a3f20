"""The integrator on densities whose integrals are known, and the honesty of its error bound."""

import numpy as np
import pytest
from scipy import special, stats

from workbench.exact.quadrature import integrate
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import NoReference


def scatter(size, reach=4.0):
    return reach * np.random.default_rng(0).uniform(-1, 1, (8 * size, size))


def independent(*marginals):
    return lambda x: sum(m.logpdf(column) for m, column in zip(marginals, x.T, strict=True))


MARGINALS = {
    "far and narrow": [stats.norm(1e6, 1e-3), stats.norm(-3, 1e5)],
    "skewed": [stats.loggamma(2), stats.loggamma(5), stats.gumbel_r()],
    "heavy": [stats.t(5), stats.t(7, 3, 0.01)],
    "Cauchy": [stats.cauchy(2, 3)],
    "kink": [stats.laplace(0.3, 2)],
    "kink beside a smooth coordinate": [stats.laplace_asymmetric(2, 0.3), stats.norm()],
    "hard edge": [stats.halfnorm(0.2)],
    "flat top": [stats.gennorm(6), stats.norm()],
}


@pytest.mark.parametrize("marginals", MARGINALS.values(), ids=MARGINALS)
def test_the_stated_error_bounds_the_true_error(marginals):
    grid = integrate(independent(*marginals), scatter(len(marginals)))
    assert abs(grid.log_integral) <= grid.error
    levels = np.array([0.05, 0.3, 0.95])
    for axis, marginal in enumerate(marginals):
        assert np.abs(grid.cdf(axis, marginal.ppf(levels)) - levels).max() <= grid.error
        if np.isfinite(marginal.var()):
            scores = (grid.points[:, axis] - marginal.mean()) / marginal.std()
            assert abs(grid.weights @ scores) <= grid.error
            assert abs(grid.weights @ scores**2 - 1) <= 2 * grid.error


@pytest.mark.parametrize("slope", [0.01, 0.1, 1.0])
def test_a_slight_kink_under_a_gaussian_is_not_overlooked(slope):
    grid = integrate(lambda x: -(x[:, 0] ** 2) / 2 - slope * np.abs(x[:, 0] - 0.4), scatter(1))
    sides = [s * 0.4 * slope + special.log_ndtr(-s * 0.4 - slope) for s in (1, -1)]
    exact = np.logaddexp(*sides) + slope**2 / 2 + np.log(2 * np.pi) / 2
    assert abs(grid.log_integral - exact) <= grid.error


def test_a_banana():
    def log_density(x):
        return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2, 0.5)

    grid = integrate(log_density, scatter(2))
    assert abs(grid.log_integral) < 1e-6
    np.testing.assert_allclose(grid.weights @ grid.points**2, [1, 3.25], rtol=2 * grid.error)


def test_modes_of_unequal_width_and_weight():
    weights, sds = np.array([0.7, 0.29, 0.01]), np.array([1.0, 0.1, 0.5])
    centres = np.array([[-8.0, 0], [7, 7], [6, -9]])

    def log_density(x):
        parts = stats.norm.logpdf(x[:, None], centres, sds[:, None]).sum(axis=-1)
        return special.logsumexp(parts, b=weights, axis=1)

    grid = integrate(log_density, np.vstack([scatter(2, 10), centres + 0.5]))
    assert abs(grid.log_integral) < 1e-6
    np.testing.assert_allclose(grid.weights @ grid.points, weights @ centres, atol=1e-5)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -(x[:, 0] ** 2),
        lambda x: -((x[:, 0] - x[:, 1]) ** 2),
        lambda x: -(x[:, 0] ** 2) - np.log1p(x[:, 1] ** 2) / 2,
        lambda x: -(x[:, 0] ** 2) - np.logaddexp(0, x[:, 1]),
        lambda x: x[:, 0],
        lambda x: np.full(len(x), np.nan),
    ],
)
def test_an_improper_density_is_refused(log_density):
    with pytest.raises(NoReference):
        integrate(log_density, scatter(2), budget=50_000)


def test_a_scale_whose_logarithm_is_flat_is_refused():
    prior = Prior(lambda x: -np.log(x), (), *np.array([0, np.inf, 1, 1]))
    with pytest.raises(NoReference):
        integrate_settings({"scale": prior}, lambda values: -values["scale"], flops=1)


def test_three_dear_settings_take_few_evaluations_in_few_calls():
    calls, shapes = [], {"a": 8.0, "b": 30.0, "c": 100.0}

    def log_likelihood(values):
        calls.append(len(values["a"]))
        return sum((k - 1) * np.log(values[name]) for name, k in shapes.items())

    prior = Prior(np.negative, (), *np.array([0, np.inf, 1, 1]))
    found = integrate_settings(dict.fromkeys(shapes, prior), log_likelihood, flops=1e7)
    assert sum(calls) < 4000
    assert len(calls) < 100
    exact = np.array(list(shapes.values()))
    assert np.all(np.abs(found.weights @ found.nodes - exact) < found.error * np.sqrt(exact))
