"""Measure importance-weighted references and score identities.

    python -m benchmarks.references rates [--runs N] [--only TEXT]
    python -m benchmarks.references outside FOLDER [--fits FOLDER] [--only TEXT]
    python -m benchmarks.references neck FOLDER [--runs N]

FOLDER is that of benchmarks.outside. docs/checker-proof.md gives the methods.
"""

import argparse
import runpy
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import arviz_base
import jax
import numpy as np
from numpyro.infer import MCMC, NUTS

import workbench as wb
from benchmarks._problems import header, row
from benchmarks.outside import read_references, scalar_draws
from tests.posteriors import CASES, Case
from workbench.api.datatree import stored_name
from workbench.api.verify import Subject
from workbench.checks.draws.moment_tests import compare
from workbench.checks.draws.scores import check_scores
from workbench.checks.draws.verdict import ReferenceTests
from workbench.checks.reference.automatic import automatic_reference
from workbench.checks.reference.weighted.importance import weighted_reference
from workbench.exact.posterior import unstack
from workbench.results import Resolution, Values
from workbench.stories.sites import describe

RUNS_OF_A_REFERENCE = 20
RUNS_OF_A_SPOILING = 10

type Judge = Callable[[Values], tuple[bool, Resolution | None]]  # whether the draws fail


def correct_runs(case: Case, runs: int) -> Iterator[Values]:
    """4 chains of 1,000 draws each: exact ones, or else successive stretches of long fits."""
    rng = np.random.default_rng(0)
    for run in range(runs):
        if case.draw:
            yield case.draw(rng, (4, 1000))
            continue
        if (start := run % 50 * 1000) == 0:
            long = wb.fit(case.story, case.data, draws=50_000, seed=run, progress=False).draws
        yield {name: values[:, start : start + 1000] for name, values in long.items()}


def by_weights(case: Case, seed: int) -> Judge:
    """Every second reference is cut down to nearly the least effective size that is accepted."""
    density = case.density()
    with density.work.shown_as("Finding a reference"):
        exact = weighted_reference(density, None, seed)
    while seed % 2 and exact.weighted.effective_size > 1200:
        exact = exact.of_weighted(exact.method, exact.shapes, exact.weighted.halves()[0])
    tests = ReferenceTests(exact)

    def judge(draws: Values) -> tuple[bool, Resolution | None]:
        checks, resolution = compare(tests.statistics, tests.tally(draws))
        if all(check.passed for check in checks):
            return False, resolution
        return not exact.weighted.overlooks(draws) or by_scores(case, seed)(draws)[0], None

    return judge


def by_scores(case: Case, _: int) -> Judge:
    density = case.density(np.inf)

    def judge(draws: Values) -> tuple[bool, Resolution | None]:
        scores = check_scores(density, draws, {})
        return bool(scores.faults), scores.resolution

    return judge


def tally_errors(judge: Judge, draws: Values, run: int) -> Counter[str]:
    """Judge a correct run, and now and then the same run spoilt by its stated resolution."""
    failed, resolution = judge(draws)
    counts = Counter(runs=1, alarms=int(failed), silent=int(not failed and not resolution))
    if resolution and not failed and run % RUNS_OF_A_SPOILING == 0:
        rng = np.random.default_rng(run)
        name = rng.choice([name for name, values in draws.items() if values.min() < 0])
        index = (..., *rng.integers(draws[name].shape[2:]))
        own = draws[name][index]
        errors = {
            "mean": rng.choice([-1, 1]) * resolution.mean_in_sds * own.std(),
            "variance": (np.sqrt(1 + resolution.variance_percent / 100) - 1) * (own - own.mean()),
        }
        counts["spoilt"] += 1
        for kind, error in errors.items():
            wrong = draws[name].copy()
            wrong[index] += error
            counts[kind] += judge(draws | {name: wrong})[0]
    return counts


