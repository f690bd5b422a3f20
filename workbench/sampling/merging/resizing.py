"""Run a traced program on another number of rows, with a weight for each."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params

from workbench import compat
from workbench.stories.programs import CALLS, shape_of

SIZES = ("shape", "new_sizes", "slice_sizes", "limit_indices")  # parameters that list lengths
REARRANGING = ("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "concatenate")
ELEMENTWISE_OPTIONS = {"accuracy", "y", "new_dtype", "out_dtype", "weak_type", "sharding"}


def treats_rows_alike(jaxpr: Jaxpr, rows: int) -> bool:
    """Whether rows meet only in sums, so that their order and their number mean nothing."""

    def is_row_wise(step: JaxprEqn) -> bool:
        name, shapes = step.primitive.name, [shape_of(v) for v in (*step.invars, *step.outvars)]
        if not any(rows in shape for shape in shapes):
            return True
        if any(shape.count(rows) > 1 for shape in shapes):
            return False
        if name in CALLS:
            return treats_rows_alike(next(jaxprs_in_params(step.params)), rows)
        if rows not in shapes[-1]:
            return summed_axis(step, rows) is not None
        if name == "gather" and rows in shapes[0]:
            axis, batched = shapes[0].index(rows), step.params["dimension_numbers"][3]
            return axis in batched or step.params["slice_sizes"][axis] == rows
        if name in REARRANGING:
            return name == "broadcast_in_dim" or rows in shapes[0]
        known = name in ("gather", "dot_general") or name.startswith("reduce_")
        return known or set(step.params) <= ELEMENTWISE_OPTIONS

    return all(map(is_row_wise, jaxpr.eqns))


def summed_axis(step: JaxprEqn, rows: int) -> int | None:
    """The axis of its first input along which this step adds up the rows, if it does."""
    if step.primitive.name == "reduce_sum":
        axes = step.params["axes"]
    elif step.primitive.name == "dot_general":
        axes = step.params["dimension_numbers"][0][0]
    else:
        return None
    return next((axis for axis in axes if shape_of(step.invars[0])[axis] == rows), None)


def run_weighted(jaxpr: Jaxpr, rows: int, weights: jax.Array, inputs: Sequence[Any]) -> list[Any]:
    """While tracing: the outputs, from `inputs` that have a row for each weight."""
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*jaxpr.consts, *inputs), strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for step in jaxpr.eqns:
        results = _run_step(step, rows, weights, list(map(read, step.invars)))
        values.update(zip(step.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _run_step(step: JaxprEqn, rows: int, weights: jax.Array, inputs: list[Any]) -> list[Any]:
    if not any(rows in shape_of(variable) for variable in (*step.invars, *step.outvars)):
        return compat.run_step(step, *inputs)
    if step.primitive.name == "custom_jvp_call":
        return _run_with_derivative(step, rows, weights, inputs)
    if step.primitive.name in CALLS:
        return run_weighted(next(jaxprs_in_params(step.params)), rows, weights, inputs)
    if (axis := summed_axis(step, rows)) is not None:
        later_axes = tuple(range(1, inputs[0].ndim - axis))
        inputs[0] *= jnp.expand_dims(weights, later_axes).astype(inputs[0].dtype)
    resized = {
        name: tuple(len(weights) if length == rows else length for length in step.params[name])
        for name in SIZES
        if name in step.params
    }
    return compat.run_step(step.replace(params=step.params | resized), *inputs)


def _run_with_derivative(
    step: JaxprEqn, rows: int, weights: jax.Array, inputs: list[Any]
) -> list[Any]:
    """A function such as softplus keeps its own derivative, which is resized in turn."""

    @jax.custom_jvp
    def function(weights: jax.Array, inputs: list[Any]) -> list[Any]:
        return run_weighted(next(jaxprs_in_params(step.params)), rows, weights, inputs)

    @function.defjvp
    def derivative(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
        (weights, inputs), avals = primals, [variable.aval for variable in step.invars]
        original = functools.partial(jax.jvp, functools.partial(compat.run_step, step))
        jaxpr = jax.make_jaxpr(original)(avals, [aval.to_tangent_aval() for aval in avals])
        results = run_weighted(jaxpr, rows, weights, [*inputs, *tangents[1]])
        return results[: len(step.outvars)], results[len(step.outvars) :]

    return function(weights, inputs)
