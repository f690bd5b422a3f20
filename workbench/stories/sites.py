"""Read a NumPyro program: its sites, and its density over one flat unconstrained vector."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import MultivariateNormal, Normal, biject_to, constraints
from numpyro.infer.util import compute_log_probs

from workbench import compat
from workbench.contract import Story, vetted
from workbench.stories import discrete
from workbench.stories.terms import (
    Message,
    has_value,
    is_discrete,
    is_factor,
    is_imputed,
    is_latent,
    is_observed,
    unwrap,
)
from workbench.stories.tracing import inspect_trace

LONGEST_VECTOR = 6

type SiteShapes = tuple[tuple[str, tuple[int, ...]], ...]
type Support = Literal["real", "interval", "other"]


@vetted
class Problem(NamedTuple):
    """A story and its keyword arguments, as one value to trace."""

    story: Any
    data: dict[str, Any]


class Site(NamedTuple):
    kind: Literal["latent", "deterministic", "observed"]
    shape: tuple[int, ...]
    plates: tuple[str | None, ...]  # the plate of each axis, where it has one
    argument: str | None  # the data key whose value an observed site takes unchanged


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Density:
    """A story's log density at one point, and the parts from which its structure can be read."""

    total: Any
    values: dict[str, Any]  # of the latent and deterministic sites
    terms: dict[str, Any]  # each site's share of the total
    # The rest is for finding a hierarchy, and is left empty where none is sought.
    predictors: dict[str, list[Any]] = field(default_factory=dict)  # of each observed site
    scale_trils: dict[str, Any] = field(default_factory=dict)  # of short multivariate normal priors
    unconstrained: dict[str, Any] = field(default_factory=dict)
    supports: tuple[tuple[str, Support], ...] = field(default=(), metadata={"static": True})


def size_of(layout: SiteShapes) -> int:
    return sum(math.prod(shape) for _, shape in layout)


def unflatten(layout: SiteShapes, flat: Any) -> dict[str, Any]:
    """Cut the last axis of `flat` into named arrays."""
    values, start = {}, 0
    for name, shape in layout:
        stop = start + math.prod(shape)
        values[name] = flat[..., start:stop].reshape((*flat.shape[:-1], *shape))
        start = stop
    return values


def flatten(layout: SiteShapes, values: Mapping[str, Any]) -> jax.Array:
    return jnp.concatenate([jnp.ravel(values[name]).astype(float) for name, _ in layout])


def run(
    story: Story, data: Mapping[str, Any], value_of: Callable[[Message], Any], key: Any = None
) -> dict[str, Any]:
    """While tracing: every site of the story, with the values that `value_of` gives.

    That function also reaches inside NumPyro's `scan` and `cond`, as other handlers do not. Where
    it gives None, a site keeps its observation, or is drawn by `key`.
    """

    def chosen(site: Message) -> Any:
        return value_of(site) if site["type"] == "sample" and not is_factor(site) else None

    story = handlers.substitute(story, substitute_fn=chosen)
    story = story if key is None else handlers.seed(story, key)
    return dict(handlers.trace(story).get_trace(**data))


def log_density(
    story: Story, data: Mapping[str, Any], unconstrained: Mapping[str, Any]
) -> tuple[jax.Array, dict[str, Any]]:
    """Return the log density, Jacobians included, and the latent and deterministic values."""
    density = density_by_site(story, data, unconstrained)
    return density.total, density.values


def density_by_site(
    story: Story, data: Mapping[str, Any], unconstrained: Mapping[str, Any]
) -> Density:
    given = compat.given_unconstrained(story, unconstrained)
    try:
        continuous = handlers.substitute(given, substitute_fn=_stop_at_discrete)
        log_probs, sites = compute_log_probs(continuous, (), dict(data), {})
    except _FoundDiscrete:
        return _summed_density(story, data, unconstrained)
    terms: dict[str, Any] = {}
    for name, log_prob in log_probs.items():
        owner = compat.jacobian_owner(name)
        terms[owner] = terms.get(owner, 0.0) + log_prob
    for name in unconstrained:
        if is_imputed(name, sites):
            terms[name] += _pin_unused(sites[name], unconstrained[name])
    values = {
        name: site["value"]
        for name, site in sites.items()
        if is_latent(site) or site["type"] == "deterministic"
    }
    predictors = {
        name: [leaf for leaf in jax.tree.leaves(site["fn"]) if isinstance(leaf, jax.core.Tracer)]
        for name, site in sites.items()
        if is_observed(site)
    }
    families = {name: unwrap(sites[name]["fn"])[0] for name in unconstrained}
    scale_trils = {
        name: jnp.squeeze(family.scale_tril)
        for name, family in families.items()
        if isinstance(family, MultivariateNormal)
        and 1 < family.scale_tril.size == family.event_shape[0] ** 2 <= LONGEST_VECTOR**2
    }
    supports = tuple((name, _kind_of(sites[name]["fn"].support)) for name in unconstrained)
    total = sum(terms.values(), start=jnp.zeros(()))
    return Density(total, values, terms, predictors, scale_trils, dict(unconstrained), supports)


class _FoundDiscrete(Exception):
    pass


