"""A mixture of experts: two lines, and a gate that chooses between them (TOR-2, OX-2).

A penguin's bill depth rises with its flipper length within a species, but Gentoos have the longest
flippers and the shallowest bills. The model is not told the species. A fixed gate is checked by
enumeration on a few birds; a softmax gate is then learnt from all, by NUTS and by generalised EM.
"""

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.runner.study import Study, main, table_path
from workbench.estimators.experts import generalised_em, softmax_gate
from workbench.models import MixtureOfExperts
from workbench.report.plots import bands
from workbench.report.style import ESTIMATE, SAMPLED, panels

TOPIC = "Mixtures"
LABELS = ("flipper length (mm)", "bill depth (mm)")


def run(study: Study) -> None:
    penguins = pd.read_csv(table_path("penguins")).dropna(subset=["bill_depth_mm"])
    x, y = penguins["flipper_length_mm"].to_numpy(), penguins["bill_depth_mm"].to_numpy()

    fixed_gate = MixtureOfExperts([0.65, 0.35], noise_sd=1.0)
    study.check("fixed-gate", wb.fit(fixed_gate, {"X": x[::29], "y": y[::29]}, seed=study.seed))
    gated = wb.fit(MixtureOfExperts(2, noise_sd=1.0), {"X": x, "y": y}, seed=study.seed)
    study.check("softmax-gate", gated)

    def design(lengths: np.ndarray) -> np.ndarray:
        return np.column_stack([(lengths - x.mean()) / x.std(), np.ones(len(lengths))])

    start = np.array([[[0.0, 1.0]], [[0.0, -1.0]]])
    em = generalised_em(
        design(x), (y - y.mean())[:, None], start, np.eye(1), penalty=0.02, steps=1500
    )
    assert em.gate is not None
    study.claim("Generalised EM never lowers its objective.", np.diff(em.objectives).min() > -1e-9)

    gate = gated.model.gate(gated.draws, x)
    upper = gate[x.argmax()].argmax()  # the expert for the longest flippers
    agreement = np.mean((gate[:, upper] > 0.5) == (penguins["species"] == "Gentoo"))
    study.claim(
        f"The gate tells Gentoos from the rest for {agreement:.0%} of the birds.", agreement > 0.9
    )

    grid = np.linspace(x.min(), x.max(), 200)
    em_gate = softmax_gate(design(grid), em.gate)
    lines = np.where(em_gate > 0.05, y.mean() + design(grid) @ em.U[:, 0].T, np.nan)
    figure, (fitted, chosen, climb) = panels(3, size=(4.4, 3.8))
    fitted.plot(grid, lines, color=ESTIMATE, zorder=3)[0].set_label("EM's experts")
    bands(grid, gated.predict({"X": grid}), data=(x, y), labels=LABELS, axis=fitted)
    fitted.set_ylim(top=26)
    chosen.plot(grid, gated.model.gate(gated.draws, grid)[:, upper], color=SAMPLED, label="NUTS")
    chosen.plot(grid, em_gate[:, em_gate[-1].argmax()], "--", color=ESTIMATE, label="EM")
    chosen.set(xlabel=LABELS[0], ylabel="gate: share of the second expert")
    chosen.legend(frameon=False)
    climb.semilogx(1 + np.arange(len(em.objectives)), em.objectives, color=ESTIMATE)
    climb.set(xlabel="EM step + 1", ylabel="penalised log likelihood")
    study.figure("experts", figure, "Each expert takes its own range of flipper lengths.")


if __name__ == "__main__":
    main(run)
