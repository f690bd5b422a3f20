"""Logistic regression on a long table, at a cost that is nothing in the rows.

Across so narrow a posterior, each row's margin moves so little that the log likelihood equals its
Taylor polynomial of degree four, to eleven digits. How far from the mode that holds is measured,
and further out every row is summed. Rows of high leverage are summed everywhere.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from workbench.contract import vetted
from workbench.models.defaults.logistic import fisher_scoring
from workbench.models.shortcuts.logistic import sum_log_sigmoid
from workbench.models.shortcuts.story_priors import priors_of
from workbench.results import Array, Tensor

MANY_ELEMENTS = 4_000_000  # fewer stay in the processor's cache, where they are quick to sum
MOST_WEIGHTS = 40  # the polynomial has about weights⁴ / 4 terms
LEAST_OUTSIDE, MOST_OUTSIDE = 1e-4, 0.5  # the share of the posterior at which every row is summed
LEVERAGED = 100  # one row in so many is left out of the polynomial
PROBES = 32
ROUNDING, LEAST_ROUNDING = 2e-11, 2e-7  # as a share of the log likelihood, and in nats
BLOCK_ROWS = 512  # whose pairs fit the processor's cache


class Expansion(NamedTuple):
    """In coordinates t, where the weights and the level are mode + root t."""

    mode: Tensor
    root: Tensor
    radius: Tensor  # of the t within which it holds
    constant: Tensor
    slope: Tensor
    by_pairs: Tensor  # [1, t, pairs(t)] by_pairs pairs(t) is the terms of degree two to four
    leveraged: Tensor  # signed columns

    def log_likelihood(self, t: Tensor, xp: Any = jnp) -> Tensor:
        pairs = _pairs(t)
        curved = xp.concatenate([xp.ones(1), t, pairs]) @ self.by_pairs @ pairs
        own = -xp.logaddexp(0, -(self.mode + self.root @ t) @ self.leveraged).sum()
        return self.constant + self.slope @ t + curved + own


def _pairs(values: Tensor) -> Tensor:
    first, second = np.triu_indices(len(values))
    return values[first] * values[second]


def expansion_of(columns: Array) -> Expansion | None:
    """`columns` are signed. None if the table is too short or too wide, or the polynomial errs."""
    size, count = columns.shape
    if columns.size < MANY_ELEMENTS or size > MOST_WEIGHTS:
        return None
    units = np.maximum(columns.max(axis=1), -columns.min(axis=1)) + 1e-300
    found = fisher_scoring(columns.T / units, np.ones(count), 0.0, 0.0)
    precisions, axes = np.linalg.eigh(found.information)
    if precisions[0] < 1e-12 * precisions[-1]:
        return None
    mode, root = found.weights / units, axes / np.sqrt(precisions) / units[:, None]
    expansion = _expand(columns, mode, root, np.sqrt(special.chdtri(size, LEAST_OUTSIDE)))

    probes = np.random.default_rng(0).normal(size=(PROBES, size))
    probes *= expansion.radius / np.linalg.norm(probes, axis=1, keepdims=True)
    points = mode + probes @ root.T
    sums = [_log_sigmoid(points @ columns[:, block]).sum(axis=1) for block in _blocks(count)]
    true = np.sum(np.transpose(sums).copy(), axis=1)  # along memory, which NumPy sums pairwise
    errors = np.abs([expansion.log_likelihood(t, np) for t in probes] - true)
    excess = np.max(errors / (LEAST_ROUNDING - ROUNDING * true), initial=1)
    radius = expansion.radius / excess ** (1 / 5)  # the first term that is left out has degree five
    if not special.chdtrc(size, radius**2) <= MOST_OUTSIDE:
        return None
    return expansion._replace(radius=radius)


def _expand(columns: Array, mode: Array, root: Array, radius: float) -> Expansion:
    size, count = columns.shape
    leverages = np.hstack([np.sum((root.T @ columns[:, b]) ** 2, axis=0) for b in _blocks(count)])
    usual = leverages <= np.quantile(leverages, 1 - 1 / LEVERAGED)
    # (z't)² = Σ z_j z_k t_j t_k, in which each mixed pair comes twice.
    twice = 2.0 - np.equal(*np.triu_indices(size))
    constants, slope, by_pairs = [], np.zeros(size), np.zeros((1 + size + len(twice), len(twice)))
    for block in _blocks(count):
        own = columns[:, block].compress(usual[block], axis=1)
        margins, z = mode @ own, root.T @ own
        wrong, pairs = special.expit(-margins), _pairs(z)
        spread = wrong * (1 - wrong)
        constants.append(_log_sigmoid(margins).sum())
        slope += z @ wrong
        by_pairs[0] -= pairs @ spread / 2
        by_pairs[1 : 1 + size] += z * (spread * (1 - 2 * wrong) / 6) @ pairs.T
        single = pairs.astype(np.float32)  # ample for the smallest terms, which cost the most
        by_pairs[1 + size :] += single * np.float32(spread * (6 * spread - 1) / 24) @ single.T
    by_pairs[1 + size :] *= twice[:, None]
    parts = np.sum(constants), slope, by_pairs * twice, columns[:, ~usual]
    return Expansion(mode, root, radius, *parts)


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, count, BLOCK_ROWS)]


def _log_sigmoid(margins: Array) -> Array:
    """Several times faster than SciPy's."""
    return np.asarray(np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins))))


@vetted
@dataclass(frozen=True)
class ExpandedMargins:
    model: Any  # a LogisticRegression of two classes, with no flips and a centred intercept

    def __call__(self, columns: Tensor, expansion: Expansion) -> None:
        t = numpyro.sample("t", dist.ImproperUniform(dist.constraints.real, (), (len(columns),)))
        point = expansion.mode + expansion.root @ t
        values = {"w": point[:-1], "centred_intercept": point[-1]}

        def at_point(name: str, prior: dist.Distribution, _: None) -> tuple[None, jax.Array]:
            numpyro.factor(f"{name}_prior", prior.log_prob(values[name]))
            return None, values[name]

        with numpyro.handlers.reparam(config=dict.fromkeys(values, at_point)):
            priors_of(self.model, len(columns) - 1)
        numpyro.factor("labels", _log_likelihood(t, columns, expansion))

    def starts(self, rng: np.random.Generator, **_: object) -> list[dict[str, Any]]:
        return [{"t": 0.0}]


def _near_or_far(wrap: Any, t: jax.Array, columns: Tensor, expansion: Expansion) -> Any:
    def in_full(t: jax.Array) -> jax.Array:
        return sum_log_sigmoid((expansion.mode + expansion.root @ t) @ columns)

    # A loop of one round or none. Under vmap, a branch would be computed either way.
    is_far, near = t @ t > expansion.radius**2, wrap(expansion.log_likelihood)(t)
    return jax.lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (False, carry[1], wrap(in_full)(carry[1])),
        (is_far, t, near),
    )[2]


@jax.custom_jvp
def _log_likelihood(t: jax.Array, columns: Tensor, expansion: Expansion) -> jax.Array:
    return _near_or_far(lambda function: function, t, columns, expansion)


@_log_likelihood.defjvp
def _log_likelihood_slope(given: Any, changes: Any) -> tuple[jax.Array, jax.Array]:
    value, gradient = _near_or_far(jax.value_and_grad, *given)
    return value, gradient @ changes[0]
