"""The noisy sign classifier: exact draws from a step likelihood (KCL-3).

Two examples on the unit circle leave a quarter of it possible, so the posterior is 2/π there and
the predictive is piecewise linear. Label noise lifts the rest of the circle. Smoothing the step
gives a different posterior, which the verdict catches. On penguins with some labels flipped, the
learnt ε recovers the flip rate.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.models import SignClassifier
from workbench.report.style import DATA, EXACT, OTHERS, SAMPLED, panels
from workbench.results import Array

TOPIC = "Classification"
SHEET = {"X": np.eye(2), "y": np.array([1, 1])}
ANGLES = np.linspace(0, 2 * np.pi, 49)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
INPUTS = ["flipper_length_mm", "bill_depth_mm"]


def run(study: Study) -> None:
    sweep_the_noise(study)
    smooth_the_step(study)
    learn_the_flip_rate(study)


def sweep_the_noise(study: Study) -> None:
    epsilons = (0.0, 0.1, 0.3, 0.5)
    figure, axes = panels(8, columns=4, size=(2.7, 2.5), sharex=True, sharey="row")
    clean = np.interp(ANGLES, ANGLES[::12], [1, 1, 0, 0, 1])
    for epsilon, above, below in zip(epsilons, axes[:4], axes[4:], strict=True):
        fit = wb.fit(SignClassifier(epsilon, intercept=False), SHEET, seed=study.seed)
        study.check(f"epsilon-{epsilon}", fit)
        plot_angles(above, fit, epsilon)
        above.set(title=f"ε = {epsilon}")
        predictive = 0.5 + (1 - 2 * epsilon) ** 2 * (clean - 0.5)
        below.plot(ANGLES, fit.predict({"X": CIRCLE}).probabilities[:, 1], ".", color=SAMPLED)
        below.plot(ANGLES, predictive, color=EXACT, linewidth=1)
        below.set(xlabel="angle φ of a new input")
    axes[0].set(ylabel="p(ω | D)")
    axes[4].set(ylabel="P(t = +1 | φ, D)")
    axes[3].legend(frameon=False)
    study.figure("sheet", figure, "The posterior and the predictive, from no noise to pure noise.")

    new = SignClassifier(0.0, intercept=False).exact(**SHEET).predict(CIRCLE[::4][:-1])
    decisions = {"t*": new.predicted, "Δt*": new.error_probability.round(3)}
    degrees = pd.Index(range(0, 360, 30), name="φ (degrees)")
    study.table("Decisions at ε = 0, and their chance of error", pd.DataFrame(decisions, degrees))


def plot_angles(axis: Any, fit: wb.Fit, epsilon: float) -> None:
    """The four quadrants misclassify 0, 1, 2 and 1 examples, and the evidence is always 1/4."""
    w, errors = fit.draws["w"], np.array([0, 1, 2, 1])
    angles = np.arctan2(w[..., 1], w[..., 0]).ravel() % (2 * np.pi)
    axis.hist(angles, ANGLES, density=True, color=SAMPLED, alpha=0.5, label="sampled")
    density = 2 / np.pi * epsilon**errors * (1 - epsilon) ** (2 - errors)
    axis.stairs(density, ANGLES[::12], color=EXACT, linewidth=1.5, label="exact")
    axis.set_xticks(ANGLES[::12], ["0", "π/2", "π", "3π/2", "2π"])
    axis.set(xlabel="angle ω of w")
    axis.tick_params(labelbottom=True)


def smoothed(X: Array, y: Array | None = None) -> None:
    """The tempting way to give NUTS a gradient: a logistic ramp of width 0.1 for the step."""
    v = numpyro.sample("v", dist.Normal(jnp.zeros(2), 1.0).to_event(1))
    w = numpyro.deterministic("w", v / jnp.linalg.norm(v))
    numpyro.sample("y", dist.Bernoulli(logits=X @ w / 0.1), obs=y)


def smooth_the_step(study: Study) -> None:
    fit = wb.fit(smoothed, SHEET, seed=study.seed)
    exact = SignClassifier(0.0, intercept=False).exact(**SHEET)
    study.check("smoothed", fit, wb.verify(fit, exact), expect="fail")
    figure, (axis,) = panels()
    plot_angles(axis, fit, 0.0)
    axis.set(ylabel="p(ω | D)", title="A smoothed step, without the Metropolis correction")
    axis.legend(frameon=False)
    study.figure("smoothed", figure, "The smoothed classifier leaks into the forbidden quadrants.")


def learn_the_flip_rate(study: Study) -> None:
    penguins = pd.read_csv(table_path("penguins")).dropna(subset=INPUTS)
    X, gentoo = penguins[INPUTS], (penguins["species"] == "Gentoo").to_numpy()
    order = np.random.default_rng(study.seed).permutation(len(X))
    lengths = np.array([170.0, 232.0])
    figure, axes = panels(6)
    for rate, above, below in zip((0.05, 0.15, 0.25), axes[:3], axes[3:], strict=True):
        y = gentoo ^ (order < rate * len(X))
        fit = wb.fit(SignClassifier(), {"X": X, "y": y}, seed=study.seed)
        study.check(f"flipped-{rate}", fit, main=rate == 0.15)
        epsilon = fit.draws["epsilon"].ravel()
        low, high = np.quantile(epsilon, [0.025, 0.975])
        study.claim(
            f"ε's 95% interval ({low:.3f}, {high:.3f}) covers the {rate:.0%} flipped.",
            low < rate < high,
        )

        w, intercept = fit.draws["w"][0, ::20], fit.draws["intercept"][0, ::20]
        depths = -(intercept + np.outer(lengths, w[:, 0])) / w[:, 1]
        above.plot(lengths, depths, color=SAMPLED, alpha=0.2, linewidth=0.7)
        above.scatter(*X.to_numpy().T, s=6, c=np.where(y, OTHERS[1], DATA))
        above.set(title=f"{rate:.0%} flipped", xlabel=INPUTS[0], ylabel=INPUTS[1], ylim=(13, 22))
        below.hist(epsilon, 30, density=True, color=SAMPLED, alpha=0.5, label="sampled")
        below.axvline(rate, color=DATA, linestyle="--", label="flip rate")
        below.set(xlabel="ε", xlim=(0, 0.4), yticks=[])
    axes[3].legend(frameon=False)
    study.figure(
        "flips", figure, "Boundaries drawn for the label Gentoo (orange), and the learnt ε."
    )


if __name__ == "__main__":
    main(run)
