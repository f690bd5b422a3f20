"""Decide whether a story's scales can be followed, and put it in coordinates that do."""

from dataclasses import replace

import numpy as np

from workbench.results import Array
from workbench.sampling.adaptation.modes import Starts
from workbench.sampling.compiled import compile_target
from workbench.sampling.hierarchy.growth import measure_correlated, measure_powers
from workbench.sampling.hierarchy.layout import find_layout
from workbench.sampling.hierarchy.quadratics import quadratics_at
from workbench.sampling.hierarchy.search import Followed, Search
from workbench.sampling.hierarchy.tabulation import tabulate
from workbench.sampling.target import Target
from workbench.stories.sites import unflatten

FURTHER_PAIRS, CHEAP_SEARCH = 3, 1e6  # each start has a mirror image about the prior's centre
VALLEY = 2.0  # nats; a deeper one between two searches' ends shows separate modes


def follow_scales(target: Target, rng: np.random.Generator) -> Followed | None:
    """Return None if the story has no scales that can be followed, or may have several modes."""
    program = target.program
    if program.hierarchy is None or (compiled := compile_target(target).probe) is None:
        return None

    def probe(z: Array, direction: Array) -> Array:
        return np.asarray(compiled(target.operands, z, direction))

    def precisions(z: Array) -> dict[str, Array]:
        return dict(compile_target(target).prior_precisions(target.operands, z))

    starts = Starts(target)
    (first,) = starts.drawn_in(starts.scattered(rng, starts.near / 4)[None])
    if not np.isfinite(probe(first, starts.near)).all():
        return None
    layout = find_layout(program.latents, program.hierarchy, lambda v: probe(first, v)[1], rng)
    if layout is None:
        return None
    powers = measure_powers(layout, probe, starts.centre[layout.indices[0]], rng)
    sites = unflatten(program.latents, powers.column_of)
    scaled = np.unique(np.concatenate([sites[name].ravel() for name in program.hierarchy.effects]))
    if not powers.exponents[powers.entries[:, scaled, scaled]].any():
        return None

    exponents = tuple(map(tuple, powers.exponents.tolist()))
    tabulable = () if layout.blocks or layout.correlated else tuple(powers.inexact)
    layout = replace(layout, exponents=exponents, tabulable=tabulable)
    correlated = measure_correlated(layout, probe, precisions, first, rng)
    search = Search(target, layout, powers, correlated, probe, rng)
    if (found := search.run(first)) is None:
        return None
    # Chains that all began at one of several modes would agree on a wrong answer.
    pairs = FURTHER_PAIRS if program.size * program.cost < CHEAP_SEARCH else 1
    scattered = np.array([first, *(starts.scattered(rng, starts.near) for _ in range(pairs))])
    others = starts.drawn_in(np.vstack([2 * starts.centre - scattered, scattered[1:]]))
    if not (found.concave and all(quadratics_at(layout, probe, z, rng)[1] for z in others)):
        ends = map(search.run, others)
        if not all(end and search.valley(found.z, end.z) < VALLEY for end in ends):
            return None
    return tabulate(search, found)
