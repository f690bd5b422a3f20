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
import xarray as xr

import workbench as wb
from tests.penguins import penguins_fit
from workbench.analyses.runner.study import table_path
from workbench.api.storage import codec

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


@pytest.mark.parametrize("kind", ["class", "distribution", "transform", "constraint"])
@pytest.mark.parametrize("name", ["Posterior", "np", "biject_to", "os.getcwd"])
def test_only_listed_classes_are_built(kind, name):
    with pytest.raises(ValueError, match="does not have"):
        codec.decode({kind: name, "settings": {}}, {})


def test_damage_anywhere_in_a_file_is_refused(saved):
    whole = saved.read_bytes()
    in_json = whole.index(b'"scale": ') + len(b'"scale": ')
    changes = [(start, bytes(4096)) for start in range(0, len(whole), 4096)]
    for start, patch in [*changes, (in_json, b"1"), (len(whole) - 8, bytes(8))]:
        damaged = (whole[:start] + patch + whole[start + len(patch) :])[: len(whole)]
        if damaged != whole:
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged" if start else "not a netCDF file"):
                wb.load(saved)


def test_a_fit_that_another_program_rewrote_still_opens(saved, tmp_path):
    import arviz

    arviz.from_netcdf(saved).to_netcdf(tmp_path / "copy.nc")
    np.testing.assert_array_equal(
        wb.load(tmp_path / "copy.nc").draws["w"], penguins_fit().draws["w"]
    )


def test_ctrl_c_during_a_save_keeps_the_old_fit(saved, monkeypatch):
    class Finaliser:
        """Python drops an exception that is raised in one of these, and h5py has many."""

        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def interrupted(*arguments, **options):
        Finaliser()
        return to_netcdf(*arguments, **options)

    before, to_netcdf = saved.read_bytes(), xr.DataTree.to_netcdf
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wb.load(FORMAT_1).save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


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
