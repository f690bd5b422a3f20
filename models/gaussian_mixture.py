"""A mixture of Gaussians with independent columns (CAM-3, KCL-1)."""

from dataclasses import astuple, dataclass, fields, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact import conjugate, families
from workbench.models import _family_mixture as mixture
from workbench.models import _mixing as mixing
from workbench.models._clusters import narrowest_spread
from workbench.models._defaults import WEAK, Scale
from workbench.models._mixture_priors import default_sd, is_enumerable, outlier_notes, pile_notes
from workbench.models._settings import Setting, check_setting
from workbench.models._text import describe_setting
from workbench.results import Array, NoReference

__all__ = ["GaussianMixture", "NormalInverseGamma"]

SHAPE = 3.0  # of a default prior on a component's width: the least that keeps its tail in check


@dataclass(frozen=True)
class NormalInverseGamma:
    """The conjugate prior: sd² ~ InverseGamma(shape, scale), mean | sd ~ N(centre, sd² / strength).

    Each field is a number, or one for each column.
    """

    centre: float | Array
    strength: float | Array
    shape: float | Array
    scale: float | Array
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        for name in (entry.name for entry in fields(self)):
            if getattr(self, name) is None or isinstance(getattr(self, name), dist.Distribution):
                raise ValueError(f"{name} must be a number, or one for each column.")
            check_setting(self, name, lower=-np.inf if name == "centre" else 0, ndim=1)


@dataclass(frozen=True)
class GaussianMixture:
    """Clusters: x_d ~ N(mean_kd, sd_kd²). `weights` is as for the other mixtures.

    `mean` and `sd` are each fixed or have a prior of their own; or `prior` covers both.
    The answer is exact under `prior`, and under a Normal `mean` with a fixed `sd`.
    """

    weights: Any = 2
    mean: Setting = None
    sd: Setting = None
    prior: NormalInverseGamma | None = None

    dims: ClassVar = mixture.DIMS
    mathematics: ClassVar = (
        r"z_i \sim \mathrm{Categorical}(c)",
        r"x_{id} \sim \mathcal{N}(\mu_{z_i d}, \sigma_{z_i d}^2)",
    )

    __call__, prepare, exact = mixture.tell, mixture.prepare, mixture.exact
    shortcut, predictive, prediction = mixture.shortcut, mixture.predictive, mixture.prediction
    symmetry = property(mixture.symmetry)
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_learnable_weights(self)
        mixing.check_by_component(self, "mean", ndim=2)
        mixing.check_by_component(self, "sd", 0, ndim=2)
        if not isinstance(self.prior, NormalInverseGamma | None):
            raise ValueError(
                f"prior must be a NormalInverseGamma, got {type(self.prior).__name__}."
            )
        if self.prior and not (self.mean is None and self.sd is None):
            raise ValueError("Give prior, or mean and sd, not both.")

    @property
    def settings(self) -> dict[str, Any]:
        """Under `prior`, what is left of each setting is its support."""
        if self.prior is None:
            return {"mean": self.mean, "sd": self.sd}
        supports = {"mean": dist.constraints.real, "sd": dist.constraints.positive}
        return {name: dist.ImproperUniform(support, (), ()) for name, support in supports.items()}

    def parameters(self, shape: tuple[int, int]) -> dict[str, Any]:
        if (prior := self.prior) is None:
            return mixture.sample_parameters(self, shape)
        precision = dist.Gamma(jnp.broadcast_to(prior.shape, shape), prior.scale)
        width = dist.TransformedDistribution(precision, dist.transforms.PowerTransform(-0.5))
        sd = numpyro.sample("sd", width.to_event(2))
        mean = dist.Normal(prior.centre, sd / jnp.sqrt(prior.strength))
        return {"mean": numpyro.sample("mean", mean.to_event(2)), "sd": sd}

    def component(self, mean: Any, sd: Any) -> dist.Distribution:
        return dist.Normal(mean, sd)

    def family(self, origin: Any = 0.0) -> families.Family:
        return families.gaussian(
            origin, self.sd if isinstance(self.sd, float | np.ndarray) else None
        )

    def conjugate(self) -> Any:
        if self.prior:
            if np.any(np.asarray(self.prior.shape) <= 1):
                raise NoReference("With shape at most 1, an empty component has no variance.")
            return conjugate.NormalInverseGamma(*map(np.asarray, astuple(self.prior)))
        if isinstance(self.sd, dist.Distribution):
            raise NoReference("A learnt sd is conjugate only under prior=NormalInverseGamma(...).")
        centre, width = mixture.hyperparameters("mean", self.mean, dist.Normal, "loc", "scale")
        return conjugate.Normal(centre, width**-2.0)

    def with_defaults(self, X: Array) -> Self:
        """Allow components of any width, anywhere that the data reaches."""
        for name, value in vars(self.prior).items() if self.prior else ():
            mixing.check_fits(name, value, X.shape[1:], "the columns of X")
        if self.prior or (self.mean is not None and self.sd is not None):
            return self
        centre, spread = Scale.of(X)
        count, ranges = mixing.count_of(self.weights), np.maximum(np.ptp(X, axis=0), spread)
        if self.mean is None and self.sd is None and is_enumerable(count, len(X)):
            within = narrowest_spread(X, count) if count > 1 else spread
            within = np.where(np.isfinite(within), within, 0.1 * spread)
            strength, scale = (within / spread) ** 2 / 2, SHAPE * within**2
            return replace(self, prior=NormalInverseGamma(centre, strength, SHAPE, scale))
        mean = dist.Normal(centre, np.maximum(ranges, WEAK * spread), validate_args=False)
        return replace(
            self,
            mean=mean if self.mean is None else self.mean,
            sd=default_sd(X, count, ranges) if self.sd is None else self.sd,
        )

    def notes(self, X: Array) -> list[str]:
        if not isinstance(self.sd, dist.LogUniform):
            return mixture.notes(self, X)
        return pile_notes(X) + outlier_notes(X, mixing.count_of(self.weights))

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).normal(np.resize([-2.0, 2.0], (12, 1)), 0.7)
        return cls(2, prior=NormalInverseGamma(0.0, 0.2, 5.0, 3.0)), {"X": X}
