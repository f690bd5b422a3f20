"""Linear regression with several outputs, whose noise may be correlated (WS-3, WS-4)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.outputs import OutputsProblem
from workbench.exact.posterior import Posterior
from workbench.models._defaults import WEAK, Scale, prior_factor
from workbench.models._inputs import inputs, numbers
from workbench.models._outputs import (
    CovariancePrior,
    Level,
    ReducedOutputs,
    noise_factor,
    residual_covariance,
)
from workbench.models._settings import (
    Setting,
    check_correlation,
    check_covariance,
    check_setting,
    for_exact,
    needs_data,
)
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, design_notes, g_prior
from workbench.models.linear import MOST_WEIGHTS
from workbench.results import Array, Prepared, Values

__all__ = ["MultiOutputRegression"]

MOST_OUTPUTS = 30


@dataclass(frozen=True)
class MultiOutputRegression:
    """X is (n, d) and y is (n, k). Each row of w holds one input's weights on the k outputs.

    Model:      w_j ~ N(0, prior_scale_j² Σ),  y_i | w ~ N(intercept + w' x_i, Σ)
                Σ = noise_sd² I (one precision for all outputs), or noise_cov
    Posterior:  w | Σ, y has mean S X'y and covariance S ⊗ Σ,  S⁻¹ = X'X + diag(prior_scale⁻²)

    `noise_cov` is a matrix, or `dist.InverseWishart` to learn it, which is the default. The prior
    on the weights is in units of the noise, which makes it conjugate. Left out, it is a g-prior:
    the rows of w are then correlated, by the Cholesky factor `prior_correlation`.
    """

    prior_scale: float | Array | None = None
    noise_sd: Setting = None
    noise_cov: Array | dist.Distribution | CovariancePrior | None = None
    intercept: bool | Level = True
    outputs: int | None = None  # k; needed only to simulate with noise_sd
    prior_correlation: Array | None = None

    dims: ClassVar = {
        "w": ("feature", "output"),
        "y": ("row", "output"),
        "intercept": ("output",),
        "centred_intercept": ("output",),
        "noise_cov": ("output", "other_output"),
    }
    mathematics: ClassVar = (
        r"w_j \mid \Sigma \sim \mathcal{N}(0, s_j^2 \Sigma)",
        r"y_i \mid W, \Sigma \sim \mathcal{N}(b + W^\top x_i, \Sigma)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        if self.noise_sd is not None and self.noise_cov is not None:
            raise ValueError("Give noise_sd or noise_cov, not both.")
        if isinstance(self.prior_scale, dist.Distribution):
            raise ValueError("prior_scale cannot be learnt; give a number, or one for each column.")
        if not isinstance(self.intercept, bool | Level):
            raise ValueError(f"intercept must be True or False, got {self.intercept!r}.")
        if self.outputs is not None and (type(self.outputs) is not int or self.outputs < 1):
            raise ValueError(f"outputs must be a positive whole number, got {self.outputs!r}.")
        check_setting(self, "prior_scale", lower=0, ndim=1)
        check_correlation(self, scale="prior_scale")
        check_setting(self, "noise_sd", lower=0)
        if isinstance(self.noise_cov, dist.Distribution):
            object.__setattr__(self, "noise_cov", CovariancePrior.of(self.noise_cov))
        elif not isinstance(self.noise_cov, CovariancePrior):
            check_covariance(self, "noise_cov")

    def __call__(self, X: Any, y: Any = None) -> None:
        if self.prior_scale is None or self.intercept is True:
            raise needs_data("prior_scale" if self.prior_scale is None else "intercept")
        factor = noise_factor(self, self._width(y))
        zeros = jnp.zeros((X.shape[1], len(factor)))
        w = numpyro.sample("w", dist.MatrixNormal(zeros, self.row_factor(X.shape[1]), factor))
        level = None
        if isinstance(self.intercept, Level):
            level = numpyro.sample("centred_intercept", self.intercept.prior(factor))
            numpyro.deterministic("intercept", level - self.intercept.at @ w)
        with numpyro.plate("row", len(X)):
            output = self._output(X, w, level)
            numpyro.sample("y", dist.MultivariateNormal(output, scale_tril=factor), obs=y)

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        sized = {"prior_scale": self.prior_scale, "prior_correlation": self.prior_correlation}
        for name, own in (sized | {"intercept": self._at()}).items():
            if isinstance(own, np.ndarray) and len(own) != X.shape[1]:
                raise ValueError(f"{name} is for {len(own)} columns, but X has {X.shape[1]}.")
        if y is None:
            return Prepared(self, {"X": X})
        y = _targets(y, *X.shape)
        model = replace(self, outputs=self._width(y))
        return Prepared(model._with_defaults(X, y), {"X": X, "y": y})

    def row_factor(self, columns: int) -> Any:
        """The Cholesky factor of the prior covariance among the rows of w."""
        given = self.prior_correlation
        return prior_factor(self.prior_scale, np.eye(columns) if given is None else given)

    def notes(self, X: Array, y: Array) -> list[str]:
        if self.prior_correlation is None:
            return []
        learnt = isinstance(self.noise_cov, CovariancePrior) or not isinstance(
            self.noise_sd, float | None
        )
        return design_notes(X, centred=bool(self.intercept), learnt_noises=learnt * y.shape[1])

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]]:
        reduced = ReducedOutputs(self)
        return reduced, reduced.data(X, y)

    def predictive(self, draw: Values, new_X: Any, **_: Any) -> dist.Distribution:
        """Each output on its own; `noise_cov` says how their errors go together."""
        noise: Any = {"noise_sd": self.noise_sd, "noise_cov": self.noise_cov, **draw}
        sd = jnp.sqrt(jnp.diag(noise["noise_cov"])) if self.noise_sd is None else noise["noise_sd"]
        return dist.Normal(self._output(new_X, draw["w"], draw.get("centred_intercept")), sd)

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        columns, level, noise = data["X"].shape[1], model.intercept, model.noise_cov
        problem = OutputsProblem(
            data["X"],
            data["y"],
            model.row_factor(columns),
            (level.at, level.mean, level.scale) if level else None,
            lambda rows: inputs(rows, columns),
        )
        if isinstance(noise, CovariancePrior):
            return problem.with_learnt_covariance(noise.freedom, noise.scale)
        if noise is None:
            return problem.with_scaled_covariance(np.eye(model.outputs), for_exact(model.noise_sd))
        return problem.with_scaled_covariance(noise, 1.0)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(40, 2))
        noise = rng.normal(size=(40, 2)) @ [[0.6, 0.4], [0.0, 0.5]]
        y = [1.0, -2.0] + X @ [[0.5, -1.0], [0.0, 0.8]] + noise
        return cls(2.0, noise_cov=CovariancePrior(8.0, 2 * np.eye(2))), {"X": X, "y": y}

    def _output(self, X: Any, w: Any, level: Any) -> Any:
        return X @ w if level is None else level + (X - self._at()) @ w

    def _at(self) -> Any:
        return getattr(self.intercept, "at", 0.0)

    def _width(self, y: Any) -> int:
        """The number of outputs, on which y and the settings must agree."""
        matrix: Any = getattr(self.noise_cov, "scale", self.noise_cov)
        claims = {"outputs": self.outputs} if self.outputs else {}
        claims |= {} if matrix is None else {"noise_cov": len(matrix)}
        claims |= {} if y is None else {"y": y.shape[1]}
        if len(set(claims.values())) > 1:
            raise ValueError(f"These disagree about the number of outputs: {claims}.")
        if not claims:
            raise needs_data("outputs")
        return next(iter(claims.values()))

    def _with_defaults(self, X: Array, y: Array) -> Self:
        centred = self.intercept is not False
        axes, output = PrincipalAxes.of(X, centred=centred), Scale.of(y, centred=centred)
        columns = axes.columns
        noise_cov = self.noise_cov
        if isinstance(noise_cov, CovariancePrior):
            typical = noise_cov.scale / noise_cov.freedom
        elif noise_cov is not None:
            typical = noise_cov
        elif isinstance(self.noise_sd, float):
            typical = self.noise_sd**2 * np.eye(y.shape[1])
        else:
            typical = residual_covariance(X, y, columns, output, shared=self.noise_sd is not None)
            if self.noise_sd is None:
                # A conjugate prior counts no rows as spent on the weights, so it restores their
                # share of the scatter, and `typical` is the posterior's mean.
                spent = len(y) - axes.spare_rows if axes.spare_rows >= len(typical) + 2 else 0
                noise_cov = CovariancePrior(len(typical) + 2.0, (1 + spent) * typical)
        # The prior is in units of the noise, so it must be wide enough for the strongest signal.
        signal = np.linalg.solve(np.linalg.cholesky(typical), (y - output.centre).T)
        scale = WEAK * max(1.0, float(np.linalg.norm(signal, 2) / np.sqrt(len(y))))
        level = Level(columns.centre, output.centre, scale)
        given = self.prior_scale, self.prior_correlation
        prior_scale, correlation = g_prior(axes, scale) if self.prior_scale is None else given
        return replace(
            self,
            prior_scale=prior_scale,
            prior_correlation=correlation,
            noise_cov=noise_cov,
            intercept=level if self.intercept is True else self.intercept,
        )


def _targets(y: Any, rows: int, columns: int) -> Array:
    y = numbers("y", y)
    y = y[:, None] if y.ndim == 1 else y
    if y.ndim != 2 or len(y) != rows or not y.size:
        raise ValueError(f"y must have shape ({rows}, outputs) to match X, got {y.shape}.")
    if y.shape[1] > MOST_OUTPUTS or columns * y.shape[1] > MOST_WEIGHTS:
        raise ValueError(
            f"There are {y.shape[1]:,} outputs and {columns * y.shape[1]:,} weights; "
            f"the limits are {MOST_OUTPUTS} and {MOST_WEIGHTS:,}."
        )
    return np.asarray(y)
