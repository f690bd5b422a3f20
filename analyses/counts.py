r"""Counts that vary more than Poisson's.

People differ in ways that no column records. A Poisson regression ignores that, and is too sure of
itself. A negative binomial one allows for it.

## The question

The RAND experiment gave families health insurance under which they paid 0, 25, 50 or 95% of the
bill. How many fewer visits to a doctor do people make when they pay, and how sure can we be?

| Symbol | Meaning |
|---|---|
| $y_n$ | Person $n$'s visits in a year |
| $x_n$ | An indicator for each plan but the free one, and an index of chronic disease |
| $b, w$ | The intercept and the weights |
| $m_n$ | The expected number of visits, $e^{b + w^\top x_n}$ |
| $\phi$ | The concentration: how alike people with the same $x$ are |
"""

# %% Imports
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import Regression
from workbench.plots import DATA, ESTIMATE, SAMPLED, panels, plot_effect
from workbench.results import Array

TOPIC = "Regression"
study = begin()

# %%
people = pd.read_csv(table_path("visits"))

r"""
## The story

Each person has a rate of their own, which is $m_n$ times a Gamma variable with mean 1. Their visits
are Poisson at that rate. With the rate integrated out, the count is negative binomial.

$$
r_n \sim \mathrm{Gamma}(\phi, \phi / m_n) \qquad
y_n \mid r_n \sim \mathrm{Poisson}(r_n)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    b = numpyro.sample("intercept", dist.Normal(0, 3))
    w = numpyro.sample("white_w", dist.Normal(0, 1).expand([X.shape[1]]))
    phi = numpyro.sample("concentration", dist.LogNormal(0, 2))
    numpyro.sample("y", dist.GammaPoisson(phi, phi / jnp.exp(b + X @ w)), obs=y)


r"""
## The closed form

The posterior has none, but the count's distribution does. Its variance is the Poisson's own plus
that of the rate. The chance of no visit is the average of $e^{-r}$ over the rate. Both become the
Poisson's as $\phi$ grows.

$$
\mathrm{Var}(y) = m + m^2 / \phi \qquad
P(y = 0) = (1 + m / \phi)^{-\phi}
$$
"""


def variance_and_zeros(m: Array, phi: Array) -> tuple[Array, Array]:
    return m + m**2 / phi, (1 + m / phi) ** -phi


r"""
They are checked against SciPy by `tests/test_closed_forms.py::test_counts`.

## The draws

One formula serves both families. `C()` makes each plan a level.
"""

formula = "visits ~ C(coinsurance) + diseases"
priors = {"intercept": dist.Normal(0, 3), "coinsurance": dist.Normal(), "diseases": dist.Normal()}
model = Regression(formula, "negative-binomial", priors | {"concentration": dist.LogNormal(0, 2)})
fit = wb.fit(model, people, seed=study.seed)
poisson = wb.fit(Regression(formula, "poisson", priors), people, seed=study.seed)
fits = {"negative binomial": fit, "Poisson": poisson}
saved = pd.DataFrame({name: each.contrast("coinsurance", 0, 95) for name, each in fits.items()}).T

# %%
study.figure("plans", plot_effect(fit, "coinsurance"), "Visits in a year, under each plan.")
study.table("Visits under free care, less those at 95%", saved.round(2))

r"""
The two families agree roughly on the difference, but not on its uncertainty. To see which to
believe, let each simulate the same people again.
"""

# %% Code for the figure
counts = np.arange(13)
figure, (axis,) = panels()
axis.bar(
    counts, [np.mean(people["visits"] == k) for k in counts], color=DATA, alpha=0.4, label="data"
)
for (name, each), colour in zip(fits.items(), (SAMPLED, ESTIMATE), strict=True):
    again = each.predict(people[::4]).draws(study.seed)
    axis.plot(counts, [np.mean(again == k) for k in counts], "o-", color=colour, label=name)
axis.set(xlabel="visits in a year", ylabel="share of people")
study.figure("shares", figure, "The Poisson fit expects far too few people who never go.")

r"""
## Is the computation right?

A verdict asks whether the draws follow the model, and not whether the model suits the data.
"""

study.check("Negative binomial", fit)
study.check("Poisson", poisson)

# %% Code for the claims
study.same_story(story, fit)
ratio = saved["sd"].iloc[0] / saved["sd"].iloc[1]
study.claim(f"The Poisson fit's sd of the difference is {ratio:.1f} times smaller.", ratio > 1)
means = fit.predict(people).mean
zeros = variance_and_zeros(means, fit.draws["concentration"].mean())[1].mean()
found, by_poisson = np.mean(people["visits"] == 0), np.exp(-poisson.predict(people).mean).mean()
study.claim(
    f"{found:.0%} made no visit. The negative binomial's {zeros:.0%} is nearer to that than the "
    f"Poisson's {by_poisson:.0%}.",
    abs(zeros - found) < abs(by_poisson - found),
)

r"""
## Try next

1. Rank the two fits by `wb.compare(fits)`.
2. Replace `diseases` by `s(diseases)`, and plot its effect. Was a straight line enough?
3. Write `C(coinsurance) * diseases`, and plot the effect of `diseases` with `by="coinsurance"`.
   Does paying put off the ill as much as the well?
"""
