r"""Logistic regression, by Newton and by NUTS.

There is no closed form, but the log posterior is concave. A Gaussian at its peak is good where the
classes overlap, and poor where a line separates them.

## The question

The chance of a class is a sigmoid of a weighted sum. What boundary does that give? Find the
gradient and the Hessian of the log likelihood, with a penalty, and use them to train it. What
changes if some labels are wrong, or if there are more than two classes?

| Symbol | Meaning |
|---|---|
| $x_n, y_n$ | Row $n$ of $X$, two measurements of a penguin; and its class, 0 or 1 |
| $w$ | The unknown weights |
| $s(a)$ | The sigmoid, $1 / (1 + e^{-a})$ |
| $p_n$ | The model's chance that $y_n = 1$ |
| $\lambda$ | The penalty's strength |
| $\varepsilon$ | The chance that a label is flipped |

Mass and bill depth tell a penguin's sex roughly. Flipper length and bill depth tell Gentoos from
the rest perfectly. The boundary $w^\top x = 0$ passes through the origin, so we put the origin
midway between the classes.
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.estimators.logistic import gradient_ascent, laplace, newton
from workbench.models import LogisticRegression
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Classification"
QUESTIONS = ["CAM-1", "WS-5", "WS-6", "WS-7", "WS-8"]
study = begin()


# %%
def task(X: pd.DataFrame, y: pd.Series) -> dict[str, pd.DataFrame]:
    return {"X": (X - X.groupby(y).mean().mean()) / X.std(), "y": y}


names = {"body_mass_g": "mass", "bill_depth_mm": "bill depth", "flipper_length_mm": "flipper"}
penguins = pd.read_csv(table_path("penguins")).dropna().rename(columns=names)
tasks = {
    "male": task(penguins[["mass", "bill depth"]], penguins["sex"].str.lower() == "male"),
    "Gentoo": task(penguins[["flipper", "bill depth"]], penguins["species"] == "Gentoo"),
}
prior_sd = 5.0
penalty = 1 / (2 * prior_sd**2)

r"""
## The story

A penalty of $\lambda \, w^\top w$ on the log likelihood is a Gaussian prior.

$$
w \sim \mathcal{N}(0, I / 2 \lambda) \qquad
p_n = s(w^\top x_n) \qquad
y_n \sim \mathrm{Bernoulli}(p_n)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    with numpyro.plate("feature", X.shape[1]):
        w = numpyro.sample("w", dist.Normal(0, prior_sd))
    numpyro.sample("y", dist.Bernoulli(logits=X @ w), obs=y)


r"""
## The derivation

Minus the log likelihood is the cross-entropy $E$. The sigmoid's slope is $p (1 - p)$, which cancels
the denominators that the logs bring. So the slope of $E$ in $w^\top x_n$ is just $p_n - y_n$. The
log posterior $-E - \lambda \, w^\top w$ has this gradient $g$ and Hessian $H$.

$$
E = -\sum_n \ln \left[ p_n^{y_n} (1 - p_n)^{1 - y_n} \right] \qquad
g = X^\top (y - p) - 2 \lambda w \qquad
R = \mathrm{diag} \, p_n (1 - p_n) \qquad
H = -X^\top R X - 2 \lambda I
$$

$R$ is positive, so the surface curves down everywhere and has one peak, $\hat{w}$. Gradient ascent
adds a small multiple of $g$. Newton's method jumps to the peak of the local quadratic, at the price
of a linear solve. Laplace's approximation takes that quadratic, at the peak, for the posterior.

$$
w \leftarrow w - H^{-1} g \qquad
w \mid y \approx \mathcal{N}(\hat{w}, -H^{-1})
$$

The derivatives are checked by
`tests/test_classifier_rules.py::test_gradient_and_hessian_equal_autodiff`. With only two weights,
the exact posterior can be found on a grid.

## The draws
"""

model = LogisticRegression(prior_sd, intercept=False)
fits = {name: wb.fit(model, data, seed=study.seed) for name, data in tasks.items()}
gaussians = {name: laplace(fit.data["X"], fit.data["y"], penalty) for name, fit in fits.items()}

# %% Code for the figure
figure, axes = panels(4, columns=2, size=(4.4, 3.3))
angles, misses = np.linspace(0, 2 * np.pi, 100), {}
for (name, fit), inputs, weights in zip(fits.items(), axes[::2], axes[1::2], strict=True):
    X, y, draws = fit.data["X"], fit.data["y"], fit.draws["w"].reshape(-1, 2)
    (first, second), (peak, covariance) = tasks[name]["X"], gaussians[name]
    inputs.scatter(*X.T, s=8, c=np.where(y, OTHERS[1], DATA))
    for w in draws[::100]:
        inputs.axline((0, 0), slope=-w[0] / w[1], color=SAMPLED, alpha=0.2, linewidth=0.7)
    inputs.set(xlabel=f"{first} (sds)", ylabel=f"{second} (sds)", title=f"Orange is {name}")
    weights.plot(*draws.T, ".", color=SAMPLED, markersize=2, alpha=0.4, label="sampled")
    ring = peak[:, None] + np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)] * 2
    weights.plot(*ring, color=ESTIMATE, label="Laplace, at 2 sds")
    weights.plot(*peak, "o", color=ESTIMATE)
    weights.set(xlabel=f"weight of {first}", ylabel=f"weight of {second}")
    misses[name] = np.max(np.abs(peak - draws.mean(axis=0)) / draws.std(axis=0))
