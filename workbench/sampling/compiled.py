"""Compile each of a program's functions once, in the background."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workbench import compat
from workbench.results import Array
from workbench.runtime import in_background, in_float64
from workbench.sampling import plain_loops
from workbench.sampling.adaptation import newton
from workbench.sampling.nuts import loop
from workbench.sampling.nuts.state import Chain, Geometry, RunOptions, mode_slots
from workbench.sampling.nuts.student import KNOTS
from workbench.sampling.target import Operands, Program, Target
from workbench.stories.sites import flatten

DENSITY_BATCH = 32
SHORT_SUM = 10_000


class Compiled:
    """A program's functions. Each takes the operands first, and compiles when it is first read."""

    def __init__(self, program: Program, operands: Operands) -> None:
        self._program = program
        self._operands = jax.tree.map(_shape_of, operands)  # which keeps no data alive

    @functools.cached_property
    def location(self) -> Callable[..., Any]:
        return self._compile(_location)

    @functools.cached_property
    def densities(self) -> Callable[..., Any]:
        return self._compile(_densities, _floats(DENSITY_BATCH, self._program.size), 0)

    @functools.cached_property
    def advance(self) -> Callable[..., Any]:
        program = self._program
        size, slots = program.size, mode_slots(program.size)
        vector, number = _floats(size), _floats()
        modes = [_floats(slots, *[size] * rank) for rank in (0, 0, 1, 2, 2)]
        scale = _floats(size, size) if program.dense else vector
        bend = _floats(size * program.suits_bent_student, len(KNOTS))
        geometry = Geometry(vector, scale, bend, scale if program.propose else _floats(0), *modes)
        key = jax.ShapeDtypeStruct((2,), np.uint32)
        chain = Chain(vector, vector, key, number, number, number, _floats(5))
        return self._compile(loop.advance, geometry, _floats(len(RunOptions._fields)), chain)

    @functools.cached_property
    def find_mode(self) -> Callable[..., Any] | None:
        """None where the metric is diagonal, or the coordinates are already whitened."""
        program = self._program
        if not program.dense or program.whitened:
            return None
        size, number, flag = program.size, _floats(), jax.ShapeDtypeStruct((), bool)
        state = newton.NewtonState(_floats(size), _floats(size, size), number, number, flag, flag)
        return self._compile(newton.find_mode, state, 0)

    @functools.cached_property
    def probe(self) -> Callable[..., Any] | None:
        """None if the story has a derivative rule that cannot be differentiated again."""
        try:
            return self._compile(_probe, _floats(self._program.size), _floats(self._program.size))
        except (TypeError, NotImplementedError):
            return None

    @functools.cached_property
    def position(self) -> Callable[..., Any]:
        return self._compile(Program.position, _floats(self._program.size))

    @functools.cached_property
    def prior_precisions(self) -> Callable[..., Any]:
        return self._compile(Program.prior_precisions, _floats(self._program.size))

    @in_float64
    def _compile(self, function: Callable[..., Any], *inputs: Any) -> Callable[..., Any]:
        """Return before compilation ends. The function's first call waits for it."""
        short_sums = self._program.evaluated.largest <= SHORT_SUM
        traced = jax.jit(functools.partial(function, self._program)).trace(self._operands, *inputs)
        lowered = compat.lower_with(traced, plain_loops.LOOPS)
        compiled = in_background(lambda: compat.compile_tuned(lowered, short_sums=short_sums))
        return lambda *arguments: compiled.result()(*arguments)


_compiled: weakref.WeakKeyDictionary[Program, Compiled] = weakref.WeakKeyDictionary()


@in_float64
def compile_target(target: Target) -> Compiled:
    """Start on the functions that the sampler is sure to need."""
    program = target.program
    if program not in _compiled:
        _compiled[program] = compiled = Compiled(weakref.proxy(program), target.operands)
        # Each is compiled while the next is traced.
        if program.hierarchy:
            _ = compiled.probe, compiled.location, compiled.densities
        elif program.layout and program.layout.tabulable:  # a table would change the loop
            _ = compiled.position, compiled.densities
        elif program.layout:
            _ = compiled.advance, compiled.position, compiled.densities
        else:
            _ = compiled.location, compiled.densities, compiled.advance, compiled.find_mode
    return _compiled[program]


def log_densities(target: Target, points: Array) -> Array:
    """Return the true log density, and the one that NUTS follows, at each point, as (2, points)."""
    densities = compile_target(target).densities
    results = []
    for start in range(0, len(points), DENSITY_BATCH):
        block = points[start : start + DENSITY_BATCH]
        padded = np.resize(block, (DENSITY_BATCH, target.program.size))
        results.append(np.asarray(densities(target.operands, padded, len(block)))[: len(block)])
    return np.nan_to_num(np.concatenate(results).T, nan=-np.inf, neginf=-np.inf, posinf=-np.inf)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, float)


def _shape_of(operand: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(operand)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _densities(program: Program, operands: Operands, points: jax.Array, count: int) -> jax.Array:
    def fill(row: int, results: jax.Array) -> jax.Array:
        true = program.log_density(operands, points[row])
        followed = program.log_followed(operands, points[row]) if program.stand_in else true
        return results.at[row].set(jnp.array([true, followed]))

    return jax.lax.fori_loop(0, count, fill, jnp.zeros((DENSITY_BATCH, 2)))


def _location(program: Program, operands: Operands) -> jax.Array:
    parts = program.location(operands["location"])
    return jnp.stack([flatten(program.latents, part) for part in parts])


def _probe(program: Program, operands: Operands, z: jax.Array, direction: jax.Array) -> jax.Array:
    """Each term's gradient, and its precision times `direction`, as (2, term, coordinate)."""
    gradients = jax.jacrev(functools.partial(program.terms, operands))
    return jnp.stack(jax.jvp(gradients, (z,), (-direction,)))
