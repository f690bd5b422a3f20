"""The command line: arguments in, results out. It imports JAX only for a command that needs it."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from workbench.api.console import escape_unprintable_letters
from workbench.cli import analyses, fits, report

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def build_parser(typed: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench",
        description="Bayesian models whose answers are checked.",
        epilog="Exit status: 0 done, 1 a check did not pass, 2 bad input or a full disk.",
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    analyses.add_commands(commands)
    fits.add_commands(commands)
    report.add_commands(commands)
    for command in commands.choices.values():
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    if typed and typed[0] == "fit":
        fits.add_settings(commands.choices["fit"], typed)
    return parser


def _quieten_collector() -> None:
    """Much of a short command's time would go on searching its imports for garbage."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _flush_output() -> None:
    """Fail here, where the cause can be reported, and not again in the flush at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(argv: Sequence[str] | None = None) -> int:
    escape_unprintable_letters()
    options = build_parser(sys.argv[1:] if argv is None else argv).parse_args(argv)
    if argv is None:  # the process is ours
        _quieten_collector()
        # On a full disk, this would bury the one line that matters.
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    try:
        try:
            return int(options.command(options))
        finally:
            _flush_output()
    except BrokenPipeError:  # as under `| head`
        return PIPE_CLOSED
    except (ValueError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"workbench: {message}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
