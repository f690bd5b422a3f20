"""Decide whether a run's draws are right, and how many are effective."""

from collections.abc import Callable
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


def make_judge(case: Case) -> Callable[[dict[str, Any]], dict[str, Any]]:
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
