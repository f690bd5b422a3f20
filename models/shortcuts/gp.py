"""Cheaper forms of a Gaussian process's posterior: f is integrated out, and drawn afterwards."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.scipy.linalg import solve_triangular

from workbench.contract import vetted
from workbench.models.defaults.scales import Scale
from workbench.models.kernels import DampedPeriodic, Pairs, Stationary
from workbench.models.parts import kernel_tree as tree
from workbench.models.parts import priors
from workbench.models.parts.gp_algebra import Process, log_marginal, split_noise
from workbench.models.parts.gp_series import Series
from workbench.models.parts.settings import is_learnt, setting, shape_of, support_bounds
from workbench.models.shortcuts.gaussian_block import along_axes
from workbench.results import Array, Tensor, Values

PERIOD_STARTS = 6  # a learnt period has many modes
TABLE_SIZE, TABLE_REACH = 80, 2.5  # length scales 13% apart, and further towards the ends


@vetted
@dataclass(frozen=True)
class Marginal:
    """For a learnt kernel: the settings alone, under y ~ N(mean, K). f is drawn afterwards."""

    model: Any  # a GaussianProcess

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        """Measure distances once, where one length scale serves several columns."""
        pairs = Pairs(X[:, None], X[None], None, None)
        distances = [
            pairs.squared_distances(factor.units)
            if isinstance(factor, Stationary)
            and not shape_of(factor.lengthscale)
            and X.shape[1] > 1
            else None
            for factor in tree.factors(self.model.kernel)
        ]
        return {"X": X, "y": y, "distances": distances}

    def __call__(self, X: Tensor, y: Tensor, distances: list[Tensor | None], **_: object) -> None:
        process = Process(self.model.kernel, self._settings(), X, distances)
        numpyro.factor("y", log_marginal(process.K, y - process.values["mean"]))

    def complete(self, key: jax.Array, values: Values, **data: Tensor) -> Values:
        process = self._process(values, data)
        return {"f": process.draw_clean(key, data["y"])} if self.model.draws_f else {}

    def log_completion(self, values: Values, **data: Tensor) -> jax.Array | float:
        """log p(f | y), less the density of any `u` that stood for f."""
        if not self.model.draws_f:
            return 0.0
        process = self._process(values, data)
        factor, noise = process.clean_factor(), process.variances[1]
        f, y = (each - process.values["mean"] for each in (values["f"], data["y"]))
        # With f = factor a, a has precision root root' and a mean of its inverse times `pull`.
        root = jnp.linalg.cholesky(factor.T @ factor / noise + jnp.eye(len(y)))
        a, pull = solve_triangular(factor, f, lower=True), y @ factor / noise
        white = a @ root - solve_triangular(root, pull, lower=True)
        log_volume = jnp.log(jnp.diag(root) / jnp.diag(factor)).sum()
        return log_volume - (white @ white - jnp.sum(values.get("u", 0.0) ** 2)) / 2

    def _settings(self) -> Values:
        return {site: setting(site, value) for site, value in self.model.settings.items()}

    def _process(self, values: Values, data: dict[str, Any]) -> Process:
        settings = self.model.settings_at(values)
        return Process(self.model.kernel, settings, data["X"], data["distances"])

    def starts(self, rng: np.random.Generator, **data: Array) -> list[dict[str, Any]]:
        """Start within the priors, and again at a short length scale with little noise.

        From a long length scale, Newton's method tends to stop where every wiggle is called noise.
        """
        X = data["X"]
        positive = {
            site: (prior.shape(), *priors.typical_and_spread(prior))
            for site, prior in self.model.settings.items()
            if is_learnt(prior) and _is_positive(prior)
        }

        def within_priors() -> dict[str, Any]:
            return {
                site: np.log(centre) + np.minimum(spread / centre, 0.5) * rng.standard_normal(shape)
                for site, (shape, centre, spread) in positive.items()
            }

        wiggly = within_priors()
        spacing = Scale.of(X).spread * len(X) ** (-1 / X.shape[1]) * rng.uniform(3, 6)
        for factor, names in tree.sites(self.model.kernel):
            if isinstance(factor, Stationary) and (site := names["lengthscale"]) in positive:
                short = np.log(spacing / factor.units)
                wiggly[site] = short if positive[site][0] else short.mean()
        if "noise_sd" in wiggly:
            wiggly["noise_sd"] -= 1
        periodic = any(
            names.get("period") in positive for _, names in tree.sites(self.model.kernel)
        )
        return [wiggly, *(within_priors() for _ in range(PERIOD_STARTS if periodic else 1))]


@vetted
@dataclass(frozen=True)
class Filtered(Marginal):
    """For a long series: the same by Kalman's filter, where a density costs n steps, not n³."""

    complete, starts = Marginal.complete, Marginal.starts  # a new story inherits neither

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        return {"X": X, "y": y, "order": np.argsort(X[:, 0], kind="stable")}

    def __call__(self, **data: Tensor) -> None:  # type: ignore[override]
        series = Series(self.model.kernel, self._settings(), data["X"], known_order=data["order"])
        numpyro.factor("y", series.marginal().log_prob(data["y"]))
        if not self.model.learns:  # the chains need something to move, though f owes it nothing
            numpyro.sample("u", dist.Normal())

    def log_completion(self, values: Values, **data: Tensor) -> jax.Array | float:
        """Given y, f has precision C⁻¹ + I / σ², and its determinant is |K| / |C| |σ² I|."""
        if not self.model.draws_f:
            return 0.0
        series = self._process(values, data)
        mean = jnp.full_like(data["y"], series.values["mean"])
        offset = values["f"] - series.smoothed(data["y"] - mean)
        noise = _log_normal(offset - mean, series.variances[1])
        joint = series.prior().log_prob(offset) + noise
        return joint - series.marginal().log_prob(mean) + values.get("u", 0.0) ** 2 / 2

    def _process(self, values: Values, data: dict[str, Any]) -> Series:
        settings = self.model.settings_at(values)
        return Series(self.model.kernel, settings, data["X"], known_order=data["order"])


