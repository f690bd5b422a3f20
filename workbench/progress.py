"""One line on a terminal that says what is going on, and clears itself.

Code only names its tasks, which nest. A thread of its own draws them, so the line appears and its
clock runs even while the work is inside a compiler or LAPACK.
"""

import functools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

DELAY = 0.5  # seconds; a quicker call shows nothing
REDRAWN_EVERY = 0.2
CLOCK = "{desc} [{elapsed}]"
COUNT = "{desc}: {n:,.0f} {unit} [{elapsed}]"
SHARE = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}]"
BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,.0f}/{total:,.0f} {unit} [{elapsed}<{remaining}]"


@dataclass
class _Task:
    name: str
    total: float | None
    unit: str
    done: float = 0
    began: float = field(default_factory=time.time)


class _OpenTasks(threading.local):
    def __init__(self) -> None:
        self.tasks: list[_Task] = []
        self.stop: threading.Event | None = None


_open = _OpenTasks()


@contextmanager
def task(
    name: str = "", total: float | None = None, unit: str = "", *, shown: bool | None = None
) -> Iterator[None]:
    """Name what the block does. `advance` counts its `total`, which is a share if it has no unit.

    The outermost task decides whether anything is `shown`. By default it is, in the main thread,
    if standard error is a terminal.
    """
    tasks = _open.tasks
    draws = not tasks and (_is_watched() if shown is None else shown)
    tasks.append(_Task(name, total, unit))
    try:
        with _drawing(tasks, delay=0 if shown else DELAY) if draws else nullcontext():
            yield
    finally:
        tasks.pop()


def advance(amount: float = 1) -> None:
    """Count work towards this thread's innermost task."""
    if _open.stop and _open.stop.is_set():
        raise KeyboardInterrupt
    if _open.tasks:
        _open.tasks[-1].done += amount


def interrupt_on(stop: threading.Event) -> None:
    """Ctrl-C reaches only the main thread. Pass it on to this one, at an `advance` after `stop`."""
    _open.stop = stop


def counted[T](results: Iterable[T], total: int) -> list[T]:
    """Collect results that are made one by one, showing what share of them is done."""
    collected = []
    with task(total=total):
        for result in results:
            collected.append(result)
            advance()
    return collected


def shown_as[**P, R](name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make each call a task. If it takes `progress=`, that says whether to show it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
            asked = kwargs.get("progress")
            with task(name, shown=None if asked is None else bool(asked)):
                return function(*args, **kwargs)

        return wrapped

    return decorate


def _is_watched() -> bool:
    in_main_thread = threading.current_thread() is threading.main_thread()
    return in_main_thread and sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def _drawing(tasks: list[_Task], delay: float) -> Iterator[None]:
    finished = threading.Event()
    drawer = threading.Thread(target=_draw, args=(tasks, delay, finished), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        finished.set()
        drawer.join()


def _draw(tasks: list[_Task], delay: float, finished: threading.Event) -> None:
    if delay and finished.wait(delay):
        return
    from tqdm import tqdm

    with tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, file=sys.stderr) as line:
        while True:
            *_, last = now = tasks.copy()
            line.desc = ", ".join(dict.fromkeys(each.name for each in now if each.name))
            line.desc = line.desc[:1].upper() + line.desc[1:]
            line.total, line.unit, line.start_t = last.total, last.unit, last.began
            line.n = min(last.done, last.total or last.done)
            with_total, without = (BAR, COUNT) if last.unit else (SHARE, CLOCK)
            line.bar_format = with_total if last.total else without
            line.refresh()
            if finished.wait(REDRAWN_EVERY):
                line.clear()
                return
