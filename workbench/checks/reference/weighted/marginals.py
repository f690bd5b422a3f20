"""The density of the scalars that a Student-t mixture proposes: all of them, or only the scales."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.search import scatter, starts_among
from workbench.checks.reference.weighted.labelling import Labelling
from workbench.checks.reference.weighted.laplace import Fitted, Laplace
from workbench.checks.reference.weighted.profiles import KNOTS, Profiles
from workbench.checks.reference.work import NUMPY_STEP
from workbench.exact.weighted import effective_size
from workbench.results import Array, NoReference

TRIAL_DRAWS = 256
GOOD_SHARE = 0.7  # of the effects' draws that is effective, above which no correction pays
LEAST_SHARE = 0.02
MOST_INNER_DRAWS = 64
RESTARTS = 8
NEGLIGIBLE = 9.0  # a mode whose log mass is this far below another's


class Batch(NamedTuple):
    """For each outer point, a cluster of draws."""

    outputs: Array  # (cluster, draw, scalar)
    log_weights: Array  # (cluster, draw); their exponentials average to the marginal density
    settled: Array  # whether the cluster's proposal was fitted properly


class Flat:
    """Every scalar is proposed at once."""

    spacing = 0.05  # of the differences that lead to a mode, in sds
    draws_each = 1

    def __init__(self, density: BatchedDensity) -> None:
        self.density, self.outer = density, np.ones(density.size, bool)
        self.seconds = density.values.seconds  # nominal, to weigh one point at worst
        self.labelling: Labelling | None = None

    def describe(self) -> str:
        return f"importance sampling of {self.density.size} parameters"

    def starts(self) -> Array:
        """Points that are higher than their neighbours, in turn with any at all."""
        count = int(np.clip(0.3 / self.density.values.seconds, 32, 2000))
        peaks = starts_among(self.heights, self.density.location, count)
        others = scatter(self.density.location, len(peaks) + 32)
        turns = np.argsort(
            np.concatenate([np.arange(len(peaks)), np.arange(len(others))]), kind="stable"
        )
        return np.concatenate([self.density.location[:1], np.concatenate([peaks, others])[turns]])

    def heights(self, points: Array) -> Array:
        return self.density.log_densities(points)

    def draw(self, points: Array, rng: np.random.Generator) -> Batch:
        log_densities, outputs = self.density.values(points)
        possible = np.isfinite(log_densities)
        if self.labelling:
            possible &= self.labelling.is_canonical(outputs)
        log_weights = np.where(possible, log_densities, -np.inf)
        return Batch(outputs[:, None], log_weights[:, None], np.ones(len(points), bool))


class Nested:
    """The scales are proposed first, and the effects from their Laplace approximation there."""

    spacing = 0.2

    def __init__(self, density: BatchedDensity, outer: Array) -> None:
        self.density, self.outer = density, outer
        self.laplace = Laplace(density, outer)
        self.heights, self.draws_each, self._corrected = self.laplace.heights, 2, False
        self.seconds = 10 * self.laplace.seconds

    def describe(self) -> str:
        effects = f"Laplace's approximation of {np.sum(~self.outer):,} parameters"
        if not self.outer.any():
            return f"importance sampling from {effects}"
        sites = ", ".join(Counter(self.density.owners[self.outer].tolist()))
        return f"nested importance sampling of {sites}, and from {effects} given them"

    def starts(self) -> Array:
        self.laplace.begin()
        centre, spread = self.density.location[:, self.outer]
        noise = np.random.default_rng(0).uniform(-3, 3, (11, len(centre)))
        return np.concatenate([centre[None], centre + np.minimum(spread, 1) * noise])

    def tune(self, scales: Array, rng: np.random.Generator) -> None:
        """At these typical scales, choose how to draw the effects, and how many at a time."""
        self._typical = fitted = self.laplace.fit(scales[None], drift=1e-3)
        affordable = int(np.clip(1 / self.laplace.seconds / 20, 1, RESTARTS))
        if self.has_other_modes(self._restarts(fitted, affordable, rng)):
            raise NoReference("The effects have several modes at the same scales.")
        share = self._effective_share(fitted, rng)
        if share < GOOD_SHARE:
            self._corrected = True
            share = self._effective_share(fitted, rng)
        if share < LEAST_SHARE:
            raise NoReference("The effects are too far from Gaussian, given the scales.")
        self.draws_each = int(np.clip(6 * (1 / share - 1), 2, MOST_INNER_DRAWS))

    def draw(self, scales: Array, rng: np.random.Generator) -> Batch:
        parts = []
        each = max(self.draws_each, len(KNOTS) * self._corrected) * self.density.size
        for block in self.laplace.blocks(len(scales), each):
            if self.outer.any():
                parts.append(self._draw(self.laplace.fit(scales[block]), self.draws_each, rng))
                continue
            # With no scales, one Laplace approximation serves for every cluster.
            shape = (len(block), self.draws_each)
            outputs, log_weights, settled = self._draw(self._typical, math.prod(shape), rng)
            parts.append(
                Batch(
                    outputs.reshape(*shape, -1),
                    log_weights.reshape(shape),
                    settled.repeat(len(block)),
                )
            )
        return Batch(*map(np.concatenate, zip(*parts, strict=True)))

    def has_other_modes(self, starts: Array) -> bool:
        """Whether any of these points leads to a mode that the usual start does not."""
        usual, found = (self.laplace.fit(starts[:, self.outer], starts=s) for s in (None, starts))
        halfway = self.density.log_densities((usual.points + found.points) / 2)
        lower = np.minimum(*(self.density.log_densities(each.points) for each in (usual, found)))
        matters = found.settled & usual.settled & (found.height > usual.height - NEGLIGIBLE)
        return bool(np.any(matters & (halfway < lower - 0.1)))

    def _restarts(self, fitted: Fitted, count: int, rng: np.random.Generator) -> Array:
        """The mode's mirror image, and points across the prior."""
        centre, spread = self.density.location
        reaches = np.resize([np.minimum(spread, 1), spread, 4 * spread], (count, len(centre)))
        starts = centre + reaches * rng.uniform(-1, 1, reaches.shape)
        starts[0] = 2 * centre - fitted.points[0]
        return np.where(self.outer, fitted.points[0], starts)

    def _effective_share(self, fitted: Fitted, rng: np.random.Generator) -> float:
        (log_weights,) = self._draw(fitted, TRIAL_DRAWS, rng).log_weights
        return effective_size(np.nan_to_num(np.exp(log_weights - log_weights.max()))) / TRIAL_DRAWS

    def _draw(self, fitted: Fitted, count: int, rng: np.random.Generator) -> Batch:
        laplace, batch = self.laplace, len(fitted.points)
        tabulated = laplace.layout.blocks.size if self._corrected else 0
        u, log_proposal = _nearly_normal(rng, (batch, count, len(laplace.order) - tabulated))
        profiles = self._profiles(fitted) if tabulated else None
        if self._corrected and u.size:
            u += self._tilt(fitted, profiles, rng)[:, None]
        if profiles:
            blocks, log_blocks = profiles.draw(rng, count)
            self.density.work.spend(40 * NUMPY_STEP * blocks.size)
            u, log_proposal = (
                np.concatenate([blocks, u], axis=-1),
                log_proposal + log_blocks.sum(axis=-1),
            )
        points = laplace.points_at(fitted, u).reshape(batch * count, -1)
        log_densities, outputs = self.density.values(points)
        log_weights = (
            log_densities.reshape(batch, count) - log_proposal + fitted.arrow.log_volume[:, None]
        )
        possible = np.isfinite(log_weights) & np.isfinite(fitted.height)[:, None]
        return Batch(
            outputs.reshape(batch, count, -1),
            np.where(possible, log_weights, -np.inf),
            fitted.settled,
        )

    def _profiles(self, fitted: Fitted) -> Profiles:
        """The density along each axis of each block, through the mode."""
        blocks, batch = self.laplace.layout.blocks, len(fitted.points)
        slopes = np.empty((len(KNOTS), batch, blocks.size))
        for axis in range(blocks.shape[1]):
            along = slice(axis, blocks.size, blocks.shape[1])
            u = np.zeros((batch, len(KNOTS), len(self.laplace.order)))
            u[..., along] = KNOTS[:, None]
            slopes[..., along] = self.laplace.gradients_at(fitted, u)[..., along].swapaxes(0, 1)
        self.density.work.spend(12 * NUMPY_STEP * slopes.size)
        return Profiles.of(slopes)

    def _tilt(self, fitted: Fitted, profiles: Profiles | None, rng: np.random.Generator) -> Array:
        """How far the border's mean lies from the joint mode: its average gradient, in sds."""
        size = len(self.laplace.layout.border)
        signs = rng.choice([-1.0, 1.0], (len(fitted.points), int(np.clip(size // 4, 2, 16)), size))
        u = np.concatenate([signs, -signs], axis=1)
        if profiles:
            u = np.concatenate([profiles.draw(rng, u.shape[1])[0], u], axis=-1)
        tilt = self.laplace.gradients_at(fitted, u)[..., -size:].mean(axis=1)
        return np.asarray(np.clip(np.nan_to_num(tilt), -3, 3))


def _nearly_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Independent Student-t's, as heavy-tailed as so many can afford, and their log density."""
    df = 4 + 5 * np.sqrt(shape[-1])
    u = rng.standard_t(df, shape)
    constant = -special.betaln(df / 2, 0.5) - np.log(df) / 2
    return u, shape[-1] * constant - (df + 1) / 2 * np.log1p(u**2 / df).sum(axis=-1)


type Marginal = Flat | Nested
