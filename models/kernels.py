"""Covariance functions for `GaussianProcess`. Join them with + and *.

A learnt setting's site has the setting's name. In a sum or product, the kernel's `name` or else
its position is added: `trend_amplitude`, `lengthscale_2`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from workbench.contract import vetted
from workbench.models.defaults.scales import Scale, log_normal
from workbench.models.parts import state_space as spaces
from workbench.models.parts.model import Settings
from workbench.models.parts.settings import InRange, Positive, Setting, shape_of
from workbench.models.parts.state_space import StateSpace
from workbench.results import Array

LENGTHSCALE_LOG_SD = 1.25  # the sd of a default length scale's logarithm

Scales = Annotated[Setting, InRange(0, axes=1, learnt_axes=1)]  # one, or one for each input
Units = Annotated[float | Array, InRange(0, axes=1, learnt_axes=None)]
Origin = Annotated[float | Array, InRange(axes=1, learnt_axes=None)]


class Kernel(Settings):
    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other)


@dataclass(frozen=True)
class Factor(Kernel):
    """amplitude² times a `correlation` between inputs, whose last axis runs over the columns."""

    amplitude: Positive = None
    name: str = field(default="", kw_only=True)

    learnable: ClassVar[tuple[str, ...]] = ("amplitude",)
    constant: ClassVar[tuple[str, ...]] = ()
    states: ClassVar[int | None] = None  # the length of its `state_space`'s state, if it has one

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.name, str) or not f"{self.name}_".isidentifier():
            raise ValueError(f"A kernel's name must be one word, got {self.name!r}.")

    def correlation(self, own: Mapping[str, jax.Array], pairs: "Pairs") -> jax.Array:
        """Between each pair of inputs, given the values of this kernel's `own` settings."""
        raise NotImplementedError

    def state_space(self, own: Mapping[str, jax.Array]) -> StateSpace:
        """The same correlation along one input, as that of a Markov process."""
        raise NotImplementedError

    def with_defaults(self, columns: Scale, amplitude: Setting) -> Self:
        return replace(self, amplitude=amplitude) if self.amplitude is None else self


@dataclass(frozen=True)
class Pairs:
    """Inputs that broadcast against each other. `same` is 1 where both are one observation."""

    a: Any
    b: Any
    same: Any
    origin: Any  # any training row; phases are measured from it
    distances: Any = None  # squared and in the kernel's units, if already known

    def squared_distances(self, units: Any) -> Any:
        """A column at a time, so that no (rows, rows, columns) array is made."""
        count = self.a.shape[-1]
        weights = np.ones(count) / units**2
        return sum((self.a[..., j] - self.b[..., j]) ** 2 * weights[j] for j in range(count))


@dataclass(frozen=True)
class Stationary(Factor):
    """A function of r = ‖(x - x') / (lengthscale · units)‖.

    `lengthscale` is one value or one for each input. Left out, it is one learnt value, or one for
    each input with `per_input`. A single default length scale over several inputs is measured in
    `units`, their standard deviations.
    """

    lengthscale: Scales = None
    per_input: bool = field(default=False, kw_only=True)
    units: Units = field(default=1.0, kw_only=True)

    learnable: ClassVar[tuple[str, ...]] = ("amplitude", "lengthscale")
    constant: ClassVar = ("units",)

    def profile(self, squared: jax.Array) -> jax.Array:
        """The correlation at r²."""
        raise NotImplementedError

    def correlation(self, own: Mapping[str, jax.Array], pairs: Pairs) -> jax.Array:
        if pairs.distances is None:
            return self.profile(pairs.squared_distances(own["lengthscale"] * self.units))
        return self.profile(pairs.distances * own["lengthscale"] ** -2.0)

    def with_defaults(self, columns: Scale, amplitude: Setting) -> Self:
        kernel, count = super().with_defaults(columns, amplitude), len(columns.spread)
        if self.lengthscale is not None:
            if self.per_input and not shape_of(self.lengthscale):
                raise ValueError("With per_input, leave lengthscale out or give one a column.")
            return kernel
        typical = np.sqrt(count) / 2  # distances between standardised rows grow as √columns
        if not self.per_input and count > 1:
            prior = log_normal(typical, LENGTHSCALE_LOG_SD)
            return replace(kernel, lengthscale=prior, units=columns.spread)
        spread = columns.spread / self.units
        prior = log_normal(typical * (spread if self.per_input else spread[0]), LENGTHSCALE_LOG_SD)
        return replace(kernel, lengthscale=prior)


@vetted
@dataclass(frozen=True)
class SquaredExponential(Stationary):
    """amplitude² exp(-r² / 2), where r is the distance in length scales."""

    def profile(self, squared: jax.Array) -> jax.Array:
        return jnp.exp(-0.5 * squared)


@dataclass(frozen=True)
class Matern(Stationary):
    """Along one input, f and its first `states` - 1 derivatives are a Markov process."""

    states: ClassVar[int]

    def state_space(self, own: Mapping[str, jax.Array]) -> StateSpace:
        return spaces.matern(self.states, jnp.squeeze(own["lengthscale"] * self.units))


@vetted
@dataclass(frozen=True)
class Matern12(Matern):
    """amplitude² exp(-r), where r is the distance in length scales."""

    states: ClassVar = 1

    def profile(self, squared: jax.Array) -> jax.Array:
        return jnp.exp(-_root(squared))


