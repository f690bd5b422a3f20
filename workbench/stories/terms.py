"""What a story's likelihood is made of. Every call that needs to know asks here.

The terms are the observed sites. A mask leaves some of a site's entries out, a scale weighs them,
and censoring makes an entry a bound rather than a value. A factor may be likelihood or prior, and
only its author knows which.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from workbench import compat
from workbench.compat import Message

WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
CENSORED = (
    dist.LeftCensoredDistribution,
    dist.RightCensoredDistribution,
    dist.IntervalCensoredDistribution,
)


def is_factor(site: Message) -> bool:
    return site["type"] == "sample" and isinstance(unwrap(site["fn"])[0], dist.Unit)


def has_value(site: Message) -> bool:
    """Whether this is a site that a fit or a simulation reports."""
    return site["type"] in ("sample", "deterministic") and not is_factor(site)


def is_latent(site: Message) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def is_discrete(site: Message) -> bool:
    """Whether this is a latent site that NUTS cannot move."""
    return is_latent(site) and site["fn"].support.is_discrete


def is_observed(site: Message) -> bool:
    return site["type"] == "sample" and site["is_observed"] and not is_factor(site)


def is_scaled(site: Message) -> bool:
    return not (site["scale"] is None or (isinstance(site["scale"], int) and site["scale"] == 1))


def is_imputed(name: str, sites: Collection[str]) -> bool:
    """Whether this is the site in which `obs_mask=` keeps the values that it imputes."""
    stem = name.removesuffix("_unobserved")
    return stem != name and f"{stem}_observed" in sites


def unwrap(distribution: dist.Distribution) -> tuple[Any, Any]:
    """Return the distribution inside any plates and masks, and the mask over its batch axes."""
    if type(distribution) not in WRAPPERS:
        return distribution, True
    base, mask = unwrap(distribution.base_dist)
    if (
        isinstance(distribution, dist.MaskedDistribution)
        and compat.mask_of(distribution) is not True
    ):
        own, inner = compat.mask_of(distribution), distribution.event_dim - base.event_dim
        mask = jnp.reshape(jnp.asarray(own, bool), jnp.shape(own) + (1,) * inner) & mask
    return base, mask


def spanning(distribution: dist.Distribution, value: Any) -> dist.Distribution:
    """Expand a distribution over the axes along which `value` broadcasts against it."""
    batch = jnp.shape(value)[: jnp.ndim(value) - distribution.event_dim]
    return distribution.expand(jnp.broadcast_shapes(batch, distribution.batch_shape))


@dataclass(frozen=True)
class Term:
    """While tracing: one observed site, as rows that each have a log density."""

    site: Message

    @property
    def distribution(self) -> dist.Distribution:
        whole = spanning(self.site["fn"], self.site["value"])
        if isinstance(whole, dist.Independent) and not whole.batch_shape:
            # `to_event` has summed over the rows, which are independent all the same.
            return whole.base_dist.to_event(whole.reinterpreted_batch_ndims - 1)
        return whole

    @property
    def family(self) -> Any:
        return unwrap(self.site["fn"])[0]

    @property
    def is_masked(self) -> bool:
        return unwrap(self.site["fn"])[1] is not True

    def log_density(self) -> jax.Array:
        """Of each row, unweighted. A masked row has 0."""
        return self.distribution.log_prob(self.site["value"])

    def seen_values(self) -> jax.Array:
        """Which of the observed numbers the mask keeps."""
        family, mask = unwrap(self.site["fn"])
        mask = jnp.reshape(mask, jnp.shape(mask) + (1,) * family.event_dim)
        return jnp.broadcast_to(mask, self.distribution.shape())

    def seen_rows(self) -> jax.Array:
        return self.seen_values().reshape(*self.distribution.batch_shape, -1).any(axis=-1)

    def censoring(self) -> jax.Array:
        """For each observed number: 1 if it bounds the truth below, -1 if above, and else 0."""
        family, sides = self.family, jnp.zeros((), int)
        if isinstance(family, dist.IntervalCensoredDistribution):
            sides = jnp.array([1, -1])
        elif isinstance(family, CENSORED):
            sides = family.censored * (1 if isinstance(family, CENSORED[1]) else -1)
        return jnp.broadcast_to(sides, self.distribution.shape())


def unsimulated_part(sites: Mapping[str, Message], name: str) -> tuple[str, str] | None:
    """If a site adds to the density what a simulation would pass over: what, and the remedy."""
    site = sites[name]
    if site["type"] != "sample":
        return None
    if is_factor(site):
        remedy = "Write it as a numpyro.sample, with an ordered or truncated distribution"
        return "is a factor", remedy
    if is_scaled(site):
        return "is scaled", "Repeat the rows, or put the weights in the distribution"
    if is_latent(site) and Term(site).is_masked and not is_imputed(name, sites):
        return "is masked, so its prior is flat", "Give it a proper prior"
    return None


def refuse_unless_generative(sites: Mapping[str, Message], purpose: str) -> None:
    for name in sites:
        if found := unsimulated_part(sites, name):
            fault, remedy = found
            raise ValueError(
                f"Site {name!r} {fault}. That changes the density but not the simulations, so the "
                f"model cannot be {purpose}. {remedy}."
            )
