from functools import partial
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from workbench.estimators import backpropagation as bp
from workbench.estimators.logistic import cross_entropy, softmax_cross_entropy
from workbench.estimators.training import momentum_path, quasi_newton_path
from workbench.exact.linear import ridge

ACTIVATIONS = {"sigmoid": (bp.SIGMOID, jax.nn.sigmoid), "tanh": (bp.TANH, jnp.tanh)}


def binary_entropy(q, t):
    return -jnp.sum(t * jnp.log(q) + (1 - t) * jnp.log(1 - q))


ERRORS = {  # the number of outputs, ours, and the sheet's E
    "linear": (3, bp.squared_error(), lambda a, t: jnp.sum((a - t) ** 2) / 2),
    "sigmoid": (
        3,
        bp.squared_error(bp.SIGMOID),
        lambda a, t: jnp.sum((jax.nn.sigmoid(a) - t) ** 2) / 2,
    ),
    "tanh": (3, bp.squared_error(bp.TANH), lambda a, t: jnp.sum((jnp.tanh(a) - t) ** 2) / 2),
    "bernoulli": (1, cross_entropy, lambda a, t: binary_entropy(jax.nn.sigmoid(a), t)),
    "flips": (
        1,
        partial(cross_entropy, epsilon=0.1),
        lambda a, t: binary_entropy(0.1 + 0.8 * jax.nn.sigmoid(a), t),
    ),
    "softmax": (3, softmax_cross_entropy, lambda a, t: -jnp.sum(t * jax.nn.log_softmax(a))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_slope_follows_from_the_activations_own_value(name):
    ours, theirs = ACTIVATIONS[name]
    a = np.linspace(-6, 6, 25)
    with jax.enable_x64(True):
        wanted = np.asarray(jax.vmap(jax.grad(theirs))(a))
    np.testing.assert_allclose(ours.slope(ours.value(a)), wanted, rtol=1e-9)


@pytest.mark.parametrize("output", ERRORS)
@pytest.mark.parametrize(("name", "depth"), [("sigmoid", 1), ("sigmoid", 3), ("tanh", 2)])
def test_backpropagation_equals_autodiff(name, depth, output):
    (activation, g), (outputs, error, sheets_error) = ACTIVATIONS[name], ERRORS[output]
    rng = np.random.default_rng(0)
    X, decay = rng.normal(size=(7, 2)), 0.3
    t = np.eye(3)[np.arange(7) % 3, :outputs]
    layers = bp.random_layers(rng, [2, *[4] * depth, outputs], 1.0)

    def objective(layers):
        h = X
        for W in layers:
            a = jnp.column_stack([h, jnp.ones(7)]) @ W
            h = g(a)
        return sheets_error(a, t) + decay / 2 * sum(jnp.sum(W[:-1] ** 2) for W in layers)

    with jax.enable_x64(True):
        wanted = jax.tree.map(np.asarray, jax.value_and_grad(objective)(layers))
    found = bp.backpropagate(layers, X, t, activation, error, decay)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("hidden", [(), (4,), (4, 2, 5)])
def test_sigmoid_and_tanh_networks_map_onto_each_other(hidden):
    rng = np.random.default_rng(0)
    X, layers = rng.normal(size=(9, 3)), bp.random_layers(rng, [3, *hidden, 2], 1.5)
    twin = bp.sigmoid_to_tanh(layers)
    wanted = bp.forward(layers, X, bp.SIGMOID)[-1]
    np.testing.assert_allclose(bp.forward(twin, X, bp.TANH)[-1], wanted, atol=1e-12)
    for back, W in zip(bp.tanh_to_sigmoid(twin), layers, strict=True):
        np.testing.assert_allclose(back, W, atol=1e-12)
    assert np.allclose(bp.forward(layers, X, bp.TANH)[-1], wanted) == (not hidden)


def test_targets_that_would_broadcast_are_refused():
    layers = bp.random_layers(np.random.default_rng(0), [2, 3, 1], 1.0)
    with pytest.raises(ValueError, match=r"\(5, 1\).*\(5,\)"):
        bp.backpropagate(layers, np.ones((5, 2)), np.ones(5), bp.TANH, bp.squared_error())


def test_momentum_follows_its_recurrence_in_double_precision():
    path = momentum_path(lambda W: (0.0, W), [np.array([1 / 3])], rate=0.1, momentum=0.95)
    w, velocity = 1 / 3, 0.0
    for (found,) in islice(path, 20):
        assert found[0] == pytest.approx(w, abs=1e-14)
        velocity = 0.95 * velocity + w
        w -= 0.1 * velocity


def test_quasi_newton_descends_to_ridge_regression_without_hidden_layers():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 3)), rng.normal(size=(20, 1))

    def objective(layers):
        return bp.backpropagate(layers, X, y, bp.TANH, bp.squared_error(), decay=2.0)

    path = quasi_newton_path(objective, [np.ones((4, 1))], 100)
    assert np.all(np.diff([objective(layers)[0] for layers in path]) < 0)
    wanted = ridge(X - X.mean(axis=0), y[:, 0] - y.mean(), 2.0)
    np.testing.assert_allclose(path[-1][0][:-1, 0], wanted, atol=1e-4)
    assert len(quasi_newton_path(objective, path[0], 2)) == 3
