"""Run chains side by side in short calls, which keeps the progress bar live and Ctrl-C prompt."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench import compat
from workbench.results import Array
from workbench.runtime import in_parallel, on_device
from workbench.sampling.adaptation.modes import Mode
from workbench.sampling.compiled import compile_target
from workbench.sampling.nuts.state import STATISTICS, Chain, Geometry, RunOptions, mode_slots
from workbench.sampling.nuts.student import KNOTS, bent, unbent
from workbench.sampling.target import Program, Target

SECONDS_PER_CALL = 0.2
FIRST_CALL_COST = 2e8
STUDENT_STEP_COST = 10  # for each coordinate


@dataclass(frozen=True)
class Metric:
    """z = centre + scale u, where `scale` is a matrix or, in high dimension, its diagonal.

    Under a bent Student-t stand-in, u is bent first.
    """

    centre: Array
    scale: Array
    bend: Array | None = None

    def position(self, u: Array) -> Array:
        u = u if self.bend is None else bent(u, self.bend)[0]
        return self.centre + (u @ self.scale.T if self.scale.ndim == 2 else u * self.scale)

    def log_bend(self, u: Array) -> Array | float:
        """The log Jacobian of the bend."""
        return 0.0 if self.bend is None else bent(u, self.bend)[1]

    def inverse_scale(self) -> Array:
        return np.linalg.inv(self.scale) if self.scale.ndim == 2 else 1 / self.scale

    def whitened(self, z: Array) -> Array:
        offset, full = z - self.centre, self.scale.ndim == 2
        u = np.linalg.solve(self.scale, offset.T).T if full else offset / self.scale
        return u if self.bend is None else unbent(u, self.bend)


@dataclass(frozen=True)
class Records:
    """What a run recorded, as (chain, draw, column)."""

    table: Array

    def __getitem__(self, statistic: str) -> Array:
        return self.table[..., STATISTICS.index(statistic)]

    @property
    def values(self) -> Array:
        return self.table[..., len(STATISTICS) :]


class Chains:
    """The chains' current points, and the settings under which they move."""

    def __init__(
        self,
        target: Target,
        rng: np.random.Generator,
        points: Array,
        log_density: Array,
        metric: Metric,
        modes: list[list[Mode]],
        on_progress: Callable[[int], object],
    ) -> None:
        self.target, self.rng, self.on_progress = target, rng, on_progress
        self.student = False
        self.thinning = 1
        self.mean_steps = 0.0  # leapfrog steps in a transition of the last whole run
        self.step_size = 1.5 * target.program.size**-0.25
        self.points, self.log_density = points, log_density
        self._budget = FIRST_CALL_COST / (target.program.cost + metric.scale.size + 500)
        self.set_geometry(metric, modes)

    @property
    def transition_cost(self) -> float:
        """In the units of `Program.cost`, as the last whole run went."""
        program = self.target.program
        if self.student:
            return self.mean_steps * STUDENT_STEP_COST * program.size + program.cost
        return self.mean_steps * (program.stand_in or program).cost + program.cost

    def set_geometry(self, metric: Metric, modes: list[list[Mode]]) -> None:
        """Change the whitening, and the modes that each chain jumps between."""
        self.metric, self.modes = metric, modes
        self.jumps = [len(own) > 1 and mode_slots(len(metric.centre)) > 0 for own in modes]
        shared = on_device(_geometry(self.target.program, metric, []))
        self._geometries = [
            on_device(_geometry(self.target.program, metric, own)) if jumps else shared
            for own, jumps in zip(modes, self.jumps, strict=True)
        ]

    def run(
        self, draws: int, target_accept: float = 0.0, *, halts: bool = False, shallow: bool = False
    ) -> Records:
        """Move every chain on. With a target acceptance rate, adapt the step size meanwhile.

        With `halts`, a divergence ends the records at that draw, and the chains stay where they
        began. With `shallow`, trajectories are cut short.
        """
        advance = compile_target(self.target).advance
        states = self._states()
        blocks: list[list[Array]] = [[] for _ in states]
        done, ends = [0] * len(states), [draws]
        # Jumps weigh a mode by how many of its relabellings they know, unless swaps reach them all.
        proposals = self.target.proposals + self.target.swaps * any(self.jumps)

        def run_block(index: int) -> int:
            if (left := min(ends) - done[index]) <= 0:
                return 0
            thinning = 1 if target_accept else self.thinning
            amounts = (left, max(self._budget, 1), thinning, target_accept, proposals)
            options = RunOptions(*amounts, self.student, self.jumps[index], halts, shallow)
            began = time.perf_counter()
            states[index], records, count = advance(
                self.target.operands,
                self._geometries[index],
                np.array(options, float),
                states[index],
            )
            block = np.asarray(records)[: int(count)].copy()
            leapfrogs = thinning * (Records(block)["n_steps"] + proposals).sum()
            self._budget = leapfrogs * SECONDS_PER_CALL / (time.perf_counter() - began)
            blocks[index].append(block)
            done[index] += len(block)
            if halts and Records(block)["diverging"][-1]:
                ends.append(done[index])
            return len(block)

        while min(done) < min(ends):
            self.on_progress(sum(in_parallel(run_block, range(len(states)))))

        records = Records(np.array([np.concatenate(own)[: min(ends)] for own in blocks]))
        if len(ends) > 1:
            return records
        self.points = self.metric.position(np.array([state.u for state in states]))
        self.log_density = records["lp"][:, -1]
        self.mean_steps = float(records["n_steps"].mean())
        if target_accept:
            log_steps = [np.asarray(state.averaging)[compat.AVERAGED_ITERATE] for state in states]
            self.step_size = float(np.exp(np.mean(log_steps)))
        return records

    def _states(self) -> list[Chain]:
        log_step = np.log(self.step_size)
        averaging = np.array(compat.fresh_dual_averaging(log_step))
        keys = self.rng.integers(2**32, size=(len(self.points), 2), dtype=np.uint32)
        return [
            Chain(u, np.zeros_like(u), key, np.float64(np.nan), log_density, log_step, averaging)
            for u, key, log_density in zip(
                self.metric.whitened(self.points), keys, self.log_density, strict=True
            )
        ]


def _geometry(program: Program, metric: Metric, modes: list[Mode]) -> Geometry:
    size, slots = program.size, mode_slots(program.size)
    weights, log_peaks = np.zeros(slots), np.full(slots, -np.inf)
    centres, (scales, inverses) = np.zeros((slots, size)), np.zeros((2, slots, size, size))
    for slot, mode in enumerate(modes[:slots]):
        # Laplace masses are rough, so light modes are proposed more often than they suggest.
        log_weight = (mode.log_mass - modes[0].log_mass) / 2
        centres[slot] = metric.whitened(mode.centre)
        scales[slot] = np.linalg.solve(metric.scale, mode.scale)
        inverses[slot] = mode.inverse_scale @ metric.scale
        weights[slot] = np.exp(log_weight)
        log_peaks[slot] = log_weight - np.linalg.slogdet(scales[slot])[1]
    shares = np.cumsum(weights)
    tables = shares / (shares[-1] if modes else 1), log_peaks, centres, scales, inverses
    straight = np.zeros((size * program.suits_bent_student, len(KNOTS)))
    bend = straight if metric.bend is None else metric.bend
    inverse_scale = metric.inverse_scale() if program.propose else np.empty(0)
    return Geometry(metric.centre, metric.scale, bend, inverse_scale, *tables)
