"""Double precision and worker threads."""

import functools
import gc
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

from workbench.progress import counted

SMALL_ARRAY = 8192
THREAD_NAME = "workbench-worker"
_BLAS_LIMITED = threading.Lock()


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with JAX in double precision. The switch is per thread."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return wrapped


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix=THREAD_NAME)


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  JAX uses SciPy's BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def cores_shared_by(chains: int) -> Iterator[None]:
    """Hold BLAS to one chain's share of the cores. Its idle threads spin, which starves chains."""
    # The limit is process-wide, so of fits that overlap only the first sets and restores it.
    if not _BLAS_LIMITED.acquire(blocking=False):
        yield
        return
    try:
        present = min((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=max(1, min(present, _cores() // chains))):
            yield
    finally:
        _BLAS_LIMITED.release()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Tracing and importing make many objects and little garbage. Searching them is time lost."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over worker threads. Keep each call short: Ctrl-C waits for those that have begun."""
    return list(_mapped(function, items))


def over_blocks[T, R](function: Callable[[T], R], blocks: Sequence[T]) -> list[R]:
    """`in_parallel`, showing what share of the blocks is done."""
    return counted(_mapped(function, blocks), len(blocks))


def _mapped[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    # A worker that waited for the pool could wait for ever.
    nested = threading.current_thread().name.startswith(THREAD_NAME)
    return (map if nested else _pool().map)(in_float64(function), items)


def in_background[R](function: Callable[..., R], *arguments: Any) -> Future[R]:
    """Start `function` on a thread of its own, which a worker can safely wait for."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(in_float64(function), *arguments)
    executor.shutdown(wait=False)
    return future


def on_device(arrays: Any) -> Any:
    """Move large arrays to the device once. Small ones are quicker to pass on each call."""
    return jax.tree.map(lambda a: jax.device_put(a) if a.size > SMALL_ARRAY else a, arrays)
