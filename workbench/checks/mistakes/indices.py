"""Read a traced story: which indices are out of range, and which arrays broadcast by mistake.

JAX clamps an index that is out of range, or drops the update, and says nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

from workbench import compat
from workbench.stories.programs import reached_from, shape_of

FEWEST_ROWS = 8  # a smaller square may be rows by components, which are as many by chance


def outer_broadcasts(jaxpr: Jaxpr, sources: Iterable[Any]) -> Iterator[tuple[Any, int]]:
    """The steps that make a square from a column and a row, just one of which comes from `sources`.

    Distances and kernels do not count: their column and their row are alike in that.
    """
    reached = reached_from(jaxpr, sources)
    for equation in jaxpr.eqns:
        inputs = [variable for variable in equation.invars if not isinstance(variable, Literal)]
        match [shape_of(variable) for variable in equation.outvars]:
            case [(size, width)] if size == width >= FEWEST_ROWS:
                columns, rows = (
                    {variable in reached for variable in inputs if shape_of(variable) in shapes}
                    for shapes in ([(size, 1)], [(1, size), (size,)])
                )
                if columns and rows and len(columns | rows) == 2:
                    yield equation, size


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
    """While tracing: the outputs, and an error for the position of each indexing step."""
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), values, strict=True))
    errors = {}

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for position, equation in enumerate(jaxpr.eqns):
        inputs = list(map(read, equation.invars))
        if indexes(equation):
            errors[position] = compat.index_error(equation, *inputs)
        known.update(zip(equation.outvars, compat.run_step(equation, *inputs), strict=True))
    return list(map(read, jaxpr.outvars)), errors
