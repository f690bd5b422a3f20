r"""A neural network, trained and sampled.

Backpropagation finds one set of weights, and NUTS averages over all that fit. With the hidden layer
frozen the network is linear regression, so the draws can be checked exactly.

## The question

A network has layers of sigmoid or tanh units. Does the choice between them matter? What is the
gradient of its error, with weight decay, in every layer? And what does one trained network leave
out?

| Symbol | Meaning |
|---|---|
| $x, y$ | An input and its output. The data is 30 noisy points on a sine wave, with a gap. |
| $g, s$ | A unit's activation, and the sigmoid $s(a) = 1 / (1 + e^{-a})$ |
| $h_l$ | The values of layer $l$, as a row, from $h_0 = x$. A 1 is appended for the biases. |
| $W_l$ | The weights into layer $l$ |
| $a$ | The network's output |
| $\sigma, C$ | The sd of the noise, and the strength of the weight decay |
"""

# %% Imports
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import workbench as wb
from workbench.analyses import begin
from workbench.estimators import backpropagation as bp
from workbench.estimators.training import quasi_newton_path
from workbench.models import NeuralNetwork
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Neural networks"
QUESTIONS = ["WS-1", "WS-2", "OX-1"]
study = begin()

# %%
rng = np.random.default_rng(study.seed)
width, sigma = 8, 0.3
X = rng.uniform(0.4, 2, (30, 1)) * rng.choice([-1, 1], (30, 1))
y = np.sin(2 * X[:, 0]) + sigma * rng.normal(size=30)

r"""
## The story

One hidden layer. Every weight has a standard Gaussian prior, which is weight decay with
$C = \sigma^2$. The last row of each matrix holds the biases.

$$
h_1 = \tanh(h_0 W_1) \qquad
a = h_1 W_2 \qquad
y \sim \mathcal{N}(a, \sigma^2)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    W1 = numpyro.sample("w1", dist.Normal().expand([2, width]).to_event(2))
    W2 = numpyro.sample("w", dist.Normal().expand([width + 1]).to_event(1))
    h = jnp.tanh(X @ W1[:-1] + W1[-1])
    numpyro.sample("y", dist.Normal(h @ W2[:-1] + W2[-1], sigma), obs=y)


r"""
## The derivation

**Sigmoid or tanh.** Each is the other, stretched and shifted. So halve the weights into and out of
every sigmoid unit, add the shift to the next bias, and tanh units compute the same function. The
slope of either follows from its own value $h$.

$$
s(a) = \frac{1}{2} + \frac{1}{2} \tanh \frac{a}{2} \qquad
s' = h (1 - h) \qquad
\tanh' = 1 - h^2
$$

**Backpropagation.** The objective $J$ is the error plus $C / 2$ times the squared weights, biases
aside. Let $\delta_l$ be the error's slope in the summed inputs of layer $l$. At the top it is the
output less the target, both for squared error and for a sigmoid with cross-entropy. The chain rule
sends it down through the weights, and scales it by each unit's slope. The sum is over examples.

$$
\delta_l = (\delta_{l+1} W_{l+1}^\top) \odot g'_l \qquad
\frac{\partial J}{\partial W_l} = C W_l + \sum h_{l-1}^\top \delta_l
$$

These are checked by `tests/test_backpropagation.py::test_backpropagation_equals_autodiff` and
`tests/test_backpropagation.py::test_sigmoid_and_tanh_networks_map_onto_each_other`.

**A frozen layer.** Fix $W_1$, and stack the rows $h_1$ into $H$. What is left is linear regression.

$$
S^{-1} = I + H^\top H / \sigma^2 \qquad
W_2 \mid y \sim \mathcal{N}(S H^\top y / \sigma^2, S)
$$

That is checked by
`tests/test_network.py::test_a_frozen_network_is_linear_regression_on_its_features`.

## The draws

