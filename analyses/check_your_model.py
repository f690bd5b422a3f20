r"""Checking a model of your own.

Eight schools, as a plain NumPyro function. workbench finds its exact posterior from the density
alone, and shows that a standard sampler misses the narrow end of it.

## The question

Eight schools each tried coaching for an exam, and each measured the effect roughly. How different
are the schools really? And how can we tell whether a sampler's answer to that is right?

| Symbol | Meaning |
|---|---|
| $y_j, \sigma_j$ | The effect that school $j$ measured, in points, and its standard error |
| $\theta_j$ | Its true effect |
| $\mu, \tau$ | The mean and the sd of the true effects |

The numbers are the eight schools data, as posteriordb gives them.
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import integrate, stats

import workbench as wb
from workbench.analyses import begin, stock_nuts
from workbench.plots import EXACT, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Checking"
study = begin()

# %%
y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
sigma = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
schools = {"sigma": sigma, "y": y}

r"""
## The story

This function is the model that we fit. It has no exact answer written beside it.

$$
\mu \sim \mathcal{N}(0, 5^2) \qquad
\tau \sim \mathrm{HalfCauchy}(5) \qquad
\theta_j \sim \mathcal{N}(\mu, \tau^2) \qquad
y_j \sim \mathcal{N}(\theta_j, \sigma_j^2)
$$
"""


def story(sigma: Array, y: Array | None = None) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(sigma)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


r"""
## The closed form

Given $\tau$, everything else is Gaussian. Each $y_j$ is the sum of $\mu$, which all share, and two
independent errors. So $\mu$ and $\theta$ can be integrated out, which leaves a density in one
number.

$$
K_{ij} = 5^2 + (\tau^2 + \sigma_j^2) \, \delta_{ij} \qquad
p(\tau, y) = p(\tau) \, \mathcal{N}(y; 0, K) \qquad
p(\tau \mid y) = p(\tau, y) / p(y)
$$
"""


def joint(tau: float, sigma: Array, y: Array) -> float:
    K = 5**2 + np.diag(tau**2 + sigma**2)
    return stats.halfcauchy(scale=5).pdf(tau) * stats.multivariate_normal(cov=K).pdf(y)


r"""
You need not work that out. `wb.verify` sees from the density that the model is Gaussian given
$\tau$, and does the integral itself. The two are compared by
`tests/test_closed_forms.py::test_check_your_model`.

## The draws

As $\tau$ shrinks, the effects are squeezed towards $\mu$, so the posterior is a funnel. A step
that suits its mouth is too long for its neck. We sample it with NumPyro's NUTS at its defaults,
and with `wb.fit`, which rescales the effects as $\tau$ changes. `wb.verify` takes either's draws.
"""

stock = stock_nuts(story, schools, study.seed)
verdict = wb.verify(stock, model=story, data=schools)
fit = wb.fit(story, schools, seed=study.seed)

# %% Code for the figure
runs = {"NumPyro's NUTS": (stock, OTHERS[0]), "wb.fit": (fit.idata, SAMPLED)}
truth, edges = study.reference(fit).draws(100_000)["tau"], np.linspace(-7, 4, 45)
figure, axes = panels(3, sharey=True, size=(3.2, 3.4))
heights = np.histogram(np.log(truth), edges, density=True)[0]
axes[2].stairs(heights, edges, orientation="horizontal", color=EXACT, lw=2, label="exact")
for axis, (name, (tree, colour)) in zip(axes, runs.items(), strict=False):
    mu, tau, theta = (tree["posterior"][site].to_numpy() for site in ("mu", "tau", "theta"))
    axis.scatter(theta[..., 0] - mu, np.log(tau), s=3, alpha=0.4, color=colour, linewidths=0)
    axis.set(title=name, xlabel="first school's θ − μ (points)", xlim=(-25, 35), ylim=(-7, 4))
    heights = np.histogram(np.log(tau), edges, density=True)[0]
    axes[2].stairs(heights, edges, orientation="horizontal", color=colour, label=name)
axes[0].set(ylabel="ln τ")
axes[2].set(xlabel="posterior density")
study.figure("funnel", figure, "At its defaults, NumPyro's NUTS stops short of the neck.")
exactly, found = np.mean(truth < 0.25), np.mean(stock["posterior"]["tau"].to_numpy() < 0.25)
study.say(
    f"The chance that τ is below 0.25 is {exactly:.3f}. NumPyro's draws give {found:.3f}, and "
    f"those of wb.fit give {np.mean(fit.draws['tau'] < 0.25):.3f}."
)
shown = ["mu", "tau", "theta[0]"]
study.marginals("posterior", fit, "The draws of wb.fit, over the exact density.", shown)
study.moments(fit, shown)

r"""
## Is the computation right?
"""

study.check("wb.fit", fit)

# %% Code for the checks
lesson = "Its draws look plausible, yet they miss the chance that the schools are nearly alike."
study.check("NumPyro's NUTS", stock, verdict, expect=("fail", "inconclusive"), teaches=lesson)
evidence = integrate.quad(joint, 0, np.inf, (sigma, y), epsabs=0)[0]
agree = np.isclose(np.log(evidence), study.reference(fit).log_evidence, rtol=0, atol=1e-3)
study.claim("The closed form above is the reference that workbench found by itself.", agree)

r"""
## Try next

1. Divide `sigma` by 5, as if each school had tested 25 times as many pupils. The data now rules out
   the neck. Does NumPyro's NUTS still fail?
2. Write the usual cure: draw `offset` from `dist.Normal()`, and let
   `theta = numpyro.deterministic("theta", mu + tau * offset)`. The posterior is the same, but the
   sampler sees no funnel.
"""
