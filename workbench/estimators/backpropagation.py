"""A feed-forward network's gradient, derived by hand (WS-1, WS-2, TOR-4a, TOR-4b, OX-1).

A network is a list of matrices, one a layer, whose last rows hold the biases. Rows of X are
examples, and so are rows of the outputs and targets, which always have two axes. The output
error is `squared_error` or one of the cross-entropies in `logistic`.

    h_0 = x,   h_l = g([h_(l-1), 1] W_l),   a = [h_L, 1] W_(L+1)
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from workbench.results import Array

type Layers = list[Array]
type OutputError = Callable[[Array, Array], tuple[float, Array]]  # (a, t) -> E and δ = ∂E/∂a


class Activation(NamedTuple):
    """g, and its slope written in terms of its own value h = g(a)."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


SIGMOID = Activation(expit, lambda h: h * (1 - h))
TANH = Activation(np.tanh, lambda h: 1 - h**2)
LINEAR = Activation(np.asarray, np.ones_like)


def random_layers(rng: np.random.Generator, sizes: Sequence[int], sd: float) -> Layers:
    """Draw every weight from N(0, sd²). `sizes` runs from the inputs to the outputs."""
    return [sd * rng.standard_normal((below + 1, above)) for below, above in pairwise(sizes)]


def forward(layers: Layers, X: Array, activation: Activation) -> list[Array]:
    """Return h_0, ..., h_L and then a."""
    values = [X]
    for W, unit in zip(layers, [activation] * (len(layers) - 1) + [LINEAR], strict=True):
        values.append(unit.value(values[-1] @ W[:-1] + W[-1]))
    return values


def squared_error(output: Activation = LINEAR) -> OutputError:
    """E = Σ (f - t)² / 2, where f = output(a)."""

    def error(a: Array, t: Array) -> tuple[float, Array]:
        f = output.value(a)
        return float(np.sum((f - t) ** 2) / 2), (f - t) * output.slope(f)

    return error


def backpropagate(
    layers: Layers,
    X: Array,
    targets: Array,
    activation: Activation,
    error: OutputError,
    decay: float = 0.0,
) -> tuple[float, Layers]:
    """Return J = E + (decay / 2) Σ W², and its gradient for each layer. Biases do not decay.

    δ_l = (δ_(l+1) W_(l+1)') g'(h_l),   ∂J/∂W_l = decay W_l + Σ_i h_(l-1)' δ_l
    """
    *values, a = forward(layers, X, activation)
    if a.shape != targets.shape:
        raise ValueError(f"The outputs have shape {a.shape}, but the targets {targets.shape}.")
    objective, delta = error(a, targets)
    gradients: Layers = []
    for depth in reversed(range(len(layers))):
        W, h = layers[depth][:-1], values[depth]
        objective += decay / 2 * float(np.sum(W**2))
        gradients.insert(0, np.vstack([decay * W + h.T @ delta, delta.sum(axis=0)]))
        if depth:
            delta = delta @ W.T * activation.slope(h)
    return objective, gradients


def sigmoid_to_tanh(layers: Layers) -> Layers:
    """Return the tanh network that computes the same a, by s(a) = (1 + tanh(a / 2)) / 2."""
    return _exchange(layers, inner=0.5, outer=0.5, shift=0.5)


def tanh_to_sigmoid(layers: Layers) -> Layers:
    """Return the sigmoid network that computes the same a, by tanh(a) = 2 s(2 a) - 1."""
    return _exchange(layers, inner=2.0, outer=2.0, shift=-1.0)


def _exchange(layers: Layers, inner: float, outer: float, shift: float) -> Layers:
    """Replace each hidden unit old(a) by outer new(inner a) + shift."""
    fed = [np.vstack([outer * W[:-1], W[-1] + shift * W[:-1].sum(axis=0)]) for W in layers[1:]]
    *hidden, last = layers[0], *fed
    return [*(inner * W for W in hidden), last]
