"""Kernels of one input as linear differential equations, driven by white noise.

A Matérn process of smoothness p - 1/2 solves (d/ds + 1)^p f = noise, and its state is f with p - 1
derivatives. States are scaled to have covariance I, so the kernel at a gap is h' A(gap) h.
Matrices have their two axes first, and any number of others after them.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from workbench.exact.kernels import FAR, MATERNS, Kernel, Sum, Term
from workbench.results import Array


class Markov(NamedTuple):
    """At many values of the settings, which are the nodes."""

    loading: Array  # h, as (states, nodes, 1)
    white: Array  # the variance that is no part of the state, as (nodes, 1)
    transition: Callable[[Array], Array]  # gaps -> A, as (states, states, nodes, gaps)

    @property
    def variance(self) -> Array:
        return np.asarray(np.sum(self.loading**2, axis=0) + self.white)

    def backwards(self) -> "Markov":
        return self._replace(transition=lambda gaps: self.transition(gaps).swapaxes(0, 1))


def markov(kernel: Kernel, values: Mapping[str, Array]) -> Markov:
    """`values` holds each of the kernel's sites as (nodes, 1)."""
    if isinstance(kernel, Term):
        own = {name: values[site] for name, site in kernel.sites.items()}
        return _term(kernel.family, own | dict(kernel.constants))
    left, right = (markov(side, values) for side in kernel)
    return _sum(left, right) if isinstance(kernel, Sum) else _product(left, right)


def _term(family: str, own: Mapping[str, Any]) -> Markov:
    amplitude = own["amplitude"]
    if family == "White":
        nothing = np.empty((0, *amplitude.shape))
        return Markov(nothing, amplitude**2, lambda gaps: nothing[:, None][:, :0] * gaps)
    twice_smoothness = MATERNS.get(family, 1)
    rate = math.sqrt(twice_smoothness) / (own["lengthscale"] * own["units"])
    series = _taylor_series(twice_smoothness // 2 + 1)

    def matern(gaps: Array) -> Array:
        s = np.minimum(rate * gaps, FAR)
        terms = [np.exp(-s)]
        for _ in series[1:]:
            terms.append(terms[-1] * s)
        return np.tensordot(series, terms, (0, 0))

    def wave(gaps: Array) -> Array:
        turned = np.exp(2j * np.pi * gaps / own["period"] - np.minimum(rate * gaps, FAR))
        return np.array([[turned.real, turned.imag], [-turned.imag, turned.real]])

    transition, size = (matern, len(series)) if family in MATERNS else (wave, 2)
    return Markov(np.eye(size)[0, :, None, None] * amplitude, 0 * amplitude, transition)


@functools.cache
def _taylor_series(order: int) -> Array:
    """The coefficients of exp((F + I) s), a polynomial since the drift F has no root but -1."""
    drift, noise = np.eye(order, k=1), np.diag(np.eye(order)[-1])
    drift[-1] = [-math.comb(order, k) for k in range(order)]
    root = np.linalg.cholesky(linalg.solve_continuous_lyapunov(drift, -noise))
    shifted = np.linalg.solve(root, drift @ root) + np.eye(order)
    return np.array([np.linalg.matrix_power(shifted, k) / math.factorial(k) for k in range(order)])


def _sum(left: Markov, right: Markov) -> Markov:
    loading, split = np.concatenate([left.loading, right.loading]), len(left.loading)

    def transition(gaps: Array) -> Array:
        both = np.zeros((len(loading), *loading.shape[:2], len(gaps)))
        both[:split, :split], both[split:, split:] = left.transition(gaps), right.transition(gaps)
        return both

    return Markov(loading, left.white + right.white, transition)


def _product(left: Markov, right: Markov) -> Markov:
    loading = (left.loading[:, None] * right.loading).reshape(-1, *left.white.shape)

    def transition(gaps: Array) -> Array:
        both = np.einsum("ij...,kl...->ikjl...", left.transition(gaps), right.transition(gaps))
        return np.asarray(both).reshape(len(loading), *loading.shape[:2], len(gaps))

    white = left.white * right.variance + right.white * (left.variance - left.white)
    return Markov(loading, white, transition)
