"""What every mixture shares: its weights, its settings by component, and their symmetry."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from workbench.exact.settings import _Bounds
from workbench.models._inputs import numbers
from workbench.models._settings import Setting, check_setting, setting, support_bounds
from workbench.results import Array, Symmetry

type Weights = int | Array | dist.Dirichlet

MOST_COMPONENTS = 50


def check_weights(model: Any) -> None:
    """Check a frozen model's `weights`: a count, shares that sum to 1, or a Dirichlet prior."""
    value = model.weights
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        value = int(value)
    elif isinstance(value, dist.Dirichlet) and not value.batch_shape:
        value = jax.tree.map(lambda leaf: np.asarray(leaf, float), value)
    elif isinstance(value, dist.Distribution):
        raise ValueError(f"Learnt weights take one Dirichlet prior, got {type(value).__name__}.")
    else:
        value = numbers("weights", value)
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
    object.__setattr__(model, "weights", value)


def check_learnable_weights(model: Any, concentration: float = 1.0) -> None:
    """The same, where a count stands for weights that are learnt under a Dirichlet prior."""
    check_weights(model)
    count = count_of(model.weights)
    if count == 1:
        object.__setattr__(model, "weights", np.ones(1))
    elif isinstance(model.weights, int):
        prior = dist.Dirichlet(np.full(count, concentration), validate_args=False)
        object.__setattr__(model, "weights", prior)


def count_of(weights: Weights) -> int:
    return weights if isinstance(weights, int) else shape_of(weights)[0]


def shape_of(value: Setting) -> tuple[int, ...]:
    return tuple(value.shape() if isinstance(value, dist.Distribution) else np.shape(value))  # type: ignore[arg-type]


def check_by_component(model: Any, name: str, *bounds: float, ndim: int) -> None:
    """Check a setting whose entries are fixed, or have independent priors."""
    value = getattr(model, name)
    while isinstance(value, dist.Independent):
        value = value.base_dist
    if isinstance(value, dist.Distribution) and value.event_shape:
        raise ValueError(f"{name} takes a prior on one number, got a {type(value).__name__}.")
    object.__setattr__(model, name, value)
    check_setting(model, name, *bounds, ndim=ndim)


def check_fits(name: str, value: Setting, shape: tuple[int, ...], meaning: str) -> None:
    own = shape_of(value)
    if any(have not in (1, wanted) for have, wanted in zip(own[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{name} has shape {own}, which does not fit {meaning}: {shape}.")


def by_component(name: str, value: Setting, shape: tuple[int, ...]) -> Any:
    """Inside a story: a setting, fixed or learnt, spread over `shape`."""
    if isinstance(value, dist.Distribution):
        value = value.expand(shape).to_event(len(shape))
    return jnp.broadcast_to(setting(name, value), shape)


def learnt(settings: Mapping[str, Any]) -> tuple[str, ...]:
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


class Swaps(NamedTuple):
    always: int
    while_jumping: int


def count_swaps(count: int, symmetry: Symmetry | None) -> Swaps:
    """How many swaps follow a transition. If all components are alike, one order usually serves."""
    alike = symmetry is not None and len(set(symmetry.kinds)) == 1
    return Swaps(0, count - 1) if alike else Swaps(count - 1, 0)


def constrained(name: str, value: Setting, z: Mapping[str, Any]) -> Any:
    """Inside a proposal: a setting's current value."""
    if isinstance(value, dist.Distribution):
        return dist.biject_to(value.support)(z[name])
    return value


def unconstrained(prior: dist.Distribution, values: Array) -> Array:
    """A start for mode finding, from values of a learnt setting."""
    return np.nan_to_num(_Bounds(*support_bounds(prior)).unconstrain(values), posinf=3, neginf=-3)


def swap_two(key: Any, z: Mapping[str, Any], count: int) -> tuple[dict[str, Any], Any]:
    """Propose that two components trade places, in every site of `z`.

    Components that are nearly alike give a mode for each order, of unequal mass. NUTS cannot
    cross between them.
    """
    first, second = (jax.random.uniform(key, (2,)) * count).astype(int)
    labels = jnp.arange(count)
    order = jnp.where(labels == first, second, jnp.where(labels == second, first, labels))
    swapped = {name: value[order] for name, value in z.items() if name != "weights"}
    if "weights" not in z:
        return swapped, jnp.zeros(())
    simplex = dist.biject_to(dist.constraints.simplex)
    shares = simplex(z["weights"])
    swapped["weights"] = simplex.inv(shares[order])
    before = simplex.log_abs_det_jacobian(z["weights"], shares)
    return swapped, before - simplex.log_abs_det_jacobian(swapped["weights"], shares[order])
