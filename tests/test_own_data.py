"""From a table to predictions: the mistakes that other libraries let through."""

import gc

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from statsmodels.datasets import longley

import workbench as wb
from tests.penguins import INPUTS, PENGUINS, penguins_fit
from tests.support import counting_compilations
from workbench.data import read_frame
from workbench.models import LinearRegression, LogisticRegression

NEW = pd.DataFrame(
    {"flipper_length_mm": [190, 215, 200], "species": ["Adelie", "Gentoo", "Chinstrap"]}
)


def fit_line(frame, **settings):
    return wb.fit(LinearRegression(**settings), wb.table(frame, y="body_mass_g", x=INPUTS))


def test_coefficients_carry_names_and_the_users_units():
    fit, frame = penguins_fit(), read_frame(PENGUINS).dropna()
    design = pd.get_dummies(frame[INPUTS], prefix_sep="=", drop_first=True).astype(float)
    least_squares = np.linalg.lstsq(design.assign(one=1), frame["body_mass_g"])[0]
    summary = fit.summary().loc[[*(f"w[{name}]" for name in design), "intercept"]]
    assert np.all(np.abs(summary["mean"] - least_squares) < 5 * summary["mcse_mean"])
    assert "Left out 2 of 344 rows" in repr(fit)


def test_a_row_is_predicted_the_same_in_any_company_and_any_form():
    fit = penguins_fit()
    expected = fit.predict(NEW)
    far = pd.DataFrame({"flipper_length_mm": [1e6], "species": ["Adelie"]})
    row = NEW.iloc[1]
    forms = (
        NEW[1:2],
        row,
        row.to_dict(),
        {"SPECIES ": ["gentoo"], "Flipper Length mm": ["215"]},
        NEW.iloc[[1, 0], ::-1],
        NEW[1:].assign(body_mass_g="not known"),
        pd.concat([NEW[1:2], far]),
        {"X": [[215, 0, 1]]},
    )
    for form in forms:
        found = fit.predict(form)
        assert (found.mean[0], found.sd[0]) == pytest.approx((expected.mean[1], expected.sd[1]))
    assert fit.predict(pd.concat([NEW, far])).extrapolated.tolist() == [False] * 3 + [True]


def test_as_many_new_rows_as_training_rows_get_new_predictions():
    fit, frame = penguins_fit(), read_frame(PENGUINS).dropna()
    longer = frame.assign(flipper_length_mm=frame["flipper_length_mm"] + 1)
    change = fit.predict(longer).mean - fit.predict(frame).mean
    np.testing.assert_allclose(change, fit.draws["w"][..., 0].mean())


def test_the_default_interval_is_of_a_new_observation():
    new = penguins_fit().predict(NEW)
    noise = penguins_fit().draws["noise_sd"].mean()
    assert np.all(np.diff(new.interval(), axis=0) > 2 * 1.64 * noise)
    assert np.all(np.diff(new.interval(of="mean"), axis=0) < noise)


def test_a_row_with_a_missing_input_keeps_its_place():
    fit = penguins_fit()
    whole, gappy = fit.predict(NEW), fit.predict(NEW.assign(species=["Adelie", None, "Chinstrap"]))
    expected = np.array([whole.mean, whole.sd, *whole.interval()]) * [1, np.nan, 1]
    np.testing.assert_allclose([gappy.mean, gappy.sd, *gappy.interval()], expected)
    nothing = fit.predict({"flipper_length_mm": None, "species": "Adelie"})
    assert np.isnan([nothing.mean, *nothing.interval()]).tolist() == [[True]] * 3


def test_an_unseen_level_or_an_absent_column_is_named():
    with pytest.raises(ValueError, match=r"'species' has 'Emperor' in row 2.*Adelie, Chinstrap"):
        penguins_fit().predict(NEW.replace("Chinstrap", "Emperor"))
    with pytest.raises(ValueError, match="encoded differently"):
        penguins_fit().predict(wb.table(NEW.replace("Adelie", "African")))
    with pytest.raises(ValueError, match="no column 'species'"):
        penguins_fit().predict(NEW.drop(columns="species"))


def test_without_an_intercept_every_level_has_a_weight():
    frame = read_frame(PENGUINS)
    fit = wb.fit(LinearRegression(intercept=False), wb.table(frame, y="body_mass_g", x="species"))
    means = frame.groupby("species")["body_mass_g"].mean()
    new = fit.predict({"species": means.index})
    assert np.all(np.abs(new.mean - means) < 5 * new.mean_sd / np.sqrt(1000))


