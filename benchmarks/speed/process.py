"""Start a worker, and give it jobs under a time limit."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

PEERS_ENVIRONMENT = ("nutpie low-rank", "nutpie diagonal", "CmdStan")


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
                    cwd=Path(__file__).parents[2],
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
