"""Effective draws per second of a warm call, beside other samplers."""

import json
import time
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.speed.cases import ROWS, make_case
from benchmarks.speed.judge import make_judge
from benchmarks.speed.process import COMPILE_LIMIT, OURS, Worker, print_row

COMPILES_ON_FIRST_RUN = (*OURS, "NumPyro")
SETTLE = 0.15  # seconds, for the last process's BLAS threads to stop spinning
HOPELESS = 4  # a peer this many times behind the best peer's first run gets no more seeds


def race(name: str, rows: int, workers: dict[str, Worker], options: Any) -> dict[str, list[Any]]:
    """Run every sampler on one case, in turn for each seed."""
    judge = make_judge(make_case(name, rows, options.folder, options.data_seed))
    out = str(options.build / "draws.npz")
    runs: dict[str, list[Any]] = {sampler: [] for sampler in workers}
    racing = list(workers)
    for seed in range(options.seeds):
        for sampler in racing:
            worker, answer = workers[sampler], {}
            if seed == 0:
                answer = worker.ask(
                    COMPILE_LIMIT, case=name, rows=rows, data_seed=options.data_seed
                )
                if sampler in COMPILES_ON_FIRST_RUN and "stopped" not in answer:
                    answer = worker.ask(options.limit + 10, seed=options.seeds, out=out)
            if "stopped" not in answer:
                time.sleep(SETTLE)
                answer = worker.ask(options.limit, seed=seed, out=out)
            runs[sampler].append(
                answer if "stopped" in answer else answer | judge(dict(np.load(out)))
            )
        best = max((rate(own) for sampler, own in runs.items() if sampler not in OURS), default=0)
        racing = [
            sampler
            for sampler in racing
            if "stopped" not in (last := runs[sampler][-1])
            and (sampler in OURS or last["bulk"] / last["seconds"] * HOPELESS > best)
        ]
    return runs


def rate(runs: list[Any], kind: str = "bulk") -> float:
    """The median ESS a second. A run that was wrong or stopped counts as none."""
    return median(run[kind] / run["seconds"] if run.get("right") else 0.0 for run in runs)


def print_table(results: dict[str, dict[str, list[Any]]], ours: str) -> None:
    def cell(runs: list[Any]) -> str:
        return f"{rate(runs):,.0f}" if rate(runs) else runs[-1].get("stopped", "wrong")

    peers = [sampler for sampler in next(iter(results.values())) if sampler not in OURS]
    print_row("Case, rows", *peers, f"Ours, {ours}", "Ratio", "Tail ratio", heading=True)
    ratios = []
    for label, runs in results.items():
        if ours == "built-in" and label.startswith("schools"):
            continue
        bulk, tail = (max((rate(runs[p], k) for p in peers), default=0) for k in ("bulk", "tail"))
        beside = ["no peer", ""]
        if bulk:
            ratios.append(rate(runs[ours]) / bulk)
            beside = [f"**{ratios[-1]:.1f}**", f"{rate(runs[ours], 'tail') / tail:.1f}"]
        print_row(label, *(cell(runs[sampler]) for sampler in (*peers, ours)), *beside)
    if ratios:
        mean = geometric_mean(ratios) if all(ratios) else 0
        print(f"\nGeometric mean {mean:.1f}, least {min(ratios):.1f}, over {len(ratios)} rows.")


def run(options: Any) -> None:
    workers = {sampler: Worker(sampler, options) for sampler in options.samplers}
    results = {}
    try:
        for name in options.cases:
            for rows in (ROWS[name] * size for size in options.sizes):
                results[f"{name}, {rows:,}"] = race(name, rows, workers, options)
                (options.build / "runs.json").write_text(json.dumps(results))
    finally:
        for worker in workers.values():
            worker.stop()
    for ours in (sampler for sampler in OURS if sampler in workers):
        print_table(results, ours)
