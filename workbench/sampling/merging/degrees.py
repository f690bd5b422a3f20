"""Find the columns in which each row's log density is a polynomial of degree 1 or 2.

A sum of such polynomials over rows depends only on those columns' means and covariances. The other
columns are keys: only rows that agree in all of them can be merged.
"""

import functools
from collections.abc import Set
from typing import NamedTuple

from jax.extend.core import Jaxpr, JaxprEqn, Var

from workbench.sampling.merging.resizing import REARRANGING, summed_axis
from workbench.stories.programs import propagate

LINEAR = ("add", "add_any", "sub", "neg", "reduce_sum", "select_n", "copy", *REARRANGING)


class _Polynomial(NamedTuple):
    columns: frozenset[Var] = frozenset()
    degree: int = 0
    keys: frozenset[Var] = frozenset()  # columns that went through any other function on the way
    summed_degree: int = 0  # the highest in any sum over rows on the way


def polynomial_columns(jaxpr: Jaxpr, columns: Set[Var], rows: int) -> tuple[Set[Var], int]:
    """Return those of the `columns` that are not keys, and the degree in them."""

    def result(candidates: Set[Var]) -> _Polynomial:
        known = {column: _Polynomial(frozenset([column]), 1) for column in candidates}
        return _sum(propagate(jaxpr, known, _Polynomial(), functools.partial(_rule, rows)))

    real = {column for column in columns if getattr(column.aval, "dtype", None) == "float64"}
    polynomial = real - result(real).keys
    degree = result(polynomial).summed_degree
    return (polynomial, degree) if degree <= 2 else (set(), 0)


def _rule(rows: int, step: JaxprEqn, given: list[_Polynomial]) -> _Polynomial:
    name, result = step.primitive.name, _sum(given)
    power = 2 if name == "square" else step.params["y"] if name == "integer_pow" else -1
    stays_real = name == "convert_element_type" and step.params["new_dtype"] == "float64"
    if name in ("mul", "dot_general"):
        result = result._replace(degree=sum(factor.degree for factor in given))
    elif name == "div":
        result = result._replace(keys=result.keys | given[1].columns)
    elif power >= 0:
        result = result._replace(degree=power * result.degree)
    elif name not in LINEAR and not stays_real:
        result = result._replace(keys=result.keys | result.columns)
    if summed_axis(step, rows) is None:
        return result
    return _Polynomial(keys=result.keys, summed_degree=max(result.degree, result.summed_degree))


def _sum(terms: list[_Polynomial]) -> _Polynomial:
    return _Polynomial(
        frozenset().union(*(term.columns for term in terms)),
        max((term.degree for term in terms), default=0),
        frozenset().union(*(term.keys for term in terms)),
        max((term.summed_degree for term in terms), default=0),
    )
