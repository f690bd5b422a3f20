"""Markdown, LaTeX and Python as HTML. None of them lets any markup in its source through."""

import functools
from html import unescape
from typing import Any
from xml.etree.ElementTree import tostring

from markupsafe import Markup

SIDE_BY_SIDE = r"\qquad"  # between equations that may wrap on a narrow screen
FUNCTIONS = {"ln", "log", "exp", "sin", "cos", "tanh", "sgn", "det", "max", "softmax", "diag"}


def mathml(latex: str, display: str = "block") -> Markup:
    """Rebuild the converter's tree with its text escaped: it lets markup in \\text{} through."""
    from latex2mathml.converter import convert_to_element

    try:
        root = convert_to_element(latex, display=display)
    except Exception:  # its errors share no base class
        return Markup('<code class="unread">{}</code>').format(latex)
    for element in root.iter():
        element.text = element.text and unescape(element.text)
        if element.text == "~":  # \sim comes as a tilde, which browsers do not space
            element.tag, element.text = "mo", "∼"
        elif element.text == "/":
            element.attrib |= {"lspace": "0.05em", "rspace": "0.05em"}
        elif element.text in FUNCTIONS:  # nor do they space these
            element.tag, element.attrib = "mo", {"lspace": "0.15em", "rspace": "0.15em"}
        element.attrib.pop("href", None)
    return Markup(tostring(root, encoding="unicode"))


def equations(latex: str) -> Markup:
    parts = Markup().join(mathml(part.strip()) for part in latex.split(SIDE_BY_SIDE))
    return Markup('<div class="wide equations">{}</div>\n').format(parts)


def markdown(text: str) -> Markup:
    """CommonMark with tables, $inline$ mathematics and $$displayed$$ equations."""
    return Markup(_markdown().render(text))


def python(source: str) -> Markup:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    return Markup(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)))


@functools.cache
def _markdown() -> Any:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    parser.use(dollarmath_plugin, allow_labels=False)
    rules = {
        "math_inline": lambda token: mathml(token.content, "inline"),
        "math_block": lambda token: equations(token.content),
        "table_open": lambda _: '<div class="wide"><table class="words">',
        "table_close": lambda _: "</table></div>",
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, lambda _, tokens, at, *__, rule=rule: str(rule(tokens[at])))
    return parser
