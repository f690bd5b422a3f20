"""Keep one transition in several, where they are cheap and successive ones are alike."""

import numpy as np

from workbench.results import Array
from workbench.sampling.nuts.chains import Chains, Records
from workbench.sampling.target import Target
from workbench.stories.sites import unflatten

MOST_THINNING = 8
THINNED_DRAW_COST = 1e7
TRIAL_DRAWS = 100
FEWEST_EFFECTIVE, AIMED_EFFECTIVE = 0.2, 0.35  # as shares of the draws
FURTHER_DRAW_COST = 4e7
BATCHES = 20  # in each chain
SLOWEST = 16  # columns that are looked at closely


def choose_thinning(chains: Chains, points: Array) -> None:
    """Before sampling, from the whitened points of a trial run."""
    affordable = THINNED_DRAW_COST / chains.transition_cost
    thinning = min(_thinning_for(points), affordable)
    if thinning >= 2 and chains.target.identified:
        # A network's weights wander slowly, while the outputs that matter may mix well.
        thinning = min(thinning, _thinning_for(_mattering(chains.target, chains.run(TRIAL_DRAWS))))
    chains.thinning = int(np.clip(thinning, 1, MOST_THINNING))


def further_thinning(chains: Chains, records: Records) -> int:
    """After sampling: how many times longer the run should be, if too few draws were effective."""
    most = min(FURTHER_DRAW_COST / chains.transition_cost, 2 * MOST_THINNING)
    affordable = most // chains.thinning
    if affordable < 2 or records.table.shape[1] < 10 * BATCHES:
        return 1
    series = _mattering(chains.target, records)
    if not (series := series[..., np.ptp(series, axis=1).all(axis=0)]).size:
        return 1
    series = series[..., np.argsort(_batch_autocorrelation_times(series))[-SLOWEST:]]
    low, middle, high = np.quantile(series, [0.05, 0.5, 0.95], axis=(0, 1))
    events = np.concatenate([series < low, series < middle, series > high], axis=-1)
    slowest = _batch_autocorrelation_times(events).max()
    if slowest * FEWEST_EFFECTIVE < 1:
        return 1
    return int(min(np.ceil(slowest * AIMED_EFFECTIVE), affordable))


def _mattering(target: Target, records: Records) -> Array:
    """The values of the sites that the model says are identified, as (chain, draw, column)."""
    values = unflatten(target.program.outputs, records.values)
    names = [name for name in values if name in (target.identified or ())] or values
    return np.concatenate(
        [values[name].reshape(*records.table.shape[:2], -1) for name in names], -1
    )


def _batch_autocorrelation_times(series: Array) -> Array:
    """Within chains. If they disagree, more draws would not help."""
    length = series.shape[1] // BATCHES
    batches = series[:, : BATCHES * length].reshape(len(series), BATCHES, length, -1)
    between = batches.mean(axis=2).var(axis=1, ddof=1).mean(axis=0)
    return np.asarray(length * between / np.maximum(series.var(axis=1).mean(axis=0), 1e-300))


def _thinning_for(points: Array) -> float:
    """For the slowest column of (chain, draw, column), judged from one lag."""
    centred = points - points.mean(axis=(0, 1))
    signed, sizes = (_autocorrelation_time(series) for series in (centred, np.abs(centred)))
    # Where only sizes are slow, draws alternate in sign, and thinning would undo that gain.
    return float(max(np.ceil(signed / 2), sizes // 2.5))


def _autocorrelation_time(series: Array) -> float:
    series = series - series.mean(axis=(0, 1))
    lagged = np.mean(series[:, 1:] * series[:, :-1], axis=(0, 1))
    correlation = np.max(lagged / np.maximum(np.mean(series**2, axis=(0, 1)), 1e-300))
    # The largest of many estimates is too large by about this much, on Fisher's scale.
    excess = np.sqrt(2 * np.log(series.shape[-1]) / series[..., 0].size)
    return float(np.exp(2 * (np.arctanh(np.clip(correlation, -0.999, 0.999)) - excess)))
