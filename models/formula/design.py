"""What a formula learns from its training rows, and the arrays that it then makes from any rows."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from formulae.contrasts import pick_contrasts

from workbench.contract import vetted
from workbench.models.formula import bases as basis
from workbench.models.formula import values
from workbench.models.formula.expressions import Expression
from workbench.models.formula.terms import INTERCEPT, Term, parse, term_name
from workbench.models.parts.linear import MOST_WEIGHTS
from workbench.models.parts.model import check_limit
from workbench.results import Array, Values

MOST_ROWS = 1_000_000
MOST_EFFECTS = 50_000  # levels times terms, over all the groupings
MOST_GROUP_TERMS = 20
MOST_CELLS = 100_000_000

type Levels = dict[str, tuple[str, ...]]


class Column(NamedTuple):
    """A product of factors. Each comes with the position of a level or a power, or else 0."""

    name: str
    term: str
    parts: tuple[tuple[Expression, int], ...]


class Grouping(NamedTuple):
    """The effects of (terms | name). `slopes` gives each term's column of Z, or None for 1."""

    name: str
    size: int
    terms: tuple[str, ...]
    slopes: tuple[int | None, ...]
    correlated: bool


class Smooth(NamedTuple):
    name: str
    start: int  # these are its columns of `basis`
    stop: int


