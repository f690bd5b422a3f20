"""The principal axes of the inputs, along which default priors are scaled.

A prior scaled column by column is far too narrow along the thin axes of correlated columns.
Everything here comes from a QR of the rows: the covariance of year, year² and year³ has too few
digits left to invert.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from workbench.models.defaults.scales import Scale
from workbench.models.parts.linear import Intercept, is_free
from workbench.models.parts.rows import reduce_rows
from workbench.models.parts.settings import Setting, is_learnt
from workbench.results import Array

ROUNDING = 1e-14  # an axis this thin, beside the size of its columns' values, is not spanned
THICK = 1e-4  # an axis this wide survives being squared
CLEAR = 3.5  # standard errors
FEWEST_SPARE_ROWS = 5  # and one for each output; with fewer, the noise keeps its prior's tail
FEW_COLUMNS, MANY_COLUMNS = 8, 200
FIRST_ROWS = 1000


@dataclass(frozen=True)
class PrincipalAxes:
    """Of the standardised columns. The data is `saturated` if a plane goes through every row."""

    columns: Scale
    directions: Array  # (column, axis), orthonormal
    sds: Array  # of the rows along each axis, or 1 where they do not span it
    spanned: Array
    spare_rows: int
    noise_sds: Array  # of each output, about its least-squares plane
    clear_slopes: Array  # (axis, output): least squares where it is clearly not 0, and else 0

    @classmethod
    def of(cls, X: Array, y: Array | None = None, *, centred: bool = True) -> Self:
        (count, size), columns = X.shape, Scale.of(X, centred=centred)
        outputs = np.empty((count, 0)) if y is None else y.reshape(count, -1)
        origin = outputs.mean(axis=0) * centred

        def rows(block: slice) -> Array:
            standard = (X[block] - columns.centre) / columns.spread
            return np.hstack([standard, outputs[block] - origin])

        R = reduce_rows(rows, count, size + outputs.shape[1]) / np.sqrt(count)
        left, lengths, right = _singular(R[:, :size])
        sds = np.pad(lengths, (0, size - len(lengths)))
        magnitudes = np.sqrt(size) + np.abs(columns.centre) / columns.spread
        spanned = sds > ROUNDING * np.abs(right) @ magnitudes
        spare_rows = count - int(spanned.sum()) - centred
        along = np.pad(left.T @ R[:, size:], ((0, size), (0, 0)))
        explained = along[:size] * spanned[:, None]
        left_over = np.maximum(np.sum(R[:, size:] ** 2, axis=0) - np.sum(explained**2, axis=0), 0)
        clear = explained**2 * spare_rows > CLEAR**2 * left_over
        sds = np.where(spanned, sds, 1.0)
        noise_sds = np.sqrt(left_over * count / max(spare_rows, 1))
        slopes = explained * clear / sds[:, None]
        return cls(columns, right.T, sds, spanned, spare_rows, noise_sds, slopes)

    @classmethod
    def of_labels(cls, X: Array, labels: Array, *, centred: bool = True) -> Self:
        """With an indicator of each class as the outputs."""
        return cls.of(X, labels[:, None] == np.unique(labels), centred=centred)

    @property
    def saturated(self) -> bool:
        return self.spare_rows <= 0

    @property
    def stretches(self) -> Array:
        """By how much a prior that regularises should stretch each axis.

        A few columns are whitened. Among many, most thin axes hold only noise, so those alone are
        stretched along which y clearly changes.
        """
        needed = self.clear_slopes.any(axis=1) & (self.sds < 1) | (len(self.sds) <= FEW_COLUMNS)
        return np.where(needed & (not self.saturated), 1 / self.sds, 1.0)

    def whitening(self) -> Array:
        """The symmetric matrix that applies those stretches to standardised rows."""
        return np.asarray(self.directions * self.stretches @ self.directions.T)

    def unit_weights(self) -> Array:
        """As (column, axis), in the columns' units: each moves the output by an sd of 1."""
        standard = np.eye(len(self.sds)) if self.saturated else self.directions / self.sds
        return np.asarray(standard / self.columns.spread[:, None])


def _singular(R: Array) -> tuple[Array, Array, Array]:
    """The SVD. With many columns and no thin axis, squaring loses little and saves seconds."""
    if len(R) >= R.shape[1] > MANY_COLUMNS:
        squares, axes = np.linalg.eigh(R.T @ R)
        if squares[0] > THICK * squares[-1]:
            lengths, axes = np.sqrt(squares[::-1]), axes[:, ::-1]
            return R @ axes / lengths, lengths, axes.T
    return np.linalg.svd(R)


def triangular_root(root: Array) -> Array:
    """The Cholesky factor of root root', which is never formed."""
    lower = np.linalg.qr(root.T, mode="r").T
    return np.asarray(lower * np.sign(np.diag(lower)))


def sd_and_correlation(root: Array) -> tuple[Array, Array]:
    """Split the covariance root root' into sds and the Cholesky factor of a correlation."""
    sds = np.linalg.norm(root, axis=1)
    return sds, triangular_root(root / sds[:, None])


def g_prior(axes: PrincipalAxes, output_sd: Array | float) -> tuple[Array, Array]:
    """Zellner's prior, with covariance output_sd² (X'X / n)⁻¹, as sds and a correlation."""
    return sd_and_correlation(output_sd * axes.unit_weights())


def design_notes(X: Array, *, centred: bool, learnt_noises: int = 0) -> list[str]:
    """Say where the inputs alone show that the data cannot decide."""
    # Where a few rows span every direction, with many to spare, more rows cannot undo it.
    few = X[:: max(1, len(X) // (FIRST_ROWS + 2 * X.shape[1]))]
    if len(few) > X.shape[1] + FEWEST_SPARE_ROWS + learnt_noises and _clearly_span(few, centred):
        return []
    axes = PrincipalAxes.of(few, centred=centred)
    if len(few) < len(X) and not axes.spanned.all():
        axes = PrincipalAxes.of(X, centred=centred)
    if axes.saturated:
        return [
            f"There are only {len(X):,} rows for {X.shape[1] + centred:,} weights, so the data "
            "cannot tell signal from noise, and the prior decides."
        ]
    notes = []
    if not axes.spanned.all():
        involved = np.linalg.norm(axes.directions[:, ~axes.spanned], axis=1) > 1e-3
        listed = ", ".join(map(str, np.flatnonzero(involved)[:10]))
        notes.append(
            "Some columns of X are constant, or combinations of others (counting from 0: "
            f"{listed}{', …' * int(involved.sum() > 10)}). The prior decides how their weights "
            "are shared out."
        )
    if learnt_noises and axes.spare_rows < FEWEST_SPARE_ROWS + learnt_noises:
        notes.append(
            f"The rows outnumber the weights by only {axes.spare_rows}, so the prior decides how "
            "large the noise can be, and with it the width of every interval."
        )
    return notes


def _clearly_span(X: Array, centred: bool) -> bool:
    """Whether no axis is at all thin, which a Cholesky factor shows far sooner than an SVD."""
    columns = Scale.of(X, centred=centred)
    standard = (X - columns.centre) / columns.spread
    magnitude = np.sum(np.sqrt(X.shape[1]) + np.abs(columns.centre) / columns.spread)
    least = max(THICK, ROUNDING * magnitude) ** 2 * np.eye(X.shape[1])
    return bool(lapack.dpotrf(standard.T @ standard / len(X) - least)[1] == 0)


def regression_notes(X: Array, intercept: Intercept, noise_sd: Setting) -> list[str]:
    return design_notes(X, centred=is_free(intercept), learnt_noises=is_learnt(noise_sd))
