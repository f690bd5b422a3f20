"""The models that take a table: defaults free of units, and the command line."""

import dataclasses
import io
import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.cli import main
from workbench.cli.models import CLASSES

OF_COLUMNS = [name for name in CLASSES if name != "regression"]  # a formula has its own tests
TABLE_MODELS = [getattr(wb.models, CLASSES[name]) for name in OF_COLUMNS]
OF_A_TARGET = [kind for kind in TABLE_MODELS if "y" in kind.by_row]
OF_A_NUMBER = ["LinearRegression", "RBFRegression", "GaussianProcess", "MixturePriorRegression"]


@pytest.mark.parametrize("name", [*OF_A_NUMBER, "MultiOutputRegression"])
def test_exact_and_sampled_predictions_agree_on_the_uncertainty_of_the_mean(name):
    fit = wb.fit(*getattr(wb.models, name).example())
    rows = fit.data["X"][:4]
    sampled, exact = fit.predict({"X": rows}), fit.model.exact(**fit.data).predict(rows)
    resolved = wb.verify(fit).resolution.variance_percent / 100
    np.testing.assert_allclose(sampled.mean_sd**2, exact.mean_sd**2, rtol=resolved)


def prediction_and_error(fit, X):
    """The predictive mean or probability, and its Monte Carlo error from batches of draws."""

    def predicted(**chosen):
        new = dataclasses.replace(fit, idata=fit.idata.isel(chosen)).predict({"X": X})
        return new.mean if fit.classes is None else new.probabilities[:, 0]

    starts = range(0, 1000, 200)
    batches = [predicted(chain=[c], draw=slice(s, s + 200)) for c in range(4) for s in starts]
    return np.mean(batches, axis=0), np.std(batches, axis=0, ddof=1) / np.sqrt(len(batches))


@pytest.mark.parametrize(
    "kind", [*OF_A_TARGET, wb.models.MultiOutputRegression], ids=lambda kind: kind.__name__
)
@pytest.mark.slow
def test_default_predictions_do_not_depend_on_a_columns_units_or_origin(kind):
    data = kind.example()[1]
    X = np.reshape(data["X"], (len(data["y"]), -1))
    first = np.arange(X.shape[1]) == 0
    found = []
    for moved in (X, X * np.where(first, 1e6, 1), X + 1e9 * first):
        fit = wb.fit(kind(), {"X": moved, "y": data["y"]})
        found.append(prediction_and_error(fit, moved[:8]))
    (mean, error), *others = found
    for other, other_error in others:
        # Student's t on 19 or more degrees of freedom passes 6 less than once in 100,000. Adding
        # 1e9 also rounds a column to about 1e-7.
        assert np.all(np.abs(other - mean) <= 6 * np.hypot(error, other_error) + 1e-5)


@pytest.mark.parametrize("name", OF_COLUMNS)
def test_the_command_line_fits_and_predicts_with_default_settings(name, tmp_path, capsys):
    data = getattr(wb.models, CLASSES[name]).example()[1]
    frame = pd.DataFrame(data["X"]).add_prefix("x").assign(**{k: data[k] for k in "y" if k in data})
    table, saved = str(tmp_path / "data.csv"), str(tmp_path / "fit.nc")
    frame.to_csv(table, index=False)
    target = ["--y", "y"] if "y" in data else []
    # Default settings need not suit an example that was made for other ones.
    assert main(["fit", name, table, *target, "--out", saved, "--json"]) in (0, 1)
    assert json.loads(capsys.readouterr().out)["rows"] == len(frame)
    frame[:2].assign(x0=[None, frame["x0"][1]], note="new").to_csv(table, index=False)
    assert main(["predict", saved, table]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predicted.isna().mean(axis=1).tolist() == [1, 0]
