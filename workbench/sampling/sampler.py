"""Warm up, then draw; and draw again, more carefully, if the first attempt went wrong."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.results import Values
from workbench.runtime import in_float64
from workbench.sampling.adaptation.stand_in import sticks
from workbench.sampling.adaptation.start import start_chains
from workbench.sampling.adaptation.thinning import further_thinning
from workbench.sampling.adaptation.warmup import (
    ADAPTED,
    BENT,
    FIRST_WINDOW,
    SETTLING,
    tune_without_trial,
    warm_up,
)
from workbench.sampling.nuts.chains import Records
from workbench.sampling.nuts.transition import MAX_TREE_DEPTH
from workbench.sampling.target import Target
from workbench.stories.sites import unflatten

CAREFUL_ACCEPTANCE = (0.95, 0.99, 0.998)
LEAST_ACCEPTANCE = 0.55
CHEAP_STAND_IN = 10  # with one this much cheaper, small steps cost less than a second attempt
RETRY_COST = 3e11  # no further attempt after one that costs this much


@dataclass(frozen=True)
class Draws:
    """Arrays of shape (chain, draw, ...), under the model's names and ArviZ's."""

    values: Values
    statistics: Values


class Sampler:
    """Tuned chains. Each call of `draw` continues from the last."""

    @in_float64
    def __init__(
        self,
        target: Target,
        seed: int | np.random.SeedSequence,
        chains: int = 4,
        target_accept: float | None = None,
        progress: bool = False,
    ) -> None:
        stand_in, density = target.program.stand_in, target.program.density
        if target_accept is None and stand_in and stand_in.cost * CHEAP_STAND_IN < density.cost:
            target_accept = CAREFUL_ACCEPTANCE[0]
        self._target_accept = target_accept
        self._bar = _ProgressBar(progress)
        self._discarded: list[int] = []
        with self._bar.stage("warming up"):
            self._chains = start_chains(
                target, np.random.default_rng(seed), chains, self._bar.update
            )
            route = None if target_accept else tune_without_trial(self._chains)
            self._untried = route is not None
            self._route = route or warm_up(self._chains, self._target_accept)

    @property
    def settings(self) -> dict[str, Any]:
        """What warm-up chose, and the divergences of any attempts that were discarded."""
        target, rewrites = self._chains.target, dict[str, Any]()
        if layout := target.program.layout:
            rewrites["scales_followed"] = ", ".join(dict(layout.scales))
        if target.program.merged:
            rewrites["merged_rows"] = int(np.count_nonzero(target.operands["merged"][-1]))
        return rewrites | {
            "route": self._route,
            "modes": max(map(len, self._chains.modes)),
            "thinning": self._chains.thinning,
            "step_size": self._chains.step_size,
            "retries": len(self._discarded),
            "discarded_divergences": sum(self._discarded),
        }

    @in_float64
    def draw(self, count: int, *, retry: bool = True) -> Draws:
        """Return `count` draws a chain.

        With `retry`, divergences bring a smaller step, and slow mixing a longer, thinned run.
        """
        chains, records = self._chains, self._attempt(count, retry)
        # A run that diverged needs more than length, and a nearly Gaussian one needs nothing.
        doubtful = self._route in (ADAPTED, BENT) or chains.target.program.layout
        extends = retry and doubtful and not records["diverging"].any()
        if extends and (factor := further_thinning(chains, records)) > 1:
            earlier = records.table[:, factor - 1 :: factor]
            chains.thinning *= factor
            later = self._attempt(count - earlier.shape[1], retry)
            records = Records(np.concatenate([earlier, later.table], axis=1))
        return self._named(records)

    def _attempt(self, count: int, retry: bool) -> Records:
        chains = self._chains
        while True:
            acceptance = self._next_acceptance(count) if retry else None
            untried, self._untried = self._untried, False
            settling = SETTLING * untried
            with self._bar.stage("sampling", (settling + count) * len(chains.points)):
                records = chains.run(settling + count, halts=acceptance is not None)
            if untried and _goes_badly(records):
                with self._bar.stage("warming up"):
                    self._route = warm_up(chains, self._target_accept)
            elif acceptance and records["diverging"].any():
                self._discarded.append(int(records["diverging"].sum()))
                self._target_accept, previous = acceptance, chains.step_size
                with self._bar.stage("divergences: finding a smaller step"):
                    chains.run(FIRST_WINDOW, acceptance)
                chains.step_size = min(chains.step_size, 0.7 * previous)
            elif retry and chains.student and sticks(records["passed"]):
                with self._bar.stage("warming up without the stand-in"):
                    self._route = warm_up(chains, self._target_accept, allow_student=False)
            else:
                return Records(records.table[:, settling:])

    def _next_acceptance(self, count: int) -> float | None:
        """The target of the attempt that a divergence would bring, if one can be afforded."""
        chains = self._chains
        if count * len(chains.points) * chains.thinning * chains.transition_cost > RETRY_COST:
            return None
        if chains.mean_steps > 2 ** (MAX_TREE_DEPTH - 1):  # a smaller step would go less far
            return None
        return next((a for a in CAREFUL_ACCEPTANCE if a > (self._target_accept or 0)), None)

    def _named(self, records: Records) -> Draws:
        program = self._chains.target.program
        named = unflatten(program.outputs, records.values)
        values = {
            name: value.astype(dtype)
            for (name, value), dtype in zip(named.items(), program.output_types, strict=True)
        }
        steps = records["n_steps"].astype(int)
        statistics = {
            **{name: records[name].copy() for name in ("lp", "energy", "acceptance_rate")},
            "diverging": records["diverging"] > 0,
            "n_steps": steps,
            "tree_depth": np.frexp(steps)[1],
            "reached_max_treedepth": steps >= 2**MAX_TREE_DEPTH - 1,
            "step_size": np.full(steps.shape, self._chains.step_size),
        }
        if self._chains.student or program.stand_in:
            statistics["stand_in_rejected"] = records["passed"] == 0
        if any(self._chains.jumps) or program.propose:
            statistics["jumped"] = records["jumped"] > 0
        return Draws(values, statistics)


def _goes_badly(records: Records) -> bool:
    """Whether a posterior that looked Gaussian needs a trial run after all."""
    return bool(records["diverging"].any() or records["acceptance_rate"].mean() < LEAST_ACCEPTANCE)


class _ProgressBar:
    """One line on standard error, which clears itself."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: Any = None

    def stage(self, name: str, total: int | None = None) -> Any:
        if not self._shown:
            return nullcontext()
        from tqdm import tqdm

        self._bar = tqdm(desc=name, total=total, unit=" draws", leave=False, file=sys.stderr)
        return self._bar

    def update(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)
