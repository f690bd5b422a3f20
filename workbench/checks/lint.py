"""Stop on a story's silent mistakes, and name the cause when it cannot be sampled."""

from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.infer.util import compute_log_probs

from workbench.checks.probe import Probe
from workbench.results import Array, Data
from workbench.sampling import story as stories
from workbench.sampling.compiled import compile_target, log_densities
from workbench.sampling.modes import Starts
from workbench.sampling.newton import Climb
from workbench.sampling.replay import over_draws
from workbench.sampling.runtime import in_float64
from workbench.sampling.staging import PROGRAMS_KEPT, split, stage
from workbench.sampling.story import Story, unflatten
from workbench.sampling.target import Target, make_target

REACHES = np.repeat([1.0, 0.1, 1e-3, 1e-6], 4)  # small ones too, where nothing can overflow


@in_float64
def lint(story: Story, data: Data, target: Target) -> None:
    """Stop on a mistake that would otherwise give a wrong answer silently."""
    for name, site in target.sites.items():
        if site.kind == "observed" and 0 in site.shape:
            raise ValueError(f"Site {name!r} has no rows of data: its shape is {site.shape}.")
    if is_ours(story):
        return
    numbers = split((story, dict(data)))[0]
    layout = tuple((number.shape, number.dtype) for number in numbers)
    request = _Request((target.program, _digest(target), layout, *target.sites, *data), story, data)
    try:
        probe = _remembered_probe(request)
    finally:
        request.story = request.data = None  # the cache must not keep the data alive
    probe.check(numbers)
    if not _has_gradient(target) and (cause := _diagnose(story, data)):
        raise ValueError(cause)


def lint_simulation(story: Story, data: Data) -> None:
    """The checks that still apply when a story is only run forwards."""
    if not is_ours(story):
        Probe(story, data, forwards=True).check(split((story, dict(data)))[0])


def is_ours(story: Story) -> bool:
    """Our own models check their data as they prepare it."""
    return type(story).__module__.startswith("workbench.models.")


def explain_no_start(story: Story, data: Data) -> ValueError:
    return ValueError(
        _diagnose(story, data) or "The model's density is zero or undefined at every start tried."
    )


@dataclass(unsafe_hash=True)
class _Request:
    """Equal to another that has the same program and constants, whatever its data."""

    key: Any
    story: Any = field(compare=False)
    data: Any = field(compare=False)


@lru_cache(PROGRAMS_KEPT)
def _remembered_probe(request: _Request) -> Probe:
    return Probe(request.story, request.data)


def _digest(target: Target) -> bytes:
    """Of the arrays that the story closed over, or took as constants."""
    digest = blake2b()
    for constant in target.operands["density"][: len(target.program.density.jaxpr.constvars)]:
        digest.update(np.ascontiguousarray(constant))
    return digest.digest()


def _not_finite(data: Data) -> list[str]:
    floats = {key: value for key, value in data.items() if isinstance(value, float | np.ndarray)}
    return [
        k for k, v in floats.items() if np.result_type(v).kind == "f" and not np.isfinite(v).all()
    ]


def _scattered(centre: Array, spread: Array) -> Array:
    noise = np.random.default_rng(0).uniform(-1, 1, (len(REACHES), len(centre)))
    return np.asarray(centre + REACHES[:, None] * np.minimum(spread, 1) * noise)


def _has_gradient(target: Target) -> bool:
    """A quick screen, through code that the sampler compiles anyway."""
    starts, program = Starts(target), target.program
    points = _scattered(starts.centre, starts.spread)[::4]
    finite = (point for point in points if np.isfinite(log_densities(target, point[None])).all())
    if (point := next(finite, None)) is None:
        return True  # the sampler looks further for a start, and explains if it finds none
    if climb := compile_target(target).climb:
        state = Climb(point, np.eye(len(point)), np.float64(0), np.float64(0), np.False_, np.False_)
        return bool(np.isfinite(np.asarray(climb(target.operands, state, 1).energy)))
    gradient = stage(jax.grad(program.log_density, argnums=1), target.operands, point)
    return bool(np.isfinite(gradient(point)).all())


@in_float64
def _diagnose(story: Story, data: Data) -> str | None:
    """Blame a site, unless the density and its gradient are finite somewhere."""
    latents = make_target(story, data, plain=True).program.latents

    def locate(given: Any) -> Any:
        return [stories.flatten(latents, part) for part in stories.prior_location(*given)]

    names: list[str] = []

    def terms(given: Any, z: Any) -> Any:
        values = stories.log_density(given[0], given[1], unflatten(latents, z))[1]
        by_site, _ = compute_log_probs(handlers.seed(given[0], 0), (), given[1], values)
        names[:] = by_site
        return by_site

    def examine(given: Any, z: Any) -> Any:
        heights = terms(given, z)
        slopes = [jax.grad(lambda z, n=n: 1.0 * terms(given, z)[n])(z) for n in list(names)]
        return jnp.array([heights[n] for n in names]), jnp.isfinite(jnp.array(slopes)).all(axis=1)

    given = (story, dict(data))
    heights, sloped = over_draws(examine, given, _scattered(*stage(locate, given)()))
    defined = np.isfinite(heights).all(axis=1)
    if sloped[defined].all(axis=1).any():
        return None
    culprits = _not_finite(data)
    hint = f" The data has NaN or infinity in {' and '.join(culprits)}." if culprits else ""
    if defined.any():
        usual = " A usual cause is sqrt, log or a norm at 0, even in a branch that jnp.where drops."
        return (
            f"The gradient of the log density of site {names[sloped[defined].sum(0).argmin()]!r} "
            f"is not finite (NaN or infinite), so NUTS cannot move.{hint or usual}"
        )
    worst = np.isfinite(heights).sum(axis=0).argmin()
    usual = " Check that its data lies within its support, and that its parameters are valid."
    return (
        f"The log density of site {names[worst]!r} is not finite: it is "
        f"{'NaN' if np.isnan(heights[:, worst]).any() else heights[:, worst].min()} "
        f"at the points tried.{hint or usual}"
    )
