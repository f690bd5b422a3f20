"""One tool on one job, in a fresh process. It saves each run's draws and CPU seconds."""

import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

WARM_RUNS = 3

type Sample = Callable[[int], list[Any]]  # a seed -> the weights, and then the other parameters


def ours(job: dict[str, Any]) -> Sample:
    import numpyro.distributions as dist

    import workbench as wb

    priors = {
        n: getattr(dist, kind)(*map(np.array, own)) for n, (kind, own) in job["priors"].items()
    }
    problem = [wb.models.Regression(job["formula"], job["family"], priors), job["path"]]

    def sample(seed: int) -> list[Any]:
        fit = wb.fit(*problem, seed=seed)
        problem[:] = fit.model, fit.data  # as for Bambi, only the first run reads the file
        return [fit.draws[n] for n in sorted(fit.model.identified, key=lambda n: n != "w")]

    return sample


def bambi(job: dict[str, Any]) -> Sample:
    """Its model is compiled once and given to nutpie, which is quicker than Model.fit."""
    import bambi as bmb
    import nutpie
    import pandas as pd

    frame = pd.read_csv(job["path"])
    formula = job["formula"].replace("||", "|").replace("log(", "np.log(")
    families = {"normal": "gaussian", "negative-binomial": "negativebinomial"}
    family = (families | {"ordinal": "cumulative"}).get(job["family"], job["family"])
    if "died" in frame:
        frame["died"] = np.where(frame["died"].astype(bool), "none", "right")
    if "rating" in frame:
        frame["rating"] = pd.Categorical(frame["rating"], ordered=True)
    priors = _bambi_priors(job["priors"], formula)
    model = bmb.Model(formula, frame, family=family, priors=priors, auto_scale=False)
    model.build()
    own = model.backend.model
    names = [variable.name for variable in (*own.free_RVs, *own.deterministics)]
    kept = [name for name in names if name not in ("mu", "p") and "_offset" not in name]
    first = next((name for name in priors if name in formula), "Intercept")
    compiled = nutpie.compile_pymc_model(own, var_names=kept)

    def sample(seed: int) -> list[Any]:
        posterior = nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False).posterior
        return [posterior[name].values for name in sorted(kept, key=lambda name: name != first)]

    return sample


def _bambi_priors(ours: dict[str, Any], formula: str) -> dict[str, Any]:
    from bambi import Prior
    from pymc.distributions.transforms import ordered

    names = {"centred_intercept": "Intercept", "noise_sd": "sigma"}
    names |= {"shape": "alpha", "concentration": "alpha"}
    found: dict[str, Any] = {}
    for name, (kind, arguments) in ours.items():
        given = dict(zip(("mu", "sigma")[-len(arguments) :], arguments, strict=True))
        if name == "cutpoints":
            apart = np.linspace(-0.05, 0.05, 4)  # it starts at the means, which must be in order
            found["threshold"] = Prior(kind, mu=apart, sigma=given["sigma"], transform=ordered)
        elif name in names:
            found[names[name]] = Prior(kind, **given)
        elif name.endswith("_sd"):
            for term, sd in zip(("1", "Days"), given["sigma"], strict=False):
                scale = Prior(kind, sigma=sd)
                found[f"{term}|{name.removesuffix('_sd')}"] = Prior("Normal", mu=0, sigma=scale)
        else:
            term = re.sub("=.*", "", name).replace("log(", "np.log(")
            term = f"C({term})" if f"C({term})" in formula else term
            sds = [
                own[1][1]
                for other, own in ours.items()
                if other.split("=")[0] == name.split("=")[0]
            ]
            found[term] = Prior(kind, mu=0, sigma=np.squeeze(sds))
    return found


def main(tool: str, job: str, folder: str) -> None:
    sample, began = {"ours": ours, "bambi": bambi}[tool](json.loads(job)), 0.0
    for seed in range(1 + WARM_RUNS):
        parts = sample(seed)
        seconds = sum(os.times()[:4]) - began
        draws = np.concatenate([own.reshape(*own.shape[:2], -1) for own in parts], axis=-1)
        np.savez(f"{folder}/{seed}.npz", draws=draws, seconds=seconds)
        began = sum(os.times()[:4])


if __name__ == "__main__":
    main(*sys.argv[1:])
