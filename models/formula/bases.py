"""The columns of poly() and s(). Each basis is learnt from the training rows, as one array."""

import numpy as np
from formulae.transforms import NaturalCubicSpline, Polynomial

from workbench.models.formula.expressions import Expression
from workbench.results import Array

MOST_DEGREE = 10
USUAL_KNOTS, FEWEST_KNOTS, MOST_KNOTS = 20, 3, 100


def learn_polynomial(call: Expression, x: Array) -> Array:
    """The two rows of coefficients in the recurrence of R's orthogonal polynomials."""
    degree = _count(call, "degree", call.value["degree"], 1, MOST_DEGREE)
    _require_distinct(call, x, degree + 1)
    polynomial = Polynomial()
    polynomial(x, degree)
    parts = (polynomial.alpha, polynomial.norms2)
    return np.array([[part.get(power, 0.0) for power in range(degree + 1)] for part in parts])


def polynomial_columns(call: Expression, learnt: Array, x: Array) -> Array:
    polynomial = Polynomial()
    polynomial.alpha, polynomial.norms2 = (dict(enumerate(row)) for row in learnt)
    return np.asarray(polynomial(x, learnt.shape[1] - 1, bool(call.value["raw"])))


def learn_smooth(call: Expression, x: Array) -> Array:
    """A row for each knot: its place, and then each column's value there.

    The columns are natural cubic splines. Standard normal weights give a curve whose log prior is
    its curvature penalty, and whose root mean square over the rows is 1. They are orthogonal over
    the rows to each other and to a straight line, which is an ordinary term.
    """
    distinct, wanted = np.unique(x), call.value["k"]
    count = max(min(USUAL_KNOTS, len(distinct)), FEWEST_KNOTS) if wanted is None else wanted
    _require_distinct(call, x, _count(call, "k", count, FEWEST_KNOTS, MOST_KNOTS))
    knots = np.quantile(distinct, np.linspace(0, 1, count))
    spline, places = _spline(knots), _unit(knots, x)
    try:
        line, curved = np.split(spline.to_random(np.eye(count)), [2], axis=1)
    except ValueError:
        raise ValueError(
            f"{call.text} cannot be built, as its values are spread too unevenly. Smooth their log."
        ) from None
    rows = np.linalg.qr(spline.eval(places), mode="r") / np.sqrt(len(x))
    curved = curved - line @ np.linalg.lstsq(rows @ line, rows @ curved)[0]
    _, lengths, directions = np.linalg.svd(rows @ curved, full_matrices=False)
    values = curved @ directions.T / np.linalg.norm(lengths)
    return np.column_stack([knots, values * np.where(values[0] < 0, -1, 1)])


def smooth_columns(learnt: Array, x: Array) -> Array:
    """Beyond the outer knots, each goes on as a straight line."""
    knots = learnt[:, 0]
    return np.asarray(_spline(knots).eval(_unit(knots, x)) @ learnt[:, 1:])


def _spline(knots: Array) -> NaturalCubicSpline:
    """Each of its columns is 1 at one knot, and 0 at the others."""
    spline, places = NaturalCubicSpline(), _unit(knots, knots)
    spline(places, knots=places[1:-1], center=False)
    return spline


def _unit(knots: Array, x: Array) -> Array:
    return np.asarray((x - knots[0]) / (knots[-1] - knots[0]))


def _count(call: Expression, option: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"In {call.text}, {option} must be a whole number from {least} to {most}.")
    return value


def _require_distinct(call: Expression, x: Array, needed: int) -> None:
    if (found := len(np.unique(x))) < needed:
        inner = call.parts[0].text
        raise ValueError(f"{call.text} needs {needed} different values, and {inner} has {found}.")
