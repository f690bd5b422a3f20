r"""Moving the bumps of a radial basis network.

Two bumps start in the wrong places. Gradient descent moves them to one best pair of centres, and
NUTS gives the whole posterior around it.

## The question

With its bumps fixed, a radial basis network is linear regression. But where should the bumps stand?
Find the gradient of the squared error in a centre, so that the centres can be trained too.

| Symbol | Meaning |
|---|---|
| $x_n, y_n$ | An input and its output |
| $z_j, w_j$ | The unknown centre and weight of bump $j$ |
| $h_j(x), \alpha$ | Its height at $x$, and its squared width. $H$ has the entries $h_j(x_n)$. |
| $r_n$ | The residual, $y_n - \sum_j w_j h_j(x_n)$ |
| $a, \sigma^2$ | The prior variance of a weight, and the variance of the noise |

The data is 60 points, generated from bumps at $-1.2$ and 1.8.
"""

# %% Imports
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import workbench as wb
from workbench.analyses import begin
from workbench.estimators.centres import adapt_centres, bumps
from workbench.models import RBFRegression
from workbench.plots import ESTIMATE, OTHERS, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Regression"
QUESTIONS = ["TOR-3"]
study = begin()

# %%
rng = np.random.default_rng(study.seed)
alpha, a, sigma = 1.0, 4.0, 0.25
X, true_centres = rng.uniform(-4, 4, (60, 1)), np.array([[-1.2], [1.8]])
y = bumps(X, true_centres, alpha) @ [1.5, -1.0] + sigma * rng.normal(size=len(X))

r"""
## The story

The centres get a prior, like any other unknown.

$$
z_j \sim \mathcal{N}(0, 2^2) \qquad
w_j \sim \mathcal{N}(0, a) \qquad
h_j(x) = e^{-(x - z_j)^2 / \alpha} \qquad
y \sim \mathcal{N}(H w, \sigma^2 I)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    z = numpyro.sample("centres", dist.Normal(jnp.zeros((2, 1)), 2).to_event(2))
    w = numpyro.sample("w", dist.Normal(jnp.zeros(2), a**0.5).to_event(1))
    H = jnp.exp(-((X - z.T) ** 2) / alpha)
    numpyro.sample("y", dist.Normal(H @ w, sigma), obs=y)


r"""
## The closed form

**The gradient.** The error is $E = \sum_n r_n^2$. Only bump $j$ depends on $z_j$, and its slope is
$2 h_j(x) (x - z_j) / \alpha$. By the chain rule, a point pulls a centre in proportion to its
residual, the bump's height there and the bump's weight.

$$
\frac{\partial E}{\partial z_j} = -\frac{4 w_j}{\alpha} \sum_n r_n h_j(x_n) (x_n - z_j)
$$

It is checked by `tests/test_centres.py::test_the_centre_gradient_equals_autodiff`.

**The posterior.** Given the centres, the weights are Gaussian and can be integrated out. That
leaves a density in two numbers, which a grid can normalise.

$$
p(y \mid z) = \mathcal{N}(y; 0, a H H^\top + \sigma^2 I) \qquad
p(z \mid y) \propto p(z) \, p(y \mid z)
$$
"""


def log_evidence(H: Array, y: Array, a: float, sigma: float) -> float:
    K = a * H @ H.T + sigma**2 * np.eye(len(y))
    return stats.multivariate_normal(cov=K).logpdf(y)


r"""
That is checked by `tests/test_closed_forms.py::test_adaptive_centres`.

## The draws

`adapt_centres` descends $E$ from a poor start by a quasi-Newton method, and refits the weights at
every step. NUTS samples the story.
The two bumps can swap names, so the draws are put in one order.
"""

start = np.array([[-2.2], [0.8]])
trained = adapt_centres(X, y, start, alpha)

anywhere = dist.Normal(np.zeros((2, 1)), 2.0)
model = RBFRegression(anywhere, alpha, prior_sd=a**0.5, noise_sd=sigma, intercept=False)
fit = wb.fit(model, {"X": pd.DataFrame(X, columns=["x"]), "y": y}, seed=study.seed)

# %% Code for the figure
grid = np.linspace(-4, 4, 200)[:, None]
figure, (curve, plane) = panels(2, size=(4.6, 3.8))
bands(grid[:, 0], fit.predict({"X": grid}), None, (X, y), ("input x", "output y"), curve)
unmoved = bumps(grid, start, alpha) @ np.linalg.lstsq(bumps(X, start, alpha), y)[0]
curve.plot(grid, unmoved, color=OTHERS[0], label="start")
adapted = bumps(grid, trained.centres, alpha) @ trained.weights
curve.plot(grid, adapted, color=ESTIMATE, label="descent")
draws = np.sort(fit.draws["centres"].reshape(-1, 2), axis=1)
plane.plot(*draws[::4].T, ".", color=SAMPLED, markersize=2, alpha=0.4, label="sampled centres")
plane.plot(*trained.path[..., 0].T, ".-", color=ESTIMATE)
plane.plot(*start, "o", color=OTHERS[0])
plane.plot(*true_centres, "x", color="black", label="true centres")
plane.set(xlabel="left centre", ylabel="right centre")
study.figure("centres", figure, "The fitted curve, and the path of descent into the posterior.")
study.marginals("posterior", fit, "The centres and weights: draws, and the exact density.")
study.moments(fit, "centres")

r"""
## Is the computation right?
"""

study.check("Learnt centres", fit)

# %% Code for the claims
study.same_story(story, fit)
before, after = trained.errors[[0, -1]]
study.claim(
    f"Descent lowers E from {before:.2f} to {after:.2f}. The noise alone would leave about "
    f"{len(y) * sigma**2:.2f}.",
    after < before,
)
at_start, at_end = (log_evidence(bumps(X, z, alpha), y, a, sigma) for z in trained.path[[0, -1]])
study.claim(f"It raises ln p(y | z) from {at_start:.1f} to {at_end:.1f}.", at_end > at_start)

r"""
## Try next

1. Start both centres on the right, at 2.0 and 3.0. A bump feels only the points under it, so does
   descent find the left one?
2. Set `sigma` to 0.5. How much wider is the posterior of each centre, and why is the right one the
   less certain?
"""
