"""Choose the metric, the step size and the route, from the modes and from short trial runs."""

import numpy as np

from workbench.results import Array
from workbench.sampling.adaptation.stand_in import (
    covers_tails_of_mode,
    leave_stand_in,
    try_bent_stand_in,
    try_stand_in,
)
from workbench.sampling.adaptation.thinning import choose_thinning
from workbench.sampling.compiled import log_densities
from workbench.sampling.nuts.chains import Chains, Metric, Records
from workbench.sampling.nuts.transition import MAX_TREE_DEPTH, SHALLOW_TREE_DEPTH

STUDENT, BENT = "Student-t stand-in", "bent Student-t stand-in"
LAPLACE, ADAPTED = "Laplace whitening", "adapted metric"
PROBES = 32
NEARLY_GAUSSIAN = 0.35  # the sd, over Laplace draws, of the log density less Laplace's
FIRST_WINDOW = 100
WINDOWS = (150, 250, 400, 400)
SHALLOW_WINDOWS = 4
SETTLING = 25  # draws at the start of a window that tell nothing about the metric
EFFICIENT_STEPS = (1.12, 0.6, 0.29, 0.14)  # for trees of 3, 7, 15 and 31 leapfrog steps


def tune_without_trial(chains: Chains) -> str | None:
    """If the posterior is nearly Gaussian, take a Gaussian's best step and return the route."""
    if not _has_one_mode(chains) or chains.target.program.stand_in or chains.target.proposals:
        return None
    u = chains.rng.standard_normal((PROBES, chains.target.program.size))
    log_ratios = log_densities(chains.target, chains.metric.position(u))[0] + np.sum(u**2, 1) / 2
    if not np.isfinite(log_ratios).all() or log_ratios.std() > NEARLY_GAUSSIAN:
        return None
    chains.student = _student_is_promising(chains)
    _shorten_trajectories(chains)
    return STUDENT if chains.student else LAPLACE


def warm_up(chains: Chains, target_accept: float | None, *, allow_student: bool = True) -> str:
    """Tune the chains by trial runs, and return the name of the route that they will take."""
    leave_stand_in(chains)
    costly = chains.target.program.layout or chains.target.program.suits_laplace_student
    if allow_student and costly and (route := _tune_stand_in(chains)):
        return route

    # Under a poor metric, whole trajectories would cost more than all the rest of the run.
    records = chains.run(FIRST_WINDOW, target_accept or 0.8, shallow=True)
    # Where gradients are cheap, they give the better draws, unless the posterior is awkward.
    if allow_student and not costly:
        awkward = records["diverging"].any() or not _is_white(chains, records)
        if awkward and (route := _tune_stand_in(chains)):
            return route
    if chains.target.program.layout and (route := _tune_followed(chains, records, target_accept)):
        return route
    route = LAPLACE
    if (
        not chains.modes[0]
        or _was_cut_short(records, SHALLOW_TREE_DEPTH)
        or not _is_white(chains, records)
    ):
        route = ADAPTED
        _learn_metric(chains, records, target_accept or 0.8)
        # Curvature that varies enough to defeat Laplace also calls for a more careful step.
        records = chains.run(FIRST_WINDOW * 2, target_accept or 0.9)
    elif target_accept is None:
        _shorten_trajectories(chains, boldly=not records["diverging"][:, SETTLING:].any())
    if any(chains.jumps) and not records["jumped"].any():
        chains.set_geometry(chains.metric, [own[:1] for own in chains.modes])
    choose_thinning(chains, _trial(chains, records)[0])
    return route


def _tune_stand_in(chains: Chains) -> str | None:
    program = chains.target.program
    bendable = program.suits_bent_student and (program.layout or _has_one_mode(chains))
    if bendable and try_bent_stand_in(chains):
        route = BENT
    elif _student_is_promising(chains) and try_stand_in(chains, chains.metric):
        route = STUDENT
    else:
        return None
    _shorten_trajectories(chains)
    return route


