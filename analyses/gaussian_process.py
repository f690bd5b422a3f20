"""Gaussian process: the two tellings agree, and the noise is the excess variance (KCL-4).

Clean outputs f ~ N(0, C) plus noise give y ~ N(0, C + σ²I). With C = I the evidence is greatest at
σ² = mean y² - 1, or at 0 if that is negative. The posterior of σ shows what that estimate hides.
"""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist

import workbench as wb
from workbench.analyses.runner.study import Study, main
from workbench.exact.gp import excess_variance
from workbench.models import GaussianProcess, SquaredExponential, White
from workbench.report.plots import bands
from workbench.report.style import ESTIMATE, EXACT, SAMPLED, panels

TOPIC = "Gaussian processes"
ROWS = 30


def run(study: Study) -> None:
    rng = np.random.default_rng(study.seed)
    two_tellings(study, rng)
    excess(study, rng)


def two_tellings(study: Study, rng: np.random.Generator) -> None:
    model = GaussianProcess(SquaredExponential(1.0, 0.8), noise_sd=0.25, mean=0.0)
    X = rng.uniform(-4, 4, ROWS)
    data = {"X": X, "y": wb.simulate(model, {"X": X}, seed=study.seed)["y"]}
    fit = wb.fit(model, data, seed=study.seed)  # with every setting fixed, NUTS samples f
    study.check("clean-outputs", fit)

    grid = np.linspace(-5, 5, 200)
    marginal = replace(model, latent=False).exact(**data)
    figure, (axis,) = panels(size=(8, 4.2))
    bands(grid, fit.predict({"X": grid}), marginal.predict(grid), (X, data["y"]), axis=axis)
    f = fit.draws["f"].reshape(-1, ROWS)
    axis.vlines(X, *np.quantile(f, [0.05, 0.95], axis=0), color="black", label="draws of f")
    axis.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    study.figure("tellings", figure, "90% intervals of the sampled f, within the marginal's band.")


def excess(study: Study, rng: np.random.Generator) -> None:
    model = GaussianProcess(White(1.0), noise_sd=dist.HalfNormal(2.0), mean=0.0)
    X, shape = np.arange(ROWS), rng.normal(size=ROWS)
    edges = np.linspace(0, 2.5, 51)
    figure, axes = panels(2, sharex=True)
    for axis, (name, mean_square) in zip(axes, [("excess", 2.5), ("no-excess", 0.7)], strict=True):
        y = shape * np.sqrt(mean_square / np.mean(shape**2))
        fit = wb.fit(model, {"X": X, "y": y}, seed=study.seed)
        study.check(name, fit)

        estimate = np.sqrt(excess_variance(y))
        sds = np.linspace(1e-3, 2.5, 251)
        evidence = [replace(model, noise_sd=sd).exact(X, y).log_evidence for sd in sds]
        study.claim(
            f"With mean y² = {mean_square}, the evidence peaks at σ = {estimate:.2f}. "
            f"The posterior mean is {fit.draws['noise_sd'].mean():.2f}.",
            bool(abs(sds[np.argmax(evidence)] - estimate) < 0.01),
        )
        cdf = replace(model, latent=False).exact(X, y).cdf
        assert cdf is not None
        density = np.diff(cdf(edges[:, None])[:, 0]) / np.diff(edges)
        draws = fit.draws["noise_sd"].ravel()
        axis.hist(draws, edges, density=True, color=SAMPLED, alpha=0.5, label="sampled")
        axis.plot((edges[1:] + edges[:-1]) / 2, density, color=EXACT, label="exact")
        axis.axvline(estimate, color=ESTIMATE, label="greatest evidence")
        axis.set(title=f"mean y² = {mean_square}", xlabel="noise sd σ", ylabel="density")
    axes[1].legend(frameon=False)
    study.figure("excess", figure, "The noise estimate for C = I, beside the posterior of σ.")


if __name__ == "__main__":
    main(run)
