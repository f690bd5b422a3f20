"""Decide whether a run's draws are right, and how many are effective."""

from collections.abc import Callable
from typing import Any

import numpy as np
from arviz_base import from_dict

import workbench as wb
from benchmarks.speed import stories
from benchmarks.speed.built_in import built_in, in_common_form
from benchmarks.speed.cases import Case
from workbench.checks.diagnostics import effective_size
from workbench.exact.posterior import stack

REFERENCE_DRAWS = 40_000
DISAGREEING_RHAT = 1.05


def make_judge(case: Case) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """The reference is the exact posterior or, where there is none, a run ten times as long.

    A few divergences or a low ESS do not disqualify a run; a failed comparison or chains that
    disagree do.
    """
    own = built_in(case)
    model, data = own or (getattr(stories, case.family), case.data)
    try:
        if case.family == "gaussians" or not hasattr(model, "exact"):
            raise wb.NoReference
        draws = {name: v[None] for name, v in model.exact(**data).draws(REFERENCE_DRAWS).items()}
    except wb.NoReference:
        draws = wb.fit(model, data, seed=10**6, draws=REFERENCE_DRAWS // 4).draws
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
        figures = verdict.diagnostics
        right = verdict.status != "fail" and figures["R-hat"] < DISAGREEING_RHAT
        return {
            "right": right,
            "bulk": figures.get("bulk ESS", 0),
            "tail": figures.get("tail ESS", 0),
        }

    return judge


def _counted(case: Case, draws: dict[str, Any]) -> dict[str, Any]:
    if case.family == "gaussians":
        order = np.argsort(draws["mean"], axis=-1)
        return {name: np.take_along_axis(draws[name], order, axis=-1) for name in case.sites}
    return {name: draws[name] for name in case.sites}
