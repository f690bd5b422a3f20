"""A fit's draws as named scalars, and which few of them a reader most needs to see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from workbench.api.base_fit import BaseFit
from workbench.api.datatree import SAMPLE_DIMS, read_draws
from workbench.api.summary import summarise
from workbench.checks.draws.diagnostics import FEWEST_DRAWS, FEWEST_EFFECTIVE, effective_size
from workbench.checks.names import scalar_names
from workbench.results import Array, Verdict

MOST_OF_A_SITE = 2000  # scalars considered, evenly spaced
ALARMING_Z = 4.0  # counts as much as an ESS at its limit


@dataclass(frozen=True)
class Scalars:
    """`draws` is (chain, draw, scalar). `total` counts the scalars that these were chosen from."""

    draws: Array
    names: list[str]
    total: int
    diverging: Array | None = None

    @classmethod
    def of(cls, fit: Any) -> Self:
        """Read the identified sites of a Fit, or every site of a DataTree."""
        ours = isinstance(fit, BaseFit)
        draws, labels, diverging = read_draws(*((fit.idata, list(fit.sites)) if ours else (fit,)))
        columns, names, total = [], [], 0
        for site in fit.identified if ours else draws:
            flat = draws[site].reshape(*draws[site].shape[:2], -1)
            step = -(-flat.shape[2] // MOST_OF_A_SITE) or 1
            columns.append(flat[..., ::step])
            names += scalar_names({site: draws[site].shape[2:]}, labels)[::step]
            total += flat.shape[2]
        return cls(np.concatenate(columns, axis=-1, dtype=float), names, total, diverging)

    @property
    def plottable(self) -> Array:
        """Which scalars are finite and move."""
        with np.errstate(invalid="ignore"):
            spread = np.ptp(self.draws, axis=(0, 1))
        return np.asarray(np.isfinite(spread) & (spread > 1e-13 * np.abs(self.draws[0, 0])))

    def take(self, chosen: Any) -> Self:
        names = [self.names[index] for index in chosen]
        return type(self)(self.draws[..., chosen], names, self.total, self.diverging)

    def worst(self, count: int, verdict: Verdict | None = None) -> list[int]:
        """The positions of the `count` worst that can be plotted: all, in order, if they are few.

        Those that failed a check come first; then those with a large error or a small ESS.
        """
        usable = np.flatnonzero(self.plottable)
        if len(usable) <= count or self.draws.shape[1] < FEWEST_DRAWS:
            return list(usable[:count])
        badness = FEWEST_EFFECTIVE / effective_size(self.draws[..., usable])
        failed = np.zeros(len(usable), bool)
        places = {self.names[index]: place for place, index in enumerate(usable)}
        for check in verdict.checks if verdict else ():
            place = places.get(check.quantity.removesuffix(" (clipped)").rstrip(" ↓↑"))
            if place is not None:
                badness[place] = np.fmax(badness[place], abs(check.z) / ALARMING_Z)
                failed[place] |= not check.passed
        return list(usable[np.lexsort((-badness, ~failed))[:count]])

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        posterior = xr.Dataset({"value": ((*SAMPLE_DIMS, "scalar"), self.draws)})
        tree = xr.DataTree.from_dict({"posterior": posterior})
        return summarise(tree, ["value"], probability).set_axis(self.names)
