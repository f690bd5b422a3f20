"""What is left of each observation once the model has had its say.

Given one draw of the parameters, an observation covers an interval of its own distribution
function: a point if it is continuous, a step if it is a count, and a whole tail if it is censored.
Its residual is Φ⁻¹ of a point in that interval. A replicate's residuals are independent standard
normals in every family, so they need not be drawn.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from workbench.results import Array

EDGE = 1e-12  # a distribution function is not trusted nearer to 0 or 1, which is 7 sds out
NARROW = 1e-3  # sds; a narrower interval is a point

type Kind = Literal["number", "count", "rating", "class"]


class Input(NamedTuple):
    """A value for each row. A category's values are positions among its `levels`."""

    name: str
    values: Array
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()

    def take(self, rows: Array) -> Self:
        return self._replace(values=self.values[rows])


@dataclass(frozen=True)
class Outcome:
    """One column of observations. `y` and `positions` are by row, and the rest by (draw, row)."""

    name: str
    kind: Kind
    y: Array
    positions: Array  # in the user's table
    lower: Array  # P(Y < y)
    upper: Array  # P(Y ≤ y)
    log_density: Array
    mean: Array
    zero: Array  # P(Y = 0), which only a count has
    why_unordered: str = ""  # if the order of the rows says nothing about the model

    def take(self, rows: Array) -> Self:
        arrays = {n: v[..., rows] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Residuals:
    """`drawn` takes a random point of each interval, and `expected` averages over them.

    Both are (draw, row). `variance` is that of a replicate's `expected`, which is 1 less what the
    averaging hides. `left` is the share of their variance that known patterns have not taken.
    """

    drawn: Array
    expected: Array
    variance: Array
    left: float = 1.0

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        lower, upper = outcome.lower, outcome.upper
        if np.array_equal(lower, upper):
            return cls(z := normal_score(lower), z, np.ones(len(outcome.y)))
        chance = np.random.default_rng(0).random(lower.shape)
        mean, square = moments_between(lower, upper)
        variance = np.maximum(1 - np.mean(square - mean**2, axis=0), 1e-4)
        return cls(normal_score(lower + chance * (upper - lower)), mean, variance)

    @property
    def typical(self) -> Array:
        """One residual for each row."""
        return np.asarray(self.expected.mean(axis=0))

    def without(self, shift: Array) -> Self:
        """As they would be if the model had moved each row's distribution by so many sds."""
        moved = self.variance * shift
        expected, typical = self.expected - moved, self.typical
        share = min(1.0, np.mean((typical - moved) ** 2) / np.mean(typical**2))
        # With less noise the model would also be surer, so its draws would differ less.
        drawn = self.drawn - moved - (1 - np.sqrt(share)) * (self.expected - typical)
        return replace(self, drawn=drawn, expected=expected, left=self.left * share)


def normal_score(chance: Array) -> Array:
    return np.asarray(special.ndtri(np.clip(chance, EDGE, 1 - EDGE)))


def moments_between(lower: Array, upper: Array) -> tuple[Array, Array]:
    """The mean and the mean square of a standard normal between two of its quantiles."""
    a, b = normal_score(lower), normal_score(upper)
    is_point, middle = b - a < NARROW, (a + b) / 2
    mass = np.where(is_point, 1, np.clip(upper, EDGE, 1 - EDGE) - np.clip(lower, EDGE, 1 - EDGE))
    at_a, at_b = (np.exp(-(end**2) / 2) / (np.sqrt(2 * np.pi) * mass) for end in (a, b))
    mean = np.where(is_point, middle, at_a - at_b)
    return mean, np.where(is_point, middle**2, 1 + a * at_a - b * at_b)
