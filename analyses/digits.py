"""Learning curves on 200 digits: error against iterations and against width (OX-3).

A network with one sigmoid layer and a softmax output is trained by a quasi-Newton method, with no
weight decay. NUTS then samples the 10-unit network on the same 200 digits; wider ones cost more
than this analysis can spend.

The exercise's USPS files are not available, so scikit-learn's 8 × 8 digits stand in. With --data,
the last column of your file holds the labels, and the others the pixels.
"""

import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.helpers.splits import expected, finding, read_table, split_rows
from workbench.analyses.runner.study import Study, main
from workbench.estimators import backpropagation as bp
from workbench.estimators.logistic import softmax_cross_entropy
from workbench.estimators.training import quasi_newton_path
from workbench.models import NeuralNetwork
from workbench.models.parts.inputs import encode_labels, read_labels
from workbench.report.style import DATA, ESTIMATE, SAMPLED, panels
from workbench.results import Array

TOPIC = "Neural networks"
TAKES_DATA = True
TRAINING_ROWS, ITERATIONS, START_SD = 200, 100, 0.4
WIDTH, WIDTHS = 10, (*range(1, 11), 20, 30, 40, 50)
PRIOR_SDS = np.array([1.0, 3.0])  # hidden and output layers, for inputs whose range is 1
STARTS = 3  # for each width, since one start may end in a poor minimum


def run(study: Study) -> None:
    X, labels = load(study)
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    classes, y = encode_labels(read_labels("y", labels), None)
    one_hot = np.eye(len(classes))
    rng = np.random.default_rng(study.seed)
    train, test = split_rows(rng, len(y), TRAINING_ROWS)
    study.say(f"{len(train):,} training rows and {len(test):,} test rows.")

    def objective(layers: bp.Layers) -> tuple[float, bp.Layers]:
        return bp.backpropagate(
            layers, X[train], one_hot[y[train]], bp.SIGMOID, softmax_cross_entropy
        )

    def learn(width: int) -> list[bp.Layers]:
        start = bp.random_layers(rng, [X.shape[1], width, len(one_hot)], START_SD)
        return quasi_newton_path(objective, start, ITERATIONS)

    def scores(logits: Array) -> dict[str, float]:
        """`logits` are for the training rows and then the test rows."""
        wrong = logits.argmax(axis=1) != y[np.r_[train, test]]
        loss = softmax_cross_entropy(logits[len(train) :], one_hot[y[test]])[0] / len(test)
        training, tested = np.split(wrong, [len(train)])
        return {"training error": training.mean(), "test error": tested.mean(), "test loss": loss}

    def scores_of(layers: bp.Layers) -> dict[str, float]:
        return scores(bp.forward(layers, X[np.r_[train, test]], bp.SIGMOID)[-1])

    by_iteration = pd.DataFrame(map(scores_of, learn(WIDTH)))
    runs = [width for width in WIDTHS for _ in range(STARTS)]
    by_width = pd.DataFrame([scores_of(learn(width)[-1]) for width in runs], runs)
    typical = by_width.groupby(level=0).median().rename_axis("hidden units")
    study.table(f"Median of {STARTS} starts; loss is cross-entropy per case", typical.round(3))

    network = NeuralNetwork(
        WIDTH, "sigmoid", "softmax", PRIOR_SDS, classes=len(classes), standardise=False
    )
    fit = wb.fit(network, {"X": X[train], "y": y[train]}, seed=study.seed)
    study.check("network", fit, expect=expected(study))
    sampled = scores(np.log(fit.predict({"X": X[np.r_[train, test]]}).probabilities))
    last, steps = by_iteration.iloc[-1], len(by_iteration) - 1
    both = pd.DataFrame({f"after {steps} iterations": last, "NUTS predictive": sampled}).T
    study.table(f"{WIDTH} hidden units", both.round(3))

    test_error, test_loss = typical["test error"], by_iteration["test loss"]
    finding(study, "Test loss falls, then rises.", test_loss.iloc[-1] > 1.2 * test_loss.min())
    plateau = np.ptp(test_error.loc[20:]) < (test_error[1] - test_error[WIDTH]) / 10
    finding(study, "Test error falls with width, then levels off.", plateau)
    finding(study, "NUTS has the lower test loss.", sampled["test loss"] < last["test loss"])

    figure, (errors, loss, widths) = panels(3, size=(3.8, 3.4))
    for axis, curves in ((errors, by_iteration), (widths, typical)):
        axis.plot(curves["training error"], color=DATA, label="training")
        axis.plot(curves["test error"], color=ESTIMATE, label="test")
        axis.set(ylabel="share misclassified")
    widths.plot(by_width["test error"], ".", color=ESTIMATE, markersize=3)
    widths.set(xlabel="hidden units", title=f"Up to {ITERATIONS} iterations, {STARTS} starts")
    loss.plot(test_loss, color=ESTIMATE)
    loss.set(ylabel="test cross-entropy per case", ylim=(0, None))
    nuts = f"test, NUTS with {WIDTH} units"
    for axis, name in ((errors, "test error"), (loss, "test loss"), (widths, "test error")):
        axis.axhline(sampled[name], color=SAMPLED, linestyle="--", label=nuts)
    for axis in (errors, loss):
        axis.set(xlabel="iteration", title=f"{WIDTH} hidden units")
    errors.legend(frameon=False)
    study.figure("learning-curves", figure, "Training ends early if its error can fall no further.")


def load(study: Study) -> tuple[Array, Array]:
    if study.file:
        return read_table(study, study.file)
    from sklearn.datasets import load_digits

    study.say("The USPS files are not available; scikit-learn's digits stand in.")
    return load_digits(return_X_y=True)


if __name__ == "__main__":
    main(run)
