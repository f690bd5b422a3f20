"""Leave-one-out agrees with ArviZ and with the exact terms, and unlike fits are refused."""

import copy
import tracemalloc

import arviz_stats
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.penguins import INPUTS, PENGUINS, penguins_fit
from workbench.api import loo
from workbench.data import read_frame
from workbench.models import LinearRegression


def fit_frame(frame, y="body_mass_g", x=INPUTS):
    return wb.fit(LinearRegression(), wb.table(frame, y=y, x=x))


def assert_near_exact(fit):
    """To first order, a term's Monte Carlo variance is that of its log density over the ESS, and
    those variances sum to p. Rows share the draws, so the total's is at most p ** 2 / ESS or so."""
    terms, exact = loo.leave_one_out(fit), fit.model.exact(**fit.data).leave_one_out()
    ess = fit.summary()["ess_bulk"].min()
    variances = terms.fitted - terms.elpd
    assert np.all(np.abs(terms.elpd - exact) < 6 * np.sqrt(variances / ess))
    assert abs(terms.elpd.sum() - exact.sum()) < 4 * variances.sum() / np.sqrt(ess)
    return terms


def test_the_table_is_arvizs():
    fits = {"bill": fit_frame(PENGUINS, x=["bill_depth_mm", "island"]), "flipper": penguins_fit()}
    table = wb.compare(fits)
    trees = {name: copy.deepcopy(fit).add_log_likelihood() for name, fit in fits.items()}
    theirs = arviz_stats.compare(trees, round_to="none")
    assert list(table.index) == ["flipper", "bill"]
    for column in ("rank", "elpd", "se", "p", "elpd_diff", "dse"):
        np.testing.assert_allclose(table[column], theirs[column].astype(float), rtol=1e-9)
    assert not table["warning"].any()
    exact = penguins_fit().model.exact(**penguins_fit().data)
    assert table["exact_elpd"]["flipper"] == pytest.approx(exact.leave_one_out().sum())
    assert table["log_evidence"]["flipper"] == pytest.approx(exact.log_evidence)


def test_psis_agrees_with_the_exact_terms():
    fit = wb.fit(LinearRegression(), wb.table(PENGUINS, y="body_mass_g", x=INPUTS), draws=10_000)
    assert len(assert_near_exact(fit).elpd) == 342


def test_an_influential_row_gets_a_pareto_warning():
    frame = read_frame(PENGUINS)
    frame.loc[0, "flipper_length_mm"] = 1810
    with pytest.warns(UserWarning, match="Pareto k is above 0.7 for 1 of 342"):
        table = wb.compare({"slip": fit_frame(frame)})
    assert table["warning"].item()


def test_a_long_table_is_done_in_blocks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 1))
    y = X[:, 0] + rng.normal(size=len(X))
    X[[3, -1], 0], y[[3, -1]] = (15, -15), (20, -10)
    fit = wb.fit(LinearRegression(), {"X": X, "y": y})
    tracemalloc.start()
    loo.leave_one_out(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(y) * 4000 * 8 / 3
    smoothed = np.isfinite(assert_near_exact(fit).pareto_k)
    assert smoothed[[3, -1]].all()
    assert smoothed.sum() < 200


def test_fits_of_different_targets_or_rows_are_refused():
    frame, fit = read_frame(PENGUINS), penguins_fit()
    others = {
        "different targets, 'body_mass_g' and 'bill_depth_mm'": fit_frame(frame, "bill_depth_mm"),
        "observation 0 is 3750 in one and 3.75": fit_frame(
            frame.assign(body_mass_g=frame["body_mass_g"] / 1000)
        ),
        "different targets or rows": fit_frame(frame.dropna()[::-1]),
        "different rows, 342 and 341": fit_frame(frame[1:]),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            wb.compare({"one": fit, "other": other})


def test_equal_targets_do_not_hide_different_rows():
    frame = read_frame(PENGUINS).dropna().reset_index(drop=True)
    frame.loc[1, "body_mass_g"] = frame["body_mass_g"][0]
    lengths = frame["flipper_length_mm"]
    fits = {
        row: fit_frame(frame.assign(flipper_length_mm=lengths.mask(frame.index == row)))
        for row in (0, 1)
    }
    with pytest.raises(ValueError, match="left out different rows"):
        wb.compare(fits)


def test_a_probability_is_not_compared_with_a_density():
    def coin(y):
        numpyro.sample("y", dist.Bernoulli(numpyro.sample("p", dist.Beta(1, 1))), obs=y)

    y = np.arange(30) % 3 // 2
    counted = wb.fit(coin, {"y": y})
    exact = 10 * np.log(10 / 31) + 20 * np.log(20 / 31)
    assert wb.compare({"coin": counted})["elpd"].item() == pytest.approx(exact, abs=4 / 1000**0.5)
    line = wb.fit(LinearRegression(), {"X": np.arange(30.0), "y": y})
    with pytest.raises(ValueError, match="a probability, and the other a density"):
        wb.compare({"coin": counted, "line": line})
