"""Importance-weighted draws, and the Monte Carlo error of an average over them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from workbench.results import Array, Values

BLOCK_ELEMENTS = 2**21


class Sums(NamedTuple):
    """Over clusters with weight w and average f, for each statistic. Batches of clusters add."""

    w: Array
    wf: Array
    ww: Array
    wwf: Array
    wwff: Array
    vv: Array  # over the weights v of single draws
    heaviest: Array  # the largest w

    def plus(self, other: "Sums") -> "Sums":
        both = Sums(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))
        return both._replace(heaviest=np.maximum(self.heaviest, other.heaviest))

    @property
    def mean(self) -> Array:
        return np.asarray(self.wf / self.w)

    @property
    def effective_draws(self) -> Array:
        """Of single draws, as if none shared their scales."""
        return np.asarray(self.w**2 / self.vv)

    @property
    def error(self) -> Array:
        """The standard error of that ratio, by the delta method: √Σ w² (f - mean)² / Σ w."""
        squares = self.wwff - 2 * self.mean * self.wwf + self.mean**2 * self.ww
        return np.asarray(np.sqrt(np.maximum(squares, 0)) / self.w)


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Draws in independent clusters. Those of one cluster share the values of their scales.

    values:     (cluster, draw, scalar)
    weights:    (cluster, draw), summing to about 1
    more:       generator -> as many again, with weights in the same units
    overlooks:  draws of the sites, as (chain, draw, ...) -> whether they show mass missed here
    """

    values: Array
    weights: Array
    more: Callable[[np.random.Generator], "WeightedDraws"] = field(repr=False)
    overlooks: Callable[[Values], bool] = field(repr=False)

    @property
    def effective_size(self) -> float:
        return effective_size(self.weights.sum(axis=1))

    def halves(self) -> tuple[Self, Self]:
        parts = zip(np.array_split(self.values, 2), np.array_split(self.weights, 2), strict=True)
        first, second = (replace(self, values=values, weights=weights) for values, weights in parts)
        return first, second

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function of (draws, scalars) to these draws, and to any more."""
        values = function(self.values.reshape(self.weights.size, -1))
        return replace(
            self,
            values=values.reshape(*self.weights.shape, -1),
            more=lambda rng: self.more(rng).mapped(function),
        )

    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance."""
        values, shares = self._pooled()
        heaviest = values[shares.argmax()]
        offsets = values - heaviest
        shift = shares @ offsets
        offsets -= shift
        offsets *= np.sqrt(shares)[:, None]
        return heaviest + shift, offsets.T @ offsets

    def resample(self, rng: np.random.Generator, count: int) -> Array:
        """Unweighted draws. They repeat, so however many they are, they add no accuracy."""
        values, shares = self._pooled()
        places = (rng.random() + rng.permutation(count)) / count
        return np.asarray(values[np.searchsorted(np.cumsum(shares)[:-1], places, side="right")])

    def cdf(self, thresholds: Array) -> Array:
        values, shares = self._pooled()
        return np.array([shares @ (values <= row) for row in thresholds])

    def sums(self, statistics: Callable[[Array], Array], columns: int) -> Sums:
        """`statistics` takes (..., scalars) to (..., columns)."""
        totals = np.zeros((5, columns))
        step = max(BLOCK_ELEMENTS // (self.weights.shape[1] * columns), 1)
        for start in range(0, len(self.weights), step):
            weights = self.weights[start : start + step]
            wf = np.vecmat(weights, statistics(self.values[start : start + step]))
            w = weights.sum(axis=1)
            totals += np.broadcast_arrays(w.sum(), wf.sum(0), w @ w, w @ wf, np.vecdot(wf.T, wf.T))
        return Sums._make([*totals, np.sum(self.weights**2), self.weights.sum(axis=1).max()])

    def _pooled(self) -> tuple[Array, Array]:
        return self.values.reshape(self.weights.size, -1), self.weights.ravel() / self.weights.sum()


def effective_size(weights: Array) -> float:
    """Kish's: about how many unweighted draws would be as accurate."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
