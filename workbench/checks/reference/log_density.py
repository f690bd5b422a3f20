"""A story's log density over its unconstrained scalars, evaluated many points at a time."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to, constraints

from workbench import compat
from workbench.checks.reference.work import CALL, NUMPY_STEP, Work, seconds_of
from workbench.contract import Story
from workbench.results import Array, Data, Values
from workbench.runtime import in_float64
from workbench.stories import sites as stories
from workbench.stories.batching import over_draws
from workbench.stories.sites import Problem, SiteShapes, flatten, unflatten
from workbench.stories.terms import is_latent
from workbench.stories.tracing import PROGRAMS_KEPT, Traced, inspect_trace, stage, trace

FLOPS_PER_STEP = 6  # what one step of a traced program costs, in the exact layer's units
ELEMENTS_PER_CALL = 2**15
LONGEST_CALL = 0.1  # seconds, which keeps Ctrl-C prompt
SHORT_SUM = 10_000
HELD_AT_ONCE = 2**22
MOST_DERIVED = 500  # scalars of deterministic sites


def owners(layout: SiteShapes) -> Array:
    """The site of each scalar."""
    return np.repeat([name for name, _ in layout], [math.prod(shape) for _, shape in layout])


def _unconstrained(given: Problem, draw: Values) -> Values:
    """While tracing: a draw of the continuous sites, mapped onto the real line."""
    sites = stories.run(*given, lambda site: draw.get(site["name"], stories.any_value(site)))
    return {name: biject_to(sites[name]["fn"].support).inv(value) for name, value in draw.items()}


class Expansion(NamedTuple):
    """Derivatives along the columns of a basis. Each field has a leading axis of points."""

    gradient: Array
    precision: Array  # minus the Hessian
    outputs: Array
    jacobian: Array  # (points, columns, outputs)


class BatchedDensity:
    """Tracing happens at once, and compiling only when something is evaluated.

    `outputs` lists the sites among `wanted` whose values are followed. Every evaluation is charged
    to `work`.
    """

    @in_float64
    def __init__(self, story: Story, data: Data, wanted: Collection[str], work: Work) -> None:
        self._given, self.work = Problem(story, dict(data)), work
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
        self.output_owners = owners(self.outputs)
        self.values = Batched(self._value, self._given, self.size, work)

    @functools.cached_property
    def bounded(self) -> set[str]:
        """The latent sites whose support is not the whole real line."""

        def read(given: Problem) -> set[str]:
            sites = stories.run(*given, stories.any_value)
            supports = {n: site["fn"].support for n, site in sites.items() if is_latent(site)}
            bases = {n: getattr(own, "base_constraint", own) for n, own in supports.items()}
            return {name for name, base in bases.items() if base is not constraints.real}

        return inspect_trace(read, self._given)

    @functools.cached_property
    def gradients(self) -> "Batched":
        """points -> the log density and its gradient."""

        def with_gradient(given: Problem, z: Any) -> Any:
            return jax.value_and_grad(lambda z: self._value(given, z)[0])(z)

        return Batched(with_gradient, self._given, self.size, self.work)

    @functools.cached_property
    @in_float64
    def location(self) -> Array:
        """The prior's centre and spread, as two rows."""

        def locate(given: Problem) -> Any:
            return jnp.stack([flatten(self.latents, p) for p in stories.prior_location(*given)])

        return np.asarray(stage(locate, self._given)())

    def log_densities(self, points: Array) -> Array:
        log_densities = self.values(points, keep=0)
        return np.where(np.isfinite(log_densities), log_densities, -np.inf)

    def output_values(self, points: Array) -> Array:
        return np.asarray(self.values(points, keep=1))

    def points_of(self, draws: Values) -> Array:
        """Map draws of every continuous site, which share one leading axis, to points."""
        own = {name: np.asarray(draws[name], float) for name, _ in self.latents}
        points = over_draws(_unconstrained, self._given, own)
        return np.hstack([points[name].reshape(len(points[name]), -1) for name in own])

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
        return Batched(expand, self._given, self.size, self.work, square)

    def _at_sites(self, given: Problem, parts: list[Any]) -> Any:
        return stories.log_density(*given, dict(zip(dict(self.latents), parts, strict=True)))

    def _value(self, given: Problem, z: Any) -> Any:
        log_density, values = stories.log_density(*given, unflatten(self.latents, z))
        return log_density, flatten(self.outputs, values)


class Batched:
    """`function(given, point, *shared)` over any number of points, in one compiled loop."""

    @in_float64
    def __init__(
        self, function: Callable[..., Any], given: Problem, size: int, work: Work, *shared: Any
    ) -> None:
        self._program, constants, numbers = trace(function, given, np.zeros(size), *shared)
        self._operands, self._work = jax.device_put(constants + numbers), work
        self.flops = FLOPS_PER_STEP * self._program.cost
        width = size + sum(part.size for part in jax.tree.leaves(self._program.result))
        self.seconds = seconds_of(self._program.jaxpr) + NUMPY_STEP * (2 * width + 200)
        most = min(ELEMENTS_PER_CALL / width, LONGEST_CALL / self.seconds)
        self._batch = int(np.clip(most, 1, 1024))

    @in_float64
    def __call__(self, points: Array, *shared: Array, keep: int | None = None) -> Any:
        starts = range(0, max(len(points), 1), self._batch)
        self._work.spend(len(points) * self.seconds + len(starts) * CALL)
        loop, parts = _compiled_loop(self._program, self._batch), []
        for start in starts:
            count = min(self._batch, len(points) - start)
            padded = np.zeros((self._batch, points.shape[1]))
            padded[:count] = points[start : start + count]
            results = loop(self._operands, padded, np.int64(count), *shared)
            kept = results if keep is None else results[keep]
            parts.append(jax.tree.map(lambda array, count=count: np.asarray(array)[:count], kept))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


@functools.lru_cache(PROGRAMS_KEPT)
def _compiled_loop(program: Traced, batch: int) -> Callable[..., Any]:
    def loop(operands: Any, points: jax.Array, count: jax.Array, *shared: jax.Array) -> Any:
        hoisted = program.hoist(operands)

        def fill(row: jax.Array, results: Any) -> Any:
            found = program(hoisted, points[row], *shared)
            return jax.tree.map(lambda rows, one: rows.at[row].set(one), results, found)

        empty = jax.tree.map(lambda one: jnp.zeros((batch, *one.shape), one.dtype), program.result)
        return jax.lax.fori_loop(0, count, fill, empty)

    compiled: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not compiled:
            lowered = jax.jit(loop).lower(*arguments)
            compiled.append(compat.compile_tuned(lowered, short_sums=program.largest <= SHORT_SUM))
        return compiled[0](*arguments)

    return call
