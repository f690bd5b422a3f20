"""The critique finds planted misfits, names their cause, and leaves a model that suits alone."""

import json
from dataclasses import replace
from pathlib import Path

import arviz_stats
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import integrate, stats

import workbench as wb
from benchmarks.critique.misfits import COUNTS, LINE, MISFITS, fitted
from tests.penguins import INPUTS, PENGUINS, penguins_fit
from workbench.api.critiquing import outcomes
from workbench.api.critiquing.critique import unasked
from workbench.checks.critique.predictions import leave_one_out
from workbench.checks.critique.probes import pull
from workbench.checks.critique.residuals import moments_between
from workbench.checks.critique.scores import by_level, cosines, orthonormal, score
from workbench.cli import main
from workbench.models import LinearRegression, Regression
from workbench.models.parts.regression import likelihoods
from workbench.runtime import in_float64

FRAME = MISFITS["an interaction"].table(0)
NOISE = np.random.default_rng(1).normal(size=len(FRAME))
SUITED = FRAME.assign(y=FRAME["x"] + NOISE)


def findings(frame, model=LINE, others=None):
    return wb.critique(fitted(model, frame, chains=2), others).findings


def read(fit, site="y"):
    return outcomes.read_site(fit, site, fit.latent_draws())


@pytest.mark.parametrize(
    "name",
    [name for name, misfit in MISFITS.items() if misfit.wrong in (LINE, COUNTS)]
    + [
        pytest.param(name, marks=pytest.mark.slow)
        for name in MISFITS
        if name.startswith(("autocorrelation", "too few RBF"))
    ],
)
def test_the_first_finding_names_a_planted_misfit(name):
    misfit = MISFITS[name]
    frame = misfit.table(0)
    first = findings(frame, misfit.wrong, frame[list(misfit.others)] if misfit.others else None)[0]
    assert all(words in first for words in misfit.words), first


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a line through a parabola", "too many zeros"])
def test_following_the_advice_clears_it(name):
    assert findings(MISFITS[name].table(0), MISFITS[name].right) == []


def test_a_model_that_suits_is_seldom_doubtful():
    noises = np.random.default_rng(0).normal(size=(30, len(FRAME)))
    alarms = sum(bool(findings(FRAME.assign(y=FRAME["x"] + noise))) for noise in noises)
    assert stats.binom.sf(alarms - 1, len(noises), 0.05) > 1e-3


def test_every_check_has_a_limit_or_says_why_it_does_not_apply():
    critique = wb.critique(fitted(LINE, SUITED, chains=2))
    table, skipped = critique.table, critique.table["result"] == "does not apply"
    assert (critique.status, critique.findings) == ("clear", [])
    assert set(table["check"][skipped]) == {"groups", "zeros", "class probabilities"}
    assert table["note"][skipped].str.len().all()
    assert (table["statistic"] <= table["limit"])[~skipped].all()


@pytest.mark.parametrize(("column", "value"), [("y", 1e7), ("x", 150.0)])
def test_one_slip_is_one_finding_at_its_position_in_the_table(column, value):
    frame = pd.concat([SUITED[:1].assign(x=np.nan), SUITED], ignore_index=True)
    frame.loc[40, column] = value
    (finding,) = findings(frame)
    assert finding.startswith(f"Row 40 (counting from 0) is an outlier in {column} ")


def test_a_whole_table_may_be_passed_as_the_other_columns():
    assert findings(SUITED, others=SUITED.assign(name=SUITED.index.astype(str))) == []


def test_rows_that_are_sorted_by_the_outcome_are_not_autocorrelated():
    table = wb.critique(fitted(LINE, SUITED.sort_values("y"), chains=2)).table
    assert "sorted by the outcome" in table.set_index("check").loc["correlation", "note"]


