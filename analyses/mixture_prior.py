r"""A mixture prior sorts weights into groups.

Under a mixture prior, each weight is pulled towards one of a few values. The posterior has a mode
for every way of sorting the weights, and NUTS by itself stays in the first that it finds.

## The question

We believe that a model's weights fall into a few groups of similar values, but not which weight is
in which. This is soft weight sharing. How does such a prior pull on the weights, and how can the
groups themselves be learnt? What is the posterior?

| Symbol | Meaning |
|---|---|
| $X, y$ | The inputs and outputs of a linear regression |
| $s$ | The sd of its noise |
| $w_i$ | One of the unknown weights |
| $\pi_j, \mu_j, \sigma_j$ | The share, mean and sd of group $j$ |
| $z_i$ | The group of weight $i$. The list $z$ is one way of sorting them all. |
| $\gamma_{ij}$ | The responsibility: the chance that $z_i = j$, given $w_i$ |
| $E, \Omega, \lambda$ | The error on the data, the prior's penalty, and the penalty's strength |

The first data set is generated, and says little on purpose. There are three weights, each near
$-2$ or near 2, so eight sortings stay possible.
"""

# %% Imports
from itertools import product

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special, stats

import workbench as wb
from workbench.analyses import begin, stock_nuts
from workbench.estimators.weight_sharing import Mixture, share_weights
from workbench.models import LinearRegression, MixturePriorRegression
from workbench.plots import DATA, ESTIMATE, EXACT, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Mixtures"
QUESTIONS = ["WS-9"]
study = begin()

# %%
rng = np.random.default_rng(0)
X, y, s = 0.08 * rng.normal(size=(20, 3)), rng.normal(size=20), 1.0
pi, mu, sigma = np.array([0.4, 0.6]), np.array([-2.0, 2.0]), np.array([0.15, 0.15])

r"""
## The story

Each weight picks a group and is drawn from it. NUTS cannot sample a choice, so the story sums over
the groups.

$$
w_i \sim \sum_j \pi_j \, \mathcal{N}(\mu_j, \sigma_j^2) \qquad
y \mid w \sim \mathcal{N}(X w, s^2 I)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    groups = dist.MixtureSameFamily(dist.Categorical(pi), dist.Normal(mu, sigma))
    w = numpyro.sample("w", groups.expand([X.shape[1]]).to_event(1))
    numpyro.sample("y", dist.Normal(X @ w, s), obs=y)


r"""
## The closed form

**The pull on the weights.** The penalty is minus the log prior, and training descends
$\tilde{E} = E + \lambda \Omega$. Differentiating the log of a sum divides each term by that sum,
which is Bayes' rule for the group. So $\gamma$ weights every gradient.

$$
\Omega = -\sum_i \ln \sum_j \pi_j \, \mathcal{N}(w_i; \mu_j, \sigma_j^2) \qquad
\gamma_{ij} = \frac{\pi_j \, \mathcal{N}(w_i; \mu_j, \sigma_j^2)}
{\sum_k \pi_k \, \mathcal{N}(w_i; \mu_k, \sigma_k^2)}
$$

Write $d_{ij} = w_i - \mu_j$, and $\pi = \mathrm{softmax}(\phi)$ so that the shares add up to 1. A
weight and its group's mean pull on each other. A width moves towards its weights' spread, and a
share towards its mean responsibility.

$$
\frac{\partial \tilde{E}}{\partial w_i}
= \frac{\partial E}{\partial w_i} + \lambda \sum_j \gamma_{ij} \frac{d_{ij}}{\sigma_j^2} \qquad
\frac{\partial \tilde{E}}{\partial \mu_j} = -\lambda \sum_i \gamma_{ij} \frac{d_{ij}}{\sigma_j^2}
\qquad
\frac{\partial \tilde{E}}{\partial \sigma_j}
= \lambda \sum_i \gamma_{ij} \left( \frac{1}{\sigma_j} - \frac{d_{ij}^2}{\sigma_j^3} \right) \qquad
\frac{\partial \tilde{E}}{\partial \phi_j} = \lambda \sum_i (\pi_j - \gamma_{ij})
$$

These are held to automatic differentiation by
`tests/test_mixture_prior.py::test_gradients_equal_autodiff`.

**The posterior.** Fix a sorting $z$. The prior is then one Gaussian, whose mean $\mu_z$ and
diagonal covariance $D_z$ are read from the groups. That is ordinary linear regression, with a
Gaussian posterior. Each sorting counts by its prior chance, times how well it predicts $y$.

$$
S_z^{-1} = D_z^{-1} + X^\top X / s^2 \qquad
m_z = S_z (D_z^{-1} \mu_z + X^\top y / s^2) \qquad
K_z = X D_z X^\top + s^2 I \qquad
p_z \propto \mathcal{N}(y; X \mu_z, K_z) \prod_i \pi_{z_i} \qquad
w \mid y \sim \sum_z p_z \, \mathcal{N}(m_z, S_z)
$$
"""


def posterior(X: Array, y: Array, s: float, pi: Array, mu: Array, sigma: Array) -> list[Array]:
    parts = []
    for z in map(list, product(range(len(pi)), repeat=X.shape[1])):
        D = np.diag(sigma[z] ** 2)
        S = np.linalg.inv(np.linalg.inv(D) + X.T @ X / s**2)
        m = S @ (mu[z] / sigma[z] ** 2 + X.T @ y / s**2)
        K = X @ D @ X.T + s**2 * np.eye(len(y))
        log_p = stats.multivariate_normal(X @ mu[z], K).logpdf(y) + np.log(pi[z]).sum()
        parts.append((log_p, m, S))
    log_p, m, S = map(np.array, zip(*parts, strict=True))
    return [special.softmax(log_p), m, S]


r"""
A new output $t$ at the inputs $x$ is a mixture with the same shares.

