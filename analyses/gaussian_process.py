r"""A Gaussian process seen through noise.

Noise on a Gaussian process gives another Gaussian process, whose covariance has a larger diagonal.
That one fact yields the posterior, the predictive and an estimate of the noise.

## The question

A curve is drawn from a Gaussian process, and we see its values at a few inputs, each with its own
noise. How are the noisy values distributed? What do they say about the curve? And if we do not know
how large the noise is, what do they say about that?

| Symbol | Meaning |
|---|---|
| $x_j$ | One of $n$ inputs |
| $f, y$ | The clean values at those inputs, and the noisy ones |
| $C(x, x')$ | The kernel: the covariance of the clean values at two inputs |
| $C$ | The matrix with entries $C(x_j, x_l)$ |
| $\ell$ | The length scale: how far the curve goes before it forgets its value |
| $\sigma$ | The sd of the noise |
| $t$ | A new noisy value, at the input $x$ |

The data is a sine wave with noise added, at 20 inputs with a gap in the middle.
"""

# %% Imports
import math
from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import stats

import workbench as wb
from workbench.analyses import begin
from workbench.models import GaussianProcess, Matern32, White
from workbench.plots import ESTIMATE, EXACT, OTHERS, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Gaussian processes"
QUESTIONS = ["KCL-4"]
study = begin()

# %%
rng = np.random.default_rng(study.seed)
length, sigma = 1.5, 0.25
X = np.r_[np.linspace(-4, -1, 12), np.linspace(1.5, 4, 8)][:, None]
y = np.sin(1.5 * X[:, 0]) + sigma * rng.normal(size=len(X))

r"""
## The story

First the clean values are drawn together, and then each is disturbed by itself. The kernel is a
Matérn 3/2, though nothing below depends on that.

$$
r = \sqrt{3} \, \vert x - x' \vert / \ell \qquad
C(x, x') = (1 + r) \, e^{-r} \qquad
f \sim \mathcal{N}(0, C) \qquad
y_j \mid f \sim \mathcal{N}(f_j, \sigma^2)
$$
"""


def kernel(A: Array, B: Array) -> Array:
    r = 3**0.5 * abs(A - B.T) / length
    return (1 + r) * math.e**-r  # for NumPy or JAX


def story(X: Array, y: Array | None = None) -> None:
    f = numpyro.sample("f", dist.MultivariateNormal(0, kernel(X, X)))
    numpyro.sample("y", dist.Normal(f, sigma), obs=y)


r"""
## The closed form

**The noisy values.** To find $p(y)$, integrate $f$ out of $p(f) \prod_j p(y_j \mid f_j)$. Write
each noise density as a Fourier integral over a frequency $k_j$. Then $f$ appears only in
$e^{i k^\top f}$, whose average under the prior is $e^{-k^\top C k / 2}$. What remains is the
Fourier integral of one Gaussian. Here $i^2 = -1$.

$$
p(y_j \mid f_j) = \int \frac{dk_j}{2 \pi} \, e^{-i k_j (y_j - f_j) - \sigma^2 k_j^2 / 2} \qquad
p(y) = \int \frac{dk}{(2 \pi)^n} \, e^{-i k^\top y - k^\top (C + \sigma^2 I) k / 2}
$$

There is a shorter way: $y$ is $f$ plus independent noise, so their covariances add.

$$
K = C + \sigma^2 I \qquad
y \sim \mathcal{N}(0, K)
$$
"""


def log_evidence(C: Array, y: Array, sigma: float) -> float:
    K = C + sigma**2 * np.eye(len(y))
    return stats.multivariate_normal(cov=K).logpdf(y)


r"""
**The curve.** The clean value at any $x$ is jointly Gaussian with $y$. Let $c$ list its covariances
with the data, $c_j = C(x, x_j)$. Conditioning one part of a Gaussian on another gives its mean $m$
and variance $v$. At the inputs themselves this is the posterior of $f$; a new observation has the
noise as well.

$$
m = c^\top K^{-1} y \qquad
v = C(x, x) - c^\top K^{-1} c \qquad
f(x) \mid y \sim \mathcal{N}(m, v) \qquad
t \mid y \sim \mathcal{N}(m, v + \sigma^2)
$$
"""


def curve(c: Array, prior: float, C: Array, y: Array, sigma: float) -> tuple[Array, Array]:
    weights = np.linalg.solve(C + sigma**2 * np.eye(len(y)), c)  # a column for each x
    return y @ weights, prior - np.sum(c * weights, axis=0)


