r"""Vector quantisation is a Gaussian mixture in disguise.

Three code vectors chase the data. The soft rule descends the misfit of a Gaussian mixture, so it
comes to rest at that mixture's means, and NUTS says how uncertain those are.

## The question

A few code vectors are to summarise a cloud of points. Each new point pulls on them, by the rule
$m_i \leftarrow m_i + \eta F_i (x - m_i)$. Which shares $F_i$ give hard and soft quantisation? What
does the rule minimise when its steps are small, and where does it stop?

| Symbol | Meaning |
|---|---|
| $x, p$ | A penguin's flipper and bill lengths, in sds; and their distribution |
| $\langle \cdot \rangle$ | An average over $p$ |
| $m_i, F_i$ | Code vector $i$, and its share of a point |
| $\eta, t$ | The size of a step, and the time: $\eta$ times the number of steps |
| $\beta$ | How sharply the nearest code wins |
| $w_i, \pi_i$ | A code's bias, and its weight $\pi = \mathrm{softmax}(w)$. Unweighted, $w = 0$. |
"""

# %% Imports
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import softmax

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.estimators.quantisation import Codebook, energy, flow, online, shares
from workbench.models import GaussianMixture
from workbench.plots import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Mixtures"
QUESTIONS = ["KCL-1"]
study = begin()

# %%
table = pd.read_csv(table_path("penguins"))[["flipper_length_mm", "bill_length_mm"]].dropna()
birds = ((table - table.mean()) / table.std()).set_axis(["flipper", "bill"], axis=1)
X, beta, eta = birds.to_numpy(), 2.0, 0.01
sd = (2 * beta) ** -0.5

r"""
## The story

The code vectors define a density $q$: a round Gaussian on each. For NUTS, they and their weights
get priors.

$$
\pi \sim \mathrm{Dirichlet}(1, 1, 1) \qquad
m_i \sim \mathcal{N}(0, 1.5^2 I) \qquad
q(x) = \sum_i \pi_i \, \mathcal{N}(x; m_i, I / 2 \beta)
$$
"""


def story(X: Array) -> None:
    pi = numpyro.sample("weights", dist.Dirichlet(np.ones(3)))
    m = numpyro.sample("mean", dist.Normal(0, 1.5).expand([3, 2]).to_event(2))
    codes = dist.Normal(m, sd).to_event(1)
    numpyro.sample("X", dist.MixtureSameFamily(dist.Categorical(pi), codes), obs=X)


r"""
## The derivation

Hard quantisation gives a point wholly to the nearest code, the one whose Voronoi cell it is in.
Soft quantisation shares it, and becomes hard as $\beta \to \infty$. The soft shares are just the
chances, under $q$, that each Gaussian made the point.

$$
F_i = \frac{e^{w_i - \beta \Vert x - m_i \Vert^2}}{\sum_j e^{w_j - \beta \Vert x - m_j \Vert^2}}
$$

The gradient of $\ln q$ in $m_i$ is $2 \beta F_i (x - m_i)$, and in $w_i$ it is $F_i - \pi_i$. So
with small steps the rule descends an energy $E$. Up to a constant, that is the Kullback-Leibler
divergence from $p$ to $q$, over $2 \beta$. At rest, each code's weight is its mean share.

$$
E = -\langle \ln q(x) \rangle / 2 \beta \qquad
\frac{dm_i}{dt} = \langle F_i (x - m_i) \rangle = -\frac{\partial E}{\partial m_i} \qquad
\frac{dw_i}{dt} = \frac{\langle F_i \rangle - \pi_i}{2 \beta} = -\frac{\partial E}{\partial w_i}
$$

That is checked by
`tests/test_quantisation.py::test_the_flow_is_minus_the_gradient_of_the_cross_entropy`.

## The draws

We follow each rule from a poor start, and sample the mixture. For nine birds, its exact posterior
is a sum over the $3^9$ ways to assign them.
"""

