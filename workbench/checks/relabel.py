"""Undo label switching: put exchangeable components in one order in every draw."""

from dataclasses import replace

import numpy as np

from workbench.exact.posterior import Posterior, stack, unstack
from workbench.results import Array, Symmetry, Values

REFERENCE_ELEMENTS = 2_000_000

type Key = tuple[str, int]  # a site, and a position within one of its components


def sorting_key(symmetry: Symmetry, draws: Values) -> Key:
    """Choose the scalar whose sorted values keep the components furthest apart."""

    def overlap(key: Key) -> float:
        values = np.sort(_key_values(draws, key), axis=1)
        return float(values.var(axis=0).mean() / max(values.var(), 1e-300))

    sites = [name for name in symmetry.sites if name in draws]
    return min(((n, i) for n in sites for i in range(draws[n][0, 0].size)), key=overlap)


def relabel(symmetry: Symmetry, draws: Values, key: Key) -> Values:
    """Sort each kind of component by `key`. Sites are (draw, component, ...)."""
    values = _key_values(draws, key)
    order = np.empty(values.shape, int)
    for kind in set(symmetry.kinds):
        members = np.flatnonzero(np.equal(symmetry.kinds, kind))
        order[:, members] = members[np.argsort(values[:, members], axis=1)]
    rows = np.arange(len(order))[:, None]
    return {n: v[rows, order] if n in symmetry.sites else v for n, v in draws.items()}


def relabel_chains(symmetry: Symmetry, draws: Values, key: Key | None = None) -> Values:
    """The same for sites of shape (chain, draw, component, ...)."""
    pooled = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    ordered = relabel(symmetry, pooled, key or sorting_key(symmetry, pooled))
    return {name: ordered[name].reshape(values.shape) for name, values in draws.items()}


def relabel_reference(exact: Posterior) -> tuple[Posterior, Key]:
    """Sort the exact posterior's own independent draws, and take its moments from them."""
    symmetry = exact.symmetry
    assert symmetry is not None
    key = sorting_key(symmetry, exact.draws(2000))

    def sample(rng: np.random.Generator, count: int) -> Array:
        draws = unstack(exact.shapes, exact.sample(rng, count))
        return stack(exact.shapes, relabel(symmetry, draws, key))

    count = max(REFERENCE_ELEMENTS // len(exact.flat_mean), 20_000)
    draws = sample(np.random.default_rng(1), count)
    ordered = replace(
        exact,
        method=f"{exact.method}, with components sorted in {count:,} of its independent draws",
        flat_mean=draws.mean(axis=0),
        covariance=np.atleast_2d(np.cov(draws.T)),
        sample=sample,
        cdf=lambda thresholds: np.array([np.mean(draws <= row, axis=0) for row in thresholds]),
        error=float(np.hypot(exact.error, 1.5 / np.sqrt(count))),
    )
    return ordered, key


def _key_values(draws: Values, key: Key) -> Array:
    values = draws[key[0]]
    return values.reshape(*values.shape[:2], -1)[..., key[1]]
