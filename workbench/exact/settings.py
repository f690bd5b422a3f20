"""The posterior of a model's learnt settings, as weighted nodes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.exact.posterior import Shapes, stack, unstack
from workbench.exact.quadrature import MOST_COORDINATES, SMALL_ERROR, Grid, integrate
from workbench.results import Array, NoReference, Values

FLOP_BUDGET = 3e11  # about half a minute on one core
FEWEST_EVALUATIONS = (1, 300, 2_000, 8_000)  # that 0 to 3 settings need
DEAR_FLOPS = 3e5  # a point; above this, digits that no verdict could use are not worth the wait


class Prior(NamedTuple):
    """A learnt setting. `log_density` takes (points, *shape) and returns (points,)."""

    log_density: Callable[[Array], Array]
    shape: tuple[int, ...]
    lower: Array
    upper: Array
    typical: Array  # where the search for modes is centred
    spread: Array  # how far it looks, if the setting is unbounded


class _Bounds(NamedTuple):
    """The map from the real line onto each setting's interval."""

    lower: Array
    upper: Array

    def constrain(self, x: Array) -> tuple[Array, Array]:
        """Return the values, and the log Jacobian of each row."""
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        cases, width = [below & above, below, above], self.upper - self.lower
        with np.errstate(all="ignore"):
            inside = [
                self.lower + width * special.expit(x),
                self.lower + np.exp(x),
                self.upper - np.exp(-x),
            ]
            slopes = [np.log(width) + special.log_expit(x) + special.log_expit(-x), x, -x]
        return np.select(cases, inside, x), np.select(cases, slopes, 0.0).sum(axis=-1)

    def unconstrain(self, values: Array) -> Array:
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        with np.errstate(all="ignore"):
            rise = np.log(np.maximum(values - self.lower, 0))
            fall = np.log(np.maximum(self.upper - values, 0))
            return np.select([below & above, below, above], [rise - fall, rise, -fall], values)


@dataclass(frozen=True)
class Settings:
    """Nodes as (count, scalars) and their weights. With nothing learnt there is one empty node."""

    shapes: Shapes
    nodes: Array
    weights: Array
    log_evidence: float
    error: float
    cdf: Callable[[Array], Array]
    log_density: Callable[[Values], float]
    grid: Grid | None = None  # in unconstrained coordinates
    kept: Array | None = None  # which of its points are the nodes

    def at(self, indices: Array) -> Values:
        """Return the learnt settings at some nodes, each as (len(indices), *shape)."""
        return unstack(self.shapes, self.nodes[indices]) if self.shapes else {}

    def describe(self, conditional: str) -> str:
        """Name the method, given the one used at each node."""
        if not self.shapes:
            return conditional
        return f"{conditional}, with {' and '.join(self.shapes)} integrated numerically"


def afford(size: int, flops: float) -> tuple[int, float]:
    """Return the budget and tolerance for `size` coordinates, or refuse before any work is done."""
    budget = int(min(FLOP_BUDGET / flops, 400_000))
    if budget < FEWEST_EVALUATIONS[size]:
        raise NoReference("The exact answer would take too long at this size.")
    return budget, SMALL_ERROR if flops > DEAR_FLOPS else 1e-7


def integrate_settings(
    priors: Mapping[str, Prior],
    log_likelihood: Callable[[Values], Array],
    flops: float,
    *,
    layers: Array | None = None,
) -> Settings:
    """Integrate the learnt settings out of a marginal likelihood that costs `flops` a point.

    `log_likelihood` takes each setting as (points, *shape), or no settings, and returns (points,).
    """
    shapes = {name: prior.shape for name, prior in priors.items()}
    size = sum(map(math.prod, shapes.values()))
    if size > MOST_COORDINATES:
        raise NoReference(f"{size} settings are learnt; at most {MOST_COORDINATES} are integrated.")
    budget, tolerance = afford(size, flops)
    if not priors:
        log_evidence = float(log_likelihood({})[0])
        return Settings({}, np.empty((1, 0)), np.ones(1), log_evidence, 0.0, np.copy, lambda _: 0.0)

    def flat(field: str) -> Array:
        parts = {n: np.broadcast_to(getattr(p, field), p.shape) for n, p in priors.items()}
        return stack(shapes, parts)

    def log_joint(nodes: Array) -> Array:
        values = unstack(shapes, nodes)
        log_prior = sum(prior.log_density(values[name]) for name, prior in priors.items())
        return np.asarray(log_prior + log_likelihood(values))

    def unconstrained_log_joint(x: Array) -> Array:
        nodes, log_jacobian = bounds.constrain(x)
        inside = np.all((nodes > bounds.lower) & (nodes < bounds.upper), axis=1)
        result = np.full(len(x), -np.inf)
        if inside.any():
            result[inside] = log_joint(nodes[inside]) + log_jacobian[inside]
        return result

    bounds = _Bounds(flat("lower"), flat("upper"))
    bounded = np.isfinite(bounds.lower) | np.isfinite(bounds.upper)
    reach = np.where(bounded, 4, 3 * flat("spread"))
    scatter = np.random.default_rng(0).uniform(-1, 1, (8 * size, size))
    starts = bounds.unconstrain(flat("typical")) + reach * scatter
    grid = integrate(
        unconstrained_log_joint, starts, budget=budget, tolerance=tolerance, layers=layers
    )
    # Beyond this, a value rounds to its bound and the density is cut off.
    rounded = np.isfinite(bounds.upper - bounds.lower) & (grid.points > 34)
    rounded |= bounded & (np.abs(grid.points) > 300)
    if grid.weights @ rounded.any(axis=1) > SMALL_ERROR:
        raise NoReference("A setting's posterior piles up at a bound, so it may be improper.")
    kept = grid.weights > 1e-7 * tolerance
    return Settings(
        shapes,
        bounds.constrain(grid.points[kept])[0],
        grid.weights[kept],
        grid.log_integral,
        grid.error,
        lambda thresholds: _marginal_cdfs(grid, bounds.unconstrain(thresholds)),
        lambda values: float(log_joint(stack(shapes, values)[None])[0]) - grid.log_integral,
        grid,
        kept,
    )


def _marginal_cdfs(grid: Grid, thresholds: Array) -> Array:
    return np.stack([grid.cdf(axis, column) for axis, column in enumerate(thresholds.T)], axis=1)
