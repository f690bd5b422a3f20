"""What least squares leaves of several outputs, by which their noise's default is scaled."""

import numpy as np

from workbench.models.defaults.scales import Scale
from workbench.results import Array

NO_NOISE = 1e-7  # a residual sd this small beside y's would make Σ singular in float64


def residual_covariance(
    X: Array, y: Array, columns: Scale, output: Scale, *, shared: bool
) -> Array:
    """What least squares leaves; or, if rows are too few to tell, the outputs' own variances."""
    design = (X - columns.centre) / columns.spread
    targets = (y - output.centre) / output.spread
    fitted, _, rank, _ = np.linalg.lstsq(design, targets)
    spare, outputs = len(y) - rank - 1, y.shape[1]
    residuals = targets - design @ fitted
    left = residuals.T @ residuals / spare if spare >= outputs + 2 else np.eye(outputs)
    if np.linalg.eigvalsh(left)[-1 if shared else 0] < NO_NOISE**2:
        raise ValueError(
            "An output is constant, or an exact linear function of X and the other outputs, so its "
            "noise cannot be learnt. Drop that output, or fix noise_sd or noise_cov."
        )
    covariance = left * np.outer(output.spread, output.spread)
    return np.diag(covariance).mean() * np.eye(outputs) if shared else covariance
