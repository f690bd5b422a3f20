"""Regression on radial basis functions (KCL-2b, TOR-3)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.spatial.distance import cdist

from workbench.exact.mixture import blocks
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import linear
from workbench.models._defaults import Intercept, Scale
from workbench.models._inputs import inputs, targets
from workbench.models._settings import Setting, check_setting, for_exact, needs_data, setting
from workbench.results import Array, NoReference, Prepared

__all__ = ["RBFRegression"]

USUAL_CENTRES = 12
PLACEMENT_ROWS = 5000


@dataclass(frozen=True)
class RBFRegression:
    """Linear regression on Gaussian bumps. X is (n, d) and y is (n,).

    Features:  φ_j(x) = exp(-‖x - centres_j‖² / alpha)
    Model:     w ~ N(0, prior_sd² I) or N(0, prior_cov),  y | w ~ N(intercept + Φ w, noise_sd² I)

    `centres` is an (m, d) array, a prior of that shape, or a count to be placed among the inputs.
    `alpha` may have one value for each input.
    """

    centres: int | Setting = None
    alpha: Setting = None
    prior_sd: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    prior_cov: Array | None = None

    dims: ClassVar = {"w": ("basis",), "centres": ("basis", "feature")}
    mathematics: ClassVar = (
        r"\phi_j(x) = \exp(-\lVert x - z_j \rVert^2 / \alpha)",
        r"w \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \mathcal{N}(b + w^\top \phi(x_i), \sigma^2)",
    )

    def __post_init__(self) -> None:
        linear.check_linear_settings(self)
        check_setting(self, "alpha", lower=0, ndim=1)
        if isinstance(self.centres, int | np.integer):
            if self.centres < 1:
                raise ValueError(f"centres must be a positive count, got {self.centres}.")
            object.__setattr__(self, "centres", int(self.centres))
        elif self.centres is not None:
            check_setting(self, "centres", ndim=2)
            if isinstance(self.centres, np.ndarray) and self.centres.ndim == 1:
                object.__setattr__(self, "centres", self.centres[:, None])
            if len(_shape(self.centres)) != 2 or 0 in _shape(self.centres):
                raise ValueError("centres must be a whole number, or of shape (centres, inputs).")

    def __call__(self, X: Any, y: Any = None) -> None:
        if isinstance(self.centres, int):
            raise needs_data("centres")
        centres, alpha = setting("centres", self.centres), setting("alpha", self.alpha)
        features = jnp.exp(-jnp.sum((X[:, None, :] - centres) ** 2 / alpha, axis=-1))
        linear.tell_linear(self, features, y)

    def features(self, X: Array) -> Array:
        """Return Φ, as (rows, centres). Learnt centres or widths stand at their prior's mean."""
        centres, root = _typical(self.centres), np.sqrt(_typical(self.alpha))
        return np.exp(-cdist((X - centres[0]) / root, (centres - centres[0]) / root, "sqeuclidean"))

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        model = self._with_basis(X)
        if y is None:
            return Prepared(model, {"X": X})
        y = targets(y, len(X))
        output = Scale.of(y, centred=defaults.is_free(self.intercept))
        # The features have no units or origin of their own, so they are centred but not rescaled.
        size = _shape(model.centres)[0]
        centre: Any = np.zeros(size)
        if self.intercept is True:
            centre = sum(model.features(X[b]).sum(axis=0) for b in blocks(len(X), size)) / len(X)
        prior_sd = float(defaults.WEAK * output.spread)
        model = linear.with_defaults(model, prior_sd, Scale(centre, np.ones(size)), output)
        return Prepared(model, {"X": X, "y": y})

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]] | None:
        return None if self._basis_is_learnt() else linear.reduced_linear(self, X, y, self.features)

    def exact(self, X: Any, y: Any) -> Posterior:
        if self._basis_is_learnt():
            raise NoReference("With learnt centres or alpha there is no closed form.")
        model, data, _ = self.prepare(X, y)
        return linear.exact_linear(model, data["X"], data["y"], model.features)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, size=(40, 1))
        y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=40)
        centres = np.linspace(-3, 3, 5)
        return cls(centres, alpha=2.0, prior_sd=1.0, noise_sd=0.3), {"X": X, "y": y}

    def _basis_is_learnt(self) -> bool:
        return any(isinstance(value, dist.Distribution) for value in (self.centres, self.alpha))

    def _with_basis(self, X: Array) -> Self:
        """Place the centres and choose their widths, where these were left to the data."""
        centres, alpha = self.centres, self.alpha
        for name, shape in (("centres", _shape(centres)), ("alpha", _shape(alpha))):
            if shape and shape[-1] != X.shape[1]:
                raise ValueError(f"{name} is for {shape[-1]} columns, but X has {X.shape[1]}.")
        if centres is None or isinstance(centres, int):
            linear.check_weights(self, centres or USUAL_CENTRES)
            centres = _place_centres(X, centres or USUAL_CENTRES, must_have_all=bool(centres))
        linear.check_weights(self, _shape(centres)[0])
        if alpha is None:
            alpha = _overlapping_widths(_typical(centres), Scale.of(X).spread)
        return replace(self, centres=centres, alpha=alpha)


def _shape(value: Any) -> tuple[int, ...]:
    return value.shape() if isinstance(value, dist.Distribution) else np.shape(value)


def _typical(value: Any) -> Array:
    if not isinstance(value, dist.Distribution):
        return np.asarray(value)
    return np.broadcast_to(for_exact(value).typical, value.shape())


def _place_centres(X: Array, count: int, *, must_have_all: bool) -> Array:
    """Space centres evenly along one input. Among several, use k-means from spread starts."""
    if X.shape[1] == 1 and X.min() < X.max():
        return np.linspace(X.min(axis=0), X.max(axis=0), count) if count > 1 else X.mean(0)[None]
    scale = Scale.of(X)
    # Rounding makes ties break the same way whatever the columns' units.
    points = np.unique(np.round((X - scale.centre) / scale.spread, 3), axis=0)
    points = points[:: max(1, len(points) // max(PLACEMENT_ROWS, count))]
    if must_have_all and count > len(points):
        raise ValueError(f"centres is {count}, but X has only {len(points)} distinct rows.")
    chosen = [np.sum(points**2, axis=1).argmin()]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        chosen.append(gaps.argmax())
    centres = points[chosen]
    for _ in range(10):
        nearest = cdist(points, centres).argmin(axis=1)
        for index in np.unique(nearest):
            centres[index] = points[nearest == index].mean(axis=0)
    return np.asarray(scale.centre + scale.spread * centres)


def _overlapping_widths(centres: Array, spread: Array) -> Array:
    """Make each bump's sd the usual distance to the next centre, with inputs in their own units."""
    distances = cdist((centres - centres[0]) / spread, (centres - centres[0]) / spread)
    gaps = np.where(distances > 0, distances, np.inf).min(axis=1)
    gap = gaps.mean() if np.isfinite(gaps).all() else 1.0
    return np.asarray(2 * (gap * spread) ** 2)
