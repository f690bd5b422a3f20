r"""Overfitting, and two ways to avoid it.

A network of 20 units overfits badly if it is trained to the end. Stopping early cures that, and so
does averaging over the posterior, which has no stop to choose.

## The question

We train a network on a small medical table for 30,000 iterations. Does it overfit with 20 hidden
units? Does it with one? When should training have stopped, and how good are the predictions then?

| Symbol | Meaning |
|---|---|
| $x, y$ | A patient's measurements, and how their diabetes had advanced a year later |
| $h$ | The values of the hidden units, which are sigmoids, $s(a) = 1 / (1 + e^{-a})$ |
| $W_1, W_2$ | The weights into and out of them. A 1 is appended to $x$ and $h$, for the biases. |
| $f$ | The network's output |
| $\sigma$ | The sd of the noise |

The exercise's own data is not available, so scikit-learn's diabetes table stands in. With
`--data FILE`, the last column of your table is predicted from the others. Choosing the stop by the
test error would use up the test set, so a separate validation set chooses it.
"""

# %% Imports
from itertools import islice

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, splits
from workbench.estimators import backpropagation as bp
from workbench.estimators.training import momentum_path
from workbench.models import NeuralNetwork
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Neural networks"
QUESTIONS = ["TOR-4"]
TAKES_DATA = True
study = begin()

# %%
X, y = splits.read_measured(study)
rng = np.random.default_rng(study.seed)
train, held_out = splits.split_rows(rng, len(y), most_training=220)
validation, test = np.array_split(held_out, 2)
parts = {"training": train, "validation": validation, "test": test}
if not np.ptp(y[train]):
    raise ValueError("The target has the same value in every training row.")
X = splits.standardised(X, train)
width, iterations, momentum = 20, 30_000, 0.95
study.say(", ".join(f"{len(rows):,} {name} rows" for name, rows in parts.items()) + ".")

r"""
## The story

This is what NUTS samples, with $x$ and $y$ in sds from their means. The prior sd of a weight is 3
over the square root of the number that feed its unit.

$$
W_1, W_2 \sim \mathcal{N}(0, \mathrm{sd}^2) \qquad
\sigma \sim \mathrm{HalfNormal}(1) \qquad
h = s(x W_1) \qquad
y \sim \mathcal{N}(h W_2, \sigma^2)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    W1 = numpyro.sample("w1", dist.Normal(0, sds[0]).expand([X.shape[1] + 1, width]).to_event(2))
    W2 = numpyro.sample("w", dist.Normal(0, sds[1]).expand([width + 1]).to_event(1))
    sigma = numpyro.sample("noise_sd", dist.HalfNormal(1.0))
    h = jax.nn.sigmoid(X @ W1[:-1] + W1[-1])
    numpyro.sample("y", dist.Normal(h @ W2[:-1] + W2[-1], sigma), obs=y)


sds = 3 / np.sqrt([X.shape[1] + 1, width + 1])

r"""
## The derivation

The trained network has no prior, and a sigmoid on its output, so its targets $t$ are $y$ mapped to
lie between 0.1 and 0.9. Backpropagation starts from the error's slope $\delta$ in the output unit's
summed input. With tanh units, each slope $h (1 - h)$ would be $1 - h^2$. With cross-entropy for the
error, the output's slope would cancel, to leave $\delta = f - t$. Momentum keeps a velocity $v$.

$$
E = \frac{1}{2} (f - t)^2 \qquad
\delta = (f - t) \, f (1 - f) \qquad
v \leftarrow 0.95 \, v + \nabla E \qquad
W \leftarrow W - v
$$

