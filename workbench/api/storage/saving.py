"""A fit as one netCDF file. docs/saved-fits.md describes the format."""

import dataclasses
import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from workbench.api import arguments
from workbench.api.base_fit import BaseFit
from workbench.api.storage import codec, netcdf
from workbench.api.storage.files import check_destination, start_of
from workbench.api.storage.netcdf import FIT, GROUP, HDF5_START
from workbench.contract import Contract, Story
from workbench.data.encoding import Encoding, Input
from workbench.progress import shown_as
from workbench.results import Array
from workbench.stories.sites import Site, describe

FORMAT = 1
LIBRARIES = ("workbench", "jax", "numpyro", "numpy", "scipy", "arviz", "xarray")
PLAIN_FIELDS = ("data", "classes", "columns", "notes", "complete", "dropped", "inputs")


@shown_as("saving")
def save(fit: BaseFit, path: str | os.PathLike[str]) -> None:
    check_destination(path, FIT)
    arrays: dict[str, Array] = {}
    contents = {name: getattr(fit, name) for name in PLAIN_FIELDS} | {
        "model": fit.model if codec.is_ours(fit.model) else Contract(fit.model).name,
        "sites": {name: site._asdict() for name, site in fit.sites.items()},
        "encoding": fit.encoding and dataclasses.asdict(fit.encoding),
        "attrs": fit.idata.attrs,
    }
    encoded = {name: codec.encode(value, arrays) for name, value in contents.items()}
    try:
        codec.decode(list(encoded.values()), arrays)  # a file that cannot be loaded is worthless
    except (TypeError, ValueError, AssertionError) as error:
        raise ValueError(f"This fit cannot be saved, since it would not load: {error}") from None
    stored = xr.Dataset(
        {key: ([f"{key}_{axis}" for axis in range(a.ndim)], a) for key, a in arrays.items()},
        attrs={"format": FORMAT, "fit": json.dumps(encoded), "versions": json.dumps(_versions())},
    )
    tree = fit.idata.copy()
    tree.attrs = {name: _attribute(value) for name, value in fit.idata.attrs.items()}
    tree[GROUP] = stored
    netcdf.write(tree, path, FIT)


@shown_as("loading")
def read(path: str | os.PathLike[str], model: Story | None) -> BaseFit:
    idata, stored = _open(Path(path).expanduser())
    try:
        arrays = {str(name): array.to_numpy() for name, array in stored.data_vars.items()}
        saved = {k: codec.decode(v, arrays) for k, v in json.loads(stored.attrs["fit"]).items()}
        saved.setdefault("inputs", None)
        versions = json.loads(stored.attrs["versions"]).items()
        idata.attrs = saved["attrs"]
        idata.attrs.setdefault("first_saved_with", ", ".join(f"{n} {v}" for n, v in versions))
        fit = BaseFit(
            model=saved["model"],
            idata=idata,
            sites={name: Site(**site) for name, site in saved["sites"].items()},
            encoding=saved["encoding"] and _encoding(**saved["encoding"]),
            **{name: saved[name] for name in PLAIN_FIELDS},
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged, or from a newer release: {error}") from None
    if not isinstance(fit.model, str):
        if model is not None:
            raise ValueError(f"{path} holds its own {Contract(fit.model).name}; leave model out.")
        return fit
    if model is None:
        raise ValueError(
            f"{path} is a fit of your own model, {fit.model}, and a file holds no code. "
            f"Load it in Python, with wb.load(path, model={fit.model})."
        )
    model, data, _ = arguments.prepare(model, fit.data)
    shapes, fitted = (
        {n: s.shape for n, s in x.items()} for x in (describe(model, data), fit.sites)
    )
    if shapes != fitted:
        raise ValueError(f"{path} is a fit of {fit.model}, with sites {fitted}; got {shapes}.")
    return dataclasses.replace(fit, model=model)


def _open(path: Path) -> tuple[xr.DataTree, xr.Dataset]:
    if not HDF5_START.startswith(start_of(path)[: len(HDF5_START)]):
        raise ValueError(f"{path} is not a saved fit: it is not a netCDF file.")
    tree = netcdf.read(path, needing=GROUP)
    version = tree[GROUP].attrs.get("format") if GROUP in tree.children else None
    if version is None or "posterior" not in tree.children:
        raise ValueError(f"{path} is not a fit that workbench saved. ArviZ may still open it.")
    if version != FORMAT:
        raise ValueError(
            f"{path} has format {version}, from a newer release; this one reads format {FORMAT}. "
            "Upgrade workbench."
        )
    stored = tree[GROUP].to_dataset()
    del tree[GROUP]
    return tree, stored


def _encoding(inputs: tuple[dict[str, Any], ...], **rest: Any) -> Encoding:
    return Encoding(tuple(Input(**entry) for entry in inputs), **rest)


def _attribute(value: Any) -> Any:
    """netCDF has no booleans, None or integers past 64 bits. `load` reads the exact values."""
    fits = isinstance(value, str | float) or (type(value) is int and abs(value) < 2**63)
    return value if fits else str(np.asarray(value).tolist())


def _versions() -> dict[str, str]:
    return {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
