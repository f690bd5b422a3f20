"""Run analyses side by side. Each worker is a process, so it can crash or be stopped alone."""

import io
import os
import signal
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from multiprocessing import get_context
from multiprocessing.connection import wait
from typing import Any

from workbench.analyses.runner.catalogue import Entry
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.result import PAGE, Result

MOST_WORKERS = 4  # each holds its own JAX, and samples on several threads


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_WORKERS)


def conduct_all(
    entries: Sequence[Entry], request: Request, jobs: int, announce: Callable[[str], None]
) -> Generator[tuple[Entry, Result, str]]:
    """Yield each analysis as it ends, with what it printed. Closing this stops the workers."""
    waiting, workers = list(entries), list[_Worker]()
    try:
        while waiting or any(worker.entry for worker in workers):
            while waiting and len(workers) < jobs:
                workers.append(_Worker(request))
            for worker in workers:
                if waiting and not worker.entry:
                    worker.begin(waiting.pop(0))
            busy = {worker.pipe: worker for worker in workers if worker.entry}
            for pipe in wait(list(busy)):
                worker = busy[pipe]
                entry, message = worker.receive()
                if isinstance(message, str):
                    announce(f"{entry.name}: {message}")
                    continue
                if not worker.process.is_alive():
                    workers.remove(worker)
                yield entry, *message
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()


class _Worker:
    def __init__(self, request: Request) -> None:
        context = get_context("spawn")  # JAX's threads do not survive a fork
        self.pipe: Any
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_work, args=(far_end, request))
        self.process.start()
        far_end.close()
        self.request = request
        self.entry: Entry | None = None

    def begin(self, entry: Entry) -> None:
        self.entry, self.began = entry, time.perf_counter()
        with suppress(ConnectionError):  # `receive` reports a dead worker
            self.pipe.send(entry)

    def receive(self) -> tuple[Entry, str | tuple[Result, str]]:
        """Return a line of progress or, at the end, the result and what was printed."""
        entry = self.entry
        assert entry is not None
        try:
            message = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            error = f"the end of its process, with exit code {self.process.exitcode}"
            result = Result([], time.perf_counter() - self.began, error=error)
            folder = self.request.out / entry.name
            folder.mkdir(exist_ok=True)
            (folder / PAGE).unlink(missing_ok=True)  # an earlier run's
            result.save(folder)
            message = (result, "")
        if isinstance(message, OSError):
            raise message
        if not isinstance(message, str):
            self.entry = None
        return entry, message


def _work(pipe: Any, request: Request) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin on busy cores
    from workbench.analyses.runner.conduct import conduct

    with suppress(EOFError, ConnectionError):  # the parent has gone
        while entry := pipe.recv():
            printed = io.StringIO()
            try:
                with redirect_stdout(printed), redirect_stderr(printed):
                    result = conduct(entry, request, announce=pipe.send)
            except OSError as unwritten:
                pipe.send(unwritten)
            else:
                pipe.send((result, printed.getvalue()))
