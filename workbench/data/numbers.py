"""Numbers as people write them: either decimal mark, grouped digits, currency and percent."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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


def are_inexact(text: pd.Series) -> Array:
    """Mark what stands in for a number, such as <0.5, ~3, 10+ or 2.5*."""
    return np.asarray(text.str.fullmatch(r"[<>≤≥~≈].*|-?[0-9][0-9.,]* ?[+*]+"))


def shown_decimal(text: pd.Series) -> str | None:
    """The decimal mark of the cells that can be read only one way, if they agree."""
    readable = _readable(_bare(text))
    marks = [mark for mark in OTHER if (readable[mark] & ~readable[OTHER[mark]]).any()]
    return marks[0] if len(marks) == 1 else None


def plain(text: pd.Series, decimal: str | None, blanks: Sequence[str]) -> pa.ChunkedArray | None:
    """Read a column of bare numbers and `blanks` without any pattern. None if it has more."""

    def cast(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if decimal != ".":  # a point would need thought, so make it fail the cast
            cells = pc.replace_substring(cells, ".", "?")
        if decimal == ",":
            cells = pc.replace_substring(cells, ",", ".")
        return cells.cast(pa.float64())

    def cast_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = pc.ascii_trim_whitespace(cells)
        return cast(pc.if_else(pc.is_in(cells, pa.array(blanks)), None, cells))

    cells = pa.chunked_array(pa.array(text))
    for attempt in (cast, cast_filled):
        with suppress(pa.ArrowInvalid):
            start = attempt(cells[:100])  # Arrow is slow to fail on a long column of words
            values = attempt(cells)
            if have_fractions(np.asarray(start)):
                return values
            padded = pc.and_(pc.starts_with(cells, "0"), pc.greater_equal(values, 1))
            return None if pc.any(padded).as_py() else values  # 02134 may be a code
    return None


def have_fractions(values: Array) -> bool:
    return bool((np.floor(values) < values).any())


def where_possible(text: pd.Series, decimal: str | None) -> Array:
    """Read each cell on its own, with NaN for a word. `decimal` settles those such as 1,250."""
    bare, values = _bare(text), np.full(len(text), np.nan)
    readable = _readable(bare)
    for mark in (OTHER[decimal or "."], decimal or "."):
        values[readable[mark]] = _convert(bare[readable[mark]], mark)
    return np.where(text.str.endswith("%"), values / 100, values)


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
        only_points = not bare.str.contains(",", regex=False).any()
        mark = cells.shown_decimal or trained or ""
        if cells.usual_decimal == "." and only_points:
            # Here 1.234 is a fraction, unless a decimal comma elsewhere puts that in doubt.
            mark = "" if cells.has_decimal_commas else "."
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
    digits = digits.str.replace(",", ".", regex=False)
    numbers = pa.array(digits.mask(digits == "")).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
