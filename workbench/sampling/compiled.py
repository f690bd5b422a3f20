"""Compile a program's four functions once, in the background."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from workbench.sampling import kernel, newton
from workbench.sampling.runtime import in_background, in_float64
from workbench.sampling.story import flatten
from workbench.sampling.target import Operands, Program, Target

DENSITY_BATCH = 32
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles a quarter faster, and runs as fast
    "xla_cpu_prefer_vector_width": 512,  # where there are such, a third faster over many rows
    # Only matrix products go to the YNNPACK library. A sum sent there would break up the loop.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT",
}
# Summing in a tree takes three kernels to compile, and short sums are accurate without it.
SHORT_SUM_OPTIONS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
SHORT_SUM = 10_000


class Compiled(NamedTuple):
    """Each function takes the target's operands first."""

    location: Callable[..., Any]
    densities: Callable[..., Any]
    advance: Callable[..., Any]
    climb: Callable[..., Any] | None  # None where the metric is diagonal


_compiled: WeakKeyDictionary[Program, Compiled] = WeakKeyDictionary()


@in_float64
def compile_target(target: Target) -> Compiled:
    """Return before compilation ends. A function's first call waits for it."""
    program = target.program
    if program not in _compiled:
        _compiled[program] = Compiled(*(job(program, target.operands) for job in _JOBS))
    return _compiled[program]


def log_densities(target: Target, points: Any) -> Any:
    """Return the true and the guiding log density at each row of `points`, as (2, rows)."""
    densities = compile_target(target).densities
    results = []
    for start in range(0, len(points), DENSITY_BATCH):
        block = points[start : start + DENSITY_BATCH]
        padded = np.resize(block, (DENSITY_BATCH, target.program.size))
        results.append(np.asarray(densities(target.operands, padded, len(block)))[: len(block)])
    return np.nan_to_num(np.concatenate(results).T, nan=-np.inf, neginf=-np.inf, posinf=-np.inf)


def _compile(function: Callable[..., Any], program: Program, *arguments: Any) -> Callable[..., Any]:
    options = CPU_OPTIONS | (SHORT_SUM_OPTIONS if program.density.largest <= SHORT_SUM else {})
    lowered = jax.jit(functools.partial(function, program)).lower(*arguments)
    compiled = in_background(lowered.compile, options if jax.default_backend() == "cpu" else {})
    return lambda *arguments: compiled.result()(*arguments)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, float)


def _advance(program: Program, operands: Operands) -> Callable[..., Any]:
    size, slots = program.size, kernel.mode_slots(program.size)
    vector, number = _floats(size), _floats()
    modes = [_floats(slots, *[size] * rank) for rank in (0, 0, 1, 2, 2)]
    scale = _floats(size, size) if program.dense else vector
    geometry = kernel.Geometry(vector, scale, scale if program.propose else _floats(0), *modes)
    key = jax.ShapeDtypeStruct((2,), np.uint32)
    chain = kernel.Chain(vector, vector, key, number, number, number, _floats(5))
    orders = _floats(len(kernel.Orders._fields))
    return _compile(kernel.advance, program, operands, geometry, orders, chain)


def _climb(program: Program, operands: Operands) -> Callable[..., Any] | None:
    if not program.dense or program.whitened:
        return None
    size, flag = program.size, jax.ShapeDtypeStruct((), bool)
    state = newton.Climb(_floats(size), _floats(size, size), _floats(), _floats(), flag, flag)
    return _compile(newton.climb, program, operands, state, 0)


def _densities(program: Program, operands: Operands) -> Callable[..., Any]:
    def densities(program: Program, operands: Operands, points: Any, count: Any) -> Any:
        def fill(row: Any, results: Any) -> Any:
            true = program.log_density(operands, points[row])
            guide = program.log_guide(operands, points[row]) if program.stand_in else true
            return results.at[row].set(jnp.array([true, guide]))

        return jax.lax.fori_loop(0, count, fill, jnp.zeros((DENSITY_BATCH, 2)))

    return _compile(densities, program, operands, _floats(DENSITY_BATCH, program.size), 0)


def _location(program: Program, operands: Operands) -> Callable[..., Any]:
    def location(program: Program, operands: Operands) -> Any:
        parts = program.location(operands["location"])
        return jnp.stack([flatten(program.latents, part) for part in parts])

    return _compile(location, program, operands)


# The quickest to trace come first, which gives the compiler work while the rest are traced.
_JOBS: tuple[Any, ...] = (_location, _densities, _advance, _climb)
