"""Whether the predictive distributions have the right width, shape and share of zeros."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from workbench.checks.critique.probes import FROM_A_PATTERN, Probe, as_normal, skipped
from workbench.checks.critique.residuals import Outcome, Residuals, moments_between, normal_score
from workbench.checks.critique.scores import score
from workbench.results import Array, Evidence

SMALLEST_RATIO = 1.15  # of sds; 90% intervals then hold 85% or 94%
SMALLEST_SKEW = 0.15  # between the 5% and 95% quantiles; a Gamma of shape 14 has this much
SMALLEST_HEAVY, SMALLEST_LIGHT = 1.0, 0.6  # excess kurtosis; Student's t on 10 df has the first
SMALLEST_ZEROS = 0.03  # of the rows
SMALLEST_LUMPS = 0.1
LUMP_WAVES = range(2, 14)
FEWEST_FOR_SHAPE = 20
MOST_SMOOTHED = 200  # rows
SHORT_TAIL = 1.65  # interquartile ranges from the median to the 2% quantile; a normal has 1.52
COVERED = 0.9


def leave_one_out(outcome: Outcome) -> tuple[Array, Array]:
    """Each row's interval of its distribution function given the other rows: its LOO-PIT."""
    log_density = outcome.log_density
    log_weights, unevenness = -log_density, log_density.std(axis=0)
    uneven = np.argsort(unevenness)[::-1][: min(MOST_SMOOTHED, np.sum(unevenness > 0.5))]
    for row in uneven:
        with suppress(ValueError):  # the largest weights are equal, so there is no tail to smooth
            log_weights[:, row] = array_stats.psislw(log_density[:, row], axis=-1)[0]
    weights = special.softmax(log_weights, axis=0)
    return np.sum(weights * outcome.lower, axis=0), np.sum(weights * outcome.upper, axis=0)


def share_within(left_out: tuple[Array, Array], probability: float) -> float:
    """Of the rows in their central intervals. A count on an end is inside in part."""
    lower, upper = left_out[0], np.maximum(left_out[1], left_out[0] + 1e-12)
    tail = (1 - probability) / 2
    inside = np.minimum(upper, 1 - tail) - np.maximum(lower, tail)
    return float(np.clip(inside / (upper - lower), 0, 1).mean())


def check_calibration(
    outcome: Outcome,
    left_out: tuple[Array, Array],
    before: Residuals,
    after: Residuals,
    limit: float,
) -> Probe:
    """Importance sampling cannot leave out a row that decides a parameter, and makes its residual
    seem small. So intervals are too wide only if the draws' own residuals say so too."""
    rows, fitted = len(outcome.y), float(np.mean(before.drawn**2))
    variance = max(float(moments_between(*left_out)[1].mean()), fitted)

    def probe(variance: float) -> Probe:
        statistic = abs(as_normal(rows * variance, rows))
        size, harm = np.exp(abs(np.log(variance)) / 2), variance - 1 - np.log(variance)
        facts = {"narrow": variance > 1, "covered": share_within(left_out, COVERED)}
        return Probe("calibration", (), statistic, limit, size, SMALLEST_RATIO, harm, facts)

    found = replace(probe(variance), evidence=_quantiles(outcome, left_out))
    if found.found and variance > 1 and after is not before:
        again = probe(remaining := max(1.0, variance * np.mean(after.drawn**2) / fitted))
        note = "" if again.found else FROM_A_PATTERN
        is_main_cause = 2 * (remaining - 1) > variance - 1
        return replace(
            found,
            harm=max(found.harm, variance - remaining) if is_main_cause else again.harm,
            note=note,
        )
    return found


