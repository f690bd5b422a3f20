"""A fit's draws as named scalars, and which few of them a reader most needs to see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import SAMPLE_DIMS, read_draws, stored_name
from workbench.api.summary import summarise
from workbench.checks.draws.diagnostics import FEWEST_DRAWS, FEWEST_EFFECTIVE, effective_size
from workbench.checks.draws.relabel import relabel_chains, relabel_reference
from workbench.checks.draws.verdict import check_sites
from workbench.checks.names import scalar_names
from workbench.contract import Contract
from workbench.exact.posterior import Posterior
from workbench.results import Array, Check, Values, Verdict

MOST_OF_A_SITE = 2000  # scalars considered, evenly spaced
SMALL_SITE = 12  # scalars; a larger site is likely to be a set of effects
ALARMING_Z = 4.0  # counts as much as an ESS at its limit
MOST_FAILED_FIRST = 3

type Show = str | Sequence[str] | None  # names of sites, or of scalars such as "w[age]"


@dataclass(frozen=True)
class Scalars:
    """`draws` is (chain, draw, scalar), with those that matter most first.

    `names` are for the reader, and `keys` are the same as a verdict spells them. `total` counts the
    scalars that these were chosen from, and `places` gives each key's position in a reference.
    """

    draws: Array
    names: list[str]
    keys: list[str]
    total: int
    diverging: Array | None = None
    places: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, fit: Any, show: Show = None) -> Self:
        """Read what `show` names; or else a Fit's identified sites, or every site of a DataTree."""
        return cls.beside(fit, None, show)[0]

    @classmethod
    def beside(
        cls, fit: Any, exact: Posterior | None, show: Show = None
    ) -> tuple[Self, Posterior | None]:
        """The same with a reference, whose exchangeable components are put in the draws' order."""
        ours = isinstance(fit, BaseFit)
        idata = fit.idata if ours else fit
        draws, labels, diverging = read_draws(idata, list(fit.sites) if ours else ())
        places = {}
        if exact is not None:
            check_sites(exact, draws)
            if symmetry := exact.symmetry:
                exact, key = relabel_reference(exact)
                draws = relabel_chains(symmetry, draws, key)
            places = {key: at for at, key in enumerate(scalar_names(exact.shapes, labels))}

        columns, names, keys, total = [], [], [], 0
        for wanted in _by_importance(fit, draws) if show is None else _read_show(show):
            site = wanted if wanted in draws else wanted.partition("[")[0]
            shapes = {site: draws[site].shape[2:]} if site in draws else {}
            own = scalar_names(shapes, labels)
            words = scalar_names(shapes, {n: _in_words(idata, n, labels[n]) for n in shapes})
            kept = [at for at, key in enumerate(own) if wanted in (site, key, words[at])]
            if not kept and show is not None:
                raise ValueError(
                    f"show names {wanted!r}, but the parameters are {', '.join(draws)}. Name one "
                    "of them, or one element as the summary spells it."
                )
            if wanted == site:
                kept = np.setdiff1d(kept, _repeated(draws[site])).tolist()
            total += len(kept)
            kept = kept[:: -(-len(kept) // MOST_OF_A_SITE) or 1]
            columns.append(draws[site].reshape(*draws[site].shape[:2], -1)[..., kept])
            names += [words[at] for at in kept]
            keys += [own[at] for at in kept]
        joined = np.concatenate(columns, axis=-1, dtype=float)
        return cls(joined, names, keys, total, diverging, places), exact

    @property
    def plottable(self) -> Array:
        """Which scalars are finite and move."""
        with np.errstate(invalid="ignore"):
            spread = np.ptp(self.draws, axis=(0, 1))
        return np.asarray(np.isfinite(spread) & (spread > 1e-13 * np.abs(self.draws[0, 0])))

    def take(self, chosen: Any) -> Self:
        names, keys = ([each[index] for index in chosen] for each in (self.names, self.keys))
        return replace(self, draws=self.draws[..., chosen], names=names, keys=keys)

    def foremost(self, count: int, verdict: Verdict | None = None) -> list[int]:
        """The positions of the first `count` that can be plotted, and of a few that failed."""
        usable = np.flatnonzero(self.plottable).tolist()
        failed = {key_of(check) for check in verdict.checks if not check.passed} if verdict else ()
        urgent = [index for index in usable if self.keys[index] in failed][:MOST_FAILED_FIRST]
        return sorted(list(dict.fromkeys([*urgent, *usable]))[:count])

    def worst(self, count: int, verdict: Verdict | None = None) -> list[int]:
        """The positions of the `count` worst that can be plotted: all, in order, if they are few.

        Those that failed a check come first; then those with a large error or a small ESS.
        """
        usable = np.flatnonzero(self.plottable)
        if len(usable) <= count or self.draws.shape[1] < FEWEST_DRAWS:
            return list(usable[:count])
        badness = FEWEST_EFFECTIVE / effective_size(self.draws[..., usable])
        failed = np.zeros(len(usable), bool)
        places = {self.keys[index]: place for place, index in enumerate(usable)}
        for check in verdict.checks if verdict else ():
            if (place := places.get(key_of(check))) is not None:
                badness[place] = np.fmax(badness[place], abs(check.z) / ALARMING_Z)
                failed[place] |= not check.passed
        return list(usable[np.lexsort((-badness, ~failed))[:count]])

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """ArviZ's, but with the tails that a verdict uses, so that a page has one tail ESS."""
        posterior = xr.Dataset({"value": ((*SAMPLE_DIMS, "scalar"), self.draws)})
        tree = xr.DataTree.from_dict({"posterior": posterior})
        table = summarise(tree, ["value"], probability).set_axis(self.names)
        if (usable := self.plottable).any() and self.draws.shape[1] >= FEWEST_DRAWS:
            tails = effective_size(self.draws[..., usable], "tail", prob=(0.05, 0.95))
            table.loc[usable, "ess_tail"] = tails.round()
        return table


def key_of(check: Check) -> str:
    """The scalar that a comparison is about."""
    return check.quantity.removesuffix(" (clipped)").rstrip(" ↓↑")


def _read_show(show: Show) -> list[str]:
    names = [show] if isinstance(show, str) else show
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise TypeError(f"show must be the name of a parameter, or a list of them; got {show!r}.")
    return list(dict.fromkeys(names))


def _by_importance(fit: Any, draws: Values) -> list[str]:
    """Coefficients and scales come before sets of effects, and raw forms of those come last."""
    sites, raw = list(draws), set()
    if isinstance(fit, BaseFit):
        sites = fit.identified
        if not Contract(fit.model).dims:  # a built-in model names only what is worth reading
            kinds = {name: fit.sites[name].kind for name in sites}
            derived = {draws[n][0, 0].size for n in sites if kinds[n] == "deterministic"} - {1}
            raw = {n for n in sites if kinds[n] == "latent" and draws[n][0, 0].size in derived}

    def rank(site: str) -> tuple[bool, int, bool]:
        shape = draws[site].shape[2:]
        size = int(np.prod(shape))
        is_large = size > SMALL_SITE
        return site in raw and (is_large or len(shape) > 1), size * is_large, site in raw

    return sorted(sites, key=rank)


def _repeated(draws: Array) -> Array:
    """The flat positions in a symmetric matrix that say nothing new: a unit diagonal, and below."""
    first = draws[0, :2]
    if first.shape[1:] != (size := first.shape[-1], size) or not np.allclose(
        first, first.mT, atol=0
    ):
        return np.array([], int)
    has_unit_diagonal = size > 1 and np.allclose(first.diagonal(axis1=1, axis2=2), 1)
    return np.flatnonzero(np.tri(size, k=0 if has_unit_diagonal else -1))


def _in_words(idata: xr.DataTree, site: str, labels: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Two bare positions say nothing, so each gets its axis's name: w[expert 0, unit 3]."""
    dims = [str(d) for d in idata["posterior"][stored_name(site)].dims if d not in SAMPLE_DIMS]
    return [
        [
            f"{dim} {label}"
            if len(dims) > 1 and "_dim_" not in dim and type(label) is int
            else label
            for label in own
        ]
        for dim, own in zip(dims, labels, strict=True)
    ]
