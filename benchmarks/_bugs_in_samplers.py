"""Bugs in a sampler: in a small HMC written to hold them, and in a model's help to our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from _bugs import DATA, REGRESSION, Bug, Trial, X, too_wide, y
from arviz_base import from_dict

import workbench as wb
from workbench.api.verify import reference_for
from workbench.results import Array

CHAINS, DRAWS, WARM_UP, LEAPFROGS = 4, 1000, 100, 2


def hmc(
    log_acceptance: Callable[[Array, Array], Array] = lambda potential, kinetic: (
        -potential - kinetic
    ),
    momentum_sd: float = 1.0,
    noise_chains: int = CHAINS,
    warm_up: int = WARM_UP,
    afterwards: Callable[[Array, np.random.Generator], Array] = lambda w, rng: w,
) -> Callable[[int], Trial]:
    """HMC on the regression, in coordinates where its posterior is a standard Gaussian."""

    def run(seed: int) -> Trial:
        rng, exact = np.random.default_rng(seed), REGRESSION.exact(X, y)
        factor = np.linalg.cholesky(exact.covariance)
        u = np.linalg.solve(factor, rng.uniform(-2, 2, (5, CHAINS)) - exact.flat_mean[:, None]).T
        visited = [u]
        for _ in range(warm_up + DRAWS - 1):
            step = rng.uniform(0.6, 1.0)
            momentum = np.resize(momentum_sd * rng.normal(size=(noise_chains, 5)), u.shape)
            new, final = u, momentum
            for _ in range(LEAPFROGS):
                half = final - step / 2 * new
                new = new + step * half
                final = half - step / 2 * new
            changes = np.sum(new**2 - u**2, 1) / 2, np.sum(final**2 - momentum**2, 1) / 2
            accepted = np.log(rng.random(CHAINS)) < log_acceptance(*changes)
            u = np.where(accepted[:, None], new, u)
            visited.append(u)
        w = exact.flat_mean + np.stack(visited[warm_up:], axis=1) @ factor.T
        return Trial(from_dict({"posterior": {"w": afterwards(w, rng)}}), exact)

    return run


@dataclass(frozen=True)
class Rate:
    """A Poisson rate. It has no exact form, so its reference is the automatic one."""

    def __call__(self, counts: Any) -> None:
        rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
        numpyro.sample("counts", dist.Poisson(rate), obs=counts)


class NoJacobian(Rate):
    def shortcut(self, counts: Any) -> Any:
        def on_the_log_scale(counts: Any) -> None:
            log = numpyro.sample("log", dist.ImproperUniform(dist.constraints.real, (), ()))
            rate = numpyro.deterministic("rate", jnp.exp(log))
            numpyro.factor("prior", dist.Gamma(2.0, 1.0).log_prob(rate))
            numpyro.sample("counts", dist.Poisson(rate), obs=counts)

        return on_the_log_scale, {"counts": counts}


class NoHastingsRatio(Rate):
    def propose(self, key: Any, index: Any, z: Any, counts: Any) -> Any:
        return {"rate": jnp.log(counts.mean()) + 0.3 * jax.random.normal(key)}, 0.0


class LaplaceUncorrected(Rate):
    def shortcut(self, counts: Any) -> Any:
        def stand_in(shape: Any, rate: Any) -> None:
            numpyro.sample("rate", dist.LogNormal(jnp.log(shape / rate), shape**-0.5))

        return stand_in, {"shape": 2.0 + counts.sum(), "rate": 1.0 + len(counts)}


@dataclass(frozen=True)
class SquareRoot:
    """Two modes, of which the negative one holds about a twentieth of the mass."""

    def __call__(self, squares: Any) -> None:
        root = numpyro.sample("root", dist.Normal(0.75, 1.0))
        numpyro.sample("squares", dist.Normal(root**2, 0.5), obs=squares)


class LostMode(SquareRoot):
    def starts(self, rng: np.random.Generator, squares: Any) -> Any:
        return [{"root": rng.uniform(1, 3)}]


@dataclass(frozen=True)
class Clock:
    """The time of an event, in seconds since 1970, from noisy readings."""

    def __call__(self, readings: Any) -> None:
        time = numpyro.sample("time", dist.Normal(1.7e9, 1e4))
        numpyro.sample("readings", dist.Normal(time, 30.0), obs=readings)


class SinglePrecision(Clock):
    def shortcut(self, readings: Any) -> Any:
        return Clock(), {"readings": readings.astype(np.float32)}


def engine(model: Any, data: dict[str, Any], **options: Any) -> Callable[[int], Trial]:
    def run(seed: int) -> Trial:
        fit = wb.fit(model, data, seed=seed)
        return Trial(fit, reference_for(fit), options)

    return run


COUNTS = {"counts": np.array([3, 1, 4, 2, 0, 3, 2, 5])}
SQUARES = {"squares": np.array([4.2, 3.7, 4.4, 3.9])}
READINGS = {"readings": 1.7e9 + np.array([12.0, 55.0, 31.0, -8.0, 47.0, 20.0])}
CONTROLS = {
    "None, in the small HMC": hmc(),
    "None, in a Poisson rate": engine(Rate(), COUNTS, resolution=0.05),
    "None, with two modes": engine(SquareRoot(), SQUARES),
    "None, with Unix times": engine(Clock(), READINGS),
    "None, at `resolution=0.01`": engine(too_wide(0.0), DATA, resolution=0.01),
}
SAMPLERS = {
    "No accept step": hmc(lambda potential, kinetic: np.zeros_like(potential)),
    "The accept step ignores the kinetic energy": hmc(lambda potential, kinetic: -potential),
    "The accept step halves the kinetic energy": hmc(lambda pot, kinetic: -pot - kinetic / 2),
    "Momentum drawn 10% too wide": hmc(momentum_sd=1.1),
    "Chains share their momentum": hmc(noise_chains=1),
    "Warm-up kept, from the starting point on": hmc(warm_up=0),
    "Each weight's draws shuffled apart": hmc(afterwards=lambda w, rng: rng.permuted(w, axis=1)),
    "A log transform with no Jacobian": engine(NoJacobian(), COUNTS),
    "A proposal with no Hastings ratio": engine(NoHastingsRatio(), COUNTS),
    "A Laplace stand-in left uncorrected": engine(LaplaceUncorrected(), COUNTS, resolution=0.05),
    "A lost mode, of 5% of the mass": engine(LostMode(), SQUARES),
    "Unix times read in single precision": engine(SinglePrecision(), READINGS),
    "Every variance 1% too large": engine(too_wide(0.01), DATA, resolution=0.01),
}
BUGS = [
    *(Bug("sampler", *entry, control=True) for entry in CONTROLS.items()),
    *(Bug("sampler", *entry) for entry in SAMPLERS.items()),
]
