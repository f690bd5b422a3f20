r"""Which separator? The perceptron, the SVM and the Bayes point.

When many planes separate the data, the posterior is spread evenly over them. A perceptron stops at
any, the SVM takes the one with the widest margin, and the Bayes point is their mean.

## The question

Two classes can be separated by a plane through the origin. Which plane does the perceptron find,
and which does the support vector machine? Why are both sums of the examples, and how does that let
a kernel bend the boundary?

| Symbol | Meaning |
|---|---|
| $x_n, t_n$ | An example, and its label, $+1$ or $-1$ |
| $w$ | The plane's normal. The predicted label is $\mathrm{sgn}(w^\top x)$. |
| $a_n$ | How much of example $n$ is in $w$ |
| $k(x, x')$ | A kernel: an inner product of features of $x$ and $x'$ |

The data is 20 points on a sphere, labelled by a random plane.
"""

# %% Imports
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

import workbench as wb
from workbench.analyses import begin
from workbench.estimators.perceptron import (
    bayes_point,
    hard_margin_svm,
    kernel_perceptron,
    perceptron,
)
from workbench.models import SignClassifier
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Classification"
QUESTIONS = ["CAM-4"]
study = begin()


# %%
def unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


rng = np.random.default_rng(study.seed)
X = unit(rng.normal(size=(20, 3)))
t = np.sign(X @ rng.normal(size=3))

r"""
## The story

Every direction is equally likely beforehand, and no label is ever wrong. So the posterior is even
over the directions that separate the data, and zero elsewhere.

$$
v \sim \mathcal{N}(0, I), \quad w = v / \Vert v \Vert \qquad
t_n = \mathrm{sgn}(w^\top x_n)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    v = numpyro.sample("v", dist.Normal(jnp.zeros(X.shape[1])).to_event(1))
    numpyro.sample("y", dist.Bernoulli((1 + jnp.sign(X @ v)) / 2), obs=y)


r"""
## The derivation

**The SVM** asks for $t_n w^\top x_n \geq 1$ at every example, with the shortest such $w$. The
nearest example is then as far from the plane as it can be: that distance, $1 / \Vert w \Vert$, is
the margin. Give each constraint a multiplier $a_n \geq 0$, and set the gradient in $w$ to zero.

$$
L = \frac{1}{2} \Vert w \Vert^2 - \sum_n a_n (t_n w^\top x_n - 1) \qquad
w = \sum_n a_n t_n x_n
$$

**The perceptron** asks only for $t_n w^\top x_n > 0$. From $w = 0$, it adds $t_n x_n$ whenever
example $n$ breaks that. So its $w$ is the same kind of sum, where $a_n$ counts the updates. The
examples then enter only through inner products, and a kernel can stand in for those. It repeats
this until a whole pass changes nothing:

$$
\text{if } t_n \sum_m a_m t_m k(x_m, x_n) \leq 0 \qquad
\text{then } a_n \leftarrow a_n + 1
$$

They are checked by `tests/test_classifier_rules.py::test_svm_is_a_saddle_of_its_lagrangian` and
`tests/test_classifier_rules.py::test_perceptron_follows_the_algorithm_and_equals_its_kernel_form`.
The posterior is a polygon on the sphere, so its moments are exact too.

## The draws

A perceptron's answer depends on the order of the examples, so we train 40 on shuffled copies.
"""

fit = wb.fit(SignClassifier(0.0, intercept=False), {"X": X, "y": t}, seed=study.seed)
draws = fit.draws["w"].reshape(-1, 3)

orders = [rng.permutation(len(X)) for _ in range(40)]
found = {
    "perceptrons": unit(np.array([perceptron(X[order], t[order]).w for order in orders])),
    "SVM": unit(hard_margin_svm(X, t).w[None]),
    "Bayes point": bayes_point(draws)[None],
}

# %% Code for the figure and the table
figure, (axis,) = panels(size=(6.5, 4.2))
across, centre = null_space(found["Bayes point"]), found["Bayes point"][0]
flat = {name: (w @ across).T / (w @ centre) for name, w in (found | {"draws": draws}).items()}
axis.plot(*flat["draws"], ".", color=SAMPLED, markersize=2, alpha=0.4, label="sampled")
axis.plot(*flat["perceptrons"], "x", color="black", label="perceptrons")
axis.plot(*flat["SVM"], "s", color=ESTIMATE, markersize=9, label="SVM")
axis.plot(*flat["Bayes point"], "*", color=OTHERS[1], markersize=15, label="Bayes point")
axis.set(xlabel="tilt of w from the Bayes point (radians)", ylabel="tilt the other way (radians)")
axis.set_aspect("equal", adjustable="datalim")
study.figure("separators", figure, "The separating directions. Each edge is set by one example.")

margins = {name: np.min(w @ X.T * t, axis=1) for name, w in found.items()}
# Two directions at an angle θ disagree on a share θ / π of all inputs.
errors = {name: np.arccos(np.clip(w @ draws.T, -1, 1)) / np.pi for name, w in found.items()}
means = {name: [margins[name].mean(), errors[name].mean()] for name in found}
table = pd.DataFrame(means, ["margin", "chance of error"]).T.round(3)
study.table("The separators", table, "The error is on a new input, averaged over the posterior.")
study.moments(fit, "w")

r"""
## Is the computation right?
"""

study.check("Separators", fit)

# %% Code for the claims
study.same_story(story, fit)
every = np.concatenate(list(margins.values()))
study.claim("Every method's plane lies within the posterior.", every.min() > 0)
study.claim("The SVM has the widest margin.", every.max() <= margins["SVM"][0] + 1e-12)

r"""
## With a kernel

No line separates one ring from another, so the plain perceptron would never stop. With the kernel
$k(x, x') = e^{-\Vert x - x' \Vert^2 / 2}$, it does.
"""

labels = rng.permutation(np.repeat([1, -1], 40))
rings = unit(rng.normal(size=(80, 2))) * (1.5 - labels / 2 + rng.uniform(-0.4, 0.4, 80))[:, None]


def kernel(A: Array, B: Array) -> Array:
    return np.exp(-cdist(A, B, "sqeuclidean") / 2)


a = kernel_perceptron(kernel(rings, rings), labels)

# %% Code for the figure
ticks = np.linspace(-2.8, 2.8, 120)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
output = kernel(grid, rings) @ (a * labels)
figure, (axis,) = panels(size=(4.6, 4.2))
axis.contour(ticks, ticks, output.reshape(120, 120), [0], colors=ESTIMATE)
axis.scatter(*rings.T, s=10 + 50 * a, c=np.where(labels > 0, OTHERS[1], DATA))
axis.set(xlabel="first input", ylabel="second input", aspect="equal")
study.figure("kernel", figure, "The kernel perceptron's boundary. Larger points had more updates.")
right = labels * (kernel(rings, rings) @ (a * labels)) > 0
study.claim(f"It separates the rings after {a.sum()} updates.", right.all())

r"""
## Try next

1. Use 200 points in place of 20. How does the polygon shrink, and do the three methods still differ
   as much?
2. Narrow the kernel, with `/ 0.05` in place of `/ 2`. It still separates the rings. How many
   updates does it take, and would you trust the boundary?
"""
