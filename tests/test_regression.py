"""`Regression`: its families against SciPy, and a mixed model from its file to its predictions."""

import functools
import io
import json
import shlex

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import workbench as wb
from benchmarks.regression.simulated import OUTCOMES, simulated_table
from tests.support import assert_mean_is
from workbench.api.arguments import prepare
from workbench.cli import main
from workbench.models import Regression
from workbench.models.parts.regression.families import FAMILIES
from workbench.models.parts.regression.likelihoods import log_gamma
from workbench.runtime import in_float64
from workbench.stories.evaluate import log_joint

FORMULA = "y ~ x * arm + (1 | clinic)"
CUTPOINTS = np.array([-1.0, 0.2, 1.5])
SCIPY = {
    "normal": lambda eta: stats.norm(eta, 0.7),
    "student-t": lambda eta: stats.t(4.0, eta, 0.7),
    "lognormal": lambda eta: stats.lognorm(0.7, scale=np.exp(eta)),
    "gamma": lambda eta: stats.gamma(2.5, scale=np.exp(eta) / 2.5),
    "weibull": lambda eta: stats.weibull_min(2.5, scale=np.exp(eta)),
    "bernoulli": lambda eta: stats.bernoulli(special.expit(eta)),
    "binomial": lambda eta: stats.binom(10, special.expit(eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta: stats.nbinom(3.0, 3 / (3 + np.exp(eta))),
}
FIXED = {"noise_sd": 0.7, "df": 4.0, "shape": 2.5, "concentration": 3.0}


def story_likelihood(formula, family, frame, slopes):
    """The log likelihood at each slope of x, with the intercept at 0.3."""
    priors = {name: FIXED[name] for name in FAMILIES[family].parameters if name in FIXED}
    model = Regression(formula, family, priors | {"x": dist.Normal(), "intercept": 0.3})
    model, data, _ = prepare(model, frame)
    return log_joint(model, data, {"white_w": slopes[:, None]}) - stats.norm.logpdf(slopes)


@pytest.mark.parametrize("family", SCIPY)
def test_a_family_has_scipys_likelihood(family):
    frame, slopes = simulated_table(family), np.array([-0.5, 1.2])
    formula = f"{OUTCOMES.get(family, 'y')} ~ x + offset(x / 2)"
    theirs = SCIPY[family](0.3 + (slopes[:, None] + 0.5) * frame["x"].to_numpy())
    expected = getattr(theirs, "logpmf", None) or theirs.logpdf
    found = story_likelihood(formula, family, frame, slopes)
    np.testing.assert_allclose(found, expected(frame["y"]).sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize("family", ["normal", "lognormal", "weibull"])
def test_a_censored_row_has_scipys_chance_of_surviving(family):
    frame, slopes = simulated_table(family), np.array([-0.5, 1.2])
    frame["seen"] = np.arange(len(frame)) % 3 > 0
    theirs = SCIPY[family](0.3 + slopes[:, None] * frame["x"].to_numpy())
    expected = np.where(frame["seen"], theirs.logpdf(frame["y"]), theirs.logsf(frame["y"]))
    found = story_likelihood("censored(y, seen) ~ x", family, frame, slopes)
    np.testing.assert_allclose(found, expected.sum(axis=1), rtol=1e-9)


def test_ratings_and_correlated_nested_effects_have_scipys_density():
    frame, rng = simulated_table("ordinal"), np.random.default_rng(0)
    frame["ward"] = np.arange(len(frame)) // 8 % 2
    priors = {"x": 0.4, "cutpoints": dist.Normal(0, 2), "g_sd": [1.0, 2.0], "g:ward_sd": 0.5}
    model = Regression("y ~ x + (x | g) + (1 | g:ward)", "ordinal", priors)
    model, data, _ = prepare(model, frame)
    effects, nested = rng.normal(size=(8, 2)), rng.normal(size=(16, 1))
    factor = np.linalg.cholesky([[1, 0.6], [0.6, 1]])
    draw = {"cutpoints": CUTPOINTS, "g_effect": effects, "g:ward_effect": nested}
    draw["g_cholesky"] = factor
    x, g, y = (frame[name].to_numpy() for name in "xgy")
    eta = effects[g, 0] + (0.4 + effects[g, 1]) * x + nested[2 * g + frame["ward"], 0]
    edges = np.array([-np.inf, *CUTPOINTS, np.inf])
    expected = (
        np.log(special.expit(edges[y + 1] - eta) - special.expit(edges[y] - eta)).sum()
        + stats.multivariate_normal(cov=[[1, 1.2], [1.2, 4]]).logpdf(effects).sum()
        + stats.norm(0, 0.5).logpdf(nested).sum()
        + stats.norm(0, 2).logpdf(CUTPOINTS).sum()
        + np.log(6 / 2)  # the orders of three cutpoints, and a uniform correlation
    )
    found = log_joint(model, data, {name: value[None] for name, value in draw.items()})
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_counts_are_drawn_with_scipys_moments_however_large(family):
    def draw(key):
        rest = (FIXED[name] for name in FAMILIES[family].parameters)
        return FAMILIES[family].distribution(eta, *rest).sample(key, (4, 1000))

    theirs = SCIPY[family](eta := np.array([1.0, 25.0]))
    z = (np.asarray(in_float64(jax.jit(draw))(jax.random.key(0))) - theirs.mean()) / theirs.std()
    assert_mean_is(np.concatenate([z, z**2], axis=-1), [0, 0, 1, 1])


def test_the_quick_log_gamma_is_scipys():
    x = np.geomspace(1e-12, 1e15, 200)
    value, slope = in_float64(jax.jit(jax.vmap(jax.value_and_grad(log_gamma))))(x)
    np.testing.assert_allclose(value, special.gammaln(x), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(slope, special.digamma(x), rtol=1e-12, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["negative-binomial", "ordinal"])  # the benchmarks run all ten
def test_a_family_is_calibrated_under_its_default_priors(family):
    model = Regression(f"{OUTCOMES.get(family, 'y')} ~ x", family)
    wb.calibrate(model, simulated_table(family), simulations=100).raise_unless_passed()


@pytest.mark.slow
def test_a_vague_prior_under_a_log_link_gives_the_likelihoods_answer():
    frame = simulated_table("poisson", rows=400).eval("x = 60 + 10 * x")
    fit = wb.fit(Regression("y ~ x", "poisson", {"x": dist.Normal(0, 1000)}), frame)
    assert wb.verify(fit).status in ("pass", "no-reference")
    theirs = smf.poisson("y ~ x", frame).fit(disp=False)
    assert abs(fit.draws["w"].mean() - theirs.params["x"]) < 0.5 * theirs.bse["x"]


@functools.cache
def trial():
    rng = np.random.default_rng(0)
    clinic, x, treated = np.arange(240) % 30, rng.uniform(0, 4, 240), rng.random(240) < 0.5
    y = 10 + x + treated * (2 - 0.5 * x) + 3 * rng.normal(size=30)[clinic] + rng.normal(size=240)
    arm = np.where(treated, "+drug", "control")
    return pd.DataFrame({"y": y, "x": x, "arm": arm, "clinic": 100 + clinic})


@functools.cache
def trial_fit():
    return wb.fit(Regression(FORMULA), trial())


def test_a_mixed_model_agrees_with_statsmodels():
    theirs = smf.mixedlm("y ~ x * arm", trial(), groups="clinic").fit()
    names = ["Intercept", "x", "arm[T.control]", "x:arm[T.control]"]
    summary = trial_fit().summary()
    assert list(summary.index) == [
        *("intercept", "w[x]", "w[arm=control]", "w[x:arm=control]"),
        *("noise_sd", "clinic_sd[intercept]"),
    ]
    # Maximum likelihood is an anchor and no exact answer, so this is in its standard errors.
    gaps = (summary["mean"][:4].to_numpy() - theirs.params[names]) / theirs.bse[names]
    assert np.abs(gaps).max() < 0.5
    low, high = summary.loc["clinic_sd[intercept]", ["eti90_lb", "eti90_ub"]]
    assert low < np.sqrt(theirs.cov_re.iloc[0, 0]) < high
    assert "Baseline levels: arm=+drug" in repr(summary).replace("'", "")


def test_a_new_group_gets_a_fresh_effect_that_its_rows_share():
    fit = trial_fit()
    clinics = [100, "new", "other", *[100] * 2100, "new"]  # the last is in another block of rows
    new = pd.DataFrame({"clinic": clinics, "x": 0.0, "arm": "+drug"})
    predicted = fit.predict(new)
    assert np.flatnonzero(predicted.new_group).tolist() == [1, 2, 2103]
    draws = {name: own.reshape(4000, -1)[:, 0] for name, own in fit.draws.items()}
    effects = predicted.draws(of="mean")[:, [0, 1, 2, -1]] - draws["intercept"][:, None]
    np.testing.assert_allclose(effects[:, 0], draws["clinic_effect"], atol=1e-9)
    np.testing.assert_allclose(effects[:, 1], effects[:, 3], atol=1e-9)
    first, second = effects[:, 1:3].T / draws["clinic_sd"]
    assert_mean_is(np.c_[first, first**2, first * second].reshape(4, 1000, 3), [0, 1, 0])
    with pytest.raises(ValueError, match=r"'placebo'.*a level that the fit has not seen"):
        fit.predict(new.assign(arm="placebo"))


def test_effects_and_contrasts_average_over_the_training_rows():
    fit, frame = trial_fit(), trial()
    table = fit.effect("x", by="arm", values=[1, 3])
    assert list(table) == ["x", "arm", "mean", "lower", "upper"]
    for x, arm, *found in table.to_numpy():
        draws = fit.predict(frame.assign(x=x, arm=arm)).draws(of="mean").mean(axis=1)
        np.testing.assert_allclose(found, [draws.mean(), *np.quantile(draws, [0.05, 0.95])])
    w = fit.draws["w"].reshape(-1, 3)
    for x, at in ((frame["x"].mean(), None), (4, {"x": 4})):
        gap = w[:, 1] + x * w[:, 2]
        expected = [gap.mean(), gap.std(), *np.quantile(gap, [0.05, 0.95]), np.mean(gap > 0)]
        np.testing.assert_allclose(fit.contrast("arm", "control", "+drug", at=at), expected)


def test_a_spreadsheet_to_a_plot_and_a_new_subject_in_three_commands(tmp_path, monkeypatch, capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status, capsys.readouterr()
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    trial().to_excel("trial.xlsx", index=False)
    priors = "--priors '{x: Normal(1, 5), \"arm=control\": Normal(0, 9)}'"
    shown = run(f"fit regression trial.xlsx --formula '{FORMULA}' {priors} --out fit.nc").out
    assert "arm=control ~ Normal(loc=0, scale=9)" in shown
    assert "PASS" in shown
    for _ in range(2):
        run("effect fit.nc x --by arm --out effect.png")
        run("effect fit.nc arm --out effect.csv")
    assert (tmp_path / "effect.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv("effect.csv")["arm"].tolist() == ["'+drug", "control"]
    assert len(pd.read_csv(io.StringIO(run("effect fit.nc x").out))) == 50

    (tmp_path / "new.csv").write_text("x,arm,clinic\n1,control,100\n1,control,999\n1,,100\n")
    shown = run("predict fit.nc new.csv --json")
    known, new, empty = json.loads(shown.out)
    assert (known["new_group"], new["new_group"], empty["mean"]) == (False, True, None)
    assert new["sd"] > 2 * known["sd"]
    assert "1 of 3 rows in a group that the fit has not seen" in shown.err

    (tmp_path / "mine.csv").write_text("region,mean,lower,upper\n")
    assert "left alone" in run("effect fit.nc x --out mine.csv", status=2).err
    assert "takes --formula" in run("fit regression trial.xlsx --y y --out f.nc", status=2).err
