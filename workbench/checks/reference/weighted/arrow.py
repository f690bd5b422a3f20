"""Gaussians whose precision is an arrow: small independent blocks, and a border that ties them.

    [ A   B ]     A is block diagonal, with one block for each group.
    [ B'  C ]

One gradient gives a column of every block at once, so the cost does not grow with their number.
"""

from typing import NamedTuple

import numpy as np

from workbench.checks.reference.log_density import BatchedDensity
from workbench.results import Array

FEWEST_GROUPS = 4
LARGEST_BLOCK = 8
LEAST_PIVOT = 1e-14  # of a precision with unit diagonal


class Layout(NamedTuple):
    """Indices of scalars: `blocks` as (groups, size of a block), and the `border`."""

    blocks: Array
    border: Array

    @property
    def order(self) -> Array:
        return np.concatenate([self.blocks.ravel(), self.border])

    @property
    def probes(self) -> list[Array]:
        """The scalars that move together for each column of the precision."""
        return [*self.blocks.T, *self.border[:, None]]


def find_layout(density: BatchedDensity, inner: Array, point: Array, steps: Array) -> Layout:
    """Try as groups each axis that sites share, and keep the one that leaves the least border."""
    sites = [
        np.flatnonzero(density.owners == name).reshape(shape)
        for name, shape in density.latents
        if inner[density.owners == name].all()
    ]
    best = np.empty((0, 0), int)
    for length in sorted({n for site in sites for n in site.shape if n >= FEWEST_GROUPS})[::-1]:
        blocks = np.empty((length, 0), int)
        for site in (site for site in sites if length in site.shape):
            own = np.moveaxis(site, site.shape.index(length), 0).reshape(length, -1)
            wider = np.hstack([blocks, own])
            if wider.shape[1] <= LARGEST_BLOCK and _are_independent(density, wider, point, steps):
                blocks = wider
        best = max(best, blocks, key=lambda blocks: blocks.size - blocks.shape[1])
    return Layout(best, np.setdiff1d(np.flatnonzero(inner), best))


def _are_independent(density: BatchedDensity, blocks: Array, point: Array, steps: Array) -> bool:
    """Any two groups' numbers differ in some binary digit, so one probe a digit tries all pairs."""
    moved = np.arange(len(blocks)) >> np.arange(len(blocks).bit_length())[:, None] & 1
    points = np.tile(point, (len(moved) + 1, 1))
    sizes = np.random.default_rng(0).uniform(0.5, 1, blocks.shape) * steps[blocks]
    points[1:, blocks] += moved[:, :, None] * sizes
    gradients = density.gradients(points, keep=1)[:, blocks]
    changes = np.abs(gradients[1:] - gradients[0]) * sizes
    return bool(changes[moved == 0].max() <= 1e-6 * np.median(changes[moved == 1]))


class Arrow(NamedTuple):
    """A root R of the covariance, for each of a batch. Vectors are (batch, any, scalars)."""

    block_root: Array  # (batch, groups, size, size), of the inverse of A
    coupling: Array  # (batch, scalars in blocks, border): block_root' B
    border_root: Array  # of the inverse of the Schur complement
    log_volume: Array  # log |R|

    @classmethod
    def of(cls, columns: Array, layout: Layout) -> "Arrow":
        """`columns` is the precision times each probe, as (batch, probes, scalars in order)."""
        (groups, size), count, split = layout.blocks.shape, len(columns), layout.blocks.size
        A = columns[:, :size, :split].reshape(count, size, groups, size).transpose(0, 2, 1, 3)
        B = columns[:, size:, :split].mT.reshape(count, groups, size, len(layout.border))
        block_root, block_volumes = _inverse_root(A)
        coupling = (block_root.mT @ B).reshape(count, split, len(layout.border))
        border_root, border_volume = _inverse_root(
            columns[:, size:, split:] - coupling.mT @ coupling
        )
        return cls(block_root, coupling, border_root, block_volumes.sum(axis=1) + border_volume)

    def rows(self, chosen: Array) -> "Arrow":
        return Arrow(*(part[chosen] for part in self))

    def colour(self, u: Array) -> Array:
        """R u, which has the covariance if u is standard normal."""
        split = self.coupling.shape[1]
        border = u[..., split:] @ self.border_root.mT
        blocks = _by_block(self.block_root, u[..., :split] - border @ self.coupling.mT)
        return np.concatenate([blocks, border], axis=-1)

    def whiten(self, gradient: Array) -> Array:
        """R' g, the gradient with respect to u."""
        split = self.coupling.shape[1]
        blocks = _by_block(self.block_root.mT, gradient[..., :split])
        border = (gradient[..., split:] - blocks @ self.coupling) @ self.border_root
        return np.concatenate([blocks, border], axis=-1)


def _by_block(matrices: Array, vectors: Array) -> Array:
    grouped = vectors.reshape(*vectors.shape[:2], *matrices.shape[1:3])
    product = np.zeros_like(grouped)
    for row, column in np.ndindex(matrices.shape[2:]):  # much quicker than matmul, for so few
        product[..., row] += matrices[:, None, :, row, column] * grouped[..., column]
    return product.reshape(vectors.shape)


def _inverse_root(precision: Array) -> tuple[Array, Array]:
    """R with R R' = precision⁻¹, and log |R|. Curvature of the wrong sign is taken at its size."""
    size = precision.shape[-1]
    unit = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(precision, axis1=-2, axis2=-1)), 1e-200))
    log_units = np.log(unit).sum(axis=-1)
    if size <= 1:
        return unit[..., None] * np.ones(size), log_units
    balanced = unit[..., None] * (precision + precision.mT) / 2 * unit[..., None, :]
    flat = np.nan_to_num(balanced, nan=0, posinf=0, neginf=0).reshape(-1, size, size)
    root, log_volume = _balanced_inverse_root(flat)
    return unit[..., None] * root.reshape(precision.shape), log_units + log_volume.reshape(
        log_units.shape
    )


def _balanced_inverse_root(matrices: Array) -> tuple[Array, Array]:
    try:
        lower = np.linalg.cholesky(matrices)
        pivots = np.diagonal(lower, axis1=1, axis2=2)
        return np.linalg.inv(lower).mT, -np.log(pivots).sum(axis=1)
    except np.linalg.LinAlgError:
        if matrices.size > 4096 and len(matrices) > 1:
            roots, volumes = zip(
                *map(_balanced_inverse_root, np.array_split(matrices, 2)), strict=True
            )
            return np.concatenate(roots), np.concatenate(volumes)
    curvatures, axes = np.linalg.eigh(matrices)
    widths = 1 / np.sqrt(np.maximum(np.abs(curvatures), LEAST_PIVOT))
    return axes * widths[:, None], np.log(widths).sum(axis=1)
