"""Find the few scalars given which a log density is quadratic in all the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

from workbench.checks.reference.log_density import BatchedDensity
from workbench.exact.quadrature import MOST_COORDINATES
from workbench.results import Array, NoReference

STEPS = np.array([1e-3, 1.0, 30.0, 1e3, 1e6])
OFFSETS = np.outer(STEPS, [-1.0, 0.0, 1.0, 2.0])
PROBES_PER_SCALAR = OFFSETS.size
NONLINEAR = {"exp", "log", "log1p", "logistic", "tanh", "erf", "abs", "max", "min", "reduce_max"}
NONLINEAR |= {"lt", "le", "gt", "ge"}
CALLS = {"jit", "custom_jvp_call", "closed_call"}
MIXING = {"concatenate", "stack", "scatter", "scatter-add", "dynamic_update_slice"}
NOT_GAUSSIAN = f"The density is not Gaussian given any {MOST_COORDINATES} of its parameters."

type Sites = tuple[frozenset[str], frozenset[str]]  # that reach a value, and do so nonlinearly


def nonquadratic_sites(density: BatchedDensity) -> frozenset[str]:
    """The sites that reach the density through something other than arithmetic.

    This sees what no set of trial points could, such as a narrow component far from the others.
    """
    jaxpr, none = density.by_site.jaxpr, frozenset[str]()
    own = [(frozenset([name]), none) for name, _ in density.latents]
    return _follow(jaxpr, own)[0][1]


def _follow(jaxpr: Jaxpr, inputs: list[Sites]) -> list[Sites]:
    known = dict(zip(reversed(jaxpr.invars), reversed(inputs), strict=False))
    none = frozenset[str]()

    def read(variable: Any) -> Sites:
        return (none, none) if isinstance(variable, Literal) else known.get(variable, (none, none))

    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, list(map(read, equation.invars))
        inner = list(jaxprs_in_params(equation.params))
        if name in CALLS and inner:
            known.update(zip(equation.outvars, _follow(inner[0], given), strict=True))
            continue
        used, nonquadratic = (none.union(*(sites[part] for sites in given)) for part in (0, 1))
        if inner or name in MIXING:
            used = none  # the parts can no longer be told apart, so trial points must decide
        known.update(
            dict.fromkeys(
                equation.outvars, (used, nonquadratic | used if name in NONLINEAR else nonquadratic)
            )
        )
    return list(map(read, jaxpr.outvars))


def nonquadratic_scalars(density: BatchedDensity, base: Array) -> list[int]:
    """The scalars along whose own axis the log density is not a parabola."""
    nonquadratic = []
    for index in range(density.size):
        points = np.tile(base, (OFFSETS.size, 1))
        points[:, index] += OFFSETS.ravel()
        log_densities = density.log_densities(points).reshape(OFFSETS.shape)
        with np.errstate(invalid="ignore"):
            third = np.abs(np.diff(log_densities, 3)[:, 0]) / (
                1 + np.abs(log_densities).max(axis=1)
            )
        if not np.all(third < 1e-7):
            nonquadratic.append(index)
        if len(nonquadratic) > MOST_COORDINATES:
            raise NoReference(NOT_GAUSSIAN)
    for name in sorted(nonquadratic_sites(density) - set(density.owners[nonquadratic])):
        nonquadratic += np.flatnonzero(density.owners == name).tolist()
    if len(nonquadratic) > MOST_COORDINATES:
        raise NoReference(NOT_GAUSSIAN)
    return sorted(nonquadratic)


def interacting_scalars(
    precision_at: Callable[[Array], Array], base: Array, gaussian: list[int], room: int
) -> list[int]:
    """The fewest of `gaussian`, at most `room`, that leave no product of three of the others.

    `precision_at` gives minus the Hessian over every scalar. One of any three scalars with a mixed
    third derivative must be integrated, so the search has at most three branches at each step.
    """
    at_base = precision_at(base)
    shift = np.random.default_rng(0).uniform(0.5, 1.5, len(base))

    def largest_change(moved: list[int], among: list[int]) -> list[int]:
        point, block = base.copy(), np.ix_(among, among)
        point[moved] += shift[moved]
        before, after = at_base[block], precision_at(point)[block]
        sizes = np.sqrt(np.abs(np.diag(before)) + np.abs(np.diag(after))) + 1e-150
        change = np.nan_to_num(np.abs(after - before) / np.outer(sizes, sizes), nan=1.0)
        pair = np.unravel_index(change.argmax(), change.shape)
        return [among[index] for index in pair] if change[pair] > 1e-7 else []

    choices: list[list[int]] = [[]]
    for integrated in choices:
        rest = [index for index in gaussian if index not in integrated]
        if not rest or not (pair := largest_change(rest, rest)):
            return integrated
        if len(integrated) < room:
            three = {pair[0], *(largest_change(pair[:1], rest) or pair)}
            choices += [
                more for i in sorted(three) if (more := sorted([*integrated, i])) not in choices
            ]
    raise NoReference(NOT_GAUSSIAN)
