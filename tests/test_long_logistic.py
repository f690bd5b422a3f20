"""The polynomial that stands for a long table's likelihood, against the sum over its rows."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import workbench as wb
from tests.support import assert_mean_is
from workbench.checks.draws.shortcut import check_shortcut
from workbench.models import LogisticRegression
from workbench.models.shortcuts import long_logistic
from workbench.models.shortcuts.logistic import signed_columns
from workbench.runtime import in_float64

ROWS = 300_000


@pytest.fixture(autouse=True)
def _short_tables_count_as_long(monkeypatch):
    monkeypatch.setattr(long_logistic, "MANY_ELEMENTS", 0)


def table(rows, level=-0.5):
    """A heavy-tailed column in large units, and a level that one row in a thousand has."""
    rng = np.random.default_rng(0)
    X = np.column_stack([1e6 * rng.standard_t(4, rows), rng.random(rows) < 1e-3])
    return X, (rng.logistic(size=rows) < level + X @ [4e-7, 1.0]).astype(int)


@in_float64
def test_the_density_and_its_slope_are_those_of_every_row_near_the_mode_and_far_from_it():
    columns = signed_columns(*table(ROWS), np.zeros(2))
    expansion = long_logistic.expansion_of(columns)
    directions = np.random.default_rng(1).normal(size=(40, 3))
    lengths = np.append(np.linspace(0, 1, 36), [1.01, 2, 100, 1e4]) * expansion.radius
    points = directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
    at = jax.jit(jax.value_and_grad(long_logistic._log_likelihood))
    given = jax.device_put((columns, expansion))
    for t in points:
        margins = (expansion.mode + expansion.root @ t) @ columns
        value, slope = at(t, *given)
        assert value == pytest.approx(special.log_expit(margins).sum(), rel=1e-10)
        expected = expansion.root.T @ (columns @ special.expit(-margins))
        np.testing.assert_allclose(slope, expected, 1e-9, 1e-4)


@pytest.mark.parametrize("fault", ["few rows", "rare events", "separable", "a repeated column"])
def test_a_polynomial_that_would_err_is_not_used(fault):
    X, y = table(500 if fault == "few rows" else 50_000, -8 if fault == "rare events" else 0)
    y = (X[:, 0] > 0).astype(int) if fault == "separable" else y
    X = X[:, [0, 0]] if fault == "a repeated column" else X
    assert long_logistic.expansion_of(signed_columns(X, y, np.zeros(2))) is None


@pytest.mark.slow
def test_a_long_fit_agrees_with_statsmodels_and_its_shortcut_is_checked(monkeypatch):
    X, y = table(ROWS)
    fit = wb.fit(LogisticRegression(), {"X": X, "y": y})
    assert fit.idata.attrs["shortcut"] == "ExpandedMargins"
    found = sm.Logit(y, sm.add_constant(X / [1e6, 1])).fit(disp=False)
    scores = (fit.draws["w"][..., 0] * 1e6 - found.params[1]) / found.bse[1]
    assert_mean_is(scores, 0)
    assert_mean_is(scores**2, 1)

    def passes():
        return all(
            check.passed for check in check_shortcut(fit.model, fit.data, fit.latent_draws())
        )

    assert passes()
    right = long_logistic.expansion_of
    monkeypatch.setattr(
        "workbench.models.logistic.expansion_of",
        lambda columns: (own := right(columns))._replace(by_pairs=1.001 * own.by_pairs),
    )
    assert not passes()
