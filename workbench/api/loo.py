"""Leave-one-out densities by Pareto-smoothed importance sampling, a block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from workbench.api.base_fit import BaseFit
from workbench.api.observations import pointwise_log_likelihood
from workbench.api.prediction.stencil import Expansion, stencil_for
from workbench.contract import Contract
from workbench.progress import advance, task
from workbench.results import Array, Values
from workbench.runtime import in_float64, over_blocks
from workbench.stories.batching import in_batches
from workbench.stories.tracing import trace

BLOCK_ELEMENTS = 2**23  # log densities held at once: 64 MB
BLOCK_ROWS = 2048
ALWAYS_SMOOTHED = 5000  # with more terms than this, those with level weights skip the smoothing
LEVEL = 1.0  # weights are level if their logs span less than this


class Terms(NamedTuple):
    """For each observation: log p(y_i | the others), log p(y_i | all), and Pareto's k."""

    elpd: Array
    fitted: Array
    pareto_k: Array


class _Quick(NamedTuple):
    """Terms that were found without smoothing, and which of them need none."""

    elpd: Array
    fitted: Array
    settled: Array


def leave_one_out(fit: BaseFit) -> Terms:
    """Weights that are nearly level have no tail to smooth or to diagnose; their k is NaN.

    That is almost every row of a long table, and sorting their weights would take most of the time.
    """
    densities = _Densities(fit, fit.latent_draws(), fit.likelihood.seen_rows)
    terms, rows = Terms(*np.full((3, densities.size), np.nan)), np.arange(densities.size)
    if densities.size > ALWAYS_SMOOTHED:
        for quickly in (densities.by_stencil, densities.unsmoothed):
            if len(rows) and (found := quickly(rows)):
                terms.elpd[rows], terms.fitted[rows], settled = found
                rows = rows[~settled]
    efficiency = _relative_efficiency(fit)
    with task(total=len(rows), unit="rows"):
        for block, log_density in densities.at(rows):
            smoothed = _smoothed(log_density, efficiency)
            for whole, part in zip(terms, smoothed, strict=True):
                whole[block] = part
            advance(len(block))
    return terms


def _smoothed(log_density: Array, efficiency: float) -> Terms:
    """`log_density` is (rows, draws)."""
    count = log_density.shape[1]
    log_weights, pareto_k = np.empty_like(log_density), np.full(len(log_density), np.nan)
    for row, values in enumerate(log_density):
        try:
            log_weights[row], pareto_k[row] = array_stats.psislw(values, efficiency, axis=-1)
        except ValueError:  # the largest weights are equal, as under a step-function likelihood
            log_weights[row] = -values - logsumexp(-values)
    elpd = logsumexp(log_weights + log_density, axis=1)
    return Terms(elpd, logsumexp(log_density, axis=1) - np.log(count), pareto_k)


