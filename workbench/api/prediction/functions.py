"""Check a plain function's new data, and that the fit has something to say about it."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from workbench import compat
from workbench.api import arguments
from workbench.api.prediction.predictor import Predictor
from workbench.checks.mistakes.lint import lint_forwards
from workbench.contract import Story
from workbench.stories.sites import Problem, Site, any_value, run
from workbench.stories.terms import CENSORED, Message, has_value, unwrap
from workbench.stories.tracing import inspect_trace


def function_predictor(
    story: Story,
    sites: Mapping[str, Site],
    trained: dict[str, Any],
    new: Mapping[str, Any] | Any,
    site: str | None,
) -> Predictor:
    observations = {s.argument for s in sites.values() if s.kind == "observed" and s.argument}
    if isinstance(new, dict):
        parameters = inspect.signature(story).parameters.values()
        new = {p.name: None for p in parameters if p.name in observations} | new
    data = arguments.prepare(story, new).data
    lint_forwards(story, data)

    before, after = _outline(story, trained), _outline(story, data)
    target = _choose_site(sites, after, site)
    rows = next((s.shape[0] for s in sites.values() if s.kind == "observed" and s.shape), 0)
    try:
        grown = _outline(story, _with_one_more_row(trained, rows))
    except Exception:  # the story has sizes of its own, so only the new data can show what varies
        grown = after
    if target in before and any(
        before[target].event != other[target].event for other in (after, grown) if target in other
    ):
        raise ValueError(
            f"The rows of site {target!r} are not independent: they share one multivariate "
            "distribution, so new rows must be predicted given the training ones. Write that "
            "conditional yourself, or use workbench.models.GaussianProcess."
        )
    same_rows = all(_equal(trained.get(key), data[key]) for key in data.keys() - observations)
    for name in (name for name in before if sites.get(name) and sites[name].kind == "latent"):
        _check_latent(name, before[name], after.get(name), None if same_rows else grown.get(name))
    return Predictor(story, data, target)


class _Outline(NamedTuple):
    shape: tuple[int, ...]
    event: tuple[int, ...]  # the part of the shape whose entries depend on each other
    in_scan: bool


def _outline(story: Story, data: Mapping[str, Any]) -> dict[str, _Outline]:
    def outline(site: Message) -> _Outline:
        family = unwrap(site["fn"])[0] if site["type"] == "sample" else None
        event = () if family is None or isinstance(family, CENSORED) else family.event_shape
        return _Outline(jnp.shape(site["value"]), event, compat.was_in_scan(site))

    def read(given: Problem) -> dict[str, _Outline]:
        sites = run(*given, any_value, jax.random.key(0))
        return {name: outline(site) for name, site in sites.items() if has_value(site)}

    return inspect_trace(read, Problem(story, dict(data)))


def _choose_site(sites: Mapping[str, Site], new: Mapping[str, _Outline], site: str | None) -> str:
    # Under obs_mask=, NumPyro calls the observed site y_observed, and without it y.
    observed = [
        name if name in new else name.removesuffix("_observed")
        for name, entry in sites.items()
        if entry.kind == "observed"
    ]
    if site is None and len(observed) == 1 and observed[0] in new:
        return observed[0]
    choices = [name for name in new if name not in sites or sites[name].kind != "latent"]
    if site not in choices:
        raise ValueError(f"Pass site=, one of {choices}.")
    return str(site)


def _check_latent(
    name: str, fitted: _Outline, new: _Outline | None, grown: _Outline | None
) -> None:
    if new is None or name.endswith("_unobserved"):
        return
    longer_series = new.in_scan and new.shape[1:] == fitted.shape[1:] and new.shape >= fitted.shape
    if new.shape != fitted.shape and not longer_series:
        raise ValueError(
            f"With this data, site {name!r} has shape {new.shape}, "
            f"but it was fitted with shape {fitted.shape}."
        )
    if grown and grown.shape != fitted.shape and not new.in_scan:
        raise ValueError(
            f"Site {name!r} has a value for each training row, and those say nothing of other "
            "rows. Give the new rows a site of another name, which is then drawn from its prior."
        )


def _with_one_more_row(data: Mapping[str, Any], rows: int) -> dict[str, Any]:
    def grow(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.shape[:1] == (rows,):
            return np.concatenate([value, value[-1:]])
        return value + 1 if isinstance(value, int | np.integer) and value == rows else value

    return dict(jax.tree.map(grow, dict(data)))


def _equal(one: Any, other: Any) -> bool:
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True
