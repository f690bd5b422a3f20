"""The predictive distribution of a number: an equal mixture, with one part for each draw."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from workbench.api.prediction.blocks import Blocks
from workbench.api.prediction.predictor import Draw, Predictor
from workbench.results import Array, Prediction, Values
from workbench.stories.terms import unwrap

NEARLY_GAUSSIAN = 0.02  # see Mixture
QUANTILE_TOLERANCE = 1e-9  # in probability
SMOOTH_CDF = (dist.Normal, dist.Laplace, dist.Logistic, dist.StudentT)


class Mixture:
    """Finds the moments at once, and quantiles and draws when they are asked for."""

    def __init__(self, blocks: Blocks, family: dist.Distribution) -> None:
        def about(predictor: Predictor, draw: Draw, rows: Values, origin: Any) -> Any:
            mean, variance, smooth = predictor.moments(draw, rows)
            return mean - origin, smooth - origin, (smooth - origin) ** 2, variance, variance**2

        first = blocks.some_draws(slice(1)).average(Predictor.moments)
        if np.isnan(first).any():  # how NumPyro says that it has no formula, for some distributions
            blocks = replace(blocks, predictor=replace(blocks.predictor, trusts_formulas=False))
        self.blocks = blocks
        # Moments are taken about one draw's mean, so that a large offset costs no digits.
        origin = np.where(np.isfinite(first.mean), first.mean, 0.0)
        offset, smooth_offset, square, noise, noise_square = blocks.average(about, origin)
        with np.errstate(invalid="ignore", divide="ignore"):
            self.mean, self._shift = origin + offset, offset - smooth_offset
            self.mean_variance = np.maximum(square - smooth_offset**2, 0)
            self.variance = np.where(np.isinf(offset), np.inf, self.mean_variance + noise)
            # If the parts are Gaussian and this alike, the mixture's quantiles are a Gaussian's to
            # about 0.001 sd, far inside the Monte Carlo error.
            alike = np.maximum(
                self.mean_variance / self.variance, np.sqrt(np.abs(noise_square / noise**2 - 1))
            )
        self._nearly_gaussian = (alike < NEARLY_GAUSSIAN) & (type(family) is dist.Normal)
        if isinstance(family, dist.MixtureSameFamily):
            family = unwrap(family.component_distribution)[0]
        self._has_cdf = type(family) in SMOOTH_CDF and bool(np.isfinite(self.variance).all())

    def prediction(self) -> Prediction:
        sds = np.sqrt(self.variance), np.sqrt(self.mean_variance)
        return Prediction(self.mean, *sds, self.quantiles, simulate=self.simulate)

    def quantiles(self, levels: Array, of_mean: bool) -> Array:
        over_draws: Any = partial(np.quantile, q=levels, axis=0)
        if of_mean:
            return self.blocks.reduce_draws(_smooth_mean, over_draws) + self._shift
        if self._has_cdf:
            return self._invert_cdf(levels)
        inverted = partial(over_draws, method="inverted_cdf")
        return self.blocks.reduce_draws(Predictor.observation, inverted)

    def simulate(self, seed: int, of_mean: bool) -> Array:
        if of_mean:
            return self.blocks.every_draw(_smooth_mean, self.mean.size) + self._shift
        return replace(self.blocks, seed=seed).every_draw(Predictor.observation, self.mean.size)

    def _invert_cdf(self, levels: Array) -> Array:
        """Newton's method, kept within Cantelli's bounds by bisection."""

        def cdf_and_density(predictor: Predictor, draw: Draw, rows: Values, points: Any) -> Any:
            family = unwrap(predictor.distribution(draw, rows))[0]
            return jax.vmap(lambda x: (family.cdf(x), jnp.exp(family.log_prob(x))), -1, -1)(points)

        mean, sd = self.mean[..., None], np.sqrt(self.variance)[..., None]
        points = mean + sd * special.ndtri(levels)
        low, high = mean - sd / np.sqrt(levels), mean + sd / np.sqrt(1 - levels)
        open_rows = ~self._nearly_gaussian.reshape(len(np.atleast_1d(self.mean)), -1).all(axis=1)
        for _ in range(60):
            if not open_rows.any():
                break
            chosen = np.flatnonzero(open_rows) if self.blocks.rows else None
            rows: Any = ... if chosen is None else chosen
            cdf, density = self.blocks.average(cdf_and_density, points, chosen=chosen)
            gap, at = cdf - levels, points[rows]
            low[rows] = np.where(gap < 0, at, low[rows])
            high[rows] = np.where(gap > 0, at, high[rows])
            stepped = at - gap / np.maximum(density, 1e-300)
            inside = (stepped >= low[rows]) & (stepped <= high[rows])
            points[rows] = np.where(inside, stepped, (low[rows] + high[rows]) / 2)
            # Newton's error is about the square of the last gap.
            unsettled = ~inside | (gap**2 > QUANTILE_TOLERANCE * levels * (1 - levels))
            open_rows[rows] = unsettled.reshape(len(open_rows[rows]), -1).any(axis=1)
        return np.moveaxis(points, -1, 0)


def _smooth_mean(predictor: Predictor, draw: Draw, rows: Values) -> jax.Array:
    return predictor.moments(draw, rows).smooth_mean
