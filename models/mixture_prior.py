"""Regression with a mixture-of-Gaussians prior on each weight: soft weight sharing (WS-9)."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import softmax

from workbench.exact.mixture_prior import mixture_prior_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import _mixing as mixing
from workbench.models._defaults import WEAK, Centred, Intercept
from workbench.models._inputs import inputs, targets
from workbench.models._pairs import partner_table, redraw_pairs
from workbench.models._reduced import observe, reduce_data, refuse_exact_fit, sample_level
from workbench.models._settings import Setting, check_setting, for_exact, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes
from workbench.models.linear import linear_notes, with_defaults
from workbench.results import Array, NoReference, Prepared, Symmetry, Values

__all__ = ["MixturePriorRegression"]

MOST_WEIGHTS = 400
CONCENTRATION = 4.0  # of the default Dirichlet: enough to keep a component from emptying
POOLED = 0.5  # a standard error of this many component sds lets the mixture move a weight
MOST_CORNERS = 64  # up to this many assignments, each is a start for mode finding


@dataclass(frozen=True)
class MixturePriorRegression:
    """Linear regression whose weights cluster. X is (n, d) and y is (n,).

    Model:      w_i / units_i ~ Σ_j weights_j N(means_j, sds_j²)
                y | w ~ N(intercept + X w, noise_sd² I)
    Posterior:  a Gaussian for each way of assigning the weights to components

    `weights` is a list of shares, a Dirichlet prior, or a count of components whose shares are
    learnt. `units` is 1, unless `means` and `sds` are both left to the data.
    """

    weights: Any = None
    means: Setting = None
    sds: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    units: float | Array | None = None

    dims: ClassVar = {"w": ("feature",)} | dict.fromkeys(
        ["weights", "means", "sds"], ("component",)
    )
    mathematics: ClassVar = (
        r"w_i \sim \sum_j \pi_j \, \mathcal{N}(\mu_j, \sigma_j^2)",
        r"y_n \mid w \sim \mathcal{N}(b + w^\top x_n, \sigma^2)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_by_component(self, "means", ndim=1)
        mixing.check_by_component(self, "sds", 0, ndim=1)
        if self.weights is None:
            sizes = (*mixing.shape_of(self.means), *mixing.shape_of(self.sds))
            object.__setattr__(self, "weights", max(sizes, default=2))
        mixing.check_learnable_weights(self, CONCENTRATION)
        for name in ("means", "sds"):
            mixing.check_fits(name, getattr(self, name), (self.count,), "the components")
        if isinstance(self.units, dist.Distribution):
            raise ValueError("units must be fixed: a number, or one for each column.")
        check_setting(self, "units", lower=0, ndim=1)
        check_setting(self, "noise_sd", lower=0)
        defaults.check_intercept(self)

    def __call__(self, X: Any, y: Any = None) -> None:
        output = defaults.linear_output(self.intercept, X, self.sample_w(X.shape[1]))
        noise_sd = setting("noise_sd", self.noise_sd)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(output, noise_sd), obs=y)

    def sample_w(self, size: int) -> Any:
        """The story's prior: the mixture, then the weights."""
        shares = setting("weights", self.weights)
        means = mixing.by_component("means", self.means, (self.count,))
        sds = mixing.by_component("sds", self.sds, (self.count,))
        components = dist.Normal(*self.for_each_weight(size, means, sds))
        prior = dist.MixtureSameFamily(dist.Categorical(shares), components)
        return numpyro.sample("w", prior.to_event(1))

    def for_each_weight(self, size: int, *settings: Any) -> list[Any]:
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

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        size = X.shape[1]
        if size > MOST_WEIGHTS:
            raise ValueError(f"The model would have {size:,} weights; the limit is {MOST_WEIGHTS}.")
        mixing.check_fits("units", self.units, (size,), "the columns of X")
        mixing.check_fits(
            "intercept", getattr(self.intercept, "at", 0), (size,), "the columns of X"
        )
        if y is None:
            return Prepared(self, {"X": X})
        y = targets(y, len(X))
        if (
            not any(v is None for v in (self.means, self.sds, self.noise_sd))
            and self.intercept is not True
        ):
            return Prepared(self, {"X": X, "y": y})
        axes = PrincipalAxes.of(X, y, centred=defaults.is_free(self.intercept))
        output = defaults.output_scale(y, self.intercept)
        # Correlated columns can need large weights that nearly cancel.
        excess = np.maximum(np.linalg.norm(axes.clear_slopes) - output.spread, 0.0)
        length = output.spread + WEAK * excess
        typical = length / axes.columns.spread / np.sqrt(size)
        units = typical if self.units is self.means is self.sds is None else self.units
        reach = np.sqrt(np.mean((typical / (1.0 if units is None else units)) ** 2))
        means = dist.Normal(0.0, 1.5 * reach, validate_args=False)
        # A likelihood grows without limit as a component closes on one weight; this prior stops it.
        sds = dist.LogNormal(np.log(0.4 * reach), 0.5, validate_args=False)
        resolved = replace(
            with_defaults(self, axes.columns, output, len(y)),
            means=means if self.means is None else self.means,
            sds=sds if self.sds is None else self.sds,
            units=units,
        )
        return Prepared(resolved, {"X": X, "y": y})

    def notes(self, X: Any = None, y: Any = None) -> list[str]:
        notes = []
        if isinstance(self.units, np.ndarray) and isinstance(self.sds, dist.LogNormal):
            notes = linear_notes(self, X) or self._pooling_notes(X, y, np.exp(np.min(self.sds.loc)))
        prior = self.sds.base_dist if isinstance(self.sds, dist.ExpandedDistribution) else self.sds
        if not isinstance(prior, dist.HalfNormal | dist.HalfCauchy | dist.Exponential):
            return notes
        return [
            *notes,
            "The prior on sds is highest at 0. If some weights are nearly equal, their component "
            "shrinks onto them and NUTS diverges; a LogNormal prior avoids that.",
        ]

    def _pooling_notes(self, X: Array, y: Array, sd: float) -> list[str]:
        axes = PrincipalAxes.of(X, y, centred=defaults.is_free(self.intercept))
        errors = np.linalg.norm(axes.unit_weights(), axis=1) * axes.noise_sds / np.sqrt(len(y))
        if np.all(errors / self.units < POOLED * sd):
            return []
        return [
            "The data measures some weights only about as finely as a component is wide, so the "
            "prior decides how far they are drawn towards the others."
        ]

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]]:
        data = reduce_data(X, y, np.asarray, self.intercept)
        if isinstance(self.noise_sd, dist.Distribution):
            refuse_exact_fit(**data, intercept=self.intercept)
        return ReducedMixturePrior(self), data | {"partners": partner_table(data["R"][:, 1:-1])}

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        if names := mixing.learnt(model.mixture):
            raise NoReference(
                f"Enumeration needs a fixed mixture, but it learns {', '.join(names)}."
            )
        size = data["X"].shape[1]
        means, sds = model.for_each_weight(size, model.means, model.sds)
        return mixture_prior_posterior(
            data["X"],
            data["y"],
            lambda rows: inputs(rows, size),
            weights=model.weights,
            means=means,
            sds=sds,
            noise_sd=for_exact(model.noise_sd),
            intercept=defaults.intercept_for_exact(model.intercept),
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(12, 3))
        y = 1.0 + X @ [1.0, 0.0, 0.4] + rng.normal(size=12)
        model = cls([0.6, 0.4], np.array([0.0, 1.0]), np.array([0.2, 0.3]), dist.HalfNormal(1.0))
        return model, {"X": X, "y": y}


