"""Read an observed site for the checks, at a bounded number of draws and rows."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.chances import Form, Unreadable, chances, form_of
from workbench.api.datatree import stored_name
from workbench.api.reporting.glossary import column_name, target_name
from workbench.checks.critique.residuals import Outcome
from workbench.contract import Contract
from workbench.results import Array, Values
from workbench.runtime import in_float64
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import as_key, keys_from, terms_at
from workbench.stories.tracing import inspect_trace, trace

MOST_ROWS = 10_000
RUN = 10  # neighbouring rows, of a longer table
ODDEST = 20  # rows of a longer table, which are looked for in all of it
SCREENING_DRAWS = 4
MOST_COLUMNS = 10
FEWEST_DRAWS, MOST_DRAWS = 50, 500
MOST_VALUES = 1_000_000  # draws times rows times columns, if each is cheap
MOST_ARITHMETIC = 2e9
SIMULATION_COST = 5


class Reading(NamedTuple):
    """A site's outcomes. They cover the `chosen` of its rows, which it has in this `shape`."""

    outcomes: list[Outcome]
    seen: list[Array]  # for each outcome, which chosen rows its mask keeps
    chosen: Array
    sampled: Array  # which chosen rows were picked at random, and not for being odd
    shape: tuple[int, ...]
    draws: Array  # their positions, with the chains joined


def read_site(fit: BaseFit, site: str, latent: Values) -> Reading:
    observed = fit.idata["observed_data"][stored_name(site)].to_numpy()
    first = {name: values[0] for name, values in latent.items()}

    def look(given: Any, draw: Values) -> Form:
        return form_of(terms_at(*given, draw)[site], observed)

    form = inspect_trace(look, (fit.model, fit.data), first)
    by_column = form.is_joint or (len(form.shape) == 2 and form.shape[1] <= 4 < form.shape[0])
    shape = form.shape[:1] if by_column else form.shape
    rows = math.prod(shape)
    width = math.prod(form.shape) // max(rows, 1)
    budget = MOST_VALUES // (max(width, 1) * (SIMULATION_COST if form.route == "simulated" else 1))
    most = min(MOST_ROWS, max(budget // FEWEST_DRAWS, 200))
    data, chosen, sampled = fit.data, np.arange(rows), np.ones(rows, bool)
    picked = chosen
    if rows > most:
        few = _at(latent, _spaced(latent, SCREENING_DRAWS))
        densities = over_draws(_log_density, (fit.model, data, site), few)
        chosen, sampled = _choose(densities, rows, most)
        picked = chosen
        if len(shape) == 1 and (cut := _cut(fit, site, chosen, few, densities)):
            data, picked = cut, np.arange(len(chosen))
            form = form._replace(shape=(len(chosen), *form.shape[1:]))

    given = (fit.model, data, site, tuple(form), width, picked)
    cost = in_float64(trace)(_chances, given, (keys_from(0, 1)[0], first)).program.cost
    count = min(budget / max(len(chosen), 1), MOST_ARITHMETIC / cost)
    draws = _spaced(latent, int(np.clip(count, FEWEST_DRAWS, MOST_DRAWS)))
    found = over_draws(_chances, given, (keys_from(0, len(draws)), _at(latent, draws)))

    def by_row(values: Array) -> Array:
        """As (row, column). An interval's two ends count as its first."""
        is_interval = values.shape == (*shape, 2) and width == 1
        values = values[..., 0] if is_interval else values
        values = values if by_column else np.broadcast_to(values, shape)
        return np.broadcast_to(values.reshape(rows, -1)[chosen], (len(chosen), width))

    mask, y = fit.likelihood.observed[site].seen_values, by_row(observed).astype(float)
    seen = np.ones(y.shape, bool) if mask is None else by_row(mask)
    positions = chosen if fit.complete is None else np.flatnonzero(fit.complete)[chosen]
    outcomes, why_unordered = [], "The site has several axes, so no one order." * (len(shape) > 1)
    if Contract(fit.model).prepare and fit.sites[site].argument == "X":
        why_unordered = "A mixture's rows often come sorted by cluster."
    for column in range(min(width, MOST_COLUMNS)):
        own = {"zero": np.full((1, len(chosen)), np.nan)}
        own |= {name: values[..., column] for name, values in found.items()}
        values = y[:, column] == column if form.route == "classes" else y[:, column]
        name = _name(fit, site, form, column if by_column else None)
        outcome = Outcome(
            name, form.kind, values * 1.0, positions, **own, why_unordered=why_unordered
        ).take(seen[:, column])
        if not all(
            np.isfinite(a).all() for a in (outcome.lower, outcome.upper, outcome.log_density)
        ):
            raise Unreadable("Its density is not finite at every draw.")
        outcomes.append(outcome)
    return Reading(outcomes, list(seen.T[:MOST_COLUMNS]), chosen, sampled, shape, draws)


def _chances(given: Any, keyed: tuple[Any, Values]) -> dict[str, Any]:
    model, data, site, form, width, picked = given
    found = chances(terms_at(model, data, keyed[1])[site], Form(*form), as_key(keyed[0]))
    return {n: values.reshape(-1, width)[picked, :MOST_COLUMNS] for n, values in found.items()}


def _log_density(given: Any, draw: Values) -> Any:
    model, data, site = given
    return jnp.ravel(terms_at(model, data, draw)[site].log_density())


def _choose(densities: Array, rows: int, most: int) -> tuple[Array, Array]:
    """Random runs of rows, and those whose densities differ most between a few draws."""
    starts = np.random.default_rng(0).choice(rows // RUN, most // RUN, replace=False)
    sample = np.ravel(RUN * starts[:, None] + np.arange(RUN))
    oddness = np.ptp(densities, axis=0)
    oddness = oddness.reshape(rows, -1).sum(axis=1) if len(oddness) >= rows else np.zeros(rows)
    oddness[sample] = -np.inf
    count = min(ODDEST, rows - len(sample))
    chosen = np.union1d(sample, np.argpartition(oddness, -count)[-count:])
    return chosen, np.isin(chosen, sample)


def _cut(fit: BaseFit, site: str, chosen: Array, few: Values, densities: Array) -> Values | None:
    """The data of the chosen rows alone, if the story gives them the same densities that way."""
    rows = len(densities[0])
    cut = {
        n: v[chosen] if np.shape(v)[:1] == (rows,) else v
        for n, v in fit.data.items()
        if _is_plain(v)
    }
    cut = fit.data | cut
    with suppress(Exception):  # the story has sizes of its own, or a parameter for each row
        alone = over_draws(_log_density, (fit.model, cut, site), few)
        if np.allclose(alone, densities[:, chosen], rtol=1e-9):
            return cut
    return None


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and len(value) > 200


def _spaced(latent: Values, count: int) -> Array:
    total = len(next(iter(latent.values())))
    return np.linspace(0, total, min(count, total), endpoint=False).astype(int)


def _at(latent: Values, draws: Array) -> Values:
    return {name: values[draws] for name, values in latent.items()}


def _name(fit: BaseFit, site: str, form: Form, column: int | None) -> str:
    name = target_name(fit, site)
    if form.route == "classes":
        return f"{name} is {column if fit.classes is None else fit.classes[column]}"
    if column is not None:
        return column_name(fit, site, column)
    label = 1 if fit.classes is None else fit.classes[-1]
    return f"{name} is {label}" if form.kind == "class" else name
