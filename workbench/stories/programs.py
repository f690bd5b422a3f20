"""Questions about a traced program: what it computes, what depends on what, and what it costs."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

from workbench import compat

MATRIX_STEPS = ("dot_general", "cholesky", "triangular_solve", "lu")
CALLS = ("jit", "closed_call", "custom_jvp_call")


def shape_of(variable: Any) -> tuple[int, ...]:
    return tuple(getattr(variable.aval, "shape", ()))


def size_of(variable: Any) -> int:
    return math.prod(shape_of(variable))


def reached_from(jaxpr: Jaxpr, sources: Iterable[Var]) -> set[Var]:
    """The variables that are computed from any of `sources`, or by a step with side effects."""
    reached = set(sources)
    for step in jaxpr.eqns:
        if step.effects or any(is_among(variable, reached) for variable in step.invars):
            reached.update(step.outvars)
    return reached


def needed_for(jaxpr: Jaxpr, outputs: Iterable[Var | Literal]) -> tuple[list[JaxprEqn], set[Var]]:
    """The steps that lead to these outputs, and the variables that they read."""
    read, steps = {variable for variable in outputs if isinstance(variable, Var)}, []
    for step in reversed(jaxpr.eqns):
        if not read.isdisjoint(step.outvars):
            read.update(variable for variable in step.invars if isinstance(variable, Var))
            steps.append(step)
    return steps[::-1], read


def propagate[F](
    jaxpr: Jaxpr, known: Mapping[Var, F], nothing: F, rule: Callable[[JaxprEqn, list[F]], F]
) -> list[F]:
    """Carry facts from the `known` variables to the outputs. Other inputs have `nothing`.

    `rule` takes a step and the facts of its inputs, and gives those of its outputs. Calls
    are followed inside, but loops and branches are single steps.
    """
    facts = dict(known)

    def read(variable: Var | Literal) -> F:
        return nothing if isinstance(variable, Literal) else facts.get(variable, nothing)

    for step in jaxpr.eqns:
        given = list(map(read, step.invars))
        if step.primitive.name in CALLS:
            inner = next(jaxprs_in_params(step.params))
            found = propagate(inner, dict(zip(inner.invars, given, strict=True)), nothing, rule)
        else:
            found = [rule(step, given)] * len(step.outvars)
        for variable, fact in zip(step.outvars, found, strict=True):
            facts.setdefault(variable, fact)
    return list(map(read, jaxpr.outvars))


def is_among(variable: Var | Literal, variables: set[Var]) -> bool:
    return not isinstance(variable, Literal) and variable in variables


def cost(jaxpr: Jaxpr) -> float:
    """A rough count of arithmetic steps. Unlike a timing, it is the same on every run."""
    total = 0.0
    for step in jaxpr.eqns:
        inner = sum(map(cost, jaxprs_in_params(step.params)))
        size = max(map(size_of, (*step.invars, *step.outvars)), default=0)
        if inner:
            total += inner * step.params.get("length", 1)
        elif step.primitive.name in MATRIX_STEPS:
            matrices = (*step.invars[:2], step.outvars[0], step.invars[0])[:3]
            total += max(size, math.sqrt(math.prod(map(size_of, matrices))) / 4)
        else:
            total += size
    return total


def fingerprint(jaxpr: Jaxpr) -> Hashable:
    """Equal for programs that compute the same values. Custom derivatives are not compared."""
    numbering: dict[Any, int] = {}

    def name(variable: Any) -> Hashable:
        if isinstance(variable, Literal):
            return _frozen(np.asarray(variable.val)), variable.aval
        return numbering.setdefault(variable, len(numbering))

    signature = tuple((name(v), v.aval) for v in (*jaxpr.constvars, *jaxpr.invars))
    steps = tuple(
        (
            step.primitive,
            tuple(map(name, (*step.invars, *step.outvars))),
            tuple((key, _frozen(value)) for key, value in step.params.items()),
        )
        for step in jaxpr.eqns
    )
    return signature, steps, tuple(map(name, jaxpr.outvars))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Jaxpr):
        return fingerprint(value), _frozen(value.consts)
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    if isinstance(value, np.ndarray | jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        return value.shape, value.dtype, np.asarray(value).tobytes()
    if compat.is_derivative_rule(value):
        return None
    return value if isinstance(value, Hashable) else repr(value)
