"""Hold our fits to Stan's reference posteriors: python -m benchmarks.posteriordb FOLDER

FOLDER has a CSV for each data set, and reference.json with each parameter's mean, sd and the Monte
Carlo error of both. Each difference is measured against the errors of both sides.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

import workbench as wb
from benchmarks.speed.stories import schools
from workbench.models import LinearRegression


def flat_prior_regression(X: Any, y: Any) -> None:
    w = numpyro.sample("w", dist.ImproperUniform(dist.constraints.real, (), (X.shape[1],)))
    noise_sd = numpyro.sample("noise_sd", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(X @ w, noise_sd), obs=y)


def diamonds(X: Any, y: Any) -> None:
    w = numpyro.sample("w", dist.Normal().expand([X.shape[1]]))
    intercept = numpyro.sample("intercept", dist.StudentT(3, 8, 10))
    noise_sd = numpyro.sample("noise_sd", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    numpyro.sample("y", dist.Normal(intercept + X @ w, noise_sd), obs=y)


def problems(folder: Path) -> Iterator[tuple[str, Any, dict[str, Any], dict[str, str]]]:
    """Yield each name, model and data, and our site for each of Stan's parameters."""

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"{name}.csv")

    sites = {"beta": "w", "b": "w", "Intercept": "intercept", "sigma": "noise_sd"}
    for name in ("sblri", "sblrc"):
        model = LinearRegression(10.0, dist.HalfNormal(10.0), intercept=False)
        yield name, model, {"X": read(name).drop(columns="y"), "y": read(name)["y"]}, sites
    score, school, iq = read("kidiq").to_numpy().T
    X = np.column_stack([np.ones(len(score)), school, iq, school * iq])
    yield "kidiq", flat_prior_regression, {"X": X, "y": score}, sites
    yield "kidiq", LinearRegression(1e6, dist.HalfCauchy(2.5), False), {"X": X, "y": score}, sites
    X = read("diamonds").drop(columns="y")
    yield "diamonds", diamonds, {"X": X - X.mean(), "y": read("diamonds")["y"]}, sites
    yield "eight_schools", schools, dict(read("eight_schools").astype(float)), {}


def errors(draws: dict[str, Any], reference: dict[str, Any], sites: dict[str, str]) -> list[float]:
    found = []
    for parameter, stan in reference.items():
        name, _, index = parameter.rstrip("]").partition("[")
        ours = draws[sites.get(name, name)]
        ours = ours[..., int(index) - 1] if index else ours
        for moment, value in (("mean", ours.mean()), ("sd", ours.std())):
            error = np.hypot(array_stats.mcse(ours, method=moment), stan[f"mcse_{moment}"])
            found.append(float((value - stan[moment]) / error))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    references = json.loads((folder / "reference.json").read_text())
    print("| Data | Model | Comparisons | Largest error / MCSE | Limit |\n|---|---|---|---|---|")
    agree = True
    for name, model, data, sites in problems(folder):
        z = np.abs(errors(wb.fit(model, data, draws=2500).draws, references[name], sites))
        limit = -special.ndtri(1e-3 / (2 * len(z)))
        agree &= bool(z.max() < limit)
        kind = "a NumPyro function" if hasattr(model, "__name__") else f"`{type(model).__name__}`"
        print(f"| `{name}` | {kind} | {len(z)} | {z.max():.1f} | {limit:.1f} |")
    sys.exit(not agree)


if __name__ == "__main__":
    main()
