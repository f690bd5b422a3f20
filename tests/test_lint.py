"""A story's silent mistakes stop the fit and name the site; their legitimate cousins do not."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam

import workbench as wb
from tests.support import counting_compilations
from workbench.checks.mistakes.lint import lint_forwards
from workbench.checks.mistakes.site_rules import SiteRules
from workbench.stories.pytrees import split

x = np.linspace(-1, 1, 6)
groups = np.array([0, 1, 2, 0, 1, 2])


def line(x, y):
    numpyro.sample("obs", dist.Normal(numpyro.sample("slope", dist.Normal()) * x), obs=y)


def observing(make, **data):
    """A story with three effects, observed through make(effects, **data)."""

    def story(y, **data):
        effects = numpyro.sample("effects", dist.Normal().expand([3]))
        numpyro.sample("obs", make(effects, **data), obs=y)

    return story, data


def by_group(group, y):
    effects = numpyro.sample("effects", dist.Normal().expand([3]))
    numpyro.sample("obs", dist.Normal(effects[group]), obs=y)


def in_a_plate(y):
    mean = numpyro.sample("mean", dist.Normal())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("obs", dist.Normal(mean), obs=y)


def in_a_scan(group, y):
    effects = numpyro.sample("effects", dist.Normal().expand([3]))

    def step(level, row):
        return numpyro.sample("obs", dist.Normal(level + effects[row[0]]), obs=row[1]), None

    scan(step, 0.0, (group, y))


@pytest.mark.parametrize(
    ("story", "data", "words"),
    [
        (line, {"x": x, "y": x[:, None]}, r"'obs'.*\(6, 1\).*\(6,\)"),
        (line, {"x": x[:, None], "y": x}, r"'obs'.*\(6,\).*\(6, 1\)"),
        (in_a_plate, {"y": x[:, None]}, r"'obs'.*\(6, 1\).*\(6,\)"),
        (line, {"x": x, "y": np.where(x > 0, np.nan, x)}, "'obs'.* y holds NaN at position 3"),
        (line, {"x": np.where(x > 0, np.nan, x), "y": x}, "'obs'.*NaN or infinity in x"),
        (by_group, {"group": groups + 1, "y": x}, "'obs', index 3 is out of range"),
        (by_group, {"group": groups - 5, "y": x}, "'obs', index -5 is out of range"),
        (in_a_scan, {"group": groups * 7, "y": x}, "'obs', index 7 is out of range"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_mistake_stops_the_fit(story, data, words):
    with pytest.raises(ValueError, match=words):
        wb.fit(story, data)


class Careless(dist.Normal):
    support = dist.constraints.positive


class Unsampled(dist.Distribution):
    support = dist.constraints.real
    arg_constraints: ClassVar = {}

    def log_prob(self, value):
        return -(value**4)


MISTAKES = {
    "support.*y holds -1": (lambda e: dist.HalfNormal(jnp.exp(e[0]), validate_args=False), x),
    "support.*y holds 2 at position 2": (lambda e: dist.Bernoulli(logits=e[0]), groups),
    "index 3 is out": (lambda e: dist.Normal(jnp.take(e, groups + 1)), x),
    "index 4 is out": (lambda e: dist.Normal(jnp.zeros(4).at[np.array([0, 1, 4])].add(e)), x[:4]),
    r"\(6, 1\).*\(6,\)": (lambda e: dist.Normal(e[0] * x).to_event(1), x[:, None]),
    "simulates -.*outside the support": (lambda e: Careless(e[0]), x + 2),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_other_mistakes(words):
    make, y = MISTAKES[words]
    with pytest.raises(ValueError, match=f"'obs'.*{words}"):
        wb.fit(observing(make)[0], {"y": y})


def test_a_parameter_that_comes_from_the_data_is_checked():
    story, data = observing(lambda _, chance: dist.Bernoulli(chance), chance=1.5)
    with pytest.raises(ValueError, match=r"'obs'.*probs is 1\.5"):
        wb.fit(story, data | {"y": groups % 2})


def test_a_gradient_that_is_nan_names_the_site():
    story, _ = observing(lambda e: dist.Normal(jnp.where(x > 0, jnp.sqrt(x * e[0] ** 2), 0.0)))
    with pytest.raises(ValueError, match=r"gradient .* 'obs'"):
        wb.fit(story, {"y": x})


table = np.arange(18.0).reshape(6, 3)
gappy = np.where(table > 15, np.nan, table)
LEGITIMATE = {
    "one distribution for all rows": (lambda e: dist.Normal(e[0]), x),
    "one for each column": (dist.Normal, table),
    "one for each row": (lambda e: dist.Normal(e[groups, None]), table),
    "a soft constraint": (dist.Normal, 0.0),
    "masked gaps": (lambda e: dist.Normal(e).mask(table <= 15), gappy),
    "masked events": (lambda e: dist.Normal(e).to_event(1).mask(table[:, 2] <= 15), gappy),
    "a mask that picks": (lambda e: dist.Normal(e).mask(np.eye(3, dtype=bool)[groups]), x[:, None]),
    "negative indices": (lambda e: dist.Normal(e[groups - 3]), x),
    "clipped on purpose": (lambda e: dist.Normal(e.at[groups + 1].get(mode="clip")), x),
    "filled on purpose": (lambda e: dist.Normal(jnp.take(e, groups + 1, fill_value=0)), x),
    "interpolation": (lambda e: dist.Normal(jnp.interp(9 * x, jnp.arange(3.0), e)), x),
    "a learnt bound": (lambda e: dist.Uniform(-9, jnp.exp(e[0])), 5 * x),
    "categories": (lambda e: dist.Categorical(logits=e), groups),
    "vectors": (lambda e: dist.MultivariateNormal(e, jnp.eye(3)), table),
    "a density alone": (lambda e: Unsampled(), x),
    "a transform": (
        lambda e: dist.TransformedDistribution(dist.Normal(e[0]), dist.transforms.ExpTransform()),
        x + 2,
    ),
}


@pytest.mark.parametrize("case", LEGITIMATE)
def test_legitimate_stories_are_let_through(case):
    make, y = LEGITIMATE[case]
    given = observing(make)[0], {"y": np.asarray(y)}
    assert SiteRules(*given).check(split(given)[0]) is None


def test_a_story_with_many_kinds_of_site_is_let_through():
    def story(y):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(2)))
        factor = numpyro.sample("factor", dist.LKJCholesky(3))
        flat = numpyro.sample(
            "flat", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
        )
        with numpyro.handlers.reparam(config={"level": LocScaleReparam(0)}):
            level = numpyro.sample("level", dist.Normal(flat[0], shares[0]))
        scan(lambda last, _: (numpyro.sample("walk", dist.Normal(last)), None), level, None, 4)
        mixture = dist.MixtureSameFamily(dist.Categorical(shares), dist.Normal(flat))
        numpyro.sample("mixed", mixture, obs=y[:, 0])
        numpyro.sample("vectors", dist.MultivariateNormal(scale_tril=factor), obs=y[:5])
        with numpyro.plate("rows", 6):
            numpyro.sample("imputed", dist.Normal(level), obs=y[:, 2], obs_mask=~jnp.isnan(y[:, 2]))
        numpyro.factor("penalty", -(level**2))

    given = story, {"y": gappy}
    assert SiteRules(*given).check(split(given)[0]) is None


def test_simulating_checks_the_story_and_ignores_the_observations():
    lint_forwards(line, {"x": x, "y": np.full(6, np.nan)})
    with pytest.raises(ValueError, match="'obs' simulates"):
        lint_forwards(observing(lambda e: Careless(e[0]))[0], {"y": None})


def test_masked_gaps_fit_as_if_they_were_absent():
    def story(y):
        mean = numpyro.sample("mean", dist.Normal())
        numpyro.sample("obs", dist.Normal(mean).mask(~jnp.isnan(y)), obs=y)

    draws = wb.fit(story, {"y": np.array([3.0, np.nan, 3.0])}).draws["mean"]
    assert abs(draws.mean() - 2) < 5 * np.sqrt(1 / 3 / 1000)


def test_new_data_is_checked_afresh_and_compiles_nothing():
    wb.fit(by_group, {"group": groups, "y": x}, draws=10)
    with counting_compilations() as compiled:
        wb.fit(by_group, {"group": groups[::-1], "y": -x}, draws=10)
        with pytest.raises(ValueError, match="index 9 "):
            wb.fit(by_group, {"group": groups + 9, "y": x})
    assert not compiled


def test_a_changed_global_is_checked_afresh():
    index = groups.copy()

    def story(y):
        by_group(index, y)

    wb.fit(story, {"y": x}, draws=10)
    index = index + 1
    with pytest.raises(ValueError, match="index 3 "):
        wb.fit(story, {"y": x})
    assert not jax.config.jax_enable_x64
