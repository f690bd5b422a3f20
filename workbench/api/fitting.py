"""Fit a model, or simulate from it."""

import sys
import time
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.api import arguments
from workbench.api.observations import observations
from workbench.checks.causes import explain_no_start, explaining_float_codes
from workbench.checks.forwards import simulate_once
from workbench.checks.lint import lint, lint_forwards
from workbench.checks.relabel import relabel_chains
from workbench.results import Data, Values
from workbench.runtime import collector_paused, cores_shared_by
from workbench.sampling.adaptation.start import NoFiniteStart
from workbench.sampling.compiled import compile_target
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target
from workbench.stories.evaluate import keys_from
from workbench.stories.tracing import stage

if TYPE_CHECKING:
    from workbench.api.fit import Fit


def fit(
    model: Any,
    data: Data | None = None,
    *,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    target_accept: float | None = None,
    progress: bool | None = None,
) -> "Fit":
    """Sample a model's posterior by NUTS.

    `model` is one of workbench.models or any NumPyro function, and `data` is a `wb.table` or a dict
    of its keyword arguments. `draws` is for each chain. By default `target_accept` starts at 0.8
    and rises if transitions diverge, and progress is shown when standard error is a terminal.
    """
    began = time.perf_counter()
    seed = arguments.whole_number("seed", seed, 0)
    chains, draws = (
        arguments.whole_number("chains", chains, 1),
        arguments.whole_number("draws", draws, 1),
    )
    if target_accept is not None and not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, got {target_accept}.")
    table = arguments.as_table(data)
    if table and getattr(model, "intercept", None) is False:
        data = table = table.without_baseline()
    model, clean, classes = arguments.prepare(model, data)
    columns = table.columns if table else arguments.column_names((data or {}).get("X"))

    with cores_shared_by(chains):
        with collector_paused(), explaining_float_codes(model, clean):
            target = make_target(model, clean)
            width = target.program.output_size
            arguments.check_storage("The posterior group", chains * draws * width)
            compile_target(target)
            # These take a tenth of a first fit, unless they load while the compiler works.
            from workbench.api.datatree import Groups, check_names, name_dimensions
            from workbench.api.fit import Fit
        check_names(target.sites)
        lint(model, clean, target)
        shown = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
        try:
            sampler = Sampler(target, seed, chains, target_accept, shown)
        except NoFiniteStart:
            raise explain_no_start(model, clean) from None
        sampled = sampler.draw(draws)
    values = sampled.values
    if symmetry := getattr(model, "symmetry", None):
        values = relabel_chains(symmetry, values)

    dims = name_dimensions(model, target.sites)
    groups = Groups({"X": ("row", "feature")} | dims, {"feature": columns, "class": classes})
    observed = observations(model, clean, target.sites, values)
    idata = groups.tree(values, sampled.statistics, observed)
    idata.attrs = {"seed": seed, **sampler.settings, "seconds": time.perf_counter() - began}
    if target_accept is not None:
        idata.attrs["target_accept"] = target_accept
    notes = tuple(model.notes(**clean)) if hasattr(model, "notes") else ()
    result = Fit(model, clean, idata, target.sites, classes, columns, notes)
    if warning := result.alarm:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    if table is None:
        return result
    notes = (*table.notes, *notes)
    return replace(
        result, notes=notes, encoding=table.encoding, complete=table.complete, dropped=table.dropped
    )


def simulate(model: Any, data: Data | None = None, *, seed: int = 0) -> Values:
    """Draw every site once from the prior: the parameters, and then the observations."""
    model, clean, _ = arguments.prepare(model, data, optional=("y",))
    (key,) = keys_from(arguments.whole_number("seed", seed, 0), 1)
    lint_forwards(model, clean)
    return dict(stage(simulate_once, (model, clean), key)(key))
