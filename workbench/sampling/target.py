"""A model and its data as one flat density, with whatever the model offers to help sample it.

A model is any NumPyro function. It may also have these methods, described in
docs/adding-a-model.md: `shortcut`, `stand_in`, `propose`, `complete` and `starts`.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench.runtime import in_float64, on_device
from workbench.stories import sites as stories
from workbench.stories.pytrees import split
from workbench.stories.sites import Layout, Site, Story, flatten, size_of, unflatten
from workbench.stories.tracing import PROGRAMS_KEPT, Traced, trace

type Operands = dict[str, list[Any]]

COSTLY = 15_000  # the `cost` above which one density is cheaper than a trajectory of gradients
ALWAYS_DENSE = 400  # parameters; above this a dense metric must be cheap beside the density
NEVER_DENSE = 4000


@dataclass(frozen=True)
class Program:
    """What is compiled. It holds no data, so equal programs share their compiled code."""

    latents: Layout  # unconstrained
    outputs: Layout
    output_types: tuple[Any, ...]
    density: Traced  # z -> log density, values
    location: Traced  # -> the prior's centre and spread
    stand_in: Traced | None = None  # z -> log density
    propose: Traced | None = None  # key, index, z -> z, log Hastings ratio
    complete: Traced | None = None  # key, values -> more values
    whitened: bool = False  # the model chose its own coordinates, so no mode is sought

    @functools.cached_property
    def size(self) -> int:
        return size_of(self.latents)

    @property
    def output_size(self) -> int:
        return size_of(self.outputs)

    @property
    def dense(self) -> bool:
        """Whether the metric is a full matrix rather than a diagonal."""
        affordable = self.size <= NEVER_DENSE and self.size**2 <= 4 * self.density.cost
        return self.size <= ALWAYS_DENSE or affordable

    @property
    def suits_student(self) -> bool:
        """Whether a Student-t stand-in could pay: gradients are costly, and there is no other."""
        costly = COSTLY * max(
            1, self.size / 8
        )  # in more dimensions, more of its moves are rejected
        return self.density.cost >= costly and self.size <= 100 and self.stand_in is None

    def hoist(self, operands: Operands) -> Operands:
        return {name: getattr(self, name).hoist(own) for name, own in operands.items()}

    def log_density(self, operands: Operands, z: Any) -> Any:
        return self.density(operands["density"], z)[0]

    def log_followed(self, operands: Operands, z: Any) -> Any:
        """The density whose gradient is followed: the model's stand-in, if it has one."""
        if self.stand_in is None:
            return self.log_density(operands, z)
        return self.stand_in(operands["stand_in"], z)

    def flat_outputs(self, operands: Operands, key: Any, z: Any) -> Any:
        values = self.density(operands["density"], z)[1]
        if self.complete is not None:
            values |= self.complete(operands["complete"], key, values)
        return flatten(self.outputs, values)


@dataclass(frozen=True)
class Target:
    program: Program
    operands: Operands = field(repr=False)
    sites: dict[str, Site]
    proposals: int  # of the model's own, after each transition
    starts: Callable[[np.random.Generator], list[dict[str, Any]]] | None
    swaps: int = 0  # further proposals, made only while chains jump between modes
    symmetry: Any = None
    identified: tuple[str, ...] | None = None  # the sites that matter, if not all do


def offered(model: Any, name: str) -> Any:
    """Return the model's method `name`, unless a subclass has since changed the story."""
    for owner in type(model).__mro__:
        if name in vars(owner):
            return getattr(model, name)
        if "__call__" in vars(owner):
            break
    return None


@in_float64
def make_target(model: Story, data: Mapping[str, Any], *, plain: bool = False) -> Target:
    """Trace the model, or reuse its trace. With `plain`, take the story and none of its helps."""
    shortcut = None if plain else offered(model, "shortcut")
    sampled, sampled_data = (shortcut and shortcut(**data)) or (model, dict(data))
    given = (sampled, sampled_data)
    numbers, skeleton = split(given)
    request = _Request((skeleton, split((model, dict(data)))[1], plain), given, model, data, plain)
    plan = (_remembered_plan if _is_ours(request.key) else _plan)(request)
    request.release()

    numbers = on_device(numbers)
    operands = {
        name: constants + (numbers if takes_numbers else [])
        for name, (constants, takes_numbers) in plan.operands.items()
    }
    starts = None if plain else offered(sampled, "starts")
    proposals = offered(sampled, "proposals") if plan.program.propose else None
    swaps = offered(sampled, "swaps") if plan.program.propose else None
    return Target(
        plan.program,
        operands,
        plan.sites,
        proposals(**sampled_data) if proposals else int(plan.program.propose is not None),
        starts and functools.partial(starts, **sampled_data),
        swaps(**sampled_data) if swaps else 0,
        getattr(model, "symmetry", None),
        getattr(model, "identified", None),
    )


