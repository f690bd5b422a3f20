"""What the mixtures over exponential families share. `mixtures.py` holds their stories."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import ArrayLike
from numpyro import handlers

from workbench.contract import Story
from workbench.exact.families import Family
from workbench.exact.family_mixture import Dirichlet, MixturePrediction, family_mixture_posterior
from workbench.exact.posterior import Posterior
from workbench.models.defaults.mixtures import is_enumerable
from workbench.models.parts import mixing
from workbench.models.parts.inputs import new_rows
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.settings import Setting, base_of
from workbench.models.shortcuts.mixture import from_statistics
from workbench.results import Array, NoReference, Symmetry, Tensor, Values

MOST_PARAMETERS = 2000


def mixture_of(weights: Tensor, components: dist.Distribution) -> dist.Distribution:
    """A row's distribution, with its assignment summed out. `components` has a row for each."""
    return dist.MixtureSameFamily(dist.Categorical(weights), components.to_event(1))


@dataclass(frozen=True)
class FamilyMixture(Model):
    """The data is X alone. A row comes from one component, and its columns are then independent.

    `weights` is a list of shares, a Dirichlet prior, or a count of components whose shares are
    learnt. Every other setting broadcasts to (components, columns).
    """

    weights: mixing.Weights = 2

    form: ClassVar[str]  # its entry in the shortcut's table
    parameters: ClassVar[tuple[str, ...]]  # of a component
    derived: ClassVar[tuple[str, ...]] = ()  # sites that follow from those
    dims: ClassVar = {"weights": ("component",)} | dict.fromkeys(
        ["rate", "mu", "probability", "mean", "sd"], ("component", "feature")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("weights", mixing.learnt_if_counted(self.weights))

    def family(self, origin: Array | float = 0.0) -> Family:
        """f, log Z and the conjugate update."""
        raise NotImplementedError

    def conjugate(self) -> tuple[Array, ...]:
        """The prior, in the exact layer's terms."""
        raise NotImplementedError

    @property
    def count(self) -> int:
        return mixing.count_of(self.weights)

    @property
    def settings(self) -> dict[str, Setting]:
        return {name: getattr(self, name) for name in self.parameters}

    @property
    def symmetry(self) -> Symmetry | None:
        own = self._learnt_sites()
        sites = *own, *(self.derived if own else ()), *mixing.learnt({"weights": self.weights})
        by_weight = mixing.kinds_of(self.count, [self.weights])
        return mixing.symmetry_of(sites, by_weight, mixing.kinds_of(self.count, [self.settings], 2))

    def check(self, X: Array) -> None:
        check_limit(self.count * X.shape[1] * len(self.parameters), MOST_PARAMETERS, "parameters")
        for name, value in self.settings.items():
            mixing.check_fits(name, value, (self.count, X.shape[1]), "(components, columns of X)")

    def notes(self, X: Array) -> list[str]:
        if self.count == 1 or not is_enumerable(self.count, len(X)) or not self._learnt_sites():
            return []
        return [
            f"With {len(X)} rows for {self.count} components, the prior decides much of the answer."
        ]

    def shortcut(self, X: Array) -> tuple[Story, dict[str, Array]]:
        return from_statistics(self, self.form, X)

    def predictive(self, draw: Values, new_X: Tensor, X: Tensor) -> dict[str, jax.Array]:
        row = handlers.trace(handlers.substitute(self, draw)).get_trace(new_X[:1])["X"]["fn"]
        log_joint = base_of(row).component_log_probs(new_X)
        return {"joint": jnp.exp(log_joint), "shares": jax.nn.softmax(log_joint)}

    def prediction(self, joint: Array, shares: Array) -> MixturePrediction:
        """Bayes' rule on the averages. Where the density is beyond float64, the average share."""
        density = joint.sum(axis=1, keepdims=True)
        usable = (density > 1e-280) & np.isfinite(density)
        return MixturePrediction(
            np.divide(joint, density, out=shares.copy(), where=usable), density[:, 0]
        )

    def exact(self, X: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X)
        weights, sites, shape = (
            model.weights,
            model._learnt_sites(),
            (self.count, data["X"].shape[1]),
        )
        if isinstance(weights, dist.Dirichlet):
            weights = Dirichlet(np.asarray(weights.concentration))
        elif not sites:
            raise NoReference("Every setting is fixed, so there is no posterior.")
        fixed = () if sites else model.settings.items()
        prior = model.conjugate() if sites else {n: np.broadcast_to(v, shape) for n, v in fixed}

        def rows(new: ArrayLike) -> Array:
            return np.asarray(model.prepare(new_rows(new, shape[1])).data["X"])

        family = model.family(data["X"].mean(axis=0))
        posterior = family_mixture_posterior(data["X"], rows, family, sites, prior, weights)
        return replace(posterior, symmetry=model.symmetry)

    def _learnt_sites(self) -> tuple[str, ...]:
        """A setting that is None is learnt too, once it has its default."""
        return tuple(n for n, v in self.settings.items() if not isinstance(v, float | np.ndarray))


def hyperparameters(name: str, prior: Setting, kind: type, *fields: str) -> list[Array]:
    """Read a conjugate prior's parameters, or say that it is not conjugate."""
    prior = base_of(prior)
    if kind is dist.Gamma and isinstance(prior, dist.Exponential):
        return [np.ones(()), np.asarray(prior.rate)]
    if not isinstance(prior, kind):
        raise NoReference(f"The prior on {name} is not conjugate; a {kind.__name__} would be.")
    return [np.asarray(getattr(prior, field)) for field in fields]
