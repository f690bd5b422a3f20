import jax
import numpy as np
import pytest
from scipy.special import softmax

import workbench as wb
from workbench.analyses.helpers import corpus
from workbench.analyses.helpers.scores import score
from workbench.estimators.encoders import mean_loss, train_encoder
from workbench.models import SentenceClassifier
from workbench.stories.evaluate import log_joint

ENCODERS = ["recurrent", "bidirectional", "attention"]
SENTENCES = [[3, 1, 4, 1], [2], [4, 2]]
PADDED = np.array([[3, 1, 4, 1], [2, 0, 0, 0], [4, 2, 0, 0]])
SCATTERED = np.array([[0, 3, 1, 0, 4, 1, 0], [0, 0, 0, 0, 0, 0, 2], [4, 0, 0, 2, 0, 0, 0]])


def network(encoder):
    model = SentenceClassifier(encoder, size=3, vocabulary=4, classes=3)
    rng = np.random.default_rng(0)
    return model, {name: rng.normal(size=shape) for name, shape in model.shapes().items()}


def encode(model, weights, X):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(model.encode)(weights, X))


def one_word_at_a_time(weights, sentence):
    x = weights["words"][np.array(sentence) - 1]
    if "key" in weights:
        return softmax([weights["query"] @ np.tanh(weights["key"].T @ word) for word in x]) @ x
    ends = []
    for name, words in (("forwards", x), ("backwards", x[::-1])):
        if name in weights:
            W, U, b = np.split(weights[name], [3, -1])
            h = np.zeros(len(U))
            for word in words:
                h = np.tanh(W.T @ word + U.T @ h + b[0])
            ends.append(h)
    return np.concatenate(ends)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_an_encoder_follows_the_sheet_however_it_is_padded(encoder):
    model, weights = network(encoder)
    wanted = [one_word_at_a_time(weights, sentence) for sentence in SENTENCES]
    for X in (PADDED, SCATTERED):
        np.testing.assert_allclose(encode(model, weights, X), wanted, rtol=1e-9)
    assert not encode(model, weights, 0 * PADDED).any()


@pytest.mark.parametrize("encoder", ENCODERS)
def test_only_attention_is_blind_to_order(encoder):
    model, weights = network(encoder)
    forwards, backwards = (encode(model, weights, X) for X in (PADDED, PADDED[:, ::-1]))
    assert np.allclose(forwards, backwards) == (encoder == "attention")


def test_the_likelihood_is_the_cross_entropy_of_a_softmax():
    model, weights = network("attention")
    y, h = np.array([2, 0, 1]), encode(model, weights, PADDED)
    loss = mean_loss(np.c_[h, np.ones(3)] @ weights["w"], y)
    w = np.concatenate(list(weights.values()), axis=None)
    found = log_joint(model, {"X": PADDED, "y": y}, {n: v[None] for n, v in weights.items()})[0]
    assert found == pytest.approx(-3 * loss - np.sum(w**2 + np.log(2 * np.pi)) / 2, rel=1e-9)


def test_padding_changes_neither_draws_nor_predictions():
    model, data = SentenceClassifier.example()
    fit = wb.fit(model, data)
    padded = wb.fit(model, data | {"X": np.pad(data["X"], ((0, 0), (2, 5)))})
    np.testing.assert_array_equal(padded.draws["words"], fit.draws["words"])
    first, *others = (fit.predict({"X": X}).probabilities for X in (SENTENCES, PADDED, SCATTERED))
    for other in others:
        np.testing.assert_array_equal(other, first)
    np.testing.assert_allclose(fit.predict({"X": [[2]]}).probabilities[0], first[1], rtol=1e-9)
    with pytest.raises(ValueError, match=r"X\[0, 1\] is 5; .* numbered 1 to 4"):
        fit.predict({"X": [[1, 5]]})


@pytest.mark.parametrize("word", [-1, 1.5, 1e30])
def test_a_number_that_is_no_word_is_refused(word):
    with pytest.raises(ValueError, match=r"X\[1, 0\]"):
        wb.fit(SentenceClassifier(), {"X": [[1, 2], [word]], "y": [0, 1]})


def test_training_keeps_the_epoch_with_the_least_validation_loss():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 40, size=(300, 3))
    y = ((X[:, -1] > 20) ^ (rng.random(300) < 0.2)).astype(int)
    model = SentenceClassifier("recurrent", 4, vocabulary=40, classes=2)
    parts = (X[:150], y[:150]), (X[150:], y[150:])
    weights, losses = train_encoder(model.logits, model.shapes(), *parts, rng, rate=0.05)
    with jax.enable_x64(True):
        kept = mean_loss(np.asarray(model.logits(weights, X[150:])), y[150:])
    assert kept == pytest.approx(losses.min())
    assert kept < min(np.log(2), losses[-1])


def test_scores_tell_calibrated_from_overconfident():
    y = np.tile([1, 1, 1, 0], 10)
    honest, bold = (score(np.tile([1 - p, p], (40, 1)), y) for p in (0.75, 0.95))
    assert honest["accuracy"] == bold["accuracy"] == 0.75
    assert (honest["calibration error"], bold["calibration error"]) == pytest.approx((0, 0.2))


def test_a_file_keeps_quotes_and_drops_only_zero_ratings(tmp_path):
    lines = ['1\t2.5\t"an open quote', "2\t0\tneither", "3\t-0.1\tNA", *["4\t1\tfine"] * 100]
    (path := tmp_path / "reviews.tsv").write_text("\n".join(lines))
    sentences, labels = corpus.read(path)
    assert (len(sentences), sentences[:2]) == (102, ['"an open quote', "NA"])
    assert list(labels[:2]) == ["positive", "negative"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rating\ttext\n1\tfine", "Row 1.*'rating'"),
        ("1,fine\n", "a tab"),
        ("1\tfine\n-1\tdull", "has 2 sentences"),
        ("1\tfine\n" * 100, "both negative and positive"),
        ("1\tfine\n" * 100 + "-1\t" + "dull " * 201, "201 words"),
    ],
    ids=["header", "commas", "few", "one label", "long"],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (path := tmp_path / "reviews.tsv").write_text(content)
    with pytest.raises(ValueError, match=message):
        corpus.read(path)