def check_shape(
    outcome: Outcome, left_out: tuple[Array, Array], drawn: Array, limit: float
) -> list[Probe]:
    """Skew and tails, by D'Agostino's and Anscombe's tests at each draw, averaged; and lumps."""
    if len(outcome.y) < FEWEST_FOR_SHAPE:
        return skipped(["skew", "tails", "lumps"], f"It needs {FEWEST_FOR_SHAPE} rows.")
    drawn = drawn[:: len(drawn) // 50 or 1]
    quantiles = np.quantile(drawn, [0.02, 0.05, 0.25, 0.5, 0.75, 0.95, 0.98], axis=1).mean(axis=1)
    lowest, low, first, middle, third, high, highest = quantiles
    leaning, evidence = (high + low - 2 * middle) / (high - low), _quantiles(outcome, left_out)
    skew_z, tails_z = (
        float(test(drawn, axis=1).statistic.mean()) for test in (stats.skewtest, stats.kurtosistest)
    )
    facts = {"right": leaning > 0, "ratio": (1 + abs(leaning)) / (1 - abs(leaning) + 1e-3)}
    size, harm = leaning * np.sign(skew_z), 3 * leaning**2
    skew = Probe("skew", (), abs(skew_z), limit, size, SMALLEST_SKEW, harm, facts, evidence)

    kurtosis = float(stats.kurtosis(drawn, axis=1).mean())
    facts = {"heavy": kurtosis > 0, "kurtosis": kurtosis + 3}
    smallest, harm = (
        SMALLEST_HEAVY if kurtosis > 0 else SMALLEST_LIGHT,
        0.1 * np.log1p(abs(kurtosis)),
    )
    tails = Probe("tails", (), abs(tails_z), limit, abs(kurtosis), smallest, harm, facts, evidence)
    # Each passes the others' tests. But a skewed distribution has one short tail.
    is_short = min(middle - lowest, highest - middle) < SHORT_TAIL * (third - first)
    probes = [skew, tails] if is_short else [tails, skew]
    probes.append(replace(_lumps(drawn, limit), evidence=evidence))
    cause = next((each for each in probes if each.found), skew)
    return [each if each is cause else each.explained_by(cause) for each in probes]


def _lumps(drawn: Array, limit: float) -> Probe:
    """Neyman's smooth test, for clusters and gaps. Its size is a chi-square divergence."""
    standard = (drawn - drawn.mean(axis=1, keepdims=True)) / drawn.std(axis=1, keepdims=True)
    angles, rows = np.pi * special.ndtr(standard), drawn.shape[1]
    size = sum(2 * np.cos(wave * angles).mean() ** 2 for wave in LUMP_WAVES)
    statistic = as_normal(rows * size, len(LUMP_WAVES))
    return Probe("lumps", (), statistic, limit, size, SMALLEST_LUMPS, size, {"size": size})


def check_zeros(outcome: Outcome, calibration: Probe, limit: float) -> Probe:
    """Overdispersed counts have many zeros too. Then only those that a negative binomial of the
    same variance would not give are a finding of their own."""
    is_zero, chance = outcome.y == 0, outcome.zero
    if np.isnan(chance).any():
        return Probe("zeros", note="The counts of a row share one distribution.")
    variance = np.maximum(np.mean(chance * (1 - chance), axis=0), 1e-6)
    statistic = score(
        is_zero - chance, variance, np.full((len(variance), 1), variance.sum() ** -0.5)
    ).statistic
    seen, expected = int(is_zero.sum()), float(chance.mean(axis=0).sum())
    size = abs(seen - expected) / len(is_zero)
    evidence = Evidence("zeros", chance.mean(axis=0), is_zero, (f"zeros in {outcome.name}", ""))
    harm = max(calibration.harm * calibration.found, size) + 0.1
    facts = {"seen": seen, "expected": expected}
    probe = Probe("zeros", (), statistic, limit, size, SMALLEST_ZEROS, harm, facts, evidence)
    mean = outcome.mean.mean(axis=0)
    if probe.found and seen > expected and np.isfinite(mean).all():
        extra = max(np.sum((outcome.y - mean) ** 2 - mean) / (mean @ mean), 1e-9)
        spread_out = np.exp(-np.log1p(extra * mean) / extra)
        is_narrow = calibration.statistic > calibration.limit and calibration.facts["narrow"]
        if is_narrow and seen < spread_out.sum() + 2 * np.sqrt(spread_out @ (1 - spread_out)):
            return replace(probe, note="It may follow from overdispersion.")
    return probe


def _quantiles(outcome: Outcome, left_out: tuple[Array, Array]) -> Evidence:
    lower, upper = left_out
    drawn = normal_score(lower + np.random.default_rng(0).random(len(lower)) * (upper - lower))
    expected = normal_score((np.arange(len(drawn)) + 0.5) / len(drawn))
    labels = ("a replicate's residuals, in order", f"residuals of {outcome.name}")
    return Evidence("quantiles", expected, np.sort(drawn), labels)
