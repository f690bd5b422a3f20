"""A small table for each family, drawn by NumPy."""

import numpy as np
import pandas as pd
from scipy import special

OUTCOMES = {"binomial": "p(y, n)"}  # the left side of the formula, where it is not y
TRIALS = 10


def outcome(family: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mean, rows = np.exp(eta), len(eta)
    return {
        "normal": lambda: rng.normal(eta),
        "student-t": lambda: eta + rng.standard_t(4, rows),
        "lognormal": lambda: rng.lognormal(eta, 0.5),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "weibull": lambda: mean * rng.weibull(2, rows),
        "bernoulli": lambda: rng.binomial(1, special.expit(eta)),
        "binomial": lambda: rng.binomial(TRIALS, special.expit(eta)),
        "poisson": lambda: rng.poisson(mean),
        "negative-binomial": lambda: rng.negative_binomial(2, 2 / (2 + mean)),
        "ordinal": lambda: np.digitize(rng.logistic(eta), [-0.5, 0.5, 1.5]),
    }[family]()


def simulated_table(
    family: str, rows: int = 64, groups: int = 8, group_sd: float = 0.0, seed: int = 0
) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=rows), np.arange(rows) % groups
    eta = 0.5 + 0.5 * x + group_sd * rng.normal(size=groups)[g]
    return pd.DataFrame({"y": outcome(family, eta, rng), "x": x, "g": g, "n": TRIALS})
