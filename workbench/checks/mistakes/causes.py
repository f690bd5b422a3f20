"""Name the site and the cause when a story cannot be traced or sampled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import compute_log_probs
from numpyro.primitives import Messenger

from workbench.checks.mistakes.site_rules import SiteRules
from workbench.contract import Story
from workbench.results import Array, Data
from workbench.runtime import in_float64
from workbench.sampling.target import make_target
from workbench.stories import sites as stories
from workbench.stories.batching import over_draws
from workbench.stories.pytrees import split
from workbench.stories.sites import Problem, unflatten
from workbench.stories.tracing import stage, trace

REACHES = np.repeat([1.0, 0.1, 1e-3, 1e-6], 4)  # small ones too, where nothing can overflow


@contextmanager
def explaining_float_codes(story: Story, data: Data) -> Iterator[None]:
    """JAX refuses an index or a label that is stored as a float, but does not say which."""
    try:
        yield
    except (TypeError, ValueError, IndexError):
        if cause := _float_codes(story, data):
            raise ValueError(cause) from None
        raise


def _float_codes(story: Story, data: Data) -> str | None:
    floats = {k: v for k, v in data.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}
    filled = {key: np.nan_to_num(value, posinf=0, neginf=0) for key, value in floats.items()}
    as_codes = {key: value.astype(int) for key, value in filled.items() if not (value % 1).any()}
    scored, runs = _scored_sites(story, {**data, **as_codes})
    for key in as_codes if runs else ():
        reached, runs = _scored_sites(story, {**data, **as_codes, key: data[key]})
        if not runs:
            gaps = "" if np.isfinite(data[key]).all() else "drop the rows in which it is NaN, and "
            return (
                f"Site {scored[min(len(reached), len(scored) - 1)]!r} uses {key} as indices or "
                f"labels, which must be integers, but it holds floats: "
                f"{gaps}pass {key}.astype(int)."
            )
    return None


@in_float64
def _scored_sites(story: Story, data: Data) -> tuple[list[str], bool]:
    """The sites whose density can be traced, in order, and whether the story then ends well."""
    scored: list[str] = []

    class Scoring(Messenger):
        def postprocess_message(self, msg: dict[str, Any]) -> None:
            if msg["type"] == "sample":
                msg["fn"].log_prob(msg["value"])
                scored.append(msg["name"])

    def score(given: tuple[Story, Mapping[str, Any]]) -> None:
        scored.clear()
        with Scoring():
            stories.run(*given, stories.any_value)

    with suppress(Exception):
        trace(score, (story, dict(data)))
        return scored, True
    return scored, False


def explain_no_start(story: Story, data: Data) -> ValueError:
    return ValueError(
        diagnose(story, data) or "The model's density is zero or undefined at every start tried."
    )


def _not_finite(data: Data) -> list[str]:
    floats = {key: value for key, value in data.items() if isinstance(value, float | np.ndarray)}
    return [
        k for k, v in floats.items() if np.result_type(v).kind == "f" and not np.isfinite(v).all()
    ]


def scattered(centre: Array, spread: Array) -> Array:
    noise = np.random.default_rng(0).uniform(-1, 1, (len(REACHES), len(centre)))
    return np.asarray(centre + REACHES[:, None] * np.minimum(spread, 1) * noise)


@in_float64
def diagnose(story: Story, data: Data) -> str | None:
    """Blame a site, unless the density and its gradient are finite somewhere."""
    latents = make_target(story, data, shortcuts=False).program.latents

    def locate(given: Problem) -> Any:
        return [stories.flatten(latents, part) for part in stories.prior_location(*given)]

    names: list[str] = []

    def terms(given: Problem, z: Any) -> Any:
        values = stories.log_density(*given, unflatten(latents, z))[1]
        by_site, _ = compute_log_probs(given.story, (), given.data, values)
        names[:] = by_site
        return by_site

    def examine(given: Problem, z: Any) -> Any:
        log_densities = terms(given, z)
        slopes = [jax.grad(lambda z, n=n: 1.0 * terms(given, z)[n])(z) for n in list(names)]
        return jnp.array([log_densities[n] for n in names]), jnp.isfinite(jnp.array(slopes)).all(
            axis=1
        )

    given = Problem(story, dict(data))
    log_densities, sloped = over_draws(examine, given, scattered(*stage(locate, given)()))
    defined = np.isfinite(log_densities).all(axis=1)
    if sloped[defined].all(axis=1).any():
        return None
    faulty = (
        sloped[defined].sum(axis=0) if defined.any() else np.isfinite(log_densities).sum(axis=0)
    )
    site = names[worst := faulty.argmin()]
    culprits = _not_finite(data)
    hint = f" The data has NaN or infinity in {' and '.join(culprits)}." if culprits else ""
    try:
        SiteRules(story, data, suspect=site).check(split(given)[0])
    except ValueError as cause:
        return f"{cause}{hint}"
    if defined.any():
        usual = " A usual cause is sqrt, log or a norm at 0, even in a branch that jnp.where drops."
        return (
            f"The gradient of the log density of site {site!r} "
            f"is not finite (NaN or infinite), so NUTS cannot move.{hint or usual}"
        )
    usual = " Check that its data lies within its support, and that its parameters are valid."
    return (
        f"The log density of site {site!r} is not finite: it is "
        f"{'NaN' if np.isnan(log_densities[:, worst]).any() else log_densities[:, worst].min()} "
        f"at the points tried.{hint or usual}"
    )
