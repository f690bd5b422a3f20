"""What a verdict can still say without a reference: score identities, and fitting advice."""

import arviz_base
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import signal

import workbench as wb
from tests.posteriors import CASES, Case
from tests.support import as_datatree
from workbench.checks.draws.scores import check_scores


class Unreferenced:
    """Independent gammas, for which no reference is sought."""

    many_modes = True

    def __call__(self):
        numpyro.sample("x", dist.Gamma(3.0).expand([300]))


@pytest.fixture
def x():
    return np.random.default_rng(0).gamma(3.0, size=(4, 1000, 300))


def verdict_on(x):
    return wb.verify(as_datatree({"x": x}), model=Unreferenced())


def test_right_draws_state_a_resolution_but_pass_only_where_that_is_allowed(x):
    verdict = verdict_on(x)
    assert verdict.status == "no-reference"
    assert "wb.calibrate" in verdict.reference
    assert verdict.resolution.mean_in_sds < 0.4
    assert "cannot see a lost mode" in str(verdict)
    verdict.raise_unless_passed(allow_no_reference=True)
    with pytest.raises(AssertionError):
        verdict.raise_unless_passed()


@pytest.mark.parametrize(
    ("index", "spoil", "reason"),
    [
        (7, lambda x: x + 0.4 * x.std(), r"x\[7\] are too high"),
        (7, lambda x: x - 0.4 * x.std(), r"x\[7\] are impossible"),
        (7, lambda x: 3 * (x / 3) ** 0.7, r"x\[7\] are too narrow"),
        (slice(None), lambda x: 3 * (x / 3) ** 1.01, "all parameters are too wide"),
    ],
)
def test_wrong_draws_fail_and_are_named(x, index, spoil, reason):
    x[..., index] = spoil(x[..., index])
    with pytest.raises(AssertionError, match=f"(?s)^FAIL.*{reason}"):
        verdict_on(x).raise_unless_passed(allow_no_reference=True)


@pytest.mark.parametrize("name", ["wall", "funnel", "Cauchy tails", "hidden mode"])
def test_a_density_that_breaks_the_identities_raises_no_false_alarm(name):
    case = CASES[name]
    scores = check_scores(case.density(), case.draw(np.random.default_rng(0), (4, 1000)), {})
    assert scores.checks
    assert not scores.faults
    assert name != "wall" or (scores.resolution is None and "wall" in scores.notes[0])


def test_a_discrete_site_is_summed_out():
    def story():
        numpyro.sample("x", dist.Normal(2.0 * numpyro.sample("k", dist.Bernoulli(0.3))))

    rng, density = np.random.default_rng(0), Case(story, {}, ("x",)).density()
    k, noise = rng.random((4, 1000)) < 0.3, rng.normal(size=(4, 1000))
    assert check_scores(density, {"x": 2 * k + noise}, {}).resolution
    assert check_scores(density, {"x": 2 * k + noise + 0.4}, {}).faults


def test_a_simplex_is_judged_in_its_fewer_unconstrained_scalars():
    case = Case(lambda: numpyro.sample("x", dist.Dirichlet(np.full(3, 2.0))), {}, ("x",))
    draws = {"x": np.random.default_rng(0).dirichlet(np.full(3, 2.0), (4, 1000))}
    scores = check_scores(case.density(), draws, {"x": [["a", "b", "c"]]})
    assert [check.quantity for check in scores.checks[:2]] == ["x[0]", "x[1]"]
    assert not scores.faults


def slow_chains(scalars=1):
    noise = np.random.default_rng(0).normal(size=(4, 1000, scalars))
    return signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], noise, axis=1)


def test_short_chains_are_told_to_draw_more_unless_the_tree_depth_limit_slowed_them():
    groups = {"posterior": {"x": slow_chains()}}
    assert "more draws" in str(wb.verify(arviz_base.from_dict(groups)))
    groups["sample_stats"] = {"n_steps": np.full((4, 1000), 1023)}
    verdict = wb.verify(arviz_base.from_dict(groups))
    assert "4,000 transitions were cut short at the tree-depth limit" in verdict.reasons[-1]
    assert "more draws" not in str(verdict)


def test_chains_in_different_modes_are_not_told_to_draw_more(x):
    verdict = wb.verify(as_datatree({"x": x[..., 0] * np.array([[1], [1], [1], [-1]])}))
    assert "different modes" in verdict.reasons[-1]
    assert "more draws" not in str(verdict)


def test_chains_whose_spreads_mix_slowly_are_not_said_to_be_in_different_modes():
    alternating = np.abs(slow_chains()[..., 0]) * (-1) ** np.arange(1000)
    text = str(wb.verify(as_datatree({"x": alternating})))
    assert "R-hat is" in text
    assert "different modes" not in text


def test_one_slow_scalar_is_found_among_many(x):
    x[..., 123] = slow_chains()[..., 0]
    assert "x[123] has a bulk ESS" in str(wb.verify(as_datatree({"x": x})))
