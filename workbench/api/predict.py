"""Predictions and pointwise densities: what each draw says about observations, averaged."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from workbench.exact.mixture import mixed_prediction
from workbench.results import Array, Classification, Prediction, Values
from workbench.sampling.replay import as_key, in_batches, keys_from, over_draws, sites_at, spanning
from workbench.sampling.runtime import in_parallel
from workbench.sampling.story import Site
from workbench.sampling.target import offered

ROW_BLOCKS = (16, 256, 2048)  # rows are padded to one of these, so that few shapes compile
NEARLY_GAUSSIAN = 0.02  # see _Mixture
MIXED_DRAWS = 1000
QUANTILE_TOLERANCE = 1e-9  # in probability


@dataclass(frozen=True)
class Predictor:
    """The distribution of the observed site given one draw, at new data.

    A model with a `prepare` method takes new rows X, which are predicted in blocks. A plain
    function takes all its arguments at once.
    """

    model: Any
    data: dict[str, Any]  # what the model's own `predictive` method needs, or the new arguments
    site: str
    classes: int | None

    @classmethod
    def of(
        cls,
        model: Any,
        sites: Mapping[str, Site],
        data: dict[str, Any],
        classes: Array | None,
        site: str | None = None,
    ) -> "Predictor":
        observed = [name for name, entry in sites.items() if entry.kind == "observed"]
        if site not in observed and (site is not None or len(observed) != 1):
            raise ValueError(f"Pass site=, one of the observed sites {observed}.")
        needs_data = offered(model, "predictive") or not hasattr(model, "prepare")
        count = None if classes is None else len(classes)
        return cls(model, data if needs_data else {}, site or observed[0], count)

    def distribution(self, draw: Values, X: Any) -> Any:
        """While tracing. X is None for a plain function."""
        if predictive := offered(self.model, "predictive"):
            return predictive(draw, X, **self.data)
        data = self.data if X is None else {"X": X}
        site = sites_at(self.model, data, draw, [self.site])[self.site]
        return spanning(site["fn"], site["value"])

    def summary(self, draw: Values, X: Any) -> Any:
        """While tracing: class probabilities, a mean and variance, or the model's own values."""
        distribution = self.distribution(draw, X)
        if isinstance(distribution, dict):
            return distribution
        if self.classes:
            return jnp.exp(jnp.stack([distribution.log_prob(k) for k in range(self.classes)], -1))
        moments = (distribution.mean, distribution.variance)
        return tuple(jnp.broadcast_to(moment, distribution.shape()) for moment in moments)

    def given_each_draw(self, draws: Values, X: Array, leading: tuple[int, ...]) -> Any:
        """Return `summary` for draws whose leading axes are `leading`."""
        pooled = {name: v.reshape(-1, *v.shape[len(leading) :]) for name, v in draws.items()}
        results = over_draws(
            lambda given, draw: given[0].summary(draw, given[1]), (self, X), pooled
        )
        return jax.tree.map(lambda result: result.reshape(*leading, *result.shape[1:]), results)


def predict(predictor: Predictor, draws: Values, X: Array | None, classes: Array | None) -> Any:
    """Average over `draws`, which have one leading axis."""
    if X is not None and offered(predictor.model, "clean_predictive"):
        return _mix_gaussians(predictor, draws, X)
    blocks = _Blocks(predictor, draws, X)
    if classes is not None:
        return Classification(blocks.average(Predictor.summary), classes)
    if own := offered(predictor.model, "prediction"):
        return own(**blocks.average(Predictor.summary))
    return _Mixture(blocks).prediction()


