"""Turn an answer that you derived yourself into a Posterior, for `wb.verify(fit, exact=...)`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from workbench.exact.mixture import Gaussians, gaussian_mixture
from workbench.exact.posterior import Posterior, stack, unstack
from workbench.results import Array, Values


def gaussian(mean: Mapping[str, Any], covariance: Any, log_evidence: float = math.nan) -> Posterior:
    """A joint Gaussian. `covariance` runs over the scalars of `mean`'s sites, in their order."""
    if not isinstance(mean, Mapping) or not mean:
        raise ValueError("mean must map each site's name to its mean, such as {'w': m}.")
    shapes = {name: np.shape(value) for name, value in mean.items()}
    centre, matrix = stack(shapes, mean), np.atleast_2d(np.asarray(covariance, float))
    if matrix.shape != centre.shape * 2:
        raise ValueError(
            f"The mean has {centre.size} scalars, so the covariance needs shape "
            f"{centre.shape * 2}; got {matrix.shape}."
        )
    if not (np.isfinite(centre).all() and np.isfinite(matrix).all()):
        raise ValueError("The mean and the covariance must be finite.")
    sds = np.sqrt(np.abs(np.diag(matrix)))
    if np.any(np.abs(matrix - matrix.T) > 1e-6 * np.outer(sds, sds)):
        raise ValueError("The covariance is not symmetric.")
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("The covariance is not positive definite.") from None

    def log_density(values: Values) -> float:
        scores = solve_triangular(factor, stack(shapes, values) - centre, lower=True)
        return float(-scores @ scores / 2 - np.log(np.sqrt(2 * np.pi) * np.diag(factor)).sum())

    only = Gaussians(centre[None], factor[None])
    posterior = gaussian_mixture(
        "a Gaussian, given by hand", shapes, np.ones(1), lambda _: only, log_evidence
    )
    return replace(posterior, log_density=log_density)


def independent(sites: Mapping[str, Any], log_evidence: float = math.nan) -> Posterior:
    """Independent sites, each a frozen continuous SciPy distribution such as `stats.beta(8, 4)`.

    Array parameters give a site of that shape.
    """
    if not isinstance(sites, Mapping) or not sites:
        raise ValueError("sites must map each site's name to a SciPy distribution.")
    for name, marginal in sites.items():
        if not all(hasattr(marginal, method) for method in ("dist", "logpdf", "ppf")):
            raise ValueError(
                f"Site {name!r} needs a frozen, continuous, univariate SciPy distribution, "
                f"such as stats.beta(8, 4); got {type(marginal).__name__}."
            )
        if not np.isfinite(marginal.var()).all():
            raise ValueError(f"Site {name!r} needs valid parameters and a finite variance.")
    shapes = {name: np.shape(marginal.mean()) for name, marginal in sites.items()}

    def sample(rng: np.random.Generator, count: int) -> Array:
        draws = {n: m.rvs((count, *shapes[n]), random_state=rng) for n, m in sites.items()}
        return stack(shapes, draws)

    def cdf(thresholds: Array) -> Array:
        return stack(shapes, {n: sites[n].cdf(t) for n, t in unstack(shapes, thresholds).items()})

    return Posterior(
        "independent distributions, given by hand",
        shapes,
        stack(shapes, {name: marginal.mean() for name, marginal in sites.items()}),
        np.diag(stack(shapes, {name: marginal.var() for name, marginal in sites.items()})),
        sample,
        log_evidence,
        cdf=cdf,
        log_density=lambda values: sum(float(m.logpdf(values[n]).sum()) for n, m in sites.items()),
    )