def test_a_tight_prior_is_a_finding_only_if_it_conflicts():
    def with_prior_at(mean):
        return findings(SUITED, Regression("y ~ x + z", priors={"x": dist.Normal(mean, 0.05)}))

    assert with_prior_at(1.0) == []
    (finding,) = with_prior_at(1.6)
    assert finding.startswith("The prior on w[x] conflicts")
    assert "above where the data would put it" in finding


def test_a_long_table_is_sampled_but_a_wild_row_anywhere_is_found(monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_ROWS", 100)
    fit = fitted(LINE, SUITED, chains=2)
    rows = read(fit).rows
    assert rows.data is not None
    missed = np.setdiff1d(np.arange(len(FRAME)), rows.chosen)[0]
    frame = SUITED.assign(y=SUITED["y"] + 12 * (SUITED.index == missed))
    critique = wb.critique(fitted(LINE, frame, chains=2))
    assert critique.findings[0].startswith(f"Row {missed} ")
    assert "a random 100 of 250 rows" in critique.notes[0]


@pytest.mark.slow
def test_what_is_significant_but_small_is_left_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 1))
    y = rng.normal(x[:, 0] + 0.05 * x[:, 0] ** 2)  # 0.07 sd, which is 7 standard errors
    critique = wb.critique(wb.fit(LinearRegression(), {"X": x, "y": y}, chains=2))
    assert critique.status == "clear"
    assert (
        critique.table.set_index("about").loc["X[:, 0]", "result"].iloc[0] == "too small to matter"
    )


# The statistics, against independent answers


@pytest.mark.parametrize("direction", ["fitted", "new", "shrunk"])
def test_a_score_is_no_more_than_standard_normal_whatever_the_fit_absorbs(direction):
    rng, rows, trials = np.random.default_rng(0), 60, 300
    x, levels, ones = rng.normal(size=rows), np.arange(rows) % 20, np.ones(rows)
    design = np.column_stack([30 * x, 30 * ones, 0.5 * np.eye(20)[levels]])  # weights are N(0, 1)
    covariance = np.linalg.inv(np.eye(22) + design.T @ design)
    basis = {
        "fitted": orthonormal(x[:, None], ones),
        "new": orthonormal(cosines(x, 4), ones),
        "shrunk": by_level(levels, ones),
    }[direction]
    found = []
    for y in rng.normal(rng.normal(size=(trials, 22)) @ design.T):
        draws = rng.multivariate_normal(
            covariance @ design.T @ y, covariance, 200, method="cholesky"
        )
        found.append(score(y - draws @ design.T, ones, basis).statistic)
    beyond = np.sum(np.array(found) > stats.norm.isf(0.05))
    assert stats.binom.sf(beyond - 1, trials, 0.05) > 1e-3
    assert direction == "fitted" or abs(np.mean(found)) < 0.5  # nor is it much less


def test_moments_of_an_interval_are_those_of_a_truncated_normal():
    lower, upper = np.array([0, 0.2, 0.9, 0.5]), np.array([0.3, 0.6, 1, 0.5 + 1e-9])
    truncated = stats.truncnorm(stats.norm.ppf(lower[:3]), stats.norm.ppf(upper[:3]))
    expected = [[*truncated.moment(order), 0] for order in (1, 2)]
    np.testing.assert_allclose(moments_between(lower, upper), expected, atol=1e-7)


def test_counts_have_scipys_steps_and_arvizs_leave_one_out_values():
    fit = fitted(COUNTS, MISFITS["a curve in counts"].table(0), chains=2)
    reading = read(fit)
    (outcome,), y = reading.outcomes, fit.data["y"]
    w, level = (fit.draws[name].reshape(-1, 1)[reading.draws] for name in ("w", "intercept"))
    poisson = stats.poisson(np.exp(level + w * fit.data["X"][:, 0]))
    found = [outcome.lower, outcome.upper, outcome.zero]
    np.testing.assert_allclose(found, [poisson.cdf(k) for k in (y - 1, y, 0 * y)], atol=1e-12)
    weights = np.exp(arviz_stats.base.array_stats.psislw(poisson.logpmf(y).T, axis=-1)[0]).T
    # Level weights go unsmoothed, which changes a sum by far less than its Monte Carlo error.
    error = poisson.cdf(y).std(axis=0) / np.sqrt(len(weights))
    assert np.all(abs(leave_one_out(outcome)[1] - np.sum(weights * poisson.cdf(y), axis=0)) < error)


