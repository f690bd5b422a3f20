"""Neural networks: checked with a frozen layer, then diagnosed by their outputs (WS-1, OX-1).

With its hidden layer frozen, a network is linear regression, and NUTS must match the closed form.
Sampled whole, its units swap and change sign, so only its outputs can be diagnosed. Beside the
posterior is the weight-decay estimate, by hand-derived backpropagation. Last, two hidden layers
with a mixture prior on their weights classify points whose labels are sometimes flipped.
"""

from typing import Any

import numpy as np
import numpyro.distributions as dist

import workbench as wb
from workbench.analyses.runner.study import Study, main
from workbench.estimators import backpropagation as bp
from workbench.estimators.training import quasi_newton_path
from workbench.models import NeuralNetwork
from workbench.report.style import DATA, ESTIMATE, EXACT, SAMPLED, panels

TOPIC = "Neural networks"
WIDTH, PRIOR_SD, NOISE_SD = 8, 1.0, 0.3


def run(study: Study) -> None:
    rng = np.random.default_rng(study.seed)
    regression(study, rng)
    classification(study, rng)


def regression(study: Study, rng: np.random.Generator) -> None:
    X = rng.uniform(0.4, 2, (30, 1)) * rng.choice([-1, 1], (30, 1))
    y = np.sin(2 * X[:, 0]) + NOISE_SD * rng.normal(size=30)
    grid = np.linspace(-4, 4, 200)[:, None]

    def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
        decay = NOISE_SD**2 / PRIOR_SD**2
        return bp.backpropagate(layers, X, y[:, None], bp.TANH, bp.squared_error(), decay)

    start = bp.random_layers(rng, [1, WIDTH, 1], PRIOR_SD)
    trained = quasi_newton_path(objective, start, 200)[-1]
    estimate = bp.forward(trained, grid, bp.TANH)[-1]
    twin = bp.forward(bp.tanh_to_sigmoid(trained), grid, bp.SIGMOID)[-1]
    study.claim("A sigmoid network gives the tanh network's outputs.", np.allclose(twin, estimate))

    figure, axes = panels(2, sharey=True)
    cases: dict[str, Any] = {"frozen": start[0], "whole": WIDTH}
    for axis, (name, hidden) in zip(axes, cases.items(), strict=True):
        network = NeuralNetwork(hidden, prior_sd=PRIOR_SD, noise_sd=NOISE_SD, standardise=False)
        fit = wb.fit(network, {"X": X, "y": y}, seed=study.seed)
        study.check(name, fit, expect="pass" if name == "frozen" else "no-reference")
        new = fit.predict({"X": grid})
        axis.fill_between(grid[:, 0], *new.interval(0.9), color=SAMPLED, alpha=0.2, linewidth=0)
        axis.plot(grid, new.mean, color=SAMPLED, label="NUTS, with 90% interval")
        axis.plot(X, y, ".", color=DATA)
        if name == "frozen":
            axis.plot(
                grid, network.exact(X, y).predict(grid).mean, "--", color=EXACT, label="exact"
            )
            axis.set(xlabel="x", ylabel="y", title="Hidden layer frozen at random weights")
        else:
            axis.plot(grid, estimate, "--", color=ESTIMATE, label="backpropagation")
            axis.set(xlabel="x", title="Every weight sampled")
        axis.legend(frameon=False, loc="lower center")
    study.figure(
        "curves", figure, "The same prior and data, with the hidden layer frozen and free."
    )

    figure, (left, right) = panels(2)
    pairs = zip(fit.draws["w1"][:, :, 0, 0], fit.draws["w"][:, :, 0], strict=True)
    for chain, (pair, outputs) in enumerate(zip(pairs, fit.draws["outputs"], strict=True)):
        left.plot(*pair, ".", markersize=2, alpha=0.5)
        right.hist(outputs[:, 0], 25, histtype="step", density=True, label=f"chain {chain}")
    left.set(xlabel="weight into unit 1", ylabel="weight out of unit 1", title="Not identified")
    right.set(xlabel="output at the first row", ylabel="density", title="Identified")
    right.legend(frameon=False)
    study.figure("identified", figure, "A unit takes many roles and either sign; outputs agree.")


def classification(study: Study, rng: np.random.Generator) -> None:
    X = rng.normal(size=(80, 2))
    flipped = rng.random(80) < 0.05
    y = (X[:, 1] > X[:, 0] ** 2 - 1) ^ flipped
    mostly_small = dist.MixtureSameFamily(
        dist.Categorical(np.array([0.6, 0.4])), dist.Normal(np.zeros(2), np.array([0.7, 2.0]))
    )
    network = NeuralNetwork(
        (3, 2), output="bernoulli", epsilon=dist.Uniform(0, 0.25), prior=mostly_small
    )
    fit = wb.fit(network, {"X": X, "y": y}, seed=study.seed)
    study.check("classifier", fit, expect="no-reference")
    study.say(f"{flipped.mean():.1%} of the labels were flipped.")

    across, up = np.meshgrid(*np.linspace(X.min(0) - 0.5, X.max(0) + 0.5, 45).T)
    new = fit.predict({"X": np.column_stack([across.ravel(), up.ravel()])})
    figure, (axis,) = panels(size=(5.6, 4.2))
    chance = new.probabilities[:, 1].reshape(up.shape)
    shading = axis.contourf(across, up, chance, np.linspace(0, 1, 11), cmap="RdBu", alpha=0.6)
    figure.colorbar(shading, label="P(label is True)")
    axis.scatter(*X.T, s=18, c=np.where(y, SAMPLED, EXACT), edgecolors="white", linewidths=0.5)
    axis.scatter(*X[flipped].T, s=80, facecolors="none", edgecolors="black")
    axis.set(xlabel="x₁", ylabel="x₂", title="Flipped labels are ringed")
    study.figure("classifier", figure, "The posterior predictive of a two-layer network.")


if __name__ == "__main__":
    main(run)
