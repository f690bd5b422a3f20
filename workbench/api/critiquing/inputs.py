"""The columns along which residuals are examined: a table's inputs, or a function's arguments."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jax
import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.outcomes import Reading
from workbench.checks.critique.residuals import Input
from workbench.contract import Contract
from workbench.data.dates import DAY, EPOCH
from workbench.results import Array, Values
from workbench.runtime import in_float64
from workbench.stories.evaluate import terms_at
from workbench.stories.tracing import trace


def inputs_of(fit: BaseFit, site: str, reading: Reading) -> Iterator[Input]:
    """At the rows that were read. Nothing that is part of an outcome is among them."""
    contract, chosen = Contract(fit.model), reading.rows.chosen
    if contract.prepare and (fit.sites[site].argument == "X" or contract.any_width):
        return
    if fit.encoding is None:
        yield from _of_arguments(fit, site, reading)
        return
    if fit.inputs is None:
        columns = fit.encoding.decode(fit.data["X"][chosen])
    else:
        columns = {name: values[chosen] for name, values in fit.inputs.items()}
    outcomes = contract.named_columns.outcomes if contract.named_columns else ()
    for entry in (entry for entry in fit.encoding.inputs if entry.name not in outcomes):
        values = columns[entry.name]
        if entry.kind in ("category", "boolean"):
            levels = entry.levels or ("false", "true")
            yield Input(entry.name, values.astype(int), "category", levels)
        else:
            yield Input(entry.name, values * 1.0, "date" if entry.kind == "date" else "number")


def _of_arguments(fit: BaseFit, site: str, reading: Reading) -> Iterator[Input]:
    shape, chosen = reading.shape, reading.rows.chosen
    censoring, observed = fit.likelihood.observed[site].censoring, _observed_arguments(fit)
    sides = None if censoring is None or censoring.shape != shape else censoring.ravel()[chosen]
    for name, values in fit.data.items():
        is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "fiub"
        if name in observed or not is_numeric:
            continue
        columns = {}
        if values.shape == shape:
            columns = {name: values.ravel()[chosen]}
        elif values.ndim == 2 and values.shape[:1] == shape:
            numbered = [f"{name}[:, {at}]" for at in range(values.shape[1])]
            names = fit.columns if name == "X" and fit.columns else numbered
            columns = dict(zip(names, values[chosen].T, strict=True))
        for label, own in columns.items():
            if np.isfinite(own).all() and (sides is None or not _go_together(own, sides)):
                yield Input(label, own.astype(float))
    if len(shape) > 1:
        for axis, codes in enumerate(np.unravel_index(chosen, shape)):
            yield _category(f"axis {axis} of {site}", codes)


def _observed_arguments(fit: BaseFit) -> set[str]:
    """Those that an observed value is, or is computed from, as in obs=jnp.log(y)."""
    named = {fit.sites[site].argument for site in fit.observed}
    if None not in named:
        return set(map(str, named))
    arrays = {n: v for n, v in sorted(fit.data.items()) if isinstance(v, np.ndarray)}
    draw = {name: values[0] for name, values in fit.latent_draws().items()}

    def values(given: Any, arrays: Values) -> list[Any]:
        terms = terms_at(given[0], given[1] | arrays, given[2])
        return [term.site["value"] for term in terms.values()]

    with suppress(Exception):  # it may not take its data traced
        program = in_float64(trace)(values, (fit.model, fit.data, draw), arrays).program
        sources = zip(arrays, program.inputs, strict=True)
        return {name for name, own in sources if any(jax.tree.leaves(program.depends_on([own])))}
    return set(fit.data)


def _go_together(values: Array, sides: Array) -> bool:
    """Whether the values say which rows are censored."""
    pairs = np.unique(np.column_stack([values, sides]), axis=0)
    return 1 < len(pairs) == len(np.unique(values)) <= 3


def read_others(fit: BaseFit, others: Any) -> list[Input]:
    """Columns that the model left out, with a value for every row that it was fitted to."""
    try:
        is_pandas = isinstance(others, pd.DataFrame | pd.Series)
        frame = pd.DataFrame(others if is_pandas else dict(others))
    except (TypeError, ValueError):
        raise TypeError(
            "others must be a pandas data frame, or a dict of columns of equal length; "
            f"got {type(others).__name__}."
        ) from None
    if fit.complete is not None and len(frame) == len(fit.complete):
        frame = frame[fit.complete]
    counts = {fit.sites[site].shape[0] for site in fit.observed if fit.sites[site].shape}
    if len(frame) not in counts:
        wanted = len(fit.complete) if fit.complete is not None else max(counts, default=0)
        raise ValueError(f"others has {len(frame):,} rows, but the fit's data has {wanted:,}.")
    reads = Contract(fit.model).named_columns
    outcomes: set[Any] = {*fit.observed, *(reads.outcomes if reads else ())}
    outcomes |= {fit.encoding.target} if fit.encoding else _observed_arguments(fit)
    return [_column(str(name), values) for name, values in frame.items() if name not in outcomes]


def _column(name: str, values: pd.Series) -> Input:
    if values.dtype.kind not in "fiuM":
        return _category(name, values.astype(object).fillna("missing").astype(str).to_numpy())
    is_date = values.dtype.kind == "M"
    if is_date:
        values = (values.dt.tz_localize(None) - pd.Timestamp(EPOCH)) / DAY
    numbers = values.to_numpy(float, na_value=np.nan)
    if not np.isfinite(numbers).all():
        raise ValueError(f"Column {name!r} of others has a missing or infinite value. Fill it in.")
    return Input(name, numbers, "date" if is_date else "number")


def _category(name: str, labels: Array) -> Input:
    codes, levels = pd.factorize(labels, sort=True)
    return Input(name, codes, "category", tuple(map(str, levels)))
