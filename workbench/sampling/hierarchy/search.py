"""Find a good point at which to freeze a hierarchy, and a metric in its new coordinates.

A centred hierarchy's joint mode is at the bottom of its funnel, or does not exist. This seeks the
mode of the scales' Laplace marginal instead, which is the density at u = 0.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from workbench.results import Array
from workbench.runtime import on_device
from workbench.sampling.adaptation.modes import Starts
from workbench.sampling.compiled import compile_target, log_densities
from workbench.sampling.hierarchy.growth import Powers, freeze, measure_correlated, measure_powers
from workbench.sampling.hierarchy.layout import Layout, find_layout
from workbench.sampling.hierarchy.quadratics import Probe, Quadratics, quadratics_at
from workbench.sampling.target import Target, canonical
from workbench.stories.sites import unflatten

MOST_STEPS = 150  # of Newton's method in the effects
STEPS_BETWEEN_CLIMBS = 6
CLOSE = 0.5  # nats below the effects' mode
STEP_LENGTHS = np.array([0, 1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 1024])
NUDGE = 1e-2  # in a log scale
WIDEST_SCALE = 2.0  # the sd of a log scale whose marginal looks flat
FURTHER_PAIRS, CHEAP_SEARCH = 3, 1e6  # each start has a mirror image about the prior's centre
VALLEY = 2.0  # nats; a deeper one between two searches' ends shows separate modes


class Followed(NamedTuple):
    """A target in the new coordinates, and its Laplace approximation: u is standard normal."""

    target: Target
    t: Array
    t_sd: Array
    z: Array  # the story's own point there
    concave: bool  # whether it was so at every step on the way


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

    layout = replace(layout, exponents=tuple(map(tuple, powers.exponents.tolist())))
    correlated = measure_correlated(layout, probe, precisions, first, rng)
    search = _Search(target, layout, powers, correlated, probe, rng)
    if (found := search.run(first)) is None:
        return None
    # Chains that all began at one of several modes would agree on a wrong answer.
    pairs = FURTHER_PAIRS if program.size * program.cost < CHEAP_SEARCH else 1
    scattered = np.array([first, *(starts.scattered(rng, starts.near) for _ in range(pairs))])
    others = starts.drawn_in(np.vstack([2 * starts.centre - scattered, scattered[1:]]))
    if found.concave and all(quadratics_at(layout, probe, z, rng)[1] for z in others):
        return found
    ends = map(search.run, others)
    return found if all(end and search.valley(found.z, end.z) < VALLEY for end in ends) else None


@dataclass(frozen=True)
class _Search:
    raw: Target
    layout: Layout
    powers: Powers
    correlated: list[Quadratics]
    probe: Probe
    rng: np.random.Generator

    def run(self, z: Array) -> Followed | None:
        """Alternate Newton's method in the effects with a climb in the scales."""
        scales, concave, steps = self.layout.indices[0], True, 0
        for _ in range(MOST_STEPS):
            target, concave_here = self._frozen_at(z)
            concave &= concave_here
            trials = z + STEP_LENGTHS[:, None] * np.nan_to_num(self._mean(target, z[scales]) - z)
            heights = log_densities(self.raw, trials)[0]
            z, gain, steps = trials[heights.argmax()], heights.max() - heights[0], steps + 1
            if gain > CLOSE and steps < STEPS_BETWEEN_CLIMBS:
                continue
            if (climbed := self._climb(target, z[scales])) is None:
                return None
            t, t_scale = climbed
            moved = np.linalg.norm(np.linalg.solve(t_scale, t - z[scales]))
            z, steps = self._mean(target, t), 0
            if gain <= CLOSE and moved < 0.5:
                return Followed(target, t, np.linalg.norm(t_scale, axis=1), z, concave)
        return None

    def valley(self, one: Array, other: Array) -> float:
        """How far the story's log density, midway between two points, lies below both."""
        *ends, middle = log_densities(self.raw, np.array([one, other, (one + other) / 2]))[0]
        return float(min(ends) - middle)

    def _frozen_at(self, z: Array) -> tuple[Target, bool]:
        quadratics, concave = quadratics_at(self.layout, self.probe, z, self.rng)
        t = z[self.layout.indices[0]]
        frozen = freeze(self.layout, self.powers, self.correlated, quadratics, t)
        program = canonical(replace(self.raw.program, layout=self.layout, hierarchy=None))
        operands = {**self.raw.operands, "frozen": on_device(frozen)}
        return replace(self.raw, program=program, operands=operands), concave

    def _points(self, t: Array) -> Array:
        points = np.zeros((*t.shape[:-1], self.raw.program.size))
        points[..., self.layout.indices[0]] = t
        return points

    def _mean(self, target: Target, t: Array) -> Array:
        return np.asarray(compile_target(target).position(target.operands, self._points(t))[0])

    def _climb(self, target: Target, start: Array) -> tuple[Array, Array] | None:
        """Return the mode of the scales' marginal, and the square root of its covariance."""
        first, second = np.triu_indices(len(start))
        axes = np.eye(len(start))
        nudges = NUDGE / 2 * (axes[first] + axes[second])

        @functools.cache
        def expansion(*t: float) -> tuple[float, Array, Array]:
            points = self._points(np.array(t) + np.vstack([0 * start, nudges, -nudges]))
            energies = -log_densities(target, points)[0]
            if not np.isfinite(energies).all():
                return np.inf, 0 * start, axes
            ahead, behind = energies[1:].reshape(2, -1)
            along = np.zeros_like(axes)
            along[first, second] = along[second, first] = ahead + behind - 2 * energies[0]
            hessian = (2 * along - (np.diag(along)[:, None] + np.diag(along)) / 2) / NUDGE**2
            curvatures, directions = np.linalg.eigh(hessian)
            convex = directions * np.maximum(np.abs(curvatures), WIDEST_SCALE**-2) @ directions.T
            return energies[0], (ahead - behind)[first == second] / (2 * NUDGE), convex

        if not np.isfinite(expansion(*start)[0]):
            return None
        t = optimize.minimize(
            lambda t: expansion(*t)[:2],
            start,
            jac=True,
            hess=lambda t: expansion(*t)[2],
            method="dogleg",
            options={"gtol": 0.1, "maxiter": 8, "max_trust_radius": 3.0},
        ).x
        return t, np.linalg.inv(np.linalg.cholesky(expansion(*t)[2])).T