def test_any_two_labels_give_the_same_fit_which_says_which_is_which():
    frame = read_frame(PENGUINS, missing="NA").dropna()
    male, found = (frame["sex"] == "male").to_numpy(int), []
    for labels in ([0, 1], [1, 2], [-1, 1], ["No", "Yes"], [False, True]):
        labelled = frame.assign(sex=np.array(labels)[male].astype(str))
        fit = wb.fit(LogisticRegression(), wb.table(labelled, y="sex", x="bill_depth_mm"))
        assert f"Classes, in order: {labels[0]}, {labels[1]}." in repr(fit)
        new = fit.predict({"bill_depth_mm": [13, None, 21]})
        assert new.predicted.tolist() == [labels[0], None, labels[1]]
        found.append(new.probabilities)
    np.testing.assert_array_equal(found, [found[0]] * 5)
    assert np.isnan(found[0][1]).all()


def test_the_shown_prior_belongs_to_the_intercept_of_its_name():
    fit = wb.fit(LinearRegression(), wb.table(PENGUINS, y="body_mass_g", x=["year", "species"]))
    assert "Centred(at=[2008, 0.1988, 0.3596], prior=Normal(loc=4202, scale=2002))" in repr(fit)
    at = fit.predict({"X": [fit.model.intercept.at, np.zeros(3)]}).mean
    assert at == pytest.approx([fit.draws[n].mean() for n in ("centred_intercept", "intercept")])


def test_a_target_times_1000_gives_intervals_times_1000():
    frame = read_frame(PENGUINS)
    scaled = fit_line(frame.assign(body_mass_g=frame["body_mass_g"] * 1000)).predict(NEW)
    new = penguins_fit().predict(NEW)
    error = np.hypot(new.mean_sd, 1.645 * penguins_fit().draws["noise_sd"].std()) / np.sqrt(1000)
    assert np.all(np.abs(np.array(scaled.interval()) / 1000 - new.interval()) < 5 * error)


def test_the_same_seed_gives_the_same_draws_and_predictions():
    fit, again = penguins_fit(), fit_line(PENGUINS)
    assert fit.idata["posterior"].equals(again.idata["posterior"])
    np.testing.assert_array_equal(fit.predict(NEW).interval(), again.predict(NEW).interval())


@pytest.mark.parametrize("name", ["penguins", "diabetes"])
def test_90_percent_intervals_cover_about_90_percent_of_held_out_rows(name):
    if name == "penguins":
        frame, y = read_frame(PENGUINS).dropna()[[*INPUTS, "body_mass_g"]], "body_mass_g"
    else:
        frame, y = load_diabetes(as_frame=True, scaled=False).frame, "target"
    # The split is random, since the penguins alternate between the sexes.
    folds, covered = np.random.default_rng(0).permutation(len(frame)) % 2, []
    for fold in (0, 1):
        fit = wb.fit(LinearRegression(), wb.table(frame[folds != fold], y=y))
        held_out = frame[folds == fold]
        covered += held_out[y].between(*fit.predict(held_out).interval(0.9)).tolist()
    print(f"{name}: {np.mean(covered):.1%} of {len(covered)}")
    assert abs(np.mean(covered) - 0.9) < 3 * np.sqrt(0.9 * 0.1 / len(covered))


def test_longley_gives_nists_certified_coefficients_to_8_digits():
    certified = {
        "GNPDEFL": 15.0618722713733,
        "GNP": -0.358191792925910e-01,
        "UNEMP": -2.02022980381683,
        "ARMED": -1.03322686717359,
        "POP": -0.511041056535807e-01,
        "YEAR": 1829.15146461355,
    }
    data = wb.table(longley.load_pandas().data, y="TOTEMP", x=list(certified))
    mean = LinearRegression(prior_sd=1e12, noise_sd=305.0).exact(**data).mean
    np.testing.assert_allclose(mean["w"], list(certified.values()), rtol=1e-8)
    np.testing.assert_allclose(mean["intercept"], -3482258.63459582, rtol=1e-8)


def test_200_fits_compile_nothing_keep_nothing_and_use_their_own_data():
    X, y = penguins_fit().data.values()

    def fits(count):
        for shift in 1000.0 * np.arange(count):
            fit = wb.fit(LinearRegression(), {"X": X, "y": y + shift})
            assert abs(fit.draws["centred_intercept"].mean() - y.mean() - shift) < 10
        gc.collect()
        return len(gc.get_objects()), sum(array.nbytes for array in jax.live_arrays())

    objects, device_bytes = fits(20)
    with counting_compilations() as compiled:
        later = fits(200)
    assert not compiled
    assert later[0] - objects < 200
    assert later[1] <= device_bytes


def test_row_labels_reach_neither_the_report_nor_the_saved_file(tmp_path):
    frame = read_frame(PENGUINS).rename(index="ann{}@example.org".format)
    fit = fit_line(frame)
    assert fit.dropped.tolist() == [3, 271]
    assert "positions 3, 271" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    fit.report(tmp_path / "report.html")
    assert not any(b"example.org" in path.read_bytes() for path in tmp_path.iterdir())
