"""Inside the story of `Regression`: the parts that make up η, and the outcome given it."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.models.formula.design import Grouping, Smooth
from workbench.models.parts.regression.families import Family
from workbench.models.parts.regression.likelihoods import Sorted
from workbench.models.parts.regression.priors import Priors
from workbench.models.parts.settings import is_learnt, needs_data, setting
from workbench.results import Tensor


def parameter(name: str, priors: Priors, shape: tuple[int, ...] = ()) -> Tensor:
    """A fixed value, or a draw in a site of this name."""
    if not is_learnt(prior := priors.get(name)):
        return jnp.broadcast_to(setting(name, prior), shape)
    if prior.shape() != shape:
        prior = prior.expand(shape)
    return numpyro.sample(name, prior.to_event(len(prior.batch_shape)))


def weights(names: list[str], priors: Priors, correlation: Tensor | None) -> Tensor:
    """Those with Normal priors are drawn together, in the units in which their prior is white.

    Under the default that makes the posterior nearly white too, however collinear the columns are.
    """
    for name in (name for name in names if name not in priors):
        raise needs_data(f"The prior of {name}")
    joint = np.flatnonzero([name in priors.normal for name in names])
    w = jnp.zeros(len(names))
    if len(joint):
        z = numpyro.sample("white_w", dist.Normal().expand([len(joint)]).to_event(1))
        if correlation is not None:
            z = correlation[np.ix_(joint, joint)] @ z
        own = np.array([priors.normal[names[at]] for at in joint])
        drawn = priors.means[own] + priors.sds[own] * z
        w = drawn if len(joint) == len(names) else w.at[joint].set(drawn)
    for at, name in enumerate(names):
        if name not in priors.normal:
            w = w.at[at].set(setting(f"w_{name}", priors[name]))
    return numpyro.deterministic("w", w) if names else w


def intercept(priors: Priors, at_mean_row: Tensor) -> Tensor:
    """η at the mean row. The prior is on that, unless it was given for η at zero."""
    if "intercept" in priors:
        return parameter("intercept", priors) + at_mean_row
    centred = parameter("centred_intercept", priors)
    numpyro.deterministic("intercept", centred - at_mean_row)
    return centred


def cutpoints(priors: Priors, at_mean_row: Tensor, count: int) -> Tensor:
    """The same for an ordinal outcome, whose cutpoints take the intercept's place."""
    name = "cutpoints" if "cutpoints" in priors else "centred_cutpoints"
    if name not in priors:
        raise needs_data(name)
    drawn = numpyro.sample(name, Sorted(priors[name], count))
    if name == "cutpoints":
        return drawn - at_mean_row
    numpyro.deterministic("cutpoints", drawn + at_mean_row)
    return drawn


def group_effects(grouping: Grouping, priors: Priors) -> Tensor:
    """Each level's effect on each term, as (levels, terms)."""
    name, count = grouping.name, len(grouping.terms)
    sd = parameter(f"{name}_sd", priors, (count,))
    if grouping.correlated:
        concentration = getattr(priors.get(f"{name}_correlation"), "concentration", 1.0)
        factor = numpyro.sample(f"{name}_cholesky", dist.LKJCholesky(count, concentration))
        numpyro.deterministic(f"{name}_correlation", jnp.where(np.eye(count), 1, factor @ factor.T))
        prior = dist.MultivariateNormal(jnp.zeros(count), scale_tril=sd[:, None] * factor)
    else:
        prior = dist.Normal(0.0, sd).to_event(1)
    with numpyro.plate(f"{name}_level", grouping.size):
        return numpyro.sample(f"{name}_effect", prior)


def at_rows(grouping: Grouping, effects: Tensor, level: Tensor, Z: Tensor) -> Tensor:
    """What a grouping adds to each row's η."""
    return sum(
        effects[:, term][level] * (1.0 if slope is None else Z[:, slope])
        for term, slope in enumerate(grouping.slopes)
    )


def fresh_effects(
    grouping: Grouping, priors: Priors, draw: dict[str, Tensor], key: Tensor, level: Tensor
) -> Tensor:
    """A new effect for each row, given one draw of the scales. Rows of one level get the same."""
    name, count = grouping.name, len(grouping.terms)
    z = jax.vmap(lambda own: jax.random.normal(jax.random.fold_in(key, own), (count,)))(level)
    if grouping.correlated:
        z = z @ draw[f"{name}_cholesky"].T
    sd: Tensor = draw.get(f"{name}_sd", priors[f"{name}_sd"])
    return z * sd


def smooth_weights(smooth: Smooth, priors: Priors) -> Tensor:
    """Their sd is the inverse of a smoothing penalty, and is learnt."""
    sd = parameter(f"{smooth.name}_sd", priors)
    with numpyro.plate(f"{smooth.name}_basis", smooth.stop - smooth.start):
        return numpyro.sample(f"{smooth.name}_weight", dist.Normal(0.0, sd))


def outcome(
    family: Family, eta: Tensor, priors: Priors, known: dict[str, Tensor]
) -> dist.Distribution:
    """The family at η. Those of its parameters that are not yet `known` are drawn."""
    rest = (known[name] if name in known else parameter(name, priors) for name in family.parameters)
    return family.distribution(eta, *rest)
