"""Sentiment: recurrent, bidirectional and attention encoders, beside a bag of words (CAM-2).

Each encoder is trained to a point estimate. Only the last layer is then sampled by NUTS, on
validation sentences that no gradient step saw. A fifth of the sentences is held out for the
scores. Last, a tiny network is sampled whole, always on generated sentences.

By default the sentences are generated, and their word order matters. With --data, each line of
your file ends in a rating and a sentence, separated by tabs; the rating's sign is the label.
"""

from typing import Any, Literal

import jax
import numpy as np
import pandas as pd

import workbench as wb
from workbench.analyses.helpers import corpus
from workbench.analyses.helpers.splits import expected
from workbench.analyses.runner.study import Study, main
from workbench.estimators.encoders import train_encoder
from workbench.models import LogisticRegression, SentenceClassifier
from workbench.report.style import DATA, SAMPLED, panels, text
from workbench.results import Array

TOPIC = "Neural networks"
TAKES_DATA = True
ENCODERS: tuple[Literal["recurrent", "bidirectional", "attention"], ...]
ENCODERS = ("recurrent", "bidirectional", "attention")
BASELINE = "bag of words"
SHOWN_SENTENCES, SHOWN_WORDS = 6, 14


def run(study: Study) -> None:
    rng = np.random.default_rng(study.seed)
    sentences, labels = corpus.read(study.file) if study.file else corpus.generate(rng, 2500)
    classes, y = np.unique(labels, return_inverse=True)
    test, validation, train = np.split(rng.permutation(len(y)), [len(y) // 5, len(y) * 3 // 10])
    study.say(f"{len(train):,} training, {len(validation):,} validation, {len(test):,} held out.")
    vocabulary = corpus.vocabulary_of([sentences[row] for row in train])
    X = corpus.numbered(sentences, vocabulary)
    # Real text has many rare words to overfit. In generated text, a dropped word loses the label.
    size, rate, dropout = (16, 0.003, 0.5) if study.file else (8, 0.01, 0.0)

    predicted = {BASELINE: bag_of_words(study, sentences, y, train, validation, test)}
    for encoder in ENCODERS:
        model = SentenceClassifier(encoder, size, vocabulary=len(vocabulary), classes=len(classes))
        parts = (X[train], y[train]), (X[validation], y[validation])
        weights, _ = train_encoder(
            model.logits, model.shapes(), *parts, rng, rate=rate, word_dropout=dropout
        )
        with jax.enable_x64(True):
            h = np.asarray(jax.jit(model.encode)(weights, X))
            padded = np.asarray(jax.jit(model.encode)(weights, np.pad(X[:50], ((0, 0), (2, 3)))))
        study.claim(f"Padding changes no {encoder} encoding.", np.allclose(padded, h[:50]))

        # Encodings are close to collinear, so they keep one scale for the prior to shrink alike.
        h = (h - h[train].mean(axis=0)) / np.sqrt(h[train].var(axis=0).sum())
        last_layer = LogisticRegression(prior_sd=1.0, classes=len(classes))
        unseen = {"X": h[validation], "y": y[validation]}
        fit = wb.fit(last_layer, unseen, seed=study.seed, draws=2000)
        study.check(f"{encoder}-last-layer-only", fit, expect=expected(study))
        predicted[encoder] = fit.predict({"X": h[test]}).probabilities

    compare(study, predicted, y[test])
    short = [row for row in test if 0 < len(corpus.words(sentences[row])) <= SHOWN_WORDS]
    shown = (short or list(test))[:SHOWN_SENTENCES]
    with jax.enable_x64(True):
        attention = np.asarray(model.attention(weights, X[shown]))
    plot_attention(study, [sentences[row] for row in shown], attention, labels[shown])
    sample_whole(study, rng)


def bag_of_words(
    study: Study, sentences: list[str], y: Array, train: Array, validation: Array, test: Array
) -> Array:
    """Logistic regression on tf-idf. Validation chooses its penalty, then joins its training."""
    from sklearn import linear_model
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    words = np.array(sentences, object)

    def fitted(penalty: float, rows: Array) -> Any:
        counts = TfidfVectorizer(analyzer=corpus.words, sublinear_tf=True)
        classifier = linear_model.LogisticRegression(alpha=penalty, max_iter=1000)
        return make_pipeline(counts, classifier).fit(words[rows], y[rows])

    def validation_loss(penalty: float) -> float:
        return score(fitted(penalty, train).predict_proba(words[validation]), y[validation])["loss"]

    penalty = min((0.01, 0.03, 0.1, 0.3, 1.0, 3.0), key=validation_loss)
    study.say(f"Validation chose the penalty {penalty:g} for the bag of words.")
    return np.asarray(fitted(penalty, np.r_[train, validation]).predict_proba(words[test]))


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


def compare(study: Study, predicted: dict[str, Array], y: Array) -> None:
    scores = pd.DataFrame({name: score(each, y) for name, each in predicted.items()}).T
    right = pd.DataFrame({name: each.argmax(axis=1) == y for name, each in predicted.items()})
    gains = right.astype(float).sub(right[BASELINE], axis=0)
    scores["gain in accuracy"], scores["its standard error"] = gains.mean(), gains.sem()
    study.table("Held-out fifth; loss is cross-entropy per sentence", scores.round(3))
    if not study.file:
        accuracy = scores["accuracy"]
        ordered = accuracy[list(ENCODERS[:2])].min() > accuracy[[BASELINE, "attention"]].max()
        study.claim("Recurrence reads word order; attention and the bag of words cannot.", ordered)

    figure, (axis,) = panels(size=(5.2, 4.2))
    axis.axline((1, 1), slope=1, color=DATA, linewidth=0.8)
    for name, each in predicted.items():
        axis.plot(*reliability(each, y).to_numpy().T, "o-", markersize=4, label=name)
    axis.set(xlabel="probability given to the predicted class", ylabel="share that were right")
    axis.legend(frameon=False)
    study.figure("calibration", figure, "Calibrated probabilities lie on the diagonal.")


def plot_attention(study: Study, sentences: list[str], attention: Array, labels: Array) -> None:
    figure, axes = panels(len(sentences), columns=2, size=(5.4, 2.1), sharey=True)
    for axis, sentence, weights, label in zip(axes, sentences, attention, labels, strict=True):
        words = [text(word[:16]) for word in corpus.words(sentence)]
        axis.bar(range(len(words)), weights[: len(words)], color=SAMPLED)
        axis.set_xticks(range(len(words)), words, rotation=45, ha="right", rotation_mode="anchor")
        axis.set(ylabel="attention", title=f"labelled {label}")
    study.figure("attention", figure, "Held-out sentences. Words unseen in training get no weight.")


def sample_whole(study: Study, rng: np.random.Generator) -> None:
    """Word vectors, recurrence and softmax together, on each sentence's last three words."""
    sentences, labels = corpus.generate(rng, 260)
    endings = [" ".join(corpus.words(sentence)[-3:]) for sentence in sentences]
    X = corpus.numbered(endings, corpus.vocabulary_of(endings[:60]))
    tiny = SentenceClassifier("recurrent", size=2)
    fit = wb.fit(tiny, {"X": X[:60], "y": labels[:60]}, seed=study.seed)
    study.check("tiny-network-whole", fit, expect="no-reference")
    accuracy = np.mean(fit.predict({"X": X[60:]}).predicted == labels[60:])
    study.say(f"From 60 generated sentences, it labels {accuracy:.0%} of 200 new ones rightly.")


if __name__ == "__main__":
    main(run)
