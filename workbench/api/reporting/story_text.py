"""A fit's story for a reader: its mathematics, its priors as resolved and its source."""

import ast
import inspect
import textwrap
from typing import Any

import jax

from workbench.api.base_fit import BaseFit
from workbench.api.reporting.settings_text import settings_blocks
from workbench.contract import Contract, Story, is_vetted
from workbench.models.parts.text import describe_setting
from workbench.report.page import Block, Code, Equations, Facts, Folded
from workbench.runtime import in_float64
from workbench.stories.evaluate import sites_at
from workbench.stories.terms import is_factor, unwrap
from workbench.stories.tracing import trace

MOST_SITES = 40


def story_blocks(fit: BaseFit) -> list[Block]:
    latex = Contract(fit.model).mathematics
    blocks: list[Block] = [Equations(latex) if latex else Facts(_distributions(fit))]
    blocks += settings_blocks(fit)
    if source := _source(fit.model):
        blocks.append(Folded("NumPyro source", [Code(source)]))
    return blocks


@in_float64
def _distributions(fit: BaseFit) -> dict[str, str]:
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


def _source(model: Story) -> str:
    model = getattr(model, "func", model)  # through functools.partial
    story = model if inspect.isroutine(model) else type(model).__call__
    try:
        source = textwrap.dedent(inspect.getsource(story))
        # A user's comments were not written for whoever is sent the page.
        return source if is_vetted(type(model)) else ast.unparse(ast.parse(source)) + "\n"
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or not a whole Python statement
        return ""
