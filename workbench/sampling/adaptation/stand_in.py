"""Choose a Student-t for NUTS to follow, so that a draw costs one density and no gradient.

A Metropolis step corrects every move, so a poor stand-in shows as rejections. The danger is mass
that it seldom proposes, and no divergence would warn of that. So its tails are probed first.
"""

import math
from dataclasses import replace

import numpy as np

from workbench.results import Array
from workbench.sampling.adaptation.bending import bend_metric, bent_axes
from workbench.sampling.compiled import log_densities
from workbench.sampling.nuts.chains import Chains, Metric
from workbench.sampling.nuts.student import log_student

TRIAL_DRAWS = 50
THINNED_IF_CHEAP, THINNED_IF_COSTLY, MOST_REJECTED = 0.12, 0.25, 0.4  # shares of rejected moves
CHEAP = 1e5  # the cost of a transition
REPEATED = 0.07  # the share of draws that thinning would leave the same as the last
HEAVIER = 3.0  # nats by which the posterior may exceed the stand-in, far out in a tail
SHOULDER, TAIL, PROBES = 2.5, 4.0, 8  # in sds; and the number of probes at each shoulder
NARROWER, WIDER = -3.0, 1.5  # log ratios at a shoulder; a funnel's neck and mouth lie beyond
LONGEST_REJECTION = 40  # a longer stay shows a tail heavier than the stand-in's
LONG_REJECTION, LONG_SHARE = 7, 0.008  # so do many shorter ones, which ruin the tails' ESS


def covers_tails_of_mode(chains: Chains) -> bool:
    """Whether no tail is heavier than that of a Student-t with Laplace's centre and scale."""
    axes = np.eye(chains.target.program.size)
    probes = np.concatenate([reach * axes for reach in (-8, -4, 4, 8)])
    log_ratios = _log_ratios(chains, chains.metric, probes) - chains.modes[0][0].log_peak
    return bool(log_ratios.max() < HEAVIER)


def try_stand_in(chains: Chains, metric: Metric) -> bool:
    """Return whether a trial run went well. If not, put the chains' settings back as they were."""
    earlier_metric, earlier_step = chains.metric, chains.step_size
    chains.student, chains.step_size = True, 1.5 * len(metric.centre) ** -0.25
    chains.set_geometry(metric, chains.modes)
    if (rejected := 1 - chains.run(TRIAL_DRAWS, 0.8)["passed"].mean()) < MOST_REJECTED:
        if rejected > (THINNED_IF_CHEAP if chains.transition_cost < CHEAP else THINNED_IF_COSTLY):
            chains.thinning = math.ceil(math.log(REPEATED, rejected))
        return True
    chains.student, chains.step_size = False, earlier_step
    chains.set_geometry(earlier_metric, chains.modes)
    return False


def try_bent_stand_in(chains: Chains) -> bool:
    metric = bend_metric(chains.target, chains.metric)
    return metric is not None and _covers_tails(chains, metric) and try_stand_in(chains, metric)


def leave_stand_in(chains: Chains) -> None:
    chains.student, chains.thinning = False, 1
    chains.set_geometry(replace(chains.metric, bend=None), chains.modes)


def sticks(passed: Array) -> bool:
    """Whether chains stayed so long in one place that the stand-in must be given up."""
    runs = np.diff(np.flatnonzero(np.pad(passed, ((0, 0), (1, 1)), constant_values=1))) - 1
    share = runs[runs >= LONG_REJECTION].sum() / passed.size
    return bool(runs.max() > LONGEST_REJECTION or share > LONG_SHARE)


def _covers_tails(chains: Chains, metric: Metric) -> bool:
    """Move typical points out along each bent axis, in both directions."""
    program = chains.target.program
    typical = chains.rng.standard_normal((PROBES, program.size))
    level = np.median(_log_ratios(chains, metric, typical))
    moved = np.arange(program.size) == bent_axes(program)[:, None, None]

    def at(reach: float, points: Array) -> Array:
        probes = np.array([np.where(moved, end, points) for end in (-reach, reach)])
        return _log_ratios(chains, metric, probes) - level

    shoulders = np.median(at(SHOULDER, typical), axis=-1)
    even = np.all((shoulders > NARROWER) & (shoulders < WIDER))
    return bool(even and at(TAIL, typical[:2]).max() < HEAVIER)


def _log_ratios(chains: Chains, metric: Metric, u: Array) -> Array:
    """The posterior's log density less the stand-in's, up to a constant."""
    flat = u.reshape(-1, u.shape[-1])
    log_density = log_densities(chains.target, metric.position(flat))[0] + metric.log_bend(flat)
    return np.asarray(log_density - log_student(flat)).reshape(u.shape[:-1])
