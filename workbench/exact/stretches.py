"""Kalman's filter in NumPy, where a loop over every row would be too slow.

The sorted rows are cut into about √n / 2 stretches, which are filtered side by side. Each starts
from an unknown state, on which its forecasts depend linearly. A second short loop then goes from
stretch to stretch, and integrates those states out. Nothing is approximated.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from workbench.exact.markov import Markov
from workbench.results import Array


class Stretches(NamedTuple):
    """Rows in the order in which they are filtered, as (step, ..., stretch)."""

    gaps: Array
    observed: Array  # 1, or 0 for a row that is only passed through
    columns: Array  # what is filtered, as (step, column, node or 1, stretch)

    @classmethod
    def of(cls, x: Array, observed: Array, columns: Array) -> Self:
        """`x` rises or falls, and `columns` is (column, node or 1, row)."""
        return cls(*map(_cut, (np.abs(np.diff(x, prepend=x[0])), observed, columns)))


class State(NamedTuple):
    """A state's mean under each column, as (..., state, column), and its covariance."""

    means: Array
    covariance: Array


class Filtered(NamedTuple):
    """For each node, with K = C + noise I."""

    log_determinant: Array  # of K
    products: Array  # columns' K⁻¹ columns
    entering: State  # each stretch, given all earlier rows; its first axis is the stretch


def filtered(process: Markov, noise: Array, rows: Stretches) -> Filtered:
    size, (_, width, _, count), nodes = len(process.loading), rows.columns.shape, len(noise)
    # The first columns of `means` are the coefficients of the unknown state.
    unit = np.eye(size, size + width)[..., None, None] * np.ones((nodes, count))
    sweep = _Sweep(process, noise, rows, unit, unit[:, :size])
    squares, logs = np.zeros((size + width, size + width, nodes, count)), np.zeros(nodes)
    for step in sweep:
        surprise, variance = sweep.observe(step)
        squares += surprise[:, None] * (surprise * (rows.observed[step] / variance))
        logs += np.log(variance) @ rows.observed[step]

    state = State(np.zeros((nodes, size, width)), np.tile(np.eye(size), (nodes, 1, 1)))
    products, entering = np.zeros((nodes, width, width)), []
    for square, leaving, explained in zip(*map(_batched, (squares, *sweep.state)), strict=True):
        entering.append(state)
        # Measure the unknown state from its mean, and then integrate it out.
        shift = np.concatenate([state.means, np.tile(np.eye(width), (nodes, 1, 1))], axis=1)
        shifted, carried = square @ shift, leaving[..., :size]
        widening = np.eye(size) + state.covariance @ square[:, :size, :size]
        left = np.linalg.solve(widening, state.covariance)
        revision = left @ shifted[:, :size]
        products += shift.mT @ shifted - shifted[:, :size].mT @ revision
        logs += np.linalg.slogdet(widening)[1]
        covariance = np.eye(size) - explained + carried @ left @ carried.mT
        state = State(leaving @ shift - carried @ revision, covariance)
    return Filtered(logs, products, State(*map(np.array, zip(*entering, strict=True))))


def given_earlier(process: Markov, noise: Array, rows: Stretches, wanted: Array) -> State:
    """The state at each `wanted` row, given the rows before it. Axes begin (wanted, node)."""
    means, covariance = filtered(process, noise, rows).entering
    start = (
        np.ascontiguousarray(each.T) for each in (means.mT, np.eye(means.shape[2]) - covariance)
    )
    sweep, places = _Sweep(process, noise, rows, *start), _cut(np.cumsum(wanted) * wanted) - 1
    found = [np.empty((wanted.sum(), *each.shape[1:])) for each in (means, covariance)]
    for step in sweep:
        here = np.flatnonzero(places[step] >= 0)
        for whole, part in zip(found, sweep.state, strict=True):
            whole[places[step, here]] = _batched(part[..., here])
        sweep.observe(step)
    return State(found[0], np.eye(means.shape[2]) - found[1])


class _Sweep:
    """Every stretch's filter. `explained` is the state's prior covariance less its present one."""

    def __init__(
        self, process: Markov, noise: Array, rows: Stretches, means: Array, explained: Array
    ) -> None:
        self.process, self.noise, self.rows = process, noise, rows
        self.state = means, explained

    def __iter__(self) -> Iterator[int]:
        """Move to each step in turn."""
        for step, gaps in enumerate(self.rows.gaps):
            A, (means, explained) = self.process.transition(gaps), self.state
            self.state = _times(A, means), _times(_times(A, explained), A.swapaxes(0, 1))
            yield step

    def observe(self, step: int) -> tuple[Array, Array]:
        """Return by how much each column's forecast was too high, and their variance."""
        h, (means, explained) = self.process.loading, self.state
        shared = h - np.einsum("ij...,j...->i...", explained, h)
        variance = np.einsum("i...,i...", shared, h) + (self.process.white + self.noise)
        surprise, values = np.einsum("ij...,i...->j...", means, h), self.rows.columns[step]
        surprise[-len(values) :] -= values
        gain = (shared * (self.rows.observed[step] / variance))[:, None]
        means -= gain * surprise
        explained += gain * shared
        return surprise, variance


def _times(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij...,jk...->ik...", first, second))


def _batched(matrices: Array) -> Array:
    """From (i, j, node, stretch) to (stretch, node, i, j)."""
    return matrices.transpose(3, 2, 0, 1)


def _cut(by_row: Array) -> Array:
    """From (..., row) to (step, ..., stretch), with zeros at the end."""
    count = by_row.shape[-1]
    steps = 2 * math.isqrt(count)
    padded = np.pad(by_row, [(0, 0)] * (by_row.ndim - 1) + [(0, -count % steps)])
    return np.ascontiguousarray(np.moveaxis(padded.reshape(*by_row.shape[:-1], -1, steps), -1, 0))
