"""Posteriors to try weighted references on. Most are built to fool them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.work import Work


class Case(NamedTuple):
    """`draw(generator, (chains, draws))` gives independent draws of each site, if it is known."""

    story: Callable[..., None]
    data: dict[str, Any]
    sites: tuple[str, ...]
    draw: Callable[..., dict[str, Any]] | None = None

    def density(self, allowance=20.0):
        return BatchedDensity(self.story, self.data, self.sites, Work(allowance))


def poisson_regression(X, y):
    w = numpyro.sample("w", dist.Normal(0, 2).expand([X.shape[1]]))
    numpyro.sample("y", dist.Poisson(jnp.exp(X @ w)), obs=y)


def binomial_groups(trials, y):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 2)), numpyro.sample("tau", dist.HalfNormal(1))
    theta = numpyro.sample("theta", dist.Normal(mu, tau).expand([len(trials)]))
    numpyro.sample("y", dist.Binomial(trials, logits=theta), obs=y)


def funnel():
    v = numpyro.sample("v", dist.Normal(0, 1.5))
    numpyro.sample("x", dist.Normal(0, jnp.exp(v)).expand([10]))


def draw_funnel(rng, shape):
    v = 1.5 * rng.normal(size=shape)
    return {"v": v, "x": np.exp(v)[..., None] * rng.normal(size=(*shape, 10))}


def banana(bend):
    x = numpyro.sample("x", dist.Normal().expand([2]))
    numpyro.sample("y", dist.Normal(bend * x**2, 0.5))


def with_bend(bend):
    def draw(rng, shape):
        x, noise = rng.normal(size=(2, *shape, 2))
        return {"x": x, "y": bend * x**2 + 0.5 * noise}

    return Case(banana, {"bend": bend}, ("x", "y"), draw)


def heavy_tails(df):
    numpyro.sample("x", dist.StudentT(df).expand([4]))


def two_modes(distance, width):
    """A tenth of the mass lies so far along every axis, and is so wide."""
    parts = dist.Normal(jnp.outer(jnp.array([0, distance]), jnp.ones(4)), jnp.array([[1], [width]]))
    mixture = dist.MixtureSameFamily(dist.Categorical(np.array([0.9, 0.1])), parts.to_event(1))
    numpyro.factor("mixture", mixture.log_prob(numpyro.sample("x", FLAT)))


def with_modes(distance, width):
    def draw(rng, shape):
        noise = rng.normal(size=(*shape, 4))
        return {"x": np.where(rng.random((*shape, 1)) < 0.1, distance + width * noise, noise)}

    return Case(two_modes, {"distance": distance, "width": width}, ("x",), draw)


def with_tails(df):
    return Case(heavy_tails, {"df": df}, ("x",), lambda g, n: {"x": g.standard_t(df, (*n, 4))})


def wall():
    x = numpyro.sample("x", dist.Normal().expand([4]))
    numpyro.factor("wall", jnp.where(x[0] > 0, 0.0, -jnp.inf))


def draw_wall(rng, shape):
    x = rng.normal(size=(*shape, 4))
    return {"x": np.where(np.arange(4) == 0, np.abs(x), x)}


FLAT = dist.ImproperUniform(dist.constraints.real, (), (4,))
_rng = np.random.default_rng(0)
_X = np.column_stack([np.ones(25), _rng.normal(size=(25, 3))])
_COUNTS = {"X": _X, "y": _rng.poisson(np.exp(_X @ [0.0, 0.5, -0.3, 0.0]))}
_GROUPS = {"trials": np.full(10, 12), "y": np.array([3, 5, 0, 7, 4, 4, 9, 2, 5, 3])}
CASES = {
    "Poisson regression": Case(poisson_regression, _COUNTS, ("w",)),
    "binomial groups": Case(binomial_groups, _GROUPS, ("mu", "tau", "theta")),
    "funnel": Case(funnel, {}, ("v", "x"), draw_funnel),
    "banana": with_bend(0.4),
    "sharp banana": with_bend(2.0),
    "Student-t tails": with_tails(3.0),
    "Cauchy tails": with_tails(1.0),
    "far mode": with_modes(9.0, 0.5),
    "hidden mode": with_modes(4.0, 0.001),
    "wall": Case(wall, {}, ("x",), draw_wall),
}
