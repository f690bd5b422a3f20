r"""The sign classifier: sure rules, unsure answers.

Two examples leave a quarter of all boundaries possible. Each of those is certain of every label,
but they disagree, so their average is not. Label noise then lets the other boundaries back in.

## The question

A classifier labels an input by the side of a line that it lies on, and then the label may be
flipped by mistake. We see two examples, at right angles, both labelled $+1$. Which lines remain
possible? What label should a new input get, and how likely is that to be wrong?

| Symbol | Meaning |
|---|---|
| $x, t$ | An input on the unit circle, and its label, $+1$ or $-1$ |
| $\phi$ | The angle of $t x$. For a label of $+1$, that is the angle of $x$. |
| $D$ | The $n$ examples. Here their angles are $\phi_1 = 0$ and $\phi_2 = \pi / 2$. |
| $w, \omega$ | The unknown unit vector that points to the $+1$ side, and its angle |
| $\varepsilon$ | The chance that a label is flipped, from 0 to 1/2 |
| $t^*, \Delta t^*$ | The more probable label of a new input, and the chance that it is wrong |
"""

# %% Imports
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, table_path
from workbench.models import SignClassifier
from workbench.plots import DATA, EXACT, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Classification"
QUESTIONS = ["KCL-3"]
study = begin()


