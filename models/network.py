"""Feed-forward neural networks of any depth (WS-1 to WS-9, TOR-4, OX-1, OX-3)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

from workbench.exact.linear import linear_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import _layers as layers
from workbench.models._defaults import Scale
from workbench.models._inputs import inputs, numbers, targets
from workbench.models._network_shortcut import MOST_UNITS, FreedOutputLayer
from workbench.models._settings import Setting, check_setting, for_exact, needs_data, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes
from workbench.models.logistic import flipped_categorical
from workbench.results import Array, NoReference, Prepared

__all__ = ["NeuralNetwork"]

GAIN = 1.5  # the default prior's sd for a tanh unit's summed input, when its inputs have sd 1
MOST_WHITENED = 500  # columns
UNUSED_SETTINGS = {
    "gaussian": ("epsilon", "classes"),
    "bernoulli": ("noise_sd", "classes"),
    "softmax": ("noise_sd",),
}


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

    def inputs(self, X: Any) -> Any:
        standard = (X - self.input_centre) / self.input_spread
        return standard if self.whitening is None else standard @ self.whitening


@dataclass(frozen=True)
class NeuralNetwork:
    """A feed-forward network. X is (n, d) and y is (n,).

    Layers:   h_0 = x,  h_l = activation([h_(l-1), 1] w_l),  a = [h_L, 1] w
    Prior:    every weight ~ N(0, prior_sd²), or ~ `prior`; biases are each matrix's last row
    Outputs:  gaussian   y ~ N(a, noise_sd²)
              bernoulli  P(y = 1) = sigmoid(a)
              softmax    P(y = k) = softmax(a)_k

    Each entry of `hidden` is a layer's width, or a matrix that freezes the layer. A fixed
    `prior_sd` may have one value for each layer, the output layer included. With `epsilon`, a
    label is flipped to another with that probability.
    """

    hidden: int | Array | tuple[int | Array, ...] = 4
    activation: Literal["tanh", "sigmoid"] = "tanh"
    output: Literal["gaussian", "bernoulli", "softmax"] = "gaussian"
    prior_sd: Setting = None
    prior: dist.Distribution | None = None
    noise_sd: Setting = None
    epsilon: Setting = None
    classes: int | None = None
    standardise: bool | Standardised = True

    dims: ClassVar = {"outputs": ("probe", "class"), "w": ("unit", "class")}
    mathematics: ClassVar = (
        r"h_0 = x, \quad h_l = g(W_l h_{l-1} + b_l), \quad a = W h_L + b",
        r"W_l, b_l, W, b \sim p(w) \text{, independently}",
        r"y_i \mid a_i \sim \mathcal{N}(a_i, \sigma^2) \text{, or } \mathrm{softmax}(a_i)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        layers.check_choice(self, "activation", ("tanh", "sigmoid"))
        layers.check_choice(self, "output", tuple(UNUSED_SETTINGS))
        given = self.hidden if isinstance(self.hidden, tuple | list) else (self.hidden,)
        object.__setattr__(self, "hidden", tuple(map(_checked_layer, given)))
        check_setting(self, "noise_sd", lower=0)
        check_setting(self, "epsilon", 0, 0.5, closed=True)
        learnt = isinstance(self.prior_sd, dist.Distribution)
        check_setting(self, "prior_sd", lower=0, ndim=0 if learnt else 1)
        if isinstance(self.prior_sd, np.ndarray) and len(self.prior_sd) != len(given) + 1:
            raise ValueError(
                f"prior_sd has {len(self.prior_sd)} values, but there are {len(given) + 1} "
                "layers of weights, counting the output layer."
            )
        if self.prior is not None:
            if self.prior_sd is not None:
                raise ValueError("Give prior_sd or prior, not both.")
            if not isinstance(self.prior, dist.Distribution):
                raise ValueError(f"prior must be a NumPyro distribution, got {self.prior!r}.")
            check_setting(self, "prior")
        if self.classes is not None:
            layers.check_count(self, "classes", 2)
        if not isinstance(self.standardise, bool | Standardised):
            raise ValueError(f"standardise must be True or False, got {self.standardise!r}.")
        for name in UNUSED_SETTINGS[self.output]:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} has no meaning for output={self.output!r}.")

    def __call__(self, X: Any, y: Any = None) -> None:
        units, shape = self.units(X.shape[1]), self._shapes(X.shape[1])[-1]
        h, prior = self.tell_hidden(X)
        a = layers.affine(h, numpyro.sample("w", prior.expand(shape).to_event()))
        if self.output == "gaussian":
            a = units.output_centre + units.output_spread * a
            likelihood = dist.Normal(a, setting("noise_sd", self.noise_sd))
        else:
            logits = a if self.output == "softmax" else jnp.stack([jnp.zeros_like(a), a], axis=-1)
            likelihood = dist.Categorical(logits=logits)
            if self.epsilon is not None:
                likelihood = flipped_categorical(logits, setting("epsilon", self.epsilon))
        layers.record_outputs(a)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", likelihood, obs=y)

    def tell_hidden(self, X: Any) -> tuple[Any, Any]:
        """The story's first part. Return the last hidden layer, and an output weight's prior."""
        units, shapes = self.units(X.shape[1]), self._shapes(X.shape[1])
        activation = jnp.tanh if self.activation == "tanh" else jax.nn.sigmoid
        priors: list[Any] = [self.prior] * len(shapes)
        if self.prior is None:
            sds = jnp.broadcast_to(setting("prior_sd", self.prior_sd), len(shapes))
            priors = [dist.Normal(0.0, sd) for sd in sds]
        h = units.inputs(X)
        for index, w in enumerate(self._hidden):
            if isinstance(w, int):
                w = numpyro.sample(f"w{index + 1}", priors[index].expand(shapes[index]).to_event())
            h = activation(layers.affine(h, w))
        return h, priors[-1]

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]] | None:
        gaussian = self.output == "gaussian" and self.prior is None
        if not gaussian or self._is_frozen() or self._shapes(X.shape[1])[-2][1] > MOST_UNITS:
            return None
        return FreedOutputLayer(self), {"X": X, "y": y}

    @property
    def identified(self) -> tuple[str, ...]:
        """Hidden units can swap and change sign, so their weights mean nothing one by one."""
        return ("w" if self._is_frozen() else "outputs", "noise_sd", "epsilon", "prior_sd")

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        if y is None:
            layers.check_size(self._shapes(X.shape[1]), len(X))
            return Prepared(self, {"X": X})
        model, classes, output = self, None, defaults.LOGIT
        if self.output == "gaussian":
            y = targets(y, len(X))
            output = Scale.of(y)
            if self.noise_sd is None:
                model = replace(model, noise_sd=defaults.default_noise_sd(output))
        else:
            wanted = 2 if self.output == "bernoulli" else self.classes
            classes, y = layers.class_positions(y, len(X), wanted)
            if self.output == "softmax":
                model = replace(model, classes=len(classes))
        if self.standardise is True:
            centre, spread = map(float, output)
            units = Standardised(*Scale.of(X), centre, spread, self._whitening(X, y))
            model = replace(model, standardise=units)
        shapes = model._shapes(X.shape[1])
        layers.check_size(shapes, len(X))
        if self.prior_sd is None and self.prior is None:
            model = replace(model, prior_sd=self._default_prior_sd(shapes))
        return Prepared(model, {"X": X, "y": y}, classes)

    def exact(self, X: Any, y: Any) -> Posterior:
        """With every hidden layer frozen, this is linear regression on the last one's outputs."""
        if not (self._is_frozen() and self.output == "gaussian" and self.prior is None):
            raise NoReference(
                "A network has a closed form only with frozen hidden layers, a Gaussian output "
                "and a Gaussian prior."
            )
        model, data, _ = self.prepare(X, y)
        columns = data["X"].shape[1]
        units = model.units(columns)
        activation = np.tanh if self.activation == "tanh" else expit

        def features(rows: Array) -> Array:
            h = units.inputs(inputs(rows, columns))
            for w in model.hidden:
                h = activation(np.column_stack([h, np.ones(len(h))]) @ w)
            return np.asarray(units.output_spread * np.column_stack([h, np.ones(len(h))]))

        by_layer = isinstance(model.prior_sd, np.ndarray)
        return linear_posterior(
            data["X"],
            data["y"],
            features,
            prior_factor=np.eye(model._shapes(columns)[-1][0]),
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

    @property
    def _hidden(self) -> tuple[Any, ...]:
        assert isinstance(self.hidden, tuple)
        return self.hidden

    def _is_frozen(self) -> bool:
        return not any(isinstance(layer, int) for layer in self._hidden)

    def units(self, columns: int) -> Standardised:
        if self.standardise is True:
            raise needs_data("standardise")
        return self.standardise or Standardised(np.zeros(columns), np.ones(columns))

    def _shapes(self, columns: int) -> list[tuple[int, ...]]:
        """The shape of each layer's weights, the output layer's last."""
        if isinstance(self.standardise, Standardised):
            inputs(np.zeros((1, columns)), len(self.standardise.input_centre))
        shapes: list[tuple[int, ...]] = []
        for number, layer in enumerate(self._hidden, 1):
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

    def _whitening(self, X: Array, y: Array) -> Array | None:
        """A given prior, like a frozen first layer, refers to the standardised columns."""
        given = self.prior_sd is not None or self.prior is not None
        frozen = not self._hidden or not isinstance(self._hidden[0], int)
        if given or frozen or not 1 < X.shape[1] <= MOST_WHITENED:
            return None
        measure = PrincipalAxes.of if self.output == "gaussian" else PrincipalAxes.of_labels
        return measure(X, y).whitening()

    def _default_prior_sd(self, shapes: list[tuple[int, ...]]) -> Array:
        """Keep each unit's summed input the same size, however many inputs it has."""
        gains = np.full(len(shapes), GAIN)
        if self.output != "gaussian":
            gains[-1] *= defaults.WEAK
        if self.activation == "sigmoid":  # half as steep as tanh, and with half its range
            gains[:-1] *= 2
            gains[1:] *= 2
        return np.asarray(gains / np.sqrt([shape[0] for shape in shapes]))


def _checked_layer(layer: Any) -> int | Array:
    if isinstance(layer, int | np.integer) and not isinstance(layer, bool) and layer > 0:
        return int(layer)
    if np.ndim(layer) != 2 or not np.size(layer):
        raise ValueError(
            f"A hidden layer must be a positive whole number or a matrix of weights, got {layer!r}."
        )
    return numbers("hidden", layer).copy()