@vetted
@dataclass(frozen=True)
class Matern32(Matern):
    """amplitude² (1 + s) exp(-s), where s is √3 times the distance in length scales."""

    states: ClassVar = 2

    def profile(self, squared: jax.Array) -> jax.Array:
        s = _root(3 * squared)
        return (1 + s) * jnp.exp(-s)


@vetted
@dataclass(frozen=True)
class Matern52(Matern):
    """amplitude² (1 + s + s² / 3) exp(-s), where s is √5 times the distance in length scales."""

    states: ClassVar = 3

    def profile(self, squared: jax.Array) -> jax.Array:
        s = _root(5 * squared)
        return (1 + s + 5 / 3 * squared) * jnp.exp(-s)


@vetted
@dataclass(frozen=True)
class Periodic(Factor):
    """amplitude² exp(-2 Σ_j sin²(π (x_j - x'_j) / period) / lengthscale²)."""

    lengthscale: Scales = None
    period: Scales = None

    learnable: ClassVar = ("amplitude", "lengthscale", "period")

    def __post_init__(self) -> None:
        _check_period(self)
        super().__post_init__()

    def correlation(self, own: Mapping[str, jax.Array], pairs: Pairs) -> jax.Array:
        """A squared exponential on a circle, which takes one sine a row and not one a pair."""

        def on_circle(x: jax.Array) -> jax.Array:
            phase = 2 * np.pi * (x - pairs.origin) / own["period"]
            return jnp.concatenate([f(phase) / own["lengthscale"] for f in (jnp.cos, jnp.sin)], -1)

        chords = replace(pairs, a=on_circle(pairs.a), b=on_circle(pairs.b))
        return jnp.exp(-0.5 * chords.squared_distances(1.0))

    def with_defaults(self, columns: Scale, amplitude: Setting) -> Self:
        kernel = super().with_defaults(columns, amplitude)
        missing = self.lengthscale is None
        return replace(kernel, lengthscale=log_normal(1.0, 0.75)) if missing else kernel


@vetted
@dataclass(frozen=True)
class DampedPeriodic(Stationary):
    """amplitude² exp(-r) cos(2π Σ_j (x_j - x'_j) / period): a wave whose phase and size drift."""

    period: Scales = None

    learnable: ClassVar = ("amplitude", "lengthscale", "period")
    states: ClassVar = 2

    def __post_init__(self) -> None:
        _check_period(self)
        super().__post_init__()

    def profile(self, squared: jax.Array) -> jax.Array:
        return jnp.exp(-_root(squared))

    def correlation(self, own: Mapping[str, jax.Array], pairs: Pairs) -> jax.Array:
        a, b = (jnp.sum((x - pairs.origin) / own["period"], axis=-1) for x in (pairs.a, pairs.b))
        return super().correlation(own, pairs) * jnp.cos(2 * np.pi * (a - b))

    def state_space(self, own: Mapping[str, jax.Array]) -> StateSpace:
        damping = spaces.matern(1, jnp.squeeze(own["lengthscale"] * self.units))
        return damping.times(spaces.rotation(jnp.squeeze(own["period"])))


@vetted
@dataclass(frozen=True)
class Linear(Factor):
    """amplitude² z·z', where z = (x - origin) / units. A default amplitude standardises x."""

    origin: Origin = field(default=0.0, kw_only=True)
    units: Units = field(default=1.0, kw_only=True)

    constant: ClassVar = ("origin", "units")

    def correlation(self, own: Mapping[str, jax.Array], pairs: Pairs) -> jax.Array:
        a, b = ((x - self.origin) / self.units for x in (pairs.a, pairs.b))
        return jnp.asarray(sum(a[..., j] * b[..., j] for j in range(a.shape[-1])))

    def with_defaults(self, columns: Scale, amplitude: Setting) -> Self:
        if self.amplitude is not None:
            return self
        origin = self.origin if np.any(self.origin) else columns.centre
        units = self.units if np.any(self.units != 1) else columns.spread
        return replace(self, amplitude=amplitude, origin=origin, units=units)


@vetted
@dataclass(frozen=True)
class White(Factor):
    """amplitude² between an observation and itself, and 0 between two, even at one input."""

    states: ClassVar = 0

    def state_space(self, own: Mapping[str, jax.Array]) -> StateSpace:
        return spaces.WHITE

    def correlation(self, own: Mapping[str, jax.Array], pairs: Pairs) -> jax.Array:
        return jnp.broadcast_to(pairs.same, (pairs.a[..., 0] + pairs.b[..., 0]).shape)


@dataclass(frozen=True)
class Join(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        check_kernel(self.left)
        check_kernel(self.right)


@vetted
@dataclass(frozen=True)
class Sum(Join):
    """left + right: the covariance of the sum of two independent processes."""


@vetted
@dataclass(frozen=True)
class Product(Join):
    """left * right. Amplitudes multiply, so only one that is left out is learnt."""


def check_kernel(kernel: object) -> None:
    if not isinstance(kernel, Kernel):
        raise ValueError(f"Expected a kernel, such as SquaredExponential(), got {kernel!r}.")


def _check_period(kernel: Periodic | DampedPeriodic) -> None:
    if kernel.period is None:
        name = type(kernel).__name__
        raise ValueError(f"{name} needs a period: a number, or a prior around your guess.")


def _root(squared: jax.Array) -> jax.Array:
    return jnp.sqrt(squared + 1e-36)  # its derivatives must be finite at zero distance
