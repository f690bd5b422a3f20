r"""A mixture of experts: two lines and a gate.

Each row belongs to one of two linear experts, and we are not told which. A gate that learns where
each expert holds ends up telling Gentoo penguins from the rest.

## The question

Several experts each predict an output, and a gate says how far to trust each. What likelihood does
that define? How are the experts trained, with a ridge penalty, and how is the gate?

| Symbol | Meaning |
|---|---|
| $x_n$ | A penguin's flipper length, in sds from the mean, and a constant 1 |
| $y_n$ | Its bill depth, in mm from the mean |
| $w_j, r_{nj}$ | The weights of expert $j$, and its residual $y_n - w_j^\top x_n$ |
| $\pi_{nj}$ | The gate's share for expert $j$: fixed, or a softmax of $\phi_j^\top x_n$ |
| $z_n, \gamma_{nj}$ | The expert that made row $n$, and the chance that it was $j$, given $y_n$ |
| $a, \sigma^2$ | The prior variance of a weight, and the variance of the noise |
| $\lambda$ | The ridge penalty. The prior makes it $1 / (2a)$. |

Within a species, bill depth rises with flipper length. But Gentoos have the longest flippers and
the shallowest bills, so one line would slope the wrong way.
"""

# %% Imports
from itertools import product

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import softmax

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.estimators.experts import generalised_em, softmax_gate
from workbench.models import MixtureOfExperts
from workbench.plots import ESTIMATE, SAMPLED, bands, panels
from workbench.results import Array

TOPIC = "Mixtures"
QUESTIONS = ["TOR-2", "OX-2"]
study = begin()

# %%
penguins = pd.read_csv(table_path("penguins")).dropna(subset="bill_depth_mm")
flipper, depth = penguins["flipper_length_mm"], penguins["bill_depth_mm"]
pi, a, sigma = np.array([0.65, 0.35]), 4.0, 1.0


def design(lengths: Array) -> pd.DataFrame:
    return pd.DataFrame({"flipper": (lengths - flipper.mean()) / flipper.std(), "constant": 1.0})


X, y = design(flipper.to_numpy()), (depth - depth.mean()).to_numpy()

r"""
## The story

First with a fixed gate. Each row picks an expert, and the story sums over that choice.

$$
w_j \sim \mathcal{N}(0, a I) \qquad
y_n \sim \sum_j \pi_j \, \mathcal{N}(w_j^\top x_n, \sigma^2)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    w = numpyro.sample("w", dist.Normal(0, a**0.5).expand([len(pi), X.shape[1]]).to_event(2))
    experts = dist.Normal(X @ w.T, sigma)
    numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(pi), experts), obs=y)


r"""
## The closed form

**Training.** The objective $J$ is the log likelihood, less $\lambda \sum_j \Vert w_j \Vert^2$.
Differentiating the log of a sum brings in the responsibilities. So each expert does ridge
regression on its share of each row, and the gate moves towards the shares that the experts earned.
Finding $\gamma$ and then taking one step up these gradients is generalised EM.

$$
\gamma_{nj} \propto \pi_{nj} \, e^{-r_{nj}^2 / 2 \sigma^2} \qquad
\frac{\partial J}{\partial w_j} = \frac{1}{\sigma^2} \sum_n \gamma_{nj} r_{nj} x_n - 2 \lambda w_j
\qquad
\frac{\partial J}{\partial \phi_j} = \sum_n (\gamma_{nj} - \pi_{nj}) \, x_n
$$

They are checked by `tests/test_experts.py::test_gradients_equal_autodiff`.

**The posterior,** with a fixed gate. If we knew every $z_n$, each expert would be a linear
regression on its own rows $X_j, y_j$. We add up over every $z$, each weighted by its chance of
producing the data. A new output is a mixture, over $z$ and over the gate.

