"""The kinds of setting that a model can declare.

A setting is fixed (a number), learnt (a NumPyro distribution) or left to the data (None).
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypeGuard

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.models.parts.inputs import numbers
from workbench.results import Array

type Setting = float | Array | dist.Distribution | None


@dataclass(frozen=True)
class InRange:
    """Reads a number, an array or a prior, which may have up to so many axes, into float64."""

    lower: float = -np.inf
    upper: float = np.inf
    closed: bool = False
    axes: int = 0
    learnt_axes: int | None = 0  # None if it cannot be learnt

    def __call__(self, name: str, value: Any) -> Setting:
        lower, upper, axes = self.lower, self.upper, self.axes
        if isinstance(value, dist.Distribution):
            if self.learnt_axes is None:
                raise ValueError(f"{name} cannot be learnt; give a number, or one for each column.")
            value, axes = (
                jax.tree.map(lambda leaf: np.asarray(leaf, float), value),
                self.learnt_axes,
            )
            low, high = support_bounds(value)
            inside = (
                np.all(low >= lower) and np.all(high <= upper) and not value.support.is_discrete
            )
            found = f"a {type(value).__name__} prior, whose support is {value.support}"
        else:
            array = numbers(name, value).copy()
            value = array if array.ndim else float(array)
            on_edge = self.closed & ((array == lower) | (array == upper))
            inside, found = np.all((array > lower) & (array < upper) | on_edge), f"{value}"
        if not inside:
            wanted = f"between {lower:g} and {upper:g}"
            if upper == np.inf:
                wanted = "continuous" if lower else "positive"
            raise ValueError(f"{name} must be {wanted}, got {found}.")
        if len(shape := shape_of(value)) > axes:
            wanted = f"have at most {axes} axes" if axes else "be a single value"
            raise ValueError(f"{name} must {wanted}, got shape {shape}.")
        return value


@dataclass(frozen=True)
class AtLeast:
    least: int

    def __call__(self, name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < self.least:
            raise ValueError(
                f"{name} must be a whole number, at least {self.least}; got {value!r}."
            )
        return int(value)


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]

    def __call__(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.choices:
            raise ValueError(f"{name} must be one of {', '.join(self.choices)}; got {value!r}.")
        return value


@dataclass(frozen=True)
class Switch:
    """Reads True or False, or else the record that True is resolved to."""

    resolved: type | tuple[()] = ()
    reason: str = ""

    def __call__(self, name: str, value: Any) -> Any:
        if not isinstance(value, bool | np.bool_) and not isinstance(value, self.resolved):
            raise ValueError(f"{name} must be True or False, got {value!r}.{self.reason}")
        return value if isinstance(value, self.resolved) else bool(value)


def read_covariance(name: str, value: Any) -> Array:
    matrix = numbers(name, value)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {matrix.shape}.")
    sds = np.sqrt(np.abs(np.diag(matrix)))
    if np.any(np.abs(matrix - matrix.T) > 1e-6 * np.outer(sds, sds)):
        raise ValueError(f"{name} must be symmetric and positive definite; it is not symmetric.")
    matrix = (matrix + matrix.T) / 2
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        smallest = np.linalg.eigvalsh(matrix)[0]
        raise ValueError(
            f"{name} is not positive definite: its smallest eigenvalue is {smallest:.3g}."
        ) from None
    return matrix


def read_correlation(name: str, value: Any) -> Array:
    factor = numbers(name, value).copy()
    square = factor.ndim == 2 and factor.shape[0] == factor.shape[1]
    triangular = square and not np.triu(factor, 1).any() and np.all(np.diag(factor) > 0)
    if not (triangular and np.abs(np.linalg.norm(factor, axis=1) - 1).max() < 1e-5):
        raise ValueError(
            f"{name} must be the lower Cholesky factor of a correlation matrix, "
            "as np.linalg.cholesky gives it."
        )
    return factor


Real = Annotated[Setting, InRange()]
Positive = Annotated[Setting, InRange(0)]
PositiveEach = Annotated[Setting, InRange(0, axes=1)]  # if fixed, it may be one for each column
FixedPositiveEach = Annotated[float | Array, InRange(0, axes=1, learnt_axes=None)]
FlipRate = Annotated[Setting, InRange(0, 0.5, closed=True)]
Count = Annotated[int, AtLeast(1)]
ClassCount = Annotated[int, AtLeast(2)]
Covariance = Annotated[Array, read_covariance]
Correlation = Annotated[Array, read_correlation]  # its Cholesky factor


def setting(name: str, value: Setting) -> Any:
    """Inside a story: a fixed setting's value, or a draw of a learnt one in a site of its name."""
    if value is None:
        raise needs_data(name)
    return numpyro.sample(name, value) if is_learnt(value) else value


def is_learnt(value: object) -> TypeGuard[dist.Distribution]:
    return isinstance(value, dist.Distribution)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape() if is_learnt(value) else np.shape(value))


def base_of(prior: Any) -> Any:
    """A prior, without the wrappers that repeat it."""
    while isinstance(prior, dist.ExpandedDistribution | dist.Independent):
        prior = prior.base_dist
    return prior


def support_bounds(prior: dist.Distribution) -> tuple[Array, Array]:
    support = getattr(prior.support, "base_constraint", prior.support)
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return np.asarray(lower, float), np.asarray(upper, float)


def needs_data(name: str) -> ValueError:
    return ValueError(
        f"{name} is left to be scaled to the data, and there is no y to scale it to. "
        f"Set {name}, or use the model of a fit (fit.model)."
    )
