"""Gaussian process regression (KCL-4)."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, is_vetted, vetted
from workbench.exact.gp import gp_posterior
from workbench.exact.gp_series import series_posterior
from workbench.exact.kernels import GivenProcess, variances
from workbench.exact.posterior import Posterior
from workbench.models.defaults.scales import Scale, default_noise_sd, log_normal, output_scale
from workbench.models.kernels import Kernel, SquaredExponential, check_kernel
from workbench.models.parts import kernel_tree as tree
from workbench.models.parts import priors
from workbench.models.parts.gp_algebra import JITTER, NOISE_FLOOR, Process
from workbench.models.parts.gp_limits import MOST_ROWS, check_rows, is_filtered
from workbench.models.parts.gp_series import Series
from workbench.models.parts.inputs import Matrix, Numbers, new_rows
from workbench.models.parts.model import Model
from workbench.models.parts.references import for_exact, kernel_for_exact
from workbench.models.parts.settings import Positive, Real, Setting, Switch, is_learnt, setting
from workbench.models.shortcuts.gp import Diagonalised, Filtered, Marginal, Tabulated
from workbench.results import Array, NoReference, Tensor, Values

MOST_KEPT_ALONE = 10_000  # rows of an f that is all there is to draw


def _read_kernel(name: str, kernel: Any) -> Kernel:
    kernel = SquaredExponential() if kernel is None else kernel
    check_kernel(kernel)
    tree.check_names(kernel)
    return kernel


@vetted
@dataclass(frozen=True)
class GaussianProcess(Model):
    """A Gaussian process observed with noise. X is (n, d) and y is (n,).

    Model:      f ~ N(mean, C),  C_ij = kernel(x_i, x_j),  y | f ~ N(f, noise_sd² I)
    Marginal:   y ~ N(mean, K),  K = C + noise_sd² I
    Posterior:  f | y ~ N(mean + C K⁻¹ (y - mean), C - C K⁻¹ C)

    Args:
        kernel: One of the kernels, or a sum or product of them.
        noise_sd: Left out, it is learnt.
        mean: Left out, it is fixed at the mean of y.
        latent: If False, the story is the marginal, and f is not drawn. Left out, it is drawn for
            up to 3,000 rows.

    Time is linear in the rows for one input and a kernel made of Matern12, Matern32, Matern52,
    DampedPeriodic and White. Otherwise it is cubic.

    Example:
        >>> _, data = GaussianProcess.example()
        >>> fit = wb.fit(GaussianProcess(Matern52(amplitude=1.0)), data)
        >>> fit.draws["f"].shape
        (4, 1000, 20)
    """

    kernel: Annotated[Kernel, _read_kernel] = field(default_factory=SquaredExponential)
    noise_sd: Positive = None
    mean: Real = None
    latent: Annotated[bool | None, Switch()] = None

    dims: ClassVar = {"f": ("row",), "y": ("row",), "lengthscale": ("feature",)}
    mathematics: ClassVar = (
        r"f \sim \mathcal{N}(m, C), \quad C_{ij} = k(x_i, x_j)",
        r"y_i \mid f \sim \mathcal{N}(f_i, \sigma^2)",
        r"y \sim \mathcal{N}(m, C + \sigma^2 I)",
    )

    def __call__(self, X: Matrix, y: Numbers | None = None) -> None:
        check_rows(self.kernel, X)
        values = {site: setting(site, value) for site, value in self.settings.items()}
        process = self.process(values, X)
        if not self.draws_f:
            numpyro.sample("y", process.marginal(), obs=y)
            return
        f = numpyro.sample("f", process.prior())
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(f, jnp.sqrt(process.variances[1])), obs=y)

    @property
    def settings(self) -> dict[str, Setting]:
        """Every setting, fixed or learnt, by site name."""
        return tree.settings(self.kernel) | {"noise_sd": self.noise_sd, "mean": self.mean}

    @property
    def marginal(self) -> Self:
        return replace(self, latent=False)

    def settings_at(self, draw: Values) -> dict[str, Tensor]:
        return {site: draw[site] if is_learnt(v) else v for site, v in self.settings.items()}

    def process(self, values: Values, X: Tensor) -> Process:
        """The algebra at one value of the settings, in the form that is quickest for these rows."""
        return (Series if is_filtered(self.kernel, X) else Process)(self.kernel, values, X)

    @property
    def draws_f(self) -> bool:
        return self.latent is not False

    @property
    def learns(self) -> bool:
        """Whether any setting is learnt, or will be once the defaults are filled in."""
        given = (value for site, value in self.settings.items() if site != "mean")
        return is_learnt(self.mean) or any(value is None or is_learnt(value) for value in given)

    def check(self, X: Array, y: Array | None = None) -> None:
        tree.check_columns(self.kernel, X.shape[1])
        if y is not None:
            check_rows(self.kernel, X)
            if not isinstance(self.noise_sd, float) and len(y) > 1 and not np.ptp(y):
                raise ValueError("y is constant, so there is no noise to learn. Fix noise_sd.")

    def leaves_out(self, name: str) -> bool:
        return name == "kernel" or getattr(self, name) is None  # a kernel keeps what it was given

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
        # A mean that the user fixed leaves the kernel to explain how far y lies from it.
        output = output_scale(y, self.mean if isinstance(self.mean, float) else True)
        kernel = tree.with_defaults(self.kernel, Scale.of(X), log_normal(output.spread, 1.0))
        return {
            "kernel": kernel,
            "noise_sd": default_noise_sd(Scale.of(y)),
            "mean": float(output.centre),
            "latent": len(X) <= (MOST_ROWS if self.learns else MOST_KEPT_ALONE),
        }

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]]:
        if not (self.draws_f or self.learns):
            raise ValueError(
                "With every setting fixed and latent=False there is nothing to sample. "
                "Pass latent=True to draw f, or use model.exact(X, y)."
            )
        fixed = not any(map(is_learnt, tree.settings(self.kernel).values()))
        dense = Diagonalised if fixed else Tabulated if Tabulated.suits(self.kernel) else Marginal
        form = (Filtered if is_filtered(self.kernel, X) else dense)(self)
        return form, form.data(X, y)

    def notes(self, X: Array, y: Array) -> list[str]:
        if not all(is_vetted(type(factor)) for factor in tree.factors(self.kernel)):
            return []  # a user's own kernel has no NumPy form
        typical = {site: priors.typical(value) for site, value in self.settings.items()}
        some = X[:MOST_ROWS]  # where there are more, every row has the same variance
        signal = variances(kernel_for_exact(self.kernel), typical, some).mean()
        floor = np.sqrt(NOISE_FLOOR * signal)
        if typical["noise_sd"] > 3 * floor:
            return []
        return [
            f"The noise sd is kept above {floor:.3g}, which is {NOISE_FLOOR**0.5:g} of the prior "
            "sd; with less, float64 cannot factor the covariance. Centre X or lower the amplitude."
        ]

    def clean_predictive(
        self, draw: Values, new_X: Tensor, X: Tensor, y: Tensor
    ) -> tuple[Tensor, ...]:
        """The mean and variance of f at new rows, and the noise variance, given the settings."""
        process = self.process(self.settings_at(draw), X)
        return *process.clean_output(new_X, y), jnp.full(len(new_X), sum(process.variances))

    def predictive(self, draw: Values, new_X: Tensor, X: Tensor, y: Tensor) -> dist.Distribution:
        mean, variance, noise = self.clean_predictive(draw, new_X, X, y)
        return dist.Normal(mean, jnp.sqrt(variance + noise))

    def new_outputs(
        self, key: Tensor, draw: Values, new_X: Tensor, X: Tensor, y: Tensor, noisy: bool
    ) -> jax.Array:
        """One joint draw of f at new rows, or of y if `noisy`."""
        check_rows(self.kernel, new_X)
        clean_key, noise_key = jax.random.split(key)
        kind = Series if is_filtered(self.kernel, max(X, new_X, key=len)) else Process
        process = kind(self.kernel, self.settings_at(draw), X)
        f = process.draw_new(clean_key, new_X, y)
        return f + noisy * jnp.sqrt(sum(process.variances)) * jax.random.normal(noise_key, f.shape)

    def weighted_outputs(
        self, draw: Values, runs: Tensor, weights: Tensor, X: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean and variance of a weighted sum of f, over each run of new rows."""
        return self.process(self.settings_at(draw), X).weighted_sums(runs, weights, y)

    def pointwise(self, draw: Values, X: Tensor, y: Tensor) -> jax.Array:
        return self.process(self.settings_at(draw), X).leave_one_out(y)

    def replicate(self, key: Tensor, draw: Values, X: Tensor, y: Tensor) -> Tensor:
        clean_key, noise_key = jax.random.split(key)
        process = self.process(self.settings_at(draw), X)
        f = draw["f"] if self.draws_f else process.draw_clean(clean_key, y)
        return f + jnp.sqrt(process.variances[1]) * jax.random.normal(noise_key, y.shape)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        X, y = data["X"], data["y"]
        given = GivenProcess(
            X,
            y,
            kernel_for_exact(model.kernel),
            {site: for_exact(value) for site, value in model.settings.items()},
            JITTER,
            NOISE_FLOOR,
        )
        asked = given, lambda rows: new_rows(rows, X.shape[1]), model.draws_f
        if not is_filtered(self.kernel, X):
            return gp_posterior(*asked)
        if model.draws_f and len(X) <= MOST_ROWS:
            with suppress(NoReference):  # where it is affordable, the dense answer has all of f
                return gp_posterior(*asked)
        return series_posterior(*asked)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.uniform(-3, 3, size=(20, 1))
        y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=20)
        kernel = SquaredExponential(amplitude=1.0, lengthscale=dist.LogNormal(0.0, 0.4))
        return cls(kernel, noise_sd=dist.LogNormal(-1.0, 0.4), mean=0.0), {"X": X, "y": y}
