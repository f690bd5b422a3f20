"""A mixture prior on the weights: many modes, and soft weight sharing (WS-9).

Each weight is near -2 or near 2, and three weights give eight modes. NUTS alone stays in the mode
where it starts; with moves between modes it matches the exact answer. Then the mixture is learnt,
on generated data whose weights fall into groups, and is compared with a Gaussian prior.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses.helpers.stock import stock_nuts
from workbench.analyses.runner.study import Study, main
from workbench.estimators.weight_sharing import Mixture, share_weights
from workbench.exact.linear import ridge
from workbench.models import LinearRegression, MixturePriorRegression
from workbench.report.style import DATA, ESTIMATE, EXACT, OTHERS, SAMPLED, panels

TOPIC = "Mixtures"


def run(study: Study) -> None:
    eight_modes(study)
    weight_sharing(study)


def eight_modes(study: Study) -> None:
    rng = np.random.default_rng(0)
    data = {"X": 0.08 * rng.normal(size=(20, 3)), "y": rng.normal(size=20)}
    model = MixturePriorRegression(
        [0.4, 0.6], np.array([-2.0, 2.0]), sds=0.15, noise_sd=1.0, intercept=False
    )
    plain = stock_nuts(model, data, study.seed)
    study.check("plain-nuts", plain, wb.verify(plain, model=model, data=data), expect="fail")
    fit = wb.fit(model, data, seed=study.seed)
    study.check("with-moves", fit)

    def mode_of(w: np.ndarray) -> np.ndarray:
        return np.asarray((w > 0) @ [4, 2, 1])

    names = [" ".join(f"{mode:03b}").replace("0", "−").replace("1", "+") for mode in range(8)]
    exact = np.bincount(mode_of(model.exact(**data).draws(200_000)["w"]), minlength=8) / 200_000
    runs = {"Plain NUTS": plain["posterior"]["w"].to_numpy(), "NUTS with moves": fit.draws["w"]}
    figure, axes = panels(2, sharey=True)
    for axis, (title, w) in zip(axes, runs.items(), strict=True):
        visits = np.bincount(mode_of(w).ravel(), minlength=8) / w[..., 0].size
        axis.bar(names, visits, color=SAMPLED, alpha=0.6, label="draws")
        axis.plot(names, exact, "_", color=EXACT, markersize=26, markeredgewidth=2, label="exact")
        axis.tick_params(axis="x", labelsize="small")
        axis.set(title=title, xlabel="signs of the three weights")
    axes[0].set_ylabel("share of the posterior")
    axes[1].legend(frameon=False)
    study.figure("modes", figure, "Each plain chain keeps to one mode, whatever its mass.")


def weight_sharing(study: Study) -> None:
    rng = np.random.default_rng(1)
    truth = np.repeat([0.0, 1.5], [20, 10]) + 0.05 * rng.normal(size=30)
    X = rng.normal(size=(1045, 30))
    y = X @ truth + rng.normal(size=len(X))
    train, held_out = {"X": X[:45], "y": y[:45]}, slice(45, None)

    models: dict[str, LinearRegression | MixturePriorRegression] = {
        "gaussian-prior": LinearRegression(dist.HalfNormal(2.0), 1.0, intercept=False),
        "mixture-prior": MixturePriorRegression(
            2, dist.Normal(0.0, 2.0), dist.LogNormal(-1.5, 0.4), noise_sd=1.0, intercept=False
        ),
    }
    fits = {name: wb.fit(model, train, seed=study.seed) for name, model in models.items()}
    study.check("gaussian-prior", fits["gaussian-prior"])
    study.check("mixture-prior", shared := fits["mixture-prior"], expect="no-reference")

    weights = {name: fit.draws["w"].mean(axis=(0, 1)) for name, fit in fits.items()}
    start = Mixture(np.full(2, 0.5), np.array([-0.5, 1.0]), np.ones(2))
    weights["descent on E + Ω"], _ = share_weights(
        train["X"], train["y"], ridge(**train, penalty=1.0), start, strength=1.0, smallest_sd=0.1
    )
    errors = {name: np.mean((y[held_out] - X[held_out] @ w) ** 2) for name, w in weights.items()}
    study.table(
        "Mean squared error on 1,000 held-out rows; the noise alone gives 1",
        pd.DataFrame({"error": errors}).round(2),
    )
    study.claim(
        "The learnt mixture predicts better than the learnt Gaussian.",
        errors["mixture-prior"] < errors["gaussian-prior"],
    )

    figure, (left, right) = panels(2)
    left.plot(truth, "_", color=DATA, markersize=9, label="true")
    for (name, w), colour in zip(weights.items(), (OTHERS[0], SAMPLED, ESTIMATE), strict=True):
        left.plot(w, ".", color=colour, label=name.replace("-", " "))
    left.set(xlabel="input", ylabel="weight")
    left.legend(frameon=False, fontsize="small", loc="upper left")
    right.bar(range(30), shared.model.responsibilities(shared.draws)[:, 1], color=SAMPLED)
    right.set(xlabel="input", ylabel="responsibility γ of the upper component")
    study.figure("sharing", figure, "The mixture draws the weights into their two groups.")


if __name__ == "__main__":
    main(run)
