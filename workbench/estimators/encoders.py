"""Train a sentence encoder and its softmax together, by cross-entropy and Adam (CAM-2a)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from workbench.estimators.logistic import softmax_cross_entropy
from workbench.results import Array, Values

type Logits = Callable[[Mapping[str, Any], Any], Any]  # (weights, word numbers) -> logits

BATCH = 64
DECAY = 0.3  # AdamW's: each step shrinks the weights by rate × DECAY
PATIENCE = 4  # epochs without a better validation loss


class Trained(NamedTuple):
    """The weights averaged over the best epoch's steps, and the validation loss after each."""

    weights: Values
    validation_loss: Array


def mean_loss(logits: Array, y: Array) -> float:
    """The mean over sentences of -ln t_i[y_i], where t = softmax(logits)."""
    return softmax_cross_entropy(logits, np.eye(logits.shape[1])[y])[0] / len(y)


def initial_weights(rng: np.random.Generator, shapes: Mapping[str, tuple[int, ...]]) -> Values:
    """Word vectors start near 0, so that rare words say little, and U = I, so that h remembers."""
    weights = {name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    weights["words"] = rng.normal(0, 0.01, shapes["words"])
    for name in {"forwards", "backwards"} & set(shapes):
        states = shapes[name][1]
        weights[name][-1 - states :] = np.eye(states + 1, states)
    return weights


def train_encoder(
    logits: Logits,
    shapes: Mapping[str, tuple[int, ...]],
    training: tuple[Array, Array],
    validation: tuple[Array, Array],
    rng: np.random.Generator,
    *,
    rate: float = 0.003,
    word_dropout: float = 0.0,
    epochs: int = 30,
) -> Trained:
    """Stop early on `validation`. Each epoch turns a share `word_dropout` of words into padding."""
    X, y = training
    optimiser = optax.adamw(rate, weight_decay=DECAY)

    def loss(weights: Any, X: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits(weights, X), y).mean()

    @jax.jit
    def run_epoch(weights: Any, state: Any, X: Any, y: Any) -> Any:
        def step(carry: Any, batch: Any) -> Any:
            weights, state, mean = carry
            updates, state = optimiser.update(jax.grad(loss)(weights, *batch), state, weights)
            weights = optax.apply_updates(weights, updates)
            return (weights, state, optax.tree.add_scale(mean, 1 / len(X), weights)), None

        start = (weights, state, optax.tree.zeros_like(weights))
        weights, state, mean = jax.lax.scan(step, start, (X, y))[0]
        return weights, state, mean, logits(mean, validation[0])

    best = initial_weights(rng, shapes)
    losses: list[float] = []
    with jax.enable_x64(True):
        weights, state = best, optimiser.init(best)
        while len(losses) < epochs and len(losses) <= np.argmin([np.inf, *losses]) + PATIENCE:
            order = np.resize(rng.permutation(len(X)), (-(-len(X) // BATCH), BATCH))
            kept = X[order] * (rng.random(X[order].shape) >= word_dropout)
            weights, state, mean, checked = run_epoch(weights, state, kept, y[order])
            losses.append(mean_loss(np.asarray(checked), validation[1]))
            if losses[-1] == min(losses):
                best = jax.tree.map(np.asarray, mean)
    return Trained(best, np.array(losses))
