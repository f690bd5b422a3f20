r"""Linear regression is ridge regression.

A Gaussian prior and Gaussian noise give a Gaussian posterior. Its mean is the ridge estimate, and
the two variances set the penalty.

## The question

An output is a weighted sum of some inputs, plus noise. We believe beforehand that the weights are
small. What do we know about them once we have seen the data, and what has that to do with ridge
regression, which minimises $\lambda \, w^\top w + \sum_n (y_n - w^\top x_n)^2$?

| Symbol | Meaning |
|---|---|
| $x_n$ | Row $n$ of $X$: a penguin's flipper length, bill length and bill depth, in mm |
| $y_n$ | Entry $n$ of $y$: its mass, in g |
| $w$ | The unknown weights, in grams for each mm |
| $a$ | The prior variance of a weight |
| $b$ | The variance of the noise |
| $\lambda$ | Ridge regression's penalty |

The data is 342 penguins from near Palmer Station. Each column has its mean taken off, so the model
needs no intercept.
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import LinearRegression
from workbench.plots import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Regression"
QUESTIONS = ["TOR-1"]
study = begin()

# %%
inputs = ["flipper_length_mm", "bill_length_mm", "bill_depth_mm"]
penguins = pd.read_csv(table_path("penguins"))[[*inputs, "body_mass_g"]].dropna()
penguins -= penguins.mean()
X, y = penguins[inputs].to_numpy(), penguins["body_mass_g"].to_numpy()
a, b = 10.0**2, 400.0**2

r"""
## The story

First the weights are drawn, and then each mass.

$$
w \sim \mathcal{N}(0, a I) \qquad
y_n \mid w \sim \mathcal{N}(w^\top x_n, b)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    with numpyro.plate("feature", X.shape[1]):
        w = numpyro.sample("w", dist.Normal(0, a**0.5))
    numpyro.sample("y", dist.Normal(X @ w, b**0.5), obs=y)


r"""
## The closed form

By Bayes' rule, the log posterior is the log prior plus the log likelihood. Up to a constant,

$$
-2 \ln p(w \mid y) = \frac{w^\top w}{a} + \frac{\Vert y - X w \Vert^2}{b}
$$

Multiply the right side by $b$, and it is the ridge cost with $\lambda = b / a$. So ridge regression
finds the posterior's mode. The right side is also quadratic in $w$, so the posterior is a Gaussian,
whose mode is its mean. The terms in $w^\top w$ give its covariance $S$, and the linear terms its
mean $m$. A new mass $t$ at inputs $x$ is a linear function of $w$ plus fresh noise, so it is
Gaussian too.

$$
w \mid y \sim \mathcal{N}(m, S) \qquad
S^{-1} = I / a + X^\top X / b \qquad
m = S X^\top y / b \qquad
t \mid y \sim \mathcal{N}(m^\top x, \, b + x^\top S x)
$$
"""


def posterior(X: Array, y: Array, a: float, b: float) -> tuple[Array, Array]:
    S = np.linalg.inv(np.eye(X.shape[1]) / a + X.T @ X / b)
    return S @ X.T @ y / b, S


def predictive(x: Array, m: Array, S: Array, b: float) -> tuple[Array, Array]:
    return m @ x, b + x @ S @ x


r"""
These two functions are checked on other data by
`tests/test_closed_forms.py::test_linear_regression`.

## The draws

`LinearRegression` is the same story, with an exact answer beside it. NUTS never sees that answer.
"""

model = LinearRegression(prior_sd=a**0.5, noise_sd=b**0.5, intercept=False)
fit = wb.fit(model, {"X": penguins[inputs], "y": y}, seed=study.seed)
exact = model.exact(X, y)

# %%
study.marginals(
    "posterior", fit, "Each weight, in grams for each mm: draws, and the exact density."
)
study.moments(fit)

r"""
Now let the penalty vary. Ridge regression traces a path from least squares, on the left, to zero.
The posterior mean should lie on that path, at $\lambda = b / a$.
"""


def ridge(penalty: float) -> Array:
    return np.linalg.solve(X.T @ X + penalty * np.eye(len(inputs)), X.T @ y)


# %% Code for the figure
penalties = np.logspace(0, 7, 60)
path = np.array([ridge(penalty) for penalty in penalties])
figure, axes = panels(len(inputs))
for column, axis in enumerate(axes):
    w = fit.draws["w"][..., column]
    axis.axhline(0, color=DATA, linewidth=0.5)
    axis.plot(np.log10(penalties), path[:, column], color=ESTIMATE, label="ridge")
    axis.vlines(np.log10(b / a), w.mean() - w.std(), w.mean() + w.std(), color=SAMPLED)
    axis.plot(np.log10(b / a), w.mean(), "o", color=SAMPLED, label="draws: mean ± sd")
    axis.set(xlabel="log₁₀ of the penalty λ", ylabel="weight (g / mm)", title=inputs[column])
study.figure("ridge", figure, f"The ridge path meets the draws at λ = b / a = {b / a:,.0f}.", 2.2)

r"""
## Is the computation right?
"""

study.check("Fixed noise", fit)

# %% Code for the claims
study.same_story(story, fit)
m, S = posterior(X, y, a, b)
agree = np.allclose(m, exact.mean["w"]) and np.allclose(S, exact.covariance)
study.claim("The closed form above is the reference that the draws were checked against.", agree)
study.claim("Ridge regression with λ = b / a is the posterior mean.", np.allclose(ridge(b / a), m))

r"""
## If the noise is not known

We chose $b$, but the data can tell it. Give the noise's sd a prior. At each value of it the
posterior of $w$ is the Gaussian above, so the exact answer is an average of those Gaussians over
one number, which is done numerically.
"""

unsure = LinearRegression(prior_sd=a**0.5, noise_sd=dist.HalfNormal(1000.0), intercept=False)
learnt = wb.fit(unsure, {"X": penguins[inputs], "y": y}, seed=study.seed)

# %%
study.marginals("noise", learnt, "The sd of the noise, in grams.", show="noise_sd")
study.check("Learnt noise", learnt)

r"""
## Try next

1. Set `a = 1000.0**2`. The prior no longer matters, and the mean moves to the left end of the
   ridge path. Which weight changes most, and why that one?
2. Keep only ten birds, with `.dropna().head(10)`. Compare each posterior variance with $a$.
3. Change the prior in `story` to `dist.Laplace(0, a**0.5)`. Which check notices that the page and
   the fit no longer agree?
"""