r"""
**The noise.** Take the special case $C = I$, where the clean values are unrelated and each has
variance 1. Then $K = (1 + \sigma^2) I$, and the evidence depends only on $s$, the mean of $y_j^2$.
It is greatest where $1 + \sigma^2 = s$: the noise takes whatever variance the curve cannot explain.
If $s < 1$ there is none to take.

$$
\ln p(y) = -\frac{n}{2} \left[ \ln 2 \pi (1 + \sigma^2) + \frac{s}{1 + \sigma^2} \right] \qquad
\hat{\sigma}^2 = \max(0, s - 1)
$$
"""


def best_noise(y: Array) -> float:
    return np.sqrt(max(0, np.mean(y**2) - 1))


r"""
All three are checked on other data by `tests/test_closed_forms.py::test_gaussian_process`, and the
Fourier integral by `tests/test_gp.py::test_the_noise_density_is_a_fourier_integral`.

## The draws

`GaussianProcess` is the same story. With every setting fixed, NUTS samples the clean values $f$.
"""

model = GaussianProcess(Matern32(1.0, length), noise_sd=sigma, mean=0.0)
fit = wb.fit(model, {"X": X, "y": y}, seed=study.seed)

grid = np.linspace(-5, 5, 200)
exact = model.exact(X, y)

# %% Code for the figure
figure, (axis,) = panels(size=(8, 4.2))
bands(grid, fit.predict({"X": grid}), exact.predict(grid), (X, y), ("input x", "output"), axis)
low, high = np.quantile(fit.draws["f"], [0.05, 0.95], axis=(0, 1))
axis.vlines(X, low, high, color=OTHERS[0], zorder=1.5, label="90% of the draws of f")
study.figure("curve", figure, "The draws of each clean value just fill the exact inner band.")

r"""
`f[5]` has neighbours on both sides. `f[11]` is at the edge of the gap, and is less certain.
"""

study.moments(fit, show=["f[5]", "f[11]"])

r"""
Now the case $C = I$, with a prior on $\sigma$. We scale one set of 30 numbers to have too much
variance for the curve, and then too little.
"""

white = GaussianProcess(White(1.0), noise_sd=dist.HalfNormal(2.0), mean=0.0)
numbers = rng.normal(size=30)
numbers /= np.sqrt(np.mean(numbers**2))
cases = {s: {"X": np.arange(30), "y": s**0.5 * numbers} for s in (2.5, 0.7)}
fits = {s: wb.fit(white, data, seed=study.seed) for s, data in cases.items()}

# %% Code for the figure
edges = np.linspace(0, 2.5, 51)
figure, axes = panels(2, size=(4.4, 3.0), sharex=True)
for axis, (s, data) in zip(axes, cases.items(), strict=True):
    cdf = replace(white, latent=False).exact(**data).cdf
    assert cdf is not None
    density = np.diff(cdf(edges[:, None])[:, 0]) / np.diff(edges)
    draws = fits[s].draws["noise_sd"].ravel()
    axis.hist(draws, edges, density=True, color=SAMPLED, alpha=0.5, label="sampled")
    axis.plot((edges[1:] + edges[:-1]) / 2, density, color=EXACT, label="exact")
    axis.axvline(best_noise(data["y"]), color=ESTIMATE, label="greatest evidence")
    axis.set(title=f"Mean square s = {s}", xlabel="noise sd σ", ylabel="posterior density")
caption = "An estimate of zero does not mean that there is no noise: the posterior allows plenty."
study.figure("excess", figure, caption)

r"""
## Is the computation right?
"""

study.check("Clean values", fit)

# %% Code for the checks
for s, each in fits.items():
    study.check(f"Learnt noise at s = {s}", each)
study.same_story(story, fit)
m, v = curve(kernel(X, grid[:, None]), 1.0, kernel(X, X), y, sigma)
ours = np.r_[m, v + sigma**2, log_evidence(kernel(X, X), y, sigma)]
theirs = np.r_[exact.predict(grid).mean, exact.predict(grid).sd ** 2, exact.log_evidence]
words = "The closed form above is the reference that the draws were checked against."
study.claim(words, np.allclose(ours, theirs))

r"""
## Try next

1. Set `length` to 0.2. What does the band do between neighbouring inputs, and how wide is it in
   the gap? Compare that with $C(x, x)$.
2. Set `sigma` to 0.01. The inner band pinches at the data. What do $m$ and $v$ become at $x_j$
   when $K = C$?
3. Use the mean squares `(1.1, 0.9)`. The estimate jumps from 0.32 to 0. How much does the
   posterior move?
"""
