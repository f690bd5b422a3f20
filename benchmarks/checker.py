"""Measure the checker: its false alarms, its power and its speed.

    python benchmarks/checker.py COMMAND [--runs N] [--only TEXT] [--workers N]

Each command prints a Markdown table, and exits 1 if it misses its target. docs/checker-proof.md
gives the methods.
"""

import argparse
import functools
import os
import sys
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from _bugs import DATA, REGRESSION, X, too_wide
from _problems import EXAMPLES, GOLDEN, across, header, one_reference, problem, row

import workbench as wb
from workbench.api.datatree import read_draws, stored_name
from workbench.api.verify import reference_for
from workbench.checks.draws.relabel import relabel_chains, relabel_reference
from workbench.checks.names import scalar_names
from workbench.contract import Contract
from workbench.exact.posterior import stack, unstack

LOOPED = 10  # simulations on which the loop over NumPyro's MCMC is timed


def solved(name: str) -> tuple[Any, dict[str, Any], wb.Posterior | None]:
    model, data = problem(name)
    try:
        return model, data, reference_for(wb.fit(model, data, draws=10, progress=False))
    except wb.NoReference:
        return model, data, None


def statuses(name: str, runs: int) -> Counter[str]:
    """Count the verdicts of default fits, and print the reason for each that does not pass."""
    (model, data, exact), counts = solved(name), Counter[str]()
    with one_reference():
        for seed in range(runs if exact else 0):
            verdict = wb.verify(wb.fit(model, data, seed=seed, progress=False), exact)
            counts[verdict.status] += 1
            if verdict.status != "pass":
                print(name, f"seed {seed}", verdict.status, verdict.reasons[0], file=sys.stderr)
    return counts


def sweep(names: list[str], runs: int, workers: int) -> Counter[str]:
    header("Problem", "Runs", "`fail`", "`inconclusive`")
    total = Counter[str]()
    for name, counts in across(functools.partial(statuses, runs=runs), names, workers):
        row(name, counts.total() or "no reference", counts["fail"], counts["inconclusive"])
        total += counts
    row("**All**", total.total(), total["fail"], total["inconclusive"])
    return total


def within_targets(total: Counter[str]) -> bool:
    allowed = max(1, 5 * total.total() / 2000)
    return total["fail"] <= allowed and total["inconclusive"] <= 0.02 * total.total()


