"""Walk a kernel's sums and products: to name its settings, fill them in, or evaluate it."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpyro.distributions as dist

from workbench.exact import kernels as exact
from workbench.models._defaults import Scale
from workbench.models._settings import Setting
from workbench.models.kernels import Factor, Join, Kernel, Pairs, Product, Sum, shape_of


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
) -> Any:
    """Evaluate the kernel in JAX. `distances` has an entry, or None, for each factor."""
    terms = []
    for index, (factor, names) in enumerate(sites(kernel)):
        own = {name: values[site] for name, site in names.items()}
        known = replace(pairs, distances=distances[index]) if distances else pairs
        terms.append(own["amplitude"] ** 2 * factor.correlation(own, known))
    return _combine(kernel, terms, operator.add, operator.mul)


def for_exact(kernel: Kernel) -> exact.Kernel:
    """Describe the kernel to the exact layer, which has its own formulas."""
    terms = [
        exact.Term(type(f).__name__, names, {name: getattr(f, name) for name in f.constant})
        for f, names in sites(kernel)
    ]
    return _combine(kernel, terms, exact.Sum, exact.Product)


def _combine(kernel: Kernel, terms: Iterable[Any], add: Callable, multiply: Callable) -> Any:
    remaining = iter(terms)

    def visit(node: Kernel) -> Any:
        if not isinstance(node, Join):
            return next(remaining)
        return (add if isinstance(node, Sum) else multiply)(visit(node.left), visit(node.right))

    return visit(kernel)


def _has_learnt_amplitude(kernel: Kernel) -> bool:
    return any(isinstance(factor.amplitude, dist.Distribution) for factor in factors(kernel))
