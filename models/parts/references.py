"""Describe a model's settings to the exact layer, which has its own formula for everything."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import numpyro.distributions as dist

from workbench.exact import kernels
from workbench.exact.linear import GaussianIntercept
from workbench.exact.linear_posterior import linear_posterior
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior
from workbench.models.parts import priors
from workbench.models.parts.inputs import new_rows
from workbench.models.parts.linear import Centred, Intercept, LinearSettings
from workbench.models.parts.settings import Setting, support_bounds
from workbench.results import Array, NoReference


def for_exact(value: Setting) -> Any:
    """A setting's fixed value, or its Prior."""
    if not isinstance(value, dist.Distribution):
        return value
    support = getattr(value.support, "base_constraint", value.support)
    is_interval = hasattr(support, "lower_bound") or hasattr(support, "upper_bound")
    if support.event_dim or not (is_interval or support is dist.constraints.real):
        raise NoReference(f"A setting whose support is {value.support} is not integrated.")
    log_density, bounds = partial(priors.log_density, value), support_bounds(value)
    return Prior(log_density, value.shape(), *bounds, *priors.typical_and_spread(value))


def intercept_for_exact(intercept: Intercept) -> Any:
    """A GaussianIntercept, a Prior or a number."""
    at, prior = (
        (intercept.at, intercept.prior) if isinstance(intercept, Centred) else (None, intercept)
    )
    if isinstance(prior, dist.Normal):
        return GaussianIntercept(float(prior.loc), float(prior.scale), at)
    return for_exact(0.0 if prior is False else prior)


def weights_for_exact(model: LinearSettings, size: int) -> tuple[Any, Array]:
    """The weights' prior covariance as scale² L L': the scale, which may be learnt, and L."""
    if model.prior_cov is not None:
        return 1.0, np.linalg.cholesky(model.prior_cov)
    factor = np.eye(size) if model.prior_correlation is None else model.prior_correlation
    if isinstance(model.prior_sd, np.ndarray):
        return 1.0, model.prior_sd[:, None] * factor
    return for_exact(model.prior_sd), factor


def linear_reference(
    model: LinearSettings, X: Array, y: Array, features: Callable[[Array], Array]
) -> Posterior:
    scale, factor = weights_for_exact(model, features(X[:1]).shape[1])
    return linear_posterior(
        X,
        y,
        lambda rows: features(new_rows(rows, X.shape[1])),
        prior_factor=factor,
        prior_sd=scale,
        noise_sd=for_exact(model.noise_sd),
        intercept=intercept_for_exact(model.intercept),
    )


def kernel_for_exact(kernel: Any, positions: Iterator[int] | None = None) -> kernels.Kernel:
    """The tree of sums and products, with each setting's site. Within one, terms are numbered."""
    if (kind := type(kernel).__name__) in ("Sum", "Product"):
        positions = positions or itertools.count(1)
        sides = [kernel_for_exact(side, positions) for side in (kernel.left, kernel.right)]
        return kernels.Sum(*sides) if kind == "Sum" else kernels.Product(*sides)
    suffix = f"_{next(positions)}" if positions else ""
    sites = {n: f"{kernel.name}_{n}" if kernel.name else n + suffix for n in kernel.learnable}
    return kernels.Term(kind, sites, {n: getattr(kernel, n) for n in kernel.constant})
