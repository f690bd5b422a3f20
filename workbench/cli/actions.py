"""What `workbench fit`, `predict`, `effect`, `verify`, `critique` and `compare` do."""

import inspect
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import workbench as wb
from workbench import models
from workbench.api.storage.files import Kind, check_destination, replacing
from workbench.api.storage.netcdf import FIT
from workbench.cli import output
from workbench.cli.models import CLASSES, option_for, settings_of
from workbench.data.table import read_frame
from workbench.progress import shown_as, task

NOT_PASSED = 1


def fit(options: Namespace) -> int:
    _check_out(options.out, FIT, options.file)
    model, table = _with_formula(options) if options.model == "regression" else _with_table(options)
    output.tell(f"Fitting {type(model).__name__} to {len(table.X):,} rows.")
    sampling = {n: getattr(options, n) for n in ("seed", "chains", "draws", "target_accept")}
    fitted = wb.fit(model, table, **sampling)
    del table
    fitted.save(options.out)
    output.tell(f"Saved {options.out}. Checking the fit.")
    verdict = wb.verify(fitted)
    if not options.json:
        output.show_fit(fitted, verdict)  # it waits for neither the critique nor its imports
    from workbench.api.critiquing.critique import unasked

    found = unasked(fitted)
    if options.json:
        output.print_json(output.fit_record(fitted, verdict, found, options.out))
    else:
        print(f"\n{output.critique_text(found)}")
    return 0 if verdict.status in ("pass", "no-reference") else NOT_PASSED


def _with_table(options: Namespace) -> tuple[Any, Any]:
    # The table comes first, so that a mistake in it is reported before JAX is imported.
    table = wb.table(
        options.file, options.y, options.x, categorical=options.categorical, **_reading(options)
    )
    wb.enable_compilation_cache()
    model = _model(options)
    if ("y" in inspect.signature(model).parameters) != ("y" in table):
        wanted = "has no target: leave out --y" if "y" in table else "needs a target: pass --y"
        raise ValueError(f"The {options.model} model {wanted}.")
    return model, table


def _with_formula(options: Namespace) -> tuple[Any, Any]:
    from workbench.api.formulas import read_for

    if options.y or options.x or vars(options).get("--formula") is None:
        raise ValueError("A regression takes --formula 'y ~ x', in place of --y and --x.")
    wb.enable_compilation_cache()
    reading = _reading(options) | {"categorical": options.categorical}
    return read_for(_model(options), options.file, reading, observed=True)


def predict(options: Namespace) -> int:
    if not 0 < options.probability < 1:
        raise ValueError(f"--probability must lie between 0 and 1, got {options.probability}.")
    if options.out:
        _check_out(options.out, output.PREDICTIONS, options.fit, options.file)
        output.check_csv_name(options.out)
    fitted = _load(options.fit)
    if fitted.encoding is None:
        raise ValueError(f"{options.fit} was fitted to arrays, not a table. Predict it in Python.")
    result = fitted.predict(options.file, **_reading(options))
    frame = output.prediction_frame(result, options.probability, options.of)
    marks = {n: v for n in ("extrapolated", "new_group") if (v := vars(result).get(n)) is not None}
    output.tell_rows(frame.isna().all(axis=1), "left empty for a missing input")
    output.tell_rows(marks.get("extrapolated"), "far outside the training range")
    output.tell_rows(marks.get("new_group"), "in a group that the fit has not seen")
    if options.out is None:
        output.write_predictions(frame, marks, sys.stdout, options.json)
        return 0
    with task("writing"), replacing(options.out, output.PREDICTIONS) as file:
        output.write_predictions(frame, marks, file, as_json=False)
    output.tell(f"Wrote {len(frame):,} rows to {options.out}.")
    if options.json:
        output.print_json({"out": str(options.out), "rows": len(frame)})
    return 0


def effect(options: Namespace) -> int:
    fitted, out = _load(options.fit), options.out
    asked = {name: getattr(options, name) for name in ("by", "label", "probability")}
    if out is None:
        output.write_effect(fitted.effect(options.column, **asked), sys.stdout, options.json)
        return 0
    kind = output.effect_kind(out, fitted.encoding)
    _check_out(out, kind, options.fit)
    with replacing(out, kind) as file:
        if kind is output.EFFECT_PLOT:
            figure = wb.plots.plot_effect(fitted, options.column, **asked)
            figure.savefig(file, format="png", dpi=150, metadata={"Software": output.PLOTTER})
        else:
            output.write_effect(fitted.effect(options.column, **asked), file, as_json=False)
    output.tell(f"Wrote {out}.")
    if options.json:
        output.print_json({"out": str(out)})
    return 0


def verify(options: Namespace) -> int:
    verdict = wb.verify(_load(options.fit))
    if options.json:
        output.print_json(output.verdict_record(verdict))
    else:
        print(verdict)
    return 0 if verdict.status == "pass" else NOT_PASSED


def critique(options: Namespace) -> int:
    if (options.file is None) != (options.also is None):
        raise ValueError("--file and --also go together: the table that was fitted, and a column.")
    others = options.file and read_frame(options.file, options.also, **_reading(options))
    found = wb.critique(_load(options.fit), others)
    if options.json:
        output.print_json(output.critique_record(found))
    else:
        print(found)
    return 0 if found.status == "clear" else NOT_PASSED


def compare(options: Namespace) -> int:
    fits = {path: _load(Path(path)) for path in options.fits}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        table = wb.compare(fits, exact=not options.no_exact)
    for warning in caught:
        output.tell(str(warning.message))
    if options.json:
        output.print_json(table.reset_index().to_dict("records"))
    else:
        print(table.to_string(float_format="{:.2f}".format, na_rep="-", index_names=False))
    return 0


@shown_as("loading")
def _load(path: Path) -> Any:
    wb.enable_compilation_cache()
    return wb.load(path)


def _reading(options: Namespace) -> dict[str, Any]:
    return {n: getattr(options, n) for n in ("decimal", "dayfirst", "missing", "encoding", "sheet")}


def _check_out(out: Path, kind: Kind, *inputs: Path) -> None:
    for path in inputs:
        if out.expanduser().exists() and out.expanduser().samefile(path.expanduser()):
            raise ValueError(f"--out is the input {path}, which is never overwritten.")
    check_destination(out, kind)


def _model(options: Namespace) -> Any:
    from workbench.cli.settings import parse_setting

    known = {option_for(name): name for name in settings_of(options.model)}
    settings = {}
    for option, text in vars(options).items():
        if option.startswith("--") and text is not None:
            if option not in known:
                raise ValueError(
                    f"The {options.model} model has no {option}. "
                    f"Its settings are {', '.join(known)}."
                )
            settings[known[option]] = parse_setting(option, text)
    try:
        return getattr(models, CLASSES[options.model])(**settings)
    except TypeError as error:
        raise ValueError(f"These settings do not make a {options.model} model: {error}") from None