start = Codebook(np.array([[-1.5, 1.5], [0.0, 2.5], [1.5, -1.5]]), np.zeros(3))
times = np.append(0, np.geomspace(0.05, 400, 80))
rules = {"hard": (np.inf, False), "soft": (beta, False), "weighted": (beta, True)}
paths = {name: flow(X, start, times, b, weighted=w) for name, (b, w) in rules.items()}
stream = np.random.default_rng(study.seed).choice(X, 4000)
one_by_one = online(stream, start, eta, beta, weighted=True)

model = GaussianMixture(3, mean=dist.Normal(0.0, 1.5), sd=sd)
nine = wb.fit(model, {"X": birds[::38]}, seed=study.seed)
every = wb.fit(model, {"X": birds}, seed=study.seed)

# %% Code for the figure
hard, rest, means = paths["hard"][-1], paths["weighted"][-1], every.draws["mean"].reshape(-1, 3, 2)
figure, (cells, learning, falling, posterior) = panels(4, columns=2, size=(4.4, 3.3))
for axis in (cells, learning, posterior):
    axis.plot(*X.T, ".", color=DATA, markersize=3, alpha=0.4)
    axis.set(xlabel="flipper length (sds)", ylabel="bill length (sds)")
across, up = np.meshgrid(np.linspace(-2.4, 2.4, 300), np.linspace(-2.5, 3.2, 300))
cell = shares(np.column_stack([across.ravel(), up.ravel()]), hard).argmax(axis=1)
cells.pcolormesh(across, up, cell.reshape(up.shape), cmap="Pastel2", alpha=0.6, rasterized=True)
cells.plot(*hard.vectors.T, "kx", markeredgewidth=2, label="codes at rest")
cells.set_title("Hard: Voronoi cells")
for name, books, colour in [
    ("one by one", one_by_one, OTHERS[1]),
    ("flow", paths["weighted"], "k"),
]:
    track = np.array([book.vectors for book in books])
    learning.plot(track[..., 0], track[..., 1], color=colour, lw=0.9)[0].set_label(name)
learning.set_title("Weighted: the way there")
energies = {name: [energy(X, book, rules[name][0]) for book in paths[name]] for name in rules}
for (name, values), style in zip(energies.items(), (":", "--", "-"), strict=True):
    falling.semilogx(times[1:], values[1:], style, color=ESTIMATE, label=name)
falling.set(xlabel="time t", ylabel="energy E", title="Each rule descends")
falling.legend(frameon=False)
posterior.plot(
    *means[::8].reshape(-1, 2).T, ".", color=SAMPLED, markersize=2, label="sampled means"
)
posterior.plot(*rest.vectors.T, "kx", markeredgewidth=2)
posterior.set_title("Weighted: at rest")
study.figure("codes", figure, "The quantiser comes to rest inside the posterior of the means.")
study.marginals("nine", nine, "The weights from nine birds, over the exact density.", "weights")
study.moments(nine, "weights")

r"""
## Is the computation right?
"""

study.check("Nine birds", nine)
study.check("All the birds", every)

# %% Code for the claims
study.same_story(story, nine)
study.claim("E falls along every flow.", all(np.diff(e).max() < 1e-9 for e in energies.values()))
settled = np.allclose(softmax(rest.logits), shares(X, rest, beta).mean(axis=0), atol=1e-4)
study.claim("At rest, each weight is its code's mean share.", settled)
apart = np.abs(rest.vectors[:, None] - means.mean(axis=0)) / means.std(axis=0)
near = apart.max(axis=2).min(axis=1).max() < 1
study.claim("Each resting code is within one sd of a posterior mean.", near)

r"""
## Try next

1. Set `eta` to 0.2. The path no longer settles. How far does it wander from the flow?
2. Start the third code far away, at `[6.0, -6.0]`. Under the hard rule it never wins a point, and
   never moves. Do the soft rules rescue it?
"""
