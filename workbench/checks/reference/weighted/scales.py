"""Split a story's scalars into a few scales and the effects that are nearly Gaussian given them.

A split only shapes the proposal. A poor one costs efficiency, and the weights then show it.
"""

from collections import Counter
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, Literal, jaxprs_in_params

from workbench.checks.reference.log_density import BatchedDensity
from workbench.results import Array

MOST_SCALES = 24
MOST_OUTER = 48  # scalars that a mixture of Student-t's can follow
PRODUCTS = {"mul", "div", "dot_general", "triangular_solve"}

type Sites = frozenset[str]


def splits(density: BatchedDensity) -> list[Array]:
    """Masks of the outer scalars, the likeliest first.

    The first has the sites that are bounded or that multiply others. The second adds all the
    small sites, which may be skewed, or so well determined that Laplace's method misplaces them.
    """
    sizes = Counter(density.owners.tolist())
    factors: set[str] = set()
    _follow(density.by_site.jaxpr, [frozenset([n]) for n, _ in density.latents], sizes, factors)
    small = sorted(
        (name for name in sizes if sizes[name] < max(sizes.values())), key=sizes.__getitem__
    )
    scales = [n for n in sorted(sizes, key=sizes.__getitem__) if n in factors | density.bounded]
    masks: list[Array] = []
    for names, room in ((scales, MOST_SCALES), (list(dict.fromkeys(scales + small)), MOST_OUTER)):
        chosen: list[str] = []
        for name in names:
            if sum(sizes[each] for each in (*chosen, name)) <= room:
                chosen.append(name)
        mask = np.isin(density.owners, chosen)
        if not mask.all() and not any(np.array_equal(mask, other) for other in masks):
            masks.append(mask)
    return masks


def _follow(
    jaxpr: Jaxpr, inputs: list[Sites], sizes: Counter[str], factors: set[str]
) -> list[Sites]:
    """The sites that reach each output. `factors` gains the smaller side of each product."""
    known = dict(zip(reversed(jaxpr.invars), reversed(inputs), strict=False))

    def read(variable: Any) -> Sites:
        return frozenset() if isinstance(variable, Literal) else known.get(variable, frozenset())

    for step in jaxpr.eqns:
        given = list(map(read, step.invars))
        results = [frozenset[str]().union(*given)] * len(step.outvars)
        for inner in jaxprs_in_params(step.params):
            found = _follow(inner, given, sizes, factors)
            if step.primitive.name not in ("scan", "while", "cond") and len(found) == len(results):
                results = found
        if step.primitive.name in PRODUCTS and all(given) and given[0].isdisjoint(given[1]):
            factors |= min(reversed(given), key=lambda sites: sum(sizes[name] for name in sites))
        known.update(zip(step.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
