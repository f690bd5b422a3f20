"""Trace a function with its data as arguments, and compile each distinct program once.

A cache keyed on a Python function would run stale code after a global changed. This one is keyed
on the traced program, and every array that the function closed over is passed in afresh.
"""

import copy
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import DropVar, Jaxpr, Literal, jaxprs_in_params
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from workbench.sampling.runtime import in_float64

PROGRAMS_KEPT = 64

_TRACING = threading.RLock()  # NumPyro keeps one stack of handlers for all threads


def split(value: Any) -> tuple[list[Any], Any]:
    """Separate the floats and numeric arrays in `value` from the skeleton that holds them."""
    numbers: list[Any] = []

    def skeleton(node: Any) -> Any:
        leaves, tree = jax.tree.flatten(node)
        return tree, tuple(slot(leaves[index]) for index in _leaf_order(tree))

    def slot(leaf: Any) -> tuple[Any, ...]:
        if isinstance(leaf, float | np.floating):
            leaf = np.asarray(leaf, float)
        if isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind in "fiub":
            numbers.append(np.asarray(leaf, float) if leaf.dtype.kind == "f" else leaf)
            return "number", leaf.shape, numbers[-1].dtype
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            names = tuple(entry.name for entry in dataclasses.fields(leaf))
            return "dataclass", _ByType(leaf), names, skeleton([getattr(leaf, n) for n in names])
        return "static", type(leaf), leaf

    return numbers, skeleton(value)


def join(skeleton: Any, numbers: Iterator[Any]) -> Any:
    """Undo `split`, without running any constructor's checks on traced values."""

    def fill(kind: str, *parts: Any) -> Any:
        if kind == "number":
            return next(numbers)
        if kind == "static":
            return parts[1]
        filled = copy.copy(parts[0].instance)
        for name, value in zip(parts[1], join(parts[2], numbers), strict=True):
            object.__setattr__(filled, name, value)
        return filled

    tree, slots = skeleton
    leaves = {index: fill(*slot) for index, slot in zip(_leaf_order(tree), slots, strict=True)}
    return tree.unflatten([leaves[index] for index in range(len(leaves))])


def _leaf_order(tree: Any, start: int = 0) -> list[int]:
    """NumPyro lists a distribution's fields in an order that changes from process to process. A
    program that took them so would seldom be found in the compilation cache."""
    if tree.num_leaves < 2:
        return [start] * tree.num_leaves
    parts = []
    for child in tree.children():
        parts.append(_leaf_order(child, start))
        start += child.num_leaves
    kind = tree.node_data()[0]
    names = kind.gather_pytree_data_fields() if issubclass(kind, Distribution) else ()
    if len(names) == len(parts):
        parts = [part for _, part in sorted(zip(names, parts, strict=True))]
    return [index for part in parts for index in part]


class _ByType:
    """An instance that compares by its type, since the skeleton lists its fields."""

    def __init__(self, instance: Any) -> None:
        self.instance = instance

    def __hash__(self) -> int:
        return hash(type(self.instance))

    def __eq__(self, other: Any) -> bool:
        return type(self.instance) is type(other.instance)


class _Precomputed(list[Any]):
    """Operands, followed by all that follows from them alone."""


def _evaluate(jaxpr: Jaxpr, values: Sequence[Any]) -> list[Any]:
    count = len(jaxpr.constvars)
    return list(jax.core.eval_jaxpr(jaxpr, values[:count], *values[count:]))


@dataclass(frozen=True)
class Traced:
    """A traced function of (operands, *inputs). Two are equal if they compute the same thing."""

    fingerprint: Hashable = field(repr=False)
    outputs: Any
    jaxpr: Jaxpr = field(compare=False, repr=False)
    operand_count: int = 0

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.fingerprint)

    def __call__(self, operands: Sequence[Any], *inputs: Any) -> Any:
        jaxpr = self._halves[1] if isinstance(operands, _Precomputed) else self.jaxpr
        return self.outputs.unflatten(_evaluate(jaxpr, [*operands, *jax.tree.leaves(inputs)]))

    def precompute(self, operands: Sequence[Any]) -> list[Any]:
        """Do the work that needs no inputs, before a loop. Pass the result as the operands.

        XLA would leave it inside the loop's branches, and one library call there, such as a
        prior's log gamma, stops it from compiling the loop as a whole.
        """
        return _Precomputed([*operands, *_evaluate(self._halves[0], operands)])

    @functools.cached_property
    def _varying(self) -> set[Any]:
        """The variables that depend on the inputs."""
        varying = set(self.jaxpr.invars[self.operand_count - len(self.jaxpr.constvars) :])
        for equation in self.jaxpr.eqns:
            read = (v for v in equation.invars if not isinstance(v, Literal))
            if equation.effects or not varying.isdisjoint(read):
                varying.update(equation.outvars)
        return varying

    @property
    def depends_on_inputs(self) -> bool:
        """Whether any output does."""
        return any(not isinstance(v, Literal) and v in self._varying for v in self.jaxpr.outvars)

    @functools.cached_property
    def _halves(self) -> tuple[Jaxpr, Jaxpr]:
        jaxpr = self.jaxpr
        operands = [*jaxpr.constvars, *jaxpr.invars][: self.operand_count]
        fixed = [e for e in jaxpr.eqns if not e.effects and self._varying.isdisjoint(e.outvars)]
        # A broadcast is free where it is used, and dear to store.
        stored = [e for e in fixed if e.primitive.name not in ("broadcast_in_dim", "iota")]
        results = [v for e in stored for v in e.outvars if not isinstance(v, DropVar)]
        skipped = set(map(id, stored))
        inputs = jaxpr.invars[self.operand_count - len(jaxpr.constvars) :]
        rest = [e for e in jaxpr.eqns if id(e) not in skipped]
        info = jaxpr.debug_info.with_unknown_names()
        return (
            Jaxpr([], operands, results, fixed, debug_info=info),
            Jaxpr([], [*operands, *results, *inputs], jaxpr.outvars, rest, jaxpr.effects, info),
        )

    @functools.cached_property
    def work(self) -> float:
        """A rough count of arithmetic steps. Unlike a timing, it is the same on every run."""
        return _work(self.jaxpr)

    @functools.cached_property
    def largest(self) -> int:
        """The number of elements in the largest array that depends on the inputs."""
        return max(map(_size, self._varying), default=1)


