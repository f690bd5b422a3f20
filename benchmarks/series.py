"""Time a Gaussian process on long series: python -m benchmarks.series [race | ROWS...]

`race` needs celerite2 and tinygp. All times are CPU seconds.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any

import jax
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS

import workbench as wb
from benchmarks.speed.process import print_row
from workbench.models import GaussianProcess, Matern32, Matern52
from workbench.results import Array, Values

RACED_ROWS = 10_000


def readings(rows: int) -> Values:
    """Two waves and noise, at a hundred random times to the unit."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, rows / 100, rows)
    return {"X": x, "y": np.sin(x) + np.sin(2.7 * x) / 2 + 0.3 * rng.normal(size=rows)}


def timed[T](call: Callable[..., T], *arguments: Any, **named: Any) -> tuple[T, float]:
    began = time.process_time()
    return jax.block_until_ready(call(*arguments, **named)), time.process_time() - began


def least_ess(draws: Values) -> float:
    return min(float(array_stats.ess(v, chain_axis=0, draw_axis=1)) for v in draws.values())


def fit_and_verify(rows: int) -> None:
    """Run it in a new process, for its peak memory and to include compiling."""
    fit, fitting = timed(wb.fit, GaussianProcess(Matern52()), readings(rows))
    verdict, verifying = timed(wb.verify, fit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    figures = rows, fitting, verifying, peak, least_ess(fit.draws)
    print_row(*(f"{each:,.0f}" for each in figures), verdict.status)


def celerite2(settings: Values, x: Array, y: Array) -> Any:
    """Its Matérn 3/2 is a close approximation."""
    library = import_module("celerite2.jax")
    term = library.terms.Matern32Term(sigma=settings["amplitude"], rho=settings["lengthscale"])
    process = library.GaussianProcess(term)
    process.compute(x, diag=settings["noise_sd"] ** 2, check_sorted=False)
    return process.log_likelihood(y)


def tinygp(settings: Values, x: Array, y: Array) -> Any:
    library = import_module("tinygp")
    kernel = library.kernels.quasisep.Matern32(settings["lengthscale"], settings["amplitude"])
    process = library.GaussianProcess(kernel, x, diag=settings["noise_sd"] ** 2, assume_sorted=True)
    return process.log_probability(y)


def race() -> None:
    """Against NumPyro on the library with the quicker gradient, under the same priors."""
    jax.config.update("jax_enable_x64", True)
    data, model = readings(RACED_ROWS), GaussianProcess(Matern32())
    cold = timed(wb.fit, model, data)[1]
    fit, warm = timed(wb.fit, model, data)
    order = np.argsort(data["X"])
    rows = data["X"][order], data["y"][order] - fit.model.mean
    centre, gradient_seconds = {site: v.mean() for site, v in fit.draws.items()}, {}
    for library in (celerite2, tinygp):
        gradient = jax.jit(jax.grad(library))
        gradient_seconds[library] = min(timed(gradient, centre, *rows)[1] for _ in range(10))
        print(f"A gradient by {library.__name__}: {1e3 * gradient_seconds[library]:.1f} ms")
    quicker = min(gradient_seconds, key=gradient_seconds.__getitem__)

    def story() -> None:
        settings = {site: numpyro.sample(site, fit.model.settings[site]) for site in centre}
        numpyro.factor("y", quicker(settings, *rows))

    # Its rate for a CPU second is the same with one chain as with four.
    peer = MCMC(NUTS(story, dense_mass=True), num_warmup=1000, num_samples=1000, progress_bar=False)

    def run_peer() -> Values:
        peer.run(jax.random.key(0))
        return dict(peer.get_samples(group_by_chain=True))

    theirs, seconds = timed(run_peer)
    print_row("Sampler", "Seconds", "Least ESS", "A second", *centre, heading=True)
    for name, draws, spent in (
        (f"NumPyro on {quicker.__name__}, with compiling", theirs, seconds),
        ("Ours, with compiling", fit.draws, cold),
        ("Ours", fit.draws, warm),
    ):
        ess, means = least_ess(draws), (f"{np.mean(draws[site]):.4f}" for site in centre)
        print_row(name, f"{spent:.1f}", f"{ess:,.0f}", f"{ess / spent:,.1f}", *means)


def main(arguments: list[str]) -> None:
    if arguments == ["race"]:
        race()
        return
    print_row("Rows", "Fit", "Verify", "Peak MB", "Least ESS", "Verdict", heading=True)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        list(pool.map(fit_and_verify, list(map(int, arguments)) or [10_000, 100_000]))


if __name__ == "__main__":
    main(sys.argv[1:])
