"""Run one script, a cell at a time, and write its page."""

import argparse
import ast
import inspect
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import workbench as wb
from workbench.analyses.runner.catalogue import Entry, read_entry
from workbench.analyses.runner.cells import Program, read_cells
from workbench.analyses.runner.folder import check_folder
from workbench.analyses.runner.lesson import add_cell, write_lesson
from workbench.analyses.runner.notebook import write_notebook
from workbench.analyses.runner.request import Request, add_options, read_request
from workbench.analyses.runner.result import PAGE, Result
from workbench.analyses.runner.study import Study
from workbench.api.console import escape_unprintable_letters
from workbench.api.storage.files import SomeoneElsesFile

GIVEN_STUDY = "__study__"


def begin(seed: int = 0, file: str | Path | None = None) -> Study:
    """Return the study that gathers this script's results. Call it before any other work.

    Under `python SCRIPT` it reads the command line, runs the script from the top as `workbench run`
    would, and exits. In a notebook it shows results in place, with this `seed` and `file`.
    """
    caller = inspect.stack(0)[1].frame.f_globals
    if GIVEN_STUDY in caller:
        study: Study = caller[GIVEN_STUDY]
        return study
    if "get_ipython" in caller or "__file__" not in caller:
        wb.enable_compilation_cache()
        return Study(None, Path(file) if file else None, seed)
    if caller["__name__"] != "__main__":
        raise ImportError(f"{caller['__name__']} is a script: run it, rather than import it.")
    sys.exit(_from_the_command_line(read_entry(Path(caller["__file__"])), seed))


def _from_the_command_line(entry: Entry, seed: int) -> int:
    parser = argparse.ArgumentParser(description=entry.title)
    add_options(parser)
    parser.set_defaults(seed=seed)
    escape_unprintable_letters()
    try:
        request = read_request(parser.parse_args(), [entry])
        check_folder(entry, request)
        return 0 if conduct(entry, request).as_expected else 1
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


def conduct(
    entry: Entry, request: Request, announce: Callable[[str], None] | None = None
) -> Result:
    """Run one analysis, with its results and its page in a folder of its own name.

    An error stops only this analysis, and its page says so. A fault in the user's file is raised,
    and so is a result that cannot be written.
    """
    began, error, folder = time.perf_counter(), "", request.out / entry.name
    wb.enable_compilation_cache()
    study = Study(folder, request.file, request.seed, announce)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"# {entry.title}")
    try:
        run_script(entry.script, study)
        study.diagnose_main_fit()
    except Exception as raised:
        if request.file and not study.outcomes and isinstance(raised, ValueError | OSError):
            raise
        unwritten = isinstance(raised, OSError) and Path(str(raised.filename)).parent == folder
        if unwritten or isinstance(raised, SomeoneElsesFile):
            raise
        traceback.print_exc()
        error = f"{type(raised).__name__}: {raised}"
    picture = next(iter(study.pictures), "")
    result = Result(study.outcomes, time.perf_counter() - began, picture, error)
    write_lesson(entry, request, study.blocks, result)
    result.save(folder)
    print(f"\n{result.sentence}\nThe page is {folder / PAGE}")
    if request.notebook:
        print(f"The notebook is {write_notebook(entry, request)}")
    return result


def run_script(script: Path, study: Study) -> None:
    module = ModuleType(f"analysis_{script.stem}")
    vars(module).update({"__file__": str(script), GIVEN_STUDY: study})
    sys.modules[module.__name__] = module  # where a dataclass looks for its annotations
    try:
        for cell in read_cells(script):
            add_cell(study.blocks, cell)
            if isinstance(cell, Program):
                exec(compile(ast.Module(cell.statements, []), script, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