class _AsUnderStockNUTS(Messenger):
    """Let a story run here if it runs under NumPyro's own MCMC."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "prng_key":  # as in numpyro.module; the density must not be random
            msg["value"] = jax.random.key(0)
        elif msg["type"] == "control_flow":  # scan cannot index our NumPy copies of the data
            stack = msg["kwargs"]["substitute_stack"]
            stack[:] = [
                (kind, jax.tree.map(jnp.asarray, given) if isinstance(given, dict) else given)
                for kind, given in stack
            ]


def trace(
    function: Callable[..., Any], given: Any, *inputs: Any
) -> tuple[Traced, list[Any], list[Any]]:
    """Trace `function(given, *inputs)`. Its operands are the constants, then the numbers, returned.

    The numbers in `given` become arguments. If the function cannot take them traced (a plate's
    size, `np.log(x)`), it gets them as they are, and they come back among the constants.
    """
    numbers, skeleton = split(given)

    def attempt(call: Callable[..., Any], traced: list[Any]) -> tuple[Traced, list[Any], list[Any]]:
        with _TRACING, _AsUnderStockNUTS():
            jaxpr, shapes = jax.make_jaxpr(call, return_shape=True)(traced, *inputs)
        count = len(jaxpr.consts) + len(traced)
        result = Traced(_fingerprint(jaxpr), jax.tree.structure(shapes), jaxpr, count)
        return result, list(jaxpr.consts), traced

    try:
        return attempt(lambda traced, *x: function(join(skeleton, iter(traced)), *x), numbers)
    except Exception:
        pass  # A fault of the function's own is raised again below, on the user's real values.
    return attempt(lambda _, *x: function(given, *x), [])


@in_float64
def stage(function: Callable[..., Any], given: Any, *inputs: Any) -> Callable[..., Any]:
    """Return `function(given, *inputs)` as a compiled function of inputs of these shapes."""
    traced, constants, numbers = trace(function, given, *inputs)
    operands, compiled = jax.device_put(constants + numbers), _jit(traced)
    return in_float64(lambda *x: jax.tree.map(np.asarray, compiled(operands, *x)))


@functools.lru_cache(PROGRAMS_KEPT)
def _jit(traced: Traced) -> Callable[..., Any]:
    return jax.jit(lambda operands, *inputs: traced(operands, *inputs))


def _fingerprint(jaxpr: Jaxpr) -> Hashable:
    numbering: dict[Any, int] = {}

    def name(variable: Any) -> Hashable:
        if isinstance(variable, Literal):
            return _frozen(np.asarray(variable.val)), variable.aval
        return numbering.setdefault(variable, len(numbering))

    signature = tuple((name(v), v.aval) for v in (*jaxpr.constvars, *jaxpr.invars))
    equations = tuple(
        (
            equation.primitive,
            tuple(map(name, (*equation.invars, *equation.outvars))),
            tuple((key, _frozen(value)) for key, value in equation.params.items()),
        )
        for equation in jaxpr.eqns
    )
    return signature, equations, tuple(map(name, jaxpr.outvars))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Jaxpr):
        return _fingerprint(value), _frozen(value.consts)
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    if isinstance(value, np.ndarray | jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        return value.shape, value.dtype, np.asarray(value).tobytes()
    # A custom derivative's rule is wrapped anew on each trace; the function beside it is compared.
    if hasattr(value, "call_wrapped"):
        return None
    if callable(value) and getattr(value, "__module__", "") == "jax._src.custom_derivatives":
        return None
    return value if isinstance(value, Hashable) else repr(value)


def _size(variable: Any) -> int:
    return math.prod(getattr(variable.aval, "shape", ()))


def _work(jaxpr: Jaxpr) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        inner = sum(map(_work, jaxprs_in_params(equation.params)))
        size = max(map(_size, (*equation.invars, *equation.outvars)), default=0)
        if inner:
            total += inner * equation.params.get("length", 1)
        elif equation.primitive.name in ("dot_general", "cholesky", "triangular_solve", "lu"):
            shapes = (*equation.invars[:2], equation.outvars[0], equation.invars[0])[:3]
            total += max(size, math.sqrt(math.prod(map(_size, shapes))) / 4)
        else:
            total += size
    return total
