"""Effective draws per second, or the wait for a first answer, beside other samplers."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.speed.cases import ROWS, make_case
from benchmarks.speed.judge import make_judge
from benchmarks.speed.process import Worker
from benchmarks.speed.worker import SAMPLERS

OURS = ("built-in", "function")
COMPILES_ON_FIRST_RUN = (*OURS, "NumPyro")
COMPILE_LIMIT = 600.0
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


def print_tables(results: dict[str, dict[str, list[Any]]]) -> None:
    def cell(runs: list[Any]) -> str:
        return f"{rate(runs):,.0f}" if rate(runs) else runs[-1].get("stopped", "wrong")

    samplers = list(next(iter(results.values())))
    ours, peers = [s for s in samplers if s in OURS], [s for s in samplers if s not in OURS]
    header = [
        "Case, rows",
        *peers,
        *(f"{s}{part}" for s in ours for part in ("", " / best peer (tail)")),
    ]
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    ratios: dict[str, list[float]] = {sampler: [] for sampler in ours}
    for label, runs in results.items():
        cells = [label, *(cell(runs[peer]) for peer in peers)]
        best, best_tail = (
            max((rate(runs[p], k) for p in peers), default=0) for k in ("bulk", "tail")
        )
        for sampler in ours:
            if sampler == "built-in" and label.startswith("schools"):
                cells += ["", ""]
            elif best and rate(runs[sampler]):
                ratios[sampler].append(rate(runs[sampler]) / best)
                tail = rate(runs[sampler], "tail") / best_tail
                cells += [cell(runs[sampler]), f"**{ratios[sampler][-1]:.1f}** ({tail:.1f})"]
            else:
                cells += [cell(runs[sampler]), "**0**" if best else "no peer"]
        print(f"| {' | '.join(cells)} |")
    for sampler, found in ratios.items():
        if found:
            print(
                f"\n{sampler}: geometric mean {geometric_mean(found):.1f}, least {min(found):.1f}"
            )


def first_answers(options: Any) -> None:
    """Time a new process to its first draws, with empty caches and then with the caches it left."""
    print(
        "| Case | Sampler | Cold (s) | Warm cache (s) | Peak memory (MB) |\n|---|---|--:|--:|--:|"
    )
    for name in options.cases:
        for sampler in options.samplers:
            with tempfile.TemporaryDirectory() as cache:
                caches = {
                    "BENCHMARK_BUILD": cache,
                    "JAX_COMPILATION_CACHE_DIR": cache,
                    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
                    "PYTENSOR_FLAGS": f"base_compiledir={cache}",
                }
                waits = []
                for _ in range(2):
                    worker, began = Worker(sampler, options, **caches), time.perf_counter()
                    worker.ask(COMPILE_LIMIT, case=name, rows=ROWS[name], data_seed=0)
                    answer = worker.ask(COMPILE_LIMIT, seed=0, out=f"{cache}/draws.npz")
                    waits.append(f"{time.perf_counter() - began:.1f}")
                    worker.stop()
            print(
                f"| {name} | {sampler} | {' | '.join(waits)} | {answer['megabytes']:.0f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "folder", type=lambda p: Path(p).resolve(), help="posteriordb's data, as CSV"
    )
    parser.add_argument("--peers", required=True, help="a Python with nutpie, PyMC and CmdStanPy")
    parser.add_argument("--build", type=Path, default=Path("build/benchmarks").resolve())
    parser.add_argument("--cases", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[1, 10], help="multiples of the rows"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data-seed", type=int, default=0, help="another value gives fresh data")
    parser.add_argument("--limit", type=float, default=120, help="seconds allowed for one run")
    parser.add_argument("--first-answer", action="store_true", help="time new processes instead")
    options = parser.parse_args()
    options.build.mkdir(parents=True, exist_ok=True)
    if options.first_answer:
        first_answers(options)
        return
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
    print_tables(results)


if __name__ == "__main__":
    main()
