"""What the user asked of the analyses, checked before any of them starts."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from workbench.analyses.runner.catalogue import Entry, catalogue


class Request(NamedTuple):
    out: Path
    file: Path | None = None
    seed: int = 0
    notebook: bool = False
    gallery: tuple[Entry, ...] = ()  # the analyses that an index will list, for pages to link to


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    parser.add_argument("--data", type=Path, help="your own file, for an analysis that takes one")
    parser.add_argument("--seed", type=int, default=0, help="for every random number (default: 0)")
    parser.add_argument("--notebook", action="store_true", help="also write a Jupyter notebook")


def read_request(options: argparse.Namespace, entries: Iterable[Entry]) -> Request:
    if options.seed < 0:
        raise ValueError(f"--seed must be at least 0, got {options.seed}.")
    if options.data is not None:
        if deaf := [entry.name for entry in entries if not entry.takes_data]:
            able = [name for name, entry in catalogue().items() if entry.takes_data]
            raise ValueError(
                f"{deaf[0]} does not read --data. These do: {', '.join(able) or 'none'}. "
                "To fit a model to your own table, use `workbench fit`."
            )
        if not options.data.exists():
            raise ValueError(f"--data {options.data} does not exist.")
    return Request(options.out, options.data, options.seed, options.notebook)
