"""A saved fit comes back whole, and a bad file gets a clear error."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import arviz_base
import h5py
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.penguins import penguins_fit
from workbench.analyses._study import table_path
from workbench.api import codec
from workbench.models._text import describe_setting

FORMAT_1 = Path(__file__).parent / "format_1.nc"


@pytest.fixture
def saved(tmp_path):
    penguins_fit().save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_loaded_fit_predicts_verifies_and_compares_as_before(saved):
    fit, loaded = penguins_fit(), wb.load(saved)
    assert repr(loaded) == repr(fit)
    assert fit.idata.attrs.items() <= loaded.idata.attrs.items()
    assert f"jax {jax.__version__}" in loaded.idata.attrs["first_saved_with"]
    assert loaded.dropped.tolist() == [5, 273]
    assert loaded.summary().equals(fit.summary())
    before, after = (f.predict(table_path("penguins")) for f in (fit, loaded))
    np.testing.assert_array_equal(after.interval(), before.interval())
    assert str(wb.verify(loaded)) == str(wb.verify(fit))
    assert not wb.compare({"before": fit, "after": loaded}, exact=False)["elpd_diff"].any()


def test_arviz_opens_the_file_by_itself(saved):
    import arviz

    tree = arviz.from_netcdf(saved)
    assert "w[species=Gentoo]" in arviz.summary(tree).index
    assert tree.attrs["seed"] == 0
    assert json.loads(tree["workbench"].attrs["versions"])["jax"] == jax.__version__


def test_a_file_of_format_1_still_opens():
    """Never write this fixture again: users hold files like it."""
    fit = wb.load(FORMAT_1)
    assert fit.columns == ["dose", "site=south", "visited", "treated"]
    assert isinstance(fit.model.noise_sd, dist.LogNormal)
    row = {"dose": 2, "site": "south", "visited": "01/02/2024", "treated": True}
    draws = {name: values.reshape(200, -1) for name, values in fit.draws.items()}
    expected = np.mean(draws["intercept"][:, 0] + draws["w"] @ [2, 1, 19754, 1])
    assert fit.predict(row).mean[0] == pytest.approx(expected)


with jax.enable_x64(True):
    PRIORS = [
        dist.HalfNormal(0.1),
        dist.LogNormal(0.1, 2.0),
        dist.InverseGamma(3.0, 0.7),
        dist.Beta(1.1, 9.0),
        dist.Uniform(0.1, 3.0),
        dist.LogUniform(0.1, 3.0),
        dist.StudentT(3.0, 0.1, 2.0),
        dist.Dirichlet(np.array([1.0, 2.0])),
        dist.TruncatedNormal(1.0, 2.0, low=0.1),
        dist.Normal(0.0, 0.3).expand([2, 3]).to_event(2),
        dist.MultivariateNormal(np.zeros(2), np.array([[2.0, 0.3], [0.3, 1.0]])),
        dist.FoldedDistribution(dist.StudentT(3.0)),
        dist.TransformedDistribution(dist.Gamma(2.0), dist.transforms.PowerTransform(-0.5)),
        dist.MixtureSameFamily(dist.Categorical(np.array([0.3, 0.7])), dist.Normal(np.arange(2.0))),
    ]


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_a_prior_keeps_its_density(prior):
    arrays = {}
    again = codec.decode(json.loads(json.dumps(codec.encode(prior, arrays))), arrays)
    assert describe_setting(again) == describe_setting(prior)
    assert "0x" not in describe_setting(prior)
    point = np.full(prior.shape(), 0.5)
    with jax.enable_x64(True):
        densities = jax.jit(lambda x: (again.log_prob(x), prior.log_prob(x)))(point)
    np.testing.assert_allclose(*densities, rtol=1e-14)


def own_mean(y, scale):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal()), scale["y"]), obs=y)


def test_a_users_function_is_passed_again(tmp_path):
    fit = wb.fit(own_mean, {"y": np.arange(3.0), "scale": {"y": 2.0}})
    fit.save(path := tmp_path / "own.nc")
    with pytest.raises(ValueError, match="model=own_mean"):
        wb.load(path)
    with pytest.raises(ValueError, match="with sites"):
        wb.load(path, model=lambda y, scale: numpyro.sample("other", dist.Normal()))
    loaded = wb.load(path, model=own_mean)
    assert loaded.predict(fit.data).mean.tolist() == fit.predict(fit.data).mean.tolist()


def test_cut_off_foreign_and_newer_files_get_clear_errors(saved, tmp_path):
    other = tmp_path / "other.nc"
    for size in (0, 4, 1000, saved.stat().st_size - 1):
        other.write_bytes(saved.read_bytes()[:size])
        with pytest.raises(ValueError, match="cut off"):
            wb.load(other)
    with pytest.raises(ValueError, match="not a saved fit"):
        wb.load(table_path("penguins"))
    arviz_base.from_dict({"posterior": {"a": np.zeros((2, 5))}}).to_netcdf(other)
    with pytest.raises(ValueError, match="not a fit that workbench saved"):
        wb.load(other)
    with h5py.File(saved, "r+") as file:
        file["workbench"].attrs["format"] = 2
    with pytest.raises(ValueError, match="format 2, from a newer release"):
        wb.load(saved)


@pytest.mark.parametrize("kind", ["class", "distribution", "transform"])
@pytest.mark.parametrize("name", ["Posterior", "np", "biject_to", "os.getcwd"])
def test_only_listed_classes_are_built(kind, name):
    with pytest.raises(ValueError, match="does not have"):
        codec.decode({kind: name, "settings": {}}, {})


def test_saving_never_replaces_a_file_that_is_not_a_fit(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,y\n")
    with pytest.raises(ValueError, match="left alone"):
        penguins_fit().save(path)
    assert path.read_text() == "x,y\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_save_leaves_the_old_file_whole_and_a_new_process_predicts_the_same(saved):
    code = """
import os, signal, sys, h5netcdf, workbench as wb
fit = wb.load(sys.argv[1])
print(fit.predict({"species": "Gentoo", "flipper_length_mm": 210}).mean[0], flush=True)
h5netcdf.Group.create_variable = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
fit.save(sys.argv[1])
"""
    before = saved.read_bytes()
    done = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert saved.read_bytes() == before
    here = penguins_fit().predict({"species": "Gentoo", "flipper_length_mm": 210})
    assert float(done.stdout) == here.mean[0]