$$
S_j^{-1} = I / a + X_j^\top X_j / \sigma^2 \qquad
m_j = S_j X_j^\top y_j / \sigma^2 \qquad
K_j = a X_j X_j^\top + \sigma^2 I \qquad
p_z \propto \prod_n \pi_{z_n} \prod_j \mathcal{N}(y_j; 0, K_j) \qquad
w_j \mid y \sim \sum_z p_z \, \mathcal{N}(m_j, S_j) \qquad
\mathbb{E}[y \mid x] = \sum_z p_z \sum_j \pi_j m_j^\top x
$$
"""


def posterior_mean(X: Array, y: Array, pi: Array, a: float, sigma: float) -> Array:
    def expert(X: Array, y: Array) -> tuple[float, Array]:
        K = a * X @ X.T + sigma**2 * np.eye(len(y))
        log_p = -(y @ np.linalg.solve(K, y) + np.linalg.slogdet(K)[1]) / 2
        return log_p, np.linalg.solve(np.eye(X.shape[1]) * sigma**2 / a + X.T @ X, X.T @ y)

    log_p, means = [], []
    for z in map(np.array, product(range(len(pi)), repeat=len(y))):
        logs, m = zip(*(expert(X[z == j], y[z == j]) for j in range(len(pi))), strict=True)
        log_p.append(np.log(pi[z]).sum() + sum(logs))
        means.append(m)
    return np.tensordot(softmax(log_p), means, 1)


r"""
That is checked on other data by `tests/test_closed_forms.py::test_mixture_of_experts`.

## The draws

Twelve birds give $2^{12}$ terms, which is few enough to add up.
"""

model = MixtureOfExperts(pi, prior_sd=a**0.5, noise_sd=sigma, intercept=False)
fixed = wb.fit(model, {"X": X[::29], "y": y[::29]}, seed=study.seed)

# %%
study.marginals(
    "posterior", fixed, "With so few birds, either expert may take either line: hence two humps."
)
study.moments(fixed)

r"""
Now all 342 birds, and a gate that is learnt: by NUTS, with the model's default priors, and by
generalised EM. Neither is told the species.
"""

birds = {"X": flipper.to_frame(), "y": depth}
gated = wb.fit(MixtureOfExperts(2, noise_sd=sigma), birds, seed=study.seed)

start, noise = np.array([[[0.0, 1.0]], [[0.0, -1.0]]]), np.array([[sigma**2]])
em = generalised_em(X.to_numpy(), y[:, None], start, noise, penalty=1 / (2 * a), steps=1500)

# %% Code for the figure
assert em.gate is not None
grid = np.linspace(flipper.min(), flipper.max(), 200)
rows, labels = design(grid).to_numpy(), ("flipper length (mm)", "bill depth (mm)")
em_gate, gate = softmax_gate(rows, em.gate), gated.model.gate(gated.draws, grid)
lines = np.where(em_gate > 0.05, depth.mean() + rows @ em.U[:, 0].T, np.nan)
figure, (fitted, chosen) = panels(2, size=(4.6, 3.8))
fitted.plot(grid, lines, color=ESTIMATE, zorder=3)[0].set_label("EM")
bands(grid, gated.predict({"X": grid}), None, (flipper, depth), labels, fitted)
chosen.plot(grid, gate[:, gate[-1].argmax()], color=SAMPLED, label="sampled gate")
chosen.plot(grid, em_gate[:, em_gate[-1].argmax()], "--", color=ESTIMATE)
chosen.set(xlabel=labels[0], ylabel="gate: share of the lower line")
study.figure("experts", figure, "Each expert takes its own range of flipper lengths.")

r"""
## Is the computation right?
"""

study.check("Fixed gate", fixed)
study.check("Learnt gate", gated)

# %% Code for the claims
study.same_story(story, fixed)
mean = posterior_mean(fixed.data["X"], fixed.data["y"], pi, a, sigma)
words = "The closed form above is the reference that the draws were checked against."
study.claim(words, np.allclose(mean, study.reference(fixed).mean["w"]))
study.claim("Generalised EM never lowers J.", np.diff(em.objectives).min() > -1e-9)
lower = np.interp(flipper, grid, gate[:, gate[-1].argmax()]) > 0.5
right = np.mean(lower == (penguins["species"] == "Gentoo"))
study.claim(f"The gate tells Gentoos from the rest for {right:.0%} of the birds.", right > 0.9)

r"""
## Try next

1. Start both experts at the same weights. Why can EM never part them?
2. Give EM only `steps=20`. Which is learnt first, the lines or the gate?
3. Set `a` to 0.1, which is a strong ridge penalty. What happens to the two humps?
"""
