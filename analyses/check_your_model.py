"""Check your own model: eight schools, and the funnel that stock NUTS cannot enter.

Each school's coaching effect is drawn around a common mean, with spread tau. The model is a plain
NumPyro function with no exact form written for it. `wb.verify` sees from the density that it is
Gaussian given tau, and integrates over tau. Written in the centred way, the posterior narrows to a
funnel at small tau, which NUTS misses. The non-centred form has the same posterior and no funnel.
The sixteen numbers are the eight schools data, as posteriordb gives them.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

import workbench as wb
from workbench.analyses.helpers.stock import stock_nuts
from workbench.analyses.runner.study import Study, main
from workbench.api.verify import reference_for
from workbench.report.style import ESTIMATE, EXACT, SAMPLED, panels
from workbench.results import Array

TOPIC = "Checking"
SCHOOLS = {"y": [28.0, 8, -3, 7, -1, 1, 18, 12], "sigma": [15.0, 10, 16, 11, 9, 11, 10, 18]}


def centred(sigma: Array, y: Array | None = None) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(sigma)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def non_centred(sigma: Array, y: Array | None = None) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(sigma)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("offset", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def run(study: Study) -> None:
    stock = stock_nuts(centred, SCHOOLS, study.seed)
    verdict = wb.verify(stock, model=centred, data=SCHOOLS)
    study.check("centred", stock, verdict, expect=("fail", "inconclusive"))
    fit = wb.fit(non_centred, SCHOOLS, seed=study.seed)
    study.check("non-centred", fit)

    exact = reference_for(fit)
    truth = exact.draws(100_000)
    runs = {
        "centred, stock NUTS": (stock["posterior"].to_dataset(), ESTIMATE),
        "non-centred": (fit.idata["posterior"].to_dataset(), SAMPLED),
    }
    figure, axes = panels(3, sharey=True, size=(3.4, 3.6))
    edges = np.linspace(-7, 4, 45)
    heights = np.histogram(np.log(truth["tau"]), edges)[0] / len(truth["tau"]) / np.diff(edges)
    axes[2].stairs(heights, edges, orientation="horizontal", color=EXACT, lw=2, label="exact")
    for axis, (name, (draws, colour)) in zip(axes, runs.items(), strict=False):
        log_tau = np.log(draws["tau"].to_numpy()).ravel()
        gap = (draws["theta"].to_numpy()[..., 0] - draws["mu"].to_numpy()).ravel()
        axis.scatter(gap, log_tau, s=3, alpha=0.4, color=colour, linewidths=0)
        axis.set(title=name, xlabel="theta[0] − mu", xlim=(-25, 35), ylim=edges[[0, -1]])
        heights = np.histogram(log_tau, edges, density=True)[0]
        axes[2].stairs(heights, edges, orientation="horizontal", color=colour, label=name)
    axes[0].set(ylabel="log tau")
    axes[2].set(xlabel="posterior density")
    axes[2].legend(frameon=False, loc="lower right")
    study.figure("funnel", figure, "Stock NUTS on the centred form stops short of the neck.")

    found, wanted = (
        np.mean(stock["posterior"]["tau"].to_numpy() < 0.25),
        np.mean(truth["tau"] < 0.25),
    )
    study.say(f"P(tau < 0.25) is {wanted:.3f}. The centred draws give {found:.3f}.")
    study.marginals("posterior", fit, exact)


if __name__ == "__main__":
    main(run)