@vetted
class Design:
    """A formula, with the levels of its categories and groups, and its bases.

    A story sees only its outline, so designs with equal outlines are equal, and share a trace.
    """

    def __init__(self, formula: str, levels: Levels, bases: Values, groups: Levels) -> None:
        self.learnt = {"formula": formula, "levels": levels, "bases": bases, "groups": groups}
        self.formula, self.levels, self.bases, self.groups = parse(formula), levels, bases, groups
        self.intercept = INTERCEPT in self.formula.terms
        self.weights = [column for column in self._expand(self.formula.terms) if column.parts]
        self.columns = [column.name for column in self.weights]
        self.slopes: list[Column] = []
        self.groupings = tuple(map(self._grouping, self.formula.groups))
        names = [call.text for call in self.formula.smooths]
        ends = list(itertools.accumulate((len(bases[name]) - 2 for name in names), initial=0))
        self.smooths = tuple(map(Smooth, names, ends, ends[1:]))
        effects = sum(grouping.size * len(grouping.terms) for grouping in self.groupings)
        check_limit(effects, MOST_EFFECTS, "group effects")
        self._outline = (self.intercept, tuple(self.columns), self.groupings, self.smooths)

    @classmethod
    def learn(cls, text: str, frame: pd.DataFrame) -> Self:
        check_limit(len(frame), MOST_ROWS, "rows")
        formula, levels, bases = parse(text), {}, {}
        for factor in formula.factors:
            if values.is_category(factor, frame):
                levels[factor.text] = _levels(factor, frame)
            elif factor.operation == "poly":
                bases[factor.text] = basis.learn_polynomial(factor, _argument(factor, frame))
        for call in formula.smooths:
            bases[call.text] = basis.learn_smooth(call, _argument(call, frame))
        groups = {
            name: tuple(values.combined_labels(group.by, frame).categories)
            for name, group in formula.groups.items()
        }
        for name, own in (levels | groups).items():
            if len(own) < 2:
                kind = "group" if name in groups else "category"
                raise ValueError(
                    f"The {kind} {name} has only one level, {own[0]!r}, in the rows that are "
                    "complete. It needs at least two; leave it out of the formula."
                )
        return cls(text, levels, bases, groups)

    def arrays(self, frame: pd.DataFrame) -> Values:
        """The story's inputs. New levels of a group are numbered on from the known ones."""
        formula, smooths = self.formula, self.formula.smooths
        width = len(self.weights) + len(self.slopes) + sum(s.stop - s.start for s in self.smooths)
        check_limit(len(frame) * width, MOST_CELLS, "rows times columns")
        factors = {factor: self._values(factor, frame) for factor in formula.factors}
        arrays = {"X": self._matrix(self.weights, factors, len(frame))}
        if self.slopes:
            arrays["Z"] = self._matrix(self.slopes, factors, len(frame))
        if self.groupings:
            arrays["group"] = np.column_stack([self._numbered(name, frame) for name in self.groups])
        if smooths:
            blocks = [
                basis.smooth_columns(self.bases[s.text], _argument(s, frame)) for s in smooths
            ]
            arrays["basis"] = np.hstack(blocks)
        if formula.offsets:
            arrays["offset"] = np.sum([_argument(call, frame) for call in formula.offsets], axis=0)
        return arrays

    @property
    def baselines(self) -> list[str]:
        """The levels that have no column, against which the others are measured."""
        parts = {part for column in (*self.weights, *self.slopes) for part in column.parts}
        own = {column.parts[0] for column in self.weights if len(column.parts) == 1}
        alone = {factor for factor, _ in own}
        categories = [factor for factor in self.formula.factors if factor.text in self.levels]
        return [
            self._names(factor)[0]
            for factor in categories
            if (factor, 0) not in (own if factor in alone else parts)
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self._outline == other._outline

    def __hash__(self) -> int:
        return hash(self._outline)

    def __repr__(self) -> str:
        sizes = [f"{each.size:,} levels of {each.name}" for each in self.groupings]
        sizes += [f"{len(self.bases[each.name])} knots in {each.name}" for each in self.smooths]
        return f"<{', '.join([f'{len(self.columns):,} columns', *sizes])}>"

    def _grouping(self, name: str) -> Grouping:
        group = self.formula.groups[name]
        columns = self._expand(group.terms)
        check_limit(len(columns), MOST_GROUP_TERMS, f"terms for each level of {name}")
        self.slopes += [column for column in columns if column.parts and column not in self.slopes]
        slopes = tuple(self.slopes.index(column) if column.parts else None for column in columns)
        terms, correlated = tuple(c.name for c in columns), group.correlated and len(columns) > 1
        return Grouping(name, len(self.groups[name]), terms, slopes, correlated)

    def _expand(self, terms: Sequence[Term]) -> list[Column]:
        columns: dict[str, Column] = {}
        for term, coding in self._codings(terms):
            names = {factor: self._names(factor) for factor in coding}
            ranges = [range(first, len(names[factor])) for factor, first in coding.items()]
            check_limit(len(columns) - self.intercept + math.prod(map(len, ranges)), MOST_WEIGHTS)
            for chosen in itertools.product(*ranges):
                parts = tuple(zip(coding, chosen, strict=True))
                name = ":".join(names[factor][at] for factor, at in parts) or "intercept"
                if columns.setdefault(name, Column(name, term_name(term), parts)).parts != parts:
                    raise ValueError(f"The formula gives two columns the name {name!r}.")
        return list(columns.values())

    def _codings(self, terms: Sequence[Term]) -> Iterator[tuple[Term, dict[Expression, int]]]:
        """Patsy's rule: a category loses its first level wherever earlier terms already span it.

        Each coding gives the factors of a block of columns, and the position at which each starts.
        """
        alike: dict[frozenset[Expression], dict[Term, list[Expression]]] = {}
        for term in terms:
            numeric = frozenset(factor for factor in term if factor.text not in self.levels)
            alike.setdefault(numeric, {})[term] = [f for f in term if f not in numeric]
        found = {t: own for each in alike.values() for t, own in pick_contrasts(each).items()}
        for term in terms:
            for is_whole in found[term]:
                kept = [f for f in term if f in is_whole or f.text not in self.levels]
                yield term, {factor: int(not is_whole.get(factor, True)) for factor in kept}

    def _names(self, factor: Expression) -> list[str]:
        if factor.text in self.levels:
            stem = factor.parts[0].text if factor.operation == "C" else factor.text
            return [f"{stem}={level}" for level in self.levels[factor.text]]
        if factor.operation == "poly":
            return [f"{factor.text}[{k}]" for k in range(1, self.bases[factor.text].shape[1])]
        return [factor.text]

    def _values(self, factor: Expression, frame: pd.DataFrame) -> Array:
        """A category's positions, or else (rows, columns)."""
        if levels := self.levels.get(factor.text):
            labels = values.as_labels(factor, frame)
            found = values.positions(labels, levels)
            values.refuse(found < 0, factor, labels, frame, "a level that the fit has not seen")
            return found
        if factor.operation == "poly":
            learnt = self.bases[factor.text]
            return basis.polynomial_columns(factor, learnt, _argument(factor, frame))
        return values.as_numbers(factor, frame)[:, None]

    def _matrix(self, columns: list[Column], factors: dict[Expression, Array], rows: int) -> Array:
        matrix = np.ones((len(columns), rows))
        for product, column in zip(matrix, columns, strict=True):
            for factor, at in column.parts:
                own = factors[factor]
                product *= own == at if factor.text in self.levels else own[:, at]
        return matrix.T

    def _numbered(self, name: str, frame: pd.DataFrame) -> Array:
        labels = values.combined_labels(self.formula.groups[name].by, frame)
        found = values.positions(labels, self.groups[name])
        return np.where(found < 0, len(self.groups[name]) + labels.codes.astype(int), found)


def _argument(call: Expression, frame: pd.DataFrame) -> Array:
    return values.as_numbers(call.parts[0], frame)


def _levels(factor: Expression, frame: pd.DataFrame) -> tuple[str, ...]:
    levels = tuple(values.as_labels(factor, frame).categories)
    baseline: Any = factor.value["baseline"] if factor.operation == "C" else None
    first = 0 if baseline is None else values.find_level(factor.parts[0].text, baseline, levels)
    return (levels[first], *levels[:first], *levels[first + 1 :])
