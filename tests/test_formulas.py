"""From a formula and a table to arrays and priors. Nothing here is sampled."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import patsy
import pytest
from scipy.interpolate import CubicSpline

import workbench as wb
from tests.support import counting_compilations
from workbench.api.arguments import prepare, read
from workbench.models import Regression
from workbench.models.formula import bases, design

ROWS = 60
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=ROWS),
        "x": RNG.normal(size=ROWS),
        "z": RNG.uniform(1, 5, ROWS),
        "a": np.resize(["u", "v", "w"], ROWS),
        "b": np.repeat(["no", "yes"], ROWS // 2),
        "id": np.resize([101, 7, 30, 4, 55], ROWS),
        "k": np.resize([0, 3, 1, 2], ROWS),
        "n": 3,
    }
)


def prepared(formula, family="normal", frame=FRAME, **settings):
    return prepare(Regression(formula, family, **settings), frame)


@pytest.mark.parametrize(
    "terms",
    [
        *("x * a", "a * b * x", "0 + a", "a:b", "x:a", "a / x", "a + b - 1", "C(k) + x:z"),
        *("(x + z + a)**2", "a * b - a:b", "log(z) * sqrt(z) + I(-x**2 + 1e-1) + exp(x)"),
    ],
)
def test_the_columns_are_patsys(terms):
    model, data, _ = prepared(f"y ~ {terms}")
    functions = patsy.EvalEnvironment([{"log": np.log, "sqrt": np.sqrt, "exp": np.exp}])
    expected = np.asarray(patsy.dmatrix(terms, FRAME, functions))
    found = np.column_stack([data["X"], np.ones((ROWS, int(model.design.intercept)))])
    np.testing.assert_allclose(sorted(found.T.tolist()), sorted(expected.T.tolist()))


def test_columns_and_groups_are_named():
    frame = FRAME.rename(columns={"z": "dose (mg)"})
    formula = "y ~ `dose (mg)` * C(a, 'v') + poly(x, 2) + (x || b/id)"
    model, data, _ = prepared(formula, frame=frame)
    assert model.design.columns == [
        *("dose (mg)", "a=u", "a=w", "poly(x, 2)[1]", "poly(x, 2)[2]"),
        *("dose (mg):a=u", "dose (mg):a=w"),
    ]
    assert model.baseline_levels == ["a=v"]
    assert model.design.groups["b:id"][:3] == ("no:4", "no:7", "no:30")
    assert data["group"].shape == (ROWS, 2)
    assert not any(grouping.correlated for grouping in model.design.groupings)


def test_new_rows_get_the_bases_and_levels_that_were_learnt():
    model, data, _ = prepared("y ~ poly(x, 3) + s(z) + offset(log(z)) + (x | id)")
    again = model.design_rows(FRAME[7:9])
    for name, values in again.items():
        np.testing.assert_allclose(values, data[name][7:9], atol=1e-12)
    np.testing.assert_allclose(data["X"][:, :3].T @ data["X"][:, :3], np.eye(3), atol=1e-12)


def test_a_smooths_prior_is_its_curvature_penalty():
    learnt = prepared("y ~ s(z, k=8)").model.design.bases["s(z, k=8)"]
    spline = CubicSpline(learnt[:, 0], learnt[:, 1:], bc_type="natural")
    grid = np.linspace(learnt[0, 0], learnt[-1, 0], 20_001)
    np.testing.assert_allclose(bases.smooth_columns(learnt, grid), spline(grid), atol=1e-9)
    penalty = spline(grid, 2).T @ spline(grid, 2)
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(6), atol=1e-3)


def test_only_the_named_columns_drop_a_row():
    frame = FRAME.assign(z=np.nan, x=FRAME["x"].mask(FRAME.index == 3))
    assert len(prepared("y ~ x + (1 | id)", frame=frame).data["y"]) == ROWS - 1


def test_a_prior_goes_to_each_column_of_its_term_and_prints_by_name():
    priors = {"a": dist.Normal(1, 2), "a=w": 0.5, "id_sd": dist.Exponential(3)}
    model = prepared("y ~ x + a + (1 | id)", priors=priors).model
    lines = [line.strip() for line in model.printed_lines]
    assert {"a=v ~ Normal(loc=1, scale=2)", "a=w = 0.5", "id_sd ~ Exponential(rate=3)"} < set(lines)


def test_default_priors_follow_the_units():
    formula = "y ~ x + z + s(z) + (x | id)"
    before = prepared(formula).model.priors
    frame = FRAME.assign(y=1e3 * FRAME["y"] + 1e6, x=1e-4 * FRAME["x"], z=FRAME["z"] + 2000)
    after = prepared(formula, frame=frame).model.priors
    ratios = {"x": 1e7, "z": 1e3, "noise_sd": 1e3, "id_sd": [1e3, 1e7], "s(z)_sd": 1e3}
    for name, ratio in ratios.items():
        np.testing.assert_allclose(after[name].scale / before[name].scale, ratio, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("y ~ (1 | id)", "normal", "only 5 levels, the prior decides"),
        ("y ~ (I(z + 2000) | id)", "normal", "far from the data"),
        ("I(x > 0) ~ x", "bernoulli", "separate some outcomes perfectly"),
        ("k ~ C(k == 0)", "poisson", "a level with only zeros"),
    ],
)
def test_a_note_says_where_the_data_is_silent(formula, family, words):
    model, data, _ = prepared(formula, family)
    assert words in " ".join(model.notes(**data))
    model, data, _ = prepared("I(k > 0) ~ x", family)
    assert not model.notes(**data)


def test_a_changed_formula_learns_its_design_again():
    model = replace(prepared("y ~ x").model, formula="y ~ x + z")
    assert prepare(model, FRAME).model.design.columns == ["x", "z"]


BAD = [
    ("y ~ x +", {}, "ends too soon"),
    ("y ~ x z", {}, "does not parse at 'z'"),
    ("x + z", {}, "needs an outcome"),
    ("y ~ 1 | id +", {}, "cannot be used"),
    ("y ~ x^2", {}, r"write I\(x\^2\)"),
    ("y ~ idd", {}, "no column 'idd'. Did you mean 'id'"),
    ("y ~ sqr(z)", {}, "no function 'sqr'. Did you mean 'sqrt'"),
    ("y ~ np.log(z)", {}, "no function 'np.log'"),
    ("y ~ print(z)", {}, "no function 'print'"),
    ("y ~ {x + z}.sum()", {}, "cannot be used"),
    ("y ~ log(k)", {}, "k is 0 in row 0.*the log of zero"),
    ("y ~ log(a)", {}, "a must hold numbers"),
    ("y ~ x + (1 | n)", {}, "group n has only one level"),
    ("y ~ s(k, k=9)", {}, "needs 9 different values"),
    ("I(k - 1) ~ x", {"family": "poisson"}, "is -1 in row 0.*cannot be negative"),
    ("z ~ x", {"family": "poisson"}, "z is .*fractional"),
    ("p(k, 2) ~ x", {"family": "binomial"}, "k is 3 in row 1.*more successes than trials"),
    ("p(I(0 * k), 0) ~ x", {"family": "binomial"}, "no trials"),
    ("k ~ x", {"family": "gamma"}, "needs positive values"),
    ("k ~ x", {"family": "bernoulli"}, "needs two different values"),
    ("censored(z, k) ~ x", {"family": "weibull"}, "k is '3' in row 1.*an event is true"),
    ("a ~ x", {"family": "ordinal"}, "a holds words, which have no order"),
    ("a ~ x", {"family": "ordinal", "order": ["u", "v"]}, "'w'.*not in the order"),
    ("y ~ x", {"family": "gaussian"}, "family must be .*normal"),
    ("y ~ x", {"priors": {"z": dist.Normal()}}, "prior for 'z', but the model has no such term"),
    ("y ~ x", {"priors": {"noise_sd": dist.Normal()}}, "noise_sd"),
]


@pytest.mark.parametrize(("formula", "settings", "message"), BAD)
def test_bad_input_is_named_before_compiling(formula, settings, message):
    with counting_compilations() as compiled, pytest.raises(ValueError, match=message):
        wb.fit(Regression(formula, **settings), FRAME)
    assert not compiled


@pytest.mark.parametrize(
    ("limit", "message"), [("MOST_ROWS", "60 rows"), ("MOST_EFFECTS", "10 group effects")]
)
def test_the_limits_are_refused(limit, message, monkeypatch):
    monkeypatch.setattr(design, limit, 9)
    with pytest.raises(ValueError, match=f"{message}; the limit is 9"):
        prepared("y ~ (x | id)")


def test_a_file_is_read_with_the_tables_options_and_messages(tmp_path):
    (path := tmp_path / "t.csv").write_text("y;x\n1,5;2\n2,5;-99\n0;4\n1;3x\n")
    with pytest.raises(ValueError, match="3x") as by_table:
        wb.table(path, "y")
    with pytest.raises(ValueError, match="3x") as by_formula:
        wb.fit(Regression("y ~ x"), path)
    assert str(by_formula.value) == str(by_table.value)
    _, table = read(Regression("y ~ x"), path, {"missing": ["-99", "3x"]})
    assert table["y"].tolist() == [1.5, 0]
