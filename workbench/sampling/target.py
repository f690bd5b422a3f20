"""A model and its data as one flat density, with whatever help the model offers the sampler."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench import compat
from workbench.contract import Contract, Story
from workbench.results import Symmetry
from workbench.runtime import in_float64, on_device
from workbench.sampling.hierarchy import coordinates
from workbench.sampling.hierarchy.coordinates import Frozen
from workbench.sampling.hierarchy.layout import Layout
from workbench.sampling.hierarchy.scales import Hierarchy, find_hierarchy
from workbench.stories import sites as stories
from workbench.stories.pytrees import split
from workbench.stories.sites import Density, Problem, Site, SiteShapes, flatten, size_of, unflatten
from workbench.stories.tracing import PROGRAMS_KEPT, Memo, Traced, reads_no_globals, trace

type Operands = dict[str, Sequence[Any]]

COSTLY = 15_000  # the `cost` above which one density is cheaper than a trajectory of gradients
WORTH_BENDING = 1000  # the `cost` below which a gradient is as cheap as a step of NUTS itself
MOST_BENT, MOST_FOLLOWED = 16, 4000  # parameters under a bent stand-in; and in a hierarchy
ALWAYS_DENSE = 400  # parameters; above this a dense metric must be cheap beside the density
NEVER_DENSE = 4000


@dataclass(frozen=True)
class Program:
    """What is compiled. It holds no data, so equal programs share their compiled code."""

    latents: SiteShapes  # unconstrained
    outputs: SiteShapes
    output_types: tuple[Any, ...]
    density: Traced  # z -> Density
    location: Traced  # -> the prior's centre and spread
    stand_in: Traced | None = None  # z -> log density
    propose: Traced | None = None  # key, index, z -> z, log Hastings ratio
    complete: Traced | None = None  # key, values -> more values
    whitened: bool = False  # the model chose its own coordinates, so no mode is sought
    helped: bool = False  # the model offers the sampler something, so its density is left alone
    merged: Traced | None = None  # z -> the same total and terms, from fewer rows
    hierarchy: Hierarchy | None = None  # scales that the coordinates could follow
    layout: Layout | None = None  # once they do follow them

    @functools.cached_property
    def size(self) -> int:
        return size_of(self.latents)

    @property
    def output_size(self) -> int:
        return size_of(self.outputs)

    @property
    def evaluated(self) -> Traced:
        """The density in its cheapest form."""
        return self.merged or self.density

    @functools.cached_property
    def cost(self) -> float:
        """Of one evaluation of the density."""
        return self.evaluated.cost + (self.layout.cost if self.layout else 0)

    @property
    def dense(self) -> bool:
        """Whether the metric is a full matrix rather than a diagonal."""
        affordable = self.size <= NEVER_DENSE and self.size**2 <= 4 * self.evaluated.cost
        return self.size <= ALWAYS_DENSE or (affordable and not self.layout)

    @property
    def suits_laplace_student(self) -> bool:
        """Whether gradients are so costly that a Student-t stand-in at the mode comes first."""
        # In more dimensions, more of its moves are rejected.
        costly = self.cost >= COSTLY * max(1, self.size / 8)
        return costly and self.size <= 100 and not (self.stand_in or self.layout)

    @property
    def suits_bent_student(self) -> bool:
        """Whether a stand-in that is bent to the posterior could pay."""
        few = self.size <= (MOST_FOLLOWED if self.layout else MOST_BENT)
        return few and self.cost >= WORTH_BENDING and not (self.stand_in or self.propose)

    @property
    def suits_student(self) -> bool:
        return self.suits_laplace_student or self.suits_bent_student

    def hoist(self, operands: Operands) -> Operands:
        parts = {name: part for name in operands if (part := getattr(self, name, None))}
        return operands | {name: part.hoist(operands[name]) for name, part in parts.items()}

    def position(self, operands: Operands, z: jax.Array) -> tuple[jax.Array, jax.Array | float]:
        """Return the story's unconstrained vector, and the log Jacobian of the change to it."""
        if self.layout is None:
            return z, 0.0
        precisions = functools.partial(self.prior_precisions, operands)
        return coordinates.position(self.layout, Frozen(*operands["frozen"]), precisions, z)

    def prior_precisions(self, operands: Operands, z: jax.Array) -> dict[str, jax.Array]:
        """The lower triangle of each short multivariate normal prior's precision matrix."""
        triangles = {}
        for name, lower in self.density(operands["density"], z).scale_trils.items():
            inverse = jax.scipy.linalg.solve_triangular(lower, jnp.eye(len(lower)), lower=True)
            triangles[name] = (inverse.T @ inverse)[np.tril_indices(len(lower))]
        return triangles

    def log_density(self, operands: Operands, z: jax.Array) -> jax.Array:
        z, log_jacobian = self.position(operands, z)
        return self._evaluate(operands, z).total + log_jacobian

    def terms(self, operands: Operands, z: jax.Array) -> jax.Array:
        """The hierarchy's terms, which each grow in their own way with the scales."""
        assert self.hierarchy is not None
        by_site = self._evaluate(operands, z).terms
        return jnp.array([sum(by_site[name] for name in own) for own in self.hierarchy.terms])

    def log_followed(self, operands: Operands, z: jax.Array) -> jax.Array:
        """The density whose gradient is followed: the model's stand-in, if it has one."""
        if self.stand_in is None:
            return self.log_density(operands, z)
        return self.stand_in(operands["stand_in"], z)

    def flat_outputs(self, operands: Operands, key: jax.Array, z: jax.Array) -> jax.Array:
        values = self.density(operands["density"], self.position(operands, z)[0]).values
        if self.complete is not None:
            values |= self.complete(operands["complete"], key, values)
        return flatten(self.outputs, values)

    def _evaluate(self, operands: Operands, z: jax.Array) -> Density:
        return self.evaluated(operands["merged" if self.merged else "density"], z)


