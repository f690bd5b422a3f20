"""Stop on a story's silent mistakes, and name the cause when it cannot be sampled."""

from hashlib import blake2b

import jax
import numpy as np

from workbench.checks.mistakes.causes import diagnose, explaining_float_codes, scattered
from workbench.checks.mistakes.site_rules import SiteRules
from workbench.checks.mistakes.summing import check_summing
from workbench.contract import Story, is_vetted
from workbench.results import Data
from workbench.runtime import in_float64
from workbench.sampling.adaptation.modes import Starts
from workbench.sampling.adaptation.newton import NewtonState
from workbench.sampling.compiled import compile_target, log_densities
from workbench.sampling.target import Target
from workbench.stories.pytrees import split
from workbench.stories.tracing import Memo, stage

_rules: Memo[SiteRules] = Memo()


@in_float64
def lint(story: Story, data: Data, target: Target) -> None:
    """Stop on a mistake that would otherwise give a wrong answer silently."""
    for name, site in target.sites.items():
        if site.kind == "observed" and 0 in site.shape:
            raise ValueError(f"Site {name!r} has no rows of data: its shape is {site.shape}.")
    if is_vetted(type(story)):
        return
    numbers = split((story, dict(data)))[0]
    layout = tuple((number.shape, number.dtype) for number in numbers)
    key = (target.program, _digest(target), layout, *target.sites, *data)
    _rules.get(key, lambda: SiteRules(story, data)).check(numbers)
    if target.program.complete and not target.program.helped:
        check_summing(story, data)
    if not _has_gradient(target) and (cause := diagnose(story, data)):
        raise ValueError(cause)


def lint_forwards(story: Story, data: Data) -> None:
    """The checks that still apply when a story is only run forwards."""
    if not is_vetted(type(story)):
        with explaining_float_codes(story, data):
            rules = SiteRules(story, data, forwards=True)
        rules.check(split((story, dict(data)))[0])


def _digest(target: Target) -> bytes:
    """Of the arrays that the story closed over, or took as constants."""
    digest = blake2b()
    for constant in target.operands["density"][: len(target.program.density.jaxpr.constvars)]:
        digest.update(np.ascontiguousarray(constant))
    return digest.digest()


def _has_gradient(target: Target) -> bool:
    """A quick screen, through code that the sampler compiles anyway."""
    starts, program = Starts(target), target.program
    points = scattered(starts.centre, starts.spread)[::4]
    finite = (point for point in points if np.isfinite(log_densities(target, point[None])).all())
    if (point := next(finite, None)) is None:
        return True  # the sampler looks further for a start, and explains if it finds none
    if program.hierarchy and (probe := compile_target(target).probe):
        return bool(np.isfinite(np.asarray(probe(target.operands, point, point))[0]).all())
    if find_mode := compile_target(target).find_mode:
        state = NewtonState(
            point, np.eye(len(point)), np.float64(0), np.float64(0), np.False_, np.False_
        )
        return bool(np.isfinite(np.asarray(find_mode(target.operands, state, 1).energy)))
    gradient = stage(jax.grad(program.log_density, argnums=1), target.operands, point)
    return bool(np.isfinite(gradient(point)).all())
