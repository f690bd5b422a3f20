"""Overfitting and early stopping: 20 hidden units against 1, and against NUTS (TOR-4).

A sigmoid network with squared error is trained for 30,000 iterations with momentum 0.95, from
weights of sd 0.01. The exercise stops where the test error is least, which uses up the test set;
here a validation set chooses the stop. NUTS then samples a network of the same 20 units.

The exercise's data is not available, so scikit-learn's diabetes table stands in. With --data, the
last column of your file is predicted from the others.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.helpers.splits import expected, finding, read_table, split_rows
from workbench.analyses.runner.study import Study, main
from workbench.estimators import backpropagation as bp
from workbench.estimators.training import momentum_path
from workbench.models import NeuralNetwork
from workbench.models.defaults.scales import Scale
from workbench.models.parts.inputs import read_numbers
from workbench.report.style import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Neural networks"
TAKES_DATA = True
ITERATIONS, MOMENTUM, START_SD = 30_000, 0.95, 0.01
RATE = 1.0  # for the error per case
TRAINING_ROWS = 220
WATCHED = np.unique(np.r_[np.geomspace(1, ITERATIONS, 600).round(), 0:ITERATIONS:50]).astype(int)


def run(study: Study) -> None:
    X, y = load(study)
    rng = np.random.default_rng(study.seed)
    train, held_out = split_rows(rng, len(y), TRAINING_ROWS)
    validation, test = np.array_split(held_out, 2)
    parts = {"training": train, "validation": validation, "test": test}
    study.say(", ".join(f"{len(rows):,} {name} rows" for name, rows in parts.items()) + ".")

    # A sigmoid output lies between 0 and 1, so the training targets are mapped to 0.1 to 0.9.
    scale = Scale.of(X[train])
    inputs = (X - scale.centre) / scale.spread
    low, unit = y[train].min(), np.ptp(y[train]) / 0.8
    if not unit:
        raise ValueError("The target has the same value in every training row.")
    cases = inputs[train], 0.1 + (y[train, None] - low) / unit

    def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
        return bp.backpropagate(layers, *cases, bp.SIGMOID, bp.squared_error(bp.SIGMOID))

    def descend(start: bp.Layers) -> Iterator[bp.Layers]:
        return momentum_path(objective, start, RATE / len(train), MOMENTUM)

    def predict(layers: bp.Layers, rows: Array) -> Array:
        a = bp.forward(layers, inputs[rows], bp.SIGMOID)[-1][:, 0]
        return np.asarray(low + unit * (bp.SIGMOID.value(a) - 0.1))

    def errors(layers: bp.Layers) -> dict[str, float]:
        return {name: np.mean((predict(layers, r) - y[r]) ** 2) for name, r in parts.items()}

    starts = {width: bp.random_layers(rng, [X.shape[1], width, 1], START_SD) for width in (20, 1)}
    curves, watched = {}, set(WATCHED)
    for width, start in starts.items():
        path = enumerate(islice(descend(start), ITERATIONS + 1))
        curves[width] = pd.DataFrame({i: errors(layers) for i, layers in path if i in watched}).T

    wide, narrow = curves[20], curves[1]
    stop = int(wide["validation"].idxmin())
    stopped = next(islice(descend(starts[20]), stop, None))  # again, from the same start

    network = NeuralNetwork(hidden=20, activation="sigmoid")
    fit = wb.fit(network, {"X": X[train], "y": y[train]}, seed=study.seed)
    study.check("network", fit, expect=expected(study))
    predicted = {name: fit.predict({"X": X[rows]}) for name, rows in parts.items()}
    sampled = {name: np.mean((predicted[name].mean - y[r]) ** 2) for name, r in parts.items()}

    results = {
        f"20 units, {ITERATIONS:,} iterations": wide.iloc[-1],
        f"20 units, stopped by validation at {stop:,}": errors(stopped),
        f"20 units, least test error, at {wide['test'].idxmin():,}": wide.loc[
            wide["test"].idxmin()
        ],
        f"1 unit, {ITERATIONS:,} iterations": narrow.iloc[-1],
        "20 units, NUTS predictive mean": sampled,
    }
    table = pd.DataFrame({name: dict(row) for name, row in results.items()}).T
    study.table("Squared error per case", table.map("{:,.5g}".format))
    rise = {width: curve["test"].iloc[-1] / curve["test"].min() for width, curve in curves.items()}
    finding(study, "With 20 units, test error ends over 50% above its minimum.", rise[20] > 1.5)
    finding(study, "With 1 unit, it ends within 25% of its minimum.", rise[1] < 1.25)
    better = max(errors(stopped)["test"], sampled["test"]) < wide["test"].iloc[-1]
    finding(study, "Early stopping and NUTS both beat training to the end.", better)

    plot_curves(study, curves, stop, sampled["test"])
    plot_predictions(study, y[test], predict(stopped, test), predicted["test"])


def load(study: Study) -> tuple[Array, Array]:
    if study.file:
        X, y = read_table(study, study.file)
        return X, read_numbers("y", y)
    from sklearn.datasets import load_diabetes

    study.say("The exercise's data is not available; scikit-learn's diabetes table stands in.")
    return load_diabetes(return_X_y=True)


def plot_curves(study: Study, curves: dict[int, pd.DataFrame], stop: int, sampled: float) -> None:
    figure, axes = panels(2, size=(5.2, 4.2), sharey=True)
    for axis, (width, curve) in zip(axes, curves.items(), strict=True):
        for name, colour in zip(curve, (DATA, "#E69F00", ESTIMATE), strict=True):
            axis.semilogx(curve[name].loc[1:], color=colour, label=name)
        axis.axhline(sampled, color=SAMPLED, linestyle="--", label="test, NUTS with 20 units")
        axis.set(xlabel="iteration", title=f"{width} hidden unit{'s' * (width > 1)}")
    wide = curves[20]
    for name, marker in (("training", "s"), ("test", "o")):
        at = wide[name].idxmin()
        label = f"least {name} error: iteration {at:,}, test {wide['test'][at]:,.5g}"
        axes[0].plot(
            [max(at, 1)] * 2, wide.loc[at, ["training", "test"]], f"k{marker}:", label=label
        )
    axes[0].axvline(max(stop, 1), color="#E69F00", linestyle=":", label=f"stop: iteration {stop:,}")
    axes[0].set(ylabel="squared error per case", ylim=(0, None))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    study.figure("errors", figure, "Errors during training, with both minima marked.")


def plot_predictions(study: Study, y: Array, stopped: Array, sampled: wb.Prediction) -> None:
    lower, upper = sampled.interval(0.9)
    covered = np.mean((lower <= y) & (y <= upper))
    figure, (left, right) = panels(2, sharex=True, sharey=True)
    left.plot(y, stopped, ".", color=ESTIMATE)
    left.set(ylabel="prediction", title="Stopped early")
    right.vlines(y, lower, upper, color=SAMPLED, alpha=0.2)
    right.plot(y, sampled.mean, ".", color=SAMPLED)
    right.set(title=f"NUTS: 90% intervals cover {covered:.0%}")
    for axis in (left, right):
        axis.axline((y[0], y[0]), slope=1, color=DATA, linewidth=0.8)
        axis.set(xlabel="true test output")
    study.figure("predictions", figure, "Test cases, by the stopped network and by the posterior.")


if __name__ == "__main__":
    main(run)
