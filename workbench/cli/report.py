"""`workbench report`."""

import argparse
from pathlib import Path
from typing import Any

import workbench as wb


def add_commands(commands: Any) -> None:
    report = commands.add_parser("report", help="check a saved fit, and write a page about it")
    report.add_argument("fit", type=Path, metavar="FIT", help="a saved fit")
    report.add_argument("--out", type=Path, required=True, metavar="HTML", help="the page to write")
    report.add_argument(
        "--show", action="append", metavar="NAME", help="a parameter to show; repeat it for more"
    )
    report.set_defaults(command=report_fit)


def report_fit(options: argparse.Namespace) -> int:
    if options.out.exists() and options.out.samefile(options.fit):
        raise ValueError(f"--out {options.out} is the fit itself. Choose another name.")
    from workbench.api.reporting.report import check_report_destination, write_report
    from workbench.cli.output import critique_record, critique_text, print_json

    check_report_destination(options.out)
    wb.enable_compilation_cache()
    sections = write_report(wb.load(options.fit), options.out, show=options.show)
    verdict, critique = sections.verdict, sections.critique
    if options.json:
        record = {"status": verdict.status, "critique": critique_record(critique)}
        print_json(record | {"report": str(options.out)})
    else:
        print(f"{verdict}\n\n{critique_text(critique)}\nWrote {options.out}")
    return 0 if verdict.status in ("pass", "no-reference") else 1
