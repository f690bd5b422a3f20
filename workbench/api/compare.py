"""Which of several fits would predict new rows best."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.api.fit import Fit
from workbench.api.loo import Terms, leave_one_out
from workbench.results import NoReference, Values
from workbench.sampling.replay import sites_at
from workbench.sampling.runtime import in_float64
from workbench.sampling.staging import trace
from workbench.sampling.target import offered

FEWEST_DRAWS = 100
MOST_EXACT_TERMS = 20_000  # past this the exact terms are slow, and importance sampling is easy


def compare(fits: Mapping[str, Fit], *, exact: bool = True) -> pd.DataFrame:
    """Rank fits to the same observations by leave-one-out cross-validation, the best first.

    elpd, se:        the summed log density of each row given the others, by ArviZ's PSIS
    elpd_diff, dse:  the difference from the best fit, and its standard error
    p:               the effective number of parameters
    max_pareto_k, unreliable_rows, warning:  where importance sampling cannot be trusted
    exact_elpd, log_evidence:  from the model's exact form; NaN if it has none, or `exact` is off
    """
    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise TypeError("Pass a dict of named fits, such as {'line': fit, 'curve': other}.")
    if not fits:
        raise ValueError("There are no fits to compare.")
    first = next(iter(fits))
    for name, fit in fits.items():
        if not fit.observed:
            raise ValueError(f"{name!r} has no observed site, so it predicts nothing.")
        if _draw_count(fit) < FEWEST_DRAWS:
            raise ValueError(f"{name!r} has {_draw_count(fit)} draws; {FEWEST_DRAWS} are needed.")
        if name != first and (difference := _difference(fits[first], fit)):
            raise ValueError(f"{first!r} and {name!r} cannot be compared: {difference}")

    terms = {name: leave_one_out(fit) for name, fit in fits.items()}
    if len(counts := {len(own.elpd) for own in terms.values()}) > 1:
        raise ValueError(
            f"The fits split their observations into different numbers of terms, {sorted(counts)}. "
            "A multivariate distribution makes its values one term."
        )
    order = sorted(fits, key=lambda name: -np.nan_to_num(terms[name].elpd.sum(), nan=-np.inf))
    rows = [_row(name, fits[name], terms[name], terms[order[0]], exact) for name in order]
    table = pd.DataFrame(rows, index=pd.Index(order, name="fit"))
    table.insert(0, "rank", range(len(order)))
    return table


def _row(name: str, fit: Fit, terms: Terms, best: Terms, exact: bool) -> dict[str, Any]:
    limit = min(1 - 1 / np.log10(_draw_count(fit)), 0.7)  # ArviZ's threshold
    unreliable = int(np.sum((terms.pareto_k > limit) | ~np.isfinite(terms.elpd)))
    exact_elpd, log_evidence = _exact_values(fit, len(terms.elpd)) if exact else (np.nan, np.nan)
    if unreliable:
        advice = "" if np.isnan(exact_elpd) else " Use exact_elpd."
        warnings.warn(
            f"{name!r}: Pareto k is above {limit:.2g} for {unreliable} of {len(terms.elpd):,} "
            f"rows, so its elpd may be too high.{advice}",
            stacklevel=3,
        )
    difference = terms.elpd - best.elpd
    return {
        "elpd": terms.elpd.sum(),
        "se": np.sqrt(len(difference) * terms.elpd.var(ddof=1)),
        "elpd_diff": difference.sum(),
        "dse": np.sqrt(len(difference) * difference.var()),
        "p": np.sum(terms.fitted - terms.elpd),
        "max_pareto_k": np.fmax.reduce(terms.pareto_k),
        "unreliable_rows": unreliable,
        "warning": bool(unreliable),
        "exact_elpd": exact_elpd,
        "log_evidence": log_evidence,
    }


def _exact_values(fit: Fit, count: int) -> tuple[float, float]:
    elpd = log_evidence = np.nan
    try:
        if hasattr(fit.model, "exact"):
            posterior = fit.model.exact(**fit.data)
            log_evidence = posterior.log_evidence
            if posterior.leave_one_out and count <= MOST_EXACT_TERMS:
                elpd = float(np.sum(posterior.leave_one_out()))
    except NoReference:
        pass
    return elpd, log_evidence


def _draw_count(fit: Fit) -> int:
    sizes = fit.idata["posterior"].sizes
    return int(sizes["chain"] * sizes["draw"])


def _difference(one: Fit, other: Fit) -> str | None:
    """Say how two fits' observations differ, if they do."""
    names = [fit.encoding and fit.encoding.target for fit in (one, other)]
    ours, theirs = (
        np.concatenate(
            [np.ravel(values) for values in fit.idata["observed_data"].data_vars.values()]
        )
        for fit in (one, other)
    )
    same = np.array_equal(ours, theirs)
    if not same and all(names) and names[0] != names[1]:
        return f"they have different targets, {names[0]!r} and {names[1]!r}."
    remedy = "Fit both to the rows that are complete in every column that either uses."
    if len(ours) != len(theirs):
        return f"they were fitted to different rows, {len(ours):,} and {len(theirs):,}. {remedy}"
    masks = [fit.complete for fit in (one, other) if fit.complete is not None]
    if len(masks) == 2 and len(masks[0]) == len(masks[1]) and (masks[0] != masks[1]).any():
        return f"they left out different rows for missing values. {remedy}"
    if not same:
        at = int(np.argmax(ours != theirs))
        return (
            f"they have different targets or rows; observation {at} is {ours[at]:g} in one and "
            f"{theirs[at]:g} in the other."
        )
    if _is_discrete(one) != _is_discrete(other):
        return "one gives its target a probability, and the other a density."
    return None


@in_float64
def _is_discrete(fit: Fit) -> bool:
    if fit.classes is not None or offered(fit.model, "pointwise"):
        return fit.classes is not None
    found: list[bool] = []

    def look(given: Any, draw: Values) -> None:
        sites = sites_at(given[0], given[1], draw, fit.observed).values()
        found.extend(site["fn"].support.is_discrete for site in sites)

    trace(look, (fit.model, fit.data), {name: v[0, 0] for name, v in fit.draws.items()})
    return any(found)
