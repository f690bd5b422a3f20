"""`workbench list` and `workbench run`."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from workbench.analyses._catalogue import catalogue


def add_commands(commands: Any) -> None:
    commands.add_parser("list", help="list the analyses").set_defaults(command=list_analyses)
    run = commands.add_parser("run", help="run analyses, and check each against its exact answer")
    run.add_argument("names", nargs="*", metavar="NAME", help="analyses to run (default: all)")
    run.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    run.add_argument("--data", type=Path, help="your own file, for an analysis that takes one")
    run.add_argument("--seed", type=int, default=0)
    run.set_defaults(command=run_analyses)


def list_analyses(options: argparse.Namespace) -> int:
    entries = catalogue().values()
    if options.json:
        print(json.dumps([entry._asdict() for entry in entries], indent=2))
        return 0
    width = max(len(entry.name) for entry in entries)
    print("\n".join(f"{entry.name:{width}}  {entry.title}" for entry in entries))
    return 0


def run_analyses(options: argparse.Namespace) -> int:
    entries = catalogue()
    if unknown := [name for name in options.names if name not in entries]:
        raise ValueError(f"There is no analysis {unknown[0]!r}. Choose from: {', '.join(entries)}.")
    from workbench.analyses._study import conduct

    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        studies = {
            name: conduct(
                import_module(entries[name].module).run, options.out, options.data, options.seed
            )
            for name in options.names or entries
        }
    if options.json:
        print(json.dumps({name: study.outcomes for name, study in studies.items()}, indent=2))
    return 0 if all(study.as_expected for study in studies.values()) else 1
