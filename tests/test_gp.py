"""The Gaussian process, against scikit-learn, against refits, and against its own story."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import integrate, special, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import workbench as wb
from benchmarks._awkward import curves
from tests.support import as_datatree, counting_compilations, failed_checks
from workbench.exact.gp import excess_variance
from workbench.models import (
    DampedPeriodic,
    GaussianProcess,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    SquaredExponential,
    White,
)
from workbench.models.parts.gp_algebra import log_marginal
from workbench.sampling.target import make_target
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import log_joint

MODEL, DATA = GaussianProcess.example()
FIXED = GaussianProcess(SquaredExponential(1.0, 1.0), noise_sd=0.3, mean=0.0)
KERNELS = {
    "squared exponential": (SquaredExponential(1.5, 0.7), 2.25 * sk.RBF(0.7), 2),
    "one for each input": (SquaredExponential(1.0, [0.7, 2.0]), sk.RBF([0.7, 2.0]), 2),
    "Matérn": (
        Matern32(2.0, 0.7) + Matern52(1.0, [0.5, 3.0]) * Matern12(1.0, 2.0),
        4 * sk.Matern(0.7, nu=1.5) + sk.Matern([0.5, 3.0], nu=2.5) * sk.Matern(2.0, nu=0.5),
        2,
    ),
    "periodic, linear and white": (
        Periodic(1.0, 0.8, 1.7) * Linear(0.5) + White(0.2),
        sk.ExpSineSquared(0.8, 1.7) * sk.DotProduct(0.0, "fixed") * 0.25 + sk.WhiteKernel(0.04),
        1,
    ),
    "damped periodic": (
        DampedPeriodic(1.0, 2.0, [1.7, 5.0]),
        sk.Matern(2.0, nu=0.5)
        * sk.PairwiseKernel(metric=lambda a, b, gamma: np.cos(2 * np.pi * sum((a - b) / [1.7, 5]))),
        2,
    ),
    "very long": (SquaredExponential(1.0, 1e6), sk.RBF(1e6), 1),
}


def wave(rows, frequency=2.0, noise=0.3):
    rng = np.random.default_rng(0)
    X = rng.uniform(-5, 5, rows)
    return {"X": X, "y": np.sin(frequency * X) + noise * rng.normal(size=rows)}


@pytest.fixture(scope="module")
def fixed_fit():
    return wb.fit(FIXED, DATA)


@pytest.fixture(scope="module")
def default_fit():
    return wb.fit(GaussianProcess(), wave(50))


@pytest.mark.parametrize("name", KERNELS)
def test_both_layers_match_scikit_learn(name):
    kernel, theirs, columns = KERNELS[name]
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(25, columns)), rng.normal(size=25), rng.normal(size=(5, columns))
    X[1], new[0] = X[0], X[2]
    reference = GaussianProcessRegressor(theirs, alpha=0.09, optimizer=None).fit(X, y)
    mean, sd = reference.predict(new, return_std=True)

    model = GaussianProcess(kernel, noise_sd=0.3, mean=0.0)
    exact = model.exact(X, y)
    found = exact.predict(new)
    np.testing.assert_allclose([found.mean, found.mean_sd], [mean, sd], rtol=0, atol=1e-8)
    assert exact.log_evidence == pytest.approx(reference.log_marginal_likelihood_value_, abs=1e-8)
    story = over_draws(lambda m, _: m.clean_predictive({}, new, X, y), model, np.zeros(1))
    np.testing.assert_allclose([story[0][0], story[1][0] ** 0.5], [mean, sd], rtol=0, atol=1e-8)


def test_a_fit_at_fixed_settings_predicts_as_scikit_learn_does(fixed_fit):
    new = np.linspace(-4, 4, 9)[:, None]
    reference = GaussianProcessRegressor(sk.RBF(1.0), alpha=0.09, optimizer=None)
    mean, sd = reference.fit(DATA["X"], DATA["y"]).predict(new, return_std=True)
    found = fixed_fit.predict({"X": new})
    np.testing.assert_allclose([found.mean, found.sd], [mean, np.hypot(sd, 0.3)], atol=1e-8)
    np.testing.assert_allclose(found.interval(of="mean"), stats.norm.interval(0.9, mean, sd))


def test_the_two_tellings_agree(fixed_fit):
    """KCL-4b, 4c: f and then noise has the evidence N(y; 0, C + σ²I)."""
    K = sk.RBF(1.0)(DATA["X"]) + 0.09 * np.eye(20)
    wanted = stats.multivariate_normal(cov=K).logpdf(DATA["y"])
    marginal = log_joint(replace(FIXED, latent=False), DATA, {"unused": np.zeros(1)})
    assert marginal[0] == pytest.approx(wanted, abs=1e-9)
    verdict = wb.verify(fixed_fit)
    assert verdict.status == "pass", verdict
    joint_less_posterior = [c.sampled for c in verdict.checks if c.check == "log evidence"]
    np.testing.assert_allclose(joint_less_posterior, [wanted] * 6, atol=1e-3)


def test_the_noise_density_is_a_fourier_integral():
    """KCL-4a2, at t - y = 0.4 and σ = 0.7."""
    value = integrate.quad(lambda k: np.cos(0.4 * k) * np.exp(-0.49 * k**2 / 2), -30, 30)[0]
    assert value / (2 * np.pi) == pytest.approx(stats.norm.pdf(0.4, scale=0.7), abs=1e-9)


@pytest.mark.parametrize(("size", "wanted"), [(2.0, 3.0), (0.5, 0.0)])
def test_the_excess_variance_maximises_the_evidence(size, wanted):
    y = size * np.array([1.0, -1.0, 1.0, 1.0])
    variances = np.linspace(1e-9, 5, 51)
    models = (GaussianProcess(White(1.0), np.sqrt(v), 0.0) for v in variances)
    best = variances[np.argmax([model.exact(np.arange(4), y).log_evidence for model in models])]
    assert excess_variance(y) == wanted == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    "wrong",
    [replace(FIXED, kernel=SquaredExponential(1.0, 0.5**0.5)), replace(FIXED, noise_sd=0.09)],
    ids=["no half in the exponent", "a variance for an sd"],
)
def test_a_wrong_version_fails(wrong):
    verdict = wb.verify(wb.fit(wrong, DATA), exact=FIXED.exact(**DATA))
    assert verdict.status == "fail"
    assert {"log evidence", "variance"} <= failed_checks(verdict)


def test_the_written_derivatives_equal_autodiff():
    X, y = DATA["X"], DATA["y"]

    def derivatives(density):
        def at(z):
            K = z[0] * jax.numpy.exp(-((X - X.T) ** 2) / z[1]) + z[2] * np.eye(len(y))
            return density(K, y - z[3])

        return jax.jit(lambda z: (at(z), jax.grad(at)(z), jax.hessian(at)(z)))

    def plain(K, residuals):
        return jax.scipy.stats.multivariate_normal.logpdf(residuals, 0 * residuals, K)

    with jax.enable_x64(True):
        ours, theirs = (derivatives(f)(np.array([1.2, 2, 0.1, 0.3])) for f in (log_marginal, plain))
        for found, wanted in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [(Matern52(), 45), (Matern32(per_input=True) + Linear(), 10), (Matern32(1.0, 2.0), 10)],
    ids=["tabulated", "marginal", "diagonalised"],
)
def test_each_shortcut_has_the_marginal_storys_density(kernel, rows):
    rng = np.random.default_rng(0)
    model = GaussianProcess(kernel, mean=dist.LogNormal(0.0, 1.0), latent=False)
    model, data, _ = model.prepare(rng.normal(size=(rows, 2)), rng.normal(size=rows))
    target = make_target(model, data)
    program, z = target.program, rng.normal(size=(4, target.program.size)) / 2
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(lambda z: program.density(target.operands["density"], z)))(z)
        density, values = found.total, found.values
        guide = jax.jit(jax.vmap(lambda z: program.log_followed(target.operands, z)))(z)
    story = log_joint(model, data, jax.tree.map(np.asarray, values)) + z.sum(axis=1)
    np.testing.assert_allclose(density, story, rtol=1e-9)
    np.testing.assert_allclose(guide, story, atol=0.05)


def test_leave_one_out_is_that_of_refits():
    X, y = DATA["X"][:8], DATA["y"][:8]
    model = replace(FIXED, noise_sd=MODEL.noise_sd)
    exact = model.exact(X, y)
    without = [model.exact(np.delete(X, i, 0), np.delete(y, i)).log_evidence for i in range(8)]
    np.testing.assert_allclose(
        exact.leave_one_out(), exact.log_evidence - np.array(without), atol=1e-6
    )


def test_sampled_leave_one_out_integrates_f_out(default_fit):
    pointwise = default_fit.add_log_likelihood()["log_likelihood"]["y"].to_numpy()
    ratios = np.exp(-pointwise + default_fit.model.exact(**default_fit.data).leave_one_out())
    batches = ratios.reshape(40, 100, -1).mean(axis=1)
    limit = -special.stdtrit(39, 1e-3 / 100) * batches.std(axis=0, ddof=1) / np.sqrt(40)
    assert np.all(np.abs(batches.mean(axis=0) - 1) < limit)


def test_a_default_fit_passes(default_fit):
    wb.verify(default_fit).raise_unless_passed()


def test_a_default_fit_ignores_units_and_origins(default_fit):
    data = wave(50)
    moved = wb.fit(GaussianProcess(), {"X": 1e6 * data["X"] + 1e9, "y": 1e3 * data["y"] + 1e9})
    wb.verify(moved).raise_unless_passed()
    new = np.array([0.0, 7.0])
    plain = default_fit.model.exact(**data).predict(new)
    other = moved.model.exact(**moved.data).predict(1e6 * new + 1e9)
    np.testing.assert_allclose((other.mean - 1e9) / 1e3, plain.mean, atol=1e-4)
    np.testing.assert_allclose(other.sd / 1e3, plain.sd, rtol=1e-3)


def test_a_quick_wave_is_not_taken_for_noise():
    fit = wb.fit(GaussianProcess(), wave(50, frequency=5.0, noise=0.05))
    assert 0.02 < fit.draws["noise_sd"].mean() < 0.15


def test_close_and_repeated_inputs_give_finite_draws():
    X = np.repeat(np.linspace(0, 1, 500), 2)
    y = np.sin(6 * X) + 0.1 * np.random.default_rng(0).normal(size=1000)
    f = wb.fit(FIXED, {"X": X, "y": y}, chains=1, draws=50).draws["f"]
    assert np.isfinite(f).all()
    np.testing.assert_allclose(f[..., ::2], f[..., 1::2], atol=1e-4)


def test_a_noise_below_the_floor_is_reported(default_fit):
    assert not default_fit.notes
    model, data, _ = GaussianProcess(Linear(1.0), 0.01).prepare(DATA["X"] + 2000, DATA["y"])
    assert "kept above 0.02" in model.notes(**data)[0]


def test_sites_are_named_by_position_or_by_name():
    kernel = Matern32(name="trend") + Periodic(period=1.0) * SquaredExponential()
    model = GaussianProcess(kernel).prepare(**DATA).model
    learnt = {site for site, v in model.settings.items() if isinstance(v, dist.Distribution)}
    named = {"trend_amplitude", "trend_lengthscale", "noise_sd"}
    assert learnt == named | {"amplitude_2", "lengthscale_2", "lengthscale_3"}
    with pytest.raises(wb.NoReference, match="6 settings"):
        model.exact(**DATA)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: wb.fit(GaussianProcess(), wave(100_000)), "at most 3,000 rows"),
        (lambda: wb.fit(GaussianProcess(), DATA | {"y": np.ones(20)}), "y is constant"),
        (lambda: wb.fit(replace(FIXED, latent=False), DATA), "nothing to sample"),
        (lambda: wb.fit(GaussianProcess(Matern32(1.0, [1, 2])), DATA), "is for 2 columns"),
        (lambda: wb.simulate(GaussianProcess(), {"X": DATA["X"]}), "amplitude is left"),
        (lambda: SquaredExponential(1.0, -1.0), "lengthscale must be positive"),
        (lambda: SquaredExponential(dist.Normal()), "amplitude must be positive"),
        (lambda: Periodic(), "needs a period"),
        (lambda: White() + 1, "Expected a kernel"),
        (lambda: GaussianProcess(SquaredExponential), "Expected a kernel"),
        (lambda: GaussianProcess(White(name="a") + White(name="a")), "names must differ"),
    ],
)
def test_bad_input_is_named_before_compiling(attempt, message):
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        attempt()
    assert not compiled


def test_an_axis_whose_variance_lies_in_rare_length_scales_raises_no_false_alarm():
    X, y = next(case[1:] for case in curves(0) if case[0] == "a sine")
    exact = GaussianProcess().exact(X[:150], y[:150])
    draws = {k: v.reshape(4, 1000, *v.shape[1:]) for k, v in exact.draws(4000, seed=7).items()}
    # Only the axes are judged, since these draws' settings lie on the nodes of the quadrature.
    assert "principal variance" not in failed_checks(wb.verify(as_datatree(draws), exact))
