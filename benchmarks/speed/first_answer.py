"""Seconds from starting Python to the first draws: with empty caches, then with those it left."""

import tempfile
import time
from statistics import median
from typing import Any

from benchmarks.speed.cases import ROWS
from benchmarks.speed.process import COMPILE_LIMIT, OURS, Worker, print_row

FAR_BEHIND = 2  # a peer this many times slower than we are is run once


def wait(sampler: str, name: str, seed: int, options: Any) -> tuple[float, float, float]:
    """Return the cold and the warm wait, and the peak megabytes of the cold run."""
    waits, peaks = [], []
    with tempfile.TemporaryDirectory() as cache:
        caches = {
            "BENCHMARK_BUILD": cache,
            "JAX_COMPILATION_CACHE_DIR": cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        }
        for _ in range(2):
            worker, began = Worker(sampler, options, **caches), time.perf_counter()
            worker.ask(COMPILE_LIMIT, case=name, rows=ROWS[name], data_seed=options.data_seed)
            answer = worker.ask(COMPILE_LIMIT, seed=seed, out=f"{cache}/draws.npz")
            waits.append(time.perf_counter() - began)
            peaks.append(answer["megabytes"])
            worker.stop()
    return waits[0], waits[1], peaks[0]


def run(options: Any) -> None:
    print_row("Case: cold / warm seconds, peak MB", *options.samplers, heading=True)
    for name in options.cases:
        runs = {sampler: [wait(sampler, name, 0, options)] for sampler in options.samplers}
        ours = max((runs[sampler][0][0] for sampler in runs if sampler in OURS), default=0)
        close = [sampler for sampler in runs if runs[sampler][0][0] < FAR_BEHIND * ours]
        for seed in range(1, options.seeds):
            for sampler in close:
                runs[sampler].append(wait(sampler, name, seed, options))
        medians = (map(median, zip(*own, strict=True)) for own in runs.values())
        print_row(name, *("{:.1f} / {:.1f}, {:.0f}".format(*own) for own in medians))
