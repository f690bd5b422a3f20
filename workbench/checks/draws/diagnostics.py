"""Whether chains can be trusted at all, before any comparison with a reference."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from workbench.checks.names import Labels, scalar_names
from workbench.results import Array, Values

LARGEST_RHAT = 1.01
DISAGREEING_RHAT = 1.2  # above this, the chains cannot all be right
FEWEST_EFFECTIVE = 400
FEWEST_DRAWS = 8  # a chain; ArviZ cannot compute anything from fewer
DERIVED_SCALARS = 200  # diagnosed in each deterministic site
MOST_DIAGNOSED = 250  # of more scalars, those that seem to mix most slowly
COPIED_CHAIN_Z = 7.0
DEPTH_LIMITED_SHARE = 0.01
BLOCK_ELEMENTS = 4_000_000  # diagnosed at once


@dataclass
class Diagnosis:
    """`faults` show that the draws are wrong; `doubts`, that they cannot be judged."""

    figures: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    testable: bool = False
    too_short: bool = False  # whether the doubts have no cause but the chains' length

    @property
    def reasons(self) -> tuple[str, ...]:
        remedy = ["Ask for more draws."] if self.too_short and not self.faults else []
        return (*self.faults, *self.doubts, *remedy)


def effective_size(series: Array, method: str = "mean", **options: Any) -> Array:
    """ArviZ's ESS for each last-axis column of (chain, draw, column)."""
    from arviz_stats.base import array_stats

    return _by_column(lambda rows: array_stats.ess(rows, method=method, **options), series)


