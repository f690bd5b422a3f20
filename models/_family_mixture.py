"""One mixture story, told over any exponential family. `family_mixtures.py` holds the families.

These functions are the methods of each model there. A model supplies:

    settings              its parameters' settings, by site
    component(...)        a NumPyro distribution, from those parameters
    family(origin)        f, log Z and the conjugate update
    with_defaults(X)      itself, resolved, once X is known to lie in the support
    conjugate()           its prior, in the exact layer's terms
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.family_mixture import Dirichlet, MixturePrediction, family_mixture_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _mixing as mixing
from workbench.models._family_shortcut import shortcut_for
from workbench.models._inputs import inputs
from workbench.models._mixture_priors import is_enumerable
from workbench.models._settings import setting
from workbench.results import Array, NoReference, Prepared, Symmetry, Values

MOST_PARAMETERS = 2000

DIMS = {"weights": ("component",)} | dict.fromkeys(
    ["rate", "mu", "probability", "mean", "sd"], ("component", "feature")
)


def sample_parameters(model: Any, shape: tuple[int, int]) -> dict[str, Any]:
    """Inside a story: each parameter, as (component, column)."""
    return {name: mixing.by_component(name, value, shape) for name, value in model.settings.items()}


def tell(model: Any, X: Any) -> None:
    weights = setting("weights", model.weights)
    components = model.component(**model.parameters((len(weights), X.shape[1]))).to_event(1)
    with numpyro.plate("row", len(X)):
        numpyro.sample("X", dist.MixtureSameFamily(dist.Categorical(weights), components), obs=X)


def prepare(model: Any, X: Any) -> Prepared:
    X = inputs(X)
    shape = mixing.count_of(model.weights), X.shape[1]
    if (size := shape[0] * shape[1] * len(model.settings)) > MOST_PARAMETERS:
        raise ValueError(
            f"The model would have {size:,} parameters; the limit is {MOST_PARAMETERS:,}."
        )
    for name, value in model.settings.items():
        mixing.check_fits(name, value, shape, "(components, columns of X)")
    return Prepared(model.with_defaults(X), {"X": X})


def notes(model: Any, X: Array) -> list[str]:
    count = mixing.count_of(model.weights)
    if count == 1 or not is_enumerable(count, len(X)) or not learnt_sites(model):
        return []
    return [f"With {len(X)} rows for {count} components, the prior decides much of the answer."]


def require(X: Array, valid: Array, wanted: str) -> None:
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise ValueError(f"X[{row}, {column}] is {X[row, column]:g}; X must hold {wanted}.")


def learnt_sites(model: Any) -> tuple[str, ...]:
    """A setting that is None is learnt too, once it has its default."""
    fixed = float | np.ndarray
    return tuple(name for name, value in model.settings.items() if not isinstance(value, fixed))


def symmetry(model: Any) -> Symmetry | None:
    count = mixing.count_of(model.weights)
    own = learnt_sites(model)
    sites = *own, *(getattr(model, "derived", ()) if own else ())
    return mixing.symmetry_of(
        (*sites, *mixing.learnt({"weights": model.weights})),
        mixing.kinds_of(count, [model.weights]),
        mixing.kinds_of(count, [model.settings], ndim=2),
    )


def shortcut(model: Any, X: Array) -> tuple[Any, dict[str, Any]]:
    return shortcut_for(model, X, learnt_sites(model))


def exact(model: Any, X: Any) -> Posterior:
    model, data, _ = model.prepare(X)
    X, weights, sites = data["X"], model.weights, learnt_sites(model)
    if isinstance(weights, dist.Dirichlet):
        weights = Dirichlet(np.asarray(weights.concentration))
    elif not sites:
        raise NoReference("Every setting is fixed, so there is no posterior.")
    shape = mixing.count_of(model.weights), X.shape[1]
    if sites:
        prior = model.conjugate()
    else:
        prior = {name: np.broadcast_to(value, shape) for name, value in model.settings.items()}

    def rows(new: Any) -> Array:
        return np.asarray(model.prepare(inputs(new, shape[1])).data["X"])

    family = model.family(X.mean(axis=0))
    posterior = family_mixture_posterior(X, rows, family, sites, prior, weights)
    return replace(posterior, symmetry=model.symmetry)


def hyperparameters(name: str, prior: Any, kind: type, *fields: str) -> list[Array]:
    """Read a conjugate prior's parameters, or say that it is not conjugate."""
    prior = prior.base_dist if isinstance(prior, dist.ExpandedDistribution) else prior
    if kind is dist.Gamma and isinstance(prior, dist.Exponential):
        return [np.ones(()), np.asarray(prior.rate)]
    if not isinstance(prior, kind):
        raise NoReference(f"The prior on {name} is not conjugate; a {kind.__name__} would be.")
    return [np.asarray(getattr(prior, field)) for field in fields]


def predictive(model: Any, draw: Values, new_X: Any, X: Any) -> dict[str, Any]:
    weights = draw.get("weights", model.weights)
    shape = len(weights), X.shape[1]
    own = {n: jnp.broadcast_to(draw.get(n, value), shape) for n, value in model.settings.items()}
    log_joint = jnp.log(weights) + model.component(**own).log_prob(new_X[:, None]).sum(axis=-1)
    return {"joint": jnp.exp(log_joint), "shares": jax.nn.softmax(log_joint)}


def prediction(model: Any, joint: Array, shares: Array) -> MixturePrediction:
    """Bayes' rule on the averages. Where the density is beyond float64, the average share."""
    density = joint.sum(axis=1, keepdims=True)
    usable = (density > 1e-280) & np.isfinite(density)
    return MixturePrediction(
        np.divide(joint, density, out=shares.copy(), where=usable), density[:, 0]
    )