@vetted
@dataclass(frozen=True)
class Tabulated(Marginal):
    """For one stationary kernel with one learnt length scale: a stand-in that costs n steps.

    The kernel is diagonalised at a table of length scales, and the stand-in interpolates the log
    likelihood between them. NUTS follows it, and one true density a draw corrects the result.
    """

    @staticmethod
    def suits(kernel: object) -> bool:
        if not isinstance(kernel, Stationary) or isinstance(kernel, DampedPeriodic):
            return False
        return is_learnt(kernel.lengthscale) and not kernel.lengthscale.shape()

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        kernel, (rows, columns) = self.model.kernel, X.shape
        squared = Pairs(X[:, None], X[None], None, None).squared_distances(kernel.units)
        usual = np.sqrt(squared.mean() / 2 or 1.0) * rows ** (-0.25 / columns)
        centre = np.log(usual * priors.typical(kernel.lengthscale)) / 2
        lengths = np.exp(centre + TABLE_REACH * np.sinh(np.linspace(-2, 2, TABLE_SIZE)))
        along = [
            _diagonalise(_correlation(type(kernel), squared, length), y)[1] for length in lengths
        ]
        table = {"along": np.stack(along, axis=1), "centre": centre, "origin": y.mean()}
        return {"X": X, "y": y, "distances": [squared if columns > 1 else None], "table": table}

    def stand_in(self, table: Tensor, **_: object) -> None:
        values = self._settings()
        names = tree.sites(self.model.kernel)[0][1]
        offset = (jnp.log(values[names["lengthscale"]]) - table["centre"]) / TABLE_REACH
        place = jnp.clip((jnp.arcsinh(offset) + 2) / 4 * (TABLE_SIZE - 1), 1, TABLE_SIZE - 2.001)
        spectrum, *rest = lax.dynamic_slice_in_dim(table["along"], place.astype(int) - 1, 4, axis=1)
        signal = values[names["amplitude"]] ** 2
        prior, noise, residuals = _along_axes(
            values["mean"], values["noise_sd"], (signal * spectrum, *rest), table["origin"], signal
        )
        a, b, c, d = _log_normal(residuals, prior + noise)
        t = place - jnp.floor(place)  # Catmull and Rom's cubic, whose slope is continuous
        cubic = c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))
        numpyro.factor("y", b + t * cubic / 2)


