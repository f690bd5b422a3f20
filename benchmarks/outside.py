"""Fit models that others wrote, at default settings: python -m benchmarks.outside FOLDER

FOLDER has outside.py, whose `load(name)` gives a NumPyro function and its data, and reference.json
with quantiles for some of them. Figures are medians over the seeds, except where they say not.
"""

import argparse
import json
import runpy
import time
import warnings
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import workbench as wb
from benchmarks.speed.process import print_row
from workbench.checks.draws.diagnostics import diagnose, effective_size
from workbench.results import Array, Values

TAILS = {0.05: 0, 0.95: 2}  # each tail's place among a reference's quantiles
FALSE_ALARMS = 1e-3  # for each fit
COLUMNS = (
    "Model",
    "Clean",
    "Tails match",
    "Bulk ESS",
    "Tail ESS",
    "Gradients after warm-up",
    "Divergences, in all",
    "CPU s",
    "Wall s",
    "Wall s, first",
)


class Outcome(NamedTuple):
    complaints: list[str]  # from the diagnostics
    wrong_tails: list[str]
    bulk: float
    tail: float
    gradients: int
    divergences: int
    cpu_seconds: float
    wall_seconds: float


def read_references(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "reference.json").read_text()))


def wrong_tails(draws: Values, reference: dict[str, Any]) -> list[str]:
    """Describe each tail that differs from the reference's by more than Monte Carlo error.

    The share of draws below the reference's quantile is tested as a binomial proportion, whose
    variance is the sum of both sides'. The likelihood ratio allows for its skew at a low ESS.
    """
    limit = special.chdtri(1, FALSE_ALARMS / (len(TAILS) * len(reference["quantiles"])))
    found = []
    for parameter, quantiles in reference["quantiles"].items():
        series = scalar_draws(draws, parameter)
        for level, place in TAILS.items():
            share = np.mean(series < quantiles[place])
            (ess,) = effective_size(series[..., None], "quantile", prob=level)
            divergence = special.rel_entr([share, 1 - share], [level, 1 - level]).sum()
            if not 2 * divergence / (1 / ess + 1 / reference["ess"]) < limit:
                found.append(f"{share:.1%} of {parameter} is below its {level:.0%} quantile.")
    return found


def scalar_draws(draws: Values, parameter: str) -> Array:
    """The draws of a parameter in Stan's notation, which counts from 1."""
    name, _, index = parameter.rstrip("]").partition("[")
    return draws[name][..., int(index) - 1] if index else draws[name]


def fit_once(model: Any, data: Values, seed: int, reference: dict[str, Any] | None) -> Outcome:
    cpu, wall = time.process_time(), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # diagnosed below
        fit = wb.fit(model, data, seed=seed, progress=False)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    draws, statistics = fit.draws, fit.idata["sample_stats"]
    derived = [name for name, site in fit.sites.items() if site.kind == "deterministic"]
    diagnosis = diagnose(draws, statistics["diverging"].to_numpy(), {}, derived)
    return Outcome(
        diagnosis.faults + diagnosis.doubts,
        wrong_tails(draws, reference) if reference else [],
        diagnosis.figures.get("bulk ESS", 0),
        diagnosis.figures.get("tail ESS", 0),
        int(statistics["n_steps"].sum()) * fit.idata.attrs["thinning"],
        int(statistics["diverging"].sum()),
        cpu,
        wall,
    )


def summary(outcomes: list[Outcome], *, has_reference: bool) -> list[str]:
    complaints, tails, bulk, tail, gradients, divergences, cpu, wall = zip(*outcomes, strict=True)
    return [
        f"{complaints.count([])} / {len(outcomes)}",
        f"{tails.count([])} / {len(outcomes)}" if has_reference else "",
        *(f"{median(figure):,.0f}" for figure in (bulk, tail, gradients)),
        f"{sum(divergences):,}",
        *(f"{seconds:.2f}" for seconds in (median(cpu), median(wall), wall[0])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", help="by default, all of them")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--why", action="store_true", help="say what was wrong with each seed")
    options = parser.parse_args()
    outside = runpy.run_path(str(options.folder / "outside.py"))
    references = read_references(options.folder)
    if unknown := set(options.models or ()) - set(outside["POSTERIORS"]):
        parser.error(f"there is no model {min(unknown)!r} in {list(outside['POSTERIORS'])}")

    print_row(*COLUMNS, heading=True)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in options.models or outside["POSTERIORS"]:
        model, data = outside["load"](name)
        outcomes = [fit_once(model, data, seed, references.get(name)) for seed in seeds]
        print_row(name, *summary(outcomes, has_reference=name in references))
        for seed, outcome in zip(seeds, outcomes, strict=True):
            if options.why and (reasons := outcome.complaints + outcome.wrong_tails):
                print(f"    Seed {seed}:", *reasons, flush=True)


if __name__ == "__main__":
    main()
