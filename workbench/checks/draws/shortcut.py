"""Hold a shortcut to its story: at any point, their log densities differ by one constant."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

from workbench.checks.draws.density import NUDGE
from workbench.contract import Contract, Story
from workbench.results import Check, Data, Values
from workbench.sampling.target import sampled_problem
from workbench.stories import sites as stories
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import as_key, keys_from, sites_at
from workbench.stories.sites import Problem, any_value, run
from workbench.stories.terms import Message, is_latent

# The shortcut's own sites are tried at these distances from 0, some of them small in case of walls.
REACHES = np.array([1.0, 1.0, 0.5, 0.2, 0.05, 0.0])
GOLDEN = 0x9E3779B9


def check_shortcut(model: Story, data: Data, draws: Values) -> list[Check]:
    """Compare the two at a few of the latent sites' `draws`, which have one leading axis.

    They must agree to rounding error, which is measured by nudging the last bits of every number.
    """
    both = Problem(model, dict(data)), sampled_problem(model, data)
    if Contract(both[1].story).complete and not Contract(both[1].story).log_completion:
        return []
    chosen = np.linspace(0, len(next(iter(draws.values()))) - 1, len(REACHES)).astype(int)
    points = {name: values[chosen] for name, values in draws.items()}
    points = jax.tree.map(
        lambda v: np.concatenate([v, v]), (points, keys_from(0, len(chosen)), REACHES)
    )
    nudges = np.repeat([0.0, NUDGE], len(chosen))
    story, shortcut = (
        v.reshape(2, -1) for v in over_draws(_log_densities, both, (*points, nudges))
    )
    possible = shortcut[0] != -np.inf
    story, gaps = story[0, possible], shortcut[:, possible] - story[:, possible]
    constant = np.median(gaps[0]) if possible.any() else 0.0
    tolerance = 1e-6 + 1e-10 * np.abs(story) + 100 * np.abs(np.diff(gaps, axis=0)).max(initial=0)
    return [
        Check("shortcut", f"point {index}", told, told + error, np.nan, np.nan, abs(error) <= limit)
        for index, (told, error, limit) in enumerate(
            np.column_stack([story, gaps[0] - constant, tolerance]).tolist()
        )
    ]


def _log_densities(both: tuple[Problem, Problem], point: tuple[Any, ...]) -> tuple[Any, Any]:
    """While tracing: the story's and the shortcut's, as densities of the same coordinates."""
    (told, sampled), (draw, key, reach, nudge) = both, point

    def nudged(value: Any) -> Any:
        if not isinstance(value, jax.Array) or value.dtype != float:
            return value
        # Multiples of the golden ratio wrap round evenly, and cost far less than random numbers.
        turns = jnp.arange(1, value.size + 1, dtype=np.uint32) * np.uint32(GOLDEN)
        signs = turns.astype(np.int32).reshape(value.shape) / 2.0**31
        return value * (1 + nudge * signs * (value != jnp.floor(value)))  # a count must stay whole

    def value_of(site: Message) -> Any:
        if site["name"] in draw or not is_latent(site):
            return nudged(draw.get(site["name"]))
        shape = biject_to(site["fn"].support).inverse_shape(site["fn"].shape())
        return any_value(site, nudged(reach * jax.random.normal(as_key(key), shape)))

    told = told._replace(data=jax.tree.map(nudged, told.data))
    sites, helps = run(*sampled, value_of), Contract(sampled.story)
    values = {name: site["value"] for name, site in sites.items()}
    if helps.complete and helps.log_completion:
        values |= helps.complete(as_key(key), values, **sampled.data)
        completion = helps.log_completion(values, **sampled.data)
    elif {name for name, site in sites.items() if is_latent(site)} == draw.keys():
        completion = 0.0
    else:
        return _through_jacobian(told, sampled, _unconstrained(sites))
    latent = {name: values[name] for name in sites if is_latent(sites[name])}
    return (
        log_density(told.story, (), told.data, {name: values[name] for name in draw})[0],
        log_density(sampled.story, (), sampled.data, latent)[0] + completion,
    )


def _through_jacobian(told: Problem, sampled: Problem, z: Values) -> tuple[Any, Any]:
    """The shortcut is a change of variables. Its Jacobian comes from autodiff, not from itself."""
    shapes = tuple((name, jnp.shape(value)) for name, value in z.items())

    def to_story(flat: jax.Array) -> tuple[jax.Array, tuple[Any, Values]]:
        own, values = stories.log_density(*sampled, stories.unflatten(shapes, flat))
        theirs = _unconstrained(sites_at(*told, values))
        return jnp.concatenate([jnp.ravel(value) for value in theirs.values()]), (own, theirs)

    jacobian, (own, theirs) = jax.jacfwd(to_story, has_aux=True)(stories.flatten(shapes, z))
    return stories.log_density(*told, theirs)[0], own - jnp.linalg.slogdet(jacobian)[1]


def _unconstrained(sites: dict[str, Any]) -> Values:
    latent = {name: site for name, site in sites.items() if is_latent(site)}
    return {name: biject_to(s["fn"].support).inv(s["value"]) for name, s in latent.items()}
