"""The perceptron, its kernel form and the hard-margin SVM, all without a bias (CAM-4).

Rows of X are examples and t is -1 or +1. Each method finds w = Σ a_n t_n x_n with every a_n ≥ 0.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from workbench.results import Array

MOST_UPDATES = 100_000


class Separator(NamedTuple):
    """`a` counts the perceptron's updates on each row, or holds the SVM's Lagrange multipliers."""

    w: Array
    a: Array


def hard_margin_svm(X: Array, t: Array) -> Separator:
    """Minimise ‖w‖² / 2 subject to t_n w'x_n ≥ 1. The margin is 1 / ‖w‖.

    With no bias the dual has no equality constraint. Its solution is then proportional to that of
    a non-negative least-squares problem, which takes finitely many steps.
    """
    rows = _signed_rows(X, t)
    system = np.vstack([rows.T / (np.abs(rows).max() or 1), np.ones(len(rows))])
    a = optimize.nnls(system, np.eye(1, len(system), len(system) - 1)[0])[0]
    w = np.linalg.lstsq(rows[a > 0], np.ones(np.sum(a > 0)))[0]  # support vectors have margin 1
    if np.min(rows @ w) < 1 - 1e-6:
        raise ValueError(
            "The classes are not separable by a hyperplane through the origin, or only by a margin "
            "below about 1e-7 of the longest row. Add a column of ones, or use a richer kernel; "
            "SignClassifier and LogisticRegression allow for wrong labels."
        )
    return Separator(w, a * (w @ w) / a.sum())


def svm_lagrangian(w: Array, a: Array, X: Array, t: Array) -> float:
    """L = ‖w‖² / 2 - Σ a_n (t_n w'x_n - 1)"""
    return float(w @ w / 2 - a @ (t * (X @ w) - 1))


def perceptron(X: Array, t: Array, most_updates: int = MOST_UPDATES) -> Separator:
    """Pass over the rows from w = 0, adding t_n x_n whenever t_n w'x_n ≤ 0, until none is wrong."""
    hard_margin_svm(X, t)  # on inseparable data, say so instead of looping
    rows = _signed_rows(X, t)
    w, a, n = np.zeros(rows.shape[1]), np.zeros(len(rows), int), -1
    while (n := _next_mistake(rows @ w, n, a, most_updates)) >= 0:
        w += rows[n]
        a[n] += 1
    return Separator(w, a)


def kernel_perceptron(gram: Array, t: Array, most_updates: int = MOST_UPDATES) -> Array:
    """Return the counts a, given gram[m, n] = k(x_m, x_n). Predict by sgn Σ a_m t_m k(x_m, x)."""
    hard_margin_svm(kernel_features(gram), t)
    signed = _signed_rows(_signed_rows(gram, t).T, t)
    margins, a, n = np.zeros(len(t)), np.zeros(len(t), int), -1
    while (n := _next_mistake(margins, n, a, most_updates)) >= 0:
        margins += signed[n]
        a[n] += 1
    return a


def kernel_features(gram: Array) -> Array:
    """Rows whose inner products are `gram`. On these, `hard_margin_svm` is the kernel SVM."""
    gram = np.asarray(gram, float)
    square = gram.ndim == 2 and gram.size and len(gram) == gram.shape[1]
    if square and np.abs(gram - gram.T).max() <= 1e-9 * np.abs(gram).max() < np.inf:
        variances, axes = np.linalg.eigh(gram)
        if variances[0] >= -1e-9 * variances[-1]:
            return np.asarray(axes * np.sqrt(variances * (variances > 1e-13 * variances[-1])))
    raise ValueError("A Gram matrix must be finite, symmetric and positive semidefinite.")


def bayes_point(draws: Array) -> Array:
    """The direction of the mean of unit vectors: the one that is closest to them on average."""
    mean = draws.reshape(-1, draws.shape[-1]).mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def _next_mistake(margins: Array, last: int, counts: Array, most_updates: int) -> int:
    """The first wrong row after `last`, going round; -1 once a whole pass would be clean."""
    wrong = np.flatnonzero(margins <= 0)
    if len(wrong) and counts.sum() >= most_updates:
        raise ValueError(
            f"The classes are separable, but so narrowly that {most_updates:,} updates were not "
            "enough. Raise most_updates, rescale the columns, or use hard_margin_svm."
        )
    return int(wrong[np.searchsorted(wrong, last, "right") % len(wrong)]) if len(wrong) else -1


def _signed_rows(X: Array, t: Array) -> Array:
    X, t = np.asarray(X, float), np.asarray(t)
    if X.ndim != 2 or not X.size or t.shape != X.shape[:1] or not np.isfinite(X).all():
        raise ValueError(f"X must be finite, with a row for each t; got {X.shape} and {t.shape}.")
    if not np.isin(t, (-1, 1)).all():
        raise ValueError("t must hold only -1 and +1.")
    return np.asarray(X * t[:, None])
