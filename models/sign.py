"""The noisy sign classifier (KCL-3)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.posterior import Posterior
from workbench.exact.sign import sign_posterior
from workbench.models._inputs import inputs, labels
from workbench.models._settings import Setting, check_setting, for_exact, needs_data, setting
from workbench.models._sign_sampling import sampled_form
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, design_notes
from workbench.results import Array, Prepared

__all__ = ["SignClassifier"]

MOST_COLUMNS = 200


@dataclass(frozen=True)
class Standardised:
    """An intercept, as the weight of a constant beside the columns (x - at) / spread.

    Those columns are then multiplied by `whitening`, if there is one, to make them uncorrelated.
    """

    at: Array
    spread: Array
    whitening: Array | None = None

    @classmethod
    def of(cls, X: Array, y: Array) -> Self:
        axes = PrincipalAxes.of_labels(X, y)
        return cls(*axes.columns, axes.whitening())

    @property
    def to_weights(self) -> Any:
        """The matrix that takes weights on these columns to weights in the user's units."""
        whitening = np.eye(len(self.at)) if self.whitening is None else self.whitening
        return whitening / self.spread[:, None]

    @property
    def constant(self) -> float:
        """As long as a typical row, so that the prior allows any balance of the two classes."""
        return float(np.sqrt(len(self.at)))


@dataclass(frozen=True)
class SignClassifier:
    """A hyperplane whose labels are flipped with probability ε. X is (n, d); y has two labels.

    Model:       w uniform on the unit sphere,  p(t | x, w) = [1 + t (1 - 2ε) sgn(w'x)] / 2
    Posterior:   p(w | D) ∝ ε^k (1 - ε)^(n - k), where w misclassifies k rows
    Prediction:  t* = sgn I and Δt* = (1 - |I|) / 2, with I the posterior mean of (1 - 2ε) sgn(w'x)

    t = +1 is the larger label. Left out, ε is learnt under Uniform(0, 1/2). With an intercept, the
    uniform prior is on `direction`, the weights of the whitened columns and a constant, and
    the boundary in the user's units is w'x + intercept = 0.
    """

    epsilon: Setting = None
    intercept: bool | Standardised = True

    dims: ClassVar = {"w": ("feature",), "v": ("coordinate",), "direction": ("coordinate",)}
    identified: ClassVar = ("w", "intercept", "epsilon")
    mathematics: ClassVar = (
        r"v \sim \mathcal{N}(0, I), \quad w = v / \Vert v \Vert",
        r"p(t_i \mid w) = \frac{1}{2} [1 + t_i (1 - 2\epsilon) \, \mathrm{sgn}(w^\top x_i)]",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        if self.epsilon is None:
            object.__setattr__(self, "epsilon", dist.Uniform(0.0, 0.5))
        check_setting(self, "epsilon", 0, 0.5, closed=True)
        if isinstance(self.intercept, bool | np.bool_):
            object.__setattr__(self, "intercept", bool(self.intercept))
        elif not isinstance(self.intercept, Standardised):
            raise ValueError(
                f"intercept must be True or False, got {self.intercept!r}: it shares the weights' "
                "prior on the sphere. To fix a point on the boundary, subtract it from X."
            )

    def __call__(self, X: Any, y: Any = None) -> None:
        design = self._design(X, jnp)
        v = numpyro.sample("v", dist.Normal(jnp.zeros(design.shape[1]), 1.0).to_event(1))
        self.report(v / jnp.linalg.norm(v))
        epsilon = setting("epsilon", self.epsilon)
        agreement = jnp.sign(design @ v)[:, None] * jnp.array([-1.0, 1.0])
        chances = (1 + agreement) / 2 - agreement * epsilon
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Categorical(chances), obs=y)

    @property
    def direction_site(self) -> str:
        """The unit vector that is uniform under the prior."""
        return "direction" if self.intercept else "w"

    def report(self, direction: Any) -> None:
        """Inside a story: record the direction, and the boundary in the user's units."""
        if isinstance(self.intercept, Standardised):
            slopes = self.intercept.to_weights @ direction[:-1]
            level = direction[-1] * self.intercept.constant - slopes @ self.intercept.at
            length = jnp.sqrt(jnp.sum(slopes**2))
            numpyro.deterministic("w", slopes / length)
            numpyro.deterministic("intercept", level / length)
        numpyro.deterministic(self.direction_site, direction)

    def _design(self, X: Any, xp: Any = np) -> Any:
        if self.intercept is True:
            raise needs_data("intercept")
        if self.intercept is False:
            return X
        standardised = (X - self.intercept.at) @ self.intercept.to_weights
        return xp.column_stack([standardised, xp.full(len(X), self.intercept.constant)])

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X, len(self.intercept.at) if isinstance(self.intercept, Standardised) else None)
        if X.shape[1] > MOST_COLUMNS:
            raise ValueError(f"X has {X.shape[1]:,} columns; the limit is {MOST_COLUMNS}.")
        if y is None:
            return Prepared(self, {"X": X})
        classes, y = labels(y, len(X), usual=(-1, 1))
        if len(classes) != 2:
            raise ValueError(
                f"y has {len(classes):,} distinct labels, and a sign classifier takes two. "
                "LogisticRegression takes more."
            )
        resolve = self.intercept is True
        model = replace(self, intercept=Standardised.of(X, y)) if resolve else self
        return Prepared(model, {"X": X, "y": y}, classes)

    def notes(self, X: Array, y: Array) -> list[str]:
        return design_notes(X, centred=True) if self.intercept else []

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Array]]:
        return sampled_form(self, self._design(X), y)

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, classes = self.prepare(X, y)
        assert classes is not None
        return sign_posterior(
            data["X"],
            2.0 * data["y"] - 1,
            lambda rows: model._design(inputs(rows, data["X"].shape[1])),
            for_exact(model.epsilon),
            classes,
            model.direction_site,
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30, 2))
        flipped = rng.random(30) < 0.1
        return cls(), {"X": X, "y": np.where((X @ [1.0, -0.5] > 0.3) != flipped, 1, -1)}
