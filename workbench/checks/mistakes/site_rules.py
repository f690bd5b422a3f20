"""Run a story once, at an arbitrary point, to find the mistakes that hold at every point."""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from workbench import compat
from workbench.checks.mistakes.indices import evaluate_checked, indexes, outer_broadcasts
from workbench.contract import Story
from workbench.results import Array, Data
from workbench.runtime import in_float64
from workbench.stories.sites import any_value, run
from workbench.stories.terms import Message, is_factor, is_observed, is_scaled, unwrap
from workbench.stories.tracing import stage, trace

ANYWHERE = 0.3  # the unconstrained value of every latent scalar
SIMULATIONS = 64
AT_THE_EDGE = (
    "where the log density is not finite or has no gradient. If the data makes it so, as an "
    "exposure of 0 does, drop those rows."
)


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


type Judged = tuple[_Rule, Any, Any]  # a rule, where it is broken, and the values that it judges


class SiteRules:
    """A story's checks, traced once. Wrong shapes raise at once, and wrong values in `check`.

    A story that is only run `forwards` ignores the values of its observations. A `suspect` site is
    known to have no density or gradient, so its parameters are held to stricter rules.
    """

    @in_float64
    def __init__(
        self, story: Story, data: Data, *, forwards: bool = False, suspect: str = ""
    ) -> None:
        self._forwards, self._suspect = forwards, suspect
        self._rules: list[_Rule] = []
        self._names: list[str] = []
        self._misshapen: list[str] = []
        traced, constants, numbers = trace(self._record, (story, dict(data)), ANYWHERE)
        if self._misshapen:
            raise ValueError(self._misshapen[0])
        self._takes_numbers = bool(numbers)
        self._traced, jaxpr = traced, traced.jaxpr
        self._check_factors()
        varies = traced.depends_on()[0]
        kept = [i for i, rule in enumerate(self._rules) if rule.anywhere or not varies[i][0]]

        def evaluate(_: None, operands: list[Any]) -> Any:
            outputs, errors = evaluate_checked(jaxpr, [*constants, *operands, ANYWHERE])
            breaches = traced.outputs.unflatten(outputs)[0]
            return {index: breaches[index] for index in kept}, errors

        needed = kept or any(map(indexes, jaxpr.eqns))
        self._run = stage(evaluate, None, numbers) if needed else None

    def check(self, numbers: list[Any]) -> None:
        """Raise ValueError on the first mistake. `numbers` are those of `split((story, data))`."""
        if self._run is None:
            return
        breaches, errors = self._run(numbers if self._takes_numbers else [])
        for index, (broken, values) in breaches.items():
            if broken.any():
                raise ValueError(self._rules[index].complain(broken, values))
        for position, error in errors.items():
            if fault := compat.bad_index(error):
                for name in self._sites_reached(self._traced.jaxpr.eqns[position]):
                    raise ValueError(
                        f"In computing site {name!r}, {fault}. "
                        "JAX would go on silently with the wrong element."
                    )

    def _check_factors(self) -> None:
        """A factor declares no shape, so look for a column that was broadcast against a row."""
        jaxpr = self._traced.jaxpr
        for equation, size in outer_broadcasts(jaxpr, jaxpr.invars[-1:]) if self._factors else ():
            for name in (name for name in self._sites_reached(equation) if name in self._factors):
                raise ValueError(
                    f"In computing site {name!r}, shapes ({size}, 1) and ({size},) broadcast to "
                    f"({size}, {size}), which would count each row {size} times. Give both the "
                    "same shape, by ravel() or, if every pair is meant, by jnp.broadcast_to."
                )

    def _sites_reached(self, equation: Any) -> list[str]:
        return list(compress(self._names, self._traced.depends_on(equation.outvars)[1]))

    def _record(self, given: tuple[Story, dict[str, Any]], anywhere: Any) -> Any:
        """While tracing: where each rule is first broken, and something computed from each site."""
        story, data = given
        self._rules, self._names, self._misshapen, breaches, results = [], [], [], [], []
        sites = run(story, data, lambda site: any_value(site, anywhere), jax.random.key(0))
        self._factors = [name for name, site in sites.items() if is_factor(site)]
        for name, site in sites.items():
            if site["type"] == "sample":
                argument = next((key for key, v in data.items() if v is site["value"]), None)
                if complaint := _broadcasting(site) or _broadcast_weights(site):
                    self._misshapen.append(complaint)
                    break
                rules = [*_counting_rules(site), *_parameter_rules(site, name == self._suspect)]
                if site["is_observed"] and not self._forwards:
                    rules = [*_support_rules(site, argument), *rules]
                for rule, broken, values in [*rules, *_sampler_rules(site)]:
                    self._rules.append(rule)
                    breaches.append((broken, values))
            if site["type"] in ("sample", "deterministic"):
                for leaf in jax.tree.leaves((site.get("fn"), site["value"])):
                    if isinstance(leaf, jax.Array):
                        self._names.append(name)
                        results.append(leaf)
        return breaches, results


def _broadcasting(site: Message) -> str | None:
    """Complain if an observation would be counted more than once. One constant may be."""
    base, mask = unwrap(site["fn"])
    if not is_observed(site):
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


