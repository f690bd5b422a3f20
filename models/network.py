"""Feed-forward neural networks of any depth (WS-1 to WS-9, TOR-4, OX-1, OX-3)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike
from scipy.special import expit

from workbench.contract import Story, vetted
from workbench.exact.linear_posterior import linear_posterior
from workbench.exact.posterior import Posterior
from workbench.models.defaults.scales import WEAK, Scale, default_noise_sd
from workbench.models.defaults.whitening import PrincipalAxes
from workbench.models.parts import layers
from workbench.models.parts.inputs import (
    Labels,
    Matrix,
    encode_labels,
    new_rows,
    numbers,
    read_numbers,
)
from workbench.models.parts.labels import noisy_labels
from workbench.models.parts.model import Model
from workbench.models.parts.references import for_exact
from workbench.models.parts.settings import (
    ClassCount,
    FlipRate,
    InRange,
    OneOf,
    Positive,
    PositiveEach,
    Switch,
    is_learnt,
    needs_data,
    setting,
)
from workbench.models.shortcuts.features import MOST_UNITS, WhitenedOutputLayer
from workbench.results import Array, NoReference, Tensor

GAIN = 1.5  # the default prior's sd for a tanh unit's summed input, when its inputs have sd 1
MOST_WHITENED = 500  # columns
UNUSED_SETTINGS = {
    "gaussian": ("epsilon", "classes"),
    "bernoulli": ("noise_sd", "classes"),
    "softmax": ("noise_sd",),
}


@vetted
@dataclass(frozen=True)
class Standardised:
    """The network takes (x - input_centre) / input_spread, and gives y in the like units.

    The inputs are then multiplied by `whitening`, if there is one.
    """

    input_centre: Array
    input_spread: Array
    output_centre: float = 0.0
    output_spread: float = 1.0
    whitening: Array | None = None


def _read_layers(name: str, value: Any) -> tuple[int | Array, ...]:
    def read(layer: Any) -> int | Array:
        if isinstance(layer, int | np.integer) and not isinstance(layer, bool) and layer > 0:
            return int(layer)
        if np.ndim(layer) != 2 or not np.size(layer):
            raise ValueError(
                "A hidden layer must be a positive whole number or a matrix of weights, "
                f"got {layer!r}."
            )
        return numbers(name, layer).copy()

    return tuple(map(read, value if isinstance(value, tuple | list) else (value,)))


@vetted
@dataclass(frozen=True)
class NeuralNetwork(Model):
    """A feed-forward network. X is (n, d) and y is (n,).

    Layers:   h_0 = x,  h_l = activation([h_(l-1), 1] w_l),  a = [h_L, 1] w
    Prior:    every weight ~ N(0, prior_sd²), or ~ `prior`; biases are each matrix's last row
    Outputs:  gaussian   y ~ N(a, noise_sd²)
              bernoulli  P(y = 1) = sigmoid(a)
              softmax    P(y = k) = softmax(a)_k

    Args:
        hidden: For each hidden layer, its width, or a matrix that freezes it.
        activation, output: As above.
        prior_sd: If fixed, it may have a value for each layer, the output layer included.
        prior: Or else any prior for a single weight.
        noise_sd: Of a Gaussian output. Left out, it is learnt.
        epsilon: The chance that a label was flipped to another.
        classes: The number of softmax outputs. It is counted if left out.
        standardise: Whether the network sees its inputs, and a Gaussian y, in standard units.

    Example:
        >>> _, data = NeuralNetwork.example()
        >>> fit = wb.fit(NeuralNetwork(hidden=2, prior_sd=0.7, noise_sd=0.6), data)
        >>> fit.draws["w1"].shape
        (4, 1000, 2, 2)
    """

    hidden: Annotated[Any, _read_layers] = 4
    activation: Annotated[str, OneOf(("tanh", "sigmoid"))] = "tanh"
    output: Annotated[str, OneOf(tuple(UNUSED_SETTINGS))] = "gaussian"
    prior_sd: PositiveEach = None
    prior: Annotated[dist.Distribution | None, InRange()] = None
    noise_sd: Positive = None
    epsilon: FlipRate = None
    classes: ClassCount | None = None
    standardise: Annotated[bool | Standardised, Switch(Standardised)] = True

    dims: ClassVar = {"outputs": ("probe", "class"), "w": ("unit", "class")}
    mathematics: ClassVar = (
        r"h_0 = x, \quad h_l = g(W_l h_{l-1} + b_l), \quad a = W h_L + b",
        r"W_l, b_l, W, b \sim p(w) \text{, independently}",
        r"y_i \mid a_i \sim \mathcal{N}(a_i, \sigma^2) \text{, or } \mathrm{softmax}(a_i)",
    )
    exclusive: ClassVar = ("prior_sd", "prior")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.prior_sd, np.ndarray) and len(self.prior_sd) != len(self.hidden) + 1:
            raise ValueError(
                f"prior_sd has {len(self.prior_sd)} values, but there are {len(self.hidden) + 1} "
                "layers of weights, counting the output layer."
            )
        if self.prior is not None and not is_learnt(self.prior):
            raise ValueError(f"prior must be a NumPyro distribution, got {self.prior!r}.")
        for name in UNUSED_SETTINGS[self.output]:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} has no meaning for output={self.output!r}.")

    def __call__(self, X: Matrix, y: Labels | None = None) -> None:
        units, shapes = self.units(X.shape[1]), self.shapes(X.shape[1])
        sds = jnp.broadcast_to(
            1.0 if self.prior else setting("prior_sd", self.prior_sd), len(shapes)
        )
        weights = {
            name: numpyro.sample(
                name, (self.prior or dist.Normal(0.0, sd)).expand(shape).to_event()
            )
            for name, shape, sd in zip(self._sites(), shapes, sds, strict=True)
            if name
        }
        a = layers.affine(self.last_hidden_layer(X, weights), weights["w"])
        if self.output == "gaussian":
            a = units.output_centre + units.output_spread * a
            likelihood = dist.Normal(a, setting("noise_sd", self.noise_sd))
        else:
            likelihood = noisy_labels(
                a, None if self.epsilon is None else setting("epsilon", self.epsilon)
            )
        layers.record_outputs(a)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", likelihood, obs=y)

    def last_hidden_layer(self, X: Array, weights: Mapping[str, Tensor]) -> jax.Array:
        units = self.units(X.shape[1])
        h: Tensor = (X - units.input_centre) / units.input_spread
        h = h if units.whitening is None else h @ units.whitening
        for name, layer in zip(self._sites(), self.hidden, strict=False):
            summed = layers.affine(h, weights[name] if name else layer)
            h = jnp.tanh(summed) if self.activation == "tanh" else jax.nn.sigmoid(summed)
        return h

    def _sites(self) -> list[str]:
        """Each layer's site, the output layer's last. A frozen layer has none."""
        numbered = enumerate(self.hidden, 1)
        return [*(f"w{n}" if isinstance(layer, int) else "" for n, layer in numbered), "w"]

    def units(self, columns: int) -> Standardised:
        if self.standardise is True:
            raise needs_data("standardise")
        return self.standardise or Standardised(np.zeros(columns), np.ones(columns))

    def shapes(self, columns: int) -> list[tuple[int, ...]]:
        """The shape of each layer's weights, the output layer's last."""
        if isinstance(self.standardise, Standardised):
            new_rows(np.zeros((1, columns)), len(self.standardise.input_centre))
        shapes: list[tuple[int, ...]] = []
        for number, layer in enumerate(self.hidden, 1):
            shapes.append((columns + 1, layer) if isinstance(layer, int) else layer.shape)
            if shapes[-1][0] != columns + 1:
                raise ValueError(
                    f"Frozen layer {number} has {len(layer)} rows, but it needs {columns + 1}: "
                    "one for each of its inputs, then the biases."
                )
            columns = shapes[-1][1]
        if self.output != "softmax":
            return [*shapes, (columns + 1,)]
        if self.classes is None:
            raise needs_data("classes")
        return [*shapes, (columns + 1, self.classes)]

    @property
    def identified(self) -> tuple[str, ...]:
        """Hidden units can swap and change sign, so their weights mean nothing one by one."""
        return ("w" if self._is_frozen() else "outputs", "noise_sd", "epsilon", "prior_sd")

    @property
    def many_modes(self) -> bool:
        return not self._is_frozen()

    def encode_labels(self, labels: Array) -> tuple[Array | None, Array]:
        if self.output == "gaussian":
            return None, read_numbers("y", labels)
        return encode_labels(labels, 2 if self.output == "bernoulli" else self.classes)

    def check(self, X: Array, classes: Array | None = None) -> None:
        layers.check_size(self._counting(classes).shapes(X.shape[1]), len(X))

    def defaults(self, X: Array, y: Array, classes: Array | None = None) -> dict[str, object]:
        model, output = self._counting(classes), Scale(np.zeros(()), np.ones(()))
        found: dict[str, object] = {"classes": model.classes}
        if self.output == "gaussian":
            found["noise_sd"] = default_noise_sd(output := Scale.of(y))
        if self.standardise is True:
            centre, spread = map(float, output)
            found["standardise"] = Standardised(*Scale.of(X), centre, spread, self._whitening(X, y))
        if self.prior is None:
            found["prior_sd"] = self._default_prior_sd(model.shapes(X.shape[1]))
        return found

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]] | None:
        gaussian = self.output == "gaussian" and self.prior is None
        if not gaussian or self._is_frozen() or self.shapes(X.shape[1])[-2][1] > MOST_UNITS:
            return None
        return WhitenedOutputLayer(self), {"X": X, "y": y}

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        """With every hidden layer frozen, this is linear regression on the last one's outputs."""
        if not (self._is_frozen() and self.output == "gaussian" and self.prior is None):
            raise NoReference(
                "A network has a closed form only with frozen hidden layers, a Gaussian output "
                "and a Gaussian prior."
            )
        model, data, _ = self.prepare(X, y)
        columns = data["X"].shape[1]
        units = model.standardise or Standardised(np.zeros(columns), np.ones(columns))
        activation = np.tanh if self.activation == "tanh" else expit

        def features(rows: Array) -> Array:
            h = (new_rows(rows, columns) - units.input_centre) / units.input_spread
            h = h if units.whitening is None else h @ units.whitening
            for w in model.hidden:
                h = activation(np.column_stack([h, np.ones(len(h))]) @ w)
            return np.asarray(units.output_spread * np.column_stack([h, np.ones(len(h))]))

        by_layer = isinstance(model.prior_sd, np.ndarray)
        return linear_posterior(
            data["X"],
            data["y"],
            features,
            prior_factor=np.eye(features(data["X"][:1]).shape[1]),
            prior_sd=model.prior_sd[-1] if by_layer else for_exact(model.prior_sd),
            noise_sd=for_exact(model.noise_sd),
            intercept=units.output_centre,
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.uniform(-2, 2, size=(16, 1))
        y = np.tanh(2 * X[:, 0]) + 0.6 * rng.normal(size=16)
        return cls(hidden=2, prior_sd=0.7, noise_sd=0.6), {"X": X, "y": y}

    def _is_frozen(self) -> bool:
        return not any(isinstance(layer, int) for layer in self.hidden)

    def _counting(self, classes: Array | None) -> Self:
        if self.output != "softmax" or classes is None:
            return self
        return replace(self, classes=len(classes))

    def _whitening(self, X: Array, y: Array) -> Array | None:
        """A given prior, like a frozen first layer, refers to the standardised columns."""
        given = self.prior_sd is not None or self.prior is not None
        frozen = not self.hidden or not isinstance(self.hidden[0], int)
        if given or frozen or not 1 < X.shape[1] <= MOST_WHITENED:
            return None
        measure = PrincipalAxes.of if self.output == "gaussian" else PrincipalAxes.of_labels
        return measure(X, y).whitening()

    def _default_prior_sd(self, shapes: list[tuple[int, ...]]) -> Array:
        """Keep each unit's summed input the same size, however many inputs it has."""
        gains = np.full(len(shapes), GAIN)
        if self.output != "gaussian":
            gains[-1] *= WEAK
        if self.activation == "sigmoid":  # half as steep as tanh, and with half its range
            gains[:-1] *= 2
            gains[1:] *= 2
        return np.asarray(gains / np.sqrt([shape[0] for shape in shapes]))
