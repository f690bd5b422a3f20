"""Mauna Loa: a Gaussian process forecasts five years of carbon dioxide (KCL-4).

The kernel is a sum of three stories: a slow trend, a yearly cycle whose shape may drift, and
irregular swings. The size and length of the swings and the noise are learnt; they set the width of
the forecast. Three learnt settings can still be integrated, so the draws are checked.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.models import GaussianProcess, Matern32, Periodic, SquaredExponential
from workbench.report.plots import bands
from workbench.report.style import DATA, ESTIMATE, SAMPLED, panels

TOPIC = "Gaussian processes"
FIRST_YEAR, FIRST_HELD_OUT = 1985, 1997


def run(study: Study) -> None:
    table = pd.read_csv(table_path("co2")).query(f"year >= {FIRST_YEAR}")
    time, co2 = (table["year"] + (table["month"] - 0.5) / 12).to_numpy(), table["co2"].to_numpy()
    seen = time < FIRST_HELD_OUT

    trend = SquaredExponential(amplitude=60.0, lengthscale=60.0)  # in ppm and years
    season = Periodic(amplitude=2.5, lengthscale=1.3, period=1.0) * SquaredExponential(1.0, 90.0)
    swings = Matern32(dist.LogNormal(-0.5, 0.7), dist.LogNormal(0.0, 0.7), name="swings")
    model = GaussianProcess(trend + season + swings, dist.LogNormal(-1.5, 0.7), latent=False)
    fit = wb.fit(model, {"X": time[seen], "y": co2[seen]}, seed=study.seed)
    study.check("carbon-dioxide", fit)

    ahead, truth = time[~seen], co2[~seen]
    forecast = fit.predict({"X": ahead})
    lower, upper = forecast.interval(0.9)
    error = np.sqrt(np.mean((truth - forecast.mean) ** 2))
    repeated = np.sqrt(np.mean((truth - np.resize(co2[seen][-12:], len(truth))) ** 2))
    study.claim(
        f"Over {len(truth)} held-out months the forecast's error is {error:.2f} ppm, against "
        f"{repeated:.2f} for repeating the last year.",
        bool(error < repeated),
    )
    study.say(
        f"The 90% band covers {np.mean((lower < truth) & (truth < upper)):.0%} of those months. "
        "Their errors move together, so that is nearer to a few trials than to sixty."
    )

    figure, (whole, misses) = panels(2, columns=1, size=(8, 3.4))
    bands(ahead, forecast, None, (time[seen], co2[seen]), ("", "CO₂ (ppm)"), whole)
    whole.plot(ahead, truth, ".", color=ESTIMATE, markersize=4, label="held out")
    whole.legend(frameon=False, fontsize="small")
    whole.locator_params(axis="x", integer=True)
    band = (lower - forecast.mean, upper - forecast.mean)
    misses.fill_between(ahead, *band, color=SAMPLED, alpha=0.18, linewidth=0)
    misses.axhline(0, color=DATA, linewidth=0.5)
    misses.plot(ahead, truth - forecast.mean, ".", color=ESTIMATE)
    misses.set(xlabel="year", ylabel="held out less forecast (ppm)")
    study.figure(
        "forecast", figure, "The forecast's 90% band, and how far each month fell from it."
    )


if __name__ == "__main__":
    main(run)
