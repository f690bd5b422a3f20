"""Simulation-based calibration, which checks the sampler on models that have no exact answer."""

import os
import threading
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.api import arguments
from workbench.checks.mistakes.causes import explaining_float_codes
from workbench.checks.mistakes.lint import lint
from workbench.checks.names import scalar_names
from workbench.checks.sbc.experiment import Experiment, Outcome, compile_experiment, run_simulations
from workbench.checks.sbc.ranks import LEVELS, THINNED, VIEWS, Band, viewed
from workbench.checks.sbc.simulate import find_observations, left_out
from workbench.contract import Contract, Story
from workbench.progress import advance, interrupt_on, shown_as, task
from workbench.results import Check, Data, Status, Values, Verdict
from workbench.sampling.target import make_target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_SIMULATIONS = 20
BATCH = 5  # simulations sent to a worker at once
MOST_UNRELIABLE = 0.1  # as a share of the fits
LOG_LIKELIHOOD = "log likelihood"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Verdict):
    """A Verdict on ranks.

    `ranks` has a row for each simulation and a column for each quantity: how many of 99 draws lay
    below the truth. `failures` says why each fit that has NaN there failed.
    """

    ranks: pd.DataFrame
    band: Band
    failures: Mapping[int, str] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        return {
            "pass": "The ranks of the true values are uniform.",
            "fail": "The ranks of the true values are not uniform, so the fits are wrong.",
        }.get(self.status, "Too many fits failed or were unreliable to judge.")

    def plot(self, view: str | None = None) -> "Figure":
        """Plot the worst quantities' ranks, by ArviZ, within the band that they were held to.

        `view` is "rank" or "coverage"; the default is the one that has the worst comparison.
        """
        from workbench.report.ranks import rank_curves

        checks = sorted(self.checks, key=_badness, reverse=True)
        view = view or checks[0].check
        if view not in VIEWS:
            raise ValueError(f"view must be one of {VIEWS}, got {view!r}.")
        if len(self.failures) == len(self.ranks):
            raise ValueError("Every fit failed, so there are no ranks to plot.")
        ranks = self.ranks.dropna()
        # Spreading each rank over its own hundredth takes the steps out of the curve.
        spread = np.random.default_rng(0).random(len(ranks))
        shares = {
            name: (viewed(ranks[name].to_numpy(), view) + spread) / (THINNED + 1)
            for name in (check.quantity for check in checks if check.check == view)
        }
        limits = np.array([self.band.lower, self.band.upper]) / self.band.simulations
        label = "rank of the truth" if view == "rank" else "central interval"
        return rank_curves(shares, LEVELS, limits, label)


@shown_as("calibrating")
def calibrate(
    model: Story,
    data: Any = None,
    *,
    simulations: int = 500,
    seed: int = 0,
    chains: int = 2,
    executor: Executor | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> Calibration:
    """Fit many data sets simulated from the prior, and check that the truth ranks uniformly.

    If θ ~ p(θ) and y ~ p(y | θ), then θ is a draw from p(θ | y), so its rank among that fit's
    draws is uniform. This is simulation-based calibration.

    Args:
        model: One of `workbench.models`, or any NumPyro function that can simulate.
        data: Its arguments. Observations give only shapes, and defaults that are scaled to them.
        simulations: How many data sets to fit; at least 20.
        seed: The same seed gives the same ranks, on any executor.
        chains: For each fit.
        executor: Where the fits run; by default, on this machine's cores.
        progress: Whether to show a bar. By default, when standard error is a terminal.
        reading: For a `Regression`, `wb.table`'s options for reading its file.

    Example:
        >>> wb.calibrate(*wb.models.LinearRegression.example(), simulations=20).status
        'pass'
    """
    simulations = arguments.whole_number("simulations", simulations, FEWEST_SIMULATIONS)
    seed = arguments.whole_number("seed", seed, 0)
    chains = arguments.whole_number("chains", chains, 1)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}."
        )
    if isinstance(executor, ProcessPoolExecutor) and _forks(executor):
        raise ValueError(
            "This executor forks its workers, and JAX hangs after a fork. Use "
            "ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))."
        )
    model, data = arguments.read(model, data, reading, observed=False)
    experiment = Experiment(*_resolve(model, data), seed, chains)
    with explaining_float_codes(experiment.model, experiment.data):
        compiled = compile_experiment(experiment)
    _lint(experiment, compiled.simulate(0)[1])
    for index in range(simulations):  # so that a bad simulation stops the run before any fit
        compiled.simulate(index)
    outcomes = _run(experiment, simulations, executor)
    return _judge(outcomes, [*scalar_names(compiled.shapes, {}), LOG_LIKELIHOOD])


