"""A default prior leaves the answer to the data, or the fit says that the prior decides."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from sklearn import gaussian_process, linear_model, metrics

import workbench as wb
from benchmarks._awkward import hotel, powers, with_product
from tests.support import assert_mean_is
from workbench import models
from workbench.checks.draws.diagnostics import effective_size
from workbench.models import LinearRegression, LogisticRegression

RNG = np.random.default_rng(0)
DATES, NIGHTS = hotel(RNG, 100)
NOISE, GROUP = RNG.normal(size=(100, 2)), RNG.integers(2, size=756)
YEAR, LUCK = RNG.integers(1990, 2021, 756).astype(float), RNG.logistic(size=500)
T, SKEWED = YEAR - 2005, RNG.lognormal(0, 2, (500, 1))
BILLS, CURVE = 100 * NIGHTS + 50 * NOISE[:, 0], 0.05 * T[:100] ** 2 + NOISE[:, 0]
SQUARED, MIDDLE = powers(YEAR[:500], 2), 2 - (T[:500] / 6) ** 2 > LUCK
LIFE = 70 + (0.2 + 0.23 * GROUP) * T + 3 * RNG.normal(size=756)
SHIFT = 0.25  # sds: what a default may move a mean by


def assert_near(draws, expected):
    """Hold a posterior mean to a point estimate, allowing SHIFT and Monte Carlo error."""
    series = draws.reshape(*draws.shape[:2], -1)
    z = (series.mean(axis=(0, 1)) - np.ravel(expected)) / series.std(axis=(0, 1))
    assert np.all(np.abs(z) < SHIFT + 4 / np.sqrt(effective_size(series))), z


def notes(model, *data):
    model, data, _ = model.prepare(*data)
    return " ".join(model.notes(**data))


def least_squares(X, y):
    """Weights and their standard errors, on columns scaled so that statsmodels keeps them all."""
    found = sm.OLS(y, sm.add_constant(stats.zscore(X))).fit(method="qr")
    return found.params[1:] / X.std(axis=0), found.bse[1:] / X.std(axis=0)


REGRESSIONS = {
    "hotel bills": (DATES, BILLS),
    "year²": (SQUARED[:100], CURVE),
    "year³": (powers(YEAR[:100], 3), CURVE + 0.004 * T[:100] ** 3),
    "year × group": (with_product(YEAR, GROUP), LIFE),
    "skewed": (SKEWED[:200].reshape(100, 2), SKEWED[:200:2, 0] + NOISE[:, 0]),
}


@pytest.mark.parametrize(("X", "y"), REGRESSIONS.values(), ids=REGRESSIONS)
def test_linear_regression_is_least_squares(X, y):
    weights, errors = least_squares(X, y)
    exact = LinearRegression().exact(X, y)
    # The prior is worth 1 / 6.25 of a row, and Student's t on 96 degrees is 2% wider than a normal.
    assert np.all(np.abs(exact.mean["w"] - weights) < 0.01 * errors)
    np.testing.assert_allclose(exact.sd["w"], errors, rtol=0.02)
    assert not notes(LinearRegression(), X, y)


@pytest.mark.parametrize("name", ["hotel bills", "year²"])
def test_the_draws_are_least_squares_too(name):
    X, y = REGRESSIONS[name]
    fit = wb.fit(LinearRegression(), {"X": X, "y": y})
    wb.verify(fit).raise_unless_passed()
    assert_mean_is(fit.draws["w"], least_squares(X, y)[0])


@pytest.mark.parametrize(("X", "y"), REGRESSIONS.values(), ids=REGRESSIONS)
def test_several_outputs_are_least_squares(X, y):
    outputs = np.column_stack([y, np.resize(NOISE[:, 1], len(y)) - y])
    exact = models.MultiOutputRegression().exact(X, outputs)
    weights, errors = np.stack([least_squares(X, each) for each in outputs.T], axis=-1)
    assert np.all(np.abs(exact.mean["w"] - weights) < 0.01 * errors)
    np.testing.assert_allclose(exact.sd["w"], errors, rtol=0.02)


def test_a_mixture_prior_reaches_weights_that_nearly_cancel():
    fit = wb.fit(models.MixturePriorRegression(), {"X": DATES, "y": BILLS})
    assert_near(fit.draws["w"], least_squares(DATES, BILLS)[0])
    assert not fit.notes


def test_experts_find_two_tariffs():
    dear, X = GROUP[:100] == 1, DATES
    y = BILLS + 100 * NIGHTS * dear + 1000 * dear
    fit = wb.fit(models.MixtureOfExperts([0.5, 0.5]), {"X": X, "y": y})
    cheap_first = np.argsort(fit.draws["w"][..., 1].mean(axis=(0, 1)))
    expected = [least_squares(X[own], y[own])[0] for own in (~dear, dear)]
    assert_near(fit.draws["w"][:, :, cheap_first], expected)


def test_the_experts_exact_answer_tells_a_correlated_prior():
    """One expert is linear regression, whose exact form shares no prior code with theirs."""
    linear = LinearRegression().prepare(DATES, BILLS).model
    settings = {name: value for name, value in vars(linear).items() if name != "prior_cov"}
    lone = models.MixtureOfExperts(1, **settings).exact(DATES, BILLS)
    assert lone.log_evidence == pytest.approx(linear.exact(DATES, BILLS).log_evidence, abs=1e-5)


def test_an_experts_prior_covers_a_steep_line_on_a_skewed_input():
    x = SKEWED[:200]
    y = np.where(x[:, 0] < 0.5, 5 * x[:, 0], -1) + 0.1 * NOISE.ravel()
    model, data, _ = models.MixtureOfExperts().prepare(x, y)
    assert model.prior_sd[0] > 5
    assert model.gate_sd[0] > 1
    assert "prior decides how sharp the gate" in model.notes(**data)[0]


def test_logistic_regression_on_a_skewed_input_is_maximum_likelihood():
    y = SKEWED[:, 0] - 2 > LUCK
    fit = wb.fit(LogisticRegression(), {"X": SKEWED, "y": y})
    wb.verify(fit).raise_unless_passed()
    with np.errstate(over="ignore"):
        theirs = sm.Logit(y, sm.add_constant(SKEWED)).fit(disp=False)
    assert_near(np.dstack([fit.draws["intercept"], fit.draws["w"]]), theirs.params)
    assert not fit.notes


def test_logistic_regression_on_year_and_its_square_is_maximum_likelihood():
    fit = wb.fit(LogisticRegression(), {"X": SQUARED, "y": MIDDLE})
    wb.verify(fit).raise_unless_passed()
    theirs = sm.Logit(MIDDLE, sm.add_constant(powers(T[:500], 2))).fit(disp=False)
    assert_near(fit.draws["w"][..., 1], theirs.params[2])
    loss = metrics.log_loss(MIDDLE, fit.predict({"X": SQUARED}).probabilities)
    assert 500 * loss + theirs.llf < 3 * SHIFT**2 / 2 + 0.1  # nats; 0.1 is for averaging the draws


def test_a_softmax_on_year_and_its_square_is_maximum_likelihood():
    logits = np.column_stack([0 * T, 2 - (T / 6) ** 2, T / 5])[:500]
    y = np.argmax(logits + np.random.default_rng(1).gumbel(size=(500, 3)), axis=1)
    w = wb.fit(LogisticRegression(), {"X": SQUARED, "y": y}).draws["w"]
    theirs = sm.MNLogit(y, sm.add_constant(powers(T[:500], 2))).fit(disp=False)
    assert_near(w[:, :, 1, 1:] - w[:, :, 1, :1], theirs.params[2])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(), 0.05 * T[:500] ** 2 + LUCK),
        (LogisticRegression(), MIDDLE),
        (LogisticRegression(), abs(T[:500]) < 6.5),
        (LogisticRegression(epsilon=0.02), MIDDLE),
        (models.SignClassifier(0.1), MIDDLE),
    ],
    ids=["linear", "logistic", "separable", "flips", "sign"],
)
def test_centring_before_squaring_changes_nothing(model, y):
    raw, centred = (
        model.exact(X[:100], y[:100]).predict(X[:8]) for X in (SQUARED, powers(T[:500], 2))
    )
    for name in {"mean", "sd", "probabilities"} & set(vars(raw)):
        np.testing.assert_allclose(getattr(raw, name), getattr(centred, name), atol=1e-4)


def test_a_few_rows_far_out_do_not_pass_for_separation():
    x = SKEWED**2
    model, data, _ = LogisticRegression().prepare(x, x[:, 0] - 2 > LUCK)
    assert model.prior_sd[0] > 3  # the true slope is 1
    assert not model.notes(**data)


def test_a_category_with_one_label_leaves_the_other_weights_to_the_data():
    rare = np.arange(500) < 5
    X, y = np.column_stack([SKEWED, rare]), (SKEWED[:, 0] - 2 > LUCK) & ~rare
    with np.errstate(over="ignore"):
        theirs = sm.Logit(y[~rare], sm.add_constant(SKEWED[~rare])).fit(disp=False)
    found = LogisticRegression().exact(X, y).mean["w"][0]
    assert abs(found - theirs.params[1]) < SHIFT * theirs.bse[1]
    assert "the prior decides" in notes(LogisticRegression(), X, y)


@pytest.mark.parametrize("wide_mean", [100, 5], ids=["beside", "within"])
def test_a_narrow_gaussian_keeps_its_width(wide_mean):
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(0, 0.05, 50), rng.normal(wide_mean, 20, 150)
    X = np.concatenate([narrow, wide])
    fit = wb.fit(models.GaussianMixture(2), {"X": X})
    assert (wb.verify(fit).status, fit.notes) == ("pass", ())

    def loss(z):
        each = stats.norm.logpdf(X[:, None], z[:2], np.exp(z[2:4]))
        return -special.logsumexp(each + special.log_expit([z[4], -z[4]]), axis=1).sum()

    best = optimize.minimize(loss, [0, wide_mean, -3, 3, -1]).x
    assert_near(np.sort(np.log(fit.draws["sd"][..., 0])), best[2:4])


def test_a_rare_fast_component_keeps_its_rate(tmp_path):
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.exponential(0.1, 25), rng.exponential(1000, 475)])
    fit = wb.fit(models.ExponentialMixture(2), {"X": X})

    def loss(z):
        each = stats.expon.logpdf(X[:, None], scale=np.exp(-z[:2]))
        return -special.logsumexp(each + special.log_expit([z[2], -z[2]]), axis=1).sum()

    best = optimize.minimize(loss, [-7, 2, 3]).x
    assert_near(np.sort(fit.draws["rate"][..., 0]), np.exp(best[:2]))
    assert_near(fit.draws["weights"].min(axis=-1), special.expit(-best[2]))
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(wb.load(tmp_path / "fit.nc").model.rate.high, fit.model.rate.high)


def test_rounded_values_cannot_make_a_spike():
    X = np.random.default_rng(0).normal(0, 2, 200).round()
    assert models.GaussianMixture(2).prepare(X).model.sd.low >= 0.4
    assert not notes(models.GaussianMixture(2), X)


@pytest.mark.parametrize("kind", [models.GaussianMixture, models.ExponentialMixture])
def test_default_mixtures_of_a_dozen_rows_are_enumerated(kind):
    assert "4,096 assignments" in kind(2).exact(SKEWED[:12]).method


def test_a_default_rbf_is_as_good_as_a_tuned_gaussian_process():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 10))
    y = X @ rng.normal(size=10) + rng.normal(size=700)
    kernels = gaussian_process.kernels
    kernel = kernels.ConstantKernel(1, (1, 1e8)) * kernels.RBF(10) + kernels.WhiteKernel()
    peer = gaussian_process.GaussianProcessRegressor(kernel).fit(X[:200], y[:200])
    ours = models.RBFRegression().exact(X[:200], y[:200]).predict(X[200:]).mean
    error = metrics.root_mean_squared_error
    assert error(y[200:], ours) < 1.1 * error(y[200:], peer.predict(X[200:]))


def test_a_default_network_sees_the_thin_axis_that_matters():
    X = DATES + 5 * DATES[:, :1]
    fit = wb.fit(models.NeuralNetwork(), {"X": X[:60], "y": BILLS[:60]}, draws=200)
    line = linear_model.LinearRegression().fit(X[:60], BILLS[:60]).predict(X[60:])
    error = metrics.root_mean_squared_error
    assert error(BILLS[60:], fit.predict({"X": X[60:]}).mean) < 1.25 * error(BILLS[60:], line)


UNDECIDED = {
    "collinear": (LinearRegression(), np.column_stack([DATES, NIGHTS]), BILLS),
    "every level of a category": (LinearRegression(), np.eye(2)[GROUP[:100]], BILLS),
    "more weights than rows": (LinearRegression(), NOISE.reshape(10, 20), BILLS[:10]),
    "two spare rows": (LinearRegression(), DATES[:5], BILLS[:5]),
    "several outputs": (models.MultiOutputRegression(), DATES[:8], NOISE[:8]),
    "separable in year²": (LogisticRegression(), SQUARED, abs(T[:500]) < 6.5),
    "a step with flips": (LogisticRegression(epsilon=0.1), T[:500], (T[:500] > 0) ^ (LUCK > 2.2)),
    "a dozen rows": (models.PoissonMixture(2), NIGHTS[:12]),
    "exact zeros": (models.GaussianMixture(2), BILLS * GROUP[:100]),
    "waits of zero": (models.ExponentialMixture(2), SKEWED[:100, 0] * GROUP[:100]),
    "one outlier": (models.GaussianMixture(2), np.append(NOISE, 100)),
}


@pytest.mark.parametrize("case", UNDECIDED.values(), ids=UNDECIDED)
def test_the_fit_says_where_the_prior_decides(case):
    assert "prior decides" in notes(*case)


@pytest.mark.parametrize(
    "case",
    [
        *((kind(), DATES, BILLS) for kind in (LinearRegression, models.RBFRegression)),
        *((kind(), DATES, BILLS) for kind in (models.MixtureOfExperts, models.NeuralNetwork)),
        *((kind(), SQUARED, MIDDLE) for kind in (LogisticRegression, models.SignClassifier)),
        (models.MultiOutputRegression(), DATES, NOISE),
        (models.MixturePriorRegression(), DATES, BILLS),
        (models.GaussianMixture(), DATES),
    ],
    ids=lambda case: type(case[0]).__name__,
)
def test_preparing_twice_changes_nothing(case):
    model, data, _ = case[0].prepare(*case[1:])
    again = model.prepare(**data).model
    assert repr(again) == repr(model)
    for name, value in vars(model).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(getattr(again, name), value)


def test_prior_sd_is_each_weights_own_and_a_given_one_is_independent():
    model = LinearRegression().prepare(DATES, BILLS).model
    covariance = 2.5**2 * BILLS.var() * np.linalg.inv(np.cov(DATES.T, ddof=0))
    np.testing.assert_allclose(model.prior_sd**2, np.diag(covariance))
    same = replace(model, prior_sd=None, prior_cov=covariance)
    assert same.prior_correlation is None
    evidences = [each.exact(DATES, BILLS).log_evidence for each in (model, same)]
    assert evidences[0] == pytest.approx(evidences[1], abs=1e-6)
    for given in (1.0, dist.HalfNormal(1.0)):
        assert LinearRegression(given).prepare(DATES, BILLS).model.prior_correlation is None
    with pytest.raises(ValueError, match="lower Cholesky factor"):
        LinearRegression(1.0, prior_correlation=[[1.0, 0.5], [0.5, 1.0]])