$$
t \mid y \sim \sum_z p_z \, \mathcal{N}(m_z^\top x, \, s^2 + x^\top S_z x)
$$

Both are checked on other data by `tests/test_closed_forms.py::test_mixture_prior`.

## The draws

Between the modes the density is all but zero, and NUTS cannot roll across. So
`MixturePriorRegression` follows each transition with a proposal to move weights to other groups.
For comparison, we also give the story to NumPyro's own NUTS.
"""

model = MixturePriorRegression(pi, mu, sigma, noise_sd=s, intercept=False)
fit = wb.fit(model, {"X": X, "y": y}, seed=study.seed)
plain = stock_nuts(story, {"X": X, "y": y}, study.seed)
exact = model.exact(X, y)


# %% Code for the figure
def shares_by_sign(w: Array) -> list[float]:
    return [np.mean(np.all((w > 0) == (np.array(list(name)) == "+"), axis=-1)) for name in names]


names = ["".join(signs) for signs in product("−+", repeat=X.shape[1])]
truth = shares_by_sign(exact.draws(200_000)["w"])
runs = {"NUTS alone": plain["posterior"]["w"].to_numpy(), "NUTS with moves": fit.draws["w"]}
figure, axes = panels(2, size=(4.4, 3.2), sharey=True)
for axis, (title, w) in zip(axes, runs.items(), strict=True):
    axis.bar(names, shares_by_sign(w), color=SAMPLED, alpha=0.6, label="sampled")
    axis.plot(names, truth, "_", color=EXACT, markersize=20, markeredgewidth=2, label="exact")
    axis.tick_params(axis="x", labelsize="small")
    axis.set(title=title, xlabel="signs of the weights")
axes[0].set_ylabel("share of the posterior")
study.figure("modes", figure, "Alone, each of four chains keeps to one mode, whatever its mass.")
study.marginals("weights", fit, "With moves: each weight's draws, and its exact density.")
study.moments(fit)

r"""
## Is the computation right?
"""

study.check("NUTS with moves", fit)

# %% Code for the checks
lesson = "A chain that cannot cross between modes cannot weigh them, however long it runs."
study.check("NUTS alone", plain, wb.verify(plain, exact), expect="fail", teaches=lesson)
study.same_story(story, fit)
p, m, S = posterior(X, y, s, pi, mu, sigma)
covariance = np.tensordot(p, S, 1) + np.cov(m.T, aweights=p, bias=True)
agree = np.allclose(p @ m, exact.mean["w"]) and np.allclose(covariance, exact.covariance)
study.claim("The closed form above is the reference that the draws were checked against.", agree)

r"""
## Learning the groups

Now there are 30 weights, of which 20 are near 0 and 10 near 1.5, and only 45 rows to learn them
from. We give $\pi$, $\mu$ and $\sigma$ priors, and sample them too. There are $2^{30}$ sortings,
which is too many to add up. Beside that fit are a single Gaussian prior, and descent on
$\tilde{E}$ by the gradients above, with $E = \Vert y - X w \Vert^2 / 2$ and $\lambda = 1$.
"""

rng = np.random.default_rng(1)
true_w = np.repeat([0.0, 1.5], [20, 10]) + 0.05 * rng.normal(size=30)
inputs = rng.normal(size=(1045, 30))
outputs = inputs @ true_w + rng.normal(size=1045)
train = {"X": inputs[:45], "y": outputs[:45]}

means, sds = dist.Normal(0.0, 2.0), dist.LogNormal(-1.5, 0.4)
grouped = wb.fit(MixturePriorRegression(2, means, sds, 1.0, False), train, seed=study.seed)
single = wb.fit(LinearRegression(dist.HalfNormal(2.0), 1.0, False), train, seed=study.seed)

found = {"one Gaussian": single.draws["w"].mean(axis=(0, 1))}
found["mixture"] = grouped.draws["w"].mean(axis=(0, 1))
start = Mixture(np.full(2, 0.5), np.array([-0.5, 1.0]), np.ones(2))
found["mixture, by descent"], _ = share_weights(
    train["X"], train["y"], found["one Gaussian"], start, strength=1.0, smallest_sd=0.1
)

# %% Code for the figure and the checks
figure, (left, right) = panels(2, size=(4.4, 3.2))
left.plot(true_w, "_", color=DATA, markersize=9, label="true")
for (name, w), colour in zip(found.items(), (OTHERS[0], SAMPLED, ESTIMATE), strict=True):
    left.plot(w, ".", color=colour, label=name)
left.set(xlabel="number of the weight", ylabel="its estimate")
right.bar(range(30), grouped.model.responsibilities(grouped.draws)[:, 1], color=SAMPLED)
right.set(xlabel="number of the weight", ylabel="γ for the upper group")
study.figure("sharing", figure, "The mixture draws the weights into their two groups.")
errors = pd.Series({name: np.mean((outputs - inputs @ w)[45:] ** 2) for name, w in found.items()})
table = errors.round(2).to_frame("mean squared error")
study.table("On 1,000 new rows", table, "The noise alone would give 1.")
study.check("One Gaussian", single)
study.check("Learnt groups", grouped, expect="no-reference")
study.claim("The mixture predicts better.", errors["mixture"] < errors["one Gaussian"])

r"""
## Try next

1. Change `0.08` to `0.5`, so that the data says more. How many sortings keep any weight?
2. Widen both groups, with `sigma` at 1.5. NUTS alone can now cross, so the page reports that its
   failure on purpose did not happen.
3. Set `smallest_sd=0.001`. A group can then close on its weights and drive $\Omega$ towards
   $-\infty$. What happens to the estimates by descent?
"""
