"""A classifier's default prior: a few times wider than what one average row of the data tells.

A column's sd is a poor scale for a logit, since rows far from the boundary carry no information.
The Fisher information I counts only the rows that do, so the covariance is WIDTH² (I / n)⁻¹.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from workbench.models.defaults.scales import WEAK
from workbench.models.defaults.separation import is_separable
from workbench.models.defaults.whitening import PrincipalAxes, sd_and_correlation, triangular_root
from workbench.results import Array

WIDTH = 2.0
USUAL_EPSILON = 0.05  # stands for a flip rate that is not known
MOST_STEPS = 60
CACHED_ELEMENTS = 2**16
NO_INFORMATION = 1e-8  # a row, along a whitened direction
STEP_NATS = 4.0  # for each weight: what a wide prior's volume adds to the evidence for a step


class LogisticPrior(NamedTuple):
    """The weights' prior and, independent of it, that of the logit at the inputs `at`."""

    sd: Array
    correlation: Array
    at: Array
    level_sd: float
    unbounded: bool  # whether the likelihood leaves some direction to the prior


class Maximum(NamedTuple):
    weights: Array
    margins: Array  # each row's signed logit
    information: Array


def unit_information_prior(
    X: Array, y: Array, classes: int, *, centred: bool, offset: float, epsilon: float | None
) -> LogisticPrior:
    """With several classes, average the covariances of each class against the rest.

    `epsilon` is the chance of a flipped label, or None if that is learnt.
    """
    axes, size = PrincipalAxes.of_labels(X, y, centred=centred), X.shape[1]
    # Each column of `basis` holds the weights, and then the logit at the mean row.
    basis = linalg.block_diag(axes.unit_weights(), 1.0)
    seen = np.append(axes.spanned, centred) & (not axes.saturated)
    roots, unbounded = [WEAK * basis[:, ~seen]], False
    if seen.any():
        design = (X - axes.columns.centre) @ basis[:-1, seen] + basis[-1, seen]
        damping = np.append(axes.sds * axes.stretches, 1.0)[seen]
        labels = range(classes == 2, classes)
        for label in labels:
            root, free = _against_the_rest(design, y == label, offset, epsilon, damping)
            roots.append(basis[:, seen] @ root / np.sqrt(len(labels)))
            unbounded |= free
    joint = triangular_root(np.hstack(roots))
    weights = joint[:size, :size]
    at = axes.columns.centre - linalg.solve_triangular(weights.T, joint[-1, :-1])
    return LogisticPrior(*sd_and_correlation(weights), at, float(joint[-1, -1]), unbounded)


def _against_the_rest(
    design: Array, own: Array, offset: float, epsilon: float | None, damping: Array
) -> tuple[Array, bool]:
    """A root of the prior covariance on a whitened design, and whether the data is separated.

    `damping` scales the prior along each axis, where it has to regularise.
    """
    flips = USUAL_EPSILON if epsilon is None else epsilon
    signs = 2.0 * own - 1
    _, margins, information = fisher_scoring(design, signs, offset, flips)
    precisions, directions = np.linalg.eigh(information / len(design))
    free = precisions < NO_INFORMATION
    if flips:
        free |= _step_competes(margins, epsilon, design.shape[1])
    elif free.any() and not is_separable(design, own, 2, intercept=False):
        free[:] = False  # a few rows lie so far out that the rest look like one point
    if free.all():
        # Only the boundary's place is known. Rows far from it must not set the scale.
        nearness = 1 / (1 + (margins / (3 * np.median(np.abs(margins)) + 1e-9)) ** 2)
        precisions, directions = np.linalg.eigh(_gram(design, nearness) / nearness.sum())
        return damping[:, None] * directions * WEAK / np.sqrt(np.maximum(precisions, 1e-16)), True
    sds = WIDTH / np.sqrt(np.maximum(precisions, 1e-16))
    if free.any():
        sds[free] = WEAK + WIDTH * _length_to_separate(
            signs[:, None] * (design @ directions[:, free]), margins
        )
    return directions * sds, bool(free.any())


def _length_to_separate(rows: Array, margins: Array) -> float:
    """How far the unbounded weights must go to outweigh the rest on the rows that they separate.

    A narrower prior would pull on the other weights. `rows` are signed, in those directions.
    """
    others = margins - rows @ (margins @ rows / len(rows))
    lengths = np.linalg.norm(rows, axis=1)
    return float(np.max(-others / np.maximum(lengths, 0.5), where=lengths > 0.5, initial=0.0))


def _step_competes(margins: Array, epsilon: float | None, size: int) -> bool:
    """With flipped labels, the likelihood levels off as the weights grow. Is that level high?"""
    smooth, allowance = _log_likelihood(margins, epsilon or USUAL_EPSILON), STEP_NATS * (size + 1)
    if epsilon is None:  # it then rises to suit the step, along a ridge that holds more mass
        epsilon, allowance = max(float(np.mean(margins <= 0)), 1e-9), 1.5 * allowance
    return _log_likelihood(1e9 * margins, epsilon) > smooth - allowance


def fisher_scoring(design: Array, signs: Array, offset: float, epsilon: float) -> Maximum:
    """Maximise the likelihood."""
    weights = np.zeros(design.shape[1])
    margins, ridge = signs * offset, 1e-15 * len(design) * np.eye(design.shape[1])
    best = _log_likelihood(margins, epsilon)
    for _ in range(MOST_STEPS):
        chances = special.expit(np.clip(margins, -300, 300) * [[1], [-1]])
        slope = (1 - 2 * epsilon) * chances[0] * chances[1]
        right, wrong = epsilon + (1 - 2 * epsilon) * chances
        information = _gram(design, slope / right * slope / wrong)
        score = signs * slope / right @ design
        step = np.linalg.solve(information + ridge, score)
        if score @ step < 1e-10:
            break
        change = signs * (design @ step)
        while (reached := _log_likelihood(margins + change, epsilon)) < best - 1e-6:
            step, change = step / 2, change / 2
        weights, margins, best = weights + step, margins + change, reached
    return Maximum(weights, margins, information)


def _log_likelihood(margins: Array, epsilon: float) -> float:
    if not epsilon:
        return float(special.log_expit(margins).sum())
    return float(np.log(epsilon + (1 - 2 * epsilon) * special.expit(margins)).sum())


def _gram(design: Array, weights: Array) -> Array:
    step = max(CACHED_ELEMENTS // design.shape[1], design.shape[1])
    blocks = (slice(start, start + step) for start in range(0, len(design), step))
    parts = (design[rows] * np.sqrt(weights[rows, None]) for rows in blocks)
    return np.asarray(sum(part.T @ part for part in parts))


def separation_notes(X: Array, y: Array, classes: int, *, centred: bool, whiten: bool) -> list[str]:
    """With `whiten`, a boundary along a thin axis is not lost in rounding."""
    if whiten:
        axes = PrincipalAxes.of(X, centred=centred)
        X = (X - axes.columns.centre) @ (axes.unit_weights() * (axes.spanned | axes.saturated))
    if not is_separable(X, y, classes, intercept=centred):
        return []
    return [
        "The classes are separable, wholly or in part, so the likelihood has no maximum. "
        "Only the prior bounds the weights, so the prior decides their size."
    ]
