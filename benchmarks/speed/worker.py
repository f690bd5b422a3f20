"""One sampler, in its own process and environment. It reads a job a line and answers in JSON.

Each sampler runs 4 chains of 1,000 draws in float64 on all the cores, and is otherwise left at its
defaults. Compilation is timed apart from the run.
"""

import functools
import json
import logging
import os
import resource
import runpy
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.cases import CHAINS, DRAWS, HIDDEN, PROBES, Case, make_case, outside_case

# A run takes a seed. It returns a function that reads its draws, and the count of divergences.
type Run = Callable[[int], Callable[[], tuple[dict[str, Any], int]]]


def read_tree(idata: Any) -> tuple[dict[str, Any], int]:
    draws = {name: value.to_numpy() for name, value in idata["posterior"].data_vars.items()}
    return draws, int(idata["sample_stats"]["diverging"].sum())


def story(case: Case) -> Callable[..., None]:
    from benchmarks.speed import stories

    functions = runpy.run_path(str(case.outside)) if case.outside else vars(stories)
    return functions[case.family]


def ours(case: Case, *, plain: bool) -> Run:
    import workbench as wb
    from benchmarks.speed.built_in import built_in, in_common_form

    own = None if plain else built_in(case)
    model, data = own or (story(case), case.data)

    def read(fit: Any) -> Any:
        draws, divergences = read_tree(fit.idata)
        return in_common_form(case, draws) if own else draws, divergences

    return lambda seed: functools.partial(read, wb.fit(model, data, seed=seed))


def stock_numpyro(case: Case) -> Run:
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    import jax

    kernel = numpyro.infer.NUTS(story(case))
    sizes = {"num_warmup": 1000, "num_samples": DRAWS, "num_chains": CHAINS}
    mcmc = numpyro.infer.MCMC(kernel, **sizes, progress_bar=False)

    def run(seed: int) -> Any:
        mcmc.run(jax.random.key(seed), **case.data)
        draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
        return lambda: (draws, int(mcmc.get_extra_fields()["diverging"].sum()))

    return run


def nutpie_sampler(case: Case, *, adaptation: str) -> Run:
    import nutpie
    import pymc

    from benchmarks.speed import pymc_models, pymc_outside

    with pymc.Model() as model:
        getattr(pymc_outside if case.outside else pymc_models, case.family)(**case.data)
    sample = functools.partial(
        nutpie.sample,
        nutpie.compile_pymc_model(model),
        draws=DRAWS,
        chains=case.chains,
        adaptation=adaptation,
        save_warmup=False,
        progress_bar=False,
    )
    return lambda seed: functools.partial(read_tree, sample(seed=seed + 1))


def stan_sizes(case: Case) -> dict[str, int]:
    """The lengths by which a Stan program declares its data."""
    if case.outside:
        return {
            f"{name}_{axis}": length
            for name, value in case.data.items()
            for axis, length in zip(("rows", "columns"), np.shape(value), strict=False)
        }
    columns = np.shape(case.data.get("X"))[1:] or (1,)
    return {"N": len(case.data["y"]), "D": columns[0], "H": HIDDEN, "P": PROBES}


def cmdstan(case: Case) -> Run:
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    programs = Path(__file__).parent / ("stan/outside" if case.outside else "stan")
    source = programs / f"{case.family}.stan"
    copy = Path(os.environ["BENCHMARK_BUILD"]) / source.name
    if not copy.exists() or copy.read_bytes() != source.read_bytes():
        shutil.copy(source, copy)
    model = cmdstanpy.CmdStanModel(stan_file=copy)
    data, chains = case.data | stan_sizes(case), case.chains

    def run(seed: int) -> Any:
        fit = model.sample(data, chains=chains, iter_sampling=DRAWS, seed=seed, show_progress=False)
        pooled = fit.stan_variables()
        draws = {name: v.reshape(chains, DRAWS, *v.shape[1:]) for name, v in pooled.items()}
        return lambda: (draws, int(fit.divergences.sum()))

    return run


SAMPLERS: dict[str, Callable[[Case], Run]] = {
    "built-in": functools.partial(ours, plain=False),
    "function": functools.partial(ours, plain=True),
    "nutpie low-rank": functools.partial(nutpie_sampler, adaptation="low_rank"),
    "nutpie diagonal": functools.partial(nutpie_sampler, adaptation="diag"),
    "CmdStan": cmdstan,
    "NumPyro": stock_numpyro,
}


def usage() -> tuple[float, float]:
    """The CPU seconds and peak megabytes so far, with those of children that have ended."""
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(u.ru_utime + u.ru_stime for u in used), max(u.ru_maxrss for u in used) / 1024


def main() -> None:
    sampler, folder = sys.argv[1], Path(sys.argv[2])
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a sampler prints must not be taken for an answer
    for line in sys.stdin:
        job = json.loads(line)
        if "seed" not in job:
            case = (
                outside_case(job["model"], folder, job["sites"], job["chains"])
                if "model" in job
                else make_case(job["case"], job["rows"], folder, job["data_seed"])
            )
            run = SAMPLERS[sampler](case)
            print("{}", file=answers)
            continue
        began, cpu_before = time.perf_counter(), usage()[0]
        read = run(job["seed"])
        answer = {"wall": time.perf_counter() - began, "cpu": usage()[0] - cpu_before}
        draws, divergences = read()
        np.savez(job["out"], **{name: draws[name] for name in case.sites})
        answer |= {"divergences": divergences, "megabytes": usage()[1]}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
