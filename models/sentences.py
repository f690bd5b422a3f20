"""Classify sentences with a recurrent, bidirectional or attention encoder (CAM-2)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.models.parts import layers
from workbench.models.parts.inputs import Labels, read_matrix, require
from workbench.models.parts.model import Model
from workbench.models.parts.settings import (
    AtLeast,
    ClassCount,
    Count,
    OneOf,
    Positive,
    needs_data,
    setting,
)
from workbench.results import Array, Tensor

type Weights = Mapping[str, Tensor]

PADDING = 0


def _read_words(name: str, X: Any) -> Array:
    """Return X with the least padding, all on the right. It may be a list of unequal lists."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, list | np.ndarray) for row in X):
        longest = max(1, *map(len, X))
        X = [[*row, *[PADDING] * (longest - len(row))] for row in X]
    X = read_matrix(name, X)
    _check_words(X, layers.MOST_WEIGHTS)
    words_first = np.argsort(X == PADDING, axis=1, kind="stable")
    longest = max(1, np.count_nonzero(X, axis=1).max())
    return np.take_along_axis(X, words_first[:, :longest], axis=1).astype(int)


def _check_words(X: Array, most: int) -> None:
    wanted = f"words that are numbered 1 to {most:,}, with 0 for padding"
    require("X", X, np.clip(X, 0, most).round() == X, wanted)


@vetted
@dataclass(frozen=True)
class SentenceClassifier(Model):
    """A softmax on an encoding h of a sentence. Each row of X lists a sentence's words.

    Words are numbered 1 to `vocabulary`, and 0 is padding, wherever it stands. x_j is word j's
    row of `words`, and both x_j and h have `size` entries.

    recurrent       h_j = tanh(W x_j + U h_(j-1) + b), and h is the last state
    bidirectional   h joins the last states of a pass each way
    attention       h = Σ a_j x_j,  a = softmax_j(v' tanh(W x_j))
    Output          P(y = k) = softmax([h, 1] w)_k,  every weight ~ N(0, prior_sd²)

    Args:
        encoder, size, prior_sd: As above.
        vocabulary, classes: Their numbers. They are counted if left out.

    Example:
        >>> _, data = SentenceClassifier.example()
        >>> fit = wb.fit(SentenceClassifier("attention", prior_sd=0.7), data)
        >>> fit.draws["words"].shape
        (4, 1000, 4, 2)
    """

    encoder: Annotated[str, OneOf(("recurrent", "bidirectional", "attention"))] = "attention"
    size: Count = 2
    prior_sd: Positive = 1.0
    vocabulary: Count | None = None
    classes: ClassCount | None = None

    dims: ClassVar = {"outputs": ("probe", "class"), "w": ("unit", "class")}
    identified: ClassVar = ("outputs", "prior_sd")
    many_modes: ClassVar = True
    any_width: ClassVar = True  # new sentences may be longer or shorter than those in training
    mathematics: ClassVar = (
        r"h_j = \tanh(W x_j + U h_{j-1} + b) \text{, or } h = \sum_j a_j x_j",
        r"a_j \propto \exp(v^\top \tanh(W x_j))",
        r"P(y = k \mid h) = \mathrm{softmax}(w^\top h + c)_k",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        AtLeast(2 if self.encoder == "bidirectional" else 1)("size", self.size)

    def __call__(self, X: Annotated[Array, _read_words], y: Labels | None = None) -> None:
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

    def logits(self, weights: Weights, X: Tensor) -> jax.Array:
        return layers.affine(self.encode(weights, X), weights["w"])

    def encode(self, weights: Weights, X: Tensor) -> jax.Array:
        """Return h, as (sentences, size). A sentence with no words has h = 0."""
        x = _word_vectors(weights, X)
        if self.encoder == "attention":
            return jnp.einsum("nj,njd->nd", self.attention(weights, X), x)
        passes = [name for name in ("forwards", "backwards") if name in self.shapes()]
        states = [_last_state(weights[n], x, X != PADDING, n == "backwards") for n in passes]
        return jnp.concatenate(states, axis=1)

    def attention(self, weights: Weights, X: Tensor) -> jax.Array:
        """Return a, in the shape of X. Padding gets none."""
        if self.encoder != "attention":
            raise ValueError(f"The {self.encoder} encoder has no attention weights.")
        scores = jnp.tanh(_word_vectors(weights, X) @ weights["key"]) @ weights["query"]
        lowest = jnp.finfo(scores.dtype).min  # -inf would give NaN in a sentence with no words
        return jax.nn.softmax(jnp.where(X != PADDING, scores, lowest)) * (X != PADDING)

    def defaults(self, X: Array, classes: Array | None = None) -> dict[str, object]:
        count = self.classes if classes is None else len(classes)
        model = replace(self, vocabulary=self.vocabulary or max(int(X.max()), 1), classes=count)
        _check_words(X, model.vocabulary or 0)
        layers.check_size(model.shapes().values(), len(X))
        return vars(model)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.integers(1, 5, size=(16, 3)) * (np.arange(3) < rng.integers(1, 4, size=(16, 1)))
        y = (X == 1).any(axis=1) ^ (rng.random(16) < 0.1)
        return cls(prior_sd=0.7), {"X": X, "y": y.astype(int)}


def _word_vectors(weights: Weights, X: Tensor) -> Tensor:
    return jnp.asarray(weights["words"])[jnp.maximum(X - 1, 0)]


def _last_state(w: Tensor, x: Tensor, present: Tensor, backwards: bool) -> Tensor:
    def step(h: Tensor, word: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        stepped = jnp.tanh(layers.affine(jnp.concatenate([word[0], h], axis=1), w))
        return jnp.where(word[1][:, None], stepped, h), None

    start = jnp.zeros((len(x), w.shape[1]), x.dtype)
    return jax.lax.scan(step, start, (x.swapaxes(0, 1), present.T), reverse=backwards)[0]
