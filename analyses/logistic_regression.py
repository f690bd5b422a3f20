"""Logistic regression: gradient ascent, Newton and Laplace beside NUTS (CAM-1, WS-5 to WS-8).

Two measurements tell a penguin's sex roughly, and the Laplace approximation is then good. Two
others tell Gentoos from the rest perfectly: the likelihood has no maximum, only the prior bounds
the weights, and Laplace is poor. Last come flipped labels, and a softmax over the three species.
"""

import numpy as np
import pandas as pd
from numpyro.distributions import Uniform

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.estimators.logistic import gradient_ascent, laplace, newton
from workbench.models import LogisticRegression
from workbench.report.style import DATA, ESTIMATE, OTHERS, SAMPLED, panels
from workbench.results import Array, Data

TOPIC = "Classification"
PRIOR_SD = 5.0
PENALTY = 1 / (2 * PRIOR_SD**2)


def run(study: Study) -> None:
    penguins = pd.read_csv(table_path("penguins")).dropna()
    male, gentoo = penguins["sex"].str.lower() == "male", penguins["species"] == "Gentoo"
    by_sex = about_the_midpoint(penguins[["body_mass_g", "bill_depth_mm"]], male)
    by_species = about_the_midpoint(penguins[["flipper_length_mm", "bill_depth_mm"]], gentoo)

    overlapping, small = against_laplace(study, "overlapping", by_sex)
    separable, large = against_laplace(study, "separable", by_species)
    study.claim(
        f"Laplace misses the mean by {small:.2f} sd where the classes overlap, and by more, "
        f"{large:.2f} sd, where they are separable.",
        large > small,
    )
    study.claim(
        "Only the separable fit has a note. " + " ".join(separable.notes),
        bool(separable.notes) and not overlapping.notes,
    )
    race_to_the_mode(study, **overlapping.data)

    flipped = np.random.default_rng(study.seed).permutation(len(penguins)) < 0.1 * len(penguins)
    model = LogisticRegression(PRIOR_SD, epsilon=Uniform(0.0, 0.5), intercept=False)
    noisy = wb.fit(model, by_species | {"y": gentoo ^ flipped}, seed=study.seed)
    study.check("flipped", noisy)
    study.marginals("flipped", noisy)
    low, high = np.quantile(noisy.draws["epsilon"], [0.025, 0.975])
    study.claim(
        f"ε's 95% interval ({low:.3f}, {high:.3f}) covers the 10% flipped.", low < 0.1 < high
    )

    X, species = penguins[["bill_length_mm", "flipper_length_mm"]], penguins["species"]
    softmax = wb.fit(LogisticRegression(), {"X": X[::2], "y": species[::2]}, seed=study.seed)
    study.check("softmax", softmax)
    predicted = pd.Series(softmax.predict({"X": X[1::2]}).predicted, name="predicted")
    study.table("Held-out penguins", pd.crosstab(species[1::2].reset_index(drop=True), predicted))


def about_the_midpoint(X: pd.DataFrame, y: pd.Series) -> dict[str, pd.DataFrame | pd.Series]:
    """Standardise, with the origin between the classes: the boundary b'x = 0 must cross it."""
    return {"X": (X - X.groupby(y).mean().mean()) / X.std(), "y": y}


def against_laplace(study: Study, name: str, data: Data) -> tuple[wb.Fit, float]:
    """Return the fit, and how many posterior sds lie between its mean and Laplace's."""
    fit = wb.fit(LogisticRegression(PRIOR_SD, intercept=False), data, seed=study.seed)
    study.check(name, fit)
    X, y, draws = fit.data["X"], fit.data["y"], fit.draws["w"].reshape(-1, 2)
    mode, covariance = laplace(X, y, PENALTY)
    moments = {
        "NUTS mean": draws.mean(axis=0),
        "Laplace mean": mode,
        "NUTS sd": draws.std(axis=0),
        "Laplace sd": np.sqrt(np.diag(covariance)),
    }
    columns = list(data["X"])
    study.table("NUTS and Laplace", pd.DataFrame(moments, columns).round(2))

    figure, (inputs, weights) = panels(2)
    inputs.scatter(*X.T, s=8, c=np.where(y, OTHERS[1], DATA))
    for w in draws[::100]:
        inputs.axline((0, 0), slope=-w[0] / w[1], color=SAMPLED, alpha=0.2, linewidth=0.7)
    inputs.set(xlabel=f"{columns[0]} (sds)", ylabel=f"{columns[1]} (sds)", title="Drawn boundaries")
    weights.plot(*draws.T, ".", color=SAMPLED, markersize=2, alpha=0.4, label="NUTS")
    angles = np.linspace(0, 2 * np.pi, 100)
    ring = mode[:, None] + np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)] * 2
    weights.plot(*ring, color=ESTIMATE, label="Laplace, 2 sd")
    weights.plot(*mode, "o", color=ESTIMATE)
    weights.set(xlabel=f"weight of {columns[0]}", ylabel=f"weight of {columns[1]}")
    weights.legend(frameon=False)
    study.figure(name, figure, f"The posterior and its Laplace approximation: {name} classes.")
    return fit, float(np.max(np.abs(mode - moments["NUTS mean"]) / moments["NUTS sd"]))


def race_to_the_mode(study: Study, X: Array, y: Array) -> None:
    paths = {"Newton": newton(X, y, PENALTY), "gradient ascent": gradient_ascent(X, y, PENALTY)}
    mode = paths["Newton"][-1]
    figure, (axis,) = panels()
    steps = {}
    for name, path in paths.items():
        distances = np.linalg.norm(path - mode, axis=1)
        steps[name] = int(np.sum(distances > 1e-6))
        axis.loglog(np.arange(1, len(path)), np.maximum(distances[1:], 1e-9), ".-", label=name)
    axis.set(xlabel="step", ylabel="distance from the mode", ylim=(1e-8, 10))
    axis.legend(frameon=False)
    study.figure("optimisers", figure, "Newton's method doubles its correct digits at each step.")
    study.claim(
        f"Newton takes {steps['Newton']} steps to come within 1e-6 of the mode, and gradient "
        f"ascent takes {steps['gradient ascent']}.",
        steps["Newton"] < steps["gradient ascent"] < 1000,
    )


if __name__ == "__main__":
    main(run)
