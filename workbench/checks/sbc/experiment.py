"""One round of simulation-based calibration: draw a truth and its data, fit, and rank the truth."""

import functools
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers

from workbench.checks.draws.relabel import relabel_chains
from workbench.checks.sbc.ranks import THINNED, rank_among, smallest_ess
from workbench.checks.sbc.simulate import simulate_to_fit
from workbench.contract import Contract
from workbench.exact.posterior import stack
from workbench.results import Array, Values
from workbench.runtime import in_float64
from workbench.sampling.compiled import compile_target
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import Target, make_target
from workbench.stories.evaluate import keys_from, terms_at
from workbench.stories.pytrees import split
from workbench.stories.terms import is_imputed
from workbench.stories.tracing import stage, trace

FIRST_DRAWS = 300  # over all the chains; doubled until the ESS is enough
MOST_DOUBLINGS = 5
BLOCK = 320  # draws whose log likelihood one compiled call gives

_building = threading.Lock()  # so that threads share one compilation


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs. Copies of one experiment are equal, and so compile once."""

    model: Any = field(compare=False)
    data: dict[str, Any] = field(compare=False)
    observed: dict[str, str | None] = field(compare=False)  # site -> the argument that it takes
    seed: int
    chains: int
    identity: uuid.UUID = field(default_factory=uuid.uuid4)

    def stream(self, index: int, use: int) -> np.random.SeedSequence:
        """Each simulation has its own random numbers, wherever and whenever it runs."""
        return np.random.SeedSequence(self.seed, spawn_key=(index, use))


class Outcome(NamedTuple):
    ranks: Array | None = None
    ess: float = np.nan
    diverged: bool = False
    failure: str | None = None

    @classmethod
    def of_error(cls, error: Exception) -> "Outcome":
        return cls(failure=f"{type(error).__name__}: {error}")


def run_simulations(experiment: Experiment, indices: Sequence[int]) -> list[Outcome]:
    """The task that an executor runs."""
    compiled, outcomes = compile_experiment(experiment), []
    for index in indices:
        try:
            outcomes.append(compiled.run(index))
        except Exception as error:
            outcomes.append(Outcome.of_error(error))
    return outcomes


def compile_experiment(experiment: Experiment) -> "CompiledExperiment":
    with _building:
        return _latest_compiled(experiment)


class CompiledExperiment:
    """An experiment's compiled functions, which take each simulation's data as an argument."""

    @in_float64
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        model, data = experiment.model, experiment.data
        self._simulate = stage(simulate_to_fit, (model, data), keys_from(0, 1)[0])
        self._helped = Contract(model).helps_sampler
        if self._helped and not all(experiment.observed.values()):
            raise ValueError("A model that helps its sampler must observe its arguments unchanged.")

        if trace(simulate_to_fit, (model, data), keys_from(0, 1)[0])[2]:
            # The story takes JAX arrays, and may need them: a loop cannot index NumPy's.
            data = jax.tree.map(lambda v: jax.device_put(v) if np.ndim(v) else v, data)

        def conditioned(observations: Values) -> None:
            handlers.condition(model, observations)(**data)

        def log_likelihood(_: None, draws: Values, observations: Values) -> Any:
            def at(draw: Values) -> Any:
                terms = terms_at(conditioned, {"observations": observations}, draw)
                return sum(term.log_density().sum() for term in terms.values())

            return jax.lax.map(at, draws)

        truth, observations = self.simulate(0)
        self._symmetry = Contract(model).symmetry
        self._template = replace(
            make_target(conditioned, {"observations": observations}), symmetry=self._symmetry
        )
        sites = self._template.sites
        self._latent = [name for name, site in sites.items() if site.kind == "latent"]
        self._log_likelihood = stage(log_likelihood, None, self._block(truth), observations)
        shown = [n for n in (Contract(model).identified or sites) if not is_imputed(n, sites)]
        self.shapes = {name: sites[name].shape for name in shown if name in truth and name in sites}

    def simulate(self, index: int) -> tuple[Values, Values]:
        """Return one simulation's parameters, and its observations."""
        truth, inside = self._simulate(keys_from(self.experiment.stream(index, 0), 1)[0])
        if outside := [name for name in inside if not inside[name]]:
            raise ValueError(
                f"Simulation {index} drew NaN, infinity or a value outside the declared support "
                f"at site {', '.join(map(repr, outside))}. Check the distribution and its "
                "parameters; a very wide prior can overflow."
            )
        return truth, {name: truth.pop(name) for name in self.experiment.observed}

    @in_float64
    def run(self, index: int) -> Outcome:
        experiment = self.experiment
        truth, observations = self.simulate(index)
        sampler = Sampler(
            self._target(observations), experiment.stream(index, 1), experiment.chains
        )
        batches, count = [], -(-FIRST_DRAWS // experiment.chains)
        for _ in range(MOST_DOUBLINGS + 1):
            batches.append(sampler.draw(count))
            draws = jax.tree.map(lambda *v: np.concatenate(v, 1), *(b.values for b in batches))
            true, series = self._quantities(truth, draws, observations)
            ess, count = smallest_ess(series), series.shape[1]
            if ess >= THINNED:
                break
        ranks = rank_among(true, series, np.random.default_rng(experiment.stream(index, 2)))
        return Outcome(ranks, ess, any(batch.statistics["diverging"].any() for batch in batches))

    def _target(self, observations: Values) -> Target:
        experiment = self.experiment
        with _building:
            if self._helped:
                given = {str(experiment.observed[n]): value for n, value in observations.items()}
                target = make_target(experiment.model, experiment.data | given)
            else:
                # A new trace would cost more than the fit. The observations are the last operands.
                numbers = jax.device_put(split(observations)[0])
                operands = {
                    part: own[: -len(numbers)] + numbers
                    for part, own in self._template.operands.items()
                }
                target = replace(self._template, operands=operands)
            compile_target(target)
        return target

    def _quantities(
        self, truth: Values, draws: Values, observations: Values
    ) -> tuple[Array, Array]:
        """The ranked scalars, log likelihood last: of the truth, and as (chain, draw, scalar)."""
        chains = self.experiment.chains
        # The truth goes through the same steps as the draws, as one more of them.
        both = {
            name: np.concatenate([truth[name][None], value.reshape(-1, *value.shape[2:])])
            for name, value in draws.items()
        }
        for name, value in both.items():
            if name in self._latent and not np.isfinite(value).all():
                raise ValueError(f"The draws of {name} include NaN or infinity.")
        total = len(next(iter(both.values())))
        blocks = [self._block(both, start) for start in range(0, total, BLOCK)]
        likelihood = np.concatenate([self._log_likelihood(b, observations) for b in blocks])
        if self._symmetry:
            ordered = relabel_chains(self._symmetry, {name: v[None] for name, v in both.items()})
            both = {name: value[0] for name, value in ordered.items()}
        flat = np.column_stack([stack(self.shapes, both), likelihood[:total]])
        if np.isnan(flat).any():
            raise ValueError("A deterministic site or the log likelihood is NaN at some draws.")
        return flat[0], flat[1:].reshape(chains, -1, flat.shape[1])

    def _block(self, values: Values, start: int = 0) -> Values:
        """The latent sites of BLOCK draws, padded by repeating them."""
        sites = self._template.sites
        return {
            name: np.resize(
                values[name].reshape(-1, *sites[name].shape)[start : start + BLOCK],
                (BLOCK, *sites[name].shape),
            )
            for name in self._latent
        }


_latest_compiled = functools.lru_cache(1)(CompiledExperiment)
