"""Effective draws per second on models that others wrote, beside CmdStan and nutpie."""

import json
import runpy
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.outside import read_references, wrong_tails
from benchmarks.speed.judge import Judge, judgement
from benchmarks.speed.process import PEERS_ENVIRONMENT, Worker, print_row
from benchmarks.speed.rates import Runs, print_table, race
from workbench.checks.draws.diagnostics import diagnose
from workbench.stories.sites import describe

OURS = "function"
# A peer's chains already fill the cores, and idle BLAS threads would spin on its CPU clock.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def make_judge(derived: list[str], reference: dict[str, Any] | None) -> Judge:
    """Where there is no reference, R-hat alone decides."""

    def judge(draws: dict[str, Any]) -> dict[str, Any]:
        tails = wrong_tails(draws, reference) if reference else []
        figures = diagnose(draws, None, {}, derived).figures
        chains = len(next(iter(draws.values())))
        return judgement(figures, agrees=not tails) | {"wrong_tails": tails, "chains": chains}

    return judge


def race_on(name: str, model: Any, data: dict[str, Any], options: Any) -> Runs:
    """Every sampler is judged on the same sites: the function's latent and deterministic ones."""
    kinds = {site: own.kind for site, own in describe(model, data).items()}
    sites = [site for site, kind in kinds.items() if kind != "observed"]
    derived = [site for site in sites if kinds[site] == "deterministic"]
    judge = make_judge(derived, read_references(options.folder).get(name))
    workers = {
        sampler: Worker(sampler, options, **({} if sampler == OURS else ONE_BLAS_THREAD))
        for sampler in options.samplers
        if sampler in (OURS, *PEERS_ENVIRONMENT)
    }
    try:
        job = {"model": name, "sites": sites, "chains": options.chains}
        return race(job, judge, workers, options)
    finally:
        for worker in workers.values():
            worker.stop()


def read_results(file: Path) -> dict[str, Runs]:
    return json.loads(file.read_text()) if file.exists() else {}


def print_runs(results: dict[str, Runs]) -> None:
    figures = {
        "chains": "Chains",
        "bulk": "Bulk ESS",
        "tail": "Tail ESS",
        "divergences": "Divergences",
    }
    print_row("Medians", "Right", *figures.values(), "CPU s", "Wall s", heading=True)
    for name, runs in results.items():
        for sampler, own in runs.items():
            if ended := [run for run in own if "stopped" not in run]:
                print_row(
                    f"{name}, {sampler}",
                    f"{sum(run['right'] for run in ended)} / {len(own)}",
                    *(f"{median(run[key] for run in ended):,.0f}" for key in figures),
                    *(f"{median(run[key] for run in ended):.2f}" for key in ("cpu", "wall")),
                )


def with_peers_excused(runs: Runs) -> Runs:
    """Count every run that a peer finished as right, so that no model lacks a peer."""
    return {
        sampler: own if sampler == OURS else [run | {"right": "stopped" not in run} for run in own]
        for sampler, own in runs.items()
    }


def run(options: Any) -> None:
    if not (functions := options.folder / "outside.py").exists():
        raise SystemExit(f"The outside part needs a folder of models, but there is no {functions}.")
    outside = runpy.run_path(str(functions))
    names = options.models or list(outside["POSTERIORS"])
    if unknown := set(names) - set(outside["POSTERIORS"]):
        raise SystemExit(f"There is no model {min(unknown)!r} in {list(outside['POSTERIORS'])}.")

    file = options.results or options.build / "outside.json"
    for name in names:
        runs = race_on(name, *outside["load"](name), options)
        results = read_results(file)  # which another command may have added to meanwhile
        results[name] = results.get(name, {}) | runs
        file.write_text(json.dumps(results, indent=1))

    chosen = {name: results[name] for name in names}
    print_runs(chosen)
    print_table(chosen, OURS, options.clock, f"Right runs, by {options.clock} time")
    excused = {name: with_peers_excused(runs) for name, runs in chosen.items()}
    print_table(excused, OURS, options.clock, "With peers' wrong runs too")
