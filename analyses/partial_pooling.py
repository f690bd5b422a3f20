r"""Groups borrow from each other.

A group with few rows is pulled towards the others, by an amount that the data sets. The same model
says what to expect of a group that it has never seen.

## The question

We have a few years of accounts for each of several firms. How much does each firm invest, for its
size? Its own average is noisy, and the average of all the firms ignores how they differ. What lies
between the two?

| Symbol | Meaning |
|---|---|
| $y_n$ | The log of investment over market value, in row $n$ |
| $j(n)$ | The firm of that row |
| $\mu$ | The typical firm's level |
| $u_j$ | How far firm $j$ lies from it |
| $\tau, \sigma$ | The sd between firms, and between one firm's years |
| $n_j, \bar y_j$ | The number of firm $j$'s rows, and their mean |

The data is Grunfeld's 11 US firms over 20 years. We fit 30 of its rows, chosen at random, and keep
the rest to see what each firm really did.
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import Regression
from workbench.plots import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Regression"
study = begin()

# %%
firms = pd.read_csv(table_path("firms"))
firms["y"] = np.log(firms["invest"] / firms["value"])
seen = firms.sample(30, random_state=study.seed)
own = seen.groupby("firm")["y"].agg(["size", "mean"])

r"""
## The story

Each firm draws its effect, and then each of its years adds noise. The priors of $\mu$, $\tau$ and
$\sigma$ are weak.

$$
u_j \sim \mathcal{N}(0, \tau^2) \qquad
y_n \sim \mathcal{N}(\mu + u_{j(n)}, \sigma^2)
$$
"""


def story(X: Array, group: Array, y: Array | None = None) -> None:
    mu = numpyro.sample("intercept", dist.Normal(0, 5))
    tau = numpyro.sample("firm_sd", dist.HalfNormal(2).expand([1]))
    sigma = numpyro.sample("noise_sd", dist.HalfNormal(2))
    u = numpyro.sample("firm_effect", dist.Normal(0, tau).expand([len(own), 1]))
    numpyro.sample("y", dist.Normal(mu + u[group[:, 0], 0], sigma), obs=y)


r"""
## The closed form

Given $\mu$, $\tau$ and $\sigma$, a firm's level has a Gaussian prior with precision $1 / \tau^2$,
and its rows add the precision $n_j / \sigma^2$. The posterior mean weights $\mu$ and $\bar y_j$ by
those precisions. So it keeps a share $k_j$ of the firm's own deviation.

$$
k_j = \frac{n_j / \sigma^2}{n_j / \sigma^2 + 1 / \tau^2} \qquad
\mathrm{E}[\mu + u_j] = \mu + k_j (\bar y_j - \mu)
$$
"""


def pooled(size: Array, mean: Array, mu: Array, tau: Array, sigma: Array) -> Array:
    kept = size / sigma**2 / (size / sigma**2 + 1 / tau**2)
    return mu + kept * (mean - mu)


r"""
It is checked against a matrix calculation by `tests/test_closed_forms.py::test_partial_pooling`.

## The draws

As a formula, the story is an intercept, and one more for each firm.
"""

priors = {"intercept": dist.Normal(0, 5)}
priors |= {"firm_sd": dist.HalfNormal(2), "noise_sd": dist.HalfNormal(2)}
fit = wb.fit(Regression("y ~ 1 + (1 | firm)", priors=priors), seen, seed=study.seed)
levels = fit.effect("firm").set_index("firm")
new = fit.predict({"firm": "a new firm"})

# %% Code for the figure
study.marginals(
    "scales", fit, "The sd between firms, and within one.", show=["firm_sd", "noise_sd"]
)
order = own.sort_values("mean").index
levels, places = levels.loc[order], np.arange(len(order))
figure, (axis,) = panels(size=(7.0, 4.6))
axis.hlines(places, levels["lower"], levels["upper"], color=SAMPLED)
axis.plot(levels["mean"], places, "o", color=SAMPLED, label="pooled, with 90% interval")
axis.plot(own.loc[order, "mean"], places, "x", color=ESTIMATE, label="its own rows")
unseen = firms.drop(seen.index).groupby("firm")["y"].mean()
axis.plot(unseen[order], places, "|", color=DATA, markersize=12, label="its other years")
axis.hlines(-1, *new.interval(of="mean"), color=SAMPLED)
axis.plot(new.mean, -1, "o", color=SAMPLED)
axis.set_yticks([-1, *places], ["a new firm", *(f"{n} ({own['size'][n]})" for n in order)])
axis.set_xlabel("log(investment / market value)")
study.figure("pooling", figure, "Each firm's level, with the number of its rows in brackets.")

r"""
## Is the computation right?
"""

study.check("Firms", fit)

# %% Code for the claims
study.same_story(story, fit)
draws = fit.latent_draws()
mu, tau, sigma = (draws[name].reshape(-1, 1) for name in ("intercept", "firm_sd", "noise_sd"))
expected = pooled(own["size"].to_numpy(), own["mean"].to_numpy(), mu, tau, sigma)
gaps = (mu + draws["firm_effect"][..., 0] - expected).reshape(40, -1, len(own)).mean(axis=1)
study.claim(
    "Each firm's draws average to the closed form, within five Monte Carlo errors.",
    np.all(np.abs(gaps.mean(axis=0)) < 5 * gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps))),
)
study.claim(
    "A new firm's level is less certain than that of any firm with a row.",
    np.ptp(new.interval(of="mean")) > (levels["upper"] - levels["lower"]).max(),
)

r"""
## Try next

1. Fit all 220 rows. How much of its own deviation does each firm keep now?
2. Fix `"firm_sd"` at 0.01, and then at 100. Which two simple estimates do you get back?
3. Fit `log(invest) ~ log(value) + s(year) + (1 | firm)` to all the rows, with default priors, and
   draw `wb.plots.plot_effect(fit, "year")`.
"""
