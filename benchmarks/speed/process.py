"""Time other processes: whole commands, and workers that take jobs under a time limit."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
COMPILE_LIMIT = 600.0
OURS = ("built-in", "function")
PEERS_ENVIRONMENT = ("nutpie low-rank", "nutpie diagonal", "CmdStan")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak, as Linux reports it


def time_command(*words: object, clock: str = "wall", **environment: str) -> Cost:
    """Run a command to its end. A verdict that does not pass is an error like any other."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, words)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=ROOT,
        env=os.environ | environment,
    ) as process:
        printed = process.stdout and process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{process.args!r} failed:\n{printed}")
    seconds = usage.ru_utime + usage.ru_stime if clock == "cpu" else time.perf_counter() - began
    return Cost(seconds, usage.ru_maxrss / 1024)


def print_row(*cells: object, heading: bool = False) -> None:
    """Print one row of a Markdown table."""
    row = f"| {' | '.join(map(str, cells))} |"
    print(f"\n{row}\n|---|{'--:|' * (len(cells) - 1)}" if heading else row, flush=True)


class Worker:
    def __init__(self, sampler: str, options: Any, **environment: str) -> None:
        python = options.peers if sampler in PEERS_ENVIRONMENT else sys.executable
        self._command = [python, "-m", "benchmarks.speed.worker", sampler, str(options.folder)]
        self._environment = os.environ | {"BENCHMARK_BUILD": str(options.build)} | environment
        self._log = options.build / "workers.log"
        self._process: subprocess.Popen[str] | None = None

    def ask(self, limit: float, **job: Any) -> dict[str, Any]:
        """Return the answer, or one whose `stopped` says why there is none."""
        if self._process is None:
            with self._log.open("a") as log:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    cwd=ROOT,
                    env=self._environment,
                    start_new_session=True,  # so that `stop` reaches a sampler's own children
                )
        print(json.dumps(job), file=self._process.stdin, flush=True)
        answered = select.select([self._process.stdout], [], [], limit)[0]
        if answered and (line := answered[0].readline()):
            return dict(json.loads(line))
        self.stop()
        return {"stopped": "error" if answered else f"over {limit:.0f} s"}

    def stop(self) -> None:
        if self._process is not None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None
