"""Does the model suit the data?"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.api.critiquing.chances import Unreadable
from workbench.api.critiquing.inputs import inputs_of, read_others
from workbench.api.critiquing.outcomes import FEWEST_DRAWS, MOST_COLUMNS, read_site
from workbench.api.critiquing.parameters import prior_draws, read_parameters
from workbench.api.critiquing.result import Critique, Line
from workbench.api.critiquing.sentences import sentence
from workbench.checks.critique.examine import CHECKS, examine, with_priors
from workbench.checks.critique.priors import find_conflicts
from workbench.checks.critique.probes import Probe, skipped
from workbench.checks.critique.residuals import Input
from workbench.checks.critique.sway import Estimates
from workbench.results import Values

MOST_SITES = 4
MOST_INPUTS = 100


def critique(fit: BaseFit, others: Any = None, *, prior_factors: Collection[str] = ()) -> Critique:
    """Look for ways in which the model does not suit its data, and say what to try.

    Args:
        fit: Of a built-in model or of your own function.
        others: Columns that the model left out, such as a site or a date, to examine as its inputs
            are. A data frame or a dict, with the rows of the data that was fitted.
        prior_factors: As for `wb.compare`: the factors that belong to the prior.

    Example:
        >>> x = np.linspace(-2, 2, 30)
        >>> y = x**2 + 0.3 * np.random.default_rng(0).normal(size=30)
        >>> wb.critique(wb.fit(LinearRegression(), {"X": x, "y": y})).status
        'doubtful'
    """
    if not isinstance(fit, BaseFit):
        raise TypeError(f"critique takes a Fit, from wb.fit or wb.load; got {type(fit).__name__}.")
    extra = [] if others is None else read_others(fit, others)
    prior_factors = [prior_factors] if isinstance(prior_factors, str) else prior_factors
    try:
        latent = _latent(fit)
        estimates, priors, left = read_parameters(fit, latent)
        if not estimates.names:
            raise Unreadable("No estimate differs between the draws.")
    except Unreadable as why:
        return _unexamined(str(why))
    thinned = estimates.draws[prior_draws(len(estimates.draws))]
    conflicts = find_conflicts(priors, estimates._replace(draws=thinned))
    conflicts += [Probe("prior", (site,), note=why) for site, why in left.items()]
    lines = [Line("", each, sentence(each, fit) if each.found else "") for each in conflicts]
    notes = [f"The draws are unreliable, and so is this critique. {fit.alarm}"] if fit.alarm else []
    if not fit.observed:
        lines += [Line("", each) for each in skipped(CHECKS, "The model observes no site.")]
    for at, site in enumerate(fit.observed):
        try:
            if at >= MOST_SITES:
                raise Unreadable(f"Only the first {MOST_SITES} observed sites are examined.")
            _require_rows(fit, site, prior_factors)
            lines += _examine_site(fit, site, latent, estimates, extra, conflicts, notes)
        except Unreadable as why:
            lines += [Line(site, each) for each in skipped(CHECKS, str(why))]
    return Critique(tuple(lines), tuple(dict.fromkeys(notes)))


def unasked(fit: BaseFit) -> Critique:
    """For a page or a command whose own job must not fail with the critique."""
    try:
        return critique(fit)
    except Exception as error:
        return _unexamined(f"The critique failed. {type(error).__name__}: {error}")


def _unexamined(why: str) -> Critique:
    return Critique(tuple(Line("", each) for each in skipped(["prior", *CHECKS], why)))


def _latent(fit: BaseFit) -> Values:
    try:
        latent = fit.latent_draws()
        fit.likelihood  # noqa: B018  it refuses a mask that depends on the parameters
    except ValueError as why:
        raise Unreadable(why) from None
    if len(next(iter(latent.values()))) < FEWEST_DRAWS:
        raise Unreadable(f"The checks need {FEWEST_DRAWS} draws.")
    if not all(np.isfinite(values.sum()) for values in latent.values()):
        raise Unreadable("Some draws are not finite.")
    return latent


def _require_rows(fit: BaseFit, site: str, prior_factors: Collection[str]) -> None:
    for name in (name for name in fit.likelihood.factors if name not in prior_factors):
        raise Unreadable(
            f"Factor {name!r} may hold part of the likelihood. If it belongs to the prior, pass "
            f"prior_factors=[{name!r}]."
        )
    if fit.likelihood.observed[site].weighted:
        raise Unreadable("Its rows are scaled by weights, which a replicate would not have.")


def _examine_site(
    fit: BaseFit,
    site: str,
    latent: Values,
    estimates: Estimates,
    extra: Sequence[Input],
    conflicts: Sequence[Probe],
    notes: list[str],
) -> Iterator[Line]:
    """It adds to `notes` whatever it had to leave out."""
    reading = read_site(fit, site, latent)
    rows, outcomes = int(np.prod(reading.shape)), reading.outcomes
    chosen, sampled, _ = reading.rows
    inputs = list(itertools.islice(inputs_of(fit, site, reading), MOST_INPUTS + 1))
    if len(inputs) > MOST_INPUTS:
        notes.append(f"Only the first {MOST_INPUTS} inputs were examined.")
    known = {each.name for each in inputs}
    extra = [each.take(chosen) for each in extra if len(each.values) == rows]
    extra = [each for each in extra if each.name not in known]
    if rows > len(chosen):
        notes.append(f"Patterns were sought in a random {sampled.sum():,} of {rows:,} rows.")
    if len(outcomes) == MOST_COLUMNS:
        notes.append(f"At most the first {MOST_COLUMNS} columns or classes were examined.")
    columns = len(outcomes) * min(len(fit.observed), MOST_SITES)
    estimates = estimates._replace(draws=estimates.draws[reading.draws])
    for outcome, seen in zip(outcomes, reading.seen, strict=True):
        own = [each.take(seen) for each in (*inputs[:MOST_INPUTS], *extra)]
        probes = examine(outcome, own, estimates, sampled[seen], rows, columns)
        for probe in with_priors(probes, conflicts):
            words = sentence(probe, fit, outcome, [e.name for e in extra]) if probe.found else ""
            yield Line(outcome.name, probe, words)
