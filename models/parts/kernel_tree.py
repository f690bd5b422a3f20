"""Walk a kernel's sums and products: to name its settings, fill them in, or evaluate it."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpyro.distributions as dist

from workbench.contract import is_vetted
from workbench.models.defaults.scales import Scale
from workbench.models.kernels import Factor, Join, Kernel, Pairs, Product, Sum
from workbench.models.parts.settings import Setting, shape_of
from workbench.models.parts.state_space import StateSpace


def factors(kernel: Any) -> list[Factor]:
    return factors(kernel.left) + factors(kernel.right) if isinstance(kernel, Join) else [kernel]


def sites(kernel: Kernel) -> list[tuple[Factor, dict[str, str]]]:
    """Each factor, with the site name of each of its settings."""

    def site(factor: Factor, position: int, setting: str) -> str:
        if factor.name:
            return f"{factor.name}_{setting}"
        return f"{setting}_{position}" if isinstance(kernel, Join) else setting

    return [
        (factor, {setting: site(factor, position, setting) for setting in factor.learnable})
        for position, factor in enumerate(factors(kernel), 1)
    ]


def settings(kernel: Kernel) -> dict[str, Setting]:
    """Every setting, fixed or learnt, by site name."""
    return {site: getattr(f, name) for f, names in sites(kernel) for name, site in names.items()}


def check_names(kernel: Kernel) -> None:
    names = [factor.name for factor in factors(kernel) if factor.name]
    if len(set(names)) < len(names):
        raise ValueError(f"The kernels' names must differ, got {names}.")


def check_columns(kernel: Kernel, count: int) -> None:
    for factor in factors(kernel):
        for name in (*factor.learnable, *factor.constant):
            if (shape := shape_of(getattr(factor, name))) not in ((), (count,)):
                raise ValueError(f"{name} is for {shape[0]} columns, but X has {count}.")


def with_defaults(kernel: Any, columns: Scale, amplitude: Setting) -> Any:
    if not isinstance(kernel, Join):
        return kernel.with_defaults(columns, amplitude)
    left = with_defaults(kernel.left, columns, amplitude)
    scaled = isinstance(kernel, Product) and _has_learnt_amplitude(left)
    return type(kernel)(left, with_defaults(kernel.right, columns, 1.0 if scaled else amplitude))


def covariance(
    kernel: Kernel, values: Mapping[str, Any], pairs: Pairs, distances: Sequence[Any] = ()
) -> jax.Array:
    """Evaluate the kernel in JAX. `distances` has an entry, or None, for each factor."""
    terms = []
    for index, (factor, own) in enumerate(_own_values(kernel, values)):
        known = replace(pairs, distances=distances[index]) if distances else pairs
        terms.append(own["amplitude"] ** 2 * factor.correlation(own, known))
    return _combine(kernel, iter(terms))


def state_space(kernel: Kernel, values: Mapping[str, Any]) -> StateSpace:
    spaces = (f.state_space(own).scaled(own["amplitude"]) for f, own in _own_values(kernel, values))
    return _combine(kernel, spaces, StateSpace.plus, StateSpace.times)


def without_states(kernel: Kernel) -> list[str]:
    """The kinds of factor that have no state space. A user's subclass may have another formula."""
    lacking = (f for f in factors(kernel) if f.states is None or not is_vetted(type(f)))
    return list(dict.fromkeys(type(factor).__name__ for factor in lacking))


def state_count(kernel: Any) -> int:
    if not isinstance(kernel, Join):
        return int(kernel.states)
    left, right = state_count(kernel.left), state_count(kernel.right)
    return left + right if isinstance(kernel, Sum) else left * right


def _own_values(kernel: Kernel, values: Mapping[str, Any]) -> list[tuple[Factor, dict[str, Any]]]:
    return [(f, {name: values[site] for name, site in names.items()}) for f, names in sites(kernel)]


def _combine[T](
    kernel: Kernel,
    terms: Iterator[T],
    add: Callable[[T, T], T] = operator.add,
    multiply: Callable[[T, T], T] = operator.mul,
) -> T:
    if not isinstance(kernel, Join):
        return next(terms)
    left, right = (_combine(side, terms, add, multiply) for side in (kernel.left, kernel.right))
    return (add if isinstance(kernel, Sum) else multiply)(left, right)


def _has_learnt_amplitude(kernel: Kernel) -> bool:
    return any(isinstance(factor.amplitude, dist.Distribution) for factor in factors(kernel))
