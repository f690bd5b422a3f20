"""Correct problems for the checker's benchmarks, and a way to spread them over the cores."""

import runpy
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest import mock

from workbench import models
from workbench.api import verify

_SUPPORT = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support.py"))
GOLDEN = {case["id"]: case for case in _SUPPORT["GOLDEN"] if hasattr(models, case["model"])}
EXAMPLES = [name for name in dir(models) if hasattr(getattr(models, name), "example")]


def problem(name: str) -> tuple[Any, dict[str, Any]]:
    """The model and data of a golden case, or of a model's example."""
    if name in GOLDEN:
        return _SUPPORT["golden_problem"](GOLDEN[name])
    return getattr(models, name).example()


@contextmanager
def one_reference() -> Iterator[None]:
    """Within one problem, `wb.verify` does the work that does not depend on the draws once."""

    def once(name: str) -> Callable[..., Any]:
        function, results = getattr(verify, name), []

        def first_result(*arguments: Any) -> Any:
            if not results:
                results.append(function(*arguments))
            return results[0]

        return first_result

    with mock.patch.multiple(
        verify, **{n: once(n) for n in ("ReferenceTests", "check_density", "check_shortcut")}
    ):
        yield


def across[R](job: Callable[[str], R], names: list[str], workers: int) -> Iterator[tuple[str, R]]:
    """Run each problem within one process, so that it is compiled and solved once."""
    if workers == 1:
        yield from zip(names, map(job, names), strict=True)
        return
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        yield from zip(names, pool.map(job, names), strict=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
