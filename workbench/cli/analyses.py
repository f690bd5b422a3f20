"""`workbench list` and `workbench run`."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import Any

from workbench.analyses.runner.catalogue import catalogue
from workbench.analyses.runner.request import add_options, read_request


def add_commands(commands: Any) -> None:
    commands.add_parser("list", help="list the analyses").set_defaults(command=list_analyses)
    run = commands.add_parser("run", help="run analyses, and check each against its exact answer")
    run.add_argument("names", nargs="*", metavar="NAME", help="analyses to run (default: all)")
    add_options(run)
    run.add_argument("--jobs", type=int, help="how many run at once (default: one a core, up to 4)")
    run.set_defaults(command=run_analyses)


def list_analyses(options: argparse.Namespace) -> int:
    entries = catalogue().values()
    if options.json:
        print(json.dumps([entry._asdict() for entry in entries], indent=2, default=str))
        return 0
    width = max(len(entry.name) for entry in entries)
    print("\n".join(f"{entry.name:{width}}  {entry.title}" for entry in entries))
    return 0


def run_analyses(options: argparse.Namespace) -> int:
    from workbench.analyses.runner.gallery import run_gallery

    known = catalogue()
    if unknown := [name for name in options.names if name not in known]:
        raise ValueError(f"There is no analysis {unknown[0]!r}. Choose from: {', '.join(known)}.")
    entries = [known[name] for name in dict.fromkeys(options.names or known)]
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        results = run_gallery(entries, read_request(options, entries), options.jobs)
    if options.json:
        print(json.dumps({name: result.records for name, result in results.items()}, indent=2))
    return 0 if all(result.as_expected for result in results.values()) else 1