@dataclass(frozen=True)
class ReducedMixturePrior:
    """The same story on data reduced by QR, with moves between the posterior's modes."""

    model: MixturePriorRegression

    def __call__(self, R: Any, count: Any, origin: Any, partners: Any) -> None:
        w, intercept = self.model.sample_w(len(partners)), self.model.intercept
        level, noise_sd = sample_level(intercept), setting("noise_sd", self.model.noise_sd)
        observe(intercept, level, w, noise_sd, R, count, origin)

    def proposals(self, **_: Any) -> int:
        return 1 + self._swaps().always

    def swaps(self, **_: Any) -> int:
        return self._swaps().while_jumping

    def _swaps(self) -> mixing.Swaps:
        movable = self.model.count if mixing.learnt(self.model.mixture) else 1
        return mixing.count_swaps(movable, self.model.symmetry)

    def propose(
        self,
        key: Any,
        index: Any,
        z: dict[str, Any],
        R: Any,
        count: Any,
        origin: Any,
        partners: Any,
    ) -> tuple[dict[str, Any], Any]:
        model, intercept = self.model, self.model.intercept

        def redraw() -> tuple[dict[str, Any], Any]:
            shares, *rest = (mixing.constrained(n, value, z) for n, value in model.mixture.items())
            if isinstance(intercept, Centred):
                level = mixing.constrained("centred_intercept", intercept.prior, z)
            else:
                level = mixing.constrained("intercept", intercept, z)
            scaled = R / mixing.constrained("noise_sd", model.noise_sd, z)
            target = scaled[:, -1] - scaled[:, 0] * (level - origin)
            prior = jnp.asarray(shares), *model.for_each_weight(len(partners), *rest)
            w, log_ratio = redraw_pairs(key, z["w"], scaled[:, 1:-1], target, prior, partners)
            return z | {"w": w}, log_ratio

        def swap() -> tuple[dict[str, Any], Any]:
            own = {name: z[name] for name in mixing.learnt(model.mixture)}
            swapped, log_ratio = mixing.swap_two(key, own, model.count)
            return z | swapped, log_ratio

        return jax.lax.cond(index == 0, redraw, swap) if mixing.learnt(model.mixture) else redraw()

    def starts(self, rng: np.random.Generator, R: Array, **_: Any) -> list[dict[str, Any]]:
        """Least squares and, for a few weights with fixed means, every assignment."""
        model, size = self.model, R.shape[1] - 2
        (units,) = model.for_each_weight(size, 1.0)
        rows = R[1:] if isinstance(model.intercept, Centred) else R
        standard = np.linalg.lstsq(rows[:, 1:-1] * units[:, 0], rows[:, -1], rcond=1e-2)[0]
        fitted = {"w": standard * units[:, 0]}
        if isinstance(model.means, dist.Distribution):
            levels = (np.arange(model.count) + rng.random((3, model.count))) / model.count
            means = mixing.unconstrained(model.means, np.quantile(standard, levels))
            return [fitted | {"means": each} for each in means]
        if model.count**size > MOST_CORNERS:
            return [fitted]
        corners = itertools.product(*model.for_each_weight(size, model.means)[0])
        return [fitted, *({"w": np.array(corner)} for corner in corners)]
