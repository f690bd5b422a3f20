"""Regression on radial basis functions (KCL-2b, TOR-3)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.spatial.distance import cdist

from workbench.exact.bases import LearntBases
from workbench.exact.mixture import blocks
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import linear
from workbench.models._defaults import Centred, Intercept, Scale, log_uniform
from workbench.models._evidence import best_ridge, inverse_root
from workbench.models._inputs import inputs, targets
from workbench.models._learnt_bases import CollapsedBases, bumps, gaussian_level
from workbench.models._settings import Setting, check_setting, for_exact, needs_data, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import sd_and_correlation
from workbench.results import Array, Prepared, Symmetry

__all__ = ["RBFRegression"]

USUAL_CENTRES = 12
MORE_CENTRES = (24, 48, 96)
STRETCHES = 2.0 ** np.arange(-1, 5.1, 0.5)  # of the width at which neighbours overlap
NATS_A_CENTRE = 0.05  # more centres must earn their cost
SEARCH_ROWS = 2000
NOISE_FLOOR = 1e-5  # of y's sd; below it, wide bumps' weights cancel to rounding error
PLACEMENT_ROWS = 5000


@dataclass(frozen=True)
class RBFRegression:
    """Linear regression on Gaussian bumps. X is (n, d) and y is (n,).

    Features:  φ_j(x) = exp(-‖x - centres_j‖² / alpha)
    Model:     w ~ N(0, prior_sd² I) or N(0, prior_cov),  y | w ~ N(intercept + Φ w, noise_sd² I)

    `centres` is an (m, d) array, a prior of that shape, or a count to be placed among the inputs.
    `alpha` may have one value for each input. A prior on either makes the basis adapt (TOR-3).
    Left out, the prior on w approximates a Gaussian process whose kernel is the bump, and
    `prior_correlation` holds the Cholesky factor of its correlation.
    """

    centres: int | Setting = None
    alpha: Setting = None
    prior_sd: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    prior_cov: Array | None = None
    prior_correlation: Array | None = None

    dims: ClassVar = {"w": ("basis",), "centres": ("basis", "feature")}
    mathematics: ClassVar = (
        r"\phi_j(x) = \exp(-\lVert x - z_j \rVert^2 / \alpha)",
        r"w \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \mathcal{N}(b + w^\top \phi(x_i), \sigma^2)",
    )
    __repr__ = describe_setting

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
        linear.tell_linear(self, bumps(X, centres, alpha), y)

    @property
    def symmetry(self) -> Symmetry | None:
        """Learnt centres can swap labels where their priors, and their weights', are the same."""
        correlated = self.prior_cov is not None or self.prior_correlation is not None
        if not isinstance(self.centres, dist.Distribution) or correlated:
            return None
        shape = self.centres.shape()
        columns = [np.broadcast_to(leaf, shape) for leaf in _elementwise_parameters(self.centres)]
        if not columns:
            return None
        for own in (self.prior_sd, getattr(self.intercept, "at", None)):
            columns += [own[:, None]] if isinstance(own, np.ndarray) else []
        kinds = np.unique(np.hstack(columns), axis=0, return_inverse=True)[1].ravel().tolist()
        return Symmetry(("centres", "w"), tuple(kinds)) if len(set(kinds)) < len(kinds) else None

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
        output = defaults.output_scale(y, self.intercept)
        if self.prior_sd is None and self.prior_cov is None:
            if self._basis_is_learnt():
                model = replace(model, prior_sd=float(defaults.WEAK * output.spread))
            else:
                model = self._most_probable(X, y, output)
        # The features have no units or origin of their own, so they are centred but not rescaled.
        size = _shape(model.centres)[0]
        centre: Any = np.zeros(size)
        if self.intercept is True:
            centre = sum(model.features(X[b]).sum(axis=0) for b in blocks(len(X), size)) / len(X)
        model = linear.with_defaults(model, Scale(centre, np.ones(size)), output, len(y))
        return Prepared(model, {"X": X, "y": y})

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]]:
        if not self._basis_is_learnt():
            return linear.reduced_linear(self, X, y, self.features)
        settings, factor, level = self._given_the_basis()
        return CollapsedBases(tuple(settings.items()), factor, level), {"X": X, "y": y}

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        X, y = data["X"], data["y"]
        if not self._basis_is_learnt():
            return linear.exact_linear(model, X, y, model.features)
        settings, factor, level = model._given_the_basis()
        intercept = defaults.intercept_for_exact(model.intercept)
        described = {name: for_exact(value) for name, value in settings.items()}
        problem = LearntBases(
            X, y, described, factor, level and intercept, lambda rows: inputs(rows, X.shape[1])
        )
        return replace(problem.posterior(), symmetry=model.symmetry)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, size=(40, 1))
        y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=40)
        centres = np.linspace(-3, 3, 5)
        return cls(centres, alpha=2.0, prior_sd=1.0, noise_sd=0.3), {"X": X, "y": y}

    def _basis_is_learnt(self) -> bool:
        return any(isinstance(value, dist.Distribution) for value in (self.centres, self.alpha))

    def _given_the_basis(self) -> tuple[dict[str, Any], Array, Centred | None]:
        """The settings, the factor of the weights' prior, and the intercept if it is Gaussian."""
        size = _shape(self.centres)[0]
        prior_sd, factor = linear._scale_and_factor(self, size)
        level = gaussian_level(self.intercept, size)
        settings = {"centres": self.centres, "alpha": self.alpha, "prior_sd": prior_sd}
        intercept = 0.0 if level or self.intercept is False else self.intercept
        settings |= {"noise_sd": self.noise_sd, "intercept": intercept}
        return settings, factor if factor.ndim == 2 else np.diag(factor), level

    def _most_probable(self, X: Array, y: Array, output: Scale) -> Self:
        """Choose the prior's scale, and a count and a width that were left out, by the evidence."""
        rows = np.random.default_rng(0).permutation(len(X))[:SEARCH_ROWS]
        offset: Any = self.intercept if isinstance(self.intercept, float) else output.centre
        sample, standard = X[rows], (y[rows] - offset) / output.spread
        counts: list[Any] = [self.centres]
        if self.centres is None and not isinstance(self.intercept, Centred):
            distinct = len(np.unique(sample, axis=0))
            counts += [count for count in MORE_CENTRES if count <= min(distinct, len(rows) / 1.5)]
        found = []
        for count in counts:
            # A count that was given may need more distinct rows than the sample has.
            usual = replace(self, centres=count)._with_basis(
                X if self.centres is not None else sample
            )
            for stretch in STRETCHES if self.alpha is None else [1.0]:
                trial = usual._stretched(stretch)
                features = trial.features(sample) @ trial._smooth_root()
                ridge = best_ridge(features, standard, centred=defaults.is_free(self.intercept))
                height = ridge.log_evidence - NATS_A_CENTRE * features.shape[1]
                found.append((height, count, stretch, ridge))
        _, count, stretch, ridge = max(found, key=lambda each: each[0])
        model = replace(self, centres=count)._with_basis(X)._stretched(stretch)
        if ridge.noiseless and self.noise_sd is None:
            model = replace(model, noise_sd=log_uniform(NOISE_FLOOR * output.spread, output.spread))
        sd, correlation = sd_and_correlation(ridge.prior_sd * output.spread * model._smooth_root())
        return replace(model, prior_sd=sd, prior_correlation=correlation)

    def _stretched(self, factor: float) -> Self:
        return replace(self, alpha=_typical(self.alpha) * factor**2)

    def _smooth_root(self) -> Array:
        """A root of K⁻¹, where K holds the bumps at the centres: the "subset of regressors"."""
        return inverse_root(self.features(_typical(self.centres)))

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


def _elementwise_parameters(prior: Any) -> list[Array]:
    """The parameters of a prior whose entries are independent; none if they may not be."""
    while isinstance(prior, dist.ExpandedDistribution | dist.Independent):
        prior = prior.base_dist
    return [] if prior.event_shape else jax.tree.leaves(prior)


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
