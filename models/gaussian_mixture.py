"""A mixture of Gaussians with independent columns (CAM-3, KCL-1)."""

from dataclasses import astuple, dataclass
from typing import Annotated, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.exact import conjugate, families
from workbench.models.defaults.clusters import narrowest_spread
from workbench.models.defaults.mixtures import default_sd, is_enumerable, outlier_notes, pile_notes
from workbench.models.defaults.scales import WEAK, Scale
from workbench.models.parts import mixing
from workbench.models.parts.family_mixture import FamilyMixture, hyperparameters, mixture_of
from workbench.models.parts.inputs import Matrix
from workbench.models.parts.model import Settings
from workbench.models.parts.settings import FixedPositiveEach, InRange, Setting, setting
from workbench.results import Array, NoReference

SHAPE = 3.0  # of a default prior on a component's width: the least that keeps its tail in check


@vetted
@dataclass(frozen=True)
class NormalInverseGamma(Settings):
    """The conjugate prior: sd² ~ InverseGamma(shape, scale), mean | sd ~ N(centre, sd² / strength).

    Each field is a number, or one for each column.
    """

    centre: Annotated[float | Array, InRange(axes=1, learnt_axes=None)]
    strength: FixedPositiveEach
    shape: FixedPositiveEach
    scale: FixedPositiveEach


@vetted
@dataclass(frozen=True)
class GaussianMixture(FamilyMixture):
    """Clusters: x_d ~ N(mean_kd, sd_kd²).

    The answer is exact under `prior`, and under a Normal `mean` with a fixed `sd`.

    Args:
        weights: A list of shares, a Dirichlet prior, or a count of components with learnt shares.
        mean, sd: Each is fixed, or a prior. They broadcast to (components, columns).
        prior: Or else one conjugate prior for both.

    Example:
        >>> _, data = GaussianMixture.example()
        >>> fit = wb.fit(GaussianMixture(2), data)
        >>> fit.draws["mean"].shape
        (4, 1000, 2, 1)
    """

    mean: Annotated[Setting, mixing.ByComponent(2)] = None
    sd: Annotated[Setting, mixing.ByComponent(2, lower=0)] = None
    prior: NormalInverseGamma | None = None

    form: ClassVar = "gaussian"
    parameters: ClassVar = ("mean", "sd")
    mathematics: ClassVar = (
        r"z_i \sim \mathrm{Categorical}(c)",
        r"x_{id} \sim \mathcal{N}(\mu_{z_i d}, \sigma_{z_i d}^2)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.prior, NormalInverseGamma | None):
            raise ValueError(
                f"prior must be a NormalInverseGamma, got {type(self.prior).__name__}."
            )
        if self.prior and not (self.mean is None and self.sd is None):
            raise ValueError("Give prior, or mean and sd, not both.")

    def __call__(self, X: Matrix) -> None:
        weights, shape = setting("weights", self.weights), (self.count, X.shape[1])
        if prior := self.prior:
            precision = dist.Gamma(jnp.broadcast_to(prior.shape, shape), prior.scale)
            width = dist.TransformedDistribution(precision, dist.transforms.PowerTransform(-0.5))
            sd = numpyro.sample("sd", width.to_event(2))
            place = dist.Normal(prior.centre, sd / jnp.sqrt(prior.strength))
            mean = numpyro.sample("mean", place.to_event(2))
        else:
            mean = mixing.by_component("mean", self.mean, shape)
            sd = mixing.by_component("sd", self.sd, shape)
        with numpyro.plate("row", len(X)):
            numpyro.sample("X", mixture_of(weights, dist.Normal(mean, sd)), obs=X)

    @property
    def settings(self) -> dict[str, Setting]:
        """Under `prior`, what is left of each setting is its support."""
        if self.prior is None:
            return {"mean": self.mean, "sd": self.sd}
        supports = {"mean": dist.constraints.real, "sd": dist.constraints.positive}
        return {name: dist.ImproperUniform(support, (), ()) for name, support in supports.items()}

    def family(self, origin: Array | float = 0.0) -> families.Family:
        return families.gaussian(
            origin, self.sd if isinstance(self.sd, float | np.ndarray) else None
        )

    def conjugate(self) -> tuple[Array, ...]:
        if self.prior:
            if np.any(np.asarray(self.prior.shape) <= 1):
                raise NoReference("With shape at most 1, an empty component has no variance.")
            return conjugate.NormalInverseGamma(*map(np.asarray, astuple(self.prior)))
        if isinstance(self.sd, dist.Distribution):
            raise NoReference("A learnt sd is conjugate only under prior=NormalInverseGamma(...).")
        centre, width = hyperparameters("mean", self.mean, dist.Normal, "loc", "scale")
        return conjugate.Normal(centre, width**-2.0)

    def check(self, X: Array) -> None:
        super().check(X)
        for name, value in vars(self.prior).items() if self.prior else ():
            mixing.check_fits(name, value, X.shape[1:], "the columns of X")

    def defaults(self, X: Array) -> dict[str, object]:
        """Allow components of any width, anywhere that the data reaches."""
        if self.prior or (self.mean is not None and self.sd is not None):
            return {}
        (centre, spread), count = Scale.of(X), self.count
        ranges = np.maximum(np.ptp(X, axis=0), spread)
        if self.mean is None and self.sd is None and is_enumerable(count, len(X)):
            within = narrowest_spread(X, count) if count > 1 else spread
            within = np.where(np.isfinite(within), within, 0.1 * spread)
            strength, scale = (within / spread) ** 2 / 2, SHAPE * within**2
            return {"prior": NormalInverseGamma(centre, strength, SHAPE, scale)}
        mean = dist.Normal(centre, np.maximum(ranges, WEAK * spread), validate_args=False)
        return {"mean": mean, "sd": default_sd(X, count, ranges) if self.sd is None else None}

    def notes(self, X: Array) -> list[str]:
        if not isinstance(self.sd, dist.LogUniform):
            return super().notes(X)
        return pile_notes(X) + outlier_notes(X, self.count)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        X = np.random.default_rng(0).normal(np.resize([-2.0, 2.0], (12, 1)), 0.7)
        return cls(2, prior=NormalInverseGamma(0.0, 0.2, 5.0, 3.0)), {"X": X}
