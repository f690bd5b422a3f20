"""A Gaussian process along the eigenvectors of C, where every formula is a sum over rows.

Settings that differ only in the noise, the mean or an overall amplitude share those eigenvectors.
So a lattice over three settings needs one decomposition for each length scale, not for each node.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from workbench.exact.kernels import GivenProcess, Solver, gram, variances
from workbench.exact.mixture import blocks
from workbench.results import Array, Values

KEPT_ELEMENTS = 2**25  # of eigenvectors: 256 MB
SHARED_BY = 6  # fewer nodes than this are cheaper to factor one by one


class Slice(NamedTuple):
    """Nodes that share eigenvectors. Arrays are (nodes, rows) or (nodes, 1)."""

    nodes: Array
    key: tuple[float, ...]
    scale: Array  # C is this times the matrix that was decomposed
    mean: Array
    residuals: Array  # y - mean, along the eigenvectors
    spectrum: Array  # of C, with the jitter
    noise: Array  # the variance of y given f
    jitter: Array

    @property
    def total(self) -> Array:
        """The eigenvalues of K."""
        return np.asarray(self.spectrum + self.noise)

    def clean(self) -> tuple[Array, Array]:
        """The posterior mean and variance of f - mean, along the eigenvectors."""
        share = self.spectrum / self.total
        return share * self.residuals, share * self.noise


class Spectra(Solver):
    def __init__(self, given: GivenProcess) -> None:
        super().__init__(given)
        self.priors = self.shaping | self.learnt  # the lattice varies the first settings least
        self._summaries: dict[tuple[float, ...], tuple[Array, float]] = {}
        self.decompose = functools.lru_cache(max(1, KEPT_ELEMENTS // len(self.y) ** 2))(self._eigh)

    def values(self, key: tuple[float, ...]) -> dict[str, Any]:
        """The settings of the matrix that is decomposed."""
        ends = np.cumsum([math.prod(prior.shape) for prior in self.shaping.values()], dtype=int)
        shaping = dict(zip(self.shaping, np.split(np.array(key), ends), strict=False))
        return {**self.settings, **shaping, **dict.fromkeys(self.amplitudes, 1.0)}

    def axes(self, key: tuple[float, ...]) -> Array:
        return self.decompose(key)[1]

    def slices(self, learnt: Values) -> Iterator[Slice]:
        """`learnt` holds each learnt setting as (nodes, *shape)."""
        for key, nodes in self._groups(learnt):
            yield from self._slices(learnt, key, nodes)

    def log_evidence(self, learnt: Values) -> Array:
        result = np.empty(_count(learnt))
        for key, nodes in self._groups(learnt):
            if self.shaping and len(nodes) < SHARED_BY and key not in self._summaries:
                result[nodes] = self._by_cholesky(learnt, key, nodes)
                continue
            for part in self._slices(learnt, key, nodes):
                total = part.total
                result[part.nodes] = -np.sum(np.log(total) + part.residuals**2 / total, axis=1) / 2
        return result - len(self.y) * np.log(2 * np.pi) / 2

    def at_rows(self, part: Slice, rows: Array) -> tuple[Array, Array]:
        """The mean and variance of f at new rows, as (nodes, rows)."""
        values, total = self.values(part.key), part.total
        cross = self.axes(part.key).T @ gram(self.kernel, values, self.X, rows)
        explained = part.scale / total @ cross**2
        return (
            part.mean + part.scale * part.residuals / total @ cross,
            part.scale * np.maximum(variances(self.kernel, values, rows) - explained, 0),
        )

    def _groups(self, learnt: Values) -> Iterator[tuple[tuple[float, ...], Array]]:
        count = _count(learnt)
        columns = [learnt[name].reshape(count, -1) for name in self.shaping]
        keys = np.hstack([np.empty((count, 0)), *columns])
        order = np.lexsort(keys.T) if columns else np.arange(count)
        changes = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
        return ((tuple(keys[nodes[0]]), nodes) for nodes in np.split(order, changes))

    def _eigh(self, key: tuple[float, ...]) -> tuple[Array, Array]:
        return np.linalg.eigh(gram(self.kernel, self.values(key), self.X))

    def _slices(self, learnt: Values, key: tuple[float, ...], nodes: Array) -> Iterator[Slice]:
        if key not in self._summaries:
            spectrum, axes = self.decompose(key)
            along = [np.maximum(spectrum, 0), (self.y - self.origin) @ axes, axes.sum(axis=0)]
            self._summaries[key] = np.array(along), spectrum.mean()
        (spectrum, targets, ones), signal = self._summaries[key]
        for block in blocks(len(nodes), 16 * len(self.y)):
            scale, mean, noise = self._cheap(learnt, nodes[block], signal)
            jitter = self.jitter * signal * scale
            residuals = targets - (mean - self.origin) * ones
            spread = scale * spectrum + jitter
            yield Slice(nodes[block], key, scale, mean, residuals, spread, noise - jitter, jitter)

    def _cheap(self, learnt: Values, nodes: Array, signal: float) -> tuple[Array, Array, Array]:
        """The factor on C, the mean and the noise variance, each as (nodes, 1)."""
        ones = np.ones((len(nodes), 1))

        def read(name: str) -> Any:
            return learnt[name][nodes, None] if name in learnt else self.settings[name] * ones

        scale = math.prod(map(read, self.amplitudes), start=ones) ** 2
        noise = np.hypot(read("noise_sd") ** 2, self.noise_floor * signal * scale)
        return scale, read("mean"), noise

    def _by_cholesky(self, learnt: Values, key: tuple[float, ...], nodes: Array) -> list[float]:
        C, found = gram(self.kernel, self.values(key), self.X), []
        for scale, mean, noise in zip(*self._cheap(learnt, nodes, np.diag(C).mean()), strict=True):
            K = scale * C
            K.flat[:: len(K) + 1] += noise
            factor, failed = linalg.lapack.dpotrf(K.T, lower=True, overwrite_a=True, clean=False)
            white = linalg.blas.dtrsv(factor, self.y - mean, lower=True)
            found.append(-np.inf if failed else -white @ white / 2 - np.log(np.diag(factor)).sum())
        return found


def _count(learnt: Values) -> int:
    return len(next(iter(learnt.values()))) if learnt else 1
