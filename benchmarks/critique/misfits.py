"""Planted misfits: a table, a model that does not suit it, and the one that the advice leads to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import signal, special

import workbench as wb
from benchmarks.critique.false_alarms import inflated
from workbench.models import LinearRegression, LogisticRegression, RBFRegression, Regression

ROWS = 250
WILD_ROW = 117


class Misfit(NamedTuple):
    """`words` must all be in the first finding. They name the cause, and the advice that is taken.

    A model is a formula's `Regression`, or a function from the table to a model and its data.
    """

    outcome: Callable[[pd.DataFrame, np.random.Generator], Any]
    wrong: Any
    words: tuple[str, ...]
    right: Any
    others: tuple[str, ...] = ()  # columns that the wrong model leaves out

    def table(self, seed: Any, rows: int = ROWS) -> pd.DataFrame:
        rng, row = np.random.default_rng(seed), np.arange(rows)
        frame = pd.DataFrame({"x": rng.uniform(-2, 2, rows), "z": rng.normal(size=rows)})
        frame["site"] = rng.permutation([f"site {at % 10}" for at in row])
        frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(row), "D")
        frame["t"] = row / rows
        return frame.assign(y=self.outcome(frame, rng))


def fitted(model: Any, frame: pd.DataFrame, **options: Any) -> wb.Fit:
    problem = (model, frame) if isinstance(model, Regression) else model(frame)
    return wb.fit(*problem, **options)


def of_x(model: Any) -> Callable[[pd.DataFrame], Any]:
    return lambda frame: (model, wb.table(frame, y="y", x="x"))


def own(function: Any) -> Callable[[pd.DataFrame], Any]:
    return lambda frame: (function, {name: frame[name].to_numpy() for name in "xy"})


def with_lags(order: str, terms: str) -> Callable[[pd.DataFrame], Any]:
    def problem(frame: pd.DataFrame) -> Any:
        frame = frame.sort_values(order)
        lagged = frame.assign(last_y=frame["y"].shift(), last_x=frame["x"].shift())[1:]
        return Regression(f"y ~ {terms} + last_y + last_x"), lagged

    return problem


def wandering(rng: np.random.Generator, rows: int, correlation: float) -> np.ndarray:
    return np.asarray(signal.lfilter([1], [1, -correlation], rng.normal(size=rows + 200))[200:])


def by_site(frame: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    effects = rng.normal(size=10)
    return (effects / effects.std())[pd.factorize(frame["site"])[0]]


def fanning(x: Any, y: Any = None) -> None:
    w, v = (numpyro.sample(name, dist.Normal(0, 3).expand([2])) for name in "wv")
    numpyro.sample("y", dist.Normal(w[0] + w[1] * x, jnp.exp(v[0] + v[1] * x)), obs=y)


LINE = Regression("y ~ x + z")
COUNTS = Regression("y ~ x", "poisson")
MISFITS = {
    "a line through a parabola": Misfit(
        lambda f, rng: rng.normal(f.x**2 + f.z),
        LINE,
        ("curve along x", "s(x)"),
        Regression("y ~ s(x) + z"),
    ),
    "the same, in rows sorted by it": Misfit(
        lambda f, rng: rng.normal(16 * (f.t - 0.5) ** 2 + f.z, 0.3),
        Regression("y ~ t + z"),
        ("curve along t", "s(t)"),
        Regression("y ~ s(t) + z"),
    ),
    "autocorrelation of 0.95": Misfit(
        lambda f, rng: f.x + 5 * f.t + wandering(rng, len(f), 0.95),
        Regression("y ~ x + t"),
        ("autocorrelation", "along the rows", "previous row"),
        with_lags("t", "x + t"),
    ),
    "autocorrelation of 0.6, by date": Misfit(
        lambda f, rng: f.x + wandering(rng, len(f), 0.6)[f.day.rank().astype(int) - 1],
        Regression("y ~ x + day"),
        ("autocorrelation", "along day", "previous row"),
        with_lags("day", "x + day"),
    ),
    "too few RBF centres": Misfit(  # the error is about four times the noise
        lambda f, rng: rng.normal(np.sin(2 * f.x) + 0.6 * np.sin(7 * f.x), 0.1),
        of_x(RBFRegression(centres=5)),
        ("curve along x", "defaults"),
        of_x(RBFRegression()),
    ),
    "the same, in rows sorted by x": Misfit(
        lambda f, rng: rng.normal(np.sin(2 * f.x) + 0.6 * np.sin(7 * f.x), 0.1),
        lambda frame: of_x(RBFRegression(centres=5))(frame.sort_values("x")),
        ("curve along x", "defaults"),
        lambda frame: of_x(RBFRegression())(frame.sort_values("x")),
    ),
    "prior_sd=1 for a slope of 41": Misfit(  # it shrinks to about 5
        lambda f, rng: rng.normal(41 * f.x, 18),
        of_x(LinearRegression(prior_sd=1.0)),
        ("prior on w[x]", "leave it out"),
        of_x(LinearRegression()),
    ),
    "a prior in the wrong place": Misfit(
        lambda f, rng: rng.normal(f.x + f.z),
        Regression("y ~ x + z", priors={"z": dist.Normal(0, 0.1)}),
        ("prior on w[z]", "leave it out"),
        LINE,
    ),
    "a noise sd fixed too low": Misfit(
        lambda f, rng: rng.normal(f.x, 1.5),
        of_x(LinearRegression(noise_sd=1.0)),
        ("too narrow", "learnt"),
        of_x(LinearRegression()),
    ),
    "heavy tails": Misfit(
        lambda f, rng: f.x + rng.standard_t(2.5, len(f)),
        LINE,
        ('family="student-t"',),
        Regression("y ~ x + z", "student-t"),
    ),
    "one wild row": Misfit(
        lambda f, rng: rng.normal(f.x) + 10 * (f.index == WILD_ROW),
        LINE,
        (f"Row {WILD_ROW} ", "check it"),
        lambda frame: (LINE, frame.drop(WILD_ROW)),
    ),
    "lognormal taken for normal": Misfit(
        lambda f, rng: rng.lognormal(0.4 * f.x, 0.6),
        LINE,
        ('family="lognormal"',),
        Regression("y ~ x + z", "lognormal"),
    ),
    "a spread that grows": Misfit(
        lambda f, rng: rng.normal(f.x, np.exp(0.4 * f.x)),
        LINE,
        ("spread of y changes with x", "noise sd that depends on x"),
        own(fanning),
    ),
    "overdispersed counts": Misfit(
        lambda f, rng: rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + 0.4 * f.x))),
        COUNTS,
        ("overdispersed", 'family="negative-binomial"'),
        Regression("y ~ x", "negative-binomial"),
    ),
    "too many zeros": Misfit(
        lambda f, rng: rng.poisson(np.exp(1.5 + 0.3 * f.x)) * (rng.random(len(f)) > 0.25),
        COUNTS,
        ("too many zeros", "ZeroInflatedPoisson"),
        own(inflated),
    ),
    "a curve in counts": Misfit(
        lambda f, rng: rng.poisson(np.exp(2 - 0.5 * f.x**2)),
        COUNTS,
        ("curve along x", "s(x)"),
        Regression("y ~ s(x)", "poisson"),
    ),
    "a curve in classes": Misfit(
        lambda f, rng: rng.binomial(1, special.expit(f.x**2 - 1.3 + f.z)),
        Regression("y ~ x + z", "bernoulli"),
        ("curve along x", "s(x)"),
        Regression("y ~ s(x) + z", "bernoulli"),
    ),
    "flipped labels": Misfit(
        lambda f, rng: rng.random(len(f)) < 0.12 + 0.76 * special.expit(12 * (f.x + f.z)),
        lambda frame: (LogisticRegression(), wb.table(frame, y="y", x=["x", "z"])),
        ("miscalibrated", "epsilon"),
        lambda frame: (
            LogisticRegression(10.0, dist.Uniform(0, 0.5)),
            wb.table(frame, y="y", x=["x", "z"]),
        ),
    ),
    "an interaction": Misfit(
        lambda f, rng: rng.normal(f.x + f.z + 0.5 * f.x * f.z),
        LINE,
        ("x * z",),
        Regression("y ~ x * z"),
    ),
    "sites that were left out": Misfit(
        lambda f, rng: rng.normal(f.x + 0.6 * by_site(f, rng)),
        LINE,
        ("groups of site", "(1 | site)"),
        Regression("y ~ x + z + (1 | site)"),
        others=("site",),
    ),
    "slopes that differ by site": Misfit(
        lambda f, rng: rng.normal((1 + 0.5 * by_site(f, rng)) * f.x + by_site(f, rng)),
        Regression("y ~ x + (1 | site)"),
        ("(x | site)",),
        Regression("y ~ x + (x | site)"),
    ),
}
