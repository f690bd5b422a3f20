"""While tracing: where each observation falls in its own distribution, given one draw."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from workbench.api.prediction.predictor import class_count
from workbench.checks.critique.residuals import Kind
from workbench.stories.terms import CENSORED, Term, unwrap

SIMULATIONS = 39  # with the observation, they cut a distribution into parts of 2.5%
LONGEST_SUM = 100
LARGEST_COUNT = 10_000  # for a formula, whose series grows with the count

type Route = Literal["classes", "gaussian", "summed", "formula", "simulated"]


class Unreadable(ValueError):
    """The checks do not apply to this site. The message says why."""


class Form(NamedTuple):
    """How a site is read. Its results have this `shape`, whose first axis is rows."""

    kind: Kind
    route: Route
    shape: tuple[int, ...]
    is_joint: bool  # whether the values of one row depend on each other


def form_of(term: Term, values: Any) -> Form:
    """`values` are the observations, as NumPy has them."""
    family, shape = _by_value(term.family), term.distribution.shape()
    if isinstance(term.family, dist.IntervalCensoredDistribution):
        shape = term.distribution.batch_shape
    if isinstance(family, dist.MultivariateNormal):
        return Form("number", "gaussian", shape, len(shape) > 1)
    is_joint = bool(family.event_dim) or isinstance(family, _Columns)
    if family.event_dim > 1 or (is_joint and len(shape) != 2):
        raise Unreadable(f"Its values share one {type(family).__name__}, so they are not rows.")
    finite = values[np.isfinite(values)]
    kind: Kind = "count" if family.support.is_discrete and finite.min(initial=0) >= 0 else "number"
    if count := class_count(family):
        if count > 2 and len(shape) == 1 and not isinstance(family, dist.OrderedLogistic):
            return Form("class", "classes", (*shape, count), True)
        kind = "rating" if count > 2 else "class"
    elif getattr(family.support, "base_constraint", family.support) is dist.constraints.boolean:
        kind = "class"
    route: Route = "simulated"
    if not family.event_dim:
        if kind != "number" and finite.max(initial=0) <= LONGEST_SUM:
            route = "summed"
        elif _has_cdf(family) and (kind == "number" or finite.max() <= LARGEST_COUNT or is_joint):
            route = "formula"
    if route == "simulated" and not _offers(family, "sample"):
        raise Unreadable(f"Its {type(family).__name__} has neither a cdf nor a sample of its own.")
    return Form(kind, route, shape, is_joint)


def chances(term: Term, form: Form, key: Any) -> dict[str, Any]:
    """The fields of an `Outcome` that vary by draw, each in the form's shape."""
    family, y = _by_value(term.family), jnp.asarray(term.site["value"])
    log_density = term.log_density()
    if form.route == "classes":
        labels = jnp.arange(form.shape[-1])
        found = _classes(jax.vmap(family.log_prob, out_axes=-1)(labels), y[..., None] == labels)
    elif form.route == "gaussian":
        found = _gaussian(family, y, form)
        log_density = found.pop("log_density", log_density)
    else:
        found = _intervals(term, form, key) | {"mean": _centre(family)}
    has_zeros = form.kind == "count" and not family.event_dim
    found["zero"] = jnp.exp(family.log_prob(jnp.zeros((), int))) if has_zeros else jnp.nan
    found["log_density"] = log_density.reshape(
        *log_density.shape, *[1] * (len(form.shape) - log_density.ndim)
    )
    return {name: jnp.broadcast_to(values, form.shape) for name, values in found.items()}


