r"""Learning curves on 200 digits.

Longer training makes a network overconfident, and more units help less and less. Averaging a small
network over its posterior does better than training a large one.

## The question

We train a network to read digits from only 200 examples, with no weight decay. How do its training
and test errors change as training goes on? How do they change with the number of hidden units?

| Symbol | Meaning |
|---|---|
| $x, y$ | An image's pixels, each centred and scaled to a range of 1; and its class |
| $h$ | The values of the hidden units, which are sigmoids, $s(a) = 1 / (1 + e^{-a})$ |
| $W_1, W_2$ | The weights into and out of them. A 1 is appended to $x$ and $h$, for the biases. |
| $p$ | The chance that the network gives to each class |

The exercise's own images are not available, so scikit-learn's 8 × 8 digits stand in. With
`--data FILE`, the last column of your table is the class, and the others are the inputs.
"""

# %% Imports
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, splits
from workbench.estimators import backpropagation as bp
from workbench.estimators.logistic import softmax_cross_entropy
from workbench.estimators.training import quasi_newton_path
from workbench.models import NeuralNetwork
from workbench.plots import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Neural networks"
QUESTIONS = ["OX-1", "OX-3"]
TAKES_DATA = True
study = begin()

# %%
X, y = splits.read_labelled(study)
X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
rng = np.random.default_rng(study.seed)
train, test = splits.split_rows(rng, len(y), most_training=200)
width, iterations, classes = 10, 100, int(y.max()) + 1
study.say(f"There are {len(train):,} training rows and {len(test):,} test rows.")

r"""
## The story

Training maximises this story's likelihood alone. NUTS also uses its priors.

$$
W_1 \sim \mathcal{N}(0, 1), \quad W_2 \sim \mathcal{N}(0, 3^2) \qquad
h = s(x W_1) \qquad
p = \mathrm{softmax}(h W_2) \qquad
y \sim \mathrm{Categorical}(p)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    W1 = numpyro.sample("w1", dist.Normal(0, 1).expand([X.shape[1] + 1, width]).to_event(2))
    W2 = numpyro.sample("w", dist.Normal(0, 3).expand([width + 1, classes]).to_event(2))
    h = jax.nn.sigmoid(X @ W1[:-1] + W1[-1])
    numpyro.sample("y", dist.Categorical(logits=h @ W2[:-1] + W2[-1]), obs=y)


r"""
## The derivation

There is no closed form. We keep two scores: the error, which is the share of wrong labels, and the
loss, which is the mean of $-\ln p_y$. The loss also punishes being sure and wrong. Its slope
$\delta_2$ at the outputs is $p$ less the true class $e_y$, a row with a single 1. Backpropagation
sends that down, for each example.

$$
\delta_2 = p - e_y \qquad
\delta_1 = (\delta_2 W_2^\top) \odot h (1 - h) \qquad
\nabla_{W_2} = h^\top \delta_2 \qquad
\nabla_{W_1} = x^\top \delta_1
$$

That is checked by `tests/test_backpropagation.py::test_backpropagation_equals_autodiff`. A
quasi-Newton method follows these gradients. One start may end in a poor minimum, so each width gets
three.
"""

targets = np.eye(classes)[y]


def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
    return bp.backpropagate(layers, X[train], targets[train], bp.SIGMOID, softmax_cross_entropy)


def learn(width: int) -> list[bp.Layers]:
    start = bp.random_layers(rng, [X.shape[1], width, classes], sd=0.4)
    return quasi_newton_path(objective, start, iterations)


def scores(logits: Array) -> dict[str, float]:
    """`logits` are for the training rows and then the test rows."""
    wrong = np.split(logits.argmax(axis=1) != y[both], [len(train)])
    loss = softmax_cross_entropy(logits[len(train) :], targets[test])[0] / len(test)
    return {"training error": wrong[0].mean(), "test error": wrong[1].mean(), "test loss": loss}


def scores_of(layers: bp.Layers) -> dict[str, float]:
    return scores(bp.forward(layers, X[both], bp.SIGMOID)[-1])


both, widths = np.r_[train, test], np.repeat([*range(1, 11), 20, 30, 40, 50], 3)
by_iteration = pd.DataFrame(map(scores_of, learn(width)))
by_width = pd.DataFrame([scores_of(learn(each)[-1]) for each in widths], widths)
typical = by_width.groupby(level=0).median()

r"""
## The draws

NUTS samples the network on the same training rows. Its prediction averages $p$ over the draws.
"""

prior_sds = np.array([1.0, 3.0])
network = NeuralNetwork(width, "sigmoid", "softmax", prior_sds, classes=classes, standardise=False)
fit = wb.fit(network, {"X": X[train], "y": y[train]}, seed=study.seed)
sampled = scores(np.log(fit.predict({"X": X[both]}).probabilities))

# %% Code for the figure and the table
figure, (errors, loss, sizes) = panels(3, size=(3.2, 3.2))
for axis, curves in ((errors, by_iteration), (sizes, typical)):
    axis.plot(curves["training error"], color=DATA, label="training")
    axis.plot(curves["test error"], color=ESTIMATE, label="test")
    axis.set(ylabel="share misclassified")
sizes.plot(by_width["test error"], ".", color=ESTIMATE, markersize=3)
sizes.set(xlabel="hidden units", title="After training")
loss.plot(by_iteration["test loss"], color=ESTIMATE)
loss.set(ylabel="test loss", ylim=(0, None))
for axis, name in ((errors, "test error"), (loss, "test loss"), (sizes, "test error")):
    axis.axhline(sampled[name], color=SAMPLED, ls="--", label=f"test, NUTS with {width} units")
for axis in (errors, loss):
    axis.set(xlabel="iteration", title=f"{width} hidden units")
study.figure("learning-curves", figure, "Training ends early if its loss can fall no further.")
rows = {f"{each}, trained": dict(typical.loc[each]) for each in (1, 5, 10, 50)}
table = pd.DataFrame(rows | {f"{width}, sampled": sampled}).T.rename_axis("hidden units")
study.table("The scores", table.round(3), "A trained network's are the medians of three starts.")

r"""
## Is the computation right?

Hidden units can swap places, so the chains are compared by the network's outputs, not its weights.
"""

study.check("Network", fit, expect=splits.expected(study))

# %% Code for the claims
study.same_story(story, fit)
error, losses = typical["test error"], by_iteration["test loss"]
splits.finding(study, "Test loss falls, then rises.", losses.iloc[-1] > 1.2 * losses.min())
plateau = np.ptp(error.loc[20:]) < (error[1] - error[10]) / 10
splits.finding(study, "Test error falls with width, then levels off.", plateau)
splits.finding(study, "NUTS has the lower test loss.", sampled["test loss"] < losses.iloc[-1])

r"""
## Try next

1. Pass `decay=0.1` to `bp.backpropagate`. Does the test loss still turn up, and how near does it
   come to that of NUTS?
2. Set `iterations` to 15. Which widths suffer most from stopping so soon?
"""
