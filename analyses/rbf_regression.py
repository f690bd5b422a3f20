"""RBF regression: the sampled predictive band over the exact one (KCL-2).

Three sunspot cycles are fitted with Gaussian bumps. The variance of a new observation is the noise
plus the variance that the weights leave in the curve, and the second takes over where data is
missing: here, in six years that were held out.
"""

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.models import RBFRegression
from workbench.report.plots import bands
from workbench.report.style import EXACT, SAMPLED, panels

TOPIC = "Regression"


def run(study: Study) -> None:
    sunspots = pd.read_csv(table_path("sunspots")).query("1965 <= year <= 2008")
    seen = sunspots[~sunspots["year"].between(1984, 1989)]
    data = {"X": seen[["year"]], "y": seen["sunspots"]}
    fit = wb.fit(RBFRegression(centres=18), data, seed=study.seed)
    study.check("sunspots", fit)

    years = np.linspace(1965, 2008, 200)
    sampled, exact = fit.predict({"X": years}), fit.model.exact(**data).predict(years)
    figure, (curve, split) = panels(2, columns=1, size=(8, 3.4), sharex=True)
    bands(years, sampled, exact, (seen["year"], seen["sunspots"]), ("", "sunspot number"), curve)
    curve.set_ylim(top=330)

    noise = sampled.sd**2 - sampled.mean_sd**2
    split.fill_between(years, noise, color=SAMPLED, alpha=0.18, label="sampled: noise")
    split.fill_between(
        years, noise, sampled.sd**2, color=SAMPLED, alpha=0.5, label="sampled: weights"
    )
    split.plot(years, exact.sd**2, "--", color=EXACT, label="exact")
    split.plot(years, exact.sd**2 - exact.mean_sd**2, "--", color=EXACT)
    split.set(xlabel="year", ylabel="predictive variance")
    split.legend(frameon=False)
    study.figure("band", figure, "The predictive band, and its variance split into its two parts.")


if __name__ == "__main__":
    main(run)