class _Plan(NamedTuple):
    program: Program
    operands: dict[str, tuple[list[Any], bool]]  # constants, and whether the numbers follow them
    sites: dict[str, Site]


@dataclass(unsafe_hash=True)
class _Request:
    """Equal to another if only the numbers differ."""

    key: Any
    given: Any = field(compare=False)
    model: Any = field(compare=False)
    data: Any = field(compare=False)
    plain: bool = field(compare=False)

    def release(self) -> None:
        """Let go of the data, which the cache would otherwise keep alive."""
        self.given = self.model = self.data = None


def _is_ours(skeleton: Any) -> bool:
    """Whether all the code is this package's, which reads no globals and needs no retracing."""
    if isinstance(skeleton, tuple):
        return all(map(_is_ours, skeleton))
    if hasattr(skeleton, "instance"):
        return type(skeleton.instance).__module__.startswith("workbench.models.")
    if isinstance(skeleton, jax.tree_util.PyTreeDef):
        kind = (skeleton.node_data() or (tuple,))[0]
        known = kind.__module__.startswith(("builtins", "numpyro.", "workbench."))
        return known and all(map(_is_ours, skeleton.children()))
    return skeleton is None or isinstance(skeleton, str | int | type | np.dtype)


class _NotReusable(Exception):
    """The trace holds this data as constants."""


def _remembered_plan(request: _Request) -> _Plan:
    try:
        return _reusable_plan(request)
    except _NotReusable as unique:
        return unique.args[0]


@functools.lru_cache(PROGRAMS_KEPT)
def _reusable_plan(request: _Request) -> _Plan:
    plan = _plan(request)
    if not all(takes_numbers for _, takes_numbers in plan.operands.values()):
        raise _NotReusable(plan)
    return plan


def _plan(request: _Request) -> _Plan:
    parts: dict[str, Traced] = {}
    operands = {}

    def add(name: str, function: Callable[..., Any], *inputs: Any) -> Any:
        parts[name], constants, numbers = trace(function, request.given, *inputs)
        operands[name] = jax.device_put(constants), bool(numbers)
        shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in parts[name].jaxpr.out_avals]
        return parts[name].outputs.unflatten(shapes)

    def offers(name: str) -> bool:
        return not request.plain and offered(request.given[0], name) is not None

    def propose(given: Any, key: Any, index: Any, z: Any) -> Any:
        current = unflatten(latents, z)
        changed, log_ratio = given[0].propose(key, index, current, **given[1])
        return flatten(latents, current | changed), jnp.asarray(log_ratio, float)

    def stand_in(given: Any, z: Any) -> Any:
        return stories.log_density(given[0].stand_in, given[1], unflatten(latents, z))[0]

    centres, _ = add("location", lambda given: stories.prior_location(*given))
    latents = tuple((name, centre.shape) for name, centre in centres.items())
    z = jax.ShapeDtypeStruct((sum(centre.size for centre in centres.values()),), float)
    _, values = add(
        "density",
        lambda given, z: stories.log_density(given[0], given[1], unflatten(latents, z)),
        z,
    )
    if offers("stand_in"):
        add("stand_in", stand_in, z)
    if offers("propose"):
        add("propose", propose, _key_shape(), jax.ShapeDtypeStruct((), int), z)
    if offers("complete"):
        values = values | add(
            "complete", lambda given, *x: given[0].complete(*x, **given[1]), _key_shape(), values
        )

    sites = stories.describe(request.model, request.data)
    kept = [name for name, site in sites.items() if site.kind != "observed" and name in values]
    outputs = tuple((name, values[name].shape) for name in kept)
    types = tuple(values[name].dtype for name in kept)
    program = Program(latents, outputs, types, **parts, whitened=offers("whitened"))
    return _Plan(_canonical(program), operands, sites)


def _key_shape() -> Any:
    return jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))


@functools.lru_cache(PROGRAMS_KEPT)
def _canonical(program: Program) -> Program:
    """Return the first equal program seen, so that later look-ups compare by identity."""
    return program
