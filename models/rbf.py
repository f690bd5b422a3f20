"""Regression on radial basis functions (KCL-2b, TOR-3)."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, vetted
from workbench.exact.bases import LearntBases, bumps_at
from workbench.exact.posterior import Posterior
from workbench.models.defaults import bases
from workbench.models.defaults.scales import (
    WEAK,
    Scale,
    log_uniform,
    noise_and_intercept,
    output_scale,
)
from workbench.models.defaults.whitening import sd_and_correlation
from workbench.models.parts import mixing, priors
from workbench.models.parts.inputs import Matrix, Numbers, new_rows
from workbench.models.parts.linear import (
    MOST_WEIGHTS,
    Centred,
    Intercept,
    is_free,
    linear_output,
    weight_prior,
)
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import (
    for_exact,
    intercept_for_exact,
    linear_reference,
    weights_for_exact,
)
from workbench.models.parts.settings import (
    AtLeast,
    Correlation,
    Covariance,
    InRange,
    Positive,
    PositiveEach,
    Setting,
    base_of,
    is_learnt,
    needs_data,
    setting,
    shape_of,
)
from workbench.models.shortcuts.features import WhitenedBases
from workbench.models.shortcuts.linear import scale_and_factor
from workbench.models.shortcuts.wide_linear import reduced_regression
from workbench.results import Array, Symmetry, Tensor

BLOCK_ROWS = 8192


def _read_centres(name: str, value: Any) -> int | Setting:
    if isinstance(value, int | np.integer):
        return AtLeast(1)(name, value)
    value = InRange(axes=2, learnt_axes=2)(name, value)
    value = value[:, None] if isinstance(value, np.ndarray) and value.ndim == 1 else value
    if len(shape_of(value)) != 2 or 0 in shape_of(value):
        raise ValueError("centres must be a whole number, or of shape (centres, inputs).")
    return value


@vetted
@dataclass(frozen=True)
class RBFRegression(Model):
    """Linear regression on Gaussian bumps. X is (n, d) and y is (n,).

    Features:  φ_j(x) = exp(-‖x - centres_j‖² / alpha)
    Model:     w ~ N(0, prior_sd² I) or N(0, prior_cov),  y | w ~ N(intercept + Φ w, noise_sd² I)

    Args:
        centres: An (m, d) array, a prior of that shape, or a count to be placed among the inputs.
        alpha: It may have a value for each input. A prior here or on `centres` adapts the basis.
        prior_sd: Left out, w's prior approximates a Gaussian process whose kernel is the bump.
        noise_sd, intercept, prior_cov, prior_correlation: As for `LinearRegression`.

    Example:
        >>> _, data = RBFRegression.example()
        >>> fit = wb.fit(RBFRegression(centres=5), data)
        >>> fit.draws["w"].shape
        (4, 1000, 5)
    """

    centres: Annotated[int | Setting, _read_centres] = None
    alpha: Annotated[Setting, InRange(0, axes=1, learnt_axes=1)] = None
    prior_sd: PositiveEach = None
    noise_sd: Positive = None
    intercept: Intercept = True
    prior_cov: Covariance | None = None
    prior_correlation: Correlation | None = None

    dims: ClassVar = {"w": ("basis",), "centres": ("basis", "feature")}
    mathematics: ClassVar = (
        r"\phi_j(x) = \exp(-\lVert x - z_j \rVert^2 / \alpha)",
        r"w \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \mathcal{N}(b + w^\top \phi(x_i), \sigma^2)",
    )
    exclusive: ClassVar = ("prior_sd", "prior_cov")

    def __call__(self, X: Matrix, y: Numbers | None = None) -> None:
        if isinstance(self.centres, int):
            raise needs_data("centres")
        features = self.bumps(X, setting("centres", self.centres), setting("alpha", self.alpha))
        prior_sd = setting("prior_sd", self.prior_sd) if self.prior_cov is None else None
        prior = weight_prior(features.shape[1], prior_sd, self.prior_correlation, self.prior_cov)
        mean = linear_output(self.intercept, features, numpyro.sample("w", prior))
        noise_sd = setting("noise_sd", self.noise_sd)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(mean, noise_sd), obs=y)

    @staticmethod
    def bumps(X: Tensor, centres: Tensor, alpha: Tensor) -> jax.Array:
        return jnp.exp(-jnp.sum((X[:, None, :] - centres) ** 2 / alpha, axis=-1))

    def features(self, X: Array) -> Array:
        """Return Φ, as (rows, centres). Learnt centres or widths stand at their prior's mean."""
        return bases.bump_features(X, priors.typical(self.centres), priors.typical(self.alpha))

    @property
    def symmetry(self) -> Symmetry | None:
        """Learnt centres can swap labels where their priors, and their weights', are the same."""
        correlated = self.prior_cov is not None or self.prior_correlation is not None
        if not is_learnt(self.centres) or base_of(self.centres).event_shape or correlated:
            return None
        shape = self.centres.shape()
        columns = [np.broadcast_to(leaf, shape) for leaf in jax.tree.leaves(base_of(self.centres))]
        for own in (self.prior_sd, getattr(self.intercept, "at", None)):
            columns += [own[:, None]] if isinstance(own, np.ndarray) else []
        return mixing.symmetry_of(("centres", "w"), mixing.kinds_of(shape[0], columns, ndim=2))

    def check(self, X: Array) -> None:
        self.check_columns(X.shape[1], "centres", "alpha")
        count = (
            self.centres
            if isinstance(self.centres, int)
            else (*shape_of(self.centres), bases.USUAL_CENTRES)[0]
        )
        check_limit(count, MOST_WEIGHTS)
        self.check_columns(count, "prior_sd", "prior_cov", "prior_correlation", "intercept")

    def leaves_out(self, name: str) -> bool:
        return super().leaves_out(name) or (name == "centres" and isinstance(self.centres, int))

    def defaults(self, X: Array, y: Array | None = None) -> dict[str, object]:
        model = self._with_basis(X)
        if y is None:
            return vars(model)
        output = output_scale(y, self.intercept)
        if self.prior_sd is None and self.prior_cov is None:
            wide = replace(model, prior_sd=float(WEAK * output.spread))
            model = wide if self._basis_is_learnt() else self._most_probable(X, y, output)
        # The features have no units or origin of their own, so they are centred but not rescaled.
        blocks = (
            np.split(X, range(BLOCK_ROWS, len(X), BLOCK_ROWS))
            if self.intercept is True
            else [X[:1]]
        )
        centre = np.sum([model.features(block).sum(axis=0) for block in blocks], axis=0) / len(X)
        shared = noise_and_intercept(
            Scale(centre, np.ones_like(centre)), output, len(y) - len(centre)
        )
        return vars(model) | {name: shared[name] for name in shared if model.leaves_out(name)}

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]]:
        if not self._basis_is_learnt():
            return reduced_regression(self, X, y, self.features)
        prior = scale_and_factor(self, shape_of(self.centres)[0])
        return WhitenedBases(self, *prior), {"X": X, "y": y}

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        rows, targets = data["X"], data["y"]
        if not self._basis_is_learnt():
            return linear_reference(
                model, rows, targets, lambda new: bumps_at(new, model.centres, model.alpha)
            )
        prior_sd, factor = weights_for_exact(model, shape_of(model.centres)[0])
        settings = {
            name: for_exact(getattr(model, name)) for name in ("centres", "alpha", "noise_sd")
        }
        settings |= {"prior_sd": prior_sd, "intercept": intercept_for_exact(model.intercept)}
        problem = LearntBases(
            rows, targets, settings, factor, lambda new: new_rows(new, rows.shape[1])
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
        return is_learnt(self.centres) or is_learnt(self.alpha)

    def _with_basis(self, X: Array, widening: float = 1.0) -> Self:
        """Place the centres and choose their widths, where these were left to the data."""
        centres, alpha = self.centres, self.alpha
        if centres is None or isinstance(centres, int):
            centres = bases.place_centres(
                X, centres or bases.USUAL_CENTRES, must_have_all=bool(centres)
            )
        if alpha is None:
            alpha = widening**2 * bases.overlapping_widths(
                priors.typical(centres), Scale.of(X).spread
            )
        return replace(self, centres=centres, alpha=alpha)

    def _most_probable(self, X: Array, y: Array, output: Scale) -> Self:
        """Choose the prior's scale, and a count and a width that were left out, by the evidence."""
        rows = np.random.default_rng(0).permutation(len(X))[: bases.SEARCH_ROWS]
        offset: Any = self.intercept if isinstance(self.intercept, float) else output.centre
        sample, standard = X[rows], (y[rows] - offset) / output.spread
        counts: list[Any] = [self.centres]
        if self.centres is None and not isinstance(self.intercept, Centred):
            most = min(len(np.unique(sample, axis=0)), len(rows) / 1.5)
            counts += [count for count in bases.MORE_CENTRES if count <= most]
        found = []
        for count in counts:
            # A count that was given may need more distinct rows than the sample has.
            usual = replace(self, centres=count)._with_basis(sample if self.centres is None else X)
            for widening in bases.WIDENINGS if self.alpha is None else [1.0]:
                basis = np.asarray(usual.centres), np.asarray(usual.alpha) * widening**2
                features = bases.bump_features(sample, *basis) @ bases.smooth_root(*basis)
                ridge = bases.best_ridge(features, standard, centred=is_free(self.intercept))
                score = ridge.log_evidence - bases.NATS_A_CENTRE * features.shape[1]
                found.append((score, count, widening, ridge))
        _, count, widening, ridge = max(found, key=lambda each: each[0])
        model = replace(self, centres=count)._with_basis(X, widening)
        if ridge.noiseless and self.noise_sd is None:
            model = replace(
                model, noise_sd=log_uniform(bases.NOISE_FLOOR * output.spread, output.spread)
            )
        root = bases.smooth_root(np.asarray(model.centres), np.asarray(model.alpha))
        sd, correlation = sd_and_correlation(ridge.prior_sd * output.spread * root)
        return replace(model, prior_sd=sd, prior_correlation=correlation)