def _tune_followed(chains: Chains, records: Records, target_accept: float | None) -> str | None:
    """Where the coordinates follow a hierarchy well, only the scales' widths are left to learn."""
    # Even a white Gaussian needs deep trees in many dimensions, so the step is what is judged.
    small_step = chains.step_size < chains.target.program.size**-0.25 / 2
    if small_step or records["diverging"][:, SETTLING:].any():
        return None
    if not (white := _is_white(chains, records)):
        _adapt_metric(chains, records, correlated=False)
        chains.run(FIRST_WINDOW // 2, target_accept or 0.8)
    if target_accept is None:
        _shorten_trajectories(chains, boldly=white)
    return LAPLACE if white else ADAPTED


def _learn_metric(chains: Chains, records: Records, target_accept: float) -> None:
    """Adapt over growing windows, until the draws are white or trajectories stop shortening."""
    for _ in range(SHALLOW_WINDOWS):
        if _was_cut_short(records, SHALLOW_TREE_DEPTH):
            _adapt_metric(chains, records, correlated=False)
            records = chains.run(FIRST_WINDOW // 2, target_accept, shallow=True)
    _adapt_metric(chains, records, correlated=not _was_cut_short(records, SHALLOW_TREE_DEPTH))
    records = chains.run(FIRST_WINDOW, target_accept)
    for window in WINDOWS:
        earlier_steps = chains.mean_steps
        _adapt_metric(chains, records, correlated=True)
        records = chains.run(window, target_accept)
        stalled = window > WINDOWS[0] and chains.mean_steps > 0.9 * earlier_steps
        if _is_white(chains, records) or (stalled and not _was_cut_short(records, MAX_TREE_DEPTH)):
            break


def _shorten_trajectories(chains: Chains, *, boldly: bool = True) -> None:
    """Move to a nearby step at which a whole tree ends just past a unit Gaussian's U-turn."""
    most = 1.35 if boldly else 1.0
    near = [step for step in EFFICIENT_STEPS if 0.65 < step / chains.step_size < most]
    chains.step_size = near[0] if near else chains.step_size


def _has_one_mode(chains: Chains) -> bool:
    first = chains.modes[0]
    return all(
        len(own) == 1 and own[0].converged and own[0].is_among(first) for own in chains.modes
    )


def _student_is_promising(chains: Chains) -> bool:
    suits = chains.target.program.suits_laplace_student
    return suits and _has_one_mode(chains) and covers_tails_of_mode(chains)


def _trial(chains: Chains, records: Records) -> tuple[Array, Array]:
    """Return a trial run's whitened points, and the moves that NUTS made, after it settled."""
    size = chains.target.program.size
    values = records.values[:, SETTLING:]
    return values[..., :size], values[..., size : 2 * size]


def _spread(chains: Chains, records: Records) -> Array:
    """Centred draws whose covariance the metric should match: within a mode, if chains jump."""
    points, moves = _trial(chains, records)
    if any(chains.jumps) or chains.target.proposals:
        return moves.reshape(-1, moves.shape[-1]) / np.sqrt(2)
    return (points - points.mean(axis=1, keepdims=True)).reshape(-1, points.shape[-1])


def _was_cut_short(records: Records, depth: int) -> bool:
    """Whether most trajectories ran to this depth. Such draws show false correlations."""
    return bool(np.mean(records["n_steps"] == 2**depth - 1) > 0.5)


def _is_white(chains: Chains, records: Records) -> bool:
    spread = _spread(chains, records)
    with np.errstate(divide="ignore"):
        log_variances = np.log(np.mean(spread**2, axis=0))
    # Squares have about a third of the draws' information; allow for the largest of many errors.
    noise = np.sqrt(6 / len(spread) * 2 * np.log(1 + spread.shape[1]))
    if np.abs(log_variances).max() > np.log(1.7) + noise:
        return False
    if chains.metric.scale.ndim == 1:
        return True
    widest = np.linalg.norm(spread, 2) ** 2 / len(spread)
    return bool(widest < 2 * (1 + np.sqrt(2 * spread.shape[1] / len(spread))) ** 2)


def _adapt_metric(chains: Chains, records: Records, *, correlated: bool) -> None:
    """Rescale by the draws' covariance, its correlations shrunk by the share that is noise."""
    spread, frame = _spread(chains, records), chains.metric.scale
    count, size = spread.shape
    sds = _sds(spread)
    scale = frame * sds
    if frame.ndim == 2 and size > 1:
        # Shrinking keeps the frame's own correlations, so drop one that makes them worse.
        widths = np.linalg.norm(frame, axis=1)
        unmixed = spread @ frame.T / widths
        if np.sum(_correlations(unmixed) ** 2) < np.sum(_correlations(spread) ** 2):
            spread, scale = unmixed, np.diag(widths * _sds(unmixed))
    if frame.ndim == 2 and size > 1 and correlated:
        correlations, noise = _correlations(spread), 3 * size * (size - 1) / count
        kept = np.clip(1 - noise / (np.sum(correlations**2) + noise / 100), 0, 1 - 5 / count)
        scale = scale @ np.linalg.cholesky(np.eye(size) + kept * correlations)
    chains.set_geometry(Metric(chains.points.mean(axis=0), scale), chains.modes)
    chains.step_size = min(chains.step_size / sds.min(), size**-0.25)


def _sds(spread: Array) -> Array:
    return np.maximum(np.sqrt(np.mean(spread**2, axis=0)), 1e-3)


def _correlations(spread: Array) -> Array:
    """The correlation matrix without its diagonal."""
    scores = spread / _sds(spread)
    return scores.T @ scores / len(spread) * (1 - np.eye(spread.shape[1]))
