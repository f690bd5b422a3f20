r"""Forecasting carbon dioxide with a sum of kernels.

A trend, a yearly cycle and irregular swings are each a Gaussian process, and so is their sum. It
forecasts five years of the Mauna Loa record.

## The question

Covariances add when independent processes are added, just as they do for noise. Can we use that to
build a kernel from what we know about a real series, and forecast it with honest error bars?

| Symbol | Meaning |
|---|---|
| $y, \bar{y}$ | Monthly CO₂ from 1985 to 1996, in parts per million (ppm); and its mean |
| $d$ | The time between two months, in years |
| $A, \ell$ | The size and the length of the swings |
| $\sigma$ | The sd of the noise |
| $\theta$ | The three unknown settings, $A$, $\ell$ and $\sigma$ |
| $t$ | The CO₂ in a future month |

The five years from 1997 are held out, to score the forecast.
"""

# %% Imports
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import GaussianProcess, Matern32, Periodic, SquaredExponential
from workbench.plots import DATA, ESTIMATE, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Gaussian processes"
QUESTIONS = ["KCL-4"]
study = begin()

# %%
table = pd.read_csv(table_path("co2")).query("year >= 1985")
time, co2 = (table["year"] + (table["month"] - 0.5) / 12).to_numpy(), table["co2"].to_numpy()
seen = time < 1997

r"""
## The story

The trend is large and slow. The cycle repeats every year, but may drift over many. Those two are
fixed. The swings and the noise set the width of the forecast, so they are learnt, with log-normal
priors. The curve itself is already integrated out.

$$
C_{\mathrm{trend}} = 60^2 \, e^{-(d / 60)^2 / 2} \qquad
C_{\mathrm{cycle}} = 2.5^2 \, e^{-2 \sin^2(\pi d) / 1.3^2 - (d / 90)^2 / 2} \qquad
C_{\mathrm{swings}} = A^2 (1 + r) \, e^{-r}, \quad r = \sqrt{3} \, d / \ell \qquad
K = C_{\mathrm{trend}} + C_{\mathrm{cycle}} + C_{\mathrm{swings}} + \sigma^2 I \qquad
y \sim \mathcal{N}(\bar{y}, K)
$$
"""


def story(X: Array, y: Array) -> None:
    A = numpyro.sample("swings_amplitude", dist.LogNormal(-0.5, 0.7))
    length = numpyro.sample("swings_lengthscale", dist.LogNormal(0.0, 0.7))
    sigma = numpyro.sample("noise_sd", dist.LogNormal(-1.5, 0.7))
    d = jnp.abs(X - X.T)
    r = 3**0.5 * d / length
    K = 60**2 * jnp.exp(-((d / 60) ** 2) / 2)
    K += 2.5**2 * jnp.exp(-2 * jnp.sin(np.pi * d) ** 2 / 1.3**2 - (d / 90) ** 2 / 2)
    K += A**2 * (1 + r) * jnp.exp(-r) + sigma**2 * jnp.eye(len(X))
    numpyro.sample("y", dist.MultivariateNormal(y.mean(), K), obs=y)


r"""
## The closed form

Given the settings, a future month is jointly Gaussian with the past. Let $c$ list its covariances
with the past, and let $k$ be its own variance, noise included. The forecast averages that Gaussian
over the posterior of the settings. There are only three, so a grid can do it.

$$
m = \bar{y} + c^\top K^{-1} (y - \bar{y}) \qquad
v = k - c^\top K^{-1} c \qquad
p(\theta \mid y) \propto p(\theta) \, \mathcal{N}(y; \bar{y}, K) \qquad
p(t \mid y) = \int \mathcal{N}(t; m, v) \, p(\theta \mid y) \, d\theta
$$

The kernels, and these Gaussians, are checked by
`tests/test_gp.py::test_both_layers_match_scikit_learn`.

## The draws

Kernels are added and multiplied as they are written. A number fixes a setting, and a distribution
makes it learnt.
"""

trend = SquaredExponential(amplitude=60.0, lengthscale=60.0)
cycle = Periodic(amplitude=2.5, lengthscale=1.3, period=1.0) * SquaredExponential(1.0, 90.0)
swings = Matern32(dist.LogNormal(-0.5, 0.7), dist.LogNormal(0.0, 0.7), name="swings")
model = GaussianProcess(trend + cycle + swings, dist.LogNormal(-1.5, 0.7), latent=False)
fit = wb.fit(model, {"X": time[seen], "y": co2[seen]}, seed=study.seed)

ahead, truth = time[~seen], co2[~seen]
forecast = fit.predict({"X": ahead})
lower, upper = forecast.interval(0.9)

# %% Code for the figure
figure, (whole, misses) = panels(2, columns=1, size=(8, 3.0))
bands(ahead, forecast, None, (time[seen], co2[seen]), ("year", "CO₂ (ppm)"), whole)
whole.plot(ahead, truth, ".", color=ESTIMATE, markersize=4, label="held out")
whole.locator_params(axis="x", integer=True, nbins=5)
band = (lower - forecast.mean, upper - forecast.mean)
misses.fill_between(ahead, *band, color=SAMPLED, alpha=0.18, linewidth=0)
misses.axhline(0, color=DATA, linewidth=0.5)
misses.plot(ahead, truth - forecast.mean, ".", color=ESTIMATE)
misses.set(xlabel="year", ylabel="held out less forecast (ppm)")
study.figure("forecast", figure, "The forecast's 90% band, and how far each month fell from it.")
study.say(
    f"The band covers {np.mean((lower < truth) & (truth < upper)):.0%} of the held-out months. "
    f"Their errors move together, so that is nearer to a few trials than to {len(truth)}."
)
study.marginals("settings", fit, "A in ppm, ℓ in years and σ in ppm, over the exact density.")
study.moments(fit)

r"""
## Is the computation right?

A pass says that these are the model's own error bars. Whether the future keeps within them is
another question, which only the held-out months can answer.
"""

study.check("Carbon dioxide", fit)

# %% Code for the claims
study.same_story(story, fit)
error = np.sqrt(np.mean((truth - forecast.mean) ** 2))
repeated = np.sqrt(np.mean((truth - np.resize(co2[seen][-12:], len(truth))) ** 2))
study.claim(
    f"The forecast's error is {error:.2f} ppm, against {repeated:.2f} for repeating the last year.",
    error < repeated,
)

r"""
## Try next

1. Leave out the cycle, in the model and in `story`. What do the swings become in order to cover for
   it, and what happens to the band?
2. Forecast from 1992, with `time < 1992`. The rise slowed for two years after that. Does the band
   allow for it?
"""
