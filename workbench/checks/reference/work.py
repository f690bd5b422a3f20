"""Bound the search for a reference by counting its arithmetic.

A count is the same on every run, so a busy machine reaches the same verdict as an idle one. It is
kept in nominal seconds: what the steps take on one core of the benchmarks' machine.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from jax.extend.core import Jaxpr, jaxprs_in_params

from workbench.progress import advance, task
from workbench.results import NoReference
from workbench.stories import programs

ALLOWANCE = 18.0
STEP = 1e-10  # one step of a compiled program, as `programs.cost` counts them
NUMPY_STEP = 2e-9  # one operation on one element of an array
MATRIX_STEP = 5e-11  # one multiplication and addition in BLAS
CALL = 1e-4
DEAR_STEPS = {"lgamma": 150, "digamma": 150, "pow": 60, "erf_inv": 40, "igamma": 2000}
DEAR_STEPS |= dict.fromkeys(["exp", "log", "log1p", "expm1", "logistic", "tanh", "erfc"], 10)
LIBRARY_CALLS = dict.fromkeys(["cholesky", "triangular_solve", "lu", "eigh"], 20_000)
WHILE_ROUNDS = 15  # a guess, since a trace does not say
TOO_COSTLY = "An automatic reference would take too long at this size."


class OverBudget(NoReference):
    def __init__(self) -> None:
        super().__init__(TOO_COSTLY)


class Work:
    """What has been spent, and the `limit` past which spending raises OverBudget."""

    def __init__(self, limit: float = ALLOWANCE) -> None:
        self.spent, self.limit = 0.0, limit

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, seconds: float) -> None:
        """Call this before the work, so that what cannot be afforded is never begun."""
        if seconds > self.left:
            raise OverBudget
        self.spent += seconds
        advance(seconds)

    @contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        whole, self.limit = self.limit, min(self.limit, self.spent + seconds)
        try:
            yield
        finally:
            self.limit = whole

    @contextmanager
    def shown_as(self, name: str) -> Iterator[None]:
        """Show how much of the limit is spent. Afterwards, the result may be used freely."""
        try:
            with task(name, self.limit):
                yield
        finally:
            self.limit = math.inf


def seconds_of(jaxpr: Jaxpr) -> float:
    return STEP * (programs.cost(jaxpr) + _surcharge(jaxpr))


def _surcharge(jaxpr: Jaxpr) -> float:
    """What special functions, LAPACK and open-ended loops cost, beyond one step an element."""
    total = 0.0
    for step in jaxpr.eqns:
        for inner in jaxprs_in_params(step.params):
            total += _surcharge(inner) * step.params.get("length", 1)
            if step.primitive.name == "while":
                total += WHILE_ROUNDS * seconds_of(inner) / STEP
        if dear := DEAR_STEPS.get(step.primitive.name):
            total += dear * programs.size_of(step.outvars[0])
        total += LIBRARY_CALLS.get(step.primitive.name, 0)
    return total
