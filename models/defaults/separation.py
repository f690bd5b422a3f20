"""Whether hyperplanes split the classes, so that a linear classifier has no best weights."""

import numpy as np
from scipy import optimize

from workbench.results import Array

MOST_ELEMENTS = 20_000_000  # above this, each class is tested against the rest, not all at once
FIRST_ROWS = 256


def is_separable(X: Array, y: Array, classes: int, *, intercept: bool) -> bool:
    """Whether some weights put no row on the wrong side, and at least one on the right side.

    That includes partial separation, such as a category in which only one label occurs.
    """
    # Where a few rows overlap and span every direction, more rows cannot undo it.
    few = slice(None, None, len(X) // FIRST_ROWS + 1)
    if len(X) > 2 * FIRST_ROWS and classes == 2:
        design = _design(X[few], intercept)
        spans = np.linalg.eigvalsh(design.T @ design)[0] > 1e-6
        if spans and not _has_free_direction(design * (2.0 * y[few] - 1)[:, None]):
            return False
    design = _design(X, intercept)
    if classes == 2 or design.size * classes**2 > MOST_ELEMENTS:
        signs = (np.where(y == label, 1.0, -1.0) for label in range(classes == 2, classes))
        return any(_has_free_direction(design * own[:, None]) for own in signs)
    row, rival = np.nonzero(y[:, None] != np.arange(classes))
    contrasts = np.eye(classes)[y[row]] - np.eye(classes)[rival]
    return _has_free_direction((contrasts[:, :, None] * design[row, None]).reshape(len(row), -1))


def _design(X: Array, intercept: bool) -> Array:
    design = np.column_stack([X - X[0], np.ones(len(X))]) if intercept else X
    largest = np.abs(design).max(axis=0)
    return np.asarray(design / np.where(largest > 0, largest, 1))


def _has_free_direction(rows: Array) -> bool:
    """By Stiemke's theorem, either positive multiples of the rows sum to zero, or some direction
    has no negative margin and a positive one. The shortest such sum is then that direction."""
    total = rows.sum(axis=0)
    margins = rows @ (total + optimize.nnls(rows.T, -total)[0] @ rows)
    return bool(margins.max() > 1e-14 and margins.min() > -1e-7 * margins.max())
