"""Whether two NumPyro objects are one prior, judged by what they hold so that nothing compiles."""

from typing import Any

import numpy as np
from numpyro import distributions as dist
from numpyro.distributions.util import lazy_property

from workbench import compat

NUMPYRO_PARTS = dist.Distribution | dist.transforms.Transform | dist.constraints.Constraint
FLOAT32_ERROR = 1e-6  # of what a prior derived from its arguments, if it was made in float32


def is_same_prior(original: Any, rebuilt: Any) -> bool:
    if compat.is_inverse(original):
        return is_same_prior(original.inv, rebuilt.inv)
    if isinstance(original, NUMPYRO_PARTS):
        return type(original) is type(rebuilt) and all(
            is_same_prior(part, getattr(rebuilt, name, None))
            for name, part in vars(original).items()
            if name not in compat.PRIOR_BOOKKEEPING
            and part is not None
            and not _is_derived(rebuilt, name)
        )
    if isinstance(original, list | tuple) and isinstance(rebuilt, list | tuple):
        return len(original) == len(rebuilt) and all(map(is_same_prior, original, rebuilt))
    first, second = np.asarray(original), np.asarray(rebuilt)
    if not {first.dtype.kind, second.dtype.kind} <= set("biuf"):
        return np.array_equal(first, second)
    return first.shape == second.shape and np.allclose(
        first, second, rtol=10 * FLOAT32_ERROR, atol=FLOAT32_ERROR, equal_nan=True
    )


def _is_derived(prior: Any, name: str) -> bool:
    """Whether an attribute will be computed from the others when it is first read."""
    return name not in vars(prior) and isinstance(getattr(type(prior), name, None), lazy_property)
