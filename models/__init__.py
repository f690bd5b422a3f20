"""The generative stories, one a file. docs/adding-a-model.md says what a model provides.

Each file's `__all__` is exported from here. A file is imported only when one of its names is first
used, so that fitting one model does not wait for the libraries of all the others.
"""

import ast
import functools
import re
from importlib import import_module
from pathlib import Path
from typing import Any


@functools.cache
def _homes() -> dict[str, str]:
    homes: dict[str, str] = {}
    for path in Path(__file__).parent.glob("[a-z]*.py"):
        listed = re.search(rb"^__all__ = (\[.*?\])", path.read_bytes(), re.MULTILINE | re.DOTALL)
        homes |= dict.fromkeys(ast.literal_eval(listed[1].decode()) if listed else (), path.stem)
    return homes


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in _homes():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_homes()[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_homes())
