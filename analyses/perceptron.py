"""Perceptrons and the hard-margin SVM, inside the posterior of all separators (CAM-4).

With no label noise, the sign classifier's posterior is uniform over the directions that separate
the data. A perceptron stops at any of them, depending on the order of the rows. The SVM takes the
one furthest from the edges, and the Bayes point is their mean. A kernel lets the perceptron learn
a boundary that no hyperplane gives.
"""

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

import workbench as wb
from workbench.analyses.runner.study import Study, main
from workbench.estimators.perceptron import (
    bayes_point,
    hard_margin_svm,
    kernel_perceptron,
    perceptron,
)
from workbench.exact.simplices import unit
from workbench.models import SignClassifier
from workbench.report.style import DATA, ESTIMATE, EXACT, OTHERS, SAMPLED, panels

TOPIC = "Classification"
ROWS, ORDERS = 20, 40


def run(study: Study) -> None:
    rng = np.random.default_rng(study.seed)
    compare_separators(study, rng)
    use_a_kernel(study, rng)


def compare_separators(study: Study, rng: np.random.Generator) -> None:
    X, teacher = unit(rng.normal(size=(ROWS, 3))), rng.normal(size=3)
    t = np.sign(X @ teacher)
    fit = wb.fit(SignClassifier(0.0, intercept=False), {"X": X, "y": t}, seed=study.seed)
    study.check("separators", fit)
    draws = fit.draws["w"].reshape(-1, 3)

    svm, centre = hard_margin_svm(X, t), bayes_point(draws)
    orders = [rng.permutation(ROWS) for _ in range(ORDERS)]
    found = {
        "perceptrons": unit(np.array([perceptron(X[order], t[order]).w for order in orders])),
        "SVM": unit(svm.w[None]),
        "Bayes point": centre[None],
    }
    margins = {name: np.min(w @ X.T * t, axis=1) for name, w in found.items()}
    # Two directions at an angle θ disagree on a share θ / π of all inputs.
    errors = {name: np.arccos(np.clip(w @ draws.T, -1, 1)) / np.pi for name, w in found.items()}
    table = pd.DataFrame(
        {name: [margins[name].mean(), errors[name].mean()] for name in found},
        ["margin", "expected error"],
    )
    study.table(f"The separators, with perceptrons averaged over {ORDERS} orders", table.T.round(4))
    every = np.concatenate(list(margins.values()))
    study.claim("Each of them lies within the posterior.", bool(every.min() > 0))
    study.claim("The SVM has the widest margin.", bool(every.max() <= margins["SVM"][0] + 1e-12))

    figure, (axis,) = panels(size=(7.0, 4.6))
    across = null_space(centre[None])
    flat = {name: (w @ across).T / (w @ centre) for name, w in (found | {"draws": draws}).items()}
    axis.plot(*flat["draws"], ".", color=SAMPLED, markersize=2, alpha=0.4, label="posterior draws")
    axis.plot(*flat["perceptrons"], "x", color="black", label="perceptrons")
    axis.plot(*flat["SVM"], "s", color=ESTIMATE, markersize=9, label="SVM")
    axis.plot(*flat["Bayes point"], "*", color=EXACT, markersize=15, label="Bayes point")
    axis.set(xlabel="w, seen from the Bayes point (radians)", ylabel="radians")
    axis.set_aspect("equal", adjustable="datalim")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    study.figure("separators", figure, "Every separating direction, with those that are chosen.")


def use_a_kernel(study: Study, rng: np.random.Generator) -> None:
    t = np.repeat([1, -1], 40)[rng.permutation(80)]
    X = unit(rng.normal(size=(80, 2))) * (1.5 - t / 2 + rng.uniform(-0.4, 0.4, 80))[:, None]
    try:
        perceptron(X, t)
    except ValueError as refusal:
        study.say(f"On two rings, the plain perceptron says: {refusal}")

    gram = np.exp(-cdist(X, X, "sqeuclidean") / 2)
    a = kernel_perceptron(gram, t)
    study.claim(
        f"With a Gaussian kernel, it separates them after {a.sum()} updates.",
        bool(np.all(t * (gram @ (a * t)) > 0)),
    )
    ticks = np.linspace(-2.8, 2.8, 120)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    output = np.exp(-cdist(grid, X, "sqeuclidean") / 2) @ (a * t)
    figure, (axis,) = panels(size=(5.0, 4.6))
    axis.contour(ticks, ticks, output.reshape(120, 120), [0], colors=ESTIMATE)
    axis.scatter(*X.T, s=10 + 50 * a, c=np.where(t > 0, OTHERS[1], DATA))
    axis.set(xlabel="x₁", ylabel="x₂", aspect="equal")
    study.figure(
        "kernel", figure, "The kernel perceptron's boundary. Larger rows had more updates."
    )


if __name__ == "__main__":
    main(run)
