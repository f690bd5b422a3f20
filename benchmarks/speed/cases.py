"""The problems, in NumPy alone, so that every sampler's environment can build the same data."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Rows at the small size. The large size has ten times as many.
ROWS = {
    "linear": 100,
    "kidiq": 434,
    "diamonds": 500,
    "rbf": 100,
    "wells": 302,
    "gaussians": 100,
    "exponentials": 100,
    "gp": 20,
    "schools": 8,
    "sign": 20,
    "mixture-prior": 10,
    "network": 30,
}
PRIOR_SD = {"linear": 10.0, "kidiq": 100.0, "diamonds": 1.0, "rbf": 1.0}
CENTRES, ALPHA = np.linspace(-3, 3, 10), 0.9
HIDDEN, PROBES = 4, 5
CHAINS, DRAWS = 4, 1000


class Case(NamedTuple):
    family: str  # the model's name in each sampler's language
    data: dict[str, Any]
    sites: tuple[str, ...]  # whose smallest ESS counts
    raw_inputs: Any = None  # where `data` holds features that our model computes itself
    outside: Path | None = None  # the file with its NumPyro function, where others wrote that
    chains: int = CHAINS  # for a peer


def outside_case(name: str, folder: Path, sites: list[str], chains: int) -> Case:
    """Read the data alone, since the folder's own loader imports JAX."""
    with np.load(folder / f"{name}.npz") as arrays:
        data = {key: array if array.ndim else array.item() for key, array in arrays.items()}
    return Case(name, data, tuple(sites), outside=folder / "outside.py", chains=chains)


def make_case(name: str, rows: int, folder: Path, data_seed: int = 0) -> Case:
    """Build a case. Real data is resampled if more rows are asked for than it has."""
    rng = np.random.default_rng([rows, data_seed])

    def read(file: str) -> Any:
        table = np.loadtxt(folder / f"{file}.csv", delimiter=",", skiprows=1, ndmin=2)
        return table[rng.choice(len(table), rows, replace=rows > len(table))]

    def regression(X: Any, y: Any, raw_inputs: Any = None) -> Case:
        data = {"X": X, "y": y, "prior_sd": PRIOR_SD[name]}
        return Case("regression", data, ("w", "intercept", "noise_sd"), raw_inputs)

    x = rng.uniform(-3, 3, (rows, 1))
    curve = np.sin(1.5 * x[:, 0]) + 0.3 * rng.normal(size=rows)
    match name:
        case "linear":
            X = rng.normal(size=(rows, 5))
            return regression(X, 1 + X @ rng.normal(size=5) + rng.normal(size=rows))
        case "kidiq":
            score, school, iq = read("kidiq").T
            return regression(np.column_stack([school, iq, school * iq]), score)
        case "diamonds":
            table = read("diamonds")
            return regression(table[:, :-1] - table[:, :-1].mean(axis=0), table[:, -1])
        case "rbf":
            return regression(np.exp(-((x - CENTRES) ** 2) / ALPHA), curve, x)
        case "wells":
            table = read("wells")
            return Case(
                "logistic", {"X": table[:, 1:], "y": table[:, 0].astype(int)}, ("w", "intercept")
            )
        case "gaussians":
            return Case(name, {"y": read("low_dim_gauss_mix")[:, 0]}, ("mean", "sd", "weights"))
        case "exponentials":
            return Case(
                name, {"y": rng.exponential(rng.choice([0.3, 5], rows, p=[0.7, 0.3]))}, ("rate",)
            )
        case "gp":
            return Case(name, {"X": x, "y": curve}, ("amplitude", "lengthscale", "noise_sd"))
        case "schools":
            y, sigma = read("eight_schools").T
            y = y if rows == 8 else rng.normal(rng.normal(5, 4, rows), sigma)
            return Case(name, {"y": y, "sigma": sigma}, ("mu", "tau", "theta"))
        case "sign":
            X = rng.normal(size=(rows, 3))
            return Case(
                name,
                {"X": X, "y": ((X.sum(axis=1) > 0) ^ (rng.random(rows) < 0.1)).astype(int)},
                ("w",),
            )
        case "mixture-prior":
            X = rng.normal(size=(rows, 3)) / np.sqrt(rows)
            return Case("mixture_prior", {"X": X, "y": rng.normal(size=rows)}, ("w",))
        case "network":
            return Case(name, {"X": x, "y": curve}, ("outputs", "noise_sd"))
    raise ValueError(f"There is no case {name!r}.")
