"""A warm fit of a built-in model as its rows grow tenfold: seconds, and the process's peak MB."""

from itertools import pairwise
from statistics import median
from typing import Any

from benchmarks.speed.cases import ROWS
from benchmarks.speed.process import COMPILE_LIMIT, Cost, Worker, print_row

SIZES = (1, 10, 100, 1000)
LONG = 1.5  # seconds; a fit that takes longer is not tried with more rows
LEFT_OUT = ("gp", "schools")  # cubic in its rows; not built in


def cost(name: str, rows: int, options: Any) -> Cost:
    """The median over several data sets, after one more that compiles."""
    worker, out = Worker("built-in", options), str(options.build / "draws.npz")
    runs = []
    try:
        for seed in range(options.seeds + 1):
            worker.ask(COMPILE_LIMIT, case=name, rows=rows, data_seed=options.data_seed + seed)
            runs.append(worker.ask(COMPILE_LIMIT, seed=seed, out=out))
    finally:
        worker.stop()
    return Cost(median(run["wall"] for run in runs[1:]), runs[-1]["megabytes"])


def run(options: Any) -> None:
    sizes = (f"× {size:,}" for size in SIZES)
    print_row("Case, rows", *sizes, "Largest step in time", "In memory", heading=True)
    for name in (name for name in options.cases if name not in LEFT_OUT):
        costs: list[Cost] = []
        for size in SIZES:
            if len(costs) < 2 or costs[-1].seconds < LONG:
                costs.append(cost(name, ROWS[name] * size, options))
        steps = (max(b / a for a, b in pairwise(own)) for own in zip(*costs, strict=True))
        cells = [f"{seconds:.3f}, {megabytes:.0f}" for seconds, megabytes in costs]
        blanks = [""] * (len(SIZES) - len(costs))
        print_row(f"{name}, {ROWS[name]}", *cells, *blanks, *(f"{step:.1f}" for step in steps))
