r"""RBF regression has two kinds of doubt.

A curve is built from Gaussian bumps. The variance of a new observation is the noise, plus what the
data leaves unknown about the curve. The second part takes over where data is missing.

## The question

A network's output is a weighted sum of fixed bumps, and we see it through noise. What should we
predict at a new input, and how far wrong should we expect to be?

| Symbol | Meaning |
|---|---|
| $x_n, y_n$ | A year, and its sunspot number. $y$ lists them all. |
| $z_j, \alpha$ | The centre of bump $j$, and the squared width of every bump |
| $\phi(x)$ | The height of each bump at $x$. Row $n$ of $\Phi$ is $\phi(x_n)$. |
| $w$ | The unknown weights, one for each bump |
| $C$ | Their prior covariance |
| $\sigma$ | The sd of the noise |
| $t$ | A new observation, at the input $x$ |

The data is four sunspot cycles, from 1965 to 2008. We hide six years, to see the model in doubt.
"""

# %% Imports
import math

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import RBFRegression
from workbench.plots import ESTIMATE, EXACT, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Regression"
QUESTIONS = ["KCL-2"]
study = begin()

# %%
sunspots = pd.read_csv(table_path("sunspots")).query("1965 <= year <= 2008")
hidden = sunspots["year"].between(1984, 1989)
X, y = sunspots[["year"]][~hidden], sunspots["sunspots"][~hidden]
centres, alpha, sigma = np.arange(1964.0, 2010.0, 2), 6.0, 12.0
C = 60.0**2 * np.eye(len(centres))

r"""
## The story

The bumps are fixed, so the curve $f(x) = w^\top \phi(x)$ is linear in the unknowns, however much it
bends as a function of $x$.

$$
\phi_j(x) = e^{-(x - z_j)^2 / \alpha} \qquad
w \sim \mathcal{N}(0, C) \qquad
y \mid w \sim \mathcal{N}(\Phi w, \sigma^2 I)
$$
"""


def bumps(X: Array) -> Array:
    return math.e ** (-((X - centres) ** 2) / alpha)  # for NumPy or JAX


def story(X: Array, y: Array | None = None) -> None:
    w = numpyro.sample("w", dist.MultivariateNormal(0, C))
    numpyro.sample("y", dist.Normal(bumps(X) @ w, sigma), obs=y)


r"""
## The closed form

**For any network.** The predictive averages the noise's density over the posterior. A new output is
$f(x)$ plus noise that has mean zero and is independent of $w$. So its mean is the curve's, and the
two variances add.

$$
p(t \mid y) = \int p(t \mid w) \, p(w \mid y) \, dw \qquad
\mathbb{E}[t \mid y] = \mathbb{E}[f(x) \mid y] \qquad
\mathrm{Var}[t \mid y] = \sigma^2 + \mathrm{Var}[f(x) \mid y]
$$

**For this one.** Add the log prior to the log likelihood, and collect the powers of $w$. What is
left is $-\frac{1}{2} w^\top A w + c^\top w$ and a constant. Completing the square shows a Gaussian
with precision $A$. The curve at $x$ is a projection of that Gaussian on $\phi = \phi(x)$.

$$
A = C^{-1} + \Phi^\top \Phi / \sigma^2 \qquad
c = \Phi^\top y / \sigma^2 \qquad
w \mid y \sim \mathcal{N}(A^{-1} c, A^{-1}) \qquad
\mathbb{E}[t \mid y] = \phi^\top A^{-1} c \qquad
\mathrm{Var}[t \mid y] = \sigma^2 + \phi^\top A^{-1} \phi
$$
"""


def posterior(Phi: Array, y: Array, C: Array, sigma: float) -> tuple[Array, Array]:
    A = np.linalg.inv(C) + Phi.T @ Phi / sigma**2
    c = Phi.T @ y / sigma**2
    return np.linalg.solve(A, c), np.linalg.inv(A)


def predictive(phi: Array, mean: Array, cov: Array, sigma: float) -> tuple[Array, Array]:
    return phi @ mean, sigma**2 + np.sum(phi @ cov * phi, axis=-1)


r"""
Notice that the variance does not involve $y$: it depends only on where we have looked. Both
functions are checked on other data by `tests/test_closed_forms.py::test_rbf_regression`.

## The draws

`RBFRegression` is the same story, with an exact answer beside it. The sampled prediction uses only
the draws of $w$.
"""

model = RBFRegression(centres, alpha, prior_cov=C, noise_sd=sigma, intercept=False)
fit = wb.fit(model, {"X": X, "y": y}, seed=study.seed)

years = np.linspace(1965, 2008, 200)
sampled, exact = fit.predict({"X": years}), model.exact(X, y).predict(years)

# %% Code for the figure
figure, (curve, split) = panels(2, columns=1, size=(8, 3.0), sharex=True)
bands(years, sampled, exact, (X["year"], y), ("", "sunspot number"), curve)
curve.plot("year", "sunspots", "x", data=sunspots[hidden], color=ESTIMATE, label="hidden years")
split.fill_between(years, sigma**2, color=SAMPLED, alpha=0.18, linewidth=0)
split.fill_between(years, sigma**2, sigma**2 + sampled.mean_sd**2, color=SAMPLED, alpha=0.4)
split.plot(years, exact.sd**2, "--", color=EXACT)
split.set(xlabel="year", ylabel="variance of a new value")
study.figure(
    "band",
    figure,
    "Above, the predictive band. Below, its variance: the noise is the pale floor, the curve's own "
    "doubt is stacked on it, and the dashes are the exact total.",
)

r"""
Bump 2 stands at 1968, among data. Bump 11 stands at 1986, in the gap, so its weight keeps much of
its prior sd of 60.
"""

study.marginals("weights", fit, "Two weights: draws, and the exact density.", ["w[2]", "w[11]"])
study.moments(fit, ["w[2]", "w[11]"])

r"""
## Is the computation right?
"""

study.check("Sunspots", fit)

# %% Code for the claims
study.same_story(story, fit)
weights = posterior(bumps(X.to_numpy()), y.to_numpy(), C, sigma)
mean, variance = predictive(bumps(years[:, None]), *weights, sigma)
agree = np.allclose(mean, exact.mean) and np.allclose(variance, exact.sd**2)
study.claim("The closed form above is the reference that the draws were checked against.", agree)

r"""
## Try next

1. Hide the last six years, with `between(2003, 2008)`. Why does the curve fall to zero there,
   and where does its variance level off?
2. Set `alpha = 60.0`. The band narrows in the gap, but the curve misses the data. The verdict still
   passes: what does it check, and what does it not?
3. Set `sigma = 3.0`. Which part of the variance shrinks everywhere, and which only near the data?
"""
