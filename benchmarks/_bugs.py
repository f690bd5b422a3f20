"""What the planted bugs share: their register, and the problems that they are planted in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import workbench as wb
from workbench.models import LinearRegression
from workbench.results import Array

PRIOR_SD, NOISE_SD = 1.5, 0.8


def _regression_data() -> tuple[Array, Array]:
    """Five correlated inputs, and 30 rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 5)) + rng.normal(size=(30, 1))
    return X, X @ [1.0, -0.5, 0.0, 2.0, 0.7] + NOISE_SD * rng.normal(size=30)


X, y = _regression_data()
DATA = {"X": X, "y": y}
REGRESSION = LinearRegression(PRIOR_SD, NOISE_SD, intercept=False)


class Trial(NamedTuple):
    """Draws, as a Fit or a DataTree, and the reference and options that `wb.verify` is given."""

    draws: Any
    exact: wb.Posterior
    options: dict[str, Any] = {}  # noqa: RUF012


class Bug(NamedTuple):
    place: str
    name: str
    run: Callable[[int], Trial]  # of a seed
    control: bool = False  # the same code with no bug, which must pass


@dataclass(frozen=True)
class TooWide(LinearRegression):
    """Its sampler has the right mean, and a variance too large by the share `excess`."""

    excess: float = 0.0

    def shortcut(self, X: Array, y: Array) -> Any:
        stretch = np.sqrt(1 + self.excess)
        wide = replace(REGRESSION, prior_sd=PRIOR_SD * stretch, noise_sd=NOISE_SD * stretch)
        return wide.shortcut(X, y)


def too_wide(excess: float) -> TooWide:
    return TooWide(PRIOR_SD, NOISE_SD, intercept=False, excess=excess)
