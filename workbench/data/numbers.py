"""Numbers as people write them: either decimal mark, grouped digits, currency and percent."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from workbench.data.cells import Cells
from workbench.results import Array

CURRENCY = "[$€£¥₹]"
GAPS = " '’\u00a0\u2009\u202f"  # what groups digits, besides the other mark
OTHER = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    group = f"[{OTHER[decimal]}{GAPS}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return rf"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


PATTERNS = {decimal: _pattern(decimal) for decimal in OTHER}


def _bare(text: pd.Series) -> pd.Series:
    """Take off currency and percent signs, and write a negative number with a plain minus."""
    text = text.str.replace(f"\\s*(?:{CURRENCY}|%$)\\s*", "", regex=True)
    return text.str.replace("^[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _readable(bare: pd.Series) -> dict[str, Array]:
    return {mark: bare.str.fullmatch(pattern).to_numpy() for mark, pattern in PATTERNS.items()}


def are_numbers(text: pd.Series) -> Array:
    readable = _readable(_bare(text))
    return np.asarray(readable["."] | readable[","])


def shown_decimal(sample: Iterable[str]) -> str | None:
    """The decimal mark of the cells that can be read only one way, if they agree."""
    readable = _readable(_bare(pd.Series(list(sample), dtype=str).str.strip()))
    marks = [mark for mark in OTHER if (readable[mark] & ~readable[OTHER[mark]]).any()]
    return marks[0] if len(marks) == 1 else None


def plain_numbers(cells: Cells, text: pd.Series, decimal: str | None) -> Array | None:
    """The quick way, for a column with nothing but numbers that have a decimal point."""
    if (decimal or cells.shown_decimal or ("." if cells.point_is_usual else None)) != ".":
        return None
    try:
        return _cast(text)
    except pa.ArrowInvalid:
        return None


def read_numbers(
    cells: Cells, name: str, text: pd.Series, decimal: str | None, trained: str | None
) -> tuple[Array, str | None]:
    """Read cells that are each a number or blank. Also return the decimal mark, if one showed."""
    bare, present = _bare(text), (text != "").to_numpy()
    readable = _readable(bare)
    marks = [mark for mark in decimal or OTHER if readable[mark][present].all()]
    if not marks:
        usual = decimal or max(OTHER, key=lambda mark: readable[mark].sum())
        raise ValueError(
            f"{cells.first(name, present & ~readable[usual])}, but the decimal mark of its "
            f"numbers is {usual!r}. Write them all the same way."
        )
    _check_one_unit(cells, name, text)
    marked = bare.str.contains("[.,]").to_numpy()
    mark = marks[0]
    if len(marks) == 2 and marked.any():
        mark = cells.shown_decimal or trained or ""
        if cells.point_is_usual and not bare.str.contains(",", regex=False).any():
            # Here 1.234 is a fraction, unless a decimal comma elsewhere puts that in doubt.
            mark = "" if cells.shown_decimal == "," else "."
        if not mark:
            point, comma = (_convert(bare[marked][:1], mark)[0] for mark in OTHER)
            raise ValueError(
                f"{cells.first(name, marked)}, which could be {point:g} or {comma:g}. "
                f"Set decimal to '.' for {point:g}, or to ',' for {comma:g}."
            )
    values = _convert(bare, mark)
    percent = text.str.endswith("%").any()
    return values / 100 if percent else values, mark if marked.any() else None


def _check_one_unit(cells: Cells, name: str, text: pd.Series) -> None:
    signed = text.str.contains(f"{CURRENCY}|%").to_numpy()
    if not signed.any():
        return
    signs = text.str.replace(f"[^%{CURRENCY[1:]}", "", regex=True)
    usual = signs[signed].mode()[0]
    odd = (signs != usual) & ((text != "") if usual == "%" else signed)
    if odd.any():
        raise ValueError(f"{cells.first(name, odd)}, but other numbers there are in {usual}.")


def _convert(bare: pd.Series, decimal: str) -> Array:
    digits = bare.str.replace(f"[{OTHER[decimal]}{GAPS}]", "", regex=True)
    return _cast(digits.str.replace(",", ".", regex=False))


def _cast(text: pd.Series) -> Array:
    numbers = pa.array(text.mask(text == "")).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
