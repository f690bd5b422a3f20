"""The generative stories, one a file. docs/adding-a-model.md says what a model provides."""

import pkgutil
from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Find a name in the `__all__` of any file here."""
    if name in (exported := _exported() if name[0].isupper() else {}):
        return exported[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(_exported())


def _exported() -> dict[str, Any]:
    files = (file.name for file in pkgutil.iter_modules(__path__) if file.name[0] != "_")
    modules = [import_module(f"{__name__}.{name}") for name in files]
    return {n: getattr(module, n) for module in modules for n in getattr(module, "__all__", ())}
