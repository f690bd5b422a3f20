"""How good a classifier's probabilities are, and a baseline for classifiers of sentences."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.analyses.helpers.corpus import words
from workbench.results import Array

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def reliability(probabilities: Array, y: Array) -> pd.DataFrame:
    """Mean confidence and accuracy, in ten groups of equal size ordered by confidence."""
    rows = pd.DataFrame({"confidence": probabilities.max(1), "right": probabilities.argmax(1) == y})
    return (
        rows.sort_values("confidence", kind="stable")
        .groupby(np.arange(len(y)) * 10 // len(y))
        .mean()
    )


def score(probabilities: Array, y: Array) -> dict[str, float]:
    groups = reliability(probabilities, y)
    return {
        "accuracy": np.mean(probabilities.argmax(axis=1) == y),
        "loss": -np.log(probabilities[np.arange(len(y)), y]).mean(),
        "calibration error": (groups["confidence"] - groups["right"]).abs().mean(),
    }


def bag_of_words(
    sentences: list[str], y: Array, train: Array, validation: Array, test: Array
) -> Array:
    """Logistic regression on tf-idf. Validation chooses its penalty, then joins its training."""
    from sklearn import linear_model
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    texts = np.array(sentences, object)

    def fitted(penalty: float, rows: Array) -> Any:
        counts = TfidfVectorizer(analyzer=words, sublinear_tf=True)
        classifier = linear_model.LogisticRegression(alpha=penalty, max_iter=1000)
        return make_pipeline(counts, classifier).fit(texts[rows], y[rows])

    def validation_loss(penalty: float) -> float:
        return score(fitted(penalty, train).predict_proba(texts[validation]), y[validation])["loss"]

    best = fitted(min(PENALTIES, key=validation_loss), np.r_[train, validation])
    return np.asarray(best.predict_proba(texts[test]))
