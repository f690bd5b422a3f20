"""Classify sentences with a recurrent, bidirectional or attention encoder (CAM-2)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.models import _layers as layers
from workbench.models._inputs import inputs
from workbench.models._settings import Setting, check_setting, needs_data, setting
from workbench.models._text import describe_setting
from workbench.results import Array, Prepared

__all__ = ["SentenceClassifier"]

type Weights = Mapping[str, Any]

PADDING = 0


@dataclass(frozen=True)
class SentenceClassifier:
    """A softmax on an encoding h of a sentence. Each row of X lists a sentence's words.

    Words are numbered 1 to `vocabulary`, and 0 is padding, wherever it stands. x_j is word j's
    row of `words`, and both x_j and h have `size` entries.

    recurrent       h_j = tanh(W x_j + U h_(j-1) + b), and h is the last state
    bidirectional   h joins the last states of a pass each way
    attention       h = Σ a_j x_j,  a = softmax_j(v' tanh(W x_j))
    Output          P(y = k) = softmax([h, 1] w)_k,  every weight ~ N(0, prior_sd²)
    """

    encoder: Literal["recurrent", "bidirectional", "attention"] = "attention"
    size: int = 2
    prior_sd: Setting = 1.0
    vocabulary: int | None = None
    classes: int | None = None

    dims: ClassVar = {"outputs": ("probe", "class"), "w": ("unit", "class")}
    identified: ClassVar = ("outputs", "prior_sd")
    any_width: ClassVar = True  # new sentences may be longer or shorter than those in training
    mathematics: ClassVar = (
        r"h_j = \tanh(W x_j + U h_{j-1} + b) \text{, or } h = \sum_j a_j x_j",
        r"a_j \propto \exp(v^\top \tanh(W x_j))",
        r"P(y = k \mid h) = \mathrm{softmax}(w^\top h + c)_k",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        layers.check_choice(self, "encoder", ("recurrent", "bidirectional", "attention"))
        layers.check_count(self, "size", 2 if self.encoder == "bidirectional" else 1)
        check_setting(self, "prior_sd", lower=0)
        for name, least in (("vocabulary", 1), ("classes", 2)):
            if getattr(self, name) is not None:
                layers.check_count(self, name, least)

    def __call__(self, X: Any, y: Any = None) -> None:
        prior = dist.Normal(0.0, setting("prior_sd", self.prior_sd))
        weights = {
            name: numpyro.sample(name, prior.expand(shape).to_event())
            for name, shape in self.shapes().items()
        }
        logits = self.logits(weights, X)
        layers.record_outputs(logits)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Categorical(logits=logits), obs=y)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each array of weights. A recurrence stacks W', U' and b'."""
        if self.vocabulary is None or self.classes is None:
            raise needs_data("vocabulary" if self.vocabulary is None else "classes")
        size = self.size
        own: dict[str, tuple[int, ...]] = {"key": (size, size), "query": (size,)}
        if self.encoder != "attention":
            back = size // 2 if self.encoder == "bidirectional" else 0
            states = {"forwards": size - back, "backwards": back}
            own = {name: (size + count + 1, count) for name, count in states.items() if count}
        return {"words": (self.vocabulary, size), **own, "w": (size + 1, self.classes)}

    def logits(self, weights: Weights, X: Any) -> Any:
        return layers.affine(self.encode(weights, X), weights["w"])

    def encode(self, weights: Weights, X: Any) -> Any:
        """Return h, as (sentences, size). A sentence with no words has h = 0."""
        x = _word_vectors(weights, X)
        if self.encoder == "attention":
            return jnp.einsum("nj,njd->nd", self.attention(weights, X), x)
        passes = [name for name in ("forwards", "backwards") if name in self.shapes()]
        states = [_last_state(weights[n], x, X != PADDING, n == "backwards") for n in passes]
        return jnp.concatenate(states, axis=1)

    def attention(self, weights: Weights, X: Any) -> Any:
        """Return a, in the shape of X. Padding gets none."""
        if self.encoder != "attention":
            raise ValueError(f"The {self.encoder} encoder has no attention weights.")
        scores = jnp.tanh(_word_vectors(weights, X) @ weights["key"]) @ weights["query"]
        lowest = jnp.finfo(scores.dtype).min  # -inf would give NaN in a sentence with no words
        return jax.nn.softmax(jnp.where(X != PADDING, scores, lowest)) * (X != PADDING)

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = _word_numbers(X, self.vocabulary)
        model = replace(self, vocabulary=self.vocabulary or max(int(X.max()), 1))
        data, classes = {"X": X}, None
        if y is not None:
            classes, data["y"] = layers.class_positions(y, len(X), self.classes)
            model = replace(model, classes=len(classes))
        layers.check_size(model.shapes().values(), len(X))
        return Prepared(model, data, classes)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.integers(1, 5, size=(16, 3)) * (np.arange(3) < rng.integers(1, 4, size=(16, 1)))
        y = (X == 1).any(axis=1) ^ (rng.random(16) < 0.1)
        return cls(prior_sd=0.7), {"X": X, "y": y.astype(int)}


def _word_vectors(weights: Weights, X: Any) -> Any:
    return jnp.asarray(weights["words"])[jnp.maximum(X - 1, 0)]


def _last_state(w: Any, x: Any, present: Any, backwards: bool) -> Any:
    def step(h: Any, word: tuple[Any, Any]) -> tuple[Any, None]:
        stepped = jnp.tanh(layers.affine(jnp.concatenate([word[0], h], axis=1), w))
        return jnp.where(word[1][:, None], stepped, h), None

    start = jnp.zeros((len(x), w.shape[1]), x.dtype)
    return jax.lax.scan(step, start, (x.swapaxes(0, 1), present.T), reverse=backwards)[0]


def _word_numbers(X: Any, vocabulary: int | None) -> Array:
    """Return X with the least padding, all on the right. It may be a list of unequal lists."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, list | np.ndarray) for row in X):
        longest = max(1, *map(len, X))
        X = [[*row, *[PADDING] * (longest - len(row))] for row in X]
    X = inputs(X)
    most = vocabulary or layers.MOST_WEIGHTS
    if (wrong := np.clip(X, 0, most).round() != X).any():
        row, place = np.argwhere(wrong)[0]
        raise ValueError(
            f"X[{row}, {place}] is {X[row, place]:g}, but words are numbered 1 to {most:,}, "
            "with 0 for padding."
        )
    words_first = np.argsort(X == PADDING, axis=1, kind="stable")
    longest = max(1, np.count_nonzero(X, axis=1).max())
    return np.take_along_axis(X, words_first[:, :longest], axis=1).astype(int)
