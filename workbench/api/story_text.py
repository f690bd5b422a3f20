"""A fit's story for a reader: its mathematics, its priors as resolved and its source."""

import ast
import dataclasses
import inspect
import textwrap
from typing import Any

import jax

from workbench.api.fit import Fit
from workbench.models._text import describe_setting
from workbench.report.page import Block, Code, Equations, Facts, Folded, Paragraph
from workbench.runtime import in_float64
from workbench.stories.evaluate import sites_at
from workbench.stories.terms import is_factor, unwrap
from workbench.stories.tracing import trace

MOST_FUNCTIONS = 6
MOST_SITES = 40


def story_blocks(fit: Fit) -> list[Block]:
    latex = getattr(fit.model, "mathematics", ())
    blocks: list[Block] = [Equations(latex) if latex else Facts(_distributions(fit))]
    if settings := resolved_settings(fit.model):
        blocks += [Paragraph("The settings, with defaults as they were resolved:"), Facts(settings)]
    if source := "\n".join(map(_source, _story_functions(fit.model))):
        blocks.append(Folded("NumPyro source", [Code(source)]))
    return blocks


def resolved_settings(model: Any) -> dict[str, str]:
    if not dataclasses.is_dataclass(model):
        return {}
    values = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    return {name: describe_setting(value) for name, value in values.items() if value is not None}


def target_name(fit: Fit, site: str) -> str:
    """An observed site under the name that the user gave its column."""
    column = fit.encoding and fit.sites[site].argument == "y" and fit.encoding.target
    return column or site


@in_float64
def _distributions(fit: Fit) -> dict[str, str]:
    """Read each site's distribution off a trace, in which nothing is computed."""
    found = {}

    def record(given: tuple[Any, dict[str, Any]], draw: dict[str, Any]) -> None:
        for name, site in sites_at(*given, draw).items():
            if site["type"] == "sample":
                found[name] = "a factor" if is_factor(site) else f"~ {_family(site['fn'])}"

    trace(
        record,
        (fit.model, fit.data),
        {name: values[0] for name, values in fit.latent_draws().items()},
    )
    return dict(list(found.items())[:MOST_SITES])


def _family(distribution: Any) -> str:
    """A parameter that the story computes is shown by its name alone."""
    distribution = unwrap(distribution)[0]
    given = {n: v for n, v in vars(distribution).items() if n in distribution.arg_constraints}
    parameters = (
        f"{name}={'…' if isinstance(value, jax.core.Tracer) else describe_setting(value)}"
        for name, value in given.items()
    )
    return f"{type(distribution).__name__}({', '.join(parameters)})"


def _story_functions(model: Any) -> list[Any]:
    """The story, and the functions beside it that it calls to draw sites."""
    model = getattr(model, "func", model)  # through functools.partial
    story = inspect.unwrap(model if inspect.isroutine(model) else type(model).__call__)
    found = [story] if _source(story) else []
    for function in found:
        names = function.__code__.co_names
        scope = [function.__globals__.get(name) for name in names]
        owners = [type(model), *filter(inspect.ismodule, scope)]
        for called in [
            *scope,
            *(inspect.getattr_static(o, n, None) for o in owners for n in names),
        ]:
            if (
                inspect.isfunction(called)
                and called not in found
                and (
                    called.__module__ == story.__module__
                    or called.__module__.startswith("workbench.models.")
                )
                and "sample" in called.__code__.co_names
            ):
                found.append(called)
    return found[:MOST_FUNCTIONS]


def _source(function: Any) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(function))
        ours = str(function.__module__).startswith("workbench.")
        # A user's comments were not written for whoever is sent the page.
        return source if ours else ast.unparse(ast.parse(source)) + "\n"
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or not a whole Python statement
        return ""