@dataclass(frozen=True)
class Target:
    program: Program
    operands: Operands = field(repr=False)
    sites: dict[str, Site]
    proposals: int  # of the model's own, after each transition
    starts: Callable[[np.random.Generator], list[dict[str, Any]]] | None
    swaps: int = 0  # further proposals, made only while chains jump between modes
    symmetry: Symmetry | None = None
    identified: Sequence[str] | None = None  # the sites that matter, if not all do
    shortcut: str | None = None  # its name, if one is sampled in place of the story


def sampled_problem(model: Story, data: Mapping[str, Any]) -> Problem:
    """The model's shortcut and its data, or else the story itself."""
    shortcut = Contract(model).shortcut
    return Problem(*((shortcut and shortcut(**data)) or (model, dict(data))))


@in_float64
def make_target(model: Story, data: Mapping[str, Any], *, shortcuts: bool = True) -> Target:
    """Trace the model, or reuse its trace. Without `shortcuts`, take none of the model's help."""
    told, contract = Problem(model, dict(data)), Contract(model)
    sampled = sampled_problem(model, data) if shortcuts else told
    helps = Contract(sampled.story if shortcuts else None)
    (numbers, skeleton), told_skeleton = split(sampled), split(told)[1]
    make = functools.partial(_plan, told, sampled, helps)
    if reads_no_globals(told_skeleton) and reads_no_globals(skeleton):
        plan = _plans.get((skeleton, told_skeleton, shortcuts), make, _Plan.suits_any_data)
    else:
        plan = make()

    numbers = on_device(numbers)
    operands: Operands = {
        name: constants + (numbers if takes_numbers else [])
        for name, (constants, takes_numbers) in plan.operands.items()
    }
    proposals = swaps = 0
    if helps.propose:
        proposals = helps.proposals(**sampled.data) if helps.proposals else 1
        swaps = helps.swaps(**sampled.data) if helps.swaps else 0
    starts = helps.starts and functools.partial(helps.starts, **sampled.data)
    name = None if sampled.story is model else Contract(sampled.story).name
    return Target(
        plan.program,
        operands,
        plan.sites,
        proposals,
        starts,
        swaps,
        contract.symmetry,
        contract.identified,
        name,
    )


