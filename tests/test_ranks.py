"""The statistics of calibration, on ranks whose distribution is known."""

import numpy as np
import pytest
from scipy import signal, special, stats

from workbench.checks.sbc.ranks import CUTS, THINNED, Band, rank_among, smallest_ess, viewed


def gaussian_ranks(rng, shape, shift=0.0, variance=1.0):
    beneath = special.ndtr((rng.normal(size=shape) - shift) / np.sqrt(variance))
    return rng.binomial(THINNED, beneath).astype(float)


def share_caught(band, ranks):
    checks = band.compare(ranks, [str(run) for run in range(ranks.shape[1])])
    return len({check.quantity for check in checks if not check.passed}) / ranks.shape[1]


def test_both_views_of_uniform_ranks_are_uniform():
    assert sorted(viewed(np.arange(THINNED + 1), "coverage")) == list(range(THINNED + 1))


def test_the_chance_of_leaving_the_band_is_exact():
    band, runs = Band.of(200, 1, rate=0.1), 100_000
    counts = np.random.default_rng(0).multinomial(200, np.full(20, 0.05), runs).cumsum(axis=1)
    counts = counts[:, : len(CUTS)]
    left = np.any((counts < band.lower) | (counts > band.upper), axis=1).sum()
    assert 0.04 < band.escape_chance() <= 0.05
    assert stats.binomtest(left, runs, band.escape_chance()).pvalue > 1e-3


@pytest.mark.parametrize("simulations", [20, 500, 100_000])
def test_the_family_false_alarm_rate_is_one_in_a_thousand(simulations):
    assert 3e-4 < 2 * 7 * Band.of(simulations, 7).escape_chance() <= 1e-3


def test_an_error_of_the_stated_resolution_is_caught():
    band, rng, runs = Band.of(500, 6), np.random.default_rng(0), 1000
    resolution = band.resolution()
    errors = [
        {"shift": resolution.mean_in_sds},
        {"variance": 1 + resolution.variance_percent / 100},
    ]
    for error in errors:
        caught = share_caught(band, gaussian_ranks(rng, (500, runs), **error))
        assert caught >= 0.9 - 3 * np.sqrt(0.09 / runs)


def test_failed_fits_raise_no_false_alarm_and_hide_no_gross_error():
    band, rng = Band.of(500, 1), np.random.default_rng(0)
    ranks = gaussian_ranks(rng, (500, 1))
    assert share_caught(band, np.where(ranks < 30, np.nan, ranks)) == 0
    assert share_caught(band, np.where(ranks < 30, np.nan, 0.0)) == 1


def test_ties_fall_at_random():
    rng = np.random.default_rng(0)
    ranks = rank_among(np.ones(2000), np.ones((2, 100, 2000)), rng)
    assert share_caught(Band.of(2000, 1), ranks[:, None].astype(float)) == 0


def test_the_slowest_column_sets_the_ess():
    series = np.random.default_rng(0).normal(size=(2, 2000, 30))
    assert smallest_ess(series) > 3000
    series[..., 17] = signal.lfilter([1], [1, -0.9], series[..., 17])
    assert 0.5 < smallest_ess(series) / (4000 / 19) < 1.5
    assert smallest_ess(np.ones((2, 100, 3))) == 0
