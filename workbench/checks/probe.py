"""Run a story once, at an arbitrary point, to find the mistakes that hold at every point."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints

from workbench.checks.indices import depends_on, describe_index, evaluate_checked, indexes
from workbench.results import Array, Data
from workbench.sampling.runtime import in_float64
from workbench.sampling.staging import stage, trace
from workbench.sampling.story import Story, is_latent

ANYWHERE = 0.3  # the unconstrained value of every latent scalar
SIMULATIONS = 64
WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)


class _Rule(NamedTuple):
    """A requirement on an array. `complaint` takes the value that breaks it, and its place."""

    complaint: Callable[[str, str], str]
    event_dim: int
    anywhere: bool = False  # whether a breach is a mistake even if it depends on the latent sites

    def complain(self, broken: Array, values: Array) -> str:
        place = tuple(np.argwhere(broken)[0])
        event = values.shape[values.ndim - self.event_dim :]
        value = np.broadcast_to(values, broken.shape + event)[place]
        at = f" at position {', '.join(map(str, place))}" if place else ""
        return self.complaint(np.array2string(np.asarray(value)).replace("nan", "NaN"), at)


class Probe:
    """A story's checks, traced once. Wrong shapes raise at once, and wrong values in `check`.

    A story that is only run `forwards` ignores its observations, and so do the checks.
    """

    @in_float64
    def __init__(self, story: Story, data: Data, *, forwards: bool = False) -> None:
        self._forwards = forwards
        self._rules: list[_Rule] = []
        self._names: list[str] = []
        self._misshapen: list[str] = []
        traced, constants, numbers = trace(self._record, (story, dict(data)), ANYWHERE)
        if self._misshapen:
            raise ValueError(self._misshapen[0])
        self._takes_numbers = bool(numbers)
        self._traced, jaxpr = traced, traced.jaxpr
        varies = traced.outputs.unflatten(depends_on(jaxpr, jaxpr.invars[-1:]))[0]
        kept = [i for i, rule in enumerate(self._rules) if rule.anywhere or not varies[i][0]]

        def run(_: None, operands: list[Any]) -> Any:
            outputs, errors = evaluate_checked(jaxpr, [*constants, *operands, ANYWHERE])
            breaches = traced.outputs.unflatten(outputs)[0]
            return {index: breaches[index] for index in kept}, errors

        needed = kept or any(map(indexes, jaxpr.eqns))
        self._run = stage(run, None, numbers) if needed else None

    def check(self, numbers: list[Any]) -> None:
        """Raise ValueError on the first mistake. `numbers` are those of `split((story, data))`."""
        if self._run is None:
            return
        breaches, errors = self._run(numbers if self._takes_numbers else [])
        for index, (broken, values) in breaches.items():
            if broken.any():
                raise ValueError(self._rules[index].complain(broken, values))
        for position, error in errors.items():
            if error.get():
                jaxpr = self._traced.jaxpr
                reached = depends_on(jaxpr, jaxpr.eqns[position].outvars)
                if any(used := self._traced.outputs.unflatten(reached)[1]):
                    raise ValueError(
                        f"In computing site {self._names[used.index(True)]!r}, "
                        f"{describe_index(error)}. JAX would go on silently with the wrong element."
                    )

    def _record(self, given: tuple[Story, dict[str, Any]], anywhere: Any) -> Any:
        """While tracing: where each rule is first broken, and something computed from each site."""

        def value_of(site: Mapping[str, Any]) -> Any:
            if not is_latent(site):
                return None
            support, shape = site["fn"].support, site["fn"].shape(site["kwargs"]["sample_shape"])
            if support.is_discrete:
                return jnp.full(shape, anywhere).astype(int)
            transform = dist.biject_to(support)
            return transform(jnp.full(transform.inverse_shape(shape), anywhere))

        story, data = given
        self._rules, self._names, self._misshapen, breaches, results = [], [], [], [], []
        replayed = handlers.substitute(handlers.seed(story, 0), substitute_fn=value_of)
        for name, site in handlers.trace(replayed).get_trace(**data).items():
            if site["type"] == "sample":
                site["is_observed"] &= not self._forwards
                argument = next((key for key, v in data.items() if v is site["value"]), None)
                if complaint := _broadcasting(site):
                    self._misshapen.append(complaint)
                    break
                for rule, broken, values in _rules(site, argument):
                    self._rules.append(rule)
                    breaches.append((broken, values))
            if site["type"] in ("sample", "deterministic"):
                for leaf in jax.tree.leaves((site.get("fn"), site["value"])):
                    if isinstance(leaf, jax.Array):
                        self._names.append(name)
                        results.append(leaf)
        return breaches, results


def _unwrapped(distribution: Any) -> tuple[Any, Any]:
    """Return the distribution inside any plates and masks, and the mask over its batch axes."""
    if type(distribution) not in WRAPPERS:
        return distribution, True
    base, mask = _unwrapped(distribution.base_dist)
    if isinstance(distribution, dist.MaskedDistribution):
        own, inner = distribution._mask, distribution.event_dim - base.event_dim
        mask = jnp.reshape(jnp.asarray(own, bool), jnp.shape(own) + (1,) * inner) & mask
    return base, mask


def _broadcasting(site: Mapping[str, Any]) -> str | None:
    """Complain if an observation would be counted more than once. One constant may be."""
    base, mask = _unwrapped(site["fn"])
    if not site["is_observed"] or isinstance(base, dist.Unit):
        return None
    observed, expected = jnp.shape(site["value"]), tuple(site["fn"].shape())
    try:
        both = np.broadcast_shapes(observed, expected)
    except ValueError:
        return None  # NumPyro names the site and the shapes itself
    chosen_by_mask = jnp.shape(mask) + base.event_shape == both
    if np.prod(observed) in (1, np.prod(both)) or chosen_by_mask:
        return None
    return (
        f"Site {site['name']!r} observes data of shape {observed}, but its distribution has shape "
        f"{expected}. They would broadcast to {both}, counting each observation "
        f"{np.prod(both) // np.prod(observed)} times. Give both the same shape."
    )


def _rules(site: Mapping[str, Any], argument: str | None) -> Iterator[tuple[_Rule, Any, Any]]:
    """Yield each rule for a site, where it is broken, and the values that it judges."""
    base, mask = _unwrapped(site["fn"])
    name, family = site["name"], type(base).__name__
    if isinstance(base, dist.Unit) or 0 in jnp.shape(site["value"]):
        return
    support = base.support
    checkable = support is not None and not constraints.is_dependent(support)
    shown = str(support)
    if "Tracer" in shown:  # bounds that come from the data have no value yet
        shown = shown.partition("(")[0]

    def unobservable(value: str, at: str) -> str:
        source = f"{argument} holds" if argument else "it holds"
        advice = " Drop those rows, or mask them." if "NaN" in value else ""
        return (
            f"Site {name!r} observes data outside the support of its {family} distribution "
            f"({shown}): {source} {value}{at}.{advice}"
        )

    def stray(value: str, _: str) -> str:
        return (
            f"Site {name!r} simulates {value}, outside the support that its {family} distribution "
            f"declares ({shown}). Its `sample` and its `support` disagree."
        )

    if checkable and site["is_observed"]:
        outside = ~jnp.asarray(support(site["value"]))
        yield _Rule(unobservable, base.event_dim), outside & mask, site["value"]
    if checkable and _may_stray(base) and (draws := _simulated(base)) is not None:
        # A draw may round onto an open bound.
        nudge = 1e-9 * (jnp.abs(draws) + 1e-9)
        inside = support(draws) | support(draws + nudge) | support(draws - nudge)
        finite = jnp.isfinite(draws).reshape(*inside.shape, -1).all(axis=-1)
        yield _Rule(stray, base.event_dim, anywhere=True), ~inside & finite, draws
    for parameter, constraint in base.arg_constraints.items() if mask is True else ():
        if vars(base).get(parameter) is not None and not constraints.is_dependent(constraint):

            def invalid(value: str, at: str, parameter: str = parameter) -> str:
                return (
                    f"Site {name!r} has a {family} distribution whose {parameter} is "
                    f"{value}{at}, which is not allowed."
                )

            values = vars(base)[parameter]
            if isinstance(values, jax.core.Tracer):  # NumPyro checks the others itself
                yield _Rule(invalid, constraint.event_dim), ~constraint(values), values


def _may_stray(distribution: Any) -> bool:
    """Whether the user, rather than NumPyro, has declared the support."""
    kind = type(distribution)
    return kind is dist.TransformedDistribution or not kind.__module__.startswith("numpyro.")


def _simulated(distribution: Any) -> Any:
    count = max(1, min(SIMULATIONS, 2**16 // int(np.prod(distribution.shape()))))
    try:
        return jnp.asarray(distribution.sample(jax.random.key(0), (count,)))
    except Exception:
        return None  # Fitting needs only the density.
