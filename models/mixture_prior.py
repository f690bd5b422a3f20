"""Regression with a mixture-of-Gaussians prior on each weight: soft weight sharing (WS-9)."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike
from scipy.special import softmax

from workbench.contract import Story, vetted
from workbench.exact.mixture_prior import mixture_prior_posterior
from workbench.exact.posterior import Posterior
from workbench.models.defaults.scales import WEAK, log_normal, noise_and_intercept, output_scale
from workbench.models.defaults.whitening import PrincipalAxes, regression_notes
from workbench.models.parts import mixing
from workbench.models.parts.inputs import Matrix, Numbers, new_rows
from workbench.models.parts.linear import Intercept, is_free, linear_output
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import for_exact, intercept_for_exact
from workbench.models.parts.settings import (
    FixedPositiveEach,
    Positive,
    Setting,
    base_of,
    setting,
    shape_of,
)
from workbench.models.shortcuts.mixture_prior import ReducedMixturePrior
from workbench.results import Array, NoReference, Symmetry, Tensor, Values

MOST_WEIGHTS = 400
CONCENTRATION = 4.0  # of the default Dirichlet: enough to keep a component from emptying
POOLED = 0.5  # a standard error of this many component sds lets the mixture move a weight


@vetted
@dataclass(frozen=True)
class MixturePriorRegression(Model):
    """Linear regression whose weights cluster. X is (n, d) and y is (n,).

    Model:      w_i / units_i ~ Σ_j weights_j N(means_j, sds_j²)
                y | w ~ N(intercept + X w, noise_sd² I)
    Posterior:  a Gaussian for each way of assigning the weights to components

    Args:
        weights: A list of shares, a Dirichlet prior, or a count of components with learnt shares.
        means, sds: Of the components: a number, one for each, or a prior.
        noise_sd, intercept: As for `LinearRegression`.
        units: It is 1, unless `means` and `sds` are both left to the data.

    Example:
        >>> _, data = MixturePriorRegression.example()
        >>> fit = wb.fit(MixturePriorRegression([0.5, 0.5], [0.0, 1.0], 0.2), data)
        >>> fit.draws["w"].shape
        (4, 1000, 3)
    """

    weights: mixing.Weights = None
    means: Annotated[Setting, mixing.ByComponent(1)] = None
    sds: Annotated[Setting, mixing.ByComponent(1, lower=0)] = None
    noise_sd: Positive = None
    intercept: Intercept = True
    units: FixedPositiveEach | None = None

    dims: ClassVar = {"w": ("feature",)} | dict.fromkeys(
        ["weights", "means", "sds"], ("component",)
    )
    mathematics: ClassVar = (
        r"w_i \sim \sum_j \pi_j \, \mathcal{N}(\mu_j, \sigma_j^2)",
        r"y_n \mid w \sim \mathcal{N}(b + w^\top x_n, \sigma^2)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        count = max((*shape_of(self.means), *shape_of(self.sds)), default=2)
        weights = mixing.read_weights("weights", count) if self.weights is None else self.weights
        self._set("weights", mixing.learnt_if_counted(weights, CONCENTRATION))
        for name in ("means", "sds"):
            mixing.check_fits(name, getattr(self, name), (self.count,), "the components")

    def __call__(self, X: Matrix, y: Numbers | None = None) -> None:
        shares = setting("weights", self.weights)
        means = mixing.by_component("means", self.means, (self.count,))
        sds = mixing.by_component("sds", self.sds, (self.count,))
        components = dist.Normal(*self.for_each_weight(X.shape[1], means, sds))
        prior = dist.MixtureSameFamily(dist.Categorical(shares), components)
        mean = linear_output(self.intercept, X, numpyro.sample("w", prior.to_event(1)))
        noise_sd = setting("noise_sd", self.noise_sd)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(mean, noise_sd), obs=y)

    def for_each_weight(self, size: int, *settings: Tensor) -> list[Tensor]:
        """Put the means or sds in each weight's units, as (weight, component)."""
        units = np.ones(size) * (1.0 if self.units is None else self.units)
        return [units[:, None] * (np.ones(self.count) * values) for values in settings]

    @property
    def count(self) -> int:
        return mixing.count_of(self.weights)

    @property
    def mixture(self) -> dict[str, Any]:
        return {"weights": self.weights, "means": self.means, "sds": self.sds}

    @property
    def symmetry(self) -> Symmetry | None:
        kinds = mixing.kinds_of(self.count, list(self.mixture.values()))
        return mixing.symmetry_of(mixing.learnt(self.mixture), kinds)

    def responsibilities(self, draws: Values) -> Array:
        """The posterior mean of γ, as (weight, component), from a fit's `draws`."""
        shares, means, sds = (
            np.atleast_1d(draws.get(name, fixed))[..., None, :]
            for name, fixed in self.mixture.items()
        )
        scores = (
            (draws["w"] / (1.0 if self.units is None else self.units))[..., None] - means
        ) / sds
        each = softmax(np.log(shares / sds) - scores**2 / 2, axis=-1)
        return np.asarray(each.reshape(-1, *each.shape[-2:]).mean(axis=0))

    def check(self, X: Array) -> None:
        check_limit(X.shape[1], MOST_WEIGHTS)
        self.check_columns(X.shape[1], "units", "intercept")

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
        if not any(map(self.leaves_out, ("means", "sds", "noise_sd", "intercept"))):
            return {}
        axes = PrincipalAxes.of(X, y, centred=is_free(self.intercept))
        output = output_scale(y, self.intercept)
        # Correlated columns can need large weights that nearly cancel.
        excess = np.maximum(np.linalg.norm(axes.clear_slopes) - output.spread, 0.0)
        length = output.spread + WEAK * excess
        typical = length / axes.columns.spread / np.sqrt(X.shape[1])
        units = typical if self.units is self.means is self.sds is None else self.units
        reach = np.sqrt(np.mean((typical / (1.0 if units is None else units)) ** 2))
        means = dist.Normal(0.0, 1.5 * reach, validate_args=False)
        # A likelihood grows without limit as a component closes on one weight; this prior stops it.
        mixture = {"means": means, "sds": log_normal(0.4 * reach, 0.5), "units": units}
        return mixture | noise_and_intercept(axes.columns, output, len(y) - X.shape[1])

    def notes(self, X: Array, y: Array) -> list[str]:
        notes = []
        if isinstance(self.units, np.ndarray) and isinstance(self.sds, dist.LogNormal):
            notes = regression_notes(X, self.intercept, self.noise_sd) or self._pooling_notes(
                X, y, np.exp(np.min(self.sds.loc))
            )
        if not isinstance(base_of(self.sds), dist.HalfNormal | dist.HalfCauchy | dist.Exponential):
            return notes
        return [
            *notes,
            "The prior on sds is highest at 0. If some weights are nearly equal, their component "
            "shrinks onto them and NUTS diverges; a LogNormal prior avoids that.",
        ]

    def _pooling_notes(self, X: Array, y: Array, sd: float) -> list[str]:
        axes = PrincipalAxes.of(X, y, centred=is_free(self.intercept))
        errors = np.linalg.norm(axes.unit_weights(), axis=1) * axes.noise_sds / np.sqrt(len(y))
        if np.all(errors / self.units < POOLED * sd):
            return []
        return [
            "The data measures some weights only about as finely as a component is wide, so the "
            "prior decides how far they are drawn towards the others."
        ]

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]]:
        reduced = ReducedMixturePrior(self)
        return reduced, reduced.data(X, y)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        if names := mixing.learnt(model.mixture):
            raise NoReference(
                f"Enumeration needs a fixed mixture, but it learns {', '.join(names)}."
            )
        size = data["X"].shape[1]
        units = np.broadcast_to(1.0 if model.units is None else model.units, size)
        means, sds = (
            np.outer(units, np.broadcast_to(v, self.count)) for v in (model.means, model.sds)
        )
        return mixture_prior_posterior(
            data["X"],
            data["y"],
            lambda rows: new_rows(rows, size),
            weights=model.weights,
            means=means,
            sds=sds,
            noise_sd=for_exact(model.noise_sd),
            intercept=intercept_for_exact(model.intercept),
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(12, 3))
        y = 1.0 + X @ [1.0, 0.0, 0.4] + rng.normal(size=12)
        model = cls([0.6, 0.4], np.array([0.0, 1.0]), np.array([0.2, 0.3]), dist.HalfNormal(1.0))
        return model, {"X": X, "y": y}
