"""Merged rows give the story's own density and gradient, or are not used."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import workbench as wb
from tests.support import assert_mean_is
from workbench.runtime import in_float64
from workbench.sampling.merging import merge
from workbench.sampling.target import make_target

RNG, ROWS = np.random.default_rng(0), 1200
DATA = {
    "x": RNG.normal(3, 1, ROWS),
    "group": RNG.integers(5, size=ROWS),
    "y": RNG.gamma(3, size=ROWS),
    "count": RNG.poisson(1, ROWS),
}


def story_of(likelihood):
    def story(x, group, y, count):
        w = numpyro.sample("w", dist.Normal().expand([5]))
        distribution, observed = likelihood(w, x, group, y, count)
        numpyro.sample("observed", distribution, obs=observed)

    return story


MERGED = {  # with the rows that are left
    "powers": (4, lambda w, x, g, y, n: (dist.Normal(w[0] * x + w[1] * x**2, jnp.exp(w[2])), y)),
    "slopes": (15, lambda w, x, g, y, n: (dist.Normal(w[g] * (x - x.mean()), jnp.exp(w[g])), y)),
    "flags": (10, lambda w, x, g, y, n: (dist.Bernoulli(logits=w[g]), jnp.minimum(n, 1))),
    "softplus": (40, lambda w, x, g, y, n: (dist.Poisson(jax.nn.softplus(w[g])), n)),
}
LEFT_ALONE = {
    "a far changepoint": lambda w, x, g, y, n: (
        dist.Normal(jnp.where(x > w[0] + 50, w[1], w[2])),
        y,
    ),
    "a running sum": lambda w, x, g, y, n: (dist.Normal(jnp.cumsum(w[g])), y),
    "a lag": lambda w, x, g, y, n: (dist.Normal(w[g][1:] - w[g][:-1]), y[1:]),
    "heavy tails": lambda w, x, g, y, n: (dist.StudentT(4, w[g]), y),
}


@pytest.mark.parametrize("name", MERGED)
@in_float64
def test_merged_rows_give_the_same_density_and_gradient(name):
    most, likelihood = MERGED[name]
    target = make_target(story_of(likelihood), DATA)
    merged, z = merge.merge_rows(target), RNG.normal(size=5)
    assert np.count_nonzero(merged.operands["merged"][-1]) <= most
    told, found = (
        np.append(*jax.jit(jax.value_and_grad(own.program.log_density, 1))(own.operands, z))
        for own in (target, merged)
    )
    np.testing.assert_allclose(found, told, rtol=1e-9)


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_rows_that_matter_one_by_one_are_left_alone(name):
    target = make_target(story_of(LEFT_ALONE[name]), DATA)
    assert merge.merge_rows(target) is target


def test_a_rewrite_that_changes_the_density_is_dropped(monkeypatch):
    def off_by_a_little(*arguments):
        points = right(*arguments)
        return points._replace(weights=points.weights * (1 + 1e-6))

    right, target = merge.merged_points, make_target(story_of(MERGED["slopes"][1]), DATA)
    monkeypatch.setattr(merge, "merged_points", off_by_a_little)
    assert merge.merge_rows(target) is target


def test_a_fit_to_merged_rows_is_exact_and_keeps_a_value_for_every_row():
    def line(X, y):
        w = numpyro.sample("w", dist.Normal().expand([2]))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("mean", X @ w), 2), obs=y)

    X, y = np.column_stack([np.ones(ROWS), DATA["x"]]), DATA["y"]
    fit = wb.fit(line, {"X": X, "y": y})
    assert fit.idata.attrs["merged_rows"] == 4
    covariance = np.linalg.inv(X.T @ X / 4 + np.eye(2))
    errors = fit.draws["w"] - covariance @ X.T @ y / 4
    assert_mean_is(np.concatenate([errors, errors**2], -1), [0, 0, *np.diag(covariance)])
    np.testing.assert_allclose(fit.draws["mean"], fit.draws["w"] @ X.T, atol=1e-12)
