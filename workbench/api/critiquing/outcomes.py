"""Read an observed site for the checks, at a bounded number of draws and rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.chances import Form, Unreadable, chances, form_of
from workbench.api.critiquing.rows import Rows, choose_rows
from workbench.api.datatree import stored_name
from workbench.api.reporting.glossary import column_name, target_name
from workbench.checks.critique.residuals import Outcome
from workbench.contract import Contract
from workbench.results import Array, Values
from workbench.runtime import in_float64
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import as_key, keys_from, terms_at
from workbench.stories.tracing import inspect_trace, trace

FEWEST_ROWS, MOST_ROWS = 200, 10_000  # that are chosen from a longer table
SCREENING_DRAWS = 4
MOST_COLUMNS = 10
NARROW = 4  # columns; a site with no more has an outcome in each
FEWEST_DRAWS, MOST_DRAWS = 50, 500
MOST_VALUES = 1_000_000  # draws times rows times columns, if each is cheap
MOST_ARITHMETIC = 2e9
SIMULATION_COST = 5


class Reading(NamedTuple):
    """A site's outcomes. They cover some of its rows, which it has in this `shape`."""

    outcomes: list[Outcome]
    seen: list[Array]  # for each outcome, which of the chosen rows its mask keeps
    rows: Rows
    shape: tuple[int, ...]
    draws: Array  # their positions, with the chains joined


def read_site(fit: BaseFit, site: str, latent: Values) -> Reading:
    observed = fit.idata["observed_data"][stored_name(site)].to_numpy()

    def look(given: tuple[Any, Values], draw: Values) -> Form:
        return form_of(terms_at(*given, draw)[site], observed)

    form = inspect_trace(look, (fit.model, fit.data), _at(latent, 0))
    by_column = form.is_joint or (len(form.shape) == 2 and form.shape[1] <= NARROW < form.shape[0])
    shape = form.shape[:1] if by_column else form.shape
    count, width = math.prod(shape), form.shape[1] if by_column else 1
    rows, draws, found = _evaluate(fit, site, latent, form, count, width)

    def by_row(values: Array) -> Array:
        """As (row, column). An interval's two ends count as its first."""
        values = values[..., 0] if values.shape == (*shape, 2) and width == 1 else values
        values = values if by_column else np.broadcast_to(values, shape)
        return np.broadcast_to(values.reshape(count, -1)[rows.chosen], (len(rows.chosen), width))

    mask, y = fit.likelihood.observed[site].seen_values, by_row(observed)
    y = y == np.arange(width) if form.route == "classes" else y
    seen = list((np.ones(y.shape, bool) if mask is None else by_row(mask)).T[:MOST_COLUMNS])
    positions = rows.chosen if fit.complete is None else np.flatnonzero(fit.complete)[rows.chosen]
    why_unordered = "The site has several axes, so no one order." * (len(shape) > 1)
    if Contract(fit.model).prepare and fit.sites[site].argument == "X":
        why_unordered = "A mixture's rows often come sorted by cluster."
    outcomes = []
    for column, kept in enumerate(seen):
        name = _name(fit, site, form, column if by_column else None)
        own = {field: values[..., column] for field, values in found.items()}
        own |= {"y": y[:, column].astype(float), "positions": positions}
        outcome = Outcome(name, form.kind, why_unordered=why_unordered, **own).take(kept)
        if not np.isfinite(outcome.lower + outcome.upper + outcome.log_density).all():
            raise Unreadable("Its density is not finite at every draw.")
        outcomes.append(outcome)
    return Reading(outcomes, seen, rows, shape, draws)


def _evaluate(
    fit: BaseFit, site: str, latent: Values, form: Form, count: int, width: int
) -> tuple[Rows, Array, Values]:
    """Choose rows and draws within the budget. The results are (draw, row, column)."""
    if not count * width:
        raise Unreadable("It has no values.")
    budget = MOST_VALUES // (width * (SIMULATION_COST if form.route == "simulated" else 1))
    most = int(np.clip(budget // FEWEST_DRAWS, FEWEST_ROWS, MOST_ROWS))
    rows = choose_rows(fit, site, _at(latent, _spaced(latent, SCREENING_DRAWS)), count, most)
    data, picked = fit.data, rows.chosen
    if rows.data is not None:
        data, picked = rows.data, np.arange(len(picked))
        form = form._replace(shape=(len(picked), *form.shape[1:]))
    given = (fit.model, data, site, tuple(form), width, picked)
    try:
        traced = in_float64(trace)(_chances, given, (keys_from(0, 1)[0], _at(latent, 0)))
    except NotImplementedError:
        raise Unreadable("Its distribution has neither a cdf nor a sample.") from None
    affordable = min(budget / len(picked), MOST_ARITHMETIC / traced.program.cost)
    draws = _spaced(latent, int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS)))
    return rows, draws, over_draws(_chances, given, (keys_from(0, len(draws)), _at(latent, draws)))


def _chances(given: Any, keyed: tuple[Any, Values]) -> dict[str, Any]:
    model, data, site, form, width, picked = given
    found = chances(terms_at(model, data, keyed[1])[site], Form(*form), as_key(keyed[0]))
    return {n: values.reshape(-1, width)[picked, :MOST_COLUMNS] for n, values in found.items()}


def _spaced(latent: Values, count: int) -> Array:
    total = len(next(iter(latent.values())))
    return np.linspace(0, total, min(count, total), endpoint=False).astype(int)


def _at(latent: Values, draws: Array | int) -> Values:
    return {name: values[draws] for name, values in latent.items()}


def _name(fit: BaseFit, site: str, form: Form, column: int | None) -> str:
    name = target_name(fit, site)
    if form.route == "classes":
        return f"{name} is {column if fit.classes is None else fit.classes[column]}"
    if column is not None:
        return column_name(fit, site, column)
    label = 1 if fit.classes is None else fit.classes[-1]
    return f"{name} is {label}" if form.kind == "class" else name
