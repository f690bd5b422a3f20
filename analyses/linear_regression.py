"""Linear regression: NUTS against the closed form, and against ridge (TOR-1).

A penguin's mass is regressed on three body measurements. With the prior and the noise fixed, the
posterior is a Gaussian whose mean is ridge regression with penalty noise_sd² / prior_sd². Then
the noise is learnt, and the priors are scaled to the data.
"""

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.exact.linear import ridge
from workbench.models import LinearRegression
from workbench.report.style import DATA, ESTIMATE, SAMPLED, panels

TOPIC = "Regression"
INPUTS = ["flipper_length_mm", "bill_length_mm", "bill_depth_mm"]


def run(study: Study) -> None:
    penguins = pd.read_csv(table_path("penguins")).dropna(subset=[*INPUTS, "body_mass_g"])
    X, y = penguins[INPUTS], penguins["body_mass_g"]

    prior_sd, noise_sd = 10.0, 400.0  # grams per millimetre, and grams
    centred = {"X": X - X.mean(), "y": y - y.mean()}
    fixed = wb.fit(LinearRegression(prior_sd, noise_sd, intercept=False), centred, seed=study.seed)
    study.check("fixed-noise", fixed)

    penalty = noise_sd**2 / prior_sd**2
    exact = fixed.model.exact(**fixed.data).mean["w"]
    weights = {
        "NUTS mean": fixed.draws["w"].mean(axis=(0, 1)),
        "exact mean": exact,
        "ridge": ridge(**fixed.data, penalty=penalty),
        "least squares": ridge(**fixed.data, penalty=1e-12),
    }
    study.table(f"Weights, with ridge penalty {penalty:g}", pd.DataFrame(weights, INPUTS).round(3))
    study.claim("Ridge regression is the posterior mean.", np.allclose(weights["ridge"], exact))

    penalties = np.logspace(0, 7, 60)
    path = np.array([ridge(**fixed.data, penalty=each) for each in penalties])
    figure, axes = panels(len(INPUTS))
    for column, axis in enumerate(axes):
        draws = fixed.draws["w"][..., column]
        axis.axhline(0, color=DATA, linewidth=0.5)
        axis.semilogx(penalties, path[:, column], color=ESTIMATE, label="ridge")
        axis.errorbar(penalty, draws.mean(), draws.std(), fmt="o", color=SAMPLED, label="NUTS ± sd")
        axis.set(xlabel="penalty λ", ylabel="weight (g / mm)", title=INPUTS[column])
    axes[0].legend(frameon=False)
    study.figure("ridge", figure, "The ridge path meets the posterior mean at λ = b / a.")

    learnt = wb.fit(LinearRegression(), {"X": X, "y": y}, seed=study.seed)
    study.check("learnt-noise", learnt)
    study.marginals("posterior", learnt)


if __name__ == "__main__":
    main(run)
