r"""A mixture of exponentials: how long do strikes last?

A mixture of two exponentials has short strikes and long ones. EM finds the best pair of rates from
a few sums, and the same sums give the exact posterior.

## The question

An exponential family has densities $p(x) = e^{\alpha^\top f(x)} / Z$. Show that a density
proportional to $\mu^x$, for $x \geq 0$, is one of them. Then take a mixture of such densities,
with known shares. What does EM need from the data, and what does it do with it?

| Symbol | Meaning |
|---|---|
| $x_i$ | The length in days of one of 62 strikes in US manufacturing |
| $\alpha, f, Z$ | A family's parameters, its statistics, and the integral that normalises it |
| $c_m, \lambda_m$ | The known share of component $m$, and its unknown rate |
| $z_i$ | The component that strike $i$ came from |
| $\gamma_{im}$ | The responsibility: the chance that $z_i = m$, given the rates |
| $a, b$ | The shape and rate of the Gamma prior on each $\lambda_m$ |
"""

# %% Imports
from itertools import product

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import gammaln, logsumexp, softmax

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.estimators.em import expectation_maximisation
from workbench.models import ExponentialMixture
from workbench.plots import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Mixtures"
QUESTIONS = ["CAM-3"]
study = begin()

# %%
days = pd.read_csv(table_path("strikes"))[["duration"]].astype(float)
c, a, b = np.array([0.8, 0.2]), 2.0, 20.0

r"""
## The story

Since $\mu^x = e^{x \ln \mu}$, this is the family with $f(x) = x$ and $\alpha = \ln \mu$. Its
integral is $Z = -1 / \alpha$, and is finite only for $\mu < 1$. So it is the exponential
distribution, with rate $\lambda = -\alpha$.

$$
\lambda_m \sim \mathrm{Gamma}(a, b) \qquad
p(x_i \mid \lambda) = \sum_m c_m \lambda_m e^{-\lambda_m x_i}
$$
"""


def story(X: Array) -> None:
    rate = numpyro.sample("rate", dist.Gamma(a, b).expand([len(c), 1]).to_event(2))
    mixture = dist.MixtureSameFamily(dist.Categorical(c), dist.Exponential(rate[:, 0]))
    numpyro.sample("X", mixture, obs=X[:, 0])


r"""
## The closed form

**EM.** The E step shares each strike among the components. The M step then maximises
$\sum_m (\alpha_m F_m - n_m \ln Z_m)$, which needs only a count and a sum for each. At the maximum
the slope of $\ln Z_m$, which is the component's mean, equals the data's mean $F_m / n_m$.

$$
\gamma_{im} \propto c_m \lambda_m e^{-\lambda_m x_i} \qquad
n_m = \sum_i \gamma_{im} \qquad
F_m = \sum_i \gamma_{im} x_i \qquad
\lambda_m \leftarrow n_m / F_m
$$

The M step is checked by
`tests/test_family_mixtures.py::test_the_family_has_the_storys_density_and_its_m_step_is_stationary`.

**The posterior.** If we knew every $z_i$, then $n_m$ and $F_m$ would be a plain count and sum, and
each Gamma prior would simply be updated by them. We do not, so we add up over every $z$, each with
its own evidence $p(x, z)$. The density of a new strike is the evidence with it, over that without.

$$
\lambda_m \mid x, z \sim \mathrm{Gamma}(a + n_m, b + F_m) \qquad
p(x, z) = \prod_m \frac{c_m^{n_m} \, b^a \, \Gamma(a + n_m)}{\Gamma(a) (b + F_m)^{a + n_m}} \qquad
p(x) = \sum_z p(x, z) \qquad
p(x' \mid x) = p(x, x') / p(x)
$$
"""


def evidence_and_means(x: Array, c: Array, a: float, b: float) -> tuple[float, Array]:
    z = np.eye(len(c))[list(product(range(len(c)), repeat=len(x)))]  # (way, strike, component)
    n, F = z.sum(axis=1), x @ z
    terms = n * np.log(c) + a * np.log(b) + gammaln(a + n) - gammaln(a) - (a + n) * np.log(b + F)
    log_p = terms.sum(axis=1)
    return logsumexp(log_p), softmax(log_p) @ ((a + n) / (b + F))


r"""
That is checked on other data by `tests/test_closed_forms.py::test_exponential_mixture`. Every fifth
strike gives $2^{13}$ terms. For all 62 there are too many, so the reference integrates over the two
rates on a grid.

## The draws
"""

model = ExponentialMixture(c, rate=dist.Gamma(a, b))
few = wb.fit(model, {"X": days[::5]}, seed=study.seed)
every = wb.fit(model, {"X": days}, seed=study.seed)

start = {"rate": np.array([[1 / 200], [1 / 2]])}
em = expectation_maximisation(model.family(), days.to_numpy(), c, start, learn_weights=False)

# %% Code for the figure
grid = np.linspace(0, 220, 200)
predicted, lengths = every.predict({"X": grid}), 1 / every.draws["rate"].reshape(-1, 2)
figure, (density, share, plane, climb) = panels(4, columns=2, size=(4.4, 3.0))
density.hist(days, np.arange(0, 221, 10), density=True, color=DATA, alpha=0.3, label="strikes")
density.plot(grid, predicted.density, color=SAMPLED, label="sampled")
density.set(xlabel="length of a strike (days)", ylabel="predictive density")
share.plot(grid, predicted.responsibilities[:, 1], color=SAMPLED)
share.set(xlabel="length of a strike (days)", ylabel="chance of the rarer component", ylim=(0, 0.7))
plane.loglog(*lengths.T, ".", color=SAMPLED, markersize=2, alpha=0.4)
plane.plot(*(1 / em.parameters["rate"]), "X", color=ESTIMATE, markersize=11, label="EM")
plane.set(xlabel="commoner component's mean (days)", ylabel="rarer component's mean (days)")
plane.set_xticks([20, 40, 80], [20, 40, 80])
plane.set_yticks([3, 10, 30, 100], [3, 10, 30, 100])
plane.minorticks_off()
climb.plot(em.log_likelihoods[:15], ".-", color=ESTIMATE)
climb.set(xlabel="EM step", ylabel="log likelihood", xticks=[0, 5, 10])
study.figure("strikes", figure, "EM gives one point. The 62 strikes leave a wide posterior.")
study.marginals(
    "rates", few, "The rates, per day, from 13 strikes, over the exact density.", "rate"
)
study.moments(few, "rate")

r"""
## Is the computation right?
"""

study.check("Every fifth strike", few)
study.check("All the strikes", every)

# %% Code for the claims
study.same_story(story, few)
exact, (log_p, means) = study.reference(few), evidence_and_means(few.data["X"][:, 0], c, a, b)
agree = np.isclose(log_p, exact.log_evidence) and np.allclose(means, exact.mean["rate"][:, 0])
study.claim("The closed form above is the reference that the draws were checked against.", agree)
study.claim("EM never lowers the likelihood.", np.diff(em.log_likelihoods).min() > -1e-12)

r"""
## Try next

1. Swap the two starting rates. EM now makes the rarer component the long one. Is its likelihood
   higher or lower, and does the posterior put draws there?
2. Set `learn_weights=True`, and print `em.weights`. Were 0.8 and 0.2 good shares to assume?
"""
