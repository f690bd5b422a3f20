"""Vector quantisation, hard, soft and weighted, and the Gaussian mixture behind it (KCL-1).

Three code vectors summarise penguins' bills and flippers. Each rule descends an energy E. For the
soft rules, E is the misfit of a Gaussian mixture with variance 1 / (2β), so the resting code
vectors are that mixture's maximum-likelihood means, and NUTS says how uncertain they are.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import softmax

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.estimators.quantisation import Codebook, energy, flow, online, shares
from workbench.models import GaussianMixture
from workbench.report.style import DATA, ESTIMATE, OTHERS, SAMPLED, panels

TOPIC = "Mixtures"
BETA, RATE = 2.0, 0.01
RULES = {"hard": (np.inf, False), "soft": (BETA, False), "weighted": (BETA, True)}


def run(study: Study) -> None:
    table = pd.read_csv(table_path("penguins"))[["flipper_length_mm", "bill_length_mm"]].dropna()
    X = ((table - table.mean()) / table.std()).to_numpy()
    start = Codebook(np.array([[-1.5, 1.5], [0.0, 2.5], [1.5, -1.5]]), np.zeros(3))

    times = np.append(0, np.geomspace(0.05, 400, 80))
    paths = {name: flow(X, start, times, beta, weighted=w) for name, (beta, w) in RULES.items()}
    energies = {n: np.array([energy(X, b, RULES[n][0]) for b in path]) for n, path in paths.items()}
    study.claim(
        "E falls along every flow.", all(np.diff(e).max() < 1e-9 for e in energies.values())
    )
    rest = paths["weighted"][-1]
    weights, used = softmax(rest.logits), shares(X, rest, BETA).mean(axis=0)
    study.claim(
        "At rest, each weight is its code's mean share F.", np.allclose(weights, used, atol=1e-4)
    )
    hard = paths["hard"][-1]
    gaps = {b: np.abs(shares(X, hard, b) - shares(X, hard)).mean() for b in (1, 10, 100, 1000)}
    study.table(
        "As β grows, soft becomes hard", pd.DataFrame({"mean gap in F": gaps}).rename_axis("β")
    )

    model = GaussianMixture(3, mean=dist.Normal(0.0, 1.5), sd=(2 * BETA) ** -0.5)
    study.check("nine-penguins", wb.fit(model, {"X": X[::38]}, seed=study.seed))
    fit = wb.fit(model, {"X": X}, seed=study.seed)
    study.check("all-penguins", fit)
    means = fit.draws["mean"].reshape(-1, 3, 2)
    apart = np.abs(rest.vectors[:, None] - means.mean(axis=0)) / means.std(axis=0)
    study.claim(
        "Each resting code vector is within one sd of a posterior mean.",
        apart.max(axis=2).min(axis=1).max() < 1,
    )

    figure, (cells, learning, falling, posterior) = panels(4, columns=2)
    for axis in (cells, learning, posterior):
        axis.plot(*X.T, ".", color=DATA, markersize=3, alpha=0.4)
        axis.set(xlabel="flipper length (sds)", ylabel="bill length (sds)")
    across, up = np.meshgrid(np.linspace(-2.4, 2.4, 300), np.linspace(-2.5, 3.2, 300))
    cell = shares(np.column_stack([across.ravel(), up.ravel()]), hard).argmax(axis=1)
    cells.pcolormesh(across, up, cell.reshape(across.shape), cmap="Pastel2", alpha=0.6)
    cells.plot(*hard.vectors.T, "X", color=ESTIMATE, markersize=10)
    cells.set_title("Hard: Voronoi cells")

    stream = np.random.default_rng(study.seed).choice(X, 4000)
    noisy = np.array([book.vectors for book in online(stream, start, RATE, BETA, weighted=True)])
    smooth = np.array([book.vectors for book in paths["weighted"]])
    learning.plot(noisy[..., 0], noisy[..., 1], color=OTHERS[1], linewidth=0.7)[0].set_label(
        f"online, η = {RATE}"
    )
    learning.plot(smooth[..., 0], smooth[..., 1], color=ESTIMATE)[0].set_label("flow, η → 0")
    learning.set_title(f"Weighted, β = {BETA:g}")

    for name, values in energies.items():
        falling.semilogx(times[1:], values[1:], ":" if name == "weighted" else "-", label=name)
    falling.set(xlabel="time t = η × steps", ylabel="energy E")
    posterior.plot(*means[::8].reshape(-1, 2).T, ".", color=SAMPLED, markersize=2, label="NUTS")
    posterior.plot(*rest.vectors.T, "x", color=OTHERS[1], markeredgewidth=2, label="code vectors")
    posterior.set_title("The mixture's means")
    for axis in (learning, falling, posterior):
        axis.legend(frameon=False, fontsize="small")
    study.figure("codes", figure, "The quantiser comes to rest inside the posterior of the means.")


if __name__ == "__main__":
    main(run)
