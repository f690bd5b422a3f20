"""The names, arithmetic and calls in a formula, over a closed list of functions.

The `formulae` library scans and parses. Its evaluator is not used, since it finds functions in the
caller's namespace: an Expression can only name an entry of the tables below.
"""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

ARITHMETIC = {"I": np.positive, "log": np.log, "sqrt": np.sqrt, "exp": np.exp}
OPERATORS = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"^": np.power, "**": np.power, "==": np.equal, "!=": np.not_equal},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
}
# Each function's arguments, and then its options with their defaults.
FUNCTIONS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    **dict.fromkeys([*ARITHMETIC, "offset"], (("x",), {})),
    "C": (("x",), {"baseline": None}),
    "poly": (("x",), {"degree": 1, "raw": False}),
    "s": (("x",), {"k": None}),
    "p": (("successes", "trials"), {}),
    "censored": (("time", "event"), {}),
}
OTHER_TOOLS = {"factor": "C", "as.factor": "C", "Surv": "censored", "cbind": "p", "bs": "s"}
SCIENTIFIC = re.compile(r"\d+\.?\d*[eE][-+]?\d+")

type Node = Any  # one of the classes of formulae.expr


@dataclass(frozen=True)
class Expression:
    """A column, a constant, or an operator or function with its `parts`. Its text identifies it."""

    text: str
    operation: str = field(compare=False)
    parts: tuple["Expression", ...] = field(default=(), compare=False)
    value: Any = field(default=None, compare=False)  # a constant, or a function's options

    @property
    def columns(self) -> list[str]:
        own = [self.text] if self.operation == "column" else []
        return [*own, *(name for part in self.parts for name in part.columns)]


class _Scanner(Scanner):
    """Adds R's `||` and `^`, and numbers such as 1e-3."""

    current: int

    def scan_token(self) -> None:
        if self.code.startswith("||", self.current):
            self.current += 2
            self.add_token("PIPE")
        elif self.match("^"):
            self.add_token("STAR_STAR")
        elif number := SCIENTIFIC.match(self.code, self.current):
            self.current = number.end()
            self.add_token("NUMBER", float(number[0]))
        elif self.peek() == "`" and "`" not in self.code[self.current + 1 :]:
            raise ScanError("A backtick is not closed")
        else:
            super().scan_token()


class _Parser(Parser):
    def multiple_interaction(self) -> Node:
        """The library reads -x^2 as (-x)^2. R and Python do not."""
        if self.match(["PLUS", "MINUS"]):
            return expr.Unary(self.previous(), self.multiple_interaction())
        base = self.call()
        if self.match("STAR_STAR"):
            return expr.Binary(base, self.previous(), self.multiple_interaction())
        return base


def syntax_tree(formula: str) -> Node:
    try:
        parser = _Parser(_Scanner(formula).scan(add_intercept=False))
    except ScanError as error:
        raise ValueError(f"{str(error).rstrip('.')}. Put backticks round an odd name.") from None
    try:
        tree = parser.parse()
        if parser.at_end():
            return tree
    except ParseError:
        pass
    if parser.at_end():
        raise ValueError("It ends too soon: a term or a closing bracket is missing.")
    token = parser.peek()
    hints = {
        "PIPE": " A group's term needs brackets, as in (1 | g).",
        "PERIOD": " Name each column.",
        "IDENTIFIER": " Join terms with +, and put backticks round a name with spaces.",
    }
    raise ValueError(f"It does not parse at {token.lexeme!r}.{hints.get(token.kind, '')}")


def expression(node: Node, *allowed: str) -> Expression:
    """Read arithmetic or, at the outermost level only, a call of one of the `allowed` functions."""
    match node:
        case expr.Variable(level=None):
            return Expression(node.name.lexeme, "column")
        case expr.QuotedName():
            return Expression(node.expression.lexeme[1:-1], "column")
        case expr.Literal(value=int() | float() | str()):
            return Expression(node.lexeme or str(node.value), "constant", value=node.value)
        case expr.Grouping():
            inner = expression(node.expression)
            return Expression(f"({inner.text})", "I", (inner,))
        case expr.Unary():
            sign, inner = node.operator.lexeme, expression(node.right)
            return Expression(sign + inner.text, sign, (Expression("0", "constant", (), 0), inner))
        case expr.Binary() if (symbol := node.operator.lexeme) in OPERATORS:
            left, right = expression(node.left), expression(node.right)
            spaced = symbol if symbol in ("^", "**", "/") else f" {symbol} "
            return Expression(left.text + spaced + right.text, symbol, (left, right))
        case expr.Binary():
            raise ValueError(f"{node.operator.lexeme!r} cannot be used inside a call or a group.")
        case expr.Call(callee=expr.Variable(level=None)):
            return _call(node.callee.name.lexeme, node.args, allowed)
    raise ValueError("It may hold only names, numbers, operators and calls of named functions.")


def _call(name: str, arguments: list[Node], allowed: tuple[str, ...]) -> Expression:
    if name not in FUNCTIONS:
        near = difflib.get_close_matches(name.lower(), FUNCTIONS)
        near = [OTHER_TOOLS[name]] if name in OTHER_TOOLS else near
        hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        known = ", ".join(FUNCTIONS)
        raise ValueError(f"There is no function {name!r}.{hint} The functions are: {known}.")
    if name not in (*ARITHMETIC, *allowed):
        places = dict.fromkeys(("p", "censored"), "the whole left side")
        raise ValueError(f"{name}() must be {places.get(name, 'a term of its own')}.")
    required, defaults = FUNCTIONS[name]
    usage = ", ".join([*required, *(f"{key}={value}" for key, value in defaults.items())])
    misuse = ValueError(f"{name}() is called as {name}({usage}), with constants for any options.")
    names, given, texts = [*required, *defaults], {}, []
    for position, argument in enumerate(arguments):
        named = isinstance(argument, expr.Assign)
        key = argument.name.name.lexeme if named else dict(enumerate(names)).get(position)
        if key not in names or key in given:
            raise misuse
        given[key] = part = expression(argument.value if named else argument)
        texts.append(f"{key}={part.text}" if named else part.text)
    options = {key: part for key, part in given.items() if key in defaults}
    if set(required) - set(given) or any(p.operation != "constant" for p in options.values()):
        raise misuse
    values = defaults | {key: part.value for key, part in options.items()}
    return Expression(
        f"{name}({', '.join(texts)})", name, tuple(map(given.__getitem__, required)), values
    )
