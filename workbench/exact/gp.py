"""The posterior of a Gaussian process (KCL-4), with up to three settings integrated numerically.

With K = C + σ²I and r = y - mean:  y ~ N(mean, K),  f | y ~ N(mean + C K⁻¹r, C - C K⁻¹C), and
y_i given the other rows has variance v_i = 1 / (K⁻¹)_ii and mean y_i - v_i (K⁻¹r)_i.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from workbench.exact.gp_spectrum import Slice, Spectra
from workbench.exact.kernels import GivenProcess
from workbench.exact.mixture import blocks, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Settings, integrate_settings
from workbench.results import Array, Prediction, Values

EPSILON = np.finfo(float).eps
CDF_ELEMENTS = 2e7  # beyond this, tail probabilities of f are left to be counted from draws


def gp_posterior(given: GivenProcess, read_rows: Callable[[Any], Array], latent: bool) -> Posterior:
    spectra, y = Spectra(given), given.y
    layers = np.eye(sum(math.prod(prior.shape) for prior in spectra.priors.values()))
    nodes = integrate_settings(spectra.priors, spectra.log_evidence, _cost(spectra), layers=layers)
    nodes = replace(nodes, weights=nodes.weights / nodes.weights.sum())
    mixture = _Mixture(spectra, nodes, len(y) if latent else 0)
    heaviest = next(spectra.slices(nodes.at(nodes.weights.argmax(keepdims=True))))
    rounding = EPSILON * heaviest.total.max() / heaviest.total.min()
    factored = heaviest.spectrum if latent else heaviest.total
    return Posterior(
        nodes.describe("closed-form Gaussian process"),
        ({"f": y.shape} if latent else {}) | dict(nodes.shapes),
        *mixture.moments(),
        mixture.sample,
        nodes.log_evidence,
        error=max(nodes.error, rounding if rounding > 1e-10 else 0.0),
        cdf=mixture.cdf,
        log_density=mixture.log_density,
        density_error=10 * EPSILON * np.sum(factored.max() / np.maximum(factored, 1e-300)),
        predict=lambda rows: mixture.predict(read_rows(rows)),
        leave_one_out=mixture.leave_one_out,
    )


def excess_variance(y: Array) -> float:
    """The noise variance that maximises the evidence when C = I: max(0, mean y² - 1) (KCL-4d)."""
    return max(0.0, float(np.mean(np.square(y))) - 1)


def _cost(spectra: Spectra) -> float:
    """Arithmetic for one node: its own sums, and its share of a decomposition."""
    rows = len(spectra.y)
    sharing = 20 ** (len(spectra.priors) - len(spectra.shaping))
    return 1e3 * rows + ((6 * rows**3 + 5e6) / sharing if spectra.shaping else 0)


@dataclass(frozen=True)
class _Mixture:
    """One Gaussian process for each node. `size` is the length of f, or 0 if it is not drawn."""

    spectra: Spectra
    settings: Settings
    size: int

    def slices(self, chosen: Array | None = None) -> Iterator[Slice]:
        chosen = np.arange(len(self.settings.weights)) if chosen is None else chosen
        return self.spectra.slices(self.settings.at(chosen))

    def moments(self) -> tuple[Array, Array]:
        weights, nodes, size = self.settings.weights, self.settings.nodes, self.size
        centre = weights @ nodes
        if not size:
            return centre, (nodes - centre).T * weights @ (nodes - centre)
        # Moments are taken about one node's mean, so that a narrow posterior loses no digits.
        origin = self._clean_mean(next(self.slices(weights.argmax(keepdims=True))))[0]
        first, second = np.zeros(size + len(centre)), np.zeros((size + len(centre),) * 2)
        for part in self.slices():
            own, axes = weights[part.nodes], self.spectra.axes(part.key)
            offsets = np.hstack([self._clean_mean(part) - origin, nodes[part.nodes] - centre])
            first += own @ offsets
            second += offsets.T * own @ offsets
            second[:size, :size] += axes * (own @ part.clean()[1]) @ axes.T
        return np.append(origin, centre) + first, second - np.outer(first, first)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(self.settings.weights), count, p=self.settings.weights)
        f = np.empty((count, self.size))
        if self.size:
            for part in self.slices(chosen):
                mean, variance = part.clean()
                rows = part.nodes if self.settings.shapes else np.arange(count)
                along = mean + np.sqrt(variance) * rng.standard_normal((len(rows), self.size))
                f[rows] = part.mean + along @ self.spectra.axes(part.key).T
        return np.hstack([f, self.settings.nodes[chosen]])

    def cdf(self, thresholds: Array) -> Array:
        weights, of_f = self.settings.weights, thresholds[:, : self.size]
        below = np.full(of_f.shape, 0.0 if of_f.size * len(weights) <= CDF_ELEMENTS else np.nan)
        if of_f.size and not np.isnan(below).any():
            for part in self.slices():
                sds = np.sqrt(part.clean()[1] @ self.spectra.axes(part.key).T ** 2)
                scores = (of_f[:, None] - self._clean_mean(part)) / sds
                below += weights[part.nodes] @ special.ndtr(scores)
        return np.hstack([below, self.settings.cdf(thresholds[:, self.size :])])

    def log_density(self, values: Values) -> float:
        total = self.settings.log_density(values)
        if not self.size:
            return total
        learnt = {name: np.asarray(values[name])[None] for name in self.settings.shapes}
        part = next(self.spectra.slices(learnt))
        mean, variance = part.clean()
        along = (values["f"] - part.mean) @ self.spectra.axes(part.key)
        return total - float(
            np.sum(np.log(2 * np.pi * variance) + (along - mean) ** 2 / variance) / 2
        )

    def predict(self, rows: Array) -> Prediction:
        weights = self.settings.weights

        def at(block: Array) -> Prediction:
            means, variances = np.empty((2, len(weights), len(block)))
            noise = np.empty((len(weights), 1))
            for part in self.slices():
                means[part.nodes], variances[part.nodes] = self.spectra.at_rows(part, rows[block])
                noise[part.nodes] = part.noise + part.jitter
            return mixed_prediction(weights, means, variances, noise)

        return Prediction.in_blocks(at, list(blocks(len(rows), max(len(weights) // 4, self.size))))

    def leave_one_out(self) -> Array:
        """1 / p(y_i | the rest) is the posterior mean of 1 / p(y_i | the rest, the settings)."""
        total = np.full(len(self.spectra.y), -math.inf)
        for part in self.slices():
            axes = self.spectra.axes(part.key)
            precision, pull = 1 / part.total @ axes.T**2, part.residuals / part.total @ axes.T
            surprise = (np.log(2 * np.pi / precision) + pull**2 / precision) / 2
            weights = self.settings.weights[part.nodes, None]
            total = np.logaddexp(total, special.logsumexp(surprise, b=weights, axis=0))
        return -total

    def _clean_mean(self, part: Slice) -> Array:
        return np.asarray(part.mean + part.clean()[0] @ self.spectra.axes(part.key).T)
