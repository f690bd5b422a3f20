"""Decide whether a run's draws are right, and how many are effective."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from arviz_base import from_dict

import workbench as wb
from benchmarks.speed import stories
from benchmarks.speed.built_in import built_in, in_common_form
from benchmarks.speed.cases import Case
from workbench.checks.draws.diagnostics import effective_size
from workbench.exact.posterior import stack

REFERENCE_DRAWS = 40_000
DISAGREEING_RHAT = 1.05

type Judge = Callable[[dict[str, Any]], dict[str, Any]]


def make_judge(case: Case) -> Judge:
    """The reference is draws from an enumerated posterior, or else a long run of ours, which must
    itself pass its verdict where the model has an exact form.

    A few divergences or a low ESS do not disqualify a run; a failed comparison or chains that
    disagree do.
    """
    own = built_in(case)
    model, data = own or (getattr(stories, case.family), case.data)
    if case.family in ("sign", "mixture_prior"):
        draws = {name: v[None] for name, v in model.exact(**data).draws(REFERENCE_DRAWS).items()}
    else:
        length = 1000 if case.family == "network" else REFERENCE_DRAWS // 4
        fit = wb.fit(model, data, seed=10**6, draws=length)
        if case.family in ("regression", "gp"):
            wb.verify(fit).raise_unless_passed()
        draws = fit.draws
    draws = _counted(case, in_common_form(case, draws) if own else draws)
    shapes = {name: values.shape[2:] for name, values in draws.items()}
    series = stack(shapes, draws)
    pooled = series.reshape(-1, series.shape[-1])
    reference = wb.Posterior(
        "reference draws",
        shapes,
        pooled.mean(axis=0),
        np.atleast_2d(np.cov(pooled.T)),
        lambda rng, count: rng.choice(pooled, count),
        error=float(effective_size((series - pooled.mean(axis=0)) ** 2).min() ** -0.5),
    )

    def judge(draws: dict[str, Any]) -> dict[str, Any]:
        verdict = wb.verify(from_dict({"posterior": _counted(case, draws)}), exact=reference)
        return judgement(verdict.diagnostics, agrees=verdict.status != "fail")

    return judge


def judgement(figures: Mapping[str, float], *, agrees: bool) -> dict[str, Any]:
    """`figures` are a run's diagnostics, and are missing where its chains are frozen."""
    r_hat = figures.get("R-hat")
    return {
        "right": agrees and r_hat is not None and r_hat < DISAGREEING_RHAT,
        "r_hat": r_hat,
        "bulk": figures.get("bulk ESS", 0),
        "tail": figures.get("tail ESS", 0),
    }


def _counted(case: Case, draws: dict[str, Any]) -> dict[str, Any]:
    if case.family == "gaussians":
        order = np.argsort(draws["mean"], axis=-1)
        return {name: np.take_along_axis(draws[name], order, axis=-1) for name in case.sites}
    return {name: draws[name] for name in case.sites}
