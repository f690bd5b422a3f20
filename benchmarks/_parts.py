"""Run the parts of a benchmark. Each is a module whose docstring is its heading."""

from argparse import Namespace
from importlib import import_module


def run_parts(package: str, options: Namespace) -> None:
    for name in options.parts:
        part = import_module(f"{package}.{name}")
        print(f"\n## {part.__doc__}", flush=True)
        part.run(options)
