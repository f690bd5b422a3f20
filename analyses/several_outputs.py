"""Several outputs: one noise precision, or a full covariance (WS-3, WS-4).

A penguin's bill length, bill depth and flipper length are predicted from its mass. One shared
precision makes the likelihood a plain sum of squares. A full Σ learns that the errors differ in
size and go together; its maximum-likelihood value is the mean of r r'.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from matplotlib.patches import Circle

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.estimators.outputs import alternate
from workbench.models import MultiOutputRegression
from workbench.report.style import DATA, ESTIMATE, OTHERS, SAMPLED, panels

TOPIC = "Regression"
OUTPUTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]


def run(study: Study) -> None:
    penguins = pd.read_csv(table_path("penguins")).dropna(subset=OUTPUTS)
    X, y = penguins[["body_mass_g"]].to_numpy(), penguins[OUTPUTS].to_numpy()
    data = {"X": X, "y": y}
    shared = wb.fit(MultiOutputRegression(noise_sd=dist.HalfNormal(10.0)), data, seed=study.seed)
    full = wb.fit(MultiOutputRegression(), data, seed=study.seed)
    study.check("shared-precision", shared)
    study.check("full-covariance", full)

    design = np.column_stack([np.ones(len(X)), X - X.mean()])
    weights, best, _ = alternate(design, y)
    draws = full.draws["noise_cov"].reshape(-1, *best.shape)
    study.table("Maximum-likelihood Σ", pd.DataFrame(best, OUTPUTS, OUTPUTS).round(2))
    study.table("Posterior mean of Σ", pd.DataFrame(draws.mean(axis=0), OUTPUTS, OUTPUTS).round(2))
    gap = np.max(np.abs(draws.mean(axis=0) - best) / draws.std(axis=0))
    study.claim(f"The two differ by at most {gap:.2f} posterior sds.", bool(gap < 0.5))
    gain = full.model.exact(**data).log_evidence - shared.model.exact(**data).log_evidence
    study.claim(f"The full covariance gains {gain:.0f} nats of log evidence.", gain > 0)

    residuals, angles = y - design @ weights, np.linspace(0, 2 * np.pi, 100)
    circle = 2 * np.array([np.cos(angles), np.sin(angles)])
    figure, axes = panels(3, size=(3.5, 3.8))
    for axis, pair in zip(axes, ([0, 1], [0, 2], [1, 2]), strict=True):
        axis.plot(*residuals[:, pair].T, ".", color=DATA, markersize=3, label="residuals")
        for covariance in draws[::100]:
            ring = np.linalg.cholesky(covariance[np.ix_(pair, pair)]) @ circle
            (line,) = axis.plot(*ring, color=SAMPLED, alpha=0.25, linewidth=1)
        line.set_label("draws of Σ")
        ring = np.linalg.cholesky(best[np.ix_(pair, pair)]) @ circle
        axis.plot(*ring, color=ESTIMATE, label="maximum likelihood")
        radius = 2 * shared.draws["noise_sd"].mean()
        axis.add_patch(Circle((0, 0), radius, fill=False, color=OTHERS[0], label="one precision"))
        axis.set(xlabel=OUTPUTS[pair[0]], ylabel=OUTPUTS[pair[1]])
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False)
    study.figure("noise", figure, "Residuals, with each model's noise drawn at two sds.")


if __name__ == "__main__":
    main(run)
