"""A formula's outcome, terms, smooths, offsets and groups, by the rules of R and lme4."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from formulae import expr

from workbench.contract import Reads
from workbench.models.formula.expressions import Expression, Node, expression, syntax_tree

MOST_TERMS = 2000
MOST_FACTORS = 8  # in one interaction

type Term = tuple[Expression, ...]  # the factors of an interaction; the intercept has none

INTERCEPT: Term = ()


class GroupTerm(NamedTuple):
    """(terms | by). Each combination of the columns `by` is one level."""

    by: Term
    terms: tuple[Term, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A smooth's straight part is among the `terms`."""

    outcome: Expression
    terms: tuple[Term, ...]
    smooths: tuple[Expression, ...] = ()
    offsets: tuple[Expression, ...] = ()
    groups: dict[str, GroupTerm] = field(default_factory=dict)

    @property
    def factors(self) -> list[Expression]:
        """Of the terms, the groups' own included."""
        terms = [*self.terms, *(term for group in self.groups.values() for term in group.terms)]
        return list(dict.fromkeys(factor for term in terms for factor in term))

    @property
    def reads(self) -> Reads:
        outcome, factors = self.outcome, self.factors
        trials = outcome.parts[1:] if outcome.operation == "p" else ()
        declared = [f for f in factors if f.operation == "C" and f.parts[0].operation == "column"]
        by = [factor for group in self.groups.values() for factor in group.by]
        others = [*(f for f in factors if f not in declared), *self.offsets, *trials]
        as_they_are = _columns([*others, outcome])
        return Reads(
            target=outcome.parts[0].text
            if outcome.operation in ("p", "censored")
            else outcome.text,
            outcomes=_columns([outcome]),
            inputs=_columns([*factors, *others, *by]),
            categories=tuple(name for name in _columns(declared) if name not in as_they_are),
            groups=tuple(n for n in _columns(by) if n not in (*as_they_are, *_columns(declared))),
        )


def term_name(term: Term) -> str:
    return ":".join(factor.text for factor in term)