def _relative_efficiency(fit: BaseFit) -> float:
    """ArviZ's choice: the mean over parameters of effective draws for each draw."""
    flat = np.concatenate([v.reshape(*v.shape[:2], -1) for v in fit.draws.values()], axis=-1)
    chains, draws, size = flat.shape
    ess = array_stats.ess(flat[..., :: 1 + size // 200], chain_axis=0, draw_axis=1, method="mean")
    mean = np.nanmean(ess) / (chains * draws) if chains > 1 and np.isfinite(ess).any() else 1.0
    return float(mean)


class _Densities:
    """Each observation's log density at each draw.

    Where a model treats its rows independently, it is run on a block of them at a time. Any other
    story is run on all its data, and only the terms that are asked for are kept.
    """

    def __init__(self, fit: BaseFit, draws: Values, seen_rows: Values) -> None:
        self.draws, self.count = draws, len(next(iter(draws.values())))
        shapes = _term_shapes(fit, draws)
        seen = [
            np.ravel(seen_rows.get(name, np.ones(shape, bool))) for name, shape in shapes.items()
        ]
        self.positions = np.flatnonzero(np.concatenate(seen))  # among all the terms, seen or not
        self.size = len(self.positions)
        contract = Contract(fit.model)
        self.rows = {name: fit.data[name] for name in contract.by_row if name in fit.data}
        self.by_rows = bool(
            contract.prepare
            and not (contract.pointwise or contract.predictive or seen_rows)
            and {len(value) for value in self.rows.values()} == {self.size}
            and self.size > BLOCK_ROWS
            and all(self.size not in values.shape[1:] for values in draws.values())
        )
        whole = {n: v for n, v in fit.data.items() if not (self.by_rows and n in self.rows)}
        self.given = (fit.model, whole, fit.observed)

    def by_stencil(self, rows: Array) -> _Quick | None:
        """Weights that are all but quadratic in the parameters are level too."""
        points = stencil_for(self.draws, len(rows)) if self.by_rows else None
        if points is None:
            return None
        axes = len(next(iter(points.values())))

        def along_axis(given: Any, axis: Values, chosen: Any) -> Any:
            values = jax.vmap(_terms, (None, 0, None))(given, axis, chosen)
            relative = jnp.exp(values - values[0])
            return values[0], *Expansion.of(relative), *Expansion.of(1 / relative)

        def reduce(parts: Any, weights: Any) -> Any:
            return jnp.stack([weights @ part for part in parts])

        first = self._chosen(0, BLOCK_ROWS, rows)
        run = in_batches(along_axis, self.given, points, first, reduce=reduce)

        def block(start: int) -> Array:
            batches = run(self._chosen(start, BLOCK_ROWS, rows))
            with np.errstate(all="ignore"):
                centre, *parts = np.sum([used / axes * part for used, part in batches], axis=0)
                density, inverse = Expansion(*parts[:3]), Expansion(*parts[3:])
                settled = density.is_trusted(self.count) & inverse.is_trusted(self.count)
                logs = np.log([density.mean, inverse.mean])
                return np.array([centre - logs[1], centre + logs[0], settled])

        elpd, fitted, settled = _in_blocks(block, len(rows), BLOCK_ROWS)
        return _Quick(elpd, fitted, settled > 0)

    def unsmoothed(self, rows: Array) -> _Quick:
        """Plain importance sampling, which is enough where the weights are level."""

        def reduce(values: Any, weights: Any) -> Any:
            high, low = values.max(axis=0), values.min(axis=0)
            relative = jnp.exp(values - high)
            return high, low, weights @ relative, weights @ (1 / relative)

        size = BLOCK_ROWS if self.by_rows else self.size
        run = in_batches(_terms, self.given, self.draws, self._chosen(0, size, rows), reduce=reduce)

        def block(start: int) -> Array:
            found = np.tile([[-np.inf], [np.inf], [-np.inf], [-np.inf]], size)
            with np.errstate(all="ignore"):
                for used, (high, low, mean, inverse) in run(self._chosen(start, size, rows)):
                    share = used / self.count
                    found[0], found[1] = np.maximum(found[0], high), np.minimum(found[1], low)
                    found[2] = np.logaddexp(found[2], np.log(share * mean) + high)
                    found[3] = np.logaddexp(found[3], np.log(share * inverse) - high)
            return found

        high, low, fitted, inverse = _in_blocks(block, len(rows), size)
        return _Quick(-inverse, fitted, high - low < LEVEL)

    def at(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of `rows`, each with its log densities as (rows, draws)."""
        if not len(rows):
            return
        size = min(max(1, BLOCK_ELEMENTS // self.count), self.size)
        run = in_batches(_terms, self.given, self.draws, self._chosen(0, size, rows))
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            parts = [part[:, : len(block)].T for _, part in run(self._chosen(start, size, rows))]
            yield block, np.concatenate(parts, axis=1)

    def _chosen(self, start: int, size: int, rows: Array) -> Any:
        """A block of rows, padded to `size`: their data, or else their positions."""
        padded = self.positions[np.resize(rows[start : start + size], size)]
        return {key: value[padded] for key, value in self.rows.items()} if self.by_rows else padded


def _in_blocks(block: Callable[[int], Array], count: int, size: int) -> Array:
    """Join the columns that `block` gives from each start, without the last one's padding."""
    return np.concatenate(over_blocks(block, range(0, count, size)), axis=1)[:, :count]


def _terms(given: Any, draw: Values, chosen: Any) -> Any:
    model, data, observed = given
    rows = chosen if isinstance(chosen, dict) else {}
    sites = pointwise_log_likelihood((model, data | rows, observed), draw)
    flat = jnp.concatenate([jnp.ravel(values) for values in sites.values()])
    return flat if rows else flat[chosen]


def _term_shapes(fit: BaseFit, draws: Values) -> dict[str, tuple[int, ...]]:
    """A site whose values are jointly distributed is one term, however many they are."""
    draw = {name: values[0] for name, values in draws.items()}
    given = (fit.model, fit.data, fit.observed)
    shapes = in_float64(trace)(pointwise_log_likelihood, given, draw).program.result
    return {name: shapes[name].shape for name in fit.observed}
