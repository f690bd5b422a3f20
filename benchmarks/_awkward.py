"""Awkward but ordinary data sets, for benchmarks/priors.py. Each family of them takes a seed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from workbench import models
from workbench.analyses.runner.study import table_path


class Case(NamedTuple):
    name: str
    model: Any
    X: Any
    y: Any = None
    centred: Any = None  # the same inputs, centred before they were squared or multiplied

    @property
    def data(self) -> dict[str, Any]:
        return {"X": self.X} if self.y is None else {"X": self.X, "y": self.y}


def powers(x: Any, degree: int) -> Any:
    return np.vander(x, degree + 1, increasing=True)[:, 1:]


def with_product(x: Any, z: Any) -> Any:
    return np.column_stack([x, z, x * z])


def hotel(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    """Dates of arriving and leaving, and the nights between them."""
    arrival, nights = rng.uniform(0, 1000, rows).round(), rng.integers(1, 15, rows)
    return np.column_stack([arrival, arrival + nights]), nights


def penguins() -> pd.DataFrame:
    return pd.read_csv(table_path("penguins")).dropna()


def regressions(seed: int) -> Iterator[Case]:
    rng, linear = np.random.default_rng([seed, 0]), models.LinearRegression()
    noise, Z = rng.normal(size=(100, 2)), rng.normal(size=(100, 3))
    e, (dates, nights) = noise[:, 0], hotel(rng, 100)
    year, group = rng.integers(1990, 2021, 100).astype(float), rng.integers(2, size=100)
    t, skewed, bills = year - 2005, rng.lognormal(0, 2, (100, 2)), 100 * nights + 50 * e
    second = 1.7e9 + 86400 * 30 * t
    shaped = {
        "hotel bills": (dates, bills, None),
        "year²": (powers(year, 2), 0.05 * t**2 + e, powers(t, 2)),
        "year³": (powers(year, 3), 0.004 * t**3 - 0.5 * t + e, powers(t, 3)),
        "year × group": (with_product(year, group), 0.23 * t * group + e, with_product(t, group)),
    }
    for name, (X, y, centred) in shaped.items():
        yield Case(name, linear, X, y, centred)
        yield Case(name, models.MultiOutputRegression(), X, np.column_stack([y, noise[:, 1] - y]))
        yield Case(name, models.MixturePriorRegression(), X, y)
    yield Case("timestamp²", linear, powers(second, 2), 0.05 * t**2 + e, powers(t, 2))
    yield Case("lognormal inputs", linear, skewed, skewed @ [1.0, -2.0] + e)
    yield Case("correlation 0.9999", linear, Z[:, :1] + 0.01 * Z, Z @ [1.0, -1.0, 0.0] + 0.1 * e)
    yield Case("a rare category", linear, np.c_[Z[:, 0], np.arange(100) < 2], Z[:, 0] + e)
    yield Case("almost no noise", linear, Z, Z.sum(axis=1) + 1e-5 * e)
    yield Case("only noise", linear, Z, e)
    yield Case("10 rows of noise", linear, Z[:10, :2], e[:10])
    yield Case("5 rows", linear, Z[:5, :2], e[:5])
    yield Case("a column and its double", linear, Z[:, :1] * [1, 2], Z[:, 0] + e)
    yield Case("no intercept", models.LinearRegression(intercept=False), dates, bills)
    yield Case("diabetes", linear, *datasets.load_diabetes(return_X_y=True, scaled=False))
    yield Case(
        "diabetes", models.MixturePriorRegression(), *datasets.load_diabetes(return_X_y=True)
    )
    yield Case("20 rows, 30 inputs", linear, rng.normal(size=(20, 30)), e[:20])

    halves, sign = models.MixtureOfExperts([0.5, 0.5]), 2 * group - 1
    yield Case("two hotel tariffs", halves, dates, bills + 100 * nights * group)
    yield Case("two curves in year²", halves, powers(year, 2), 0.05 * t**2 * sign + e)
    x = rng.lognormal(0, 1.5, (100, 1))
    yield Case("steep, then flat", models.MixtureOfExperts(), x, np.minimum(x[:, 0], 1) + 0.05 * e)
    yield Case("crossing lines", models.MixtureOfExperts(), Z[:, :1], 2 * Z[:, 0] * sign + 0.3 * e)


def classifiers(seed: int) -> Iterator[Case]:
    rng, logistic = np.random.default_rng([seed, 1]), models.LogisticRegression()
    noise, Z = rng.logistic(size=500), rng.normal(size=(500, 3))
    year, group = rng.integers(1990, 2021, 500).astype(float), rng.integers(2, size=500)
    t, (dates, nights) = year - 2005, hotel(rng, 500)
    skewed, wild = np.exp(2 * Z[:, :1]), np.exp(3.5 * Z[:, :1])
    logits = {
        "lognormal(0, 2) input": (skewed, skewed[:, 0] - 2, None),
        "lognormal(0, 3.5) input": (wild, wild[:, 0] - 2, None),
        "year²": (powers(year, 2), 2 - (t / 6) ** 2, powers(t, 2)),
        "year³": (powers(year, 3), 0.003 * t**3 - 0.4 * t, powers(t, 3)),
        "year × group": (with_product(year, group), 0.2 * t * group, with_product(t, group)),
        "long stays": (dates, nights - 7.0, None),
        "steep": (Z[:, :2], 12 * Z[:, 0], None),
        "rare events": (Z[:, :2], Z[:, 0] - 4.5, None),
        "only noise": (Z[:, :2], 0.0, None),
    }
    for name, (X, logit, centred) in logits.items():
        yield Case(name, logistic, X, noise < logit, centred)
    yield Case("30 rows", logistic, Z[:30, :2], noise[:30] < Z[:30, :2] @ [1.5, -1.0])
    yield Case("separable", logistic, Z[:, :2], Z[:, 0] > 0)
    yield Case("separable in year²", logistic, powers(year, 2), abs(t) < 6.5, powers(t, 2))
    rare = np.arange(500) < 5
    yield Case(
        "a category with one label",
        logistic,
        np.c_[skewed, rare],
        (noise < skewed[:, 0] - 2) & ~rare,
    )
    flipped = rng.random(500) < 0.05
    for name in ("lognormal(0, 2) input", "year²"):
        X, logit, centred = logits[name]
        flips = models.LogisticRegression(epsilon=0.05)
        yield Case(f"{name}, 5% flipped", flips, X, (noise < logit) ^ flipped, centred)

    gumbel, x = rng.gumbel(size=(500, 3)), skewed[:, 0]
    era = np.argmax(np.c_[0 * t, 2 - (t / 6) ** 2, t / 5] + gumbel, axis=1)
    yield Case("3 classes in year²", logistic, powers(year, 2), era, powers(t, 2))
    band = np.argmax(np.c_[0 * x, 2 * x - 2, 3 * x - 7] + gumbel, axis=1)
    yield Case("3 classes, lognormal input", logistic, skewed, band)
    birds = penguins()
    sizes = birds[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]]
    yield Case("penguins' sex", logistic, sizes.to_numpy(), birds["sex"].to_numpy())
    yield Case("penguins' species", logistic, sizes.to_numpy()[:, ::2], birds["species"].to_numpy())
    yield Case("iris", logistic, *datasets.load_iris(return_X_y=True))
    inside = (abs(t) < 6.5) ^ flipped
    yield Case("year²", models.SignClassifier(), powers(year, 2)[:100], inside[:100])


def mixtures(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng([seed, 2])

    def normals(*parts: tuple[int, float, float]) -> Any:
        return np.concatenate([rng.normal(mean, sd, rows) for rows, mean, sd in parts])

    def drawn(family: Any, *parts: tuple[int, float]) -> Any:
        return np.concatenate([family(mean, rows) for rows, mean in parts]).astype(float)

    gaussians = {
        "narrow beside wide": normals((50, 0, 0.05), (150, 100, 20)),
        "narrow within wide": normals((50, 5, 0.05), (150, 0, 20)),
        "narrow and rare": normals((10, 0, 0.01), (190, 100, 20)),
        "wide and rare": normals((190, 0, 1), (10, 300, 100)),
        "far apart": normals((100, 0, 1), (100, 1e4, 1)),
        "overlapping": normals((100, 0, 1), (100, 3, 1)),
        "rounded": normals((100, 0, 1), (100, 6, 2)).round(),
        "many exact zeros": normals((50, 0, 0), (150, 100, 20)),
        "a dozen rows": normals((5, 0, 0.05), (7, 100, 20)),
        "penguins' flippers": penguins()["flipper_length_mm"].to_numpy(),
    }
    for name, X in gaussians.items():
        yield Case(name, models.GaussianMixture(2), X)
    three = normals((40, 0, 0.02), (80, 10, 1), (80, 200, 30))
    yield Case("three widths", models.GaussianMixture(3), three)
    yield Case("one component", models.GaussianMixture(1), normals((30, 5, 2)))
    waits = {
        "fast and rare": drawn(rng.exponential, (25, 0.1), (475, 1000)),
        "slow and rare": drawn(rng.exponential, (485, 1), (15, 1000)),
        "tenfold apart": drawn(rng.exponential, (250, 1), (250, 10)),
        "rounded up": np.ceil(drawn(rng.exponential, (250, 5), (250, 100))),
        "a dozen rows": drawn(rng.exponential, (6, 0.1), (6, 100)),
    }
    for name, X in waits.items():
        yield Case(name, models.ExponentialMixture(2), X)
    counts = {
        "nearly always 0, or 1,000": drawn(rng.poisson, (100, 0.05), (100, 1000)),
        "large and rare": drawn(rng.poisson, (194, 2), (6, 60)),
    }
    for name, X in counts.items():
        yield Case(name, models.PoissonMixture(2), X)
    chances = np.where(np.arange(300)[:, None] < 20, 0.85, np.full(8, 0.1))
    yield Case("a rare class", models.BernoulliMixture(2), 1.0 * (rng.random((300, 8)) < chances))


def curves(seed: int) -> Iterator[tuple[str, Any, Any]]:
    """Regressions whose first 150 rows are for training."""
    rng = np.random.default_rng([seed, 3])
    e, Z, (dates, nights) = rng.normal(size=650), rng.normal(size=(650, 10)), hotel(rng, 650)
    year, x = rng.uniform(1990, 2020, 650), rng.uniform(-3, 3, (650, 1))
    yield "hotel bills", dates, 100 * nights + 50 * e
    yield "year²", powers(year, 2), 0.05 * (year - 2005) ** 2 + e
    yield "linear in 10 inputs", Z, Z @ rng.normal(size=10) + e
    yield "Friedman 1", *datasets.make_friedman1(650, noise=1.0, random_state=seed)
    X, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes", X[order := rng.permutation(len(y))], y[order]
    yield "a sine", x, np.sin(2 * x[:, 0]) + 0.2 * e
    yield "a fast sine", x, np.sin(8 * x[:, 0]) + 0.2 * e
    yield "log of a lognormal input", np.exp(1.5 * Z[:, :1]), 1.5 * Z[:, 0] + 0.3 * e
    yield "a surface", Z[:, :2], np.sin(2 * Z[:, 0]) * Z[:, 1] + 0.2 * e
