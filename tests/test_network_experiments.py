import numpy as np
import pandas as pd
import pytest

from workbench.analyses.helpers.splits import finding, read_table, split_rows
from workbench.analyses.runner.catalogue import catalogue
from workbench.analyses.runner.conduct import run_script
from workbench.analyses.runner.study import Study


def study_of(tmp_path, target):
    rows = np.arange(len(target))
    frame = pd.DataFrame({"size": rows**2, "kind": np.where(rows % 2, "a", "b"), "last": target})
    frame.to_csv(tmp_path / "own.csv", index=False)
    return Study(tmp_path, tmp_path / "own.csv")


def test_the_last_column_of_a_users_file_is_the_target(tmp_path):
    study = study_of(tmp_path, np.arange(50) / 4)
    X, y = read_table(study, study.file)
    np.testing.assert_array_equal(X[:, 0], np.arange(50) ** 2)
    np.testing.assert_array_equal(y, np.arange(50) / 4)
    assert X.shape == (50, 2)


@pytest.mark.parametrize(
    ("analysis", "target", "message"),
    [
        ("digits", np.arange(50) / 4, "use a regression"),
        ("digits", np.arange(10) % 2, "at least 40 rows"),
        ("early-stopping", ["yes", "no"] * 25, "real numbers"),
        ("early-stopping", np.ones(50), "same value"),
    ],
)
def test_an_unsuitable_file_is_refused(tmp_path, analysis, target, message):
    with pytest.raises(ValueError, match=message):
        run_script(catalogue()[analysis].script, study_of(tmp_path, target))


@pytest.mark.parametrize(("rows", "sizes"), [(41, (20, 21)), (9000, (200, 2000))])
def test_a_split_is_disjoint_and_bounded(rows, sizes):
    train, held_out = split_rows(np.random.default_rng(0), rows, 200)
    assert (len(train), len(held_out)) == sizes
    assert not set(train) & set(held_out)


def test_a_finding_can_fail_only_on_the_usual_data(tmp_path):
    usual, own = Study(tmp_path), Study(tmp_path, tmp_path / "own.csv")
    for study in (usual, own):
        finding(study, "It overfits.", False)
    assert (usual.as_expected, own.as_expected) == (False, True)
