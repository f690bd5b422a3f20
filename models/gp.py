"""Gaussian process regression (KCL-4)."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.gp import gp_posterior
from workbench.exact.kernels import variances
from workbench.exact.posterior import Posterior
from workbench.models import _kernel_tree as tree
from workbench.models._defaults import Scale, default_noise_sd
from workbench.models._gp_algebra import JITTER, NOISE_FLOOR, Process, cholesky
from workbench.models._gp_shortcuts import Diagonalised, Marginal, Tabulated
from workbench.models._inputs import inputs, targets
from workbench.models._settings import Setting, check_setting, for_exact, setting
from workbench.models._text import describe_setting
from workbench.models.kernels import Kernel, SquaredExponential, check_kernel, log_normal
from workbench.results import Array, Prepared, Values

__all__ = ["GaussianProcess"]

MOST_ROWS = 3000


@dataclass(frozen=True)
class GaussianProcess:
    """A Gaussian process observed with noise. X is (n, d) and y is (n,).

    Model:      f ~ N(mean, C),  C_ij = kernel(x_i, x_j),  y | f ~ N(f, noise_sd² I)
    Marginal:   y ~ N(mean, K),  K = C + noise_sd² I
    Posterior:  f | y ~ N(mean + C K⁻¹ (y - mean), C - C K⁻¹ C)

    With `latent=False` the story is the marginal, and f is not drawn.
    """

    kernel: Kernel = field(default_factory=SquaredExponential)
    noise_sd: Setting = None
    mean: Setting = None
    latent: bool = True

    dims: ClassVar = {"f": ("row",), "y": ("row",), "lengthscale": ("feature",)}
    mathematics: ClassVar = (
        r"f \sim \mathcal{N}(m, C), \quad C_{ij} = k(x_i, x_j)",
        r"y_i \mid f \sim \mathcal{N}(f_i, \sigma^2)",
        r"y \sim \mathcal{N}(m, C + \sigma^2 I)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        if self.kernel is None:
            object.__setattr__(self, "kernel", SquaredExponential())
        check_kernel(self.kernel)
        tree.check_names(self.kernel)
        check_setting(self, "noise_sd", lower=0)
        check_setting(self, "mean")
        if not isinstance(self.latent, bool | np.bool_):
            raise ValueError(f"latent must be True or False, got {self.latent!r}.")
        object.__setattr__(self, "latent", bool(self.latent))

    def __call__(self, X: Any, y: Any = None) -> None:
        _check_rows(len(X))
        process = Process(self.kernel, self.sample_settings(), X)
        mean = jnp.full(len(X), process.values["mean"])
        if not self.latent:
            numpyro.sample("y", _gaussian(mean, cholesky(process.K)), obs=y)
            return
        f = numpyro.sample("f", _gaussian(mean, process.clean_factor()))
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(f, jnp.sqrt(process.variances[1])), obs=y)

    @property
    def settings(self) -> dict[str, Setting]:
        """Every setting, fixed or learnt, by site name."""
        return tree.settings(self.kernel) | {"noise_sd": self.noise_sd, "mean": self.mean}

    def sample_settings(self) -> dict[str, Any]:
        return {site: setting(site, value) for site, value in self.settings.items()}

    def settings_at(self, draw: Values) -> dict[str, Any]:
        return {site: draw[site] if _is_prior(v) else v for site, v in self.settings.items()}

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        tree.check_columns(self.kernel, X.shape[1])
        if y is None:
            return Prepared(self, {"X": X})
        y = targets(y, len(X))
        _check_rows(len(X))
        # A mean that the user fixed leaves the kernel to explain how far y lies from it.
        output = Scale.of(y - self.mean, centred=False) if _is_number(self.mean) else Scale.of(y)
        model = replace(
            self,
            kernel=tree.with_defaults(self.kernel, Scale.of(X), log_normal(output.spread, 1.0)),
            noise_sd=default_noise_sd(Scale.of(y)) if self.noise_sd is None else self.noise_sd,
            mean=float(output.centre) if self.mean is None else self.mean,
        )
        if _is_prior(model.noise_sd) and len(y) > 1 and not np.ptp(y):
            raise ValueError("y is constant, so there is no noise to learn. Fix noise_sd.")
        return Prepared(model, {"X": X, "y": y})

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Any]]:
        if any(map(_is_prior, tree.settings(self.kernel).values())):
            marginal = (Tabulated if Tabulated.suits(self.kernel) else Marginal)(self)
            return marginal, marginal.data(X, y)
        if not (self.latent or _is_prior(self.noise_sd) or _is_prior(self.mean)):
            raise ValueError(
                "With every setting fixed and latent=False there is nothing to sample. "
                "Leave latent on, or use model.exact(X, y)."
            )
        return Diagonalised(self.mean, self.noise_sd, self.latent), Diagonalised.data(self, X, y)

    def notes(self, X: Array, y: Array) -> list[str]:
        if not all(type(f).__module__ == Kernel.__module__ for f in tree.factors(self.kernel)):
            return []  # a user's own kernel has no NumPy form
        typical = {s: for_exact(v).typical if _is_prior(v) else v for s, v in self.settings.items()}
        floor = np.sqrt(NOISE_FLOOR * variances(tree.for_exact(self.kernel), typical, X).mean())
        if typical["noise_sd"] > 3 * floor:
            return []
        return [
            f"The noise sd is kept above {floor:.3g}, which is {NOISE_FLOOR**0.5:g} of the prior "
            "sd; with less, float64 cannot factor the covariance. Centre X or lower the amplitude."
        ]

    def clean_predictive(self, draw: Values, new_X: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
        """The mean and variance of f at new rows, and the noise variance, given the settings."""
        process = Process(self.kernel, self.settings_at(draw), X)
        return *process.clean_output(new_X, y), jnp.full(len(new_X), sum(process.variances))

    def predictive(self, draw: Values, new_X: Any, X: Any, y: Any) -> dist.Distribution:
        mean, variance, noise = self.clean_predictive(draw, new_X, X, y)
        return dist.Normal(mean, jnp.sqrt(variance + noise))

    def pointwise(self, draw: Values, X: Any, y: Any) -> Any:
        return Process(self.kernel, self.settings_at(draw), X).leave_one_out(y)

    def replicate(self, key: Any, draw: Values, X: Any, y: Any) -> Any:
        clean_key, noise_key = jax.random.split(key)
        process = Process(self.kernel, self.settings_at(draw), X)
        f = draw["f"] if self.latent else process.draw_clean(clean_key, y)
        return f + jnp.sqrt(process.variances[1]) * jax.random.normal(noise_key, y.shape)

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        return gp_posterior(
            data["X"],
            data["y"],
            tree.for_exact(model.kernel),
            {site: for_exact(value) for site, value in model.settings.items()},
            read_rows=lambda rows: inputs(rows, data["X"].shape[1]),
            latent=self.latent,
            jitter=JITTER,
            noise_floor=NOISE_FLOOR,
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, size=(20, 1))
        y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=20)
        kernel = SquaredExponential(amplitude=1.0, lengthscale=dist.LogNormal(0.0, 0.4))
        return cls(kernel, noise_sd=dist.LogNormal(-1.0, 0.4), mean=0.0), {"X": X, "y": y}


def _gaussian(mean: Any, factor: Any) -> dist.Distribution:
    return dist.MultivariateNormal(mean, scale_tril=factor)


def _is_prior(value: Setting) -> bool:
    return isinstance(value, dist.Distribution)


def _is_number(value: Setting) -> bool:
    return isinstance(value, float)


def _check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(
            f"A Gaussian process takes at most {MOST_ROWS:,} rows, since its memory grows as rows² "
            f"and its time as rows³; X has {count:,}. Use fewer rows, or RBFRegression."
        )
