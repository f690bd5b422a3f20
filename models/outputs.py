"""Linear regression with several outputs, whose noise may be correlated (WS-3, WS-4)."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, vetted
from workbench.exact.outputs import OutputsProblem
from workbench.exact.posterior import Posterior
from workbench.models.defaults.outputs import residual_covariance
from workbench.models.defaults.scales import WEAK, Scale
from workbench.models.defaults.whitening import PrincipalAxes, design_notes, g_prior
from workbench.models.parts.inputs import Matrix, new_rows
from workbench.models.parts.linear import MOST_WEIGHTS, prior_factor
from workbench.models.parts.model import Model, Settings, check_limit
from workbench.models.parts.references import for_exact
from workbench.models.parts.settings import (
    Correlation,
    Count,
    Covariance,
    FixedPositiveEach,
    InRange,
    Positive,
    Switch,
    is_learnt,
    needs_data,
    read_covariance,
    setting,
)
from workbench.models.shortcuts.outputs import ReducedOutputs
from workbench.results import Array, Tensor, Values

MOST_OUTPUTS = 30


@vetted
@dataclass(frozen=True)
class CovariancePrior(Settings):
    """An inverse Wishart distribution, held in float64."""

    freedom: Annotated[float, InRange(0)]
    scale: Covariance

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.freedom <= len(self.scale) - 1:
            raise ValueError(
                f"The prior on noise_cov needs a concentration above {len(self.scale) - 1}."
            )

    def distribution(self) -> dist.Distribution:
        return dist.InverseWishart(self.freedom, self.scale)


@vetted
@dataclass(frozen=True)
class Level:
    """The prior N(mean, scale² Σ) on `centred_intercept`, the outputs at the inputs `at`."""

    at: Array
    mean: Array
    scale: float

    def prior(self, factor: jax.Array) -> dist.Distribution:
        return dist.MultivariateNormal(self.mean, scale_tril=self.scale * factor)


def _read_noise_cov(name: str, value: Any) -> Array | CovariancePrior:
    if not is_learnt(value):
        return value if isinstance(value, CovariancePrior) else read_covariance(name, value)
    if not isinstance(value, dist.InverseWishart) or value.batch_shape:
        raise ValueError(
            f"{name} must be a matrix or a dist.InverseWishart, got {type(value).__name__}."
        )
    return CovariancePrior(float(value.concentration), np.asarray(value.scale_matrix, float))


@vetted
@dataclass(frozen=True)
class MultiOutputRegression(Model):
    """X is (n, d) and y is (n, k). Each row of w holds one input's weights on the k outputs.

    Model:      w_j ~ N(0, prior_scale_j² Σ),  y_i | w ~ N(intercept + w' x_i, Σ)
                Σ = noise_sd² I (one precision for all outputs), or noise_cov
    Posterior:  w | Σ, y has mean S X'y and covariance S ⊗ Σ,  S⁻¹ = X'X + diag(prior_scale⁻²)

    Args:
        prior_scale: In units of the noise, which makes the prior conjugate. Left out, a g-prior.
        noise_sd: One noise level for all the outputs.
        noise_cov: Or else Σ: a matrix, or a `dist.InverseWishart` to learn it (the default).
        intercept: True or False.
        outputs: k. It is needed only to simulate with `noise_sd`.
        prior_correlation: The Cholesky factor of the correlation among the rows of w.

    Example:
        >>> _, data = MultiOutputRegression.example()
        >>> fit = wb.fit(MultiOutputRegression(), data)
        >>> fit.draws["noise_cov"].shape
        (4, 1000, 2, 2)
    """

    prior_scale: FixedPositiveEach | None = None
    noise_sd: Positive = None
    noise_cov: Annotated[Array | dist.Distribution | CovariancePrior | None, _read_noise_cov] = None
    intercept: Annotated[bool | Level, Switch(Level)] = True
    outputs: Count | None = None
    prior_correlation: Correlation | None = None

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
    exclusive: ClassVar = ("noise_sd", "noise_cov")

    def __call__(self, X: Matrix, y: Matrix | None = None) -> None:
        if self.prior_scale is None or self.intercept is True:
            raise needs_data("prior_scale" if self.prior_scale is None else "intercept")
        factor = self.noise_factor(self._width(y))
        zeros = jnp.zeros((X.shape[1], len(factor)))
        w = numpyro.sample("w", dist.MatrixNormal(zeros, self.row_factor(X.shape[1]), factor))
        level = None
        if isinstance(self.intercept, Level):
            level = numpyro.sample("centred_intercept", self.intercept.prior(factor))
            numpyro.deterministic("intercept", level - self.intercept.at @ w)
        with numpyro.plate("row", len(X)):
            output = self._output(X, w, level)
            numpyro.sample("y", dist.MultivariateNormal(output, scale_tril=factor), obs=y)

    def noise_factor(self, outputs: int) -> jax.Array:
        """Inside a story: the Cholesky factor of Σ, with the site of whatever is learnt."""
        if self.noise_sd is not None:
            return setting("noise_sd", self.noise_sd) * jnp.eye(outputs)
        prior = self.covariance_prior
        return jnp.linalg.cholesky(
            setting("noise_cov", prior.distribution() if prior else self.noise_cov)
        )

    @property
    def covariance_prior(self) -> CovariancePrior | None:
        return self.noise_cov if isinstance(self.noise_cov, CovariancePrior) else None

    def row_factor(self, columns: int) -> Array:
        """The Cholesky factor of the prior covariance among the rows of w."""
        given = self.prior_correlation
        return prior_factor(self.prior_scale, np.eye(columns) if given is None else given)

    def check(self, X: Array, y: Array | None = None) -> None:
        self.check_columns(X.shape[1], "prior_scale", "prior_correlation", "intercept")
        if y is not None:
            check_limit(y.shape[1], MOST_OUTPUTS, "outputs")
            check_limit(X.shape[1] * self._width(y), MOST_WEIGHTS)

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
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
        found: dict[str, object] = {
            "noise_cov": noise_cov,
            "intercept": level,
            "outputs": y.shape[1],
        }
        if self.prior_scale is None:
            found["prior_scale"], found["prior_correlation"] = g_prior(axes, scale)
        return found

    def notes(self, X: Array, y: Array) -> list[str]:
        if self.prior_correlation is None:
            return []
        learnt = bool(self.covariance_prior) or is_learnt(self.noise_sd)
        return design_notes(X, centred=bool(self.intercept), learnt_noises=learnt * y.shape[1])

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]]:
        reduced = ReducedOutputs(self)
        return reduced, reduced.data(X, y)

    def predictive(self, draw: Values, new_X: Tensor, **_: object) -> dist.Distribution:
        """Each output on its own; `noise_cov` says how their errors go together."""
        noise: Any = {"noise_sd": self.noise_sd, "noise_cov": self.noise_cov, **draw}
        sd = jnp.sqrt(jnp.diag(noise["noise_cov"])) if self.noise_sd is None else noise["noise_sd"]
        return dist.Normal(self._output(new_X, draw["w"], draw.get("centred_intercept")), sd)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        columns, level, noise = data["X"].shape[1], model.intercept, model.noise_cov
        factor = np.eye(columns) if model.prior_correlation is None else model.prior_correlation
        problem = OutputsProblem(
            data["X"],
            data["y"],
            np.reshape(model.prior_scale, (-1, 1)) * factor,
            (level.at, level.mean, level.scale) if level else None,
            lambda rows: new_rows(rows, columns),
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

    def _output(self, X: Tensor, w: Tensor, level: Tensor) -> jax.Array:
        return X @ w if level is None else level + (X - getattr(self.intercept, "at", 0.0)) @ w

    def _width(self, y: Array | None) -> int:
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
