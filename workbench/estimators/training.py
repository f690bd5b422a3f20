"""Train a network by optax or SciPy, and watch it at every iteration."""

from collections.abc import Callable, Iterator

import jax
import numpy as np
import optax
from scipy.optimize import minimize

from workbench.estimators.backpropagation import Layers
from workbench.results import Array

type Objective = Callable[[Layers], tuple[float, Layers]]  # the value and the gradient


def momentum_path(
    objective: Objective, layers: Layers, rate: float, momentum: float
) -> Iterator[Layers]:
    """Yield the start, then each step of v = momentum v + gradient, W -= rate v, without end."""
    optimiser = optax.sgd(rate, momentum)
    # With its state in NumPy, optax stays in float64 and makes no call to JAX in a step.
    state = jax.tree.map(lambda zeros: np.asarray(zeros, float), optimiser.init(layers))
    while True:
        yield layers
        steps, state = optimiser.update(objective(layers)[1], state)
        layers = [W + step for W, step in zip(layers, steps, strict=True)]


def quasi_newton_path(objective: Objective, layers: Layers, iterations: int) -> list[Layers]:
    """Return the start, then each L-BFGS iterate. The path ends early if it converges."""
    ends = np.cumsum([W.size for W in layers])[:-1]

    def unpack(flat: Array) -> Layers:
        parts = np.split(flat.copy(), ends)
        return [part.reshape(W.shape) for part, W in zip(parts, layers, strict=True)]

    def flat_objective(flat: Array) -> tuple[float, Array]:
        value, gradients = objective(unpack(flat))
        return value, np.concatenate(gradients, axis=None)

    path = [layers]
    minimize(
        flat_objective,
        np.concatenate(layers, axis=None),
        jac=True,
        method="L-BFGS-B",
        callback=lambda flat: path.append(unpack(flat)),
        options={"maxiter": iterations},
    )
    return path
