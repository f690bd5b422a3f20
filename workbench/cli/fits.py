"""The options of the commands that make or use a fit. actions.py runs them."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from workbench.cli.models import CLASSES, option_for, settings_of

FIT_EXAMPLES = """\
A setting is fixed by a number or a list, and learnt under any NumPyro prior. One that is left out
is scaled to the data.

examples:
  workbench fit regression visits.csv --formula 'y ~ age + (1 | clinic)' --family poisson --out v.nc
  workbench fit linear penguins.csv --y body_mass_g --x flipper_length_mm --x species --out line.nc
  workbench fit linear data.csv --y y --prior-sd 2 --noise-sd 'HalfNormal(1)' --out fit.nc
  workbench fit gp data.xlsx --y y --kernel 'Matern52(lengthscale=LogNormal(0, 1))' --out gp.nc
"""


def add_commands(commands: Any) -> None:
    def add(name: str, purpose: str, **more: Any) -> Any:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        parser = commands.add_parser(name, help=purpose, description=description, **more)
        parser.set_defaults(command=_run, action=name)
        return parser

    fit = add(
        "fit",
        "fit a model to a table, save the fit, and check it",
        usage="%(prog)s MODEL FILE --y COLUMN [--x COLUMN ...] --out FIT [options]\n"
        "       %(prog)s regression FILE --formula FORMULA [--family FAMILY] --out FIT [options]",
        epilog=FIT_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _add_fit_options(fit)

    predict = add("predict", "predict the rows of a table from a saved fit")
    _add_saved(predict)
    predict.add_argument("file", type=Path, metavar="FILE", help="the new rows")
    predict.add_argument("--out", type=Path, metavar="CSV", help="default: standard output")
    _add_probability(predict)
    predict.add_argument(
        "--of",
        choices=("observation", "mean"),
        default="observation",
        help="what sd and the interval describe (default: a new observation, noise included)",
    )
    _add_reading_options(predict)

    effect = add("effect", "show the expected outcome as one input changes")
    _add_saved(effect)
    effect.add_argument("column", metavar="COLUMN", help="the input")
    effect.add_argument(
        "--by", metavar="COLUMN", help="a second input, with a curve for each value"
    )
    effect.add_argument("--label", help="the class whose probability to show")
    effect.add_argument(
        "--out", type=Path, metavar="PNG|CSV", help="a plot or a table (default: standard output)"
    )
    _add_probability(effect)

    _add_saved(add("verify", "check a saved fit against the exact answer"))

    critique = add("critique", "look for ways in which a saved fit does not suit its data")
    _add_saved(critique)
    critique.add_argument("--file", type=Path, help="the table that was fitted, for --also")
    _add_repeated(critique, "--also", "COLUMN", "a column that the model left out")
    _add_reading_options(critique)

    compare = add("compare", "rank saved fits by how well they predict left-out rows")
    compare.add_argument("fits", nargs="+", metavar="FIT", help="fits to the same rows and target")
    compare.add_argument("--no-exact", action="store_true", help="skip the exact values")


def _run(options: argparse.Namespace) -> int:
    return int(getattr(import_module("workbench.cli.actions"), options.action)(options))


def _add_saved(parser: Any) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a file that `workbench fit` wrote")


def _add_probability(parser: Any) -> None:
    parser.add_argument(
        "--probability", type=float, default=0.9, metavar="P", help="of the interval (default: 0.9)"
    )


def _add_fit_options(fit: Any) -> None:
    fit.add_argument("model", choices=CLASSES, metavar="MODEL", help=", ".join(CLASSES))
    fit.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, Excel or Parquet")
    fit.add_argument("--y", metavar="COLUMN", help="the target; a mixture of X alone has none")
    _add_repeated(fit, "--x", "COLUMN", "an input (default: every other column)")
    fit.add_argument("--out", type=Path, required=True, metavar="FIT", help="the file to write")

    sampling = fit.add_argument_group("sampling")
    for name, default, what in (
        ("seed", 0, ""),
        ("chains", 4, ""),
        ("draws", 1000, "for each chain; "),
    ):
        words = f"{what}default: {default}"
        sampling.add_argument(f"--{name}", type=int, default=default, metavar="N", help=words)
    sampling.add_argument(
        "--target-accept", type=float, metavar="P", help="default: 0.8, raised on divergences"
    )
    reading = _add_reading_options(fit)
    _add_repeated(reading, "--categorical", "COLUMN", "a column whose values are levels")


def add_settings(fit: argparse.ArgumentParser, typed: Sequence[str]) -> None:
    """Importing every model is slow, so only --help does it. Otherwise any option that is not
    known is taken for a setting, and checked once its model has been imported."""
    owners: dict[str, list[str]] = {}
    if {"-h", "--help"} & set(typed):
        for name in CLASSES:
            for setting in settings_of(name):
                owners.setdefault(option_for(setting), []).append(name)
    else:
        owners = {found[1]: [] for word in typed if (found := re.match(r"(--\w[\w-]*)(=|$)", word))}
    group = fit.add_argument_group("settings, and the models that have them")
    for option, names in sorted(owners.items()):
        with suppress(argparse.ArgumentError):  # it is known
            group.add_argument(option, dest=option, metavar="VALUE", help=", ".join(names))


def _add_reading_options(parser: Any) -> Any:
    group = parser.add_argument_group("reading the file")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--dayfirst",
        action=argparse.BooleanOptionalAction,
        help="whether 01/02/2024 is 1 February",
    )
    group.add_argument("--encoding", help="if not UTF-8, UTF-16 or Windows-1252")
    group.add_argument("--sheet", help="the sheet of a workbook")
    _add_repeated(group, "--missing", "TEXT", "text that marks a missing value")
    return group


def _add_repeated(parser: Any, option: str, metavar: str, purpose: str) -> None:
    parser.add_argument(option, action="append", metavar=metavar, help=f"{purpose}; repeatable")
