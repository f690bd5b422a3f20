"""Cheaper forms of a Gaussian process's posterior, for the sampler."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax

from workbench.models import _kernel_tree as tree
from workbench.models._defaults import Scale
from workbench.models._gp_algebra import Process, log_marginal, split_noise
from workbench.models._settings import for_exact, setting, support_bounds
from workbench.models.kernels import Pairs, Stationary, shape_of
from workbench.results import Array, Values

PERIOD_STARTS = 6  # a learnt period has many modes
TABLE_SIZE, TABLE_STRETCH = 80, 2.5  # length scales 13% apart, and further towards the ends


@dataclass(frozen=True)
class Marginal:
    """For a learnt kernel: the settings alone, under y ~ N(mean, K). f is drawn afterwards."""

    model: Any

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

    def __call__(self, X: Any, y: Any, distances: Any, **_: Any) -> None:
        process = Process(self.model.kernel, self.model.sample_settings(), X, distances)
        numpyro.factor("y", log_marginal(process.K, y - process.values["mean"]))

    def complete(
        self, key: Any, values: Values, X: Any, y: Any, distances: Any, **_: Any
    ) -> Values:
        if not self.model.latent:
            return {}
        process = Process(self.model.kernel, self.model.settings_at(values), X, distances)
        return {"f": process.draw_clean(key, y)}

    def starts(self, rng: np.random.Generator, X: Array, **_: Any) -> list[dict[str, Any]]:
        """Start within the priors, and again at a short length scale with little noise.

        From a long length scale, a climb tends to stop where every wiggle is called noise.
        """
        positive = {
            site: for_exact(prior)
            for site, prior in self.model.settings.items()
            if isinstance(prior, dist.Distribution) and _is_positive(prior)
        }

        def within_priors() -> dict[str, Any]:
            return {
                site: np.log(p.typical)
                + np.minimum(p.spread / p.typical, 0.5) * rng.standard_normal(p.shape)
                for site, p in positive.items()
            }

        wiggly = within_priors()
        spacing = Scale.of(X).spread * len(X) ** (-1 / X.shape[1]) * rng.uniform(3, 6)
        for factor, names in tree.sites(self.model.kernel):
            if isinstance(factor, Stationary) and (site := names["lengthscale"]) in positive:
                short = np.log(spacing / factor.units)
                wiggly[site] = short if positive[site].shape else short.mean()
        if "noise_sd" in wiggly:
            wiggly["noise_sd"] -= 1
        periodic = any("period" in site for site in positive)
        return [wiggly, *(within_priors() for _ in range(PERIOD_STARTS if periodic else 1))]


@dataclass(frozen=True)
class Tabulated(Marginal):
    """For one stationary kernel with one learnt length scale: a stand-in that costs n steps.

    The kernel is diagonalised at a table of length scales, and the stand-in interpolates the log
    likelihood between them. NUTS follows it, and one true density a draw corrects the result.
    """

    @staticmethod
    def suits(kernel: Any) -> bool:
        prior = kernel.lengthscale if isinstance(kernel, Stationary) else None
        return isinstance(prior, dist.Distribution) and not prior.shape()

    def data(self, X: Array, y: Array) -> dict[str, Any]:
        kernel, (rows, columns) = self.model.kernel, X.shape
        squared = Pairs(X[:, None], X[None], None, None).squared_distances(kernel.units)
        usual = np.sqrt(squared.mean() / 2 or 1.0) * rows ** (-0.25 / columns)
        centre = np.log(usual * for_exact(kernel.lengthscale).typical) / 2
        lengths = np.exp(centre + TABLE_STRETCH * np.sinh(np.linspace(-2, 2, TABLE_SIZE)))
        along = [
            _diagonalise(_correlation(type(kernel), squared, length), y)[1] for length in lengths
        ]
        table = {"along": np.stack(along, axis=1), "centre": centre, "origin": y.mean()}
        return {"X": X, "y": y, "distances": [squared if columns > 1 else None], "table": table}

    def stand_in(self, table: Any, **_: Any) -> None:
        values = self.model.sample_settings()
        names = tree.sites(self.model.kernel)[0][1]
        offset = (jnp.log(values[names["lengthscale"]]) - table["centre"]) / TABLE_STRETCH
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
def _correlation(family: type[Stationary], squared: Any, lengthscale: Any) -> Any:
    return family().profile(squared / lengthscale**2)


def _diagonalise(C: Any, y: Array) -> tuple[Array, Array]:
    """Return the eigenvectors, and along them the eigenvalues, y less its mean, and all ones."""
    C = np.asarray(C)
    spectrum, axes = np.linalg.eigh(np.where(abs(C) > 1e-30 * C.max(), C, 0))  # no slow subnormals
    return axes, np.stack([np.maximum(spectrum, 0), (y - y.mean()) @ axes, axes.sum(axis=0)])


def _is_positive(prior: dist.Distribution) -> bool:
    lower, upper = support_bounds(prior)
    return bool(np.all(lower == 0) and np.all(upper == np.inf))


@dataclass(frozen=True)
class Diagonalised:
    """For a fixed kernel: f along the eigenvectors of C, where a density costs n steps, not n³.

    With nothing learnt, NUTS samples f, through `u`: a shift and a stretch along each eigenvector.
    That is only a change of variables; the prior and the likelihood of f are then evaluated.
    Otherwise NUTS samples the marginal, and f is drawn afterwards.
    """

    mean: Any
    noise_sd: Any
    latent: bool

    @classmethod
    def data(cls, model: Any, X: Array, y: Array) -> dict[str, Any]:
        C = np.asarray(Process(model.kernel, model.settings, X).C)
        axes, along = _diagonalise(C, y)
        return {"axes": axes, "along": along, "origin": y.mean(), "signal": np.diag(C).mean()}

    def __call__(self, axes: Any, **data: Any) -> None:
        mean, noise_sd = setting("mean", self.mean), setting("noise_sd", self.noise_sd)
        prior, noise, residuals = _along_axes(mean, noise_sd, **data)
        if self._is_learnt():
            numpyro.factor("y", _log_normal(residuals, prior + noise))
            return
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real, (), (len(axes),)))
        f, stretch = _placed(u, prior, noise, residuals)
        numpyro.factor("prior", _log_normal(f, prior) + jnp.log(stretch).sum())
        numpyro.factor("y", _log_normal(residuals - f, noise))

    def complete(self, key: Any, values: Values, axes: Any, **data: Any) -> Values:
        if not self.latent:
            return {}
        mean, noise_sd = values.get("mean", self.mean), values.get("noise_sd", self.noise_sd)
        u = jax.random.normal(key, (len(axes),)) if self._is_learnt() else values["u"]
        return {"f": mean + axes @ _placed(u, *_along_axes(mean, noise_sd, **data))[0]}

    def starts(self, rng: np.random.Generator, **_: Any) -> list[dict[str, Any]]:
        return [{}] * (3 if self._is_learnt() else 1)

    def _is_learnt(self) -> bool:
        return any(isinstance(value, dist.Distribution) for value in (self.mean, self.noise_sd))


def _along_axes(mean: Any, noise_sd: Any, along: Any, origin: Any, signal: Any) -> Any:
    """The variance of f, the variance of y given f, and y - mean."""
    spectrum, targets, ones = along
    jitter, noise = split_noise(noise_sd, signal)
    return spectrum + jitter + 1e-300, noise, targets - (mean - origin) * ones


def _placed(u: Any, prior: Any, noise: Any, residuals: Any) -> tuple[Any, Any]:
    share = prior / (prior + noise)
    stretch = jnp.sqrt(share) * jnp.sqrt(noise)
    return share * residuals + stretch * u, stretch


def _log_normal(values: Any, variances: Any) -> Any:
    return -jnp.sum(jnp.log(2 * np.pi * variances) + values**2 / variances, axis=-1) / 2
