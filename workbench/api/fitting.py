"""Fit a model, or simulate from it."""

import time
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from workbench.api import arguments
from workbench.api.observations import observations
from workbench.checks.draws.relabel import relabel_chains
from workbench.checks.mistakes.causes import explain_no_start, explaining_float_codes
from workbench.checks.mistakes.lint import lint, lint_forwards
from workbench.checks.sbc.simulate import simulate_once
from workbench.contract import Contract, Story
from workbench.progress import shown_as
from workbench.results import Data, Values
from workbench.runtime import collector_paused, cores_shared_by
from workbench.sampling.adaptation.start import NoFiniteStart
from workbench.sampling.compiled import compile_target
from workbench.sampling.merging.merge import merge_rows
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target
from workbench.stories.evaluate import keys_from
from workbench.stories.tracing import stage

if TYPE_CHECKING:
    from workbench.api.fit import Fit


@shown_as("fitting")
def fit(
    model: Story,
    data: Any = None,
    *,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    target_accept: float | None = None,
    shortcuts: bool = True,
    coords: Mapping[str, Sequence[Any]] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> "Fit":
    """Draw from the posterior p(θ | data) ∝ p(θ) p(data | θ) by NUTS.

    Args:
        model: One of `workbench.models`, or any NumPyro function.
        data: A `wb.table`, or a dict of the model's keyword arguments. `Regression` takes a file's
            path or a data frame, and `reading` then holds `wb.table`'s options for reading it.
        seed: The same seed and data give the same draws.
        chains, draws: How many chains, and how many draws each keeps.
        target_accept: By default it starts at 0.8, and rises if transitions diverge.
        shortcuts: Most built-in models offer a cheaper form of their posterior, which `wb.verify`
            then checks against the story. False samples the story as written, with no such help.
        coords, dims: Labels for each dimension, and the dimensions of each site, as in ArviZ.
        progress: Whether to show a bar. By default, when standard error is a terminal.

    Example:
        >>> def coin(flips):
        ...     bias = numpyro.sample("bias", dist.Beta(2, 2))
        ...     numpyro.sample("flips", dist.Bernoulli(bias), obs=flips)
        >>> wb.fit(coin, {"flips": [1, 1, 0, 1]}).draws["bias"].shape
        (4, 1000)
    """
    began = time.perf_counter()
    seed = arguments.whole_number("seed", seed, 0)
    chains, draws = (
        arguments.whole_number("chains", chains, 1),
        arguments.whole_number("draws", draws, 1),
    )
    if target_accept is not None and not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, got {target_accept}.")
    model, data = arguments.read(model, data, reading)
    table = arguments.as_table(data)
    if table and Contract(model).intercept is False:
        data = table = table.without_baseline()
    model, clean, classes = arguments.prepare(model, data)
    columns = table.columns if table else arguments.column_names((data or {}).get("X"))

    with cores_shared_by(chains):
        with collector_paused(), explaining_float_codes(model, clean):
            target = merge_rows(make_target(model, clean, shortcuts=shortcuts))
            width = target.program.output_size
            arguments.check_storage("The posterior group", chains * draws * width)
            compile_target(target)
            # These take a tenth of a first fit, unless they load while the compiler works.
            from workbench.api.datatree import Groups, check_names, name_axes
            from workbench.api.fit import Fit
        check_names(target.sites)
        dims, coords = name_axes(model, target.sites, dims or {}, coords or {})
        if outputs := not table and arguments.column_names((data or {}).get("y")):
            coords = {"output": outputs, "other_output": outputs, **coords}
        lint(model, clean, target)
        try:
            sampler = Sampler(target, _seed_for(seed, model, clean), chains, target_accept)
        except NoFiniteStart:
            raise explain_no_start(model, clean) from None
        sampled = sampler.draw(draws)
    values = sampled.values
    if symmetry := Contract(model).symmetry:
        values = relabel_chains(symmetry, values)

    groups = Groups(
        {"X": ("row", "feature"), **dims}, {"feature": columns, "class": classes, **coords}
    )
    observed = observations(model, clean, target.sites, values)
    idata = groups.tree(values, sampled.statistics, observed)
    idata.attrs = {"seed": seed, **sampler.settings, "seconds": time.perf_counter() - began}
    if target_accept is not None:
        idata.attrs["target_accept"] = target_accept
    if not shortcuts:
        idata.attrs["shortcuts"] = False
    if target.shortcut:
        idata.attrs["shortcut"] = target.shortcut
    notes = tuple(remarks(**clean)) if (remarks := Contract(model).notes) else ()
    result = Fit(model, clean, idata, target.sites, classes, columns, notes)
    if warning := result.alarm:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
    if table is None:
        return result
    notes = (*table.notes, *notes)
    kept = {name: getattr(table, name) for name in ("encoding", "complete", "dropped", "inputs")}
    return replace(result, notes=notes, **kept)


def _seed_for(seed: int, model: Story, data: Values) -> np.random.SeedSequence:
    """Mix in the observations. Whitened posteriors are so alike that one seed would otherwise give
    every data set the same Monte Carlo error, and an unlucky seed many false alarms."""
    names = [name for name in arguments.observation_names(model) if name in data] or sorted(data)
    leaves = jax.tree.leaves([data[name] for name in names])
    arrays = [leaf for leaf in map(np.asarray, leaves) if leaf.dtype.kind in "fiub"]
    samples = [array.flat[:: array.size // 64 + 1].astype(float) for array in arrays]
    return np.random.SeedSequence([seed, *map(zlib.crc32, samples)])


def simulate(model: Story, data: Data | None = None, *, seed: int = 0) -> Values:
    """Draw every site once from the prior: θ ~ p(θ), and then observations from p(y | θ).

    Args:
        model: One of `workbench.models`, or any NumPyro function.
        data: Its keyword arguments. Any observations among them give only their shape.
        seed: The same seed gives the same draw.

    Example:
        >>> model = wb.models.LinearRegression(prior_sd=1.0, noise_sd=0.5, intercept=False)
        >>> wb.simulate(model, {"X": np.ones((5, 2))})["y"].shape
        (5,)
    """
    model, clean, _ = arguments.prepare(model, data, observed=False)
    (key,) = keys_from(arguments.whole_number("seed", seed, 0), 1)
    lint_forwards(model, clean)
    return dict(stage(simulate_once, (model, clean), key)(key))