We train one network. Then we sample two: one with its hidden layer frozen at the random start, and
one whole.
"""


def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
    return bp.backpropagate(layers, X, y[:, None], bp.TANH, bp.squared_error(), decay=sigma**2)


start = bp.random_layers(rng, [1, width, 1], sd=1.0)
trained = quasi_newton_path(objective, start, 200)[-1]

networks = [
    NeuralNetwork(hidden, prior_sd=1.0, noise_sd=sigma, standardise=False)
    for hidden in (start[0], width)
]
frozen, whole = (wb.fit(network, {"X": X, "y": y}, seed=study.seed) for network in networks)

# %% Code for the figure
grid, labels = np.linspace(-4, 4, 200), ("input x", "output y")
estimate = bp.forward(trained, grid[:, None], bp.TANH)[-1]
figure, (left, right) = panels(2, size=(4.6, 3.6), sharey=True)
bands(
    grid, frozen.predict({"X": grid}), networks[0].exact(X, y).predict(grid), (X, y), labels, left
)
bands(grid, whole.predict({"X": grid}), None, (X, y), labels, right)
right.plot(grid, estimate, color=ESTIMATE, label="backpropagation")
left.set_title("Hidden layer frozen")
right.set_title("Every weight sampled")
study.figure("curves", figure, "Away from the data, one trained network hides how little is known.")
study.moments(frozen)

r"""
Hidden units can swap places, or change sign, without changing the function. So one weight's draws
mean nothing, and a whole network is diagnosed by its outputs.
"""

# %% Code for the figure
figure, (left, right) = panels(2, size=(4.4, 3.2))
for chain, outputs in enumerate(whole.draws["outputs"]):
    pair = whole.draws["w1"][chain, :, 0, 0], whole.draws["w"][chain, :, 0]
    left.plot(*pair, ".", markersize=2, alpha=0.5)
    right.hist(outputs[:, 0], 25, histtype="step", density=True, label=f"chain {chain}")
left.set(xlabel="weight into the first unit", ylabel="weight out of it")
right.set(xlabel="output at the first example", ylabel="density")
study.figure("identified", figure, "One unit takes many roles, but the chains agree on the output.")

r"""
## Is the computation right?
"""

study.check("Frozen layer", frozen)
study.check("Whole network", whole, expect="no-reference")

# %% Code for the claims
study.same_story(story, whole)
twin = bp.forward(bp.tanh_to_sigmoid(trained), grid[:, None], bp.SIGMOID)[-1]
study.claim("A sigmoid network gives the trained network's outputs.", np.allclose(twin, estimate))

r"""
## A deeper classifier

The same model takes more layers, other outputs and other priors. Here two hidden layers, with a
mixture prior on their weights, classify points by a parabola. One label in twenty is flipped, and
the network learns that rate too.
"""

points, flipped = rng.normal(size=(80, 2)), rng.random(80) < 0.05
above = (points[:, 1] > points[:, 0] ** 2 - 1) ^ flipped
mostly_small = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.6, 0.4])), dist.Normal(np.zeros(2), np.array([0.7, 2.0]))
)
deep = NeuralNetwork((3, 2), output="bernoulli", epsilon=dist.Uniform(0, 0.25), prior=mostly_small)
classifier = wb.fit(deep, {"X": points, "y": above}, seed=study.seed)

# %% Code for the figure
across, up = np.meshgrid(*np.linspace(points.min(0) - 0.5, points.max(0) + 0.5, 45).T)
new = classifier.predict({"X": np.column_stack([across.ravel(), up.ravel()])})
figure, (axis,) = panels(size=(5.4, 4.2))
chance = new.probabilities[:, 1].reshape(up.shape)
axis.clabel(axis.contour(across, up, chance, [0.25, 0.5, 0.75], colors=SAMPLED))
axis.plot(*points[above].T, ".", color=OTHERS[1], label="labelled above")
axis.plot(*points[~above].T, ".", color=DATA, label="labelled below")
axis.plot(*points[flipped].T, "ko", fillstyle="none", markersize=9, label="flipped")
axis.set(xlabel="first input", ylabel="second input")
study.figure("classifier", figure, "Contours of the predictive chance of the label “above”.")
study.check("Classifier", classifier, expect="no-reference")

r"""
## Try next

1. Set `decay=0.0`. What does the trained curve do in the gap, and beyond the data?
2. Set `width` to 2. Which suffers more, the frozen network or the whole one?
"""
