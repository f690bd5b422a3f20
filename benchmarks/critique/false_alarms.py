"""How often a model is called doubtful when its own kind made the data."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import workbench as wb
from benchmarks.regression.simulated import OUTCOMES, TRIALS, outcome
from benchmarks.speed.process import print_row
from workbench import models
from workbench.models.parts.regression.families import FAMILIES

SIZES = (30, 250, 2000)
type Maker = Callable[[np.random.Generator, int], tuple[Any, Any]]


def inputs(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """A sorted input, a skewed one, a category, and groups of about six rows in runs."""
    frame = pd.DataFrame({"x": np.sort(rng.normal(size=rows)), "z": rng.exponential(size=rows)})
    arm = rng.permutation(np.array(["a", "b", "c"])[np.arange(rows) % 3])
    return frame.assign(arm=arm, g=np.arange(rows) // 6, n=TRIALS)


def predictor(rng: np.random.Generator, frame: pd.DataFrame) -> Any:
    level, w = rng.uniform(-0.5, 1.5), 0.4 * rng.normal(size=3)
    return level + w[0] * frame["x"] + w[1] * frame["z"] / 2 + w[2] * (frame["arm"] == "b")


def plain(family: str, rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    frame = inputs(rng, rows)
    frame["y"] = outcome(family, predictor(rng, frame), rng)
    order = range(4) if family == "ordinal" else None
    formula = f"{OUTCOMES.get(family, 'y')} ~ x + z + arm"
    return models.Regression(formula, family, order=order and list(order)), frame


def grouped(family: str, rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    frame = inputs(rng, rows)
    effects = rng.uniform(0.2, 1) * rng.normal(size=rows)[frame["g"]]
    frame["y"] = outcome(family, predictor(rng, frame) + effects, rng)
    return models.Regression("y ~ x + z + arm + (1 | g)", family), frame


def smooth(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    frame = inputs(rng, rows)
    frame["y"] = rng.normal(np.sin(rng.uniform(0.5, 2) * frame["x"]), 0.5)
    return models.Regression("y ~ s(x)"), frame


def censored(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    frame = inputs(rng, rows)
    time, end = outcome("weibull", predictor(rng, frame), rng), rng.uniform(0.5, 8, rows)
    frame = frame.assign(y=np.minimum(time, end), seen=time < end)
    return models.Regression("censored(y, seen) ~ x + z + arm", "weibull"), frame


def tight_prior(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    """The weights come from a prior that says about as much as the data does."""
    X, sd = rng.normal(size=(rows, 5)), rng.choice([0.3, 1, 3]) / np.sqrt(rows)
    y = rng.normal(X @ rng.normal(0, sd, 5))
    return models.LinearRegression(prior_sd=sd), {"X": X, "y": y}


def three_classes(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    X = rng.normal(size=(rows, 2))
    y = np.argmax(X @ rng.normal(size=(2, 3)) + rng.gumbel(size=(rows, 3)), axis=1)
    return models.LogisticRegression(), {"X": X, "y": y}


def rare_events(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    frame = inputs(rng, rows)
    frame["y"] = rng.binomial(1, special.expit(predictor(rng, frame) - 3.5))
    return models.Regression("y ~ x + z + arm", "bernoulli"), frame


def process(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    x = np.sort(rng.uniform(-3, 3, min(rows, 100)))
    C = np.exp(-((x[:, None] - x) ** 2) / 2) + 0.1 * np.eye(len(x))
    return models.GaussianProcess(), {"X": x, "y": np.linalg.cholesky(C) @ rng.normal(size=len(x))}


def inflated(x: Any, y: Any = None) -> None:
    w = numpyro.sample("w", dist.Normal(0, 2).expand([2]))
    gate = numpyro.sample("gate", dist.Beta(1, 1))
    numpyro.sample("y", dist.ZeroInflatedPoisson(gate, jnp.exp(w[0] + w[1] * x)), obs=y)


def function(rng: np.random.Generator, rows: int) -> tuple[Any, Any]:
    x = rng.normal(size=rows)
    return inflated, {"x": x, "y": rng.poisson(np.exp(1 + x / 2)) * (rng.random(rows) > 0.3)}


MAKERS: dict[str, Maker] = {family: partial(plain, family) for family in FAMILIES}
MAKERS |= {f"{f}, groups": partial(grouped, f) for f in ("normal", "poisson", "bernoulli")}
MAKERS |= {
    make.__name__.replace("_", " "): make
    for make in (smooth, censored, tight_prior, three_classes, rare_events, process, function)
}


def run(options: Any) -> None:
    print_row("Model", *(f"Doubtful, {rows:,} rows" for rows in SIZES), heading=True)
    checks, alarms, fits = Counter[str](), 0, 0
    for at, (name, make) in enumerate(MAKERS.items()):
        if options.only and name not in options.only:
            continue
        cells = []
        for rows in SIZES:
            repeats, doubtful = options.repeats // (2 if rows == SIZES[-1] else 1), 0
            for repeat in range(repeats):
                rng = np.random.default_rng([options.seed, at, rows, repeat])
                found = wb.critique(wb.fit(*make(rng, rows), chains=2)).found
                doubtful += bool(found)
                checks.update(line.probe.check for line in found[:1])
                if found and options.verbose:
                    print(rows, repeat, f"{found[0].probe.statistic:.1f}", found[0].words)
            cells.append(f"{doubtful} of {repeats}")
            alarms, fits = alarms + doubtful, fits + repeats
        print_row(name, *cells)
    print(
        f"\n{alarms} of {fits:,} fits were doubtful: {alarms / fits:.1%}. By check: {dict(checks)}"
    )