def _r_hat(series: Array) -> Array:
    from arviz_stats.base import array_stats

    if len(series) == 1:
        series = series[:, : series.shape[1] // 2 * 2].reshape(2, -1, series.shape[2])
    with np.errstate(all="ignore"):
        return _by_column(array_stats.rhat, series)


def column_blocks(draws: int, columns: int, elements: int) -> list[slice]:
    """Runs of whole columns, each of at most `elements` numbers if one column has no more."""
    width = max(elements // draws, 1)
    return [slice(start, start + width) for start in range(0, max(columns, 1), width)]


def _by_column(statistic: Callable[[Array], Any], series: Array) -> Array:
    chains, length, columns = series.shape
    blocks = column_blocks(chains * length, columns, BLOCK_ELEMENTS)
    return np.concatenate([statistic(_standardised(series[..., b])) for b in blocks], dtype=float)


def _standardised(series: Array) -> Array:
    """As (column, chain, draw), at unit scale: ArviZ takes any range below 1e-15 for constant."""
    rows = np.ascontiguousarray(np.moveaxis(series - series[0, 0], -1, 0))
    largest = np.abs(rows).max(axis=(1, 2), keepdims=True)
    return np.asarray(rows / np.where(largest > 0, largest, 1))


def diagnose(
    draws: Values,
    diverging: Array | None,
    labels: Labels,
    derived: Collection[str] = (),
    depth_limited: int = 0,
) -> Diagnosis:
    """Diagnose sites of shape (chain, draw, ...). Only integers and `derived` may be constant.

    `depth_limited` is the number of transitions that NUTS cut short.
    """
    diagnosis = Diagnosis()
    derived = {*derived, *(name for name, value in draws.items() if value.dtype.kind in "biu")}
    for name, value in draws.items():
        if not np.isfinite(value).all():
            diagnosis.faults.append(f"The draws of {name} include NaN or infinity.")
    if diagnosis.faults:
        return diagnosis
    if next(iter(draws.values())).shape[1] < FEWEST_DRAWS:
        diagnosis.doubts.append("There are too few draws to diagnose. Ask for more.")
        return diagnosis

    columns, names = [], []
    for name, value in draws.items():
        flat = value.reshape(*value.shape[:2], -1).astype(float, copy=False)
        ranges = np.ptp(flat, axis=1)
        moving = ranges > 8 * np.finfo(float).eps * np.abs(flat[:, 0])
        if name not in derived and flat.size and not moving.any(axis=1).all():
            chain = moving.any(axis=1).argmin()
            diagnosis.faults.append(f"Chain {chain} is frozen: its draws of {name} never change.")
        kept = np.flatnonzero(moving.any(axis=0))
        if name in derived:
            kept = kept[:: len(kept) // DERIVED_SCALARS + 1]
        own = scalar_names({name: value.shape[2:]}, labels)
        columns.append(flat[..., kept])
        names += [own[index] for index in kept]
    if not names and not diagnosis.faults:
        diagnosis.faults.append("Every site is constant.")
    if not diagnosis.faults:
        diagnosis.testable = True
        _diagnose_mixing(diagnosis, np.concatenate(columns, axis=-1), names)
    if depth_limited:
        diagnosis.figures["at the tree-depth limit"] = depth_limited
        if diagnosis.too_short and depth_limited > DEPTH_LIMITED_SHARE * np.prod(value.shape[:2]):
            diagnosis.too_short = False
            diagnosis.doubts.append(
                f"{depth_limited:,} transitions were cut short at the tree-depth limit, so the "
                "chains move slowly. Reparametrise, or tighten a prior that leaves a long ridge."
            )
    if diverging is not None:
        diagnosis.figures["divergences"] = count = int(diverging.sum())
        if count:
            diagnosis.doubts.append(
                f"{count} transitions diverged, so part of the posterior may have been missed. "
                "Try a higher target_accept, or narrower priors on the model's scales."
            )
    return diagnosis


def _diagnose_mixing(diagnosis: Diagnosis, series: Array, names: list[str]) -> None:
    limit = _r_hat_limit(len(series), len(names))
    if len(names) > MOST_DIAGNOSED:
        slowest = np.sort(np.argsort(-_by_column(_slowness, series))[:MOST_DIAGNOSED])
        series, names = series[..., slowest], [names[index] for index in slowest]
    r_hat = _r_hat(series)
    # A two-valued quantity has no folded R-hat; its ESS still speaks for it.
    r_hat = np.where(np.isnan(r_hat), 1.0, r_hat)
    diagnosis.figures["R-hat"] = worst = float(r_hat.max())
    if worst > limit:
        diagnosis.doubts.append(
            f"The chains disagree about {names[r_hat.argmax()]}: R-hat is {worst:.3f}, "
            f"above {limit:.3f}."
        )
    sizes = {
        "bulk": effective_size(series, "bulk"),
        "tail": effective_size(series, "tail", prob=(0.05, 0.95)),
    }
    for kind, ess in sizes.items():
        diagnosis.figures[f"{kind} ESS"] = least = float(ess.min())
        if not least >= FEWEST_EFFECTIVE:
            diagnosis.doubts.append(
                f"{names[ess.argmin()]} has a {kind} ESS of {least:.0f}, below {FEWEST_EFFECTIVE}."
            )
    if worst > limit and _are_settled_apart(series[..., r_hat.argmax()], worst):
        diagnosis.doubts.append(
            "Each chain mixes well by itself, so they sit in different modes, and longer chains "
            "would not join them. Rule out the unwanted modes by an ordering, a sign or a prior."
        )
    else:
        diagnosis.too_short = bool(diagnosis.doubts)
    if pair := _coupled_chains(series[..., :50]):
        diagnosis.doubts.append(
            f"Chains {pair[0]} and {pair[1]} move together, so they are not independent. "
            "They may be copies, or share their random numbers."
        )


def _slowness(rows: Array) -> Array:
    """A quick stand-in for 1 / ESS, of (column, chain, draw): how much the share of draws below
    the median, or in a tail, varies from one stretch of a chain to another."""
    levels = np.array([0.05, 0.5, 0.95])
    below = rows <= np.quantile(rows, levels, axis=(1, 2), keepdims=True)
    shares = np.array([part.mean(axis=-1) for part in np.array_split(below, 8, axis=-1)])
    return np.asarray(np.max(shares.var(axis=(0, 3)).T / (levels * (1 - levels)), axis=1))


def _are_settled_apart(chains: Array, r_hat: float) -> bool:
    """Whether chains differ far beyond their own noise, which gives R-hat² - 1 ≈ 2 / ESS."""
    # R-hat also compares spreads, which mix more slowly where draws alternate about the middle.
    spreads = np.abs(chains - np.median(chains))
    own = min(np.median(effective_size(series.T[None], "bulk")) for series in (chains, spreads))
    return bool(len(chains) > 1 and own > 50 and r_hat**2 - 1 > 25 / own)


def _r_hat_limit(chains: int, quantities: int) -> float:
    """1.01 for up to ten quantities. R-hat² - 1 is a scaled chi-square over the half chains, so
    for more the limit rises just enough to keep the chance that sound chains pass."""
    counts = np.array([10, max(quantities, 10)])
    few, many = special.chdtri(2 * max(chains, 2) - 1, 0.005 / counts)
    return float(1 + (LARGEST_RHAT - 1) * many / few)


def _coupled_chains(series: Array) -> tuple[int, int] | None:
    """Find two chains whose steps are correlated far beyond chance."""
    steps = [np.sign(np.diff(chain, axis=0)).astype(np.int8) for chain in series]
    for first, second in itertools.combinations(range(len(series)), 2):
        agreement = steps[first] * steps[second]
        # Successive steps share a draw, which can double the variance of the sum.
        limit = COPIED_CHAIN_Z * np.sqrt(2 * np.abs(agreement).sum(axis=0))
        if np.any(np.abs(agreement.sum(axis=0)) > limit):
            return first, second
    return None
