"""The command line: arguments in, results out. It imports JAX only for a command that needs it."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence

from workbench.cli import analyses, fits, report

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench",
        description="Bayesian models whose answers are checked.",
        epilog="Exit status: 0 done, 1 a check did not pass, 2 bad input.",
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    analyses.add_commands(commands)
    fits.add_commands(commands)
    report.add_commands(commands)
    for command in commands.choices.values():
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _quieten_collector() -> None:
    """Much of a short command's time would go on searching its imports for garbage."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    if argv is None:  # the process is ours
        _quieten_collector()
    try:
        return int(options.command(options))
    except BrokenPipeError:  # as under `| head`; the flush at exit must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, OSError) as error:
        path = getattr(error, "filename", None)
        message = f"{path}: {os.strerror(error.args[0])}." if path else error
        print(f"workbench: {message}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
