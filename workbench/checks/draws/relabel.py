"""Undo label switching: put exchangeable components in one order in every draw.

Each draw takes the order that brings it closest to a pivot. The result depends only on the set of
components, so two runs that differ by their labels agree, and any other difference remains.
"""

import itertools
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.exact.posterior import Posterior, stack, unstack
from workbench.results import Array, Symmetry, Values

REFERENCE_ELEMENTS = 2_000_000
PIVOT_DRAWS = 500
REFINEMENTS = 8
MOST_ENUMERATED = 4  # components of one kind; more are matched one draw at a time


class Key(NamedTuple):
    """The pivot, as (component, scalar), and the unit in which each scalar's distance counts."""

    sites: tuple[str, ...]
    pivot: Array
    unit: Array


def sorting_sites(symmetry: Symmetry, present: Collection[str]) -> tuple[str, ...]:
    """Components are told apart by where they lie, or by weight if nothing else is learnt."""
    return tuple(n for n in symmetry.sites if n in present and n != "weights") or ("weights",)


def sorting_key(symmetry: Symmetry, draws: Values) -> Key:
    """Find a pivot from sites of shape (draw, component, ...), ordered by its first scalar."""
    sites = sorting_sites(symmetry, draws)
    step = len(draws[sites[0]]) // PIVOT_DRAWS + 1
    values = component_scalars(sites, {name: draws[name][::step] for name in sites})
    values = np.where(np.isfinite(values), values, 0.0)
    spread = values.std(axis=(0, 1))
    spread = np.where(spread > 0, spread, 1.0)
    rows = np.arange(len(values))[:, None]
    middle = np.median(np.sort(values, axis=1), axis=0)
    typical = np.abs((np.sort(values, axis=1) - middle) / spread).sum(axis=(1, 2)).argmin()
    key, previous = Key(sites, values[typical], spread), None
    for _ in range(REFINEMENTS):
        order = _closest_order(symmetry, values, key)
        if np.array_equal(order, previous):  # type: ignore[arg-type]
            break
        ordered, previous = values[rows, order], order
        within = np.sqrt(ordered.var(axis=0).mean(axis=0))
        key = Key(sites, ordered.mean(axis=0), np.maximum(within, 1e-6 * spread))
    for members in _kinds(symmetry):
        key.pivot[members] = key.pivot[members[np.argsort(key.pivot[members, 0])]]
    return key


def relabel(symmetry: Symmetry, draws: Values, key: Key) -> Values:
    """Match each kind of component to the pivot. Sites are (draw, component, ...)."""
    order = _closest_order(symmetry, component_scalars(key.sites, draws), key)
    rows = np.arange(len(order))[:, None]
    return {n: v[rows, order] if n in symmetry.sites else v for n, v in draws.items()}


def relabel_chains(symmetry: Symmetry, draws: Values, key: Key | None = None) -> Values:
    """The same for sites of shape (chain, draw, component, ...)."""
    pooled = {n: v.reshape(-1, *v.shape[2:]) for n, v in draws.items() if n in symmetry.sites}
    if not pooled:
        return draws
    ordered = relabel(symmetry, pooled, key or sorting_key(symmetry, pooled))
    return draws | {name: values.reshape(draws[name].shape) for name, values in ordered.items()}


def relabel_reference(exact: Posterior) -> tuple[Posterior, Key]:
    """Order the exact posterior's own independent draws, and take its moments from them."""
    symmetry = exact.symmetry
    assert symmetry is not None
    key = sorting_key(symmetry, exact.draws(PIVOT_DRAWS - 1, seed=2))

    def in_order(flat: Array) -> Array:
        return stack(exact.shapes, relabel(symmetry, unstack(exact.shapes, flat), key))

    def sample(rng: np.random.Generator, count: int) -> Array:
        return in_order(exact.sample(rng, count))

    if exact.weighted:
        weighted = exact.weighted.mapped(in_order)
        return Posterior.of_weighted(exact.method, exact.shapes, weighted, symmetry=symmetry), key

    count = int(np.clip(REFERENCE_ELEMENTS // len(exact.flat_mean), 20_000, 200_000))
    draws = sample(np.random.default_rng(1), count)
    ordered = replace(
        exact,
        method=f"{exact.method}, with components matched in {count:,} of its independent draws",
        flat_mean=draws[0] + (draws - draws[0]).mean(axis=0),
        covariance=np.atleast_2d(np.cov(draws.T)),
        sample=sample,
        cdf=lambda thresholds: np.array([np.mean(draws <= row, axis=0) for row in thresholds]),
        error=float(np.hypot(exact.error, 1.5 / np.sqrt(count))),
    )
    return ordered, key


def component_scalars(sites: tuple[str, ...], draws: Values) -> Array:
    """Join the sites as (draw, component, scalar)."""
    return np.concatenate([draws[n].reshape(*draws[n].shape[:2], -1) for n in sites], axis=-1)


def _kinds(symmetry: Symmetry) -> list[Array]:
    return [np.flatnonzero(np.equal(symmetry.kinds, kind)) for kind in set(symmetry.kinds)]


def _closest_order(symmetry: Symmetry, values: Array, key: Key) -> Array:
    """For each draw, the component that takes each of the pivot's places."""
    order = np.empty(values.shape[:2], int)
    for members in _kinds(symmetry):
        centre = key.pivot[members].mean(axis=0)
        own, pivot = (
            (part - centre) / key.unit for part in (values[:, members], key.pivot[members])
        )
        # Of the squared distance, only this term depends on the order. NaN is diagnosed elsewhere.
        likeness = np.nan_to_num(np.tensordot(own, pivot, (2, 1)), posinf=0, neginf=0)
        order[:, members] = members[_best_matches(likeness)]
    return order


def _best_matches(likeness: Array) -> Array:
    """`likeness` is (draw, component, place)."""
    count = likeness.shape[1]
    if count <= MOST_ENUMERATED:
        orders = np.array(list(itertools.permutations(range(count))))
        totals = sum(likeness[:, orders[:, place], place] for place in range(count))
        return np.asarray(orders[np.argmax(totals, axis=1)])
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(each.T, maximize=True)[1] for each in likeness])
