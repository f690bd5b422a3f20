r"""Reading a sentence's mood: recurrence against attention.

Three encoders turn a sentence into one vector for a softmax. Recurrence can use the order of the
words, and attention alone cannot, which decides the contest on sentences with a "but".

## The question

A review is a sequence of word vectors, of any length. How can a network reduce it to one vector and
classify that? Compare a recurrent encoder, a bidirectional one and attention.

| Symbol | Meaning |
|---|---|
| $x_j$ | The learnt vector of word $j$, in a sentence of $L$ words |
| $h$ | The sentence's encoding |
| $W, U, b, v$ | The encoder's weights |
| $V, c$ | The last layer's weights and biases |
| $y, p$ | The sentence's class, and the chance that the network gives to each |

By default the sentences are generated, like "the plot is dull but the cast is fine". The last
clause sets the label. A tenth of the labels are then drawn again at random from the three moods, so
no method can be right much more than 93% of the time. With `--data FILE`, each line of your file
ends in a rating and a sentence, separated by tabs, and the rating's sign is the label.
"""

# %% Imports
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import workbench as wb
from workbench.analyses import begin, corpus, scores, splits
from workbench.estimators.encoders import train_encoder
from workbench.models import LogisticRegression, SentenceClassifier
from workbench.plots import DATA, SAMPLED, panels, text
from workbench.results import Array

TOPIC = "Neural networks"
QUESTIONS = ["CAM-2"]
TAKES_DATA = True
study = begin()

