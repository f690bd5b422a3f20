"""A page is a list of blocks. Each kind of block has a macro of its name in templates/blocks.html.

The templates escape everything, so whatever a block holds is shown as text.
"""

import base64
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from workbench.report import markup
from workbench.results import CRITIQUE_COLOURS, STATUS_COLOURS, Verdict

MOST_ROWS = 60
MOST_COLUMNS = 20
SIGNATURE = '<meta name="generator" content="workbench">'


class Heading(NamedTuple):
    words: str
    level: int = 2


class Paragraph(NamedTuple):
    words: str
    warning: bool = False


class Prose(NamedTuple):
    markdown: str


class Finding(NamedTuple):
    words: str
    holds: bool


class Judgement(NamedTuple):
    verdict: Verdict
    reasons: Sequence[str]


class Suitability(NamedTuple):
    """A critique, in words."""

    status: str
    headline: str
    findings: Sequence[str]
    remarks: Sequence[str]


class Outcome(NamedTuple):
    """A verdict in one line. `remark` says what a failure teaches, or that it was not expected."""

    title: str
    anchor: str
    verdict: Verdict
    remark: str
    details: Sequence["Block"]


class Equations(NamedTuple):
    latex: Sequence[str]


class Code(NamedTuple):
    source: str


class Facts(NamedTuple):
    facts: dict[str, str]


class Table(NamedTuple):
    """`rows` start with the headings."""

    title: str
    rows: Sequence[Sequence[str]]
    note: str = ""

    @classmethod
    def of(cls, title: str, frame: Any, note: str = "") -> "Table":
        """Show the top left of a DataFrame or a Series."""
        import pandas as pd

        frame = pd.DataFrame(frame)
        shown = frame.iloc[:MOST_ROWS, :MOST_COLUMNS]
        if shown.shape != frame.shape:
            title += f" (part of {len(frame):,} rows and {frame.shape[1]:,} columns)"
        numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
        corner = " / ".join(str(name) for name in frame.index.names if name is not None)
        rows = [(corner, *shown.columns), *shown.itertuples(name=None)]
        return cls(title, [[cell_text(value) for value in row[numbered:]] for row in rows], note)


class Picture(NamedTuple):
    """A PNG or an SVG. `narrow` is the same figure laid out for a phone, if it needs that."""

    content: bytes
    caption: str
    inches: float  # its natural width
    narrow: bytes = b""


class Beside(NamedTuple):
    """Blocks in a row, or one under another where the screen is narrow."""

    blocks: Sequence["Block"]


class Folded(NamedTuple):
    """Blocks that the reader opens with a click."""

    title: str
    blocks: Sequence["Block"]


type Text = Heading | Paragraph | Prose | Equations | Code | Facts | Table
type Block = Text | Finding | Judgement | Suitability | Outcome | Picture | Beside | Folded


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.html").render(values)


def _address(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "svg+xml"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def cell_text(value: Any) -> str:
    if isinstance(value, tuple):
        return " / ".join(map(cell_text, value))
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return "–"
    # A value that was rounded on purpose keeps its digits, however far it is from zero.
    rounded = float(f"{value:.13g}") == value
    return f"{value:.13g}" if rounded else f"{value:.{6 if abs(value) < 1e6 else 12}g}"


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "equations": markup.equations,
        "markdown": markup.markdown,
        "python": markup.python,
        "address": _address,
        "kind": lambda block: type(block).__name__,
    }
    templates.globals |= {
        "colours": STATUS_COLOURS | CRITIQUE_COLOURS,
        "signature": Markup(SIGNATURE),
    }
    return templates
