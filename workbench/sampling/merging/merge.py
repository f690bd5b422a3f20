"""Give a target a density over merged rows, where that is much cheaper and checks out."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr

from workbench import compat
from workbench.results import Array
from workbench.runtime import in_float64, on_device
from workbench.sampling.merging.degrees import polynomial_columns
from workbench.sampling.merging.points import merged_points
from workbench.sampling.merging.resizing import run_weighted, treats_rows_alike
from workbench.sampling.target import Target, canonical
from workbench.stories import programs
from workbench.stories.sites import Density
from workbench.stories.tracing import PROGRAMS_KEPT, Traced

FEWEST_ROWS = 500  # with fewer, compiling the check takes longer than the whole of sampling
MOST_KEPT = 0.5  # as a share of the rows
TRIAL_SPREADS = (0.1, 0.5, 1.0, 2.0)
TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class _Plan:
    """A density cut in two: the columns that follow from the data, and the terms given those."""

    density: Traced
    columns: Callable[..., Sequence[jax.Array]]
    terms: Jaxpr  # of the columns and z
    rows: int
    axes: dict[int, int]  # which of the columns have rows, and along what axis
    polynomial: list[int]
    degree: int


@in_float64
def merge_rows(target: Target) -> Target:
    """Return the same target if its rows cannot be merged."""
    program, operands = target.program, target.operands["density"]
    if program.helped or (plan := _plan(program.density)) is None:
        return target
    if (columns := _merged_columns(plan, plan.columns(operands))) is None:
        return target
    merged, both = _merged_density(plan, tuple(map(jax.typeof, columns)))
    rng = np.random.default_rng(0)
    trials = [spread * rng.standard_normal(program.size) for spread in TRIAL_SPREADS]
    told, found = np.stack([both(operands, columns, z) for z in trials], axis=1)
    finite = np.isfinite(told).all(axis=1)
    if finite.sum() < 2 or not np.allclose(found[finite], told[finite], TOLERANCE, TOLERANCE):
        return target
    program = canonical(replace(program, merged=merged))
    return replace(target, program=program, operands=target.operands | {"merged": columns})


@functools.lru_cache(PROGRAMS_KEPT)
def _plan(density: Traced) -> _Plan | None:
    fixed, varying = density.halves
    if density.largest < FEWEST_ROWS or fixed is None or varying is None:
        return None
    outputs = list(density.outputs.unflatten(varying.outvars).terms.values())
    steps, read = programs.needed_for(varying, outputs)
    *given, z = varying.invars
    places = [place for place, variable in enumerate(given) if variable in read]
    given = [given[place] for place in places]
    terms = compat.sub_program(varying, [*given, z], outputs, steps)
    rows = max((length for variable in given for length in programs.shape_of(variable)), default=0)
    if rows < FEWEST_ROWS or terms is None or not treats_rows_alike(terms, rows):
        return None

    def columns(operands: Sequence[Any]) -> list[jax.Array]:
        hoisted = density.hoist(operands)
        return [hoisted[place] for place in places]

    shapes = enumerate(map(programs.shape_of, given))
    axes = {index: shape.index(rows) for index, shape in shapes if rows in shape}
    chosen, degree = polynomial_columns(terms, {given[index] for index in axes}, rows)
    polynomial = [index for index in axes if given[index] in chosen]
    return _Plan(density, jax.jit(columns), terms, rows, axes, polynomial, degree)


def _merged_columns(plan: _Plan, columns: Sequence[jax.Array]) -> list[jax.Array] | None:
    """Return the columns with fewer rows, and then the weights."""
    by_row = {i: np.moveaxis(np.asarray(columns[i]), axis, 0) for i, axis in plan.axes.items()}
    flat = {index: own.reshape(plan.rows, -1) for index, own in by_row.items()}
    values = [flat.pop(index) for index in plan.polynomial]
    table = np.hstack([np.empty((plan.rows, 0)), *values])
    points = merged_points(list(flat.values()), table, plan.degree, int(MOST_KEPT * plan.rows))
    if points is None:
        return None
    parts = np.split(points.values, np.cumsum([own.shape[1] for own in values], dtype=int), axis=1)
    fewer: dict[int, Array] = {index: own[points.sources] for index, own in flat.items()}
    merged: list[Any] = list(columns)
    for index, own in (fewer | dict(zip(plan.polynomial, parts, strict=False))).items():
        own = own.reshape(-1, *by_row[index].shape[1:]).astype(by_row[index].dtype)
        merged[index] = np.moveaxis(own, 0, plan.axes[index])
    return list(on_device([*merged, points.weights]))


@functools.lru_cache(PROGRAMS_KEPT)
def _merged_density(plan: _Plan, types: tuple[Any, ...]) -> tuple[Traced, Callable[..., Any]]:
    """Return the density, and a function that gives its terms beside those of the story."""
    names = list(plan.density.result.terms)

    def density(columns: Sequence[jax.Array], z: jax.Array) -> Density:
        terms = run_weighted(plan.terms, plan.rows, columns[-1], [*columns[:-1], z])
        return Density(sum(terms), {}, dict(zip(names, terms, strict=True)))

    jaxpr, result = jax.make_jaxpr(density, return_shape=True)(types, plan.terms.invars[-1].aval)
    merged = Traced((plan.density, types), jax.tree.structure(result), jaxpr, len(types))

    def both(operands: Sequence[Any], columns: Sequence[jax.Array], z: jax.Array) -> jax.Array:
        told, found = plan.density(operands, z).terms, merged(columns, z).terms
        return jax.numpy.array([[terms[name] for name in names] for terms in (told, found)])

    return merged, jax.jit(both)
