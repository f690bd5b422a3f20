"""Run a story forwards from its prior, and refuse one whose simulations are not its own."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import jax.numpy as jnp
import numpy as np

from workbench.contract import Story
from workbench.stories.evaluate import as_key, simulated_sites
from workbench.stories.sites import Site, describe
from workbench.stories.terms import CENSORED, is_observed, refuse_unless_generative, unwrap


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


def simulate_once(given: tuple[Story, dict[str, Any]], key: Any) -> dict[str, Any]:
    """While tracing: a draw of every site."""
    return _values(_simulated(given, key, "simulated"))


def simulate_to_fit(given: tuple[Story, dict[str, Any]], key: Any) -> tuple[Any, Any]:
    """While tracing: a draw of every site, and whether each lies in its support."""
    sites, inside = _simulated(given, key, "calibrated"), {}
    for name, site in sites.items():
        if is_observed(site) and isinstance(unwrap(site["fn"])[0], CENSORED):
            raise ValueError(
                f"Site {name!r} is censored, and the story does not say when: its simulations are "
                "all uncensored, so the model cannot be calibrated. Calibrate it without the "
                "censoring, and check the censored fit by wb.verify."
            )
        if site["type"] == "sample":
            value = site["value"]
            inside[name] = jnp.all(site["fn"].support(value)) & jnp.isfinite(value).all()
    return _values(sites), inside


def _simulated(given: tuple[Story, dict[str, Any]], key: Any, purpose: str) -> dict[str, Any]:
    sites = simulated_sites(*given, as_key(key), {})
    refuse_unless_generative(sites, purpose)
    return sites


def _values(sites: dict[str, Any]) -> dict[str, Any]:
    return {n: s["value"] for n, s in sites.items() if s["type"] in ("sample", "deterministic")}