@in_float64
def test_the_families_of_large_counts_have_scipys_distribution_functions():
    k = np.array([0.0, 150, 400, 900])
    binomial = likelihoods.Binomial(jnp.log(0.25), 900).cdf(k)
    np.testing.assert_allclose(binomial, stats.binom.cdf(k, 900, 0.2), atol=1e-10)
    negative = likelihoods.NegativeBinomial(jnp.log(300.0), 2.0).cdf(k)
    np.testing.assert_allclose(negative, stats.nbinom.cdf(k, 2, 2 / 302), atol=1e-10)


def test_a_pull_is_the_derivative_of_a_mean_by_the_power():
    def mean_at(power):
        def density(w):
            return stats.norm.pdf(w) ** power * stats.norm.pdf(w, 4, 0.5)

        return integrate.quad(lambda w: w * density(w), 0, 7)[0] / integrate.quad(density, 0, 7)[0]

    posterior = stats.norm(3.2, 0.2**0.5)
    draws = posterior.ppf((np.arange(20_000) + 0.5) / 20_000)
    expected = (mean_at(1.001) - mean_at(0.999)) / 0.002 / posterior.std()
    assert pull(draws[:, None], stats.norm.logpdf(draws)) == pytest.approx(expected, rel=1e-3)


# Users' functions


def awkward(x, y, seen, censored):
    slope = numpyro.sample("slope", dist.Normal(0, 5))
    numpyro.factor("positive", -jnp.exp(-5 * slope))
    family = dist.RightCensoredDistribution(dist.Normal(slope * x, 1.0), censored).mask(seen)
    numpyro.sample("log_y", family, obs=jnp.log(y))


def test_a_function_may_mask_censor_and_transform_its_outcome():
    x, seen = FRAME["x"].to_numpy(), np.arange(len(FRAME)) % 5 > 0

    def critique(log_y, **options):
        y = np.exp(np.where(seen, np.minimum(log_y, 1.0), -50))
        data = {"x": x, "y": y, "seen": seen, "censored": log_y > 1}
        return wb.critique(wb.fit(awkward, data, chains=2), **options)

    assert "prior_factors=['positive']" in critique(x + NOISE).remarks[0]
    suited = critique(x + NOISE, prior_factors="positive")
    assert (suited.findings, suited.remarks) == ([], [])
    curved = critique(x + x**2 - 1.3 + NOISE, prior_factors="positive")
    assert "curve along x" in curved.findings[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["GaussianProcess", "MultiOutputRegression", "LogisticRegression-softmax"],
)
def test_other_kinds_of_site_are_examined(name):
    saved = wb.load(Path(__file__).parent / "saved" / f"{name}.nc")
    critique = wb.critique(wb.fit(saved.model, saved.data, chains=2))
    assert (critique.findings, critique.remarks) == ([], [])
    assert critique.table.set_index("check").loc[["sway"], "statistic"].notna().all()


@pytest.mark.slow
def test_too_few_clusters_and_flipped_labels_are_found():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.choice([-9, -3, 3, 9], 250))[:, None]
    mixture = wb.fit(wb.models.GaussianMixture(weights=2), {"X": X}, chains=2)
    assert "more components" in wb.critique(mixture).findings[0]
    flipped = MISFITS["flipped labels"]
    assert "miscalibrated" in findings(flipped.table(0, 1000), flipped.wrong)[0]


