"""Cheaper forms of a Gaussian process's posterior, for the sampler."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.models import _kernel_tree as tree
from workbench.models._defaults import Scale
from workbench.models._gp_algebra import Process, log_marginal, split_noise
from workbench.models._settings import for_exact, setting, support_bounds
from workbench.models.kernels import Pairs, Stationary, shape_of
from workbench.results import Array, Values

PERIOD_STARTS = 6  # a learnt period has many modes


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

    def __call__(self, X: Any, y: Any, distances: Any) -> None:
        process = Process(self.model.kernel, self.model.sample_settings(), X, distances)
        numpyro.factor("y", log_marginal(process.K, y - process.values["mean"]))

    def complete(self, key: Any, values: Values, X: Any, y: Any, distances: Any) -> Values:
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
        spectrum, axes = np.linalg.eigh(C)
        origin = y.mean()  # taken out first, so that a large offset costs no digits
        along = np.stack([np.maximum(spectrum, 0), (y - origin) @ axes, axes.sum(axis=0)])
        return {"axes": axes, "along": along, "origin": origin, "signal": np.diag(C).mean()}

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
    return dist.Normal(0.0, jnp.sqrt(variances)).log_prob(values).sum()
