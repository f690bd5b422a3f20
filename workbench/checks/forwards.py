"""Run a story forwards for calibration, and refuse one whose simulations are not its own."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Unit
from numpyro.primitives import Messenger

from workbench.sampling.replay import Unobserved, as_key
from workbench.sampling.story import Site, Story, describe


def left_out(story: Story, data: Mapping[str, Any]) -> list[str]:
    """The story's arguments that have no value: absent and required, or None."""
    parameters = inspect.signature(story).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    values = {p.name: data.get(p.name, p.default) for p in named}
    return [n for n, value in values.items() if value is None or value is inspect.Parameter.empty]


def find_observations(story: Story, data: Mapping[str, Any]) -> dict[str, str | None]:
    """Map each site that stands for data to the argument that it observes, if there is one.

    Those are the observed sites. If there is none, they are the sites that an argument left out
    would reach as `obs=`.
    """
    absent = left_out(story, data)
    for tried in ([], absent, *([name] for name in absent)):
        given = dict(data) | {name: np.zeros(()) if name in tried else None for name in absent}
        # An argument that is not an observation may well refuse a zero.
        with suppress(Exception):
            found = dict(_observed(describe(story, given)))
            if found and set(tried) <= set(found.values()):
                return found
    return {}


def _observed(sites: Mapping[str, Site]) -> Iterator[tuple[str, str | None]]:
    return ((name, site.argument) for name, site in sites.items() if site.kind == "observed")


def simulate_once(given: tuple[Story, dict[str, Any]], key: Any) -> tuple[Any, Any]:
    """While tracing: a draw of every site, and whether each lies in its support."""
    story, data = given
    guard = _Guard()
    try:
        with handlers.trace() as sites, handlers.seed(rng_seed=as_key(key)), guard, Unobserved():
            story(**data)
    except NotImplementedError:
        raise ValueError(
            f"Site {guard.latest!r} cannot be simulated. Calibration needs proper priors, and "
            "distributions that have a sampler."
        ) from None
    kept = {n: s for n, s in sites.items() if s["type"] in ("sample", "deterministic")}
    inside = {
        name: jnp.all(site["fn"].support(site["value"])) & jnp.isfinite(site["value"]).all()
        for name, site in kept.items()
        if site["type"] == "sample"
    }
    return {name: site["value"] for name, site in kept.items()}, inside


class _Guard(Messenger):
    """Stop at any part of the density that a simulation would pass over."""

    latest = ""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        self.latest = msg["name"]
        if isinstance(msg["fn"], Unit) or msg["scale"] is not None:
            raise ValueError(
                f"Site {self.latest!r} is a factor, or is scaled. That changes the density but "
                "not the simulations, so the model cannot be calibrated. Write it as a plain "
                "numpyro.sample."
            )