def _mix_gaussians(predictor: Predictor, draws: Values, X: Array) -> Prediction:
    """For a model whose clean output is still uncertain given a draw. Such draws are dear and
    nearly alike, so each is computed once, and only about MIXED_DRAWS of them."""
    step = max(1, len(next(iter(draws.values()))) // MIXED_DRAWS)
    draws = {name: values[::step] for name, values in draws.items()}
    size = _block_size(X)

    def padded(rows: Array) -> Array:
        return X[np.resize(rows, size)]

    def clean(given: Predictor, draw: Values, X: Any) -> Any:
        return jnp.stack(given.model.clean_predictive(draw, X, **given.data))

    def at(rows: Array) -> Prediction:
        parts = np.concatenate([part[..., : len(rows)] for _, part in run(padded(rows))])
        parts = parts[:1] if np.all(parts == parts[0]) else parts
        return mixed_prediction(np.full(len(parts), 1 / len(parts)), *parts.swapaxes(0, 1))

    run = in_batches(clean, predictor, draws, padded(np.arange(1)))
    return Prediction.in_blocks(at, np.split(np.arange(len(X)), range(size, len(X), size)))


def _block_size(X: Array) -> int:
    return next((size for size in ROW_BLOCKS if size >= len(X)), ROW_BLOCKS[-1])


class _Blocks:
    """Averages over draws, a block of rows and a batch of draws at a time."""

    def __init__(self, predictor: Predictor, draws: Values, X: Array | None) -> None:
        self.predictor, self.draws, self.X = predictor, draws, X
        self.size = 0 if X is None else _block_size(X)

    def average(
        self, function: Callable[..., Any], *by_row: Array, rows: Array | None = None
    ) -> Any:
        """Average `function(predictor, draw, X, *by_row)`, at all the rows or at those chosen."""

        def weighted(results: Any, weights: Any) -> Any:
            return jax.tree.map(lambda r: jnp.tensordot(weights, r.astype(float), 1), results)

        def combine(batches: Any) -> Any:
            total, count = None, len(next(iter(self.draws.values())))
            for used, part in batches:
                part = jax.tree.map(lambda p, used=used: p * (used / count), part)
                total = part if total is None else jax.tree.map(np.add, total, part)
            return total

        if self.X is None:
            run = in_batches(function, self.predictor, self.draws, None, *by_row, reduce=weighted)
            return combine(run(None, *by_row))
        X = self.X
        chosen = np.arange(len(X)) if rows is None else rows

        def block(start: int) -> list[Array]:
            padded = np.resize(chosen[start : start + self.size], self.size)
            return [array[padded] for array in (X, *by_row)]

        run = in_batches(function, self.predictor, self.draws, *block(0), reduce=weighted)
        parts = in_parallel(lambda s: combine(run(*block(s))), range(0, len(chosen), self.size))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(chosen)], *parts)

    def at_each_draw(
        self, function: Callable[..., Any], draws: Any, reduce: Callable[..., Any]
    ) -> Array:
        """Apply `reduce` to `function(predictor, draw, X)` at all the draws at once."""
        if self.X is None:
            return reduce(
                np.concatenate(
                    [r for _, r in in_batches(function, self.predictor, draws, None)(None)]
                )
            )
        X, size = self.X, self.size
        run = in_batches(function, self.predictor, draws, np.resize(X[:size], (size, *X.shape[1:])))
        parts = [
            reduce(
                np.concatenate(
                    [r for _, r in run(np.resize(X[s : s + size], (size, *X.shape[1:])))]
                )
            )
            for s in range(0, len(X), size)
        ]
        return np.concatenate(parts, axis=1)[:, : len(X)]


