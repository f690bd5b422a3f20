"""A mixture of exponentials for how long strikes last, with EM beside the posterior (CAM-3).

The data is the length in days of 62 strikes in US manufacturing. One exponential has a conjugate
posterior. Two have an exact one for a few strikes, by summing over assignments; for all 62 there
are too many, and the three parameters are integrated numerically instead.
"""

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.estimators.em import expectation_maximisation
from workbench.models import ExponentialMixture
from workbench.report.style import DATA, ESTIMATE, OTHERS, SAMPLED, panels

TOPIC = "Mixtures"


def run(study: Study) -> None:
    days = pd.read_csv(table_path("strikes"))[["duration"]].astype(float)
    X = days.to_numpy()

    one = wb.fit(ExponentialMixture(1), {"X": days}, seed=study.seed)
    study.check("one-component", one)
    few = wb.fit(ExponentialMixture(2), {"X": days[::5]}, seed=study.seed)
    study.check("every-fifth-strike", few)
    two = wb.fit(ExponentialMixture(2), {"X": days}, seed=study.seed)
    study.check("two-components", two)

    start = {"rate": np.array([[1 / 200], [1 / 2]])}
    em = expectation_maximisation(two.model.family(), X, np.full(2, 0.5), start)
    study.claim("EM never lowers the likelihood.", np.diff(em.log_likelihoods).min() > -1e-12)
    rates, shares = two.draws["rate"].reshape(-1, 2), two.draws["weights"].reshape(-1, 2)
    compared = {
        "mean days, EM": 1 / em.parameters["rate"][:, 0],
        "posterior median": np.median(1 / rates, axis=0),
        "share, EM": em.weights,
        "posterior mean": shares.mean(axis=0),
    }
    study.table("The two components", pd.DataFrame(compared, ["long", "short"]).round(2))

    grid = np.linspace(0, 220, 200)
    predicted = two.predict({"X": grid})
    figure, (density, share, posterior, climb) = panels(4, columns=2)
    density.hist(X, np.arange(0, 221, 10), density=True, color=DATA, alpha=0.3, label="strikes")
    density.plot(grid, one.predict({"X": grid}).density, color=OTHERS[0], label="one component")
    density.plot(grid, predicted.density, color=SAMPLED, label="two components")
    density.set(xlabel="days", ylabel="predictive density")
    density.legend(frameon=False)
    share.plot(grid, predicted.responsibilities[:, 1], color=SAMPLED)
    share.set(xlabel="days", ylabel="chance of the short component", ylim=(0, 1))
    posterior.loglog(*(1 / rates).T, ".", color=SAMPLED, markersize=2, alpha=0.4, label="NUTS")
    posterior.plot(*(1 / em.parameters["rate"]), "X", color=ESTIMATE, markersize=11, label="EM")
    posterior.set(xlabel="long component's mean (days)", ylabel="short component's mean (days)")
    posterior.set_xticks([25, 50, 100, 200], [25, 50, 100, 200])
    posterior.set_yticks([2, 5, 10, 20, 50], [2, 5, 10, 20, 50])
    posterior.minorticks_off()
    posterior.legend(frameon=False)
    climb.semilogx(1 + np.arange(len(em.log_likelihoods)), em.log_likelihoods, color=ESTIMATE)
    climb.set(xlabel="EM step + 1", ylabel="log likelihood")
    study.figure("strikes", figure, "EM gives one point; 62 strikes leave a wide posterior.")


if __name__ == "__main__":
    main(run)
