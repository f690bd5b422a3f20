"""Time workbench beside other samplers, and through each of its interfaces."""

import argparse
from pathlib import Path

from benchmarks._parts import run_parts
from benchmarks.speed.cases import CHAINS, ROWS
from benchmarks.speed.process import PEERS_ENVIRONMENT
from benchmarks.speed.worker import SAMPLERS

PARTS = ("rates", "first_answer", "table_jobs", "scaling", "interfaces")
WITH_PEERS = {"rates", "first_answer", "outside"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("folder", type=lambda p: Path(p).resolve(), help="posteriordb's data; see the docs")
    add("--peers", help="a Python with nutpie, PyMC, Bambi and CmdStanPy")
    add("--parts", nargs="+", choices=(*PARTS, "outside"), default=PARTS)
    add("--build", type=lambda p: Path(p).resolve(), default="build/benchmarks")
    add("--cases", nargs="+", choices=ROWS, default=list(ROWS))
    add("--samplers", nargs="*", choices=SAMPLERS, default=list(SAMPLERS))
    add("--sizes", nargs="+", type=int, default=[1, 10], help="multiples of each case's rows")
    add("--rows", nargs="+", type=int, default=[1000, 100_000, 1_000_000], help="for interfaces")
    add("--seeds", type=int, default=3)
    add("--data-seed", type=int, default=0, help="another value gives fresh data")
    add("--limit", type=float, default=60, help="seconds allowed for one run")
    add("--clock", choices=("wall", "cpu"), default="wall", help="for rates and interfaces")
    add = parser.add_argument_group("the outside part").add_argument
    add("--models", nargs="+", help="by default, all of them")
    add("--chains", type=int, default=CHAINS, help="for the peers; fewer make a shorter run")
    add("--results", type=Path, help="keeps each sampler's last runs; by default, in --build")
    options = parser.parse_args()
    samples_peers = WITH_PEERS & set(options.parts) and set(options.samplers) & set(
        PEERS_ENVIRONMENT
    )
    if not options.peers and (samples_peers or "table_jobs" in options.parts):
        parser.error("these parts and samplers need --peers")
    options.build.mkdir(parents=True, exist_ok=True)
    run_parts("benchmarks.speed", options)


if __name__ == "__main__":
    main()
