"""`fit.effect`, `fit.contrast` and `plot_effect`, on models that have no formula."""

import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import workbench as wb
from tests.penguins import PENGUINS, penguins_fit
from workbench import models
from workbench.api.prediction import averages
from workbench.data.encoding import Input


def test_a_lines_contrast_is_its_weight():
    fit = penguins_fit()
    w = fit.draws["w"].reshape(-1, 3)
    slope = fit.contrast("flipper_length_mm", 210, 200)
    np.testing.assert_allclose(slope[["mean", "sd"]], [10 * w[:, 0].mean(), 10 * w[:, 0].std()])
    table = fit.effect("species")
    assert table["species"].tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    np.testing.assert_allclose(table["mean"][1:] - table["mean"][0], w[:, 1:].mean(axis=0))


def test_the_plot_draws_the_table():
    table = penguins_fit().effect("flipper_length_mm", "species")
    (axis,) = wb.plots.plot_effect(penguins_fit(), "flipper_length_mm", "species").axes
    np.testing.assert_allclose(np.hstack([line.get_ydata() for line in axis.lines]), table["mean"])
    assert [line.get_label().strip() for line in axis.lines] == ["Adelie", "Chinstrap", "Gentoo"]


@pytest.mark.slow
def test_a_classifiers_effect_is_a_probability_of_each_class():
    frame = pd.read_csv(PENGUINS)[["species", "bill_length_mm", "body_mass_g"]].dropna()
    fit = wb.fit(models.LogisticRegression(), wb.table(frame, "species"), draws=100)
    table = fit.effect("bill_length_mm", values=[40, 50])
    expected = [fit.predict(frame.assign(bill_length_mm=x)).probabilities.mean(0) for x in (40, 50)]
    assert table["species"].tolist() == [*fit.classes, *fit.classes]
    np.testing.assert_allclose(table["mean"], np.ravel(expected))
    gap = fit.contrast("bill_length_mm", 50, 40, label="Gentoo")["mean"]
    np.testing.assert_allclose(gap, expected[1][2] - expected[0][2])
    with pytest.raises(ValueError, match="Pass label="):
        fit.contrast("bill_length_mm", 50, 40)


def test_a_gaussian_processs_contrast_keeps_the_covariance_between_rows():
    X = np.random.default_rng(0).uniform(-2, 2, (20, 2))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.sin(X).sum(axis=1)})
    model = models.GaussianProcess(models.SquaredExponential(1.0, 1.0), noise_sd=0.3, mean=0.0)
    found = wb.fit(model, wb.table(frame, "y")).contrast("a", 1, 0.5)
    theirs = GaussianProcessRegressor(kernels.RBF(), alpha=0.09, optimizer=None).fit(X, frame["y"])
    rows = np.c_[np.repeat([1, 0.5], 20), np.tile(X[:, 1], 2)]
    mean, covariance = theirs.predict(rows, return_cov=True)
    weights = np.repeat([1, -1], 20) / 20
    sd = np.sqrt(weights @ covariance @ weights)
    error = sd / np.sqrt(averages.GAUSSIAN_DRAWS * averages.NOISES)
    np.testing.assert_allclose(found[["mean", "sd"]], [weights @ mean, sd], rtol=0, atol=4 * error)


def test_dates_times_and_truths_are_shown_as_such():
    kinds = {"date": pd.Timestamp("1970-01-02"), "time": pd.Timedelta(days=1), "boolean": True}
    for kind, expected in kinds.items():
        assert pd.Series(Input("x", kind).shown(pd.Series([1.0])))[0] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effect("specie"), "no input 'specie'. Did you mean 'species'"),
        (lambda fit: fit.effect("species", by="species"), "set only once"),
        (lambda fit: fit.effect("species", label="x"), "The outcome is a number"),
        (lambda fit: fit.contrast("species", "Emperor", "Gentoo"), "'Emperor'.*has not seen"),
        (lambda fit: fit.contrast("flipper_length_mm", None, 200), "missing value"),
        (lambda fit: fit.effect("flipper_length_mm", values=np.arange(2e6)), "the limit is"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(penguins_fit())