def _intervals(term: Term, form: Form, key: Any) -> dict[str, Any]:
    family, y = _by_value(term.family), jnp.asarray(term.site["value"])
    if term.is_masked:
        y = jnp.where(term.seen_values(), y, 0)

    def at(value: Any) -> tuple[Any, Any]:
        value = jnp.broadcast_to(jnp.where(jnp.isfinite(value), value, 0), form.shape)
        if form.route == "summed":
            return _summed(family, value)
        if form.route == "formula":
            upper = family.cdf(value * 1.0)
            step = jnp.exp(family.log_prob(value)) if family.support.is_discrete else 0.0
            return upper - step, upper
        batch = form.shape[: len(form.shape) - family.event_dim]
        others = family.expand(batch).sample(key, (SIMULATIONS,))
        below, up_to = jnp.sum(others < value, axis=0), jnp.sum(others <= value, axis=0) + 1
        return below / (SIMULATIONS + 1), up_to / (SIMULATIONS + 1)

    if isinstance(term.family, dist.IntervalCensoredDistribution):
        left, right = y[..., 0], y[..., 1]
        lower = jnp.where(jnp.isfinite(left), at(left)[0], 0)
        return {"lower": lower, "upper": jnp.where(jnp.isfinite(right), at(right)[1], 1)}
    (lower, upper), sides = at(y), term.censoring()
    return {"lower": jnp.where(sides < 0, 0, lower), "upper": jnp.where(sides > 0, 1, upper)}


def _summed(family: Any, value: Any) -> tuple[Any, Any]:
    def add(count: Any, below: Any) -> Any:
        return below + jnp.where(count < value, jnp.exp(family.log_prob(count)), 0)

    value = value.astype(int)
    below = jax.lax.fori_loop(0, value.max(), add, jnp.zeros(value.shape))
    return below, below + jnp.exp(family.log_prob(value))


def _classes(log_chances: Any, belongs: Any) -> dict[str, Any]:
    """Each class against the rest."""
    chance = jnp.exp(log_chances)
    lower, upper = jnp.where(belongs, 1 - chance, 0), jnp.where(belongs, 1, 1 - chance)
    return {"lower": lower, "upper": upper, "mean": chance}


def _gaussian(family: Any, y: Any, form: Form) -> dict[str, Any]:
    """Each of a row's columns alone; or, where the rows are correlated, each given those before."""
    factor = family.scale_tril
    if form.is_joint:
        chance = norm.cdf((y - family.loc) / jnp.linalg.norm(factor, axis=-1))
        return {"lower": chance, "upper": chance, "mean": family.loc}
    z, sds = solve_triangular(factor, y - family.loc, lower=True), jnp.diagonal(factor)
    found = {"mean": y - sds * z, "log_density": norm.logpdf(z) - jnp.log(sds)}
    return found | dict.fromkeys(["lower", "upper"], norm.cdf(z))


def _centre(family: Any) -> Any:
    """Anything that orders the rows as their predictions do. It is NaN if there is none."""
    if count := class_count(family):
        return sum(label * jnp.exp(family.log_prob(label)) for label in range(1, count))
    try:
        return family.loc if isinstance(family, dist.StudentT | dist.Cauchy) else family.mean
    except NotImplementedError:
        return jnp.nan


def _by_value(family: Any) -> Any:
    """The distribution of each uncensored value, where that can be had."""
    if isinstance(family, dist.MixtureSameFamily) and family.event_dim == 1:
        columns = _Columns(family)
        if not columns.base.event_dim and (columns.support.is_discrete or _has_cdf(columns.base)):
            return columns
    return unwrap(family.base_dist)[0] if isinstance(family, CENSORED) else family


class _Columns:
    """Each column alone, of a mixture whose components have independent columns."""

    event_dim = 0

    def __init__(self, mixture: dist.MixtureSameFamily) -> None:
        self.base = unwrap(mixture.component_distribution)[0]
        self.support, self.mean = self.base.support, jnp.nan
        self.log_weights = jax.nn.log_softmax(mixture.mixing_distribution.logits)[..., None]

    def log_prob(self, value: Any) -> Any:
        each = self.base.log_prob(jnp.atleast_1d(value)[..., None, :])
        return logsumexp(self.log_weights + each, axis=-2)

    def cdf(self, value: Any) -> Any:
        each = self.base.cdf(jnp.atleast_1d(value)[..., None, :])
        return jnp.sum(jnp.exp(self.log_weights) * each, axis=-2)


def _has_cdf(family: Any) -> bool:
    try:
        return _offers(family, "cdf") and family.cdf(jnp.ones(())) is not None
    except (NotImplementedError, AttributeError):
        return False


def _offers(family: Any, method: str) -> bool:
    """A user's subclass that changes the density still inherits its parent's other methods."""
    for kind in type(family).__mro__:
        if method in vars(kind):
            return kind is not dist.Distribution
        if "log_prob" in vars(kind) and not kind.__module__.startswith("numpyro."):
            break
    return False
