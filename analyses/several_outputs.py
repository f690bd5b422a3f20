r"""Outputs whose errors go together.

One noise level for every output makes the likelihood a sum of squares. A full covariance learns
that the errors differ in size and are related, and its best value is their mean outer product.

## The question

A model predicts several numbers at once, with Gaussian noise. What error should training minimise
if the outputs share one noise level? What if the noise has a full covariance, which is itself
unknown?

| Symbol | Meaning |
|---|---|
| $x_i$ | Row $i$ of $X$: a penguin's mass, in kg. There are $n$ rows. |
| $y_i$ | Row $i$ of $Y$: its bill length, bill depth and flipper length, in mm. So $k = 3$. |
| $W$ | The unknown weights, with a row $w_j$ for each input |
| $r_i$ | The residual, $y_i - W^\top x_i$ |
| $\Sigma$ | The covariance of the noise. One shared precision $\beta$ means $\Sigma = I / \beta$. |
| $s, \nu, \Psi$ | The priors' settings: a scale for $W$, and a count and a scale for $\Sigma$ |

Each column has its mean taken off, so the model needs no intercept.
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from matplotlib.patches import Circle

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.estimators.outputs import alternate
from workbench.models import MultiOutputRegression
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Regression"
QUESTIONS = ["WS-3", "WS-4"]
study = begin()

# %%
outputs = {"bill_length_mm": "bill", "bill_depth_mm": "depth", "flipper_length_mm": "flipper"}
penguins = pd.read_csv(table_path("penguins"))[["body_mass_g", *outputs]].dropna()
penguins -= penguins.mean()
mass = (penguins["body_mass_g"] / 1000).to_frame("mass")
data = {"X": mass, "y": penguins[list(outputs)].rename(columns=outputs)}
X, Y = data["X"].to_numpy(), data["y"].to_numpy()
s, nu, Psi = 5.0, 5.0, 4.0 * np.eye(3)

r"""
## The story

The weights' prior is in units of the noise. With an inverse Wishart prior on $\Sigma$, that keeps
the posterior in closed form.

$$
\Sigma \sim \mathcal{W}^{-1}(\nu, \Psi) \qquad
w_j \mid \Sigma \sim \mathcal{N}(0, s^2 \Sigma) \qquad
y_i \sim \mathcal{N}(W^\top x_i, \Sigma)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    Sigma = numpyro.sample("noise_cov", dist.InverseWishart(nu, Psi))
    with numpyro.plate("input", X.shape[1]):
        W = numpyro.sample("w", dist.MultivariateNormal(0, s**2 * Sigma))
    numpyro.sample("y", dist.MultivariateNormal(X @ W, Sigma), obs=y)


r"""
## The closed form

**The error** is minus the log likelihood. With one precision, its first term is $\beta / 2$ times
the sum of squares, and the second is free of $W$. In general, setting its gradient in $\Sigma$ to
zero gives the mean outer product of the residuals. Those depend on $W$, so the two are found in
turn.

$$
E = \frac{1}{2} \sum_i r_i^\top \Sigma^{-1} r_i + \frac{n}{2} \ln \det 2 \pi \Sigma \qquad
\hat{\Sigma} = \frac{1}{n} \sum_i r_i r_i^\top
$$

They are checked by `tests/test_outputs.py::test_the_sheets_formulas_equal_autodiff`.

**The posterior.** Given $\Sigma$, each output is a ridge regression, and completing the square
gives the mean $M$. What is left over adds to $\Psi$. A new row is a Student-t, and its covariance
is the noise's, widened for the doubt in $W$.

$$
S^{-1} = X^\top X + I / s^2 \qquad
M = S X^\top Y \qquad
\Psi' = \Psi + Y^\top (Y - X M) \qquad
\Sigma \mid Y \sim \mathcal{W}^{-1}(\nu + n, \Psi') \qquad
\bar{\Sigma} = \Psi' / (\nu + n - k - 1) \qquad
\mathbb{E}[y \mid x, Y] = M^\top x \qquad
\mathrm{Cov}[y \mid x, Y] = (1 + x^\top S x) \, \bar{\Sigma}
$$
"""


def posterior(X: Array, Y: Array, s: float, nu: float, Psi: Array) -> tuple[Array, Array, Array]:
    n, k = Y.shape
    S = np.linalg.inv(X.T @ X + np.eye(X.shape[1]) / s**2)
    M = S @ X.T @ Y
    return M, S, (Psi + Y.T @ (Y - X @ M)) / (nu + n - k - 1)


r"""
Here $\bar{\Sigma}$ is the posterior mean of $\Sigma$. These are checked on other data by
`tests/test_closed_forms.py::test_several_outputs`.

## The draws

We fit the story, and the simpler one with a single noise level. `alternate` finds the maximum of
the likelihood.
"""

model = MultiOutputRegression(s, noise_cov=dist.InverseWishart(nu, Psi), intercept=False)
simpler = MultiOutputRegression(s, noise_sd=dist.HalfNormal(10.0), intercept=False)
full, shared = (wb.fit(each, data, seed=study.seed) for each in (model, simpler))
weights, best, _ = alternate(X, Y)

# %% Code for the figure
residuals, angles = Y - X @ weights, np.linspace(0, 2 * np.pi, 100)
draws = full.draws["noise_cov"].reshape(-1, *best.shape)
circle, names = 2 * np.array([np.cos(angles), np.sin(angles)]), list(outputs.values())
figure, axes = panels(3, size=(3.2, 3.4))
for axis, pair in zip(axes, ([0, 1], [0, 2], [1, 2]), strict=True):
    axis.plot(*residuals[:, pair].T, ".", color=DATA, markersize=3, label="residuals")
    for covariance in draws[::100]:
        ring = np.linalg.cholesky(covariance[np.ix_(pair, pair)]) @ circle
        axis.plot(*ring, color=SAMPLED, alpha=0.25, linewidth=1, label="draws of Σ")
    ring = np.linalg.cholesky(best[np.ix_(pair, pair)]) @ circle
    axis.plot(*ring, color=ESTIMATE, label="maximum likelihood")
    radius = 2 * shared.draws["noise_sd"].mean()
    axis.add_patch(Circle((0, 0), radius, fill=False, color=OTHERS[0], label="one precision"))
    axis.set(xlabel=f"error in {names[pair[0]]} (mm)", ylabel=f"error in {names[pair[1]]} (mm)")
study.figure("noise", figure, "Residuals, with each model's noise drawn at two sds.")
shown = ["w[mass, flipper]", "noise_cov[bill, bill]", "noise_cov[bill, flipper]"]
study.marginals("posterior", full, "A weight, and two entries of Σ, over the exact density.", shown)
study.moments(full, shown)

r"""
## Is the computation right?
"""

study.check("Full covariance", full)
study.check("One precision", shared)

# %% Code for the claims
study.same_story(story, full)
exact, (M, _, Sigma) = study.reference(full), posterior(X, Y, s, nu, Psi)
agree = np.allclose(M, exact.mean["w"]) and np.allclose(Sigma, exact.mean["noise_cov"])
study.claim("The closed form above is the reference that the draws were checked against.", agree)
gain = exact.log_evidence - study.reference(shared).log_evidence
study.claim(f"The full covariance raises the log evidence by {gain:.0f}.", gain > 0)

r"""
## Try next

1. Keep six birds, with `.dropna().head(6)`. How far is $\hat{\Sigma}$ from the draws now, and which
   way?
2. Divide each output by its sd, with `data["y"] /= data["y"].std()`. How much of the gain in
   evidence came only from the outputs' different sizes?
"""
