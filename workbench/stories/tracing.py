"""Trace a function with its data as arguments, and compile each distinct program once.

A cache keyed on a Python function would run stale code after a global changed. This one is keyed
on the traced program, and every array that the function closed over is passed in afresh.
"""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import DropVar, Jaxpr, Var
from numpyro.primitives import Messenger

from workbench import compat
from workbench.contract import is_vetted
from workbench.runtime import in_float64
from workbench.stories import programs
from workbench.stories.pytrees import classes_in, join, split

PROGRAMS_KEPT = 64

_TRACING = threading.RLock()  # NumPyro keeps one stack of handlers for all threads


class _Hoisted(list[Any]):
    """Operands, followed by all that follows from them alone."""


@dataclass(frozen=True)
class Traced:
    """A traced function of (operands, *inputs). Two are equal if they compute the same thing."""

    fingerprint: Hashable = field(repr=False)
    outputs: Any  # the structure of the result
    jaxpr: Jaxpr = field(compare=False, repr=False)
    operand_count: int = 0

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.fingerprint)

    def __call__(self, operands: Sequence[Any], *inputs: Any) -> Any:
        jaxpr = self.halves[1] if isinstance(operands, _Hoisted) else self.jaxpr
        return self.outputs.unflatten(_evaluate(jaxpr, [*operands, *jax.tree.leaves(inputs)]))

    @property
    def result(self) -> Any:
        """The result's shapes and types."""
        shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype) for each in self.jaxpr.out_avals)
        return self.outputs.unflatten(shapes)

    def depends_on(self, sources: Sequence[Var] | None = None) -> Any:
        """Whether each part of the result is computed from `sources`, by default the inputs."""
        reached = self._varying if sources is None else programs.reached_from(self.jaxpr, sources)
        return self.outputs.unflatten(programs.is_among(v, reached) for v in self.jaxpr.outvars)

    def hoist(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Compute a loop's invariants before it starts. Pass the result as the operands.

        XLA would leave them inside the loop's branches, and one library call there, such as a
        prior's log gamma, stops it from compiling the loop as a whole.
        """
        if None in self.halves:
            return operands
        return _Hoisted([*operands, *_evaluate(self.halves[0], operands)])

    @functools.cached_property
    def cost(self) -> float:
        return programs.cost(self.jaxpr)

    @functools.cached_property
    def largest(self) -> int:
        """The number of elements in the largest array that depends on the inputs."""
        return max(map(programs.size_of, self._varying), default=1)

    @property
    def inputs(self) -> list[Var]:
        return self.jaxpr.invars[self.operand_count - len(self.jaxpr.constvars) :]

    @functools.cached_property
    def _varying(self) -> set[Var]:
        return programs.reached_from(self.jaxpr, self.inputs)

    @functools.cached_property
    def halves(self) -> tuple[Any, Any]:
        """The steps that need no inputs, and the rest."""
        jaxpr = self.jaxpr
        operands = [*jaxpr.constvars, *jaxpr.invars][: self.operand_count]
        pure = (e for e in jaxpr.eqns if e.outvars and not e.effects)
        fixed = [e for e in pure if self._varying.isdisjoint(e.outvars)]
        # A broadcast is free where it is used, and costly to store.
        stored = [e for e in fixed if e.primitive.name not in ("broadcast_in_dim", "iota")]
        results = [v for e in stored for v in e.outvars if not isinstance(v, DropVar)]
        skipped = set(map(id, stored))
        rest = [e for e in jaxpr.eqns if id(e) not in skipped]
        return (
            compat.sub_program(jaxpr, operands, results, fixed),
            compat.sub_program(jaxpr, [*operands, *results, *self.inputs], jaxpr.outvars, rest),
        )


class Trace(NamedTuple):
    """A program and its operands: the arrays that it closed over, then the numbers it was given."""

    program: Traced
    constants: list[Any]
    numbers: list[Any]


def trace(function: Callable[..., Any], given: Any, *inputs: Any) -> Trace:
    """Trace `function(given, *inputs)`.

    The numbers in `given` become arguments. If the function cannot take them traced (a plate's
    size, `np.log(x)`), it gets them as they are, and they come back among the constants.
    """
    compat.restore_numpyro_submodules()
    numbers, skeleton = split(given)

    def attempt(call: Callable[..., Any], traced: list[Any]) -> tuple[Traced, list[Any]]:
        with _TRACING, _AsUnderStockNUTS():
            jaxpr, shapes = jax.make_jaxpr(call, return_shape=True)(traced, *inputs)
        count = len(jaxpr.consts) + len(traced)
        program = Traced(programs.fingerprint(jaxpr), jax.tree.structure(shapes), jaxpr, count)
        return program, list(jaxpr.consts)

    def with_numbers_traced() -> tuple[Traced, list[Any]]:
        return attempt(lambda traced, *x: function(join(skeleton, iter(traced)), *x), numbers)

    try:
        captures = getattr(function, "__closure__", True) or function.__defaults__
        if captures or not reads_no_globals(skeleton):
            return Trace(*with_numbers_traced(), numbers)
        types, structure = jax.tree.flatten(jax.tree.map(jax.typeof, inputs))
        key = (function.__code__, skeleton, structure, *types)
        return Trace(*_vetted_traces.get(key, with_numbers_traced), numbers)
    except Exception:
        pass  # A fault of the function's own is raised again below, on the user's real values.
    return Trace(*attempt(lambda _, *x: function(given, *x), []), [])


def reads_no_globals(skeleton: Any) -> bool:
    """Whether it holds only vetted classes and plain values, so that its trace can be reused."""
    return all(
        is_vetted(kind) or kind.__module__.startswith(("builtins", "numpyro."))
        for kind in classes_in(skeleton)
    )


@in_float64
def inspect_trace[T](look: Callable[..., T], given: Any, *inputs: Any) -> T:
    """What `look(given, *inputs)` finds out while tracing, such as shapes. Nothing is compiled."""
    found: list[T] = []
    trace(lambda *arguments: found.append(look(*arguments)), given, *inputs)
    return found[-1]


@in_float64
def stage(function: Callable[..., Any], given: Any, *inputs: Any) -> Callable[..., Any]:
    """Return `function(given, *inputs)` as a compiled function of inputs of these shapes."""
    program, constants, numbers = trace(function, given, *inputs)
    operands, compiled = jax.device_put(constants + numbers), _jit(program)
    return in_float64(lambda *x: jax.tree.map(np.asarray, compiled(operands, *x)))


@functools.lru_cache(PROGRAMS_KEPT)
def _jit(program: Traced) -> Callable[..., Any]:
    return jax.jit(lambda operands, *inputs: program(operands, *inputs))


class Memo[V]:
    """The values made for the latest keys. It holds no arguments, so it keeps no data alive."""

    def __init__(self) -> None:
        self._cells: Callable[[Hashable], list[V]] = functools.lru_cache(PROGRAMS_KEPT)(
            lambda _: []
        )

    def get(self, key: Hashable, make: Callable[[], V], keep: Callable[[V], bool] = bool) -> V:
        if cell := self._cells(key):
            return cell[0]
        if keep(value := make()):
            cell.append(value)
        return value


_vetted_traces: Memo[tuple[Traced, list[Any]]] = Memo()


class _AsUnderStockNUTS(Messenger):
    """Let a story run here if it runs under NumPyro's own MCMC."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "prng_key":  # as in numpyro.module; the density must not be random
            msg["value"] = jax.random.key(0)
        elif msg["type"] == "control_flow":
            compat.condition_scan_on_jax_arrays(msg)


def _evaluate(jaxpr: Jaxpr, values: Sequence[Any]) -> list[Any]:
    count = len(jaxpr.constvars)
    return list(jax.core.eval_jaxpr(jaxpr, values[:count], *values[count:]))