def _stop_at_discrete(site: Message) -> None:
    if is_discrete(site) and site["value"] is None:
        raise _FoundDiscrete


def _summed_density(
    story: Story, data: Mapping[str, Any], unconstrained: Mapping[str, Any]
) -> Density:
    """It is all one term. Deterministic sites wait until the discrete ones have been drawn."""
    seen = handlers.trace(compat.given_unconstrained(story, unconstrained))
    total = discrete.summed_log_density(seen, data, run(story, data, any_value))
    for name in (name for name in unconstrained if is_imputed(name, seen.trace)):
        total += _pin_unused(seen.trace[name], unconstrained[name])
    values = {name: seen.trace[name]["value"] for name in unconstrained}
    return Density(total, values, {"": total})


def _kind_of(support: constraints.Constraint) -> Support:
    entry = getattr(support, "base_constraint", support)
    if entry is constraints.real or entry is constraints.ordered_vector:  # cutpoints scale nothing
        return "real"
    return "interval" if isinstance(entry, constraints.interval) else "other"


def _pin_unused(site: Message, z: jax.Array) -> jax.Array:
    """`obs_mask=` keeps an entry for every row, and those of the rows that were seen have no use
    and no density. Making them standard normal in `z` leaves the rest of the posterior alone."""
    family, imputed = unwrap(site["fn"])
    by_row = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - family.event_dim]
    jacobian = biject_to(family.support).log_abs_det_jacobian(z, site["value"])
    pinned, jacobian = (
        jnp.reshape(terms, (*by_row, -1)).sum(axis=-1) for terms in (Normal().log_prob(z), jacobian)
    )
    return jnp.where(imputed, 0.0, pinned - jacobian).sum()


def prior_location(story: Story, data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return where each latent site's prior lies, and how wide it is, in unconstrained space."""
    centres, spreads, sites = {}, {}, run(story, data, _typical_value)
    for name, site in sites.items():
        if is_latent(site) and not is_discrete(site):
            support = site["fn"].support
            centre = biject_to(support).inv(site["value"])
            spread = jnp.ones(jnp.shape(centre))
            if _kind_of(support) == "real":
                spread = spread * jnp.sqrt(_moment(site["fn"], "variance"))
            centres[name] = centre
            spreads[name] = jnp.where(jnp.isfinite(spread) & (spread > 0), spread, 1.0)
    for name in (name for name, site in sites.items() if is_discrete(site) and not centres):
        raise ValueError(f"Site {name!r} is discrete, and NUTS needs at least one continuous site.")
    if not centres:
        raise ValueError("The model has no latent sites, so there is nothing to sample.")
    return centres, spreads


def with_discrete_drawn(
    story: Story, data: Mapping[str, Any], key: Any, values: Mapping[str, Any]
) -> dict[str, Any]:
    """While tracing: `values`, the discrete sites given them, and what follows from both."""
    sites = run(story, data, any_value)
    if not discrete.can_be_drawn(sites):
        return dict(values)
    latent = {name: value for name, value in values.items() if is_latent(sites[name])}
    return discrete.draw_discrete(handlers.substitute(story, latent), data, sites, key)


def describe(story: Story, data: Mapping[str, Any]) -> dict[str, Site]:
    """List the story's sites in order, without computing anything."""

    def read(given: Problem) -> dict[str, Site]:
        sites = run(*given, any_value)
        return {n: _describe_site(site, given.data) for n, site in sites.items() if has_value(site)}

    return inspect_trace(read, Problem(story, dict(data)))


def _describe_site(site: Message, data: Mapping[str, Any]) -> Site:
    shape = np.shape(site["value"])
    event_dims = site["fn"].event_dim if site["type"] == "sample" else 0
    plates: list[str | None] = [None] * len(shape)
    for frame in site.get("cond_indep_stack", ()):
        axis = len(shape) - event_dims + frame.dim
        if axis >= 0 and shape[axis] == frame.size:
            plates[axis] = frame.name
    if site["type"] == "deterministic":
        return Site("deterministic", shape, tuple(plates), None)
    argument = next((key for key, value in data.items() if value is site["value"]), None)
    return Site("latent" if is_latent(site) else "observed", shape, tuple(plates), argument)


def any_value(site: Message, unconstrained: Any = 0.0) -> Any:
    """A value within the support of a site that has none, found without drawing it."""
    if not is_latent(site):
        return None
    support, shape = site["fn"].support, site["fn"].shape(site["kwargs"].get("sample_shape", ()))
    if support.is_discrete:
        return jnp.full(shape, unconstrained).astype(int)
    transform = biject_to(support)
    return transform(jnp.full(transform.inverse_shape(shape), unconstrained))


def _typical_value(site: Message) -> Any:
    """The prior's mean, where it has one inside the support."""
    feasible = any_value(site)
    if feasible is None or is_discrete(site):
        return feasible
    mean = jnp.broadcast_to(_moment(site["fn"], "mean"), feasible.shape)
    inside = jnp.isfinite(biject_to(site["fn"].support).inv(mean)).all()
    return jnp.where(inside, mean, feasible)


def _moment(distribution: Any, name: str) -> Any:
    try:
        return getattr(distribution, name)
    except NotImplementedError:
        return jnp.nan
