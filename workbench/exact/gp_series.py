"""The posterior of a Gaussian process along one input, in time that is linear in the rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from workbench.exact.condensing import condensed
from workbench.exact.kernels import GivenProcess, Solver, gram
from workbench.exact.markov import Markov, markov
from workbench.exact.mixture import (
    BLOCK_ELEMENTS,
    Gaussians,
    blocks,
    gaussian_given_settings,
    mixed_prediction,
)
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Settings, integrate_settings
from workbench.exact.stretches import Stretches, filtered, given_earlier
from workbench.results import Array, Prediction, Values

EPSILON = np.finfo(float).eps
PAIRS_OF_F = 6
CACHED_ELEMENTS = 2**16  # of a filter's state, so that it stays near the processor
COUNTED_ROWS = 30_000  # past these the allowance of work grows with the rows, as a fit's cost does
SHARED_BY = 6  # nodes that one pass of the filter serves, where the amplitude and noise are learnt


def series_posterior(
    given: GivenProcess, read_rows: Callable[[Any], Array], latent: bool
) -> Posterior:
    """A covariance of all of f would not fit in memory, so only a few of its elements are given."""
    series = _Series(given)
    nodes = integrate_settings(
        series.priors, series.log_evidence, series.cost, layers=series.layers
    )
    few = condensed(nodes)
    places = np.linspace(0, len(given.y) - 2, PAIRS_OF_F * latent).astype(int)
    places = np.column_stack([places, places + 1]).ravel()  # neighbours covary most
    used = few if latent else nodes
    f = series.clean_values(used, places)
    shapes = {f"f[{row}]": () for row in series.order[places]}
    posterior = gaussian_given_settings(
        "Gaussian process by Kalman filter", shapes, used, lambda at: Gaussians(f[0][at], f[1][at])
    )
    heaviest = series.at(nodes.at(nodes.weights.argmax(keepdims=True)))
    rounding = float(EPSILON * len(given.y) / heaviest.noise.item())

    def predict(new: Any) -> Prediction:
        x = read_rows(new)[:, 0]
        cuts = list(blocks(len(x), len(few.weights) // 4))
        return Prediction.in_blocks(lambda block: series.predict(few, x[block]), cuts)

    return replace(
        posterior,
        error=max(nodes.error, rounding if rounding > 1e-10 else 0.0),
        log_density=nodes.log_density,
        density_error=10 * rounding,
        predict=predict,
        leave_one_out=lambda: series.leave_one_out(few),
    )


class _Nodes(NamedTuple):
    """The settings, each as (nodes, 1). K = signal (R + noise I), where R's diagonal is 1."""

    kernel: Values
    signal: Array
    noise: Array
    mean: Array

    def take(self, chosen: Array) -> "_Nodes":
        kernel = {site: values[chosen] for site, values in self.kernel.items()}
        return _Nodes(kernel, *(values[chosen] for values in self[1:]))


