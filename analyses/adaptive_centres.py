"""Adaptive centres: move the bumps of a radial basis network to where the data is (TOR-3).

Two bumps start in the wrong places. Gradient descent on the squared error moves them to one best
pair of centres. With a prior on the centres, NUTS gives their whole posterior.
"""

import numpy as np
import numpyro.distributions as dist

import workbench as wb
from workbench.analyses.runner.study import Study, main
from workbench.estimators.centres import adapt_centres, bumps
from workbench.models import RBFRegression
from workbench.report.plots import bands
from workbench.report.style import ESTIMATE, OTHERS, SAMPLED, panels

TOPIC = "Regression"
ALPHA, NOISE_SD = 1.0, 0.25


def run(study: Study) -> None:
    rng = np.random.default_rng(study.seed)
    X, centres = rng.uniform(-4, 4, (60, 1)), np.array([[-1.2], [1.8]])
    y = bumps(X, centres, ALPHA) @ [1.5, -1.0] + NOISE_SD * rng.normal(size=len(X))

    start = np.array([[-2.2], [0.8]])
    network = adapt_centres(X, y, start, ALPHA)
    study.claim(
        f"Descent lowers the squared error from {network.errors[0]:.2f} to {network.errors[-1]:.2f}"
        f"; the noise alone would leave about {len(X) * NOISE_SD**2:.2f}.",
        bool(network.errors[-1] < network.errors[0]),
    )

    anywhere = dist.Normal(np.zeros((2, 1)), 2.0)
    model = RBFRegression(anywhere, ALPHA, prior_sd=2.0, noise_sd=NOISE_SD, intercept=False)
    fit = wb.fit(model, {"X": X, "y": y}, seed=study.seed)
    study.check("learnt-centres", fit)

    grid = np.linspace(-4, 4, 200)[:, None]
    figure, (curve, plane) = panels(2, size=(5.5, 4))
    bands(grid[:, 0], fit.predict({"X": grid}), None, (X[:, 0], y), axis=curve)
    unmoved = bumps(grid, start, ALPHA) @ np.linalg.lstsq(bumps(X, start, ALPHA), y)[0]
    curve.plot(grid, unmoved, color=OTHERS[0], label="centres left at the start")
    adapted = bumps(grid, network.centres, ALPHA) @ network.weights
    curve.plot(grid, adapted, color=ESTIMATE, label="after descent")
    curve.legend(frameon=False, fontsize="small")

    draws = np.sort(fit.draws["centres"].reshape(-1, 2), axis=1)
    plane.plot(*draws[::4].T, ".", color=SAMPLED, markersize=2, alpha=0.4, label="sampled")
    plane.plot(*network.path[..., 0].T, ".-", color=ESTIMATE, label="descent")
    plane.plot(*start, "o", color=OTHERS[0], label="start")
    plane.plot(*centres, "x", color="black", label="truth")
    plane.set(xlabel="left centre", ylabel="right centre")
    plane.legend(frameon=False, fontsize="small")
    study.figure("centres", figure, "The fitted curve, and the path of descent into the posterior.")


if __name__ == "__main__":
    main(run)