class _Mixture:
    """The predictive distribution of a number: an equal mixture, with one part for each draw."""

    def __init__(self, blocks: _Blocks) -> None:
        self.blocks = blocks
        self.family: Any = None

        def moments(predictor: Predictor, draw: Values, X: Any, origin: Any) -> Any:
            self.family = _base(predictor.distribution(draw, X))
            mean, variance = predictor.summary(draw, X)
            return mean - origin, (mean - origin) ** 2, variance, variance**2

        # Moments are taken about one draw's mean, so that a large offset costs no digits.
        first = {name: values[:1] for name, values in blocks.draws.items()}
        origin = _Blocks(blocks.predictor, first, blocks.X).average(Predictor.summary)[0]
        offset, square, noise, noise_square = blocks.average(moments, origin)
        self.mean = origin + offset
        self.mean_variance = np.maximum(square - offset**2, 0)
        self.variance = self.mean_variance + noise
        # If the parts are Gaussian and this alike, the mixture's quantiles are a Gaussian's to
        # about 0.001 sd, far inside the Monte Carlo error.
        alike = np.maximum(
            self.mean_variance / self.variance, np.sqrt(np.abs(noise_square / noise**2 - 1))
        )
        self.nearly_gaussian = (alike < NEARLY_GAUSSIAN) & isinstance(self.family, dist.Normal)

    def prediction(self) -> Prediction:
        sds = np.sqrt(self.variance), np.sqrt(self.mean_variance)
        return Prediction(self.mean, *sds, self.quantiles)

    def quantiles(self, levels: Array, of_mean: bool) -> Array:
        blocks, over = self.blocks, functools.partial(np.quantile, q=levels, axis=0)
        if of_mean:
            return blocks.at_each_draw(lambda p, draw, X: p.summary(draw, X)[0], blocks.draws, over)
        if self._has_smooth_cdf():
            return self._invert_cdf(levels)

        def simulate(predictor: Predictor, keyed: Any, X: Any) -> Any:
            return predictor.distribution(keyed[1], X).sample(as_key(keyed[0]))

        keys = keys_from(0, len(next(iter(blocks.draws.values()))))
        inverted = functools.partial(over, method="inverted_cdf")
        return blocks.at_each_draw(simulate, (keys, blocks.draws), inverted)

    def _has_smooth_cdf(self) -> bool:
        family = self.family
        family = (
            _base(family.component_distribution)
            if isinstance(family, dist.MixtureSameFamily)
            else family
        )
        smooth = (dist.Normal, dist.Laplace, dist.Logistic, dist.StudentT)
        return isinstance(family, smooth) and bool(np.isfinite(self.variance).all())

    def _invert_cdf(self, levels: Array) -> Array:
        """Newton's method, kept within Cantelli's bounds by bisection."""

        def cdf_and_density(predictor: Predictor, draw: Values, X: Any, points: Any) -> Any:
            distribution = _base(predictor.distribution(draw, X))
            both = jax.vmap(
                lambda x: (distribution.cdf(x), jnp.exp(distribution.log_prob(x))), -1, -1
            )
            return both(points)

        mean, sd = self.mean[..., None], np.sqrt(self.variance)[..., None]
        points = mean + sd * special.ndtri(levels)
        low, high = mean - sd / np.sqrt(levels), mean + sd / np.sqrt(1 - levels)
        open_rows = ~self.nearly_gaussian.reshape(len(np.atleast_1d(self.mean)), -1).all(axis=1)
        for _ in range(60):
            if not open_rows.any():
                break
            rows: Any = np.flatnonzero(open_rows) if self.blocks.X is not None else ...
            cdf, density = self.blocks.average(cdf_and_density, points, rows=rows)
            gap, at = cdf - levels, points[rows]
            low[rows], high[rows] = (
                np.where(gap < 0, at, low[rows]),
                np.where(gap > 0, at, high[rows]),
            )
            stepped = at - gap / np.maximum(density, 1e-300)
            inside = (stepped >= low[rows]) & (stepped <= high[rows])
            points[rows] = np.where(inside, stepped, (low[rows] + high[rows]) / 2)
            # Newton's error is about the square of the last gap.
            unsettled = ~inside | (gap**2 > QUANTILE_TOLERANCE * levels * (1 - levels))
            open_rows[rows] = unsettled.reshape(len(open_rows[rows]), -1).any(axis=1)
        return np.moveaxis(points, -1, 0)


def _base(distribution: Any) -> Any:
    while isinstance(distribution, dist.ExpandedDistribution | dist.Independent):
        distribution = distribution.base_dist
    return distribution


def new_arguments(model: Any, sites: Mapping[str, Site], new: Mapping[str, Any]) -> dict[str, Any]:
    """A plain function's new data, with None for any observation that it requires and lacks."""
    parameters = inspect.signature(model).parameters
    observed = [
        site.argument for site in sites.values() if site.kind == "observed" and site.argument
    ]
    required = [
        n for n in observed if n in parameters and parameters[n].default is inspect.Parameter.empty
    ]
    return dict.fromkeys(required) | dict(new)