class _Series(Solver):
    def __init__(self, given: GivenProcess) -> None:
        super().__init__(given)
        self.order = np.argsort(self.X[:, 0], kind="stable")
        self.x, self.targets = self.X[self.order, 0], self.y[self.order] - self.origin
        noise = {name: prior for name, prior in self.learnt.items() if name == "noise_sd"}
        self.priors = self.shaping | noise | self.learnt
        # Nodes with one ratio of noise to amplitude differ by a factor, so they share a pass.
        names = np.array(list(self.priors), str)
        self.layers = np.eye(len(names)) - np.outer(
            names == "noise_sd", np.isin(names, self.amplitudes)
        )
        self._passes: dict[tuple[float, ...], Array] = {}
        self._rows = Stretches.of(self.x, np.ones_like(self.x), self._with_ones(self.targets))
        ones = {site: np.ones((1, 1)) for site in self.settings}
        self.size = len(markov(self.kernel, ones).loading)

    @property
    def cost(self) -> float:
        """Arithmetic for one node."""
        scaled = "noise_sd" in self.learnt and not self.learnt.keys().isdisjoint(self.amplitudes)
        sharing = SHARED_BY ** (scaled + ("mean" in self.learnt))
        return min(len(self.y), COUNTED_ROWS) * 30 * (self.size + 2) ** 2 / sharing

    def at(self, learnt: Values) -> _Nodes:
        ones = np.ones((len(next(iter(learnt.values()), "1")), 1))
        values = {
            site: np.reshape(learnt.get(site, fixed), (-1, 1)) * ones
            for site, fixed in self.settings.items()
        }
        signal = markov(self.kernel, values).variance
        noise = np.hypot(values["noise_sd"] ** 2 / signal, self.noise_floor)
        return _Nodes(values, signal, noise, values["mean"])

    def log_evidence(self, learnt: Values) -> Array:
        nodes = self.at(learnt)
        shaping = np.hstack([nodes.noise, *(nodes.kernel[site] for site in self.shaping)])
        keys = list(map(tuple, np.log(shaping).round(12).tolist()))
        fresh = {key: index for index, key in enumerate(keys) if key not in self._passes}
        indices = np.array(list(fresh.values()), int)
        for block, process, noise in self._in_blocks(nodes.take(indices), 2):
            found = filtered(process, noise, self._rows)
            sums = np.column_stack([found.log_determinant, found.products.reshape(-1, 4)])
            self._passes.update(zip((keys[index] for index in indices[block]), sums, strict=True))
        log_determinant, yy, y1, _, ones = np.array([self._passes[key] for key in keys]).T
        offset, signal = nodes.mean[:, 0] - self.origin, nodes.signal[:, 0]
        square = (yy - 2 * offset * y1 + offset**2 * ones) / signal
        return np.asarray(
            -(len(self.y) * np.log(2 * np.pi * signal) + log_determinant + square) / 2
        )

    def clean_values(self, settings: Settings, places: Array) -> Gaussians:
        """f at a few places among the sorted rows, given each node."""
        count, size = len(settings.weights), len(places)
        means, factors = np.empty((count, size)), np.empty((count, size, size))
        nodes, x = self._every(settings), self.x[:, None]
        for index in range(count if size else 0):
            node = nodes.take(np.array([index]))
            values = {site: value.item() for site, value in node.kernel.items()}
            across = gram(self.kernel, values, x[places], x) / node.signal
            across[range(size), places] = 1 + self.jitter
            columns = np.vstack([self.targets - (node.mean - self.origin), across])[:, None]
            rows = Stretches.of(self.x, np.ones_like(self.x), columns)
            products = filtered(self._unit(node), node.noise, rows).products[0]
            spectrum, axes = np.linalg.eigh(across[:, places] - products[1:, 1:])
            means[index] = node.mean.item() + products[0, 1:]
            factors[index] = axes * np.sqrt(node.signal * np.maximum(spectrum, 0))
        return Gaussians(means, factors)

    def predict(self, settings: Settings, new: Array) -> Prediction:
        nodes, rank = self._every(settings), np.argsort(new, kind="stable")
        places = np.searchsorted(self.x, new[rank])
        x, targets = np.insert(self.x, places, new[rank]), np.insert(self.targets, places, 0.0)
        is_new = np.insert(np.zeros(len(self.x), bool), places, True)
        means, variances = np.empty((2, len(settings.weights), len(new)))
        for block, *found in self._given_others(nodes, x, targets, ~is_new, is_new):
            means[np.ix_(block, rank)], variances[np.ix_(block, rank)] = found
        return mixed_prediction(settings.weights, means, variances, nodes.signal * nodes.noise)

    def leave_one_out(self, settings: Settings) -> Array:
        """1 / p(y_i | the rest) is the posterior mean of 1 / p(y_i | the rest, the settings)."""
        nodes, every = self._every(settings), np.ones(len(self.x), bool)
        total = np.full(len(self.x), -math.inf)
        for block, mean, variance in self._given_others(nodes, self.x, self.targets, every, every):
            variance = variance + (nodes.signal * nodes.noise)[block]
            surprise = (
                np.log(2 * np.pi * variance) + (self.y[self.order] - mean) ** 2 / variance
            ) / 2
            weights = settings.weights[block, None]
            total = np.logaddexp(total, special.logsumexp(surprise, b=weights, axis=0))
        return -total[np.argsort(self.order)]

    def _given_others(
        self, nodes: _Nodes, x: Array, targets: Array, observed: Array, wanted: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """For blocks of nodes: f's mean and variance at each wanted row, given all other rows."""
        columns = self._with_ones(targets)
        rising, falling = (
            Stretches.of(x[::way], observed[::way], columns[..., ::way]) for way in (1, -1)
        )
        for block, process, noise in self._in_blocks(nodes, 2, int(wanted.sum())):
            before, P = given_earlier(process, noise, rising, wanted)
            after, Q = (
                v[::-1] for v in given_earlier(process.backwards(), noise, falling, wanted[::-1])
            )
            # The later rows are like one observation of the state. Dividing their posterior by the
            # prior shows that its precision is Q⁻¹ (I - Q), and its pull Q⁻¹ `after`.
            h, rest = process.loading.transpose(1, 0, 2), np.eye(self.size) - Q
            weights = np.linalg.solve((Q + rest @ P).mT, P @ h).mT
            means = h.mT @ before + weights @ (after - rest @ before)
            of_targets, of_ones = means[..., 0, :].T
            mean, signal = nodes.mean[block], nodes.signal[block]
            variance = np.maximum((weights @ Q @ h)[..., 0, 0].T, 0) + process.white
            yield block, mean + of_targets - (mean - self.origin) * of_ones, signal * variance

    def _in_blocks(
        self, nodes: _Nodes, columns: int, stored: int = 0
    ) -> Iterator[tuple[Array, Markov, Array]]:
        """Each block of nodes, with R and the noise. A state is held at `stored` rows."""
        width = (self.size + columns) * self.size
        near = self._rows.gaps.shape[1] * width * BLOCK_ELEMENTS // CACHED_ELEMENTS
        for block in blocks(len(nodes.signal), max(near, stored * width // 4)):
            yield block, self._unit(nodes.take(block)), nodes.noise[block]

    def _unit(self, nodes: _Nodes) -> Markov:
        loading, white, transition = markov(self.kernel, nodes.kernel)
        return Markov(loading / np.sqrt(nodes.signal), white / nodes.signal, transition)

    def _every(self, settings: Settings) -> _Nodes:
        return self.at(settings.at(np.arange(len(settings.weights))))

    @staticmethod
    def _with_ones(targets: Array) -> Array:
        """The filter is linear, so these two columns give the residuals from any mean."""
        return np.stack([targets, np.ones_like(targets)])[:, None]
