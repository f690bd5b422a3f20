"""Double precision, worker threads and the compilation cache."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

SMALL_ARRAY = 8192
THREAD_NAME = "workbench-worker"


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with JAX in double precision. The switch is per thread."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return wrapped


@functools.cache
def _pool() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix=THREAD_NAME)


def in_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over worker threads. Keep each call short: Ctrl-C waits for those that have begun."""
    # A worker that waited for the pool could wait for ever.
    nested = threading.current_thread().name.startswith(THREAD_NAME)
    return list((map if nested else _pool().map)(in_float64(function), items))


def on_device(arrays: Any) -> Any:
    """Move large arrays to the device once. Small ones are quicker to pass on each call."""
    return jax.tree.map(lambda a: jax.device_put(a) if a.size > SMALL_ARRAY else a, arrays)


def enable_compilation_cache(directory: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs on disk, so that later processes start sampling sooner.

    This changes JAX's global configuration. The default is a directory that JAX has already been
    given, or else the user's cache directory.
    """
    from platformdirs import user_cache_path

    path = Path(directory or jax.config.jax_compilation_cache_dir or user_cache_path("workbench"))
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
