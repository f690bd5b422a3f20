"""The stories as they are written, their shortcuts, and the rules of the contract."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import failed_checks
from workbench import models
from workbench.contract import Contract
from workbench.models import GaussianMixture, LinearRegression, MixturePriorRegression

ROOT = Path(__file__).parent.parent


GP, GP_DATA = models.GaussianProcess.example()
AS_WRITTEN = {
    "linear": LinearRegression.example(),
    "RBF": models.RBFRegression.example(),
    "GP": (replace(GP, kernel=models.SquaredExponential(1.0, 1.0), noise_sd=0.3), GP_DATA),
    "GP marginal": (replace(GP, latent=False), GP_DATA),
    "mixture prior": MixturePriorRegression.example(),
    "exponential mixture": models.ExponentialMixture.example(),
}


@pytest.mark.parametrize("problem", AS_WRITTEN.values(), ids=AS_WRITTEN)
def test_the_story_as_written_matches_its_closed_form(problem):
    fit = wb.fit(*problem, shortcuts=False, draws=4000)
    verdict = wb.verify(fit)
    assert verdict.status == "pass", verdict
    assert "shortcut" not in {check.check for check in verdict.checks}
    assert "automatic" not in verdict.reference


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_the_sign_classifier_has_no_gradient_for_nuts_and_the_verdict_refuses_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    problem = models.SignClassifier(0.01), {"X": X, "y": np.sign(X @ [1.0, -0.5] - 0.3)}
    assert wb.verify(wb.fit(*problem, shortcuts=False)).status in ("fail", "inconclusive")
    assert wb.verify(wb.fit(*problem)).status == "pass"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_separated_modes_are_refused_without_the_shortcuts_moves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 10))
    model = MixturePriorRegression([0.5, 0.5], [-1.0, 1.0], 0.03, noise_sd=3.0, intercept=False)
    problem = model, {"X": X, "y": rng.normal(size=5)}
    assert wb.verify(wb.fit(*problem, shortcuts=False)).status in ("fail", "inconclusive")
    assert wb.verify(wb.fit(*problem)).status == "pass"


def line(x, y, power=1.0):
    slope = numpyro.sample("slope", dist.Normal())
    with numpyro.handlers.scale(scale=power):
        numpyro.sample("y", dist.Normal(slope * x), obs=y)


LINE = {"x": np.linspace(-1, 1, 20), "y": np.linspace(-2, 2, 20)}


@dataclass(frozen=True)
class Tempered:
    power: float

    def __call__(self, x, y):
        line(x, y, self.power)


@dataclass(frozen=True)
class Line:
    power: float  # of its shortcut

    def __call__(self, x, y=None):
        line(x, y)

    def shortcut(self, x, y):
        return Tempered(self.power), {"x": x, "y": y}


def test_a_shortcut_that_is_wrong_by_far_less_than_draws_could_show_fails():
    right, wrong = (wb.verify(wb.fit(Line(power), LINE)) for power in (1.0, 1.001))
    assert right.status == "pass"
    assert "shortcut Tempered" in str(right)
    assert (wrong.status, failed_checks(wrong)) == ("fail", {"shortcut"})


def test_whitened_false_does_not_turn_whitening_on():
    @dataclass(frozen=True)
    class Plain(Tempered):
        whitened = False

    assert wb.fit(Plain(1.0), LINE).idata.attrs["route"] == "Laplace whitening"


def test_a_subclass_with_a_new_story_loses_all_that_restates_the_old_one():
    class Retold(GaussianMixture):
        def __call__(self, X):
            super().__call__(X)

    class Renamed(GaussianMixture):
        pass

    retold, renamed = Contract(Retold()), Contract(Renamed())
    for member in ("symmetry", "mathematics", "notes", "shortcut", "predictive"):
        assert getattr(renamed, member)
        assert not getattr(retold, member)
    assert retold.exact
    assert retold.dims == renamed.dims


def test_a_misspelt_member_is_an_error():
    with pytest.raises(TypeError, match="symetry would be ignored\\. Is it symmetry"):
        type("Misspelt", (LinearRegression,), {"symetry": None})


def test_an_edited_derivative_rule_is_not_served_by_the_old_code():
    def story_with(slope_of):
        square = jax.custom_jvp(lambda v: v**2)
        square.defjvps(lambda tangent, _, v: slope_of(v) * tangent)

        def story():
            numpyro.factor("wall", -10 * square(numpyro.sample("a", dist.Normal())))

        return story

    rules = (lambda v: 2 * v, lambda v: 2 * v, lambda v: 1.5 * v)
    first, again, edited = (wb.fit(story_with(rule), {}).draws["a"] for rule in rules)
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, edited)


def test_a_function_takes_coords_and_dims_and_a_saved_fit_keeps_them(tmp_path):
    def schools(effect):
        mean = numpyro.sample("mean", dist.Normal(jnp.zeros(2), 5.0))
        numpyro.sample("effect", dist.Normal(mean), obs=effect)

    named = {"coords": {"school": ["Ash", "Elm"]}, "dims": {"mean": ["school"]}}
    wb.fit(schools, {"effect": np.array([-3.0, 3.0])}, **named).save(tmp_path / "fit.nc")
    fit = wb.load(tmp_path / "fit.nc", schools)
    assert fit.idata["posterior"]["mean"].sel(school="Elm").mean() > 2
    assert list(fit.summary().index) == ["mean[Ash]", "mean[Elm]"]


@pytest.mark.slow
def test_the_manuals_model_passes_the_contract_with_no_edit_but_its_export(tmp_path):
    manual = (ROOT / "docs" / "adding-a-model.md").read_text("utf-8")
    source = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    assert len(source.splitlines()) < 60
    for folder in ("workbench", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.nc"))
    (tmp_path / "workbench" / "models" / "counts.py").write_text(source, "utf-8")
    with (tmp_path / "workbench" / "models" / "__init__.pyi").open("a") as exports:
        print(re.search(r"`(from \.counts .*?)`", manual)[1], file=exports)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/test_contract.py",
        "-k",
        "GroupedCounts",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
