"""The noisy sign classifier (KCL-3)."""

from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, vetted
from workbench.exact.posterior import Posterior
from workbench.exact.sign import sign_posterior
from workbench.models.defaults.whitening import PrincipalAxes, design_notes
from workbench.models.parts.inputs import Labels, Matrix, new_rows, sorted_labels
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import for_exact
from workbench.models.parts.settings import FlipRate, Switch, needs_data, setting
from workbench.models.shortcuts.sign import smoothed_steps
from workbench.results import Array

MOST_COLUMNS = 200
FIXED_INTERCEPT = (
    " It shares the weights' prior. To fix a point on the boundary, subtract it from X."
)


@vetted
@dataclass(frozen=True)
class Standardised:
    """An intercept, as the weight of a constant beside the columns (x - at) / spread.

    Those columns are then multiplied by `whitening`, if there is one, to make them uncorrelated.
    """

    at: Array
    spread: Array
    whitening: Array | None = None

    @property
    def to_weights(self) -> Array:
        """The matrix that takes weights on these columns to weights in the user's units."""
        whitening = np.eye(len(self.at)) if self.whitening is None else self.whitening
        return whitening / self.spread[:, None]

    @property
    def constant(self) -> float:
        """As long as a typical row, so that the prior allows any balance of the two classes."""
        return float(np.sqrt(len(self.at)))


@vetted
@dataclass(frozen=True)
class SignClassifier(Model):
    """A hyperplane whose labels are flipped with probability ε. X is (n, d); y has two labels.

    Model:       w uniform on the unit sphere,  p(t | x, w) = [1 + t (1 - 2ε) sgn(w'x)] / 2
    Posterior:   p(w | D) ∝ ε^k (1 - ε)^(n - k), where w misclassifies k rows
    Prediction:  t* = sgn I and Δt* = (1 - |I|) / 2, with I the posterior mean of (1 - 2ε) sgn(w'x)

    t = +1 is the larger label.

    Args:
        epsilon: ε, from 0 to 1/2, or a prior within that range. Left out, it is Uniform(0, 1/2).
        intercept: With one, the uniform prior is on `direction`, the weights of the whitened
            columns and a constant. The boundary in the user's units is w'x + intercept = 0.

    Example:
        >>> _, data = SignClassifier.example()
        >>> fit = wb.fit(SignClassifier(epsilon=0.1), data)
        >>> fit.draws["w"].shape
        (4, 1000, 2)
    """

    epsilon: FlipRate = None
    intercept: Annotated[bool | Standardised, Switch(Standardised, FIXED_INTERCEPT)] = True

    dims: ClassVar = {"w": ("feature",), "v": ("coordinate",), "direction": ("coordinate",)}
    identified: ClassVar = ("w", "intercept", "epsilon")
    mathematics: ClassVar = (
        r"v \sim \mathcal{N}(0, I), \quad w = v / \Vert v \Vert",
        r"p(t_i \mid w) = \frac{1}{2} [1 + t_i (1 - 2\epsilon) \, \mathrm{sgn}(w^\top x_i)]",
    )

    def __post_init__(self) -> None:
        self._set("epsilon", dist.Uniform(0.0, 0.5) if self.epsilon is None else self.epsilon)
        super().__post_init__()

    def __call__(self, X: Matrix, y: Labels | None = None) -> None:
        design = self._design(X, jnp)
        v = numpyro.sample("v", dist.Normal(jnp.zeros(design.shape[1]), 1.0).to_event(1))
        self._report(v / jnp.linalg.norm(v))
        epsilon = setting("epsilon", self.epsilon)
        agreement = jnp.sign(design @ v)[:, None] * jnp.array([-1.0, 1.0])
        chances = (1 + agreement) / 2 - agreement * epsilon
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Categorical(chances), obs=y)

    @property
    def direction_site(self) -> str:
        """The unit vector that is uniform under the prior."""
        return "direction" if self.intercept else "w"

    def _report(self, direction: jax.Array) -> None:
        """Inside a story: record the direction, and the boundary in the user's units."""
        if isinstance(self.intercept, Standardised):
            slopes = self.intercept.to_weights @ direction[:-1]
            level = direction[-1] * self.intercept.constant - slopes @ self.intercept.at
            length = jnp.sqrt(jnp.sum(slopes**2))
            numpyro.deterministic("w", slopes / length)
            numpyro.deterministic("intercept", level / length)
        numpyro.deterministic(self.direction_site, direction)

    def _design(self, X: Array, xp: ModuleType = np) -> Array:
        if self.intercept is True:
            raise needs_data("intercept")
        if self.intercept is False:
            return X
        standardised = (X - self.intercept.at) @ self.intercept.to_weights
        return xp.column_stack([standardised, xp.full(len(X), self.intercept.constant)])

    def encode_labels(self, labels: Array) -> tuple[Array, Array]:
        classes, positions = sorted_labels(labels, usual=(-1, 1))
        if len(classes) != 2:
            raise ValueError(
                f"y has {len(classes):,} distinct labels, and a sign classifier takes two. "
                "LogisticRegression takes more."
            )
        return classes, positions

    def check(self, X: Array) -> None:
        check_limit(X.shape[1], MOST_COLUMNS)
        self.check_columns(X.shape[1], "intercept")

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
        if self.intercept is not True:
            return {}
        axes = PrincipalAxes.of_labels(X, y)
        return {"intercept": Standardised(*axes.columns, axes.whitening())}

    def notes(self, X: Array, y: Array) -> list[str]:
        return design_notes(X, centred=True) if self.intercept else []

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Array]]:
        return smoothed_steps(self, self._design(X), y)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, classes = self.prepare(X, y)
        assert classes is not None
        units, columns = model.intercept, data["X"].shape[1]

        def design(given: Array) -> Array:  # told again, so that a fault in the story's would show
            rows = new_rows(given, columns)
            if not units:
                return rows
            rows = (rows - units.at) / units.spread
            rows = rows if units.whitening is None else rows @ units.whitening
            return np.pad(rows, ((0, 0), (0, 1)), constant_values=np.sqrt(columns))

        epsilon, site = for_exact(model.epsilon), "direction" if units else "w"
        return sign_posterior(data["X"], 2.0 * data["y"] - 1, design, epsilon, classes, site)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30, 2))
        flipped = rng.random(30) < 0.1
        return cls(), {"X": X, "y": np.where((X @ [1.0, -0.5] > 0.3) != flipped, 1, -1)}