study.figure(
    "laplace", figure, "Boundaries from the posterior, and its draws under Laplace's ring."
)

r"""
When a line separates the classes, longer weights always fit better. The likelihood then has no
peak, only the prior bounds the weights, and the posterior is skewed outwards.
"""

study.marginals("separable", fits["Gentoo"], "The separable case, over the exact density.")
study.moments(fits["Gentoo"])

r"""
Both ways of climbing start from zero. Here they race on the classes that overlap.
"""

X, y = fits["male"].data["X"], fits["male"].data["y"]
paths = {"Newton": newton(X, y, penalty), "gradient ascent": gradient_ascent(X, y, penalty)}

# %% Code for the figure
figure, (axis,) = panels(size=(6.0, 3.2))
steps = {}
for (name, path), colour in zip(paths.items(), (ESTIMATE, OTHERS[0]), strict=True):
    distances = np.linalg.norm(path - paths["Newton"][-1], axis=1)
    steps[name] = np.sum(distances > 1e-6)
    axis.loglog(range(1, len(path)), np.maximum(distances[1:], 1e-9), ".-", c=colour, label=name)
axis.set(xlabel="step", ylabel="distance from the peak", ylim=(1e-8, 10))
study.figure("optimisers", figure, "Near the peak, each Newton step doubles the correct digits.")

r"""
## Is the computation right?
"""

study.check("Overlapping classes", fits["male"])
study.check("Separable classes", fits["Gentoo"])

# %% Code for the claims
study.same_story(story, fits["male"])
study.claim(
    f"Laplace misses the mean by {misses['male']:.2f} sd where the classes overlap, and by more, "
    f"{misses['Gentoo']:.2f} sd, where they are separable.",
    misses["Gentoo"] > misses["male"],
)
study.claim(
    f"Newton takes {steps['Newton']} steps to come within 1e-6 of the peak, and gradient ascent "
    f"takes {steps['gradient ascent']}.",
    steps["Newton"] < steps["gradient ascent"] < 1000,
)

r"""
## Wrong labels, and more classes

If a label may be flipped, the chance of seeing a 1 is $q$, and the error is the cross-entropy of
$q$. No row can now cost more than $-\ln \varepsilon$, so one wrong label cannot drag the boundary.
With several classes, $p$ is a softmax of one sum $a_k$ for each, $y$ marks the true class with a 1,
and the slope keeps its form.

$$
q_n = \varepsilon + (1 - 2 \varepsilon) \, p_n \qquad
E = -\sum_n \sum_k y_{nk} \ln p_{nk} \qquad
\partial E / \partial a_{nk} = p_{nk} - y_{nk}
$$

They are checked by `tests/test_classifier_rules.py::test_sigmoid_delta_equals_autodiff` and
`tests/test_classifier_rules.py::test_softmax_delta_equals_autodiff`. We flip a tenth of the Gentoo
labels and learn $\varepsilon$. Then we learn all three species from every other bird.
"""

flipped = np.random.default_rng(study.seed).permutation(len(penguins)) < 0.1 * len(penguins)
robust = LogisticRegression(prior_sd, epsilon=dist.Uniform(0.0, 0.5), intercept=False)
noisy = wb.fit(robust, tasks["Gentoo"] | {"y": tasks["Gentoo"]["y"] ^ flipped}, seed=study.seed)

sizes, species = penguins[["bill_length_mm", "flipper"]], penguins["species"].to_numpy()
softmax = wb.fit(LogisticRegression(), {"X": sizes[::2], "y": species[::2]}, seed=study.seed)
predicted = softmax.predict({"X": sizes[1::2]}).predicted

# %% Code for the results
study.marginals("flipped", noisy, "The posterior of ε, with a tenth flipped.", "epsilon")
study.check("Flipped labels", noisy)
confusion = pd.crosstab(species[1::2], predicted, rownames=["true species"], colnames=[None])
study.table("The other birds", confusion.add_prefix("predicted "))
study.check("Three species", softmax)

r"""
## Try next

1. Set `prior_sd` to 20. One posterior barely moves, and the other grows severalfold. Why?
2. Fit the flipped labels with `model` in place of `robust`, and show `"w"` in place of
   `"epsilon"`. How far do the wrong labels shrink the weights?
"""