def false_alarms(options: argparse.Namespace) -> bool:
    """Correct default fits of every example and golden case; --runs (2,000) is their total."""
    names = chosen([*EXAMPLES, *GOLDEN], options)
    # Rounded up, and counted over the problems that are sure to have a reference.
    sure = sum(name in GOLDEN or has_exact_form(name) for name in names)
    return within_targets(sweep(names, -(-(options.runs or 2000) // max(sure, 1)), options.workers))


def has_exact_form(name: str) -> bool:
    model, data = problem(name)
    try:
        return bool(Contract(model).exact and model.exact(**data))
    except wb.NoReference:
        return False


def golden(options: argparse.Namespace) -> bool:
    """--runs (20) seeds of each golden case."""
    return within_targets(sweep(chosen(list(GOLDEN), options), options.runs or 20, options.workers))


def caught(name: str, runs: int) -> Counter[str]:
    """Count the fits that fail once they are spoilt by exactly their stated resolution."""
    (model, data, exact), counts = solved(name), Counter[str]()
    if exact is None:
        return counts
    ordered, key = relabel_reference(exact) if exact.symmetry else (exact, None)
    with one_reference():
        for seed in range(runs):
            fit = wb.fit(model, data, seed=seed, progress=False)
            verdict = wb.verify(fit, exact)
            if verdict.status == "pass":  # only a pass states a resolution
                counts["runs"] += 1
                for kind in ("mean", "variance"):
                    wrong = spoilt(fit, verdict, ordered, key, kind, (-1) ** seed)
                    counts[kind] += wb.verify(wrong, exact).status == "fail"
    return counts


def spoilt(
    fit: wb.Fit, verdict: wb.Verdict, exact: wb.Posterior, key: Any, kind: str, sign: int
) -> wb.Fit:
    """Move the mean or the variance of the one scalar in which it is hardest to check."""
    draws, labels, _ = read_draws(fit.idata, list(fit.sites))
    draws = relabel_chains(exact.symmetry, draws, key) if key else draws
    names, sds = scalar_names(exact.shapes, labels), np.sqrt(np.diag(exact.covariance))
    noise = {
        names.index(check.quantity.removesuffix(" (clipped)")): check.mcse
        for check in verdict.checks
        if check.check == kind
    }
    column = max(noise, key=lambda c: noise[c] / sds[c] ** (1 if kind == "mean" else 2))
    flat = stack(exact.shapes, draws)
    if kind == "mean":
        flat[..., column] += sign * verdict.resolution.mean_in_sds * sds[column]
    else:
        share = verdict.resolution.variance_percent / 100
        stretch = np.sqrt(1 + (sign if share < 1 else 1) * share)
        flat[..., column] += (stretch - 1) * (flat[..., column] - exact.flat_mean[column])
    idata = fit.idata.copy(deep=True)
    for site, values in (draws | unstack(exact.shapes, flat)).items():
        idata["posterior"][stored_name(site)].data = values
    return replace(fit, idata=idata)


def power(options: argparse.Namespace) -> bool:
    """Errors of exactly the stated resolution, in --runs (40) fits of each example."""
    job = functools.partial(caught, runs=options.runs or 40)
    header("Problem", "Runs", "Errors in a mean caught", "Errors in a variance caught")
    total = Counter[str]()
    for name, counts in across(job, chosen(EXAMPLES, options), options.workers):
        if counts:
            row(name, counts["runs"], counts["mean"], counts["variance"])
            total += counts
    shares = [total[kind] / total["runs"] for kind in ("mean", "variance")]
    row("**All**", total["runs"], *(f"{share:.1%}" for share in shares))
    return min(shares) >= 0.9


def resolution(options: argparse.Namespace) -> bool:
    """The time to catch a small error in every variance of a regression, on --runs (3) seeds."""
    header("Error", "`resolution`", "Seed", "Verdict", "Seconds, fit included")
    met = True
    for asked, excess in ((0.01, 0.01), (0.01, 0.0), (0.004, 0.004), (0.004, 0.0)):
        for seed in range((options.runs or 3) if excess else 1):
            began = time.perf_counter()
            fit = wb.fit(too_wide(excess), DATA, seed=seed, progress=False)
            status, seconds = wb.verify(fit, resolution=asked).status, time.perf_counter() - began
            row(f"{excess:.1%}", asked, seed, f"`{status}`", f"{seconds:.1f}")
            met &= status == ("fail" if excess else "pass") and (excess != 0.01 or seconds < 20)
    return met


def calibrated(name: str, runs: int) -> tuple[object, ...]:
    began = time.perf_counter()
    verdict = wb.calibrate(*problem(name), simulations=runs, progress=False)
    for reason in verdict.reasons:
        print(f"{name}: {reason}", file=sys.stderr)
    return f"`{verdict.status}`", *verdict.diagnostics.values(), round(time.perf_counter() - began)


def calibration(options: argparse.Namespace) -> bool:
    """The speed of wb.calibrate, then --runs (200) simulations of every example."""
    met = bool(options.only) or calibration_speed()
    header("Model", "Verdict", "Simulations", "Failed", "Low ESS", "Diverged", "Seconds")
    job = functools.partial(calibrated, runs=options.runs or 200)
    for name, cells in across(job, chosen(EXAMPLES, options), options.workers):
        row(name, *cells)
        met &= cells[0] == "`pass`"
    return met


def calibration_speed() -> bool:
    """Time 1,000 simulations of the regression, compilation included, against a plain loop."""
    began = time.perf_counter()
    verdict = wb.calibrate(REGRESSION, {"X": X}, simulations=1000, progress=False)
    ours = time.perf_counter() - began
    header("1,000 simulations of a 5-parameter regression", "Seconds", "Times ours")
    row(f"`wb.calibrate`: `{verdict.status}`", f"{ours:.1f}", 1)
    loops = {
        "A loop over `MCMC`": loop_seconds(jit_model_args=False),
        "The same, with `jit_model_args=True`": loop_seconds(jit_model_args=True),
    }
    for name, seconds in loops.items():
        row(f"{name}, scaled up from {LOOPED}", f"{seconds:.0f}", f"{seconds / ours:.0f}")
    print()
    return verdict.status == "pass" and ours < min(30, loops["A loop over `MCMC`"] / 10)


def loop_seconds(*, jit_model_args: bool) -> float:
    """One MCMC object and one short chain a data set. The first, dearest fit counts only once."""
    import jax
    from numpyro.infer import MCMC, NUTS

    simulated = [wb.simulate(REGRESSION, {"X": X}, seed=seed)["y"] for seed in range(LOOPED)]
    settings = {"num_warmup": 200, "num_samples": 300, "progress_bar": False}
    mcmc, times = MCMC(NUTS(REGRESSION), jit_model_args=jit_model_args, **settings), []
    with jax.enable_x64(True):
        for seed, y in enumerate(simulated):
            began = time.perf_counter()
            mcmc.run(jax.random.key(seed), X, y)
            jax.block_until_ready(mcmc.get_samples())
            times.append(time.perf_counter() - began)
    return times[0] + 999 * float(np.median(times[1:]))


def chosen(names: list[str], options: argparse.Namespace) -> list[str]:
    return [name for name in names if not options.only or any(t in name for t in options.only)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    for command in (false_alarms, golden, power, resolution, calibration):
        own = commands.add_parser(command.__name__.replace("_", "-"), help=command.__doc__)
        own.add_argument("--runs", type=int)
        own.add_argument("--only", nargs="+", help="run the problems whose name has such a text")
        own.add_argument("--workers", type=int, default=os.cpu_count())
        own.set_defaults(command=command)
    options = parser.parse_args()
    return int(not options.command(options))


if __name__ == "__main__":
    sys.exit(main())