# %%
rng = np.random.default_rng(study.seed)
sentences, labels = corpus.read(study.file) if study.file else corpus.generate(rng, 2500)
classes, y = np.unique(labels, return_inverse=True)
test, validation, train = np.split(rng.permutation(len(y)), [len(y) // 5, len(y) * 3 // 10])
vocabulary = corpus.vocabulary_of([sentences[row] for row in train])
X = corpus.numbered(sentences, vocabulary)
study.say(f"{len(train):,} training, {len(validation):,} validation and {len(test):,} test rows.")

r"""
## The story

A recurrent encoder updates a state word by word, from $h_0 = 0$, and keeps the last. Here it is at
a size that NUTS can sample whole, with two numbers to a vector and standard Gaussian priors. Words
are numbered from 1.

$$
h_j = \tanh(W x_j + U h_{j-1} + b) \qquad
p = \mathrm{softmax}(V h_L + c) \qquad
y \sim \mathrm{Categorical}(p)
$$
"""


def story(X: Array, y: Array | None = None) -> None:
    def weights(name: str, *shape: int) -> Array:
        return numpyro.sample(name, dist.Normal().expand(shape).to_event(2))

    words = weights("words", len(known), 2)  # `known` lists the vocabulary
    step, last = weights("forwards", 5, 2), weights("w", 3, 3)  # W, U and b; then V and c
    h = jnp.zeros((len(X), 2))
    for column in X.T:
        h = jnp.tanh(words[column - 1] @ step[:2] + h @ step[2:4] + step[4])
    numpyro.sample("y", dist.Categorical(logits=h @ last[:2] + last[2]), obs=y)


r"""
## The derivation

The loss is minus the log likelihood, which is the cross-entropy. A bidirectional encoder reads the
sentence each way and joins the two last states, so that neither end is far from $h$. Attention has
no state: each word's own vector sets its weight $a_j$ in an average. That runs in parallel and
forgets nothing, but a shuffled sentence gives the same $h$.

$$
E = -\ln p_y \qquad
a_j \propto \exp(v^\top \tanh(W x_j)) \qquad
h = \sum_j a_j x_j
$$

The encoders are checked by
`tests/test_sentences.py::test_an_encoder_follows_the_sheet_however_it_is_padded`.

## The draws

An encoder of useful size is too large to sample, so each is trained to a point. NUTS then samples
only the last layer, on validation sentences that no gradient step saw. That posterior leaves out
the doubt in the encoder. The baseline is logistic regression on counts of words.
"""

# Real text has many rare words to overfit. In generated text, a dropped word loses the label.
size, rate, dropout = (16, 0.003, 0.5) if study.file else (8, 0.01, 0.0)
predicted, fits = {"bag of words": scores.bag_of_words(sentences, y, train, validation, test)}, {}
for encoder in ("recurrent", "bidirectional", "attention"):
    model = SentenceClassifier(encoder, size, vocabulary=len(vocabulary), classes=len(classes))
    parts = (X[train], y[train]), (X[validation], y[validation])
    trained, _ = train_encoder(
        model.logits, model.shapes(), *parts, rng, rate=rate, word_dropout=dropout
    )
    with jax.enable_x64(True):
        h = np.asarray(jax.jit(model.encode)(trained, X))
    # Encodings are close to collinear, so they keep one scale for the prior to shrink alike.
    h = (h - h[train].mean(axis=0)) / np.sqrt(h[train].var(axis=0).sum())
    last_layer = LogisticRegression(prior_sd=1.0, classes=len(classes))
    unseen = {"X": h[validation], "y": y[validation]}
    fits[encoder] = wb.fit(last_layer, unseen, seed=study.seed, draws=2000)
    predicted[encoder] = fits[encoder].predict({"X": h[test]}).probabilities

# %% Code for the table and the figures
table = pd.DataFrame({name: scores.score(each, y[test]) for name, each in predicted.items()}).T
right = pd.DataFrame({name: each.argmax(axis=1) == y[test] for name, each in predicted.items()})
gains = right.astype(float).sub(right["bag of words"], axis=0)
table["gain"] = [f"{gain.mean():+.3f}±{gain.sem():.3f}" for _, gain in gains.items()]
note = (
    "The calibration error is the mean gap between confidence and accuracy. The gain is in "
    "accuracy, over the bag of words, with its standard error."
)
study.table("On the test sentences", table.round(3), note)

figure, (axis,) = panels(size=(5.2, 4.0))
axis.axline((1, 1), slope=1, color=DATA, linewidth=0.8)
for name, each in predicted.items():
    axis.plot(*scores.reliability(each, y[test]).to_numpy().T, "o-", markersize=4, label=name)
axis.set(xlabel="chance given to the predicted class", ylabel="share that were right")
study.figure("calibration", figure, "Calibrated chances lie on the diagonal.")

shown = ([row for row in test if 0 < len(corpus.words(sentences[row])) <= 14] or list(test))[:4]
with jax.enable_x64(True):
    attention = np.asarray(model.attention(trained, X[shown]))
figure, axes = panels(len(shown), columns=2, size=(4.6, 2.1), sharey=True)
for axis, row, shares in zip(axes, shown, attention, strict=True):
    words = [text(word[:16]) for word in corpus.words(sentences[row])]
    axis.bar(range(len(words)), shares[: len(words)], color=SAMPLED)
    axis.set_xticks(range(len(words)), words, rotation=45, ha="right", rotation_mode="anchor")
    axis.set(ylabel="attention", title=f"Labelled {labels[row]}")
study.figure("attention", figure, "Attention on test sentences. An unknown word would get none.")

r"""
Last, NUTS samples the whole of the story above. It reads the last three words of 60 generated
sentences.
"""

made, moods = corpus.generate(rng, 260)
endings = [" ".join(corpus.words(sentence)[-3:]) for sentence in made]
known = corpus.vocabulary_of(endings[:60])
short = corpus.numbered(endings, known)
tiny = SentenceClassifier("recurrent", size=2)
whole = wb.fit(tiny, {"X": short[:60], "y": moods[:60]}, seed=study.seed)
accuracy = np.mean(whole.predict({"X": short[60:]}).predicted == moods[60:])
study.say(f"It labels {accuracy:.0%} of 200 new sentences rightly.")

r"""
## Is the computation right?
"""

# %% Code for the checks
for encoder, fit in fits.items():
    study.check(f"Last layer, {encoder}", fit, expect=splits.expected(study))
study.check("Tiny network, whole", whole, expect="no-reference")
study.same_story(story, whole)
if not study.file:
    ordered, blind = table["accuracy"].iloc[[1, 2]], table["accuracy"].iloc[[0, 3]]
    finding = "Recurrence reads word order, and beats both attention and the bag of words."
    study.claim(finding, ordered.min() > blind.max())

r"""
## Try next

1. Shuffle each sentence's words, with `X = rng.permuted(X, axis=1)` once they are numbered. Which
   encoders lose their lead?
2. Generate 400 sentences in place of 2,500. Which encoder needs the most data?
"""