Here $\nabla E$ is averaged over the training rows. These are checked by
`tests/test_backpropagation.py::test_backpropagation_equals_autodiff` and
`tests/test_backpropagation.py::test_momentum_follows_its_recurrence_in_double_precision`.
"""

low, unit = y[train].min(), np.ptp(y[train]) / 0.8
cases = X[train], 0.1 + (y[train, None] - low) / unit


def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
    return bp.backpropagate(layers, *cases, bp.SIGMOID, bp.squared_error(bp.SIGMOID))


def predict(layers: bp.Layers, rows: Array) -> Array:
    f = bp.SIGMOID.value(bp.forward(layers, X[rows], bp.SIGMOID)[-1][:, 0])
    return low + unit * (f - 0.1)


def errors(layers: bp.Layers) -> dict[str, float]:
    return {name: np.mean((predict(layers, rows) - y[rows]) ** 2) for name, rows in parts.items()}


watched = {*np.geomspace(1, iterations, 600).round(), *range(0, iterations, 50)}
saved, curves = {}, {}
for units in (width, 1):
    start = bp.random_layers(rng, [X.shape[1], units, 1], sd=0.01)
    path = islice(momentum_path(objective, start, 1 / len(train), momentum), iterations + 1)
    saved[units] = {step: layers for step, layers in enumerate(path) if step in watched}
    curves[units] = pd.DataFrame({step: errors(at) for step, at in saved[units].items()}).T

wide, narrow = curves[width], curves[1]
stop = wide["validation"].idxmin()

r"""
## The draws
"""

noise = dist.HalfNormal(1.0)
network = NeuralNetwork(width, "sigmoid", prior_sd=sds, noise_sd=noise, standardise=False)
centre, spread = y[train].mean(), y[train].std()
fit = wb.fit(network, {"X": X[train], "y": (y[train] - centre) / spread}, seed=study.seed)
new = {name: fit.predict({"X": X[rows]}) for name, rows in parts.items()}
means = {name: centre + spread * each.mean for name, each in new.items()}
sampled = {name: np.mean((means[name] - y[rows]) ** 2) for name, rows in parts.items()}

# %% Code for the figures and the table
figure, axes = panels(2, size=(4.6, 3.6), sharey=True)
for axis, (units, curve) in zip(axes, curves.items(), strict=True):
    for name, colour in zip(curve, (DATA, OTHERS[1], ESTIMATE), strict=True):
        axis.semilogx(curve[name].loc[1:], color=colour, label=name)
    axis.axhline(sampled["test"], color=SAMPLED, linestyle="--", label="test, by NUTS")
    axis.set(xlabel="iteration", title=f"{units} hidden unit{'s' * (units > 1)}")
least = {name: wide[name].idxmin() for name in ("training", "test")}
for (name, step), marker in zip(least.items(), "so", strict=True):
    both = wide.loc[step, ["training", "test"]]
    axes[0].plot([max(step, 1)] * 2, both, f"k{marker}:", label=f"least {name} error")
axes[0].set(ylabel="squared error per case", ylim=(0, None))
study.figure("errors", figure, "Errors during training, with both minima marked.")

results = {
    f"{width} units, least training error, at {least['training']:,}": wide.loc[least["training"]],
    f"{width} units, least test error, at {least['test']:,}": wide.loc[least["test"]],
    f"{width} units, stopped by validation, at {stop:,}": wide.loc[stop],
    f"1 unit, at {iterations:,}": narrow.iloc[-1],
    f"{width} units, by NUTS": pd.Series(sampled),
}
study.table("Squared error per case", pd.DataFrame(results).T.map("{:,.5g}".format))

lower, upper = centre + spread * np.array(new["test"].interval(0.9))
covered = np.mean((lower <= y[test]) & (y[test] <= upper))
figure, (left, right) = panels(2, size=(4.4, 3.4), sharex=True, sharey=True)
left.plot(y[test], predict(saved[width][stop], test), ".", color=ESTIMATE)
left.set(ylabel="prediction", title="Stopped early")
right.vlines(y[test], lower, upper, color=SAMPLED, alpha=0.2)
right.plot(y[test], means["test"], ".", color=SAMPLED)
right.set(title=f"NUTS: 90% intervals cover {covered:.0%}")
for axis in (left, right):
    axis.axline((centre, centre), slope=1, color=DATA, linewidth=0.8)
    axis.set(xlabel="true output")
study.figure("predictions", figure, "The test cases, by the stopped network and by the posterior.")

r"""
## Is the computation right?

Hidden units can swap places, so the chains are compared by the network's outputs, not its weights.
"""

study.check("Network", fit, expect=splits.expected(study))

# %% Code for the claims
study.same_story(story, fit)
rise = {units: curve["test"].iloc[-1] / curve["test"].min() for units, curve in curves.items()}
words = f"With {width} units, test error ends over 50% above its minimum."
splits.finding(study, words, rise[width] > 1.5)
splits.finding(study, "With 1 unit, it ends within 25% of its minimum.", rise[1] < 1.25)
better = max(wide["test"][stop], sampled["test"]) < wide["test"].iloc[-1]
splits.finding(study, "Early stopping and NUTS both beat training to the end.", better)

r"""
## Try next

1. Pass `decay=0.02` to `bp.backpropagate`. Is there still any need to stop early?
2. Set `momentum` to 0.5. At which iteration is the test error least now?
"""