def test_bad_input_is_refused_and_broken_draws_are_not_examined():
    fit = fitted(LINE, SUITED, chains=2)
    with pytest.raises(TypeError, match="takes a Fit"):
        wb.critique(fit.idata)
    with pytest.raises(TypeError, match="others must be"):
        wb.critique(fit, "site")
    with pytest.raises(ValueError, match="has 10 rows, but the fit's data has 250"):
        wb.critique(fit, FRAME[:10])
    broken = replace(fit, idata=fit.idata.copy(deep=True))
    broken.idata["posterior"]["noise_sd"].values[0, 0] = np.nan
    assert "No check applies" in wb.critique(broken).headline
    assert "The critique failed. TypeError" in unasked(replace(fit, data={})).remarks[0]


# Where it is shown


def test_the_commands_show_it_and_only_critique_exits_by_it(tmp_path, capsys):
    saved, table = str(tmp_path / "fit.nc"), str(tmp_path / "table.csv")
    MISFITS["a line through a parabola"].table(0).to_csv(table, index=False)
    fit = ["fit", "regression", table, "--formula", "y ~ x + z", "--out", saved]
    assert main(fit) == 0
    printed = capsys.readouterr().out
    assert printed.index("PASS") < printed.index("DOUBTFUL") < printed.index("try s(x).")
    assert main([*fit, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["verdict"]["status"], record["critique"]["status"]) == ("pass", "doubtful")
    assert main(["critique", saved, "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == record["critique"]
    assert main(["critique", saved, "--json", "--file", table, "--also", "site"]) == 1
    assert "site" in [check["about"] for check in json.loads(capsys.readouterr().out)["checks"]]


def test_each_kind_of_finding_has_a_plot_that_keeps_names_as_text():
    kinds = set()
    for misfit in (each for each in MISFITS.values() if each.wrong in (LINE, COUNTS)):
        frame = misfit.table(0)
        fit = fitted(misfit.wrong, frame, chains=2)
        critique = wb.critique(fit, {"<b>$site^$": frame["site"]} if misfit.others else None)
        if (kind := critique.found[0].probe.check) not in kinds:
            kinds.add(kind)
            assert wb.plots.plot_finding(fit, 0, critique)._repr_png_()
            assert "<b>$" not in critique._repr_html_()
    assert kinds >= {"trend", "groups", "interaction", "spread", "sway", "calibration", "zeros"}


def test_the_prior_groups_suit_arviz():
    fit = replace(penguins_fit(), idata=penguins_fit().idata.copy())
    idata = fit.add_prior(draws=2000)
    assert idata["prior"]["w"].dims == idata["posterior"]["w"].dims
    assert idata["prior_predictive"]["y"].shape == (1, 2000, 342)
    noise = stats.halfnorm(scale=float(fit.model.noise_sd.scale))
    assert stats.kstest(idata["prior"]["noise_sd"][0], noise.cdf).pvalue > 1e-4
    found = fit.add_log_prior()["log_prior"]["noise_sd"]
    np.testing.assert_allclose(found, noise.logpdf(fit.draws["noise_sd"]))
    weak = arviz_stats.psense_summary(fit.add_log_likelihood(), var_names=["w"])
    assert (weak["prior"] < 0.05).all()


@pytest.mark.slow
def test_arviz_agrees_about_a_prior_that_conflicts():
    fit = wb.fit(LinearRegression(prior_sd=1.0), wb.table(PENGUINS, y="body_mass_g", x=INPUTS))
    (finding,) = wb.critique(fit).findings
    fit.add_log_prior()
    summary = arviz_stats.psense_summary(fit.add_log_likelihood(), var_names=["w"])
    assert summary["prior"].idxmax() in finding
    assert wb.plots.plot_finding(fit).axes[0].get_xlabel() == "w[flipper_length_mm]"


@pytest.mark.slow
def test_a_formula_with_groups_has_a_plot_of_predictions():
    misfit = MISFITS["slopes that differ by site"]
    frame = misfit.table(0)
    (points,) = wb.plots.plot_predictions(fitted(misfit.wrong, frame, chains=2)).axes[0].lines
    assert set(points.get_ydata()) < set(frame["y"])
    assert stats.spearmanr(*points.get_data()).statistic > 0.5
