"""A page is a list of blocks. Each kind of block has a macro of its name in templates/blocks.html.

The templates escape everything, so whatever a block holds is shown as text.
"""

import base64
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from workbench.results import STATUS_COLOURS, Verdict

MOST_ROWS = 60
MOST_COLUMNS = 20
SIGNATURE = '<meta name="generator" content="workbench">'


class Heading(NamedTuple):
    words: str
    level: int = 2
    anchor: str = ""


class Paragraph(NamedTuple):
    words: str
    warning: bool = False


class Finding(NamedTuple):
    words: str
    holds: bool


class Judgement(NamedTuple):
    verdict: Verdict
    remark: str = ""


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

    @classmethod
    def of(cls, title: str, frame: Any) -> "Table":
        """Show the top left of a DataFrame or a Series."""
        import pandas as pd

        frame = pd.DataFrame(frame)
        shown = frame.iloc[:MOST_ROWS, :MOST_COLUMNS]
        if shown.shape != frame.shape:
            title += f" (part of {len(frame):,} rows and {frame.shape[1]:,} columns)"
        numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
        corner = " / ".join(str(name) for name in frame.index.names if name is not None)
        rows = [(corner, *shown.columns), *shown.itertuples(name=None)]
        return cls(title, [[_cell(value) for value in row[numbered:]] for row in rows])


class Picture(NamedTuple):
    content: bytes
    media_type: str
    caption: str
    inches: float  # its natural width

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


class Folded(NamedTuple):
    """Blocks that the reader opens with a click."""

    title: str
    blocks: Sequence["Block"]


type Block = (
    Heading | Paragraph | Finding | Judgement | Equations | Code | Facts | Table | Picture | Folded
)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.html").render(values)


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return " / ".join(map(_cell, value))
    if not isinstance(value, float):
        return str(value)
    if value != value:
        return "–"
    # A value that was rounded on purpose keeps its digits, however far it is from zero.
    rounded = float(f"{value:.13g}") == value
    return f"{value:.13g}" if rounded else f"{value:.{6 if abs(value) < 1e6 else 12}g}"


def _mathml(latex: str) -> Markup:
    """Rebuild the converter's tree with its text escaped: it lets markup in \\text{} through."""
    from html import unescape
    from xml.etree.ElementTree import tostring

    from latex2mathml.converter import convert_to_element

    try:
        root = convert_to_element(latex, display="block")
    except Exception:  # its errors share no base class
        return Markup("<pre>{}</pre>").format(latex)
    for element in root.iter():
        element.text = element.text and unescape(element.text)
        if element.text == "~":  # \sim comes as a tilde, which browsers do not space
            element.tag, element.text = "mo", "∼"
        element.attrib.pop("href", None)
    return Markup(tostring(root, encoding="unicode"))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("workbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"mathml": _mathml, "kind": lambda block: type(block).__name__}
    templates.globals |= {"colours": STATUS_COLOURS, "signature": Markup(SIGNATURE)}
    return templates