@functools.lru_cache(64)
def parse(text: str) -> Formula:
    try:
        return _formula(syntax_tree(text))
    except (ValueError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else "It is nested too deeply."
        shown = text if len(text) <= 200 else f"{text[:200]}…"
        raise ValueError(f"The formula {shown!r} cannot be used. {reason}") from None


def _formula(tree: Node) -> Formula:
    if not (isinstance(tree, expr.Binary) and tree.operator.lexeme == "~"):
        raise ValueError("It needs an outcome, a ~ and terms, as in 'y ~ x'.")
    outcome = expression(tree.left, "p", "censored")
    terms: list[Term] = []
    apart: dict[str, list[Expression]] = {"s": [], "offset": [], "|": []}
    for term in _expand(tree.right, [INTERCEPT]):
        if special := [factor for factor in term if factor.operation in apart]:
            if len(term) > 1:
                raise ValueError(f"{special[0].text} cannot be part of {term_name(term)}.")
            apart[special[0].operation] += special
        if not special or special[0].operation == "s":
            terms.append(special[0].parts if special else term)
    groups: dict[str, GroupTerm] = {}
    for group in (group for each in apart["|"] for group in each.value):
        name = term_name(group.by)
        groups[name] = _merged(groups[name], group) if name in groups else group
    formula = Formula(outcome, _in_order(terms), tuple(apart["s"]), tuple(apart["offset"]), groups)
    _check(formula)
    return formula


def _check(formula: Formula) -> None:
    outcome = formula.outcome
    observed = outcome.parts[0] if outcome.operation == "p" else outcome
    for factor in (observed, *formula.factors):
        if not factor.columns:
            raise ValueError(f"{factor.text} names no column. An odd name needs backticks.")
    if observed.operation != "censored" and any(observed == each for each in formula.factors):
        raise ValueError(f"{observed.text} is on both sides.")
    if not (formula.terms or formula.groups):
        raise ValueError("It has no terms. For an intercept alone, write 'y ~ 1'.")


def _expand(node: Node, terms: list[Term]) -> list[Term]:
    """The terms so far, once this part of the formula has added to them or taken from them."""
    steps = []
    while isinstance(node, expr.Binary) and node.operator.lexeme in ("+", "-"):
        steps.append((node.operator.lexeme, node.right))  # a long sum is a deep tree
        node = node.left
    for sign, part in [("+", node), *reversed(steps)]:
        if isinstance(part, expr.Unary):
            sign, part = "+" if part.operator.lexeme == sign else "-", part.right
        if isinstance(part, expr.Literal) and part.value == 0:
            sign, part = "+" if sign == "-" else "-", expr.Literal(1)
        if sign == "-":
            removed = set(map(frozenset, _product(part)))
            terms = [term for term in terms if frozenset(term) not in removed]
        elif isinstance(part, expr.Grouping):
            terms = _expand(part.expression, terms)
        else:
            terms = terms + _product(part)
    return _distinct(terms)


def _product(node: Node) -> list[Term]:
    match node:
        case expr.Literal(value=1):
            return [INTERCEPT]
        case expr.Grouping():
            return _expand(node.expression, [])
        case expr.Binary() if node.operator.lexeme in ("|", "||"):
            return [(_group(node),)]
        case expr.Binary() if node.operator.lexeme in ("^", "**"):
            power = getattr(node.right, "value", 0)
            terms = base = _product(node.left)
            if len(base) < 2 or power not in range(1, MOST_FACTORS + 1):
                raise ValueError("^ crosses a sum, as in (a + b + c)^2. For a power, write I(x^2).")
            for _ in range(1, int(power)):
                terms = _crossed(terms, base)
            return terms
        case expr.Binary() if (symbol := node.operator.lexeme) in (":", "*", "/"):
            left, right = _product(node.left), _product(node.right)
            if symbol == "/":
                return left + _crossed([tuple(f for term in left for f in term)], right)
            return _distinct((left + right if symbol == "*" else []) + _crossed(left, right))
        case expr.Binary() | expr.Unary():
            raise ValueError(f"{node.operator.lexeme!r} is arithmetic there, so put it inside I().")
    return [(expression(node, "C", "poly", "s", "offset"),)]


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(tuple(dict.fromkeys(one + other)) for one in left for other in right)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """a:b and b:a are one term."""
    found: dict[frozenset[Expression], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        if len(found) > MOST_TERMS or len(term) > MOST_FACTORS:
            raise ValueError(
                f"The limits are {MOST_TERMS:,} terms, of {MOST_FACTORS} factors each."
            )
    return list(found.values())


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(_distinct(terms), key=len))


def _group(node: Node) -> Expression:
    """One bracket, as a factor whose value is a GroupTerm for each level of nesting."""
    terms, nesting = _in_order(_expand(node.left, [INTERCEPT])), _expand(node.right, [])
    left = " + ".join(term_name(term) or "1" for term in terms) or "0"
    text = f"({left} {node.operator.lexeme} {' + '.join(map(term_name, nesting))})"
    if not terms or any(f.operation in ("s", "offset", "|") for term in terms for f in term):
        raise ValueError(f"{text} needs ordinary terms before its bar.")
    if not nesting or not all(by and all(f.operation == "column" for f in by) for by in nesting):
        raise ValueError(f"{text} needs a column after its bar, or columns joined by / or :.")
    correlated = node.operator.lexeme == "|"
    return Expression(text, "|", value=[GroupTerm(by, terms, correlated) for by in nesting])


def _merged(first: GroupTerm, second: GroupTerm) -> GroupTerm:
    """(1 | g) + (0 + x | g) is lme4's long form of (x || g)."""
    if set(first.terms) & set(second.terms) or any(
        group.correlated and len(group.terms) > 1 for group in (first, second)
    ):
        name = term_name(first.by)
        raise ValueError(f"{name} has two brackets. Write one, as (x | {name}) or (x || {name}).")
    return GroupTerm(first.by, _in_order(first.terms + second.terms), False)


def _columns(expressions: Iterable[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in expressions for name in each.columns))