def rates(options: argparse.Namespace) -> None:
    header("Posterior", "Check", "Runs", "False alarms", "Set aside", "Means", "Variances")
    for name in (name for name in CASES if options.only in name):
        totals = {by_weights: Counter[str](), by_scores: Counter[str]()}
        judges: dict[Any, Judge] = {}
        for run, draws in enumerate(correct_runs(CASES[name], options.runs or 200)):
            for kind, total in totals.items():
                if run % RUNS_OF_A_REFERENCE == 0:
                    try:
                        judges[kind] = kind(CASES[name], run // RUNS_OF_A_REFERENCE)
                    except wb.NoReference as refusal:
                        print(name, refusal, file=sys.stderr)
                        judges[kind] = lambda _: (False, None)
                total.update(tally_errors(judges[kind], draws, run))
        for kind, total in totals.items():
            caught = (f"{total[error]} of {total['spoilt']}" for error in ("mean", "variance"))
            row(name, kind.__name__[3:], total["runs"], total["alarms"], total["silent"], *caught)


def outside(options: argparse.Namespace) -> None:
    header("Model", "Verdict", "Reference", "CPU s", "Worst tail, z", "One shifted", "All shifted")
    module, known = (
        runpy.run_path(str(options.folder / "outside.py")),
        read_references(options.folder),
    )
    for name in (name for name in module["POSTERIORS"] if options.only in name):
        model, data = module["load"](name)
        path = options.fits and options.fits / f"{name}.nc"
        fit = wb.load(path, model) if path and path.exists() else wb.fit(model, data)
        if path and not path.exists():
            fit.save(path)
        began = time.process_time()
        verdict, seconds = wb.verify(fit), time.process_time() - began
        exact = Subject(fit).reference
        exact = exact if isinstance(exact, wb.Posterior) else None
        worst = f"{worst_tail(exact, known[name]):.1f}" if exact and name in known else ""
        status = wb.verify(shifted(fit), exact).status
        caught = shifts_caught(fit, exact) if exact else ""
        row(
            name,
            f"`{verdict.status}`",
            verdict.reference,
            f"{seconds:.1f}",
            worst,
            f"`{status}`",
            caught,
        )


def worst_tail(exact: wb.Posterior, known: dict[str, Any]) -> float:
    """Our probability below each known quantile, against its level, in standard errors."""
    levels = np.array([0.05, 0.5, 0.95])
    errors = np.sqrt(levels * (1 - levels) * (1 / known["ess"] + exact.error**2))
    places, found = unstack(exact.shapes, np.arange(len(exact.flat_mean))), []
    for parameter, quantiles in known["quantiles"].items():
        thresholds = np.outer(quantiles, np.ones(len(exact.flat_mean)))
        found.append((exact.cdf(thresholds)[:, scalar_draws(places, parameter)] - levels) / errors)
    return float(np.abs(found).max())


def shifted(fit: wb.Fit) -> wb.Fit:
    """With one latent scalar, chosen at random, moved by 0.4 sd."""
    rng, idata = np.random.default_rng(0), fit.idata.copy(deep=True)
    values = idata["posterior"][stored_name(rng.choice(list(fit.latent_draws())))].data
    index = (..., *rng.integers(values.shape[2:]))
    values[index] += 0.4 * values[index].std()
    return replace(fit, idata=idata)


def shifts_caught(fit: wb.Fit, exact: wb.Posterior) -> str:
    """Move every scalar by 0.4 sd at once, and count those for which a check of their own fails."""
    tests, moved = ReferenceTests(exact), {n: v + 0.4 * v.std((0, 1)) for n, v in fit.draws.items()}
    checks, _ = compare(tests.statistics, tests.tally(moved))
    own = [check for check in checks if check.check in ("mean", "variance", "tail", "below median")]
    names = np.array([check.quantity.rstrip(" ↑↓").removesuffix(" (clipped)") for check in own])
    return f"{len(set(names[[not check.passed for check in own]])):,} of {len(set(names)):,}"


def neck(options: argparse.Namespace) -> None:
    """NumPyro's own NUTS on funnels. Its divergences are withheld, so that they cannot help."""
    header("Model", "Seed", "Divergences", "Share below the scale's 5% quantile", "Verdict")
    module, known = (
        runpy.run_path(str(options.folder / "outside.py")),
        read_references(options.folder),
    )
    for name, scale in (("eight_schools", "tau"), ("seeds", "sigma")):
        if options.only not in name:
            continue
        model, data = module["load"](name)
        exact = automatic_reference(model, data, list(describe(model, data)))
        settings = {"num_warmup": 1000, "num_samples": 1000, "progress_bar": False}
        mcmc = MCMC(NUTS(model), num_chains=4, chain_method="vectorized", **settings)
        for seed in range(options.runs or 9):
            with jax.enable_x64(True):
                mcmc.run(jax.random.key(seed), **data)
                draws = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
            share = np.mean(draws[scale] < known[name]["quantiles"][scale][0])
            verdict = wb.verify(arviz_base.from_dict({"posterior": draws}), exact)
            diverged = np.sum(mcmc.get_extra_fields()["diverging"])
            row(name, seed, diverged, f"{share:.1%}", f"`{verdict.status}`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    for command in (rates, outside, neck):
        own = commands.add_parser(command.__name__)
        if command is not rates:
            own.add_argument("folder", type=Path)
        own.add_argument("--fits", type=Path, help="keep the fits here, and use those kept before")
        own.add_argument("--runs", type=int)
        own.add_argument("--only", default="", help="run the problems whose name has this text")
        own.set_defaults(command=command)
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