def _broadcast_weights(site: Message) -> str | None:
    value, fn = site["value"], site["fn"]
    rows = np.broadcast_shapes(jnp.shape(value)[: jnp.ndim(value) - fn.event_dim], fn.batch_shape)
    weights = jnp.shape(site["scale"]) if is_scaled(site) else ()
    if (count := np.prod(both := np.broadcast_shapes(rows, weights))) == np.prod(rows):
        return None
    return (
        f"Site {site['name']!r} has shape {rows}, but is scaled by weights of shape {weights}. "
        f"They would broadcast to {both}, counting each observation {count // np.prod(rows)} "
        "times. Give both the same shape."
    )


def _counting_rules(site: Message) -> Iterator[Judged]:
    """Weights are not negative, and a mask that widens the data picks each value at most once."""
    name, (base, mask) = site["name"], unwrap(site["fn"])

    def negative(value: str, at: str) -> str:
        return f"Site {name!r} is scaled by {value}{at}. Weights must be finite and not negative."

    def repeated(value: str, at: str) -> str:
        return (
            f"Site {name!r} observes data of shape {observed}, under a mask that broadcasts it to "
            f"{jnp.shape(mask)} and so counts an observation {value} times. "
            "Give the data, the distribution and the mask the same shape."
        )

    if is_scaled(site):
        weights = jnp.asarray(site["scale"])
        yield _Rule(negative, 0), ~(jnp.isfinite(weights) & (weights >= 0)), weights
    observed = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - base.event_dim]
    if is_observed(site) and 1 < np.prod(observed) < jnp.size(mask):
        padded = (1,) * (mask.ndim - len(observed)) + observed
        counts = mask.sum(axis=[axis for axis, size in enumerate(padded) if size == 1])
        yield _Rule(repeated, 0), counts > 1, counts


def _declared_support(site: Message) -> tuple[Any, str] | None:
    """The support and its description, if it can be checked."""
    support = unwrap(site["fn"])[0].support
    if is_factor(site) or 0 in jnp.shape(site["value"]):
        return None
    if support is None or constraints.is_dependent(support):
        return None
    # Bounds that come from the data have no value yet.
    return support, str(support).partition("(")[0] if "Tracer" in str(support) else str(support)


def _support_rules(site: Message, argument: str | None) -> Iterator[Judged]:
    """Observations lie in the support, unless they are masked."""
    if not (declared := _declared_support(site)):
        return
    (support, shown), (base, mask) = declared, unwrap(site["fn"])

    def unobservable(value: str, at: str) -> str:
        source = f"{argument} holds" if argument else "it holds"
        advice = " Drop those rows, or mask them." if "NaN" in value else ""
        return (
            f"Site {site['name']!r} observes data outside the support of its "
            f"{type(base).__name__} distribution ({shown}): {source} {value}{at}.{advice}"
        )

    outside = ~jnp.asarray(support(site["value"]))
    yield _Rule(unobservable, support.event_dim), outside & mask, site["value"]


def _sampler_rules(site: Message) -> Iterator[Judged]:
    """A distribution that the user made simulates within the support that it declares."""
    base, declared = unwrap(site["fn"])[0], _declared_support(site)
    if not (declared and _may_stray(base)) or (draws := _simulated(base)) is None:
        return
    support, shown = declared

    def stray(value: str, _: str) -> str:
        return (
            f"Site {site['name']!r} simulates {value}, outside the support that its "
            f"{type(base).__name__} distribution declares ({shown}). "
            "Its `sample` and its `support` disagree."
        )

    nudge = 1e-9 * (jnp.abs(draws) + 1e-9)  # a draw may round onto an open bound
    inside = support(draws) | support(draws + nudge) | support(draws - nudge)
    finite = jnp.isfinite(draws).reshape(*inside.shape, -1).all(axis=-1)
    yield _Rule(stray, base.event_dim, anywhere=True), ~inside & finite, draws


def _parameter_rules(site: Message, suspect: bool) -> Iterator[Judged]:
    """Parameters are valid. A `suspect` site's must not even lie on the edge of their range."""
    base, mask = unwrap(site["fn"])
    if is_factor(site) or 0 in jnp.shape(site["value"]) or (mask is not True and not suspect):
        return

    def complaint(parameter: str, fault: str) -> Callable[[str, str], str]:
        return lambda value, at: (
            f"Site {site['name']!r} has a {type(base).__name__} distribution whose {parameter} is "
            f"{value}{at}, {fault}"
        )

    for parameter, constraint in base.arg_constraints.items():
        values = vars(base).get(parameter)
        # NumPyro checks the values that are not traced itself.
        if not isinstance(values, jax.core.Tracer) or constraints.is_dependent(constraint):
            continue
        invalid = complaint(parameter, "which is not allowed.")
        yield _Rule(invalid, constraint.event_dim, suspect), ~constraint(values), values
        for bound in ("lower_bound", "upper_bound") if suspect else ():
            if hasattr(constraint, bound) and not constraint.is_discrete:
                edge = complaint(parameter, AT_THE_EDGE)
                yield _Rule(edge, 0, anywhere=True), values == getattr(constraint, bound), values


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
