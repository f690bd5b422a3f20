"""Find the posterior's modes from several starts. Each chain searches for itself.

Chains that shared an incomplete list of modes would agree on a wrong answer. With their own lists
they disagree, and R-hat says so.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.results import Array
from workbench.runtime import in_parallel
from workbench.sampling.adaptation.newton import NewtonState
from workbench.sampling.compiled import compile_target, log_densities
from workbench.sampling.nuts.state import mode_slots
from workbench.sampling.target import Target
from workbench.stories.sites import unflatten

ITERATIONS, FEWEST_ITERATIONS = 80, 10
GRADIENTS_PER_ROUND = 20_000  # a fraction of what sampling takes; a funnel has no mode to find
NEGLIGIBLE = 12.0  # nats of mass below the best mode
CHEAP_HESSIAN = 2e4  # in arithmetic steps; costlier targets get fewer starts
WORTH_A_THREAD = 1e5
COST_PER_CALL = 1e8
COST_PER_SEARCH = 2e8  # for the further rounds that several modes call for
MOST_ROUNDS = 40
ABYSS, MOST_HALVINGS = 1e8, 30


@dataclass(frozen=True, eq=False)
class Mode:
    """A Laplace approximation, N(centre, scale scale')."""

    centre: Array
    scale: Array
    log_peak: float
    converged: bool

    @cached_property
    def inverse_scale(self) -> Array:
        return np.linalg.inv(self.scale)

    @cached_property
    def log_mass(self) -> float:
        return self.log_peak + float(np.linalg.slogdet(self.scale)[1])

    def is_among(self, modes: list["Mode"]) -> bool:
        distances = (m.inverse_scale @ (self.centre - m.centre) for m in modes)
        return any(distance @ distance < 0.25 for distance in distances)


class Starts:
    """Points to optimise from: the model's own, or scattered near and far around the prior."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.centre, self.spread = np.asarray(compile_target(target).location(target.operands))
        self.near = np.minimum(self.spread, 1.0)

    def scattered(self, rng: np.random.Generator, reach: Array) -> Array:
        return self.centre + reach * rng.uniform(-2, 2, self.centre.shape)

    def drawn_in(self, points: Array) -> Array:
        """Move points towards the centre while their density is all but zero, as it is where a
        predictor of 100 goes through exp. Newton's method would return only by single units."""
        for _ in range(MOST_HALVINGS):
            at_centre, *heights = log_densities(self.target, np.vstack([self.centre, points]))[1]
            if not (lost := np.less(heights, -ABYSS * (1 + abs(at_centre)))).any():
                break
            points = np.where(lost[:, None], (points + self.centre) / 2, points)
        return points

    def rounds(self, rng: np.random.Generator, count: int) -> Iterator[list[Array]]:
        reaches = itertools.cycle([self.near, self.spread, self.near, 3 * self.spread])
        while True:
            if self.target.starts is None:
                yield [self.scattered(rng, next(reaches)) for _ in range(count)]
            else:
                yield [self._with(given, rng) for given in self.target.starts(rng)]

    def _with(self, given: dict[str, Array], rng: np.random.Generator) -> Array:
        z = self.scattered(rng, self.near)
        for name, part in unflatten(self.target.program.latents, z).items():
            part[...] = given.get(name, part)
        return z


def find_modes(starts: Starts, rngs: list[np.random.Generator]) -> list[list[Mode]]:
    """Return each chain's modes, heaviest first. The lists are empty if there is no mode."""
    program = starts.target.program
    if compile_target(starts.target).find_mode is None:
        return [[] for _ in rngs]
    hessian_cost = program.size * (program.cost + program.size**2)
    per_round = 4 if hessian_cost < CHEAP_HESSIAN else 2 if mode_slots(program.size) else 1
    rounds = [starts.rounds(rng, per_round) for rng in rngs]
    found: list[list[Mode]] = [[] for _ in rngs]
    searching, spent = list(range(len(rngs))), 0.0
    for _ in range(MOST_ROUNDS):
        jobs = [(chain, z) for chain in searching for z in next(rounds[chain])]
        reached = _optimise_all(
            starts, starts.drawn_in(np.array([z for _, z in jobs])), hessian_cost
        )
        for (chain, _), mode in zip(jobs, reached, strict=True):
            if mode and not mode.is_among(found[chain]):
                found[chain].append(mode)
        pooled = _heaviest(list(itertools.chain(*found)))
        if all(_is_relabelling(starts.target, mode, pooled[0]) for mode in pooled[1:]):
            pooled = pooled[:1]
        spent += len(jobs) * hessian_cost * ITERATIONS / 4
        if not 1 < len(pooled) <= mode_slots(program.size) or spent > COST_PER_SEARCH:
            break
        searching = [c for c, own in enumerate(found) if not all(m.is_among(own) for m in pooled)]
        if not searching:
            break
    # A chain that found only negligible modes would be stuck in one, so it takes the best known.
    return [
        [mode for mode in _heaviest(own) if mode.is_among(pooled)] or pooled[:1] for own in found
    ]


def _is_relabelling(target: Target, mode: Mode, other: Mode) -> bool:
    """Whether two modes differ only in the order of exchangeable components."""
    if target.symmetry is None or abs(mode.log_peak - other.log_peak) > 1e-2:
        return False
    rows = np.array([mode.centre, other.centre, np.linalg.norm(other.scale, axis=1)])
    sites = unflatten(target.program.latents, rows)
    # Mixing weights have one coordinate fewer than components, and do not simply permute.
    own = [sites[name] for name in target.symmetry.sites if name in sites]
    return all(
        np.all(np.abs(np.sort(first, axis=0) - np.sort(second, axis=0)) < 0.1 * sd.max(axis=0))
        for first, second, sd in own
        if len(first) == len(target.symmetry.kinds)
    )


def _heaviest(modes: list[Mode]) -> list[Mode]:
    """The distinct modes that matter. Failing any, the best point at which Newton stalled."""
    converged = sorted((m for m in modes if m.converged), key=lambda mode: -mode.log_mass)
    if not converged:
        return sorted(modes, key=lambda mode: -mode.log_peak)[:1]
    kept: list[Mode] = []
    for mode in converged:
        if mode.log_mass > converged[0].log_mass - NEGLIGIBLE and not mode.is_among(kept):
            kept.append(mode)
    return kept


def _optimise_all(starts: Starts, points: Array, hessian_cost: float) -> list[Mode | None]:
    find_mode = compile_target(starts.target).find_mode
    assert find_mode is not None
    affordable = GRADIENTS_PER_ROUND // (len(points) * starts.target.program.size)
    iterations = int(np.clip(affordable, FEWEST_ITERATIONS, ITERATIONS))
    per_call = int(np.clip(COST_PER_CALL // hessian_cost, 1, iterations))

    def send(state: NewtonState) -> NewtonState:
        return state if state.finished else find_mode(starts.target.operands, state, per_call)

    def collect(state: NewtonState) -> NewtonState:
        return NewtonState(*map(np.asarray, state))

    zero, no = np.float64(0), np.False_
    states = [NewtonState(z, np.diag(starts.near), zero, zero, no, no) for z in points]
    for _ in range(iterations // per_call):
        if hessian_cost < WORTH_A_THREAD:
            states = list(map(collect, list(map(send, states))))
        else:
            states = in_parallel(lambda state: collect(send(state)), states)
        if all(state.finished for state in states):
            break
    return [
        Mode(state.z, state.whitening, -float(state.energy), bool(state.distance < 0.01))
        if state.convex and np.isfinite(state.energy) and _invertible(state.whitening)
        else None
        for state in states
    ]


def _invertible(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and np.isfinite(np.linalg.slogdet(matrix)[1]))