class _Plan(NamedTuple):
    program: Program
    operands: dict[str, tuple[list[Any], bool]]  # constants, and whether the numbers follow them
    sites: dict[str, Site]

    def suits_any_data(self) -> bool:
        """False if the trace holds its data as constants."""
        return all(takes_numbers for _, takes_numbers in self.operands.values())


_plans: Memo[_Plan] = Memo()
_hierarchy_of = functools.lru_cache(PROGRAMS_KEPT)(find_hierarchy)


def _plan(told: Problem, sampled: Problem, helps: Contract) -> _Plan:
    parts: dict[str, Traced] = {}
    operands = {}

    def add(name: str, function: Callable[..., Any], *inputs: Any) -> Any:
        parts[name], constants, numbers = trace(function, sampled, *inputs)
        operands[name] = jax.device_put(constants), bool(numbers)
        return parts[name].result

    def density(given: Problem, z: jax.Array) -> Density:
        return stories.density_by_site(*given, unflatten(latents, z))

    def stand_in(given: Problem, z: jax.Array) -> jax.Array:
        return density(given._replace(story=given.story.stand_in), z).total

    def propose(given: Problem, key: jax.Array, index: jax.Array, z: jax.Array) -> Any:
        current = unflatten(latents, z)
        changed, log_ratio = given.story.propose(key, index, current, **given.data)
        return flatten(latents, current | changed), jnp.asarray(log_ratio, float)

    def complete(given: Problem, key: jax.Array, values: dict[str, jax.Array]) -> Any:
        return given.story.complete(key, values, **given.data)

    def draw_discrete(given: Problem, key: jax.Array, values: dict[str, jax.Array]) -> Any:
        return stories.with_discrete_drawn(*given, key, values)

    centres, _ = add("location", lambda given: stories.prior_location(*given))
    latents = tuple((name, centre.shape) for name, centre in centres.items())
    z = jax.ShapeDtypeStruct((size_of(latents),), float)
    values = add("density", density, z).values
    if any(map(_is_users_file, compat.custom_derivative_files(parts["density"].jaxpr))):
        # A derivative rule shows only in the gradient, and the user may have edited theirs.
        gradient = trace(jax.grad(lambda *x: density(*x).total, 1), sampled, z).program
        both = (parts["density"].fingerprint, gradient.fingerprint)
        parts["density"] = replace(parts["density"], fingerprint=both)
    if helps.stand_in:
        add("stand_in", stand_in, z)
    if helps.propose:
        add("propose", propose, _key_shape(), jax.ShapeDtypeStruct((), int), z)
    if helps.complete:
        values = values | add("complete", complete, _key_shape(), values)

    sites = stories.describe(*told)
    latent = {name for name, site in sites.items() if site.kind == "latent"}
    if sampled.story is told.story and latent - values.keys():
        values = add("complete", draw_discrete, _key_shape(), values)
        sites = {n: site for n, site in sites.items() if n in values or site.kind == "observed"}
    kept = [name for name, site in sites.items() if site.kind != "observed" and name in values]
    outputs = tuple((name, values[name].shape) for name in kept)
    types = tuple(values[name].dtype for name in kept)
    helped = sampled.story is not told.story or helps.helps_sampler
    hierarchy = None if helped else _hierarchy_of(parts["density"])
    program = Program(
        latents,
        outputs,
        types,
        **parts,
        whitened=bool(helps.whitened),
        helped=helped,
        hierarchy=hierarchy,
        layout=None,
    )
    return _Plan(canonical(program), operands, sites)


def _is_users_file(path: str) -> bool:
    return "site-packages" not in path


def _key_shape() -> jax.ShapeDtypeStruct:
    return jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))


@functools.lru_cache(PROGRAMS_KEPT)
def canonical(program: Program) -> Program:
    """Return the first equal program seen, so that later look-ups compare by identity."""
    return program