def _forks(executor: Any) -> bool:
    return bool(executor._mp_context.get_start_method() == "fork")


def _resolve(model: Any, data: Data | None) -> tuple[Any, dict[str, Any], dict[str, str | None]]:
    """Return the resolved model, its arguments, and the sites that stand for data."""
    plain = callable(model) and isinstance(data or {}, Mapping) and not Contract(model).prepare
    filled = dict.fromkeys(left_out(model, data or {})) | dict(data or {}) if plain else data
    resolved, clean, _ = arguments.prepare(model, filled, observed=False)
    observed = find_observations(resolved, clean)
    unobserved = {name: None for name in observed.values() if name}
    arguments.prepare(model, unobserved | dict(data or {}), observed=False)  # is an input missing?
    if not observed:
        make_target(resolved, clean, shortcuts=False)  # which names any other fault
        raise ValueError(
            "The model observes nothing, so there is no data to simulate. Give a site obs=, and "
            "pass an example of that data."
        )
    return resolved, unobserved | clean, observed


def _lint(experiment: Experiment, observations: Values) -> None:
    """Make wb.fit's checks, with simulated observations in place of any that were left out."""
    model, data = experiment.model, dict(experiment.data)
    for site, name in experiment.observed.items():
        if name and data[name] is None:
            data[name] = observations[site]
    lint(model, data, make_target(model, data, shortcuts=False))


def _run(experiment: Experiment, simulations: int, executor: Executor | None) -> list[Outcome]:
    batches = [range(simulations)[start : start + BATCH] for start in range(0, simulations, BATCH)]
    outcomes: list[Outcome] = []
    lost: list[Exception] = []
    stop = threading.Event()
    own = partial(ThreadPoolExecutor, os.cpu_count(), initializer=interrupt_on, initargs=(stop,))
    with (
        nullcontext(executor) if executor else own() as pool,
        task(total=simulations, unit="fits"),
    ):
        futures = [pool.submit(run_simulations, experiment, batch) for batch in batches]
        try:
            for batch, future in zip(batches, futures, strict=True):
                try:
                    outcomes += future.result()
                except Exception as error:
                    lost.append(error)
                    outcomes += [Outcome.of_error(error)] * len(batch)
                advance(len(batch))
        finally:
            stop.set()
            for future in futures:
                future.cancel()
    if len(lost) == len(batches):  # the executor's fault, such as a model that it cannot pickle
        raise lost[0]
    return outcomes


def _judge(outcomes: list[Outcome], names: list[str]) -> Calibration:
    total = len(outcomes)
    ranks = np.array([np.full(len(names), np.nan) if o.failure else o.ranks for o in outcomes])
    band = Band.of(total, len(names))
    checks = band.compare(ranks, names)
    faults = [_describe(max(checks, key=_badness))] if not all(c.passed for c in checks) else []

    failures = {index: o.failure for index, o in enumerate(outcomes) if o.failure}
    doubts = [
        f"{count} of {total} fits failed. {failure}"
        for failure, count in Counter(failures.values()).most_common(3)
    ]
    slow, diverged = np.array([(o.ess < THINNED, o.diverged) for o in outcomes]).T
    notes: list[str] = []
    if unreliable := int(np.sum(slow | diverged)):
        (doubts if unreliable > MOST_UNRELIABLE * total else notes).append(
            f"{unreliable} of {total} fits diverged, or stayed below {THINNED} effective draws. "
            "Their ranks are counted with the rest."
        )
    status: Status = "fail" if faults else "inconclusive" if doubts else "pass"
    return Calibration(
        status,
        f"uniform ranks among {THINNED} thinned draws, in data sets simulated from the prior",
        tuple(checks),
        band.resolution(),
        {
            "simulations": total,
            "failed fits": len(failures),
            "fits with low ESS": int(slow.sum()),
            "fits with divergences": int(diverged.sum()),
        },
        (*faults, *doubts),
        tuple(notes),
        ranks=pd.DataFrame(ranks.astype(float), columns=names).rename_axis("simulation"),
        band=band,
        failures=failures,
    )


def _badness(check: Check) -> tuple[bool, float]:
    return not check.passed, abs(check.z)


def _describe(check: Check) -> str:
    place = (
        "below the posterior's {:.0%} point" if check.check == "rank" else "in the central {:.0%}"
    )
    return (
        f"The true {check.quantity} lay {place.format(check.exact)} in {check.sampled:.1%} of the "
        f"simulations: {abs(check.z):.1f} Monte Carlo errors from {check.exact:.0%}."
    )
