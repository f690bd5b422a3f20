"""Run a function of one draw over all the draws and rows, a few of each at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from workbench.api.arguments import check_storage
from workbench.api.prediction.predictor import Draw, Predictor
from workbench.api.prediction.stencil import STEPS, Expansion, each_expansion, stencil_for
from workbench.progress import counted
from workbench.results import Array, Values
from workbench.runtime import over_blocks
from workbench.stories.batching import in_batches
from workbench.stories.evaluate import keys_from
from workbench.stories.tracing import inspect_trace

BLOCK_SIZES = (16, 256, 2048)  # rows are padded to one of these, so that few shapes compile

type AtDraw = Callable[..., Any]  # (predictor, draw, rows, *more by row) -> arrays, rows first


@dataclass(frozen=True)
class Blocks:
    """`rows` holds the arguments that can be cut by row. Without any, all is one block."""

    predictor: Predictor
    latent: Values  # with one leading axis of draws
    rows: Values
    seed: int = 0

    @property
    def draw_count(self) -> int:
        return len(next(iter(self.latent.values())))

    def some_draws(self, chosen: slice) -> Self:
        return replace(self, latent={name: values[chosen] for name, values in self.latent.items()})

    def inspect[T](self, look: Callable[[Predictor, Draw, Values], T]) -> T:
        """What `look` finds while tracing. Nothing is compiled."""
        draw = jax.tree.map(lambda values: values[0], self._draws)
        return inspect_trace(look, self.predictor, draw, self._cut(self.split()[0])[1])

    def split(self, chosen: Array | None = None) -> list[Array]:
        """The row numbers of each block."""
        chosen = np.arange(self._row_count) if chosen is None else chosen
        return np.split(chosen, range(self._size, len(chosen), self._size))

    def average(self, function: AtDraw, *by_row: Array, chosen: Array | None = None) -> Any:
        """Average over the draws, at all the rows or at those chosen."""
        chosen = np.arange(self._row_count) if chosen is None else chosen
        if (points := stencil_for(self.latent, len(chosen))) is None:
            return self._average(function, by_row, chosen)

        def along_axis(predictor: Predictor, axis: Draw, *rows: Any) -> Any:
            def at(values: Values, step: Any) -> Any:
                # Each point has its own random numbers, so that a simulated result is not trusted.
                keys = jax.tree.map(lambda key: key + step, axis[1:])
                return function(predictor, Draw(values, *keys), *rows)

            steps = np.arange(len(STEPS), dtype=np.uint32)
            return jax.tree.map(Expansion.of, jax.vmap(at)(axis.values, steps))

        found = replace(self, latent=points)._average(along_axis, by_row, chosen)
        means = each_expansion(lambda each: each.mean, found)
        trusted = each_expansion(lambda each: each.is_trusted(self.draw_count), found)
        if (rest := ~np.all(jax.tree.leaves(trusted), axis=0)).any():
            exact = self._average(function, by_row, chosen[rest])
            for whole, part in zip(*map(jax.tree.leaves, (means, exact)), strict=True):
                whole[rest] = part
        return means

    def at_each_draw(self, function: AtDraw) -> Callable[[Array], Any]:
        """Return a function from a block of row numbers to results, as (draw, row, ...)."""

        def at(block: Array) -> Any:
            parts = [part for _, part in batches(block)]
            return jax.tree.map(lambda *p: np.concatenate(p)[:, self._kept(block)], *parts)

        batches = self._compile(function, (), None)
        return at

    def reduce_draws(self, function: AtDraw, reduce: Callable[[Array], Array]) -> Array:
        """Apply `reduce` to each block's results at all the draws. Rows are its second axis."""
        at = self.at_each_draw(function)
        blocks = self.split()
        parts = counted((reduce(at(block)) for block in blocks), len(blocks))
        return np.concatenate(parts, axis=1) if self.rows else parts[0]

    def every_draw(self, function: AtDraw, size: int) -> Array:
        """All the results, as (draw, row, ...). Each draw has `size` numbers."""
        check_storage("The draws of this prediction", self.draw_count * size, "predict fewer rows")
        return self.reduce_draws(function, np.asarray)

    def _average(self, function: AtDraw, by_row: tuple[Array, ...], chosen: Array) -> Any:
        def weighted(results: Any, weights: jax.Array) -> Any:
            def total(values: jax.Array) -> jax.Array:
                each = weights.reshape(-1, *[1] * (values.ndim - 1))
                return jnp.where(each > 0, each * values, 0).sum(axis=0)  # padding may be infinite

            return jax.tree.map(total, results)

        def at(block: Array) -> Any:
            total = None
            for used, part in batches(block):
                part = jax.tree.map(lambda p, used=used: p * (used / self.draw_count), part)
                total = part if total is None else jax.tree.map(np.add, total, part)
            return jax.tree.map(lambda values: values[self._kept(block)], total)

        batches = self._compile(function, by_row, weighted)
        parts = over_blocks(at, self.split(chosen))
        return jax.tree.map(lambda *p: np.concatenate(p), *parts) if self.rows else parts[0]

    @cached_property
    def _draws(self) -> Draw:
        keys = keys_from(self.seed, self.draw_count)
        return Draw(self.latent, keys, ~keys if self.predictor.has_new_groups else None)

    @property
    def _row_count(self) -> int:
        return len(next(iter(self.rows.values()))) if self.rows else 1

    @property
    def _size(self) -> int:
        return next((size for size in BLOCK_SIZES if size >= self._row_count), BLOCK_SIZES[-1])

    def _kept(self, block: Array) -> Any:
        return slice(len(block)) if self.rows else ...

    def _cut(self, block: Array, *by_row: Array) -> tuple[Any, ...]:
        padded = np.resize(block, self._size) if self.rows else ...
        return np.uint32(block[0]), *jax.tree.map(lambda v: v[padded], (self.rows, *by_row))

    def _compile(
        self, function: AtDraw, by_row: tuple[Array, ...], reduce: Callable[..., Any] | None
    ) -> Callable[[Array], Iterator[tuple[int, Any]]]:
        def in_block(predictor: Predictor, draw: Draw, start: Any, *rows: Any) -> Any:
            own_key = draw.key ^ start  # or every block would get the same noise
            return function(predictor, draw._replace(key=own_key), *rows)

        first = self._cut(self.split()[0], *by_row)
        run = in_batches(in_block, self.predictor, self._draws, *first, reduce=reduce)
        return lambda block: run(*self._cut(block, *by_row))
