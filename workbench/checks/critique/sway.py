"""Rows that the other rows would not have predicted, and that move an estimate."""

from typing import NamedTuple

import numpy as np

from workbench.checks.critique.probes import Probe, limit_for, pull
from workbench.checks.critique.residuals import Outcome, Residuals, normal_score
from workbench.results import Array, Evidence

SMALLEST_PULL = 0.5  # posterior sds
ORDINARY_ROWS = 2500  # in a longer table an sd is too small to matter, so the pull must grow
MOST_ROWS = 20


class Estimates(NamedTuple):
    """What a fit reports, as (draw, estimate). None of them is constant."""

    names: list[str]
    draws: Array


def find_sway(
    outcome: Outcome, residuals: Residuals, estimates: Estimates, rows: int, columns: int
) -> tuple[Probe, Array]:
    """Also return the rows that were found. `rows` counts those of the whole table.

    A row draws the fit towards itself, so its residual is divided by the sd that this leaves it.
    """
    nearest = np.clip(0, normal_score(outcome.lower), normal_score(outcome.upper)).mean(axis=0)
    absorbed = residuals.expected.var(axis=0, ddof=1)
    uncertain = 3 * np.sqrt(2 / len(residuals.expected))  # the Monte Carlo error of `absorbed`
    surprise = np.abs(nearest) / np.sqrt(
        np.maximum(1 - absorbed, uncertain * np.minimum(absorbed, 1))
    )
    limit = limit_for(rows * columns, sides=2)
    worst = np.argsort(surprise)[::-1][: np.clip(np.sum(surprise > limit), 1, MOST_ROWS)]
    pulls = np.abs([pull(estimates.draws, outcome.log_density[:, row]) for row in worst])
    smallest = SMALLEST_PULL * np.sqrt(max(1, rows / ORDINARY_ROWS))
    order = np.argsort(pulls.max(axis=1))[::-1]
    swaying = worst[order[pulls.max(axis=1)[order] >= smallest]]
    facts = {"rows": outcome.positions[swaying].tolist()}
    facts["estimate"] = estimates.names[pulls[order[0]].argmax()]
    labels = ("row", f"residual of {outcome.name}")
    marked = np.isin(np.arange(len(surprise)), swaying).astype(int)
    evidence = Evidence("rows", outcome.positions, surprise * np.sign(nearest), labels, sets=marked)
    probe = Probe("sway", (), surprise.max(), limit, pulls.max(), smallest, 0.0, facts, evidence)
    return probe, swaying if probe.found else swaying[:0]
