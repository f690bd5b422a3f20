"""Effective draws per second of a warm call, beside other samplers."""

import json
import time
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.speed.cases import ROWS, make_case
from benchmarks.speed.judge import Judge, make_judge
from benchmarks.speed.process import COMPILE_LIMIT, OURS, Worker, print_row

COMPILES_ON_FIRST_RUN = (*OURS, "NumPyro")
SETTLE = 0.15  # seconds, for the last process's BLAS threads to stop spinning
HOPELESS = 4  # a peer this many times behind the best peer's first run gets no more seeds

type Runs = dict[str, list[dict[str, Any]]]  # of one case, by sampler


def race(job: dict[str, Any], judge: Judge, workers: dict[str, Worker], options: Any) -> Runs:
    """Run every sampler on the case that `job` names, in turn for each seed."""
    out = str(options.build / "draws.npz")
    runs: Runs = {sampler: [] for sampler in workers}
    racing = list(workers)
    for seed in range(options.seeds):
        for sampler in racing:
            worker, answer = workers[sampler], {}
            if seed == 0:
                answer = worker.ask(COMPILE_LIMIT, **job)
                if sampler in COMPILES_ON_FIRST_RUN and "stopped" not in answer:
                    answer = worker.ask(options.limit + 10, seed=options.seeds, out=out)
            if "stopped" not in answer:
                time.sleep(SETTLE)
                answer = worker.ask(options.limit, seed=seed, out=out)
            runs[sampler].append(
                answer if "stopped" in answer else answer | judge(dict(np.load(out)))
            )
        best = best_peer(runs, options.clock)
        racing = [
            sampler
            for sampler in racing
            if "stopped" not in (last := runs[sampler][-1])
            and (sampler in OURS or last["bulk"] / last[options.clock] * HOPELESS > best)
        ]
    return runs


def rate(runs: list[Any], clock: str, kind: str = "bulk") -> float:
    """The median ESS a second. A run that was wrong or stopped counts as none."""
    return median(run[kind] / run[clock] if run.get("right") else 0.0 for run in runs)


def best_peer(runs: Runs, clock: str, kind: str = "bulk") -> float:
    peers = (own for sampler, own in runs.items() if sampler not in OURS)
    return max((rate(own, clock, kind) for own in peers), default=0)


def print_table(results: dict[str, Runs], ours: str, clock: str, title: str) -> None:
    def cell(runs: list[Any] | None) -> str:
        if runs is None:
            return ""
        if figure := rate(runs, clock):
            return f"{figure:,.0f}" if figure >= 10 else f"{figure:.2g}"
        return runs[-1].get("stopped", "wrong")

    peers = [*{sampler: 0 for runs in results.values() for sampler in runs if sampler not in OURS}]
    print_row(title, *peers, f"Ours, {ours}", "Ratio", "Tail ratio", heading=True)
    ratios = []
    for label, runs in results.items():
        if ours == "built-in" and label.startswith("schools"):
            continue
        bulk, tail = (best_peer(runs, clock, kind) for kind in ("bulk", "tail"))
        beside = ["" if bulk else "no peer", ""]
        if bulk and ours in runs:
            ratios.append(rate(runs[ours], clock) / bulk)
            beside = [f"**{ratios[-1]:.1f}**", f"{rate(runs[ours], clock, 'tail') / tail:.1f}"]
        print_row(label, *(cell(runs.get(sampler)) for sampler in (*peers, ours)), *beside)
    if ratios:
        mean = geometric_mean(ratios) if all(ratios) else 0
        print(f"\nGeometric mean {mean:.1f}, least {min(ratios):.1f}, over {len(ratios)} rows.")


def run(options: Any) -> None:
    workers = {sampler: Worker(sampler, options) for sampler in options.samplers}
    results = {}
    try:
        for name in options.cases:
            for rows in (ROWS[name] * size for size in options.sizes):
                job = {"case": name, "rows": rows, "data_seed": options.data_seed}
                judge = make_judge(make_case(name, rows, options.folder, options.data_seed))
                results[f"{name}, {rows:,}"] = race(job, judge, workers, options)
                (options.build / "runs.json").write_text(json.dumps(results))
    finally:
        for worker in workers.values():
            worker.stop()
    for ours in (sampler for sampler in OURS if sampler in workers):
        print_table(results, ours, options.clock, "Case, rows")
