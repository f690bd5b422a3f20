"""JAX's cache of compiled programs, kept sound and within a size.

JAX's own size limit is not used, because it deletes any file whose name ends in "-cache".
"""

import functools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from workbench import compat

MOST_BYTES = 500_000_000
ENTRY_NAME = re.compile(r".+-[0-9a-f]{64}-cache")


def enable_compilation_cache(directory: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs on disk, so that later processes start sampling sooner.

    This changes JAX's global configuration. The default is a directory that JAX has already been
    given, or else the user's cache directory.
    """
    from platformdirs import user_cache_path

    path = Path(directory or jax.config.jax_compilation_cache_dir or user_cache_path("workbench"))
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compat.wrap_cache_reads(_read_or_make_room)


def _read_or_make_room(read: Callable[..., Any], key: str, *arguments: Any, **options: Any) -> Any:
    """JAX never overwrites an entry, so one that it cannot read has to go."""
    directory = Path(jax.config.jax_compilation_cache_dir)
    try:
        program, seconds = read(key, *arguments, **options)
    except Exception:  # each decompressor has errors of its own
        (directory / f"{key}-cache").unlink(missing_ok=True)
        program = seconds = None
    if program is None and jax.config.jax_compilation_cache_max_size < 0:
        _trim(directory)
    return program, seconds


@functools.cache
def _trim(directory: Path) -> None:
    """Keep the entries that were used last. Once in a process is enough."""
    with suppress(FileNotFoundError):  # the cache is not on this disk, or is being trimmed already
        entries = [entry for entry in os.scandir(directory) if ENTRY_NAME.fullmatch(entry.name)]
        total = 0
        for entry in sorted(entries, key=lambda entry: -entry.stat().st_atime):
            total += entry.stat().st_size
            if total > MOST_BYTES:
                os.unlink(entry)