@functools.partial(jax.jit, static_argnums=0)
def _correlation(family: type[Stationary], squared: Tensor, lengthscale: Tensor) -> Tensor:
    return family().profile(squared / lengthscale**2)


def _diagonalise(C: Tensor, y: Array) -> tuple[Array, Array]:
    """Return the eigenvectors, and along them the eigenvalues, y less its mean, and all ones."""
    C = np.asarray(C)
    spectrum, axes = np.linalg.eigh(np.where(abs(C) > 1e-30 * C.max(), C, 0))  # no slow subnormals
    return axes, np.stack([np.maximum(spectrum, 0), (y - y.mean()) @ axes, axes.sum(axis=0)])


def _is_positive(prior: dist.Distribution) -> bool:
    lower, upper = support_bounds(prior)
    return bool(np.all(lower == 0) and np.all(upper == np.inf))


@vetted
@dataclass(frozen=True)
class Diagonalised(Marginal):
    """For a fixed kernel: along the eigenvectors of C, where a density costs n steps, not n³.

    If nothing is learnt, NUTS samples f itself, non-centred as `u`.
    """

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        C = np.asarray(Process(self.model.kernel, self.model.settings, X).C)
        axes, along = _diagonalise(C, y)
        spectrum = {"along": along, "origin": y.mean(), "signal": np.diag(C).mean()}
        return {"X": X, "y": y, "distances": (), "axes": axes, "spectrum": spectrum}

    def __call__(self, spectrum: Values, **_: object) -> None:  # type: ignore[override]
        values = self._settings()
        prior, noise, residuals = _along_axes(values["mean"], values["noise_sd"], **spectrum)
        numpyro.factor("y", _log_normal(residuals, prior + noise))
        if not self.model.learns:
            numpyro.sample("u", dist.Normal().expand(prior.shape).to_event())

    def complete(self, key: jax.Array, values: Values, **data: Tensor) -> Values:
        if not self.model.draws_f:
            return {}
        mean, noise_sd = (self.model.settings_at(values)[name] for name in ("mean", "noise_sd"))
        prior, noise, residuals = _along_axes(mean, noise_sd, **data["spectrum"])
        shift, sd = along_axes(jnp.sqrt(prior / noise), residuals / jnp.sqrt(noise))
        u = jax.random.normal(key, prior.shape) if self.model.learns else values["u"]
        return {"f": mean + data["axes"] @ (jnp.sqrt(prior) * (shift + sd * u))}

    def starts(self, rng: np.random.Generator, **_: Array) -> list[dict[str, Any]]:
        return [{}] * (3 if self.model.learns else 1)


def _along_axes(
    mean: Tensor, noise_sd: Tensor, along: Tensor, origin: Tensor, signal: Tensor
) -> Tensor:
    """The variance of f, the variance of y given f, and y - mean."""
    spectrum, targets, ones = along
    jitter, noise = split_noise(noise_sd, signal)
    return spectrum + jitter + 1e-300, noise, targets - (mean - origin) * ones


def _log_normal(values: Tensor, variances: Tensor) -> Tensor:
    return -jnp.sum(jnp.log(2 * np.pi * variances) + values**2 / variances, axis=-1) / 2
