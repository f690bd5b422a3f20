"""The one shape in which every exact answer is given."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import numpy as np

from workbench.exact.weighted import WeightedDraws
from workbench.results import Array, NoReference, Symmetry, Values

type Shapes = Mapping[str, tuple[int, ...]]


def stack(shapes: Shapes, values: Mapping[str, Any]) -> Array:
    """Join named arrays, which may share leading axes, along one last axis."""
    columns = []
    for name, shape in shapes.items():
        value = np.asarray(values[name], float)
        columns.append(value.reshape(*value.shape[: value.ndim - len(shape)], math.prod(shape)))
    return np.concatenate(columns, axis=-1)


def unstack(shapes: Shapes, flat: Array) -> Values:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(flat, ends[:-1], axis=-1), strict=True)
    return {name: part.reshape((*flat.shape[:-1], *shape)) for (name, shape), part in parts}


def _no_prediction(rows: object) -> NoReturn:
    raise NoReference("This exact answer has no predictions.")


@dataclass(frozen=True, eq=False)
class Posterior:
    """An exact posterior. Flat arrays list every scalar of every site, in the order of `shapes`.

    method:       how it was computed, in a few words
    error:        a bound on the error of a mean in sds, or of a variance or probability as a share
    sample:       (generator, count) -> independent draws, as (count, scalars)
    cdf:          thresholds (k, scalars) -> the marginal probability below each; NaN if unknown
    log_density:  the value of each latent site -> the normalised log posterior density
    predict:      new rows -> a Prediction or a Classification
    leave_one_out:  () -> log p(y_i | the other rows), for each row
    density_error:  the rounding error of `log_density` that a nearly singular covariance brings
    weighted:     the draws behind an importance-weighted answer, whose `error` is a standard error
    """

    method: str
    shapes: Shapes
    flat_mean: Array = field(repr=False)
    covariance: Array = field(repr=False)
    sample: Callable[[np.random.Generator, int], Array] = field(repr=False)
    log_evidence: float = math.nan
    error: float = 0.0
    cdf: Callable[[Array], Array] | None = field(default=None, repr=False)
    log_density: Callable[[Values], float] | None = field(default=None, repr=False)
    predict: Callable[[Any], Any] = field(default=_no_prediction, repr=False)
    leave_one_out: Callable[[], Array] | None = field(default=None, repr=False)
    symmetry: Symmetry | None = None
    density_error: float = 0.0
    shares_density: bool = False  # whether it was computed from the story's own density
    weighted: WeightedDraws | None = field(default=None, repr=False)

    @classmethod
    def of_weighted(cls, method: str, shapes: Shapes, draws: WeightedDraws, **rest: Any) -> Self:
        error = 1 / math.sqrt(draws.effective_size)
        summaries = *draws.moments(), draws.resample
        return cls(method, shapes, *summaries, error=error, cdf=draws.cdf, weighted=draws, **rest)

    @property
    def log_evidence_error(self) -> float:
        if not self.weighted:
            return self.error
        return math.sqrt(max(self.error**2 - 1 / len(self.weighted.weights), 0))

    @property
    def predicts(self) -> bool:
        return self.predict is not _no_prediction

    @property
    def mean(self) -> Values:
        return unstack(self.shapes, self.flat_mean)

    @property
    def sd(self) -> Values:
        return unstack(self.shapes, np.sqrt(np.diag(self.covariance)))

    def draws(self, count: int, seed: int = 0) -> Values:
        """Return independent draws of each site, as (count, ...)."""
        return unstack(self.shapes, self.sample(np.random.default_rng(seed), count))

    def __str__(self) -> str:
        if self.weighted:
            return (
                f"{self.method}; {self.weighted.effective_size:,.0f} effective draws, "
                f"so a mean has a standard error of about {self.error:.1g} sd"
            )
        return f"{self.method}; error below {self.error:.0e}" if self.error else self.method
