"""Check a text file's quotes, since Arrow's parser takes any quoting without complaint."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

INSIDE = rb'(?:[^"]++|"")*+'
REST_OF_LINE = re.compile(rb"[^\r\n]*")
NUMBER = re.compile(rb" *[-+]?[.,]?\d[\d.,]* *")


class LongCell(NamedTuple):
    """A quoted cell with line breaks in it."""

    line: int
    breaks: int


def without_padding(content: bytes, separator: str) -> bytes:
    """Take out the spaces that would hide an opening quote, or count as further separators."""
    if separator == " ":
        return re.sub(rb"(?<![^ \r\n]) +", b"", content)
    if content.find(b' "', 0, content.rfind(b'"') + 1) < 0:  # one byte is quicker to find than two
        return content
    return re.sub(rb'(?<![^%b]) *("%b")' % (_ends(separator), INSIDE), rb"\1", content)


def long_cells(content: bytes, separator: str, width: int) -> Iterator[LongCell]:
    """Find the cells that run over several lines. Refuse a quote that does not enclose a cell."""
    if b'"' not in content:
        return
    ends = _ends(separator)
    closing = rb'" *(?![^%b])' % ends
    # Other text, a quote within a cell (5" pipe), or a cell quoted within one line.
    ordinary = re.compile(rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"\r\n]++|"")*+%b)*+' % (ends, closing))
    quoted = re.compile(b'"' + INSIDE + closing)
    line, counted, position = 1, 0, 0
    while (start := _end_of(ordinary, content, position)) < len(content):
        passed = content[counted:start]
        line, counted = line + _count_breaks(passed), start
        if not (cell := quoted.match(content, start)):
            raise ValueError(
                f"Check the quotes from line {line}: a cell starts with one, and does not end "
                'with one. Write a quote that is part of the text as "" inside a quoted cell.'
            )
        position, breaks = cell.end(), _count_breaks(cell[0])
        line_start = start - len(passed) + max(passed.rfind(b"\n"), passed.rfind(b"\r")) + 1
        lines = content[line_start : _end_of(REST_OF_LINE, content, position)].splitlines()
        if _look_like_rows(lines, separator, width):
            raise ValueError(
                f"Check the quotes in lines {line} and {line + breaks}: they make one cell of "
                'what look like separate rows. Remove them, or write a lone quote as """".'
            )
        yield LongCell(line, breaks)


def _look_like_rows(lines: list[bytes], separator: str, width: int) -> bool:
    """Whether most lines have a row's cells, with any numbers under one another."""
    split = [line.split(separator.encode()) for line in lines if line.strip()]
    rows = [cells for cells in split if len(cells) == width]
    if 2 * len(rows) <= len(split):
        return False
    numbers = Counter(
        at for cells in rows for at, cell in enumerate(cells) if NUMBER.fullmatch(cell)
    )
    return separator == "\t" or max(numbers.values(), default=2) > 1


def _ends(separator: str) -> bytes:
    return re.escape(separator).encode() + rb"\r\n"


def _end_of(pattern: re.Pattern[bytes], content: bytes, start: int) -> int:
    return found.end() if (found := pattern.match(content, start)) else start


def _count_breaks(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
