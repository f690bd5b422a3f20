"""Compile a program's four functions once, in the background."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from workbench import compat
from workbench.results import Array
from workbench.runtime import in_background, in_float64
from workbench.sampling.adaptation import newton
from workbench.sampling.nuts import loop
from workbench.sampling.nuts.state import Chain, Geometry, RunOptions, mode_slots
from workbench.sampling.target import Operands, Program, Target
from workbench.stories.sites import flatten

DENSITY_BATCH = 32
SHORT_SUM = 10_000


class Compiled(NamedTuple):
    """Each function takes the target's operands first."""

    location: Callable[..., Any]
    densities: Callable[..., Any]
    advance: Callable[..., Any]
    find_mode: Callable[..., Any] | None  # None where the metric is diagonal


_compiled: WeakKeyDictionary[Program, Compiled] = WeakKeyDictionary()


@in_float64
def compile_target(target: Target) -> Compiled:
    """Return before compilation ends. A function's first call waits for it."""
    program = target.program
    if program not in _compiled:
        _compiled[program] = Compiled(*(job(program, target.operands) for job in _JOBS))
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


def _compile(function: Callable[..., Any], program: Program, *arguments: Any) -> Callable[..., Any]:
    short_sums = program.density.largest <= SHORT_SUM
    lowered = jax.jit(functools.partial(function, program)).lower(*arguments)
    compiled = in_background(lambda: compat.compile_tuned(lowered, short_sums=short_sums))
    return lambda *arguments: compiled.result()(*arguments)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, float)


def _advance(program: Program, operands: Operands) -> Callable[..., Any]:
    size, slots = program.size, mode_slots(program.size)
    vector, number = _floats(size), _floats()
    modes = [_floats(slots, *[size] * rank) for rank in (0, 0, 1, 2, 2)]
    scale = _floats(size, size) if program.dense else vector
    geometry = Geometry(vector, scale, scale if program.propose else _floats(0), *modes)
    key = jax.ShapeDtypeStruct((2,), np.uint32)
    chain = Chain(vector, vector, key, number, number, number, _floats(5))
    options = _floats(len(RunOptions._fields))
    return _compile(loop.advance, program, operands, geometry, options, chain)


def _find_mode(program: Program, operands: Operands) -> Callable[..., Any] | None:
    if not program.dense or program.whitened:
        return None
    size, flag = program.size, jax.ShapeDtypeStruct((), bool)
    state = newton.NewtonState(_floats(size), _floats(size, size), _floats(), _floats(), flag, flag)
    return _compile(newton.find_mode, program, operands, state, 0)


def _densities(program: Program, operands: Operands) -> Callable[..., Any]:
    def densities(program: Program, operands: Operands, points: jax.Array, count: int) -> jax.Array:
        def fill(row: int, results: jax.Array) -> jax.Array:
            true = program.log_density(operands, points[row])
            followed = program.log_followed(operands, points[row]) if program.stand_in else true
            return results.at[row].set(jnp.array([true, followed]))

        return jax.lax.fori_loop(0, count, fill, jnp.zeros((DENSITY_BATCH, 2)))

    return _compile(densities, program, operands, _floats(DENSITY_BATCH, program.size), 0)


def _location(program: Program, operands: Operands) -> Callable[..., Any]:
    def location(program: Program, operands: Operands) -> Any:
        parts = program.location(operands["location"])
        return jnp.stack([flatten(program.latents, part) for part in parts])

    return _compile(location, program, operands)


# The quickest to trace come first, which gives the compiler work while the rest are traced.
_JOBS: tuple[Any, ...] = (_location, _densities, _advance, _find_mode)
