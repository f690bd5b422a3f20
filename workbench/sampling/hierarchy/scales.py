"""Find the sites that scale other sites, from the products in a traced story. Nothing is run."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from jax.extend.core import JaxprEqn, Var

from workbench.stories.programs import propagate
from workbench.stories.sites import Density
from workbench.stories.tracing import Traced

FEWEST_EFFECTS = 3
MOST_SCALES_IN_A_SITE = 10
PRODUCTS = ("mul", "div", "dot_general", "triangular_solve")


@dataclass(frozen=True)
class Hierarchy:
    scales: frozenset[str]  # with every other small site that is not simply real
    bounded: frozenset[str]  # those that lie in an interval
    effects: frozenset[str]  # the sites that they scale
    terms: tuple[tuple[str, ...], ...]  # sites whose log densities can be frozen as one
    correlated: tuple[tuple[str, int], ...]  # effects with a multivariate prior, and their terms


class _Sources(NamedTuple):
    """What a value was computed from."""

    small: frozenset[str] = frozenset()
    positive: frozenset[str] = frozenset()  # small sites, constrained or exponentiated
    vectors: frozenset[str] = frozenset()
    scaled: frozenset[str] = frozenset()  # vectors that met a positive site in a product


def find_hierarchy(density: Traced) -> Hierarchy | None:
    """Look in the priors, for a centred hierarchy, and in the predictors, for a non-centred one.

    The likelihood itself is left out, since a noise sd alone makes no funnel.
    """
    variables: Density = density.outputs.unflatten(density.jaxpr.outvars)
    known: dict[Var, _Sources] = {}
    for name, support in variables.supports:
        variable, own = variables.unconstrained[name], frozenset([name])
        size = math.prod(variable.aval.shape)
        if support == "real":
            known[variable] = _Sources(vectors=own) if size >= FEWEST_EFFECTS else _Sources(own)
        elif size <= MOST_SCALES_IN_A_SITE:
            known[variable] = _Sources(own, own)
        else:
            known[variable] = _Sources(vectors=own)
    found: Density = density.outputs.unflatten(propagate(density.jaxpr, known, _Sources(), _rule))
    priors = [found.terms[name] for name in found.unconstrained]
    sources = _union([*priors, *itertools.chain(*found.predictors.values())])
    if not sources.scaled:
        return None
    bounded = frozenset(name for name, support in found.supports if support == "interval")
    terms = _terms(found, sources.positive)
    correlated = tuple((n, terms.index((n,))) for n in found.scale_trils if (n,) in terms)
    return Hierarchy(sources.positive, bounded, sources.scaled, terms, correlated)


def _terms(found: Density, scales: frozenset[str]) -> tuple[tuple[str, ...], ...]:
    """Leave out those of the scales alone, and join those that no scale touches."""
    reads = {name: own.small | own.vectors for name, own in found.terms.items()}
    fixed = tuple(name for name, sites in reads.items() if sites and not sites & scales)
    moving = [(name,) for name, sites in reads.items() if sites & scales and sites - scales]
    return (*moving, fixed) if fixed else tuple(moving)


def _rule(step: JaxprEqn, given: list[_Sources]) -> _Sources:
    name, sources = step.primitive.name, _union(given)
    if name == "exp" and not sources.vectors:
        return sources._replace(positive=sources.small)
    if name in PRODUCTS and any(own.positive and not own.vectors for own in given):
        return sources._replace(scaled=sources.scaled | sources.vectors)
    return sources


def _union(many: list[_Sources]) -> _Sources:
    return _Sources(*(frozenset().union(*sets) for sets in zip(*many, strict=True)))
