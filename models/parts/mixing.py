"""What every mixture shares: its weights, its settings by component, and their symmetry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from workbench.models.parts.inputs import numbers
from workbench.models.parts.settings import InRange, Setting, is_learnt, setting, shape_of
from workbench.results import Array, Symmetry

MOST_COMPONENTS = 50


def read_weights(name: str, value: Any) -> Any:
    """A count of components, shares that sum to 1, or a Dirichlet prior."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        value = int(value)
    elif isinstance(value, dist.Dirichlet) and not value.batch_shape:
        value = jax.tree.map(lambda leaf: np.asarray(leaf, float), value)
    elif isinstance(value, dist.Distribution):
        raise ValueError(f"Learnt weights take one Dirichlet prior, got {type(value).__name__}.")
    else:
        value = numbers(name, value)
        if value.ndim != 1 or np.any(value <= 0) or abs(value.sum() - 1) > 1e-6:
            raise ValueError(
                "weights must be a count of components, a Dirichlet prior, or a list of positive "
                f"shares that sum to 1; got {value}."
            )
        value = value.copy() if abs(value.sum() - 1) < 1e-14 else value / value.sum()
    if not 1 <= count_of(value) <= MOST_COMPONENTS:
        raise ValueError(
            f"weights must give between 1 and {MOST_COMPONENTS} components, got {count_of(value)}."
        )
    return np.ones(1) if isinstance(value, int) and value == 1 else value


Weights = Annotated[int | Array | dist.Dirichlet, read_weights]


def learnt_if_counted(weights: Weights, concentration: float = 1.0) -> Weights:
    if not isinstance(weights, int):
        return weights
    return dist.Dirichlet(np.full(weights, concentration), validate_args=False)


def count_of(weights: Weights) -> int:
    return weights if isinstance(weights, int) else shape_of(weights)[0]


@dataclass(frozen=True)
class ByComponent:
    """Reads a setting whose entries are fixed, or have independent priors."""

    axes: int
    lower: float = -np.inf
    upper: float = np.inf

    def __call__(self, name: str, value: Any) -> Setting:
        while isinstance(value, dist.Independent):
            value = value.base_dist
        if is_learnt(value) and value.event_shape:
            raise ValueError(f"{name} takes a prior on one number, got a {type(value).__name__}.")
        return InRange(self.lower, self.upper, axes=self.axes, learnt_axes=self.axes)(name, value)


def check_fits(name: str, value: Setting, shape: tuple[int, ...], meaning: str) -> None:
    own = shape_of(value)
    if any(have not in (1, wanted) for have, wanted in zip(own[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{name} has shape {own}, which does not fit {meaning}: {shape}.")


def by_component(name: str, value: Setting, shape: tuple[int, ...]) -> jax.Array:
    """Inside a story: a setting, fixed or learnt, spread over `shape`."""
    if isinstance(value, dist.Distribution):
        value = value.expand(shape).to_event(len(shape))
    return jnp.broadcast_to(setting(name, value), shape)


def learnt(settings: Mapping[str, Setting]) -> tuple[str, ...]:
    return tuple(name for name, value in settings.items() if isinstance(value, dist.Distribution))


def kinds_of(count: int, settings: Sequence[Any], ndim: int = 1) -> tuple[int, ...]:
    """Number the components, alike where every fixed value and every prior is alike.

    A setting has `ndim` axes, or broadcasts to them, and the first runs over the components.
    """
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(list(settings))]
    varying = [leaf for leaf in leaves if leaf.ndim == ndim and len(leaf) == count]
    marks = [tuple(leaf[k].tobytes() for leaf in varying) for k in range(count)]
    return tuple(map(marks.index, marks))


def symmetry_of(sites: Sequence[str], *kinds: tuple[int, ...]) -> Symmetry | None:
    """Components can swap only if they are alike in each of `kinds`."""
    marks = list(zip(*kinds, strict=True))
    if not sites or len(set(marks)) == len(marks):
        return None
    return Symmetry(tuple(sites), tuple(map(marks.index, marks)))
