"""A story's log density over its unconstrained scalars, evaluated many points at a time."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench.contract import Story
from workbench.results import Array, Data
from workbench.runtime import in_float64
from workbench.stories import sites as stories
from workbench.stories.sites import Problem, SiteShapes, flatten, unflatten
from workbench.stories.tracing import stage, trace

FLOPS_PER_STEP = 6  # what one step of a traced program costs, in the exact layer's units
COST_PER_CALL = 1e6
HELD_AT_ONCE = 2**22
MOST_DERIVED = 500  # scalars of deterministic sites


def owners(layout: SiteShapes) -> Array:
    """The site of each scalar."""
    return np.repeat([name for name, _ in layout], [math.prod(shape) for _, shape in layout])


class Expansion(NamedTuple):
    """Derivatives along the columns of a basis. Each field has a leading axis of points."""

    gradient: Array
    precision: Array  # minus the Hessian
    outputs: Array
    jacobian: Array  # (points, columns, outputs)


class BatchedDensity:
    """Tracing happens at once, and compiling only when something is evaluated.

    `outputs` lists the sites among `wanted` whose values are followed.
    """

    @in_float64
    def __init__(self, story: Story, data: Data, wanted: Collection[str]) -> None:
        self._given = Problem(story, dict(data))
        centres, _ = trace(lambda given: stories.prior_location(*given), self._given).program.result
        self.latents: SiteShapes = tuple((name, part.shape) for name, part in centres.items())
        self.owners = owners(self.latents)
        self.size = len(self.owners)
        parts = [np.zeros(shape) for _, shape in self.latents]
        self.by_site = trace(self._at_sites, self._given, parts)[0]
        self.flops = FLOPS_PER_STEP * self.by_site.cost
        values, room, outputs = self.by_site.result[1], MOST_DERIVED, []
        for name in (name for name in wanted if name in values):
            derived = 0 if name in centres else values[name].size
            if derived <= room and values[name].size and values[name].dtype == float:
                outputs.append((name, values[name].shape))
                room -= derived
        self.outputs: SiteShapes = tuple(outputs)
        self._values = Batched(self._value, self._given, self.size)

    @in_float64
    def location(self) -> Array:
        """The prior's centre and spread, as two rows."""

        def locate(given: Problem) -> Any:
            return jnp.stack([flatten(self.latents, p) for p in stories.prior_location(*given)])

        return np.asarray(stage(locate, self._given)())

    def log_densities(self, points: Array) -> Array:
        log_densities = self._values(points, keep=0)
        return np.where(np.isfinite(log_densities), log_densities, -np.inf)

    def output_values(self, points: Array) -> Array:
        return np.asarray(self._values(points, keep=1))

    def expander(self, gaussian: Collection[str]) -> "Batched":
        """(points, basis) -> an Expansion. The basis is square, over the `gaussian` sites' scalars.

        The other sites are not differentiated at all, which spares a GP's Cholesky factor.
        """
        moving: SiteShapes = tuple(site for site in self.latents if site[0] in gaussian)

        def expand(given: Problem, z: Any, basis: Any) -> Expansion:
            fixed = unflatten(self.latents, z)

            def at(x: Any) -> Any:
                log_density, values = stories.log_density(*given, fixed | unflatten(moving, x))
                return log_density, flatten(self.outputs, values)

            (gradient, outputs), along = jax.linearize(
                jax.grad(at, has_aux=True), flatten(moving, fixed)
            )
            batch = max(1, HELD_AT_ONCE // self.by_site.largest)
            if batch >= len(basis):
                columns, jacobian = jax.vmap(along)(basis.T)
            else:
                columns, jacobian = jax.lax.map(along, basis.T, batch_size=batch)
            return Expansion(gradient @ basis, -columns @ basis, outputs, jacobian)

        count = len(owners(moving))
        square = jax.ShapeDtypeStruct((count, count), np.float64)
        return Batched(expand, self._given, self.size, square)

    def _at_sites(self, given: Problem, parts: list[Any]) -> Any:
        return stories.log_density(*given, dict(zip(dict(self.latents), parts, strict=True)))

    def _value(self, given: Problem, z: Any) -> Any:
        log_density, values = stories.log_density(*given, unflatten(self.latents, z))
        return log_density, flatten(self.outputs, values)


class Batched:
    """`function(given, point, *shared)` over any number of points, through one compiled shape."""

    @in_float64
    def __init__(
        self, function: Callable[..., Any], given: Problem, size: int, *shared: Any
    ) -> None:
        one = trace(function, given, np.zeros(size), *shared)[0]
        self.flops = FLOPS_PER_STEP * one.cost
        self._batch = int(np.clip(COST_PER_CALL / max(one.cost, 1), 1, 1024))

        def batched(given: Problem, points: Any, *shared: Any) -> Any:
            return jax.vmap(lambda point: function(given, point, *shared))(points)

        self._compiled = stage(batched, given, np.zeros((self._batch, size)), *shared)

    def __call__(self, points: Array, *shared: Array, keep: int | None = None) -> Any:
        parts = []
        for start in range(0, len(points), self._batch):
            rows = np.minimum(np.arange(start, start + self._batch), len(points) - 1)
            results = self._compiled(points[rows], *shared)
            parts.append(results if keep is None else results[keep])
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(points)], *parts)
