"""Build ArviZ DataTrees with named dimensions, and read draws back from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from workbench.checks.names import Labels
from workbench.contract import Contract, Story
from workbench.results import Array, Values
from workbench.stories.sites import Site

SAMPLE_DIMS = ("chain", "draw")


def stored_name(site: str) -> str:
    """A DataTree's names cannot contain a slash, and its sample dimensions are taken."""
    return f"{site}_" if site in SAMPLE_DIMS else site.replace("/", ".")


def check_names(sites: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for site in sites:
        if (other := first.setdefault(stored_name(site), site)) != site:
            raise ValueError(
                f"Sites {other!r} and {site!r} would both be stored as {stored_name(site)!r}. "
                "Rename one."
            )


def name_axes(
    model: Story,
    sites: Mapping[str, Site],
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Sequence[Any]],
) -> tuple[dict[str, tuple[str, ...]], dict[str, Sequence[Any]]]:
    """Name each site's axes as the user or the model says, else after its plates or the site.

    Also return the model's labels and the user's, once those are known to fit.
    """
    for name, given in dims.items():
        if name not in sites:
            raise ValueError(f"dims names {name!r}, but the sites are {list(sites)}.")
        if (
            isinstance(given, str)
            or len(given) != len(sites[name].shape)
            or set(given) & set(sites)
        ):
            raise ValueError(
                f"Site {name!r} has shape {sites[name].shape}, so dims needs a list of one name "
                f"for each axis, none of them a site's; got {given!r}."
            )
    declared, named = {**Contract(model).dims, **dims}, {}
    for name, site in sites.items():
        own = declared[name] if len(declared.get(name, ())) == len(site.shape) > 0 else site.plates
        named[name] = tuple(
            stored_name(dim if dim and dim not in sites else f"{name}_dim_{axis}")
            for axis, dim in enumerate(own)
        )
        for dim, size in zip(named[name], site.shape, strict=True):
            if dim in coords and len(coords[dim]) != size:
                raise ValueError(
                    f"{dim!r} has {len(coords[dim])} labels, but {name!r} needs {size}."
                )
    known = {dim for own in named.values() for dim in own}
    for dim in coords.keys() - known:
        raise ValueError(f"coords names {dim!r}, but the dimensions are {sorted(known)}.")
    labels = {stored_name(dim): own for dim, own in Contract(model).dim_labels.items()}
    return named, {dim: list(own) for dim, own in {**labels, **coords}.items()}


class Groups:
    """Makes the groups of one DataTree, which share their indexes."""

    def __init__(self, dims: Mapping[str, tuple[str, ...]], labels: Mapping[Any, Any]) -> None:
        self._dims, self._labels = dims, labels
        self._indexes: dict[tuple[str, int], xr.indexes.PandasIndex] = {}

    def tree(self, posterior: Values, statistics: Values, observed: Values) -> xr.DataTree:
        tree = xr.DataTree()
        tree.children = {  # the constructor would copy and align each group twice
            "posterior": xr.DataTree(self.make(posterior)),
            "sample_stats": xr.DataTree(self.make(statistics)),
            "observed_data": xr.DataTree(self.make(observed, leading=())),
        }
        return tree

    def make(self, values: Mapping[str, Any], leading: tuple[str, ...] = SAMPLE_DIMS) -> xr.Dataset:
        variables = {}
        sizes: dict[Any, int] = {}
        for name, value in values.items():
            own = self._dims.get(name, ())
            if len(own) != np.ndim(value) - len(leading):
                own = tuple(f"{name}_dim_{axis}" for axis in range(np.ndim(value) - len(leading)))
            variable = xr.Variable((*leading, *own), value)
            variables[stored_name(name)] = variable
            sizes |= zip(variable.dims, variable.shape, strict=True)
        indexes = {dim: self._index(str(dim), size) for dim, size in sizes.items()}
        coords = {dim: index.create_variables()[dim] for dim, index in indexes.items()}
        return xr.Dataset(variables, xr.Coordinates(coords, indexes))

    def _index(self, dim: str, size: int) -> xr.indexes.PandasIndex:
        if (dim, size) not in self._indexes:
            labels = self._labels.get(dim)
            entries = (
                np.array(labels) if labels is not None and len(labels) == size else np.arange(size)
            )
            self._indexes[dim, size] = xr.indexes.PandasIndex(entries, dim, entries.dtype)
        return self._indexes[dim, size]


def add_group(
    idata: xr.DataTree, group: str, values: Values, flattened: Collection[str] = ()
) -> xr.DataTree:
    """Add sites' values, as (chain, draw, ...), under the axes and labels that those sites have.

    A site that is `flattened` has only the rows that its mask keeps.
    """
    fitted = [idata[name].to_dataset() for name in ("observed_data", "posterior")]
    axes = {name: site.dims for each in fitted for name, site in each.data_vars.items()}
    dims: dict[str, Any] = {
        name: tuple(d for d in axes[stored_name(name)] if d not in SAMPLE_DIMS)[: own.ndim - 2]
        for name, own in values.items()
    }
    dims |= {name: (stored_name(f"{name}_seen"),) for name in flattened}
    labels = {dim: index.to_numpy() for each in fitted for dim, index in each.coords.items()}
    idata[group] = Groups(dims, labels).make(values)
    return idata


def read_draws(idata: Any, sites: Sequence[str] = ()) -> tuple[Values, Labels, Array | None]:
    """Return each site's draws as (chain, draw, ...), their labels, and the divergences."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError(
            f"Expected a Fit or a DataTree with a posterior group; got {type(idata).__name__}."
        )
    posterior = idata["posterior"].to_dataset()
    if not posterior.data_vars or not set(SAMPLE_DIMS) <= set(posterior.dims):
        raise ValueError("The posterior group must hold draws, along dimensions chain and draw.")
    own_names = {stored_name(site): site for site in sites}
    draws, labels = {}, {}
    for stored, array in posterior.data_vars.items():
        if set(SAMPLE_DIMS) <= set(array.dims):
            name = own_names.get(str(stored), str(stored))
            variable = array.variable.transpose(*SAMPLE_DIMS, ...)
            draws[name] = variable.to_numpy()
            labels[name] = [posterior[dim].to_numpy().tolist() for dim in variable.dims[2:]]
    statistics = idata.children.get("sample_stats")
    diverged = statistics is not None and "diverging" in statistics.data_vars
    return draws, labels, idata["sample_stats"]["diverging"].to_numpy() if diverged else None


def count_depth_limited(idata: xr.DataTree) -> int:
    """The transitions that NUTS cut short: as recorded, or else at the usual depth of 10."""
    statistics = idata.children.get("sample_stats", xr.DataTree()).data_vars
    for name in ("reached_max_treedepth", "reached_max_tree_depth", "maxdepth_reached"):
        if name in statistics:
            return int(statistics[name].sum())
    return int((statistics["n_steps"] == 2**10 - 1).sum()) if "n_steps" in statistics else 0
