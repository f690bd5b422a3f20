"""Read a traced story: which results depend on what, and which indices are out of range.

JAX clamps an index that is out of range, or drops the update, and says nothing.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.experimental import checkify
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

FEWEST_ROWS = 8  # a smaller square may be rows by components, which are as many by chance


def depends_on(jaxpr: Jaxpr, sources: Iterable[Any]) -> list[bool]:
    """Whether each of the outputs is computed from any of the variables `sources`."""
    reached = set(sources)

    def is_reached(variable: Any) -> bool:
        return not isinstance(variable, Literal) and variable in reached

    for equation in jaxpr.eqns:
        if any(map(is_reached, equation.invars)):
            reached.update(equation.outvars)
    return list(map(is_reached, jaxpr.outvars))


def outer_broadcasts(jaxpr: Jaxpr, sources: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """The steps that make a square from a column and a row, just one of which comes from `sources`.

    Distances and kernels do not count: their column and their row are alike in that.
    """
    reached = set(sources)
    for equation in jaxpr.eqns:
        inputs = [variable for variable in equation.invars if not isinstance(variable, Literal)]
        match [_shape(variable) for variable in equation.outvars]:
            case [(size, width)] if size == width >= FEWEST_ROWS:
                columns, rows = (
                    {variable in reached for variable in inputs if _shape(variable) in shapes}
                    for shapes in ([(size, 1)], [(1, size), (size,)])
                )
                if columns and rows and len(columns | rows) == 2:
                    yield equation, size
        if not reached.isdisjoint(inputs):
            reached.update(equation.outvars)


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(getattr(variable.aval, "shape", ()))


def indexes(equation: Any) -> bool:
    """Whether a step indexes an array without saying what an index out of range should do."""
    name, options = equation.primitive.name, equation.params
    if name == "gather" or name.startswith("scatter"):
        fill = options.get("fill_value")
        filled = options["mode"] == lax.GatherScatterMode.FILL_OR_DROP and fill is not None
        return options["mode"] != lax.GatherScatterMode.CLIP and not (filled and not np.isnan(fill))
    inner = (step for jaxpr in jaxprs_in_params(options) for step in jaxpr.eqns)
    return name == "dynamic_slice" or any(map(indexes, inner))


def evaluate_checked(jaxpr: Jaxpr, values: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
    """While tracing: the outputs, and a checkify error for the position of each indexing step."""
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), values, strict=True))
    errors = {}

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for position, equation in enumerate(jaxpr.eqns):
        inputs = list(map(read, equation.invars))

        def step(*inputs: Any, equation: Any = equation) -> Any:
            primitive = equation.primitive
            results = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
            return results if primitive.multiple_results else [results]

        if indexes(equation):
            errors[position] = checkify.checkify(step, checkify.index_checks)(*inputs)[0]
        known.update(zip(equation.outvars, step(*inputs), strict=True))
    return list(map(read, jaxpr.outvars)), errors


def describe_index(error: Any) -> str:
    """Put a checkify error in the user's terms."""
    found = re.search(r"index (-?\d+) is out of bounds .* with size (\d+)", error.get())
    if not found:
        return str(error.get())
    index, size = map(int, found.groups())
    index -= size * (index < 0)  # JAX has already added the size to a negative index
    return f"index {index} is out of range for an axis of size {size}, which takes 0 to {size - 1}"
