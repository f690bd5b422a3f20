"""Let a shortcut take its priors from the story itself, so that they are written once."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from numpyro import handlers

from workbench.contract import Story
from workbench.models.parts.linear import Intercept
from workbench.results import Tensor


def priors_of(
    story: Story, columns: int, given: Mapping[str, jax.Array] | None = None, observed: str = "y"
) -> dict[str, jax.Array]:
    """Inside a shortcut: tell the story on one made-up row, and return the value of every site.

    The observation is hidden, so only the priors count. So are the sites whose values are `given`.
    """
    row = {"y": jnp.zeros(1, int)} if observed == "y" else {}
    with (
        handlers.block(hide=[observed, *(given or ())]),
        handlers.trace() as sites,
        handlers.substitute(data=dict(given or {})),
    ):
        story(jnp.zeros((1, columns)), **row)
    return {name: site["value"] for name, site in sites.items()}


def level_in(values: Mapping[str, Tensor], intercept: Intercept) -> jax.Array:
    """The intercept, or the centred intercept of a model that has one."""
    return jnp.asarray(values.get("centred_intercept", values.get("intercept", intercept)), float)
