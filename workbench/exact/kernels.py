"""Covariance functions in NumPy, written apart from the ones that the story uses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from workbench.exact.settings import Prior
from workbench.results import Array, NoReference

MATERNS = {"Matern12": 1, "Matern32": 3, "Matern52": 5}  # twice the smoothness
FAR = 150.0  # exp(-FAR) is nothing, and anything smaller leads to slow subnormal arithmetic


class Term(NamedTuple):
    family: str
    sites: Mapping[str, str]  # the name under which each setting's value is found
    constants: Mapping[str, Any]


class Sum(NamedTuple):
    left: "Kernel"
    right: "Kernel"


class Product(NamedTuple):
    left: "Kernel"
    right: "Kernel"


type Kernel = Term | Sum | Product


class GivenProcess(NamedTuple):
    """`settings` has a number or a Prior for each of the kernel's sites, `mean` and `noise_sd`.
    `jitter` and `noise_floor` are shares of the mean of C's diagonal."""

    X: Array
    y: Array
    kernel: Kernel
    settings: Mapping[str, Any]
    jitter: float
    noise_floor: float


class Solver:
    """Of a process. Its `shaping` settings change C by more than a factor, so they cost most."""

    def __init__(self, given: GivenProcess) -> None:
        self.X, self.y, self.kernel, self.settings, self.jitter, self.noise_floor = given
        self.amplitudes = overall_amplitudes(self.kernel)
        cheap = [*self.amplitudes, "noise_sd", "mean"]
        self.learnt = {n: v for n, v in self.settings.items() if isinstance(v, Prior)}
        self.shaping = {n: v for n, v in self.learnt.items() if n not in cheap}
        self.origin = self.y.mean()  # taken out first, so that a large offset costs no digits


def gram(kernel: Kernel, values: Mapping[str, Any], A: Array, B: Array | None = None) -> Array:
    """The covariance among the observations at A, or between them and others at B."""
    if not isinstance(kernel, Term):
        left, right = (gram(side, values, A, B) for side in kernel)
        return left + right if isinstance(kernel, Sum) else left * right
    own = {name: values[site] for name, site in kernel.sites.items()} | dict(kernel.constants)
    if kernel.family == "White":
        unit = np.eye(len(A)) if B is None else np.zeros((len(A), len(B)))
    else:
        unit = _correlation(kernel.family, own, A, A if B is None else B)
    return np.asarray(own["amplitude"] ** 2 * unit)


def variances(kernel: Kernel, values: Mapping[str, Any], A: Array) -> Array:
    """The diagonal of `gram`, without the rest of it."""
    starts = range(0, len(A), 64)
    return np.concatenate([np.diag(gram(kernel, values, A[s : s + 64])) for s in starts])


def overall_amplitudes(kernel: Kernel) -> list[str]:
    """The sites whose square multiplies the whole kernel."""
    if isinstance(kernel, Term):
        return [kernel.sites["amplitude"]]
    if isinstance(kernel, Sum):
        return []
    return overall_amplitudes(kernel.left) + overall_amplitudes(kernel.right)


def _correlation(family: str, own: Mapping[str, Any], A: Array, B: Array) -> Array:
    if family == "Linear":
        return np.asarray((A - own["origin"]) / own["units"] ** 2 @ (B - own["origin"]).T)
    if family == "Periodic":
        columns = zip(
            *np.broadcast_arrays(own["period"], own["lengthscale"], A[0])[:2], strict=True
        )
        exponent = sum(
            2 * (np.sin(np.pi * np.subtract.outer(a, b) / period) / length) ** 2
            for a, b, (period, length) in zip(A.T, B.T, columns, strict=True)
        )
        return np.asarray(np.exp(-np.minimum(exponent, FAR)))
    if family == "DampedPeriodic":
        waves = zip(A.T, B.T, np.broadcast_to(own["period"], A.shape[1]), strict=True)
        turns = sum(np.subtract.outer(a, b) / period for a, b, period in waves)
        return np.asarray(_correlation("Matern12", own, A, B) * np.cos(2 * np.pi * turns))
    if family not in ("SquaredExponential", *MATERNS):
        raise NoReference(f"The exact layer has no formula for a {family} kernel.")
    weights = np.ones(A.shape[1]) / (own["lengthscale"] * own["units"]) ** 2
    squared = cdist(A, B, "sqeuclidean", w=np.minimum(weights, 1e300))
    if family == "SquaredExponential":
        return np.asarray(np.exp(-np.minimum(squared / 2, FAR)))
    s = np.minimum(np.sqrt(MATERNS[family] * squared), FAR)
    return np.asarray(np.polyval([1 / 3, 1, 1][2 - MATERNS[family] // 2 :], s) * np.exp(-s))
