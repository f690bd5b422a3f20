"""Which of several fits would predict new rows best."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import stored_name
from workbench.api.loo import Terms, leave_one_out
from workbench.api.verify import Subject
from workbench.exact.posterior import Posterior
from workbench.progress import shown_as
from workbench.results import Array, NoReference
from workbench.stories.sites import Problem, any_value, run
from workbench.stories.terms import Term, is_latent, unsimulated_part
from workbench.stories.tracing import inspect_trace

FEWEST_DRAWS = 100
MOST_EXACT_TERMS = 20_000  # past this the exact terms are slow, and importance sampling is easy


@shown_as("comparing")
def compare(
    fits: Mapping[str, BaseFit], *, exact: bool = True, prior_factors: Collection[str] = ()
) -> pd.DataFrame:
    """Rank fits to the same observations by leave-one-out cross-validation, the best first.

    The score is elpd = Σ log p(y_i | the other rows), by Pareto-smoothed importance sampling.
    docs/your-own-data.md explains each column of the table.

    Args:
        fits: By name.
        exact: Whether to add `exact_elpd` and `log_evidence`, where a reference gives them.
            That is the reference of `wb.verify`, which is found once for each fit.
        prior_factors: The names of any numpyro.factor that is part of the prior. Others are
            refused, since they could hold part of the likelihood.

    Example:
        >>> model, data = wb.models.LinearRegression.example()
        >>> fits = {"all": wb.fit(model, data), "one": wb.fit(model, data | {"X": data["X"][:, 2]})}
        >>> wb.compare(fits).index[0]
        'all'
    """
    if not isinstance(fits, Mapping) or not all(isinstance(fit, BaseFit) for fit in fits.values()):
        raise TypeError("Pass a dict of named fits, such as {'line': fit, 'curve': other}.")
    if not fits:
        raise ValueError("There are no fits to compare.")
    first = next(iter(fits))
    for name, fit in fits.items():
        try:
            fit.likelihood.require_rows(prior_factors)
        except ValueError as error:
            raise ValueError(f"{name!r} cannot be compared. {error}") from None
        if not fit.observed:
            raise ValueError(f"{name!r} has no observed site, so it predicts nothing.")
        if _draw_count(fit) < FEWEST_DRAWS:
            raise ValueError(f"{name!r} has {_draw_count(fit)} draws; {FEWEST_DRAWS} are needed.")
        if name != first and (difference := _difference(_Scored.of(fits[first]), _Scored.of(fit))):
            raise ValueError(f"{first!r} and {name!r} cannot be compared: {difference}")

    terms = {name: leave_one_out(fit) for name, fit in fits.items()}
    if len(counts := {len(own.elpd) for own in terms.values()}) > 1:
        raise ValueError(
            f"The fits split their observations into different numbers of terms, {sorted(counts)}. "
            "A multivariate distribution makes its values one term."
        )
    if counts == {1}:
        raise ValueError(
            f"Site {fits[first].observed[0]!r} is a single term, so there are no rows to leave "
            "out. Write one distribution for each row, given the others or given latent values."
        )
    order = sorted(fits, key=lambda name: -np.nan_to_num(terms[name].elpd.sum(), nan=-np.inf))
    rows = [_row(name, fits[name], terms[name], terms[order[0]], exact) for name in order]
    table = pd.DataFrame(rows, index=pd.Index(order, name="fit"))
    table.insert(0, "rank", range(len(order)))
    return table


def _row(name: str, fit: BaseFit, terms: Terms, best: Terms, exact: bool) -> dict[str, Any]:
    limit = min(1 - 1 / np.log10(_draw_count(fit)), 0.7)  # ArviZ's threshold
    unreliable = int(np.sum((terms.pareto_k > limit) | ~np.isfinite(terms.elpd)))
    reference = Subject(fit).reference if exact else None
    exact_elpd = log_evidence = evidence_error = np.nan
    if isinstance(reference, Posterior):
        if reference.leave_one_out and len(terms.elpd) <= MOST_EXACT_TERMS:
            with suppress(NoReference):
                exact_elpd = float(np.sum(reference.leave_one_out()))
        if not reference.shares_density or _has_normalised_prior(fit):
            log_evidence, evidence_error = reference.log_evidence, reference.log_evidence_error
    if unreliable:
        advice = "" if np.isnan(exact_elpd) else " Use exact_elpd."
        warnings.warn(
            f"{name!r}: Pareto k is above {limit:.2g} for {unreliable} of {len(terms.elpd):,} "
            f"rows, so its elpd may be too high.{advice}",
            stacklevel=4,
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
        "log_evidence_error": np.nan if np.isnan(log_evidence) else evidence_error,
    }


def _has_normalised_prior(fit: BaseFit) -> bool:
    """Otherwise the density's integral is the evidence times an unknown constant."""

    def read(given: Problem) -> bool:
        sites = run(*given, any_value)
        return not any(
            unsimulated_part(sites, name)
            or (is_latent(site) and isinstance(Term(site).family, dist.ImproperUniform))
            for name, site in sites.items()
        )

    return inspect_trace(read, Problem(fit.model, fit.data))


def _draw_count(fit: BaseFit) -> int:
    sizes = fit.idata["posterior"].sizes
    return int(sizes["chain"] * sizes["draw"])


class _Scored(NamedTuple):
    """The observations that a fit's likelihood scores, with masked ones left out."""

    target: str | None
    kept: Array | None  # which rows of a table, or entries under a mask
    values: Array
    censoring: Array
    discrete: Array

    @classmethod
    def of(cls, fit: BaseFit) -> "_Scored":
        parts = []
        for name, site in fit.likelihood.observed.items():
            values = fit.idata["observed_data"][stored_name(name)].to_numpy()
            seen = True if site.seen_values is None else site.seen_values
            censoring = 0 if site.censoring is None else site.censoring
            parts.append(
                list(map(np.ravel, np.broadcast_arrays(seen, values, censoring, site.discrete)))
            )
        seen, *columns = map(np.concatenate, zip(*parts, strict=True))
        kept = fit.complete if seen.all() else seen
        return cls(fit.encoding.target if fit.encoding else None, kept, *(c[seen] for c in columns))


def _difference(one: _Scored, other: _Scored) -> str | None:
    """Say how two fits' observations differ, if they do."""
    ours, theirs = one.values, other.values
    same = np.array_equal(ours, theirs)
    if not same and one.target and other.target and one.target != other.target:
        return f"they have different targets, {one.target!r} and {other.target!r}."
    remedy = "Fit both to the rows that are complete in every column that either uses."
    if len(ours) != len(theirs):
        return f"they were fitted to different rows, {len(ours):,} and {len(theirs):,}. {remedy}"
    masks = [fit.kept for fit in (one, other) if fit.kept is not None]
    if len(masks) == 2 and len(masks[0]) == len(masks[1]) and (masks[0] != masks[1]).any():
        return f"they left out different rows, by masks or for missing values. {remedy}"
    if not same:
        at = int(np.argmax(ours != theirs))
        return (
            f"they have different targets or rows; observation {at} is {ours[at]:g} in one and "
            f"{theirs[at]:g} in the other."
        )
    if (differs := one.censoring != other.censoring).any():
        return f"observation {differs.argmax()} is censored differently in each."
    if (one.discrete != other.discrete).any():
        return "one gives its target a probability, and the other a density."
    return None