# %%
def on_circle(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


phi, epsilon = np.radians([0, 90]), 0.2
examples = {"X": on_circle(phi), "y": np.ones(len(phi), int)}

r"""
## The story

Every direction is equally likely beforehand, and a Gaussian vector $v$ points in such a direction.
The label is $\mathrm{sgn}(w^\top x)$ with probability $1 - \varepsilon$, so its mean is $g$. The
code writes the label $-1$ as 0.

$$
v_1, v_2 \sim \mathcal{N}(0, 1) \qquad
w = v / \Vert v \Vert \qquad
g = (1 - 2 \varepsilon) \, \mathrm{sgn}(w^\top x) \qquad
p(t \mid x, w) = (1 + t g) / 2
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    v = numpyro.sample("v", dist.Normal(jnp.zeros(2)).to_event(1))
    g = (1 - 2 * epsilon) * jnp.sign(X @ v)
    numpyro.sample("y", dist.Bernoulli((1 + g) / 2), obs=y)


r"""
## The closed form

**The decision.** Average $p(t \mid x, w)$ over the posterior, and only $g$ is affected. Call its
average $I$. The label with the sign of $I$ is the more probable, and the other takes what is left.

$$
p(t \mid x, D) = (1 + t I) / 2 \qquad
t^* = \mathrm{sgn} \, I \qquad
\Delta t^* = (1 - \vert I \vert) / 2
$$

**The posterior.** An example is on the right side of $w$ when $\cos(\omega - \phi) > 0$, which is
half of the circle. So the likelihood depends only on $k(\omega)$, the number of examples on the
wrong side, and is constant on arcs. The evidence $Z$ is its average round the circle. The chance of
one more example is the evidence with it, over the evidence without.

$$
L(\omega) = \varepsilon^k (1 - \varepsilon)^{n - k} \qquad
Z(D) = \frac{1}{2 \pi} \int L(\omega) \, d\omega \qquad
p(\omega \mid D) = \frac{L(\omega)}{2 \pi Z(D)} \qquad
p(t \mid x, D) = \frac{Z(D, \phi)}{Z(D)}
$$
"""


def likelihood(omega: Array, phi: Array, epsilon: float) -> Array:
    k = np.sum(np.cos(omega[:, None] - phi) < 0, axis=1)
    return epsilon**k * (1 - epsilon) ** (len(phi) - k)


def evidence(phi: Array, epsilon: float) -> float:
    cuts = np.r_[phi - np.pi / 2, phi + np.pi / 2] % (2 * np.pi)
    ends = np.sort(np.r_[0, cuts, 2 * np.pi])
    arcs = likelihood((ends[:-1] + ends[1:]) / 2, phi, epsilon)
    return arcs @ np.diff(ends) / (2 * np.pi)


def predictive(new: float, phi: Array, epsilon: float) -> float:
    return evidence(np.r_[phi, new], epsilon) / evidence(phi, epsilon)


r"""
**For the two examples,** the arcs are the quadrants, with $k$ = 0, 1, 2 and 1. Their likelihoods
add up to 1, so $Z = 1/4$ whatever $\varepsilon$ is: these examples say nothing about the noise.
With no noise, only the first quadrant survives. The predictive $P_0$ is then the share of that
quadrant that lies within a right angle of $\phi$.

| Angle | $p(\omega \mid D)$ | $P_0(\phi)$ |
|---|---|---|
| 0 to $\pi / 2$ | $2 / \pi$ | 1 |
| $\pi / 2$ to $\pi$ | 0 | $2 - 2 \phi / \pi$ |
| $\pi$ to $3 \pi / 2$ | 0 | 0 |
| $3 \pi / 2$ to $2 \pi$ | 0 | $2 \phi / \pi - 3$ |

Noise shrinks the predictive towards 1/2 twice: once for the examples, and once for the new label.

$$
p(t \mid x, D) = \frac{1}{2} + (1 - 2 \varepsilon)^2 \left( P_0(\phi) - \frac{1}{2} \right)
$$

The functions, the table and that formula are checked by
`tests/test_closed_forms.py::test_sign_classifier`.

## The draws

A step has no slope for NUTS to follow. So `SignClassifier` lets NUTS move on a smoothed step, and
then accepts or rejects each move by the true one. We fit it without noise, and with.
"""

clean = wb.fit(SignClassifier(0.0, intercept=False), examples, seed=study.seed)
noisy = wb.fit(SignClassifier(epsilon, intercept=False), examples, seed=study.seed)


# %% Code for the figure
def plot_angles(axis: Any, draws: Array, exact: Any) -> None:
    omega = np.arctan2(draws[..., 1], draws[..., 0]).ravel() % (2 * np.pi)
    axis.hist(omega, angles, density=True, color=SAMPLED, alpha=0.5, label="sampled")
    # On the unit circle, the density of v is that of its angle times exp(-1/2).
    density = [np.exp(exact.log_density({"v": v}) + 0.5) for v in on_circle(finely)]
    axis.plot(finely, density, color=EXACT, label="exact")
    axis.set(xlabel="angle ω of w", ylabel="posterior density", **quarters)


angles, finely = np.linspace(0, 2 * np.pi, 49), np.linspace(0.005, 2 * np.pi - 0.005, 400)
quarters = {"xticks": angles[::12], "xticklabels": ["0", "π/2", "π", "3π/2", "2π"]}
figure, axes = panels(4, columns=2, size=(4.4, 2.7), sharey="col")
for fit, left, right in zip((clean, noisy), axes[::2], axes[1::2], strict=True):
    exact = fit.model.exact(**examples)
    plot_angles(left, fit.draws["w"], exact)
    right.plot(angles, fit.predict({"X": on_circle(angles)}).probabilities[:, 1], "o", ms=4)
    right.plot(angles, exact.predict(on_circle(angles)).probabilities[:, 1], color=EXACT)
    right.set(xlabel="angle φ of a new input", ylabel="chance of the label +1", **quarters)
    left.set_title(f"The posterior at ε = {fit.model.epsilon:g}")
    right.set_title(f"The predictive at ε = {fit.model.epsilon:g}")
study.figure("sheet", figure, "Even with no noise, the predictive takes values between 0 and 1.")

r"""
The two entries of $w$ are $\cos \omega$ and $\sin \omega$. With no noise, each has the mean
$2 / \pi \approx 0.637$.
"""

study.moments(clean, show="w")

# %% Code for the table
degrees = pd.Index([45, 120, 160, 225, 290], name="φ, in degrees")
new = clean.predict({"X": on_circle(np.radians(degrees))})
decisions = pd.DataFrame({"t*": new.predicted, "Δt*": new.error_probability.round(2)}, degrees)
study.table("Decisions from the draws, with no noise", decisions)

r"""
## Is the computation right?
"""

study.check("No noise", clean)
study.check("Noisy labels", noisy)

# %% Code for the claims
study.same_story(story, noisy)
reference = study.reference(noisy).predict(on_circle(angles)).probabilities[:, 1]
agree = np.allclose([predictive(angle, phi, epsilon) for angle in angles], reference)
study.claim("The closed form above is the reference that the draws were checked against.", agree)

r"""
## A tempting mistake

Why not smooth the step and leave it at that? Here a steep logistic ramp takes its place. NUTS
samples it without complaint, and we check the draws against the answer for a true step.
"""


def smoothed(X: Array, y: Array | None = None) -> None:
    v = numpyro.sample("v", dist.Normal(jnp.zeros(2)).to_event(1))
    w = numpyro.deterministic("w", v / jnp.linalg.norm(v))
    numpyro.sample("y", dist.Bernoulli(logits=X @ w / 0.1), obs=y)


ramp = wb.fit(smoothed, examples, seed=study.seed)
verdict = wb.verify(ramp, exact=clean.model.exact(**examples))

# %% Code for the figure
figure, (axis,) = panels(size=(6.0, 3.0))
plot_angles(axis, ramp.draws["w"], clean.model.exact(**examples))
study.figure("smoothed", figure, "The ramp lets draws leak past both ends of the allowed arc.")
lesson = "Chains can converge perfectly, to the posterior of a slightly different model."
study.check("A smoothed step", ramp, verdict, expect="fail", teaches=lesson)

r"""
## Learning the noise

More examples can tell $\varepsilon$. We label penguins as Gentoo or not, which a line does
perfectly, and flip some labels. The model gets an intercept, and a uniform prior on $\varepsilon$.
"""

penguins = pd.read_csv(table_path("penguins")).dropna(subset="bill_depth_mm")
X, rate = penguins[["flipper_length_mm", "bill_depth_mm"]], 0.15
flipped = np.random.default_rng(study.seed).permutation(len(X)) < rate * len(X)
labels = (penguins["species"] == "Gentoo").to_numpy() ^ flipped
learnt = wb.fit(SignClassifier(), {"X": X, "y": labels}, seed=study.seed)

# %% Code for the figure
figure, (axis,) = panels(size=(6.0, 3.8))
w, intercept = learnt.draws["w"][0, ::20], learnt.draws["intercept"][0, ::20]
depths = -(intercept + np.outer([170, 232], w[:, 0])) / w[:, 1]
axis.plot([170, 232], depths, color=SAMPLED, alpha=0.2, lw=0.7)[0].set_label("drawn boundaries")
axis.plot(*X[labels].to_numpy().T, ".", color=OTHERS[1], label="labelled Gentoo")
axis.plot(*X[~labels].to_numpy().T, ".", color=DATA, label="labelled other")
axis.set(xlabel="flipper length (mm)", ylabel="bill depth (mm)", ylim=(13, 22))
study.figure("flips", figure, "The flipped labels do not drag the boundary.")
caption = f"The posterior of ε, when {rate:.0%} of the labels were flipped."
study.marginals("epsilon", learnt, caption, show="epsilon")
study.check("Learnt noise", learnt)
low, high = np.quantile(learnt.draws["epsilon"], [0.025, 0.975])
study.claim(f"ε's 95% interval, {low:.3f} to {high:.3f}, covers {rate}.", low < rate < high)

r"""
## Try next

1. Add an example, with `np.radians([0, 90, 150])`. Work out which arc survives before you run it.
2. Set `epsilon` to 0.5. What is left of the posterior, and of the predictive?
3. Make the ramp ten times steeper, with `/ 0.01`. The leak all but vanishes from the figure. Open
   the verdict: which comparison still notices?
"""
