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
from workbench.sampling.compiled import compile_target, log_densities
from workbench.sampling.hierarchy.coordinates import Frozen
from workbench.sampling.hierarchy.growth import Powers, freeze
from workbench.sampling.hierarchy.layout import Layout
from workbench.sampling.hierarchy.quadratics import Probe, Quadratics, quadratics_at
from workbench.sampling.target import Target, canonical

MOST_STEPS = 150  # of Newton's method in the effects
STEPS_BETWEEN_CLIMBS, STEPS_TO_SETTLE = 6, 20
CLOSE = 0.5  # nats below the effects' mode
STEP_LENGTHS = np.array([0, 1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 1024])
NUDGE = 1e-2  # in a log scale
WIDEST_SCALE = 2.0  # the sd of a log scale whose marginal looks flat


class Followed(NamedTuple):
    """A target in the new coordinates, and its Laplace approximation: u is standard normal."""

    target: Target
    t: Array
    t_scale: Array  # a square root of their covariance
    z: Array  # the story's own point there
    concave: bool  # whether it was so at every step on the way


def in_coordinates(raw: Target, layout: Layout, frozen: Frozen) -> Target:
    program = canonical(replace(raw.program, layout=layout, hierarchy=None))
    return replace(raw, program=program, operands={**raw.operands, "frozen": on_device(frozen)})


@dataclass(frozen=True)
class Search:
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
            (z, gain), steps = self._newton_step(target, z), steps + 1
            concave &= concave_here
            if gain > CLOSE and steps < STEPS_BETWEEN_CLIMBS:
                continue
            if (found := self.climb(target, z[scales], concave)) is None:
                return None
            moved = np.linalg.norm(np.linalg.solve(found.t_scale, found.t - z[scales]))
            z, steps = found.z, 0
            if gain <= CLOSE and moved < 0.5:
                return found
        return None

    def settle(self, z: Array) -> tuple[Target, Array]:
        """Freeze at the effects' mode for the scales in `z`. Also return that mode."""
        for _ in range(STEPS_TO_SETTLE):
            target = self._frozen_at(z)[0]
            z, gain = self._newton_step(target, z)
            if gain <= CLOSE:
                break
        return target, z

    def marginal(self, target: Target, t: Array) -> float:
        """Laplace's log density of the scales."""
        return float(log_densities(target, self._points(t[None]))[0, 0])

    def valley(self, one: Array, other: Array) -> float:
        """How far the story's log density, midway between two points, lies below both."""
        *ends, middle = log_densities(self.raw, np.array([one, other, (one + other) / 2]))[0]
        return float(min(ends) - middle)

    def _frozen_at(self, z: Array) -> tuple[Target, bool]:
        quadratics, concave = quadratics_at(self.layout, self.probe, z, self.rng)
        t = z[self.layout.indices[0]]
        frozen = freeze(self.layout, self.powers, self.correlated, quadratics, t)
        return in_coordinates(self.raw, self.layout, frozen), concave

    def _newton_step(self, target: Target, z: Array) -> tuple[Array, float]:
        """Move the effects towards their mode, and return the gain in log density."""
        step = np.nan_to_num(self._mean(target, z[self.layout.indices[0]]) - z)
        trials = z + STEP_LENGTHS[:, None] * step
        heights = log_densities(self.raw, trials)[0]
        return trials[heights.argmax()], heights.max() - heights[0]

    def _points(self, t: Array) -> Array:
        points = np.zeros((*t.shape[:-1], self.raw.program.size))
        points[..., self.layout.indices[0]] = t
        return points

    def _mean(self, target: Target, t: Array) -> Array:
        return np.asarray(compile_target(target).position(target.operands, self._points(t))[0])

    def climb(self, target: Target, start: Array, concave: bool) -> Followed | None:
        """Seek the mode of the scales' marginal."""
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
        curvatures, directions = np.linalg.eigh(expansion(*t)[2])
        t_scale = directions / np.sqrt(curvatures) @ directions.T
        return Followed(target, t, t_scale, self._mean(target, t), concave)
