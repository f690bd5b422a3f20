"""A mixture of Student-t's, fitted to weighted points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.checks.reference.weighted.warp import Warp
from workbench.results import Array

DEFENSIVE_SHARE = 0.08
DEFENSIVE_DF = 2.0
DEFENSIVE_WIDTH = 1.7
EM_STEPS = 12


class Mixture(NamedTuple):
    """Each field has a leading axis of components."""

    shares: Array
    centres: Array
    roots: Array
    dfs: Array

    @classmethod
    def at(cls, shares: Array, centres: Array, roots: Array) -> "Mixture":
        """With tails as heavy as this many dimensions can afford."""
        df = 7 + centres.shape[1] / 2
        return cls(shares / shares.sum(), centres, roots, np.full(len(shares), df))

    @classmethod
    def join(cls, parts: Sequence[tuple[float, "Mixture"]]) -> "Mixture":
        scaled = (part._replace(shares=share * part.shares) for share, part in parts)
        joined = cls(*map(np.concatenate, zip(*scaled, strict=True)))
        return joined._replace(shares=joined.shares / joined.shares.sum())

    def defended(self, modes: "Mixture") -> "Mixture":
        """Add a wide, heavy-tailed copy, and a share for each mode that no refit can take away."""
        wide = self._replace(roots=DEFENSIVE_WIDTH * self.roots, dfs=0 * self.dfs + DEFENSIVE_DF)
        even = modes._replace(shares=np.ones(len(modes.shares)))
        return self.join([(1.0, self), (DEFENSIVE_SHARE, wide), (0.02, even)])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """By a scrambled Sobol sequence, whose averages are steadier than the errors stated."""
        from scipy.stats import qmc

        size = self.centres.shape[1]
        uniform = qmc.Sobol(size + 2, rng=rng).random_base2((count - 1).bit_length())[:count]
        uniform = np.clip(uniform, 2.0**-31, None)
        chosen = np.searchsorted(np.cumsum(self.shares)[:-1], uniform[:, 0])
        dfs = self.dfs[chosen]
        points = (
            special.ndtri(uniform[:, 2:])
            * np.sqrt(dfs / special.chdtri(dfs, uniform[:, 1]))[:, None]
        )
        for index, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            points[chosen == index] = centre + points[chosen == index] @ root.T
        return np.asarray(points)

    def log_density(self, points: Array) -> Array:
        return np.asarray(np.logaddexp.reduce(self._terms(points)[0], axis=0))

    def refitted(self, points: Array, weights: Array) -> "Mixture":
        """By EM. `weights` sum to the points' effective number, and the present fit counts as a few
        more points, which keeps a small component from collapsing."""
        fit, prior = self, 2.0 + 2 * points.shape[1]
        for _ in range(EM_STEPS):
            log_terms, distances = fit._terms(points)
            own = special.softmax(log_terms, axis=0) * weights
            pulls = own * (fit.dfs[:, None] + points.shape[1]) / (fit.dfs[:, None] + distances)
            centres = (pulls @ points + self.centres) / (pulls.sum(axis=1)[:, None] + 1)
            roots = np.empty_like(self.roots)
            for index, root in enumerate(self.roots):
                offsets = (points - centres[index]) @ np.linalg.inv(root).T
                scatter = offsets.T * pulls[index] @ offsets + prior * np.eye(len(root))
                roots[index] = root @ np.linalg.cholesky(scatter / (pulls[index].sum() + prior))
            fit = Mixture.at(own.sum(axis=1) + 1, centres, roots)
        return fit

    def with_parts_at(self, points: Array) -> "Mixture":
        """Add a component at each point, shaped like the one that is nearest."""
        nearest = self._terms(points)[0].argmax(axis=0)
        new = Mixture.at(np.ones(len(points)), points, self.roots[nearest])
        return self.join([(len(self.shares), self), (len(points), new)])

    def _terms(self, points: Array) -> tuple[Array, Array]:
        """Each component's share of the density, and squared distance, as (component, point)."""
        size, dfs = points.shape[1], self.dfs[:, None]
        scores = (
            (points - c) @ np.linalg.inv(r).T for c, r in zip(self.centres, self.roots, strict=True)
        )
        distances = np.array([np.vecdot(score, score) for score in scores])
        constant = (
            special.gammaln((dfs + size) / 2)
            - special.gammaln(dfs / 2)
            - size / 2 * np.log(np.pi * dfs)
        )
        constant += (np.log(self.shares) - np.linalg.slogdet(self.roots)[1])[:, None]
        return constant - (dfs + size) / 2 * np.log1p(distances / dfs), distances


class Proposal(NamedTuple):
    """A mixture over the points themselves, or over their scores under a warp."""

    mixture: Mixture
    warp: Warp | None

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        scores = self.mixture.draw(rng, count)
        return self.warp.points(scores) if self.warp else scores

    def log_density(self, points: Array) -> Array:
        scores, log_jacobian = self.warp.scores(points) if self.warp else (points, 0.0)
        return self.mixture.log_density(scores) + log_jacobian
