"""Which statistics of the draws are compared with a reference, and their expected values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.checks.draws.moment_tests import ROUNDING, Statistics, describe
from workbench.exact.posterior import Posterior, Shapes, stack, unstack
from workbench.exact.weighted import Sums, WeightedDraws
from workbench.results import Array, Values

TAIL = 0.05
MOST_PAIRS = 36
MOST_AXES = 16
MOST_JOINT = 1000  # scalars among which pairs and axes are sought


def posterior_statistics(exact: Posterior, names: Sequence[str], reference: Values) -> Statistics:
    """Means, variances, tails, the strongest covariances and the extreme principal axes."""
    scalars = _Scalars(exact, names, reference)
    if not exact.weighted:
        return Statistics.join([scalars.one_by_one(), *scalars.jointly(exact.covariance)])
    # The most extreme pairs and axes are partly so by chance, so other draws must measure them.
    choosing, measuring = exact.weighted.halves()
    parts = [(scalars.one_by_one(), exact.weighted), (scalars.medians(), exact.weighted)]
    parts += [(part, measuring) for part in scalars.jointly(choosing.moments()[1])]
    return Statistics.join(
        [estimated(part, weighted_sums(part, exact.shapes, draws)) for part, draws in parts]
    )


def weighted_sums(statistics: Statistics, shapes: Shapes, draws: WeightedDraws) -> Sums:
    return draws.sums(lambda flat: statistics.evaluate(unstack(shapes, flat)), len(statistics.sd))


def estimated(statistics: Statistics, sums: Sums) -> Statistics:
    """Take the expected values, and their errors, from importance-weighted draws."""
    # A sample understates its own error just when it has missed a heavy weight. So allow for one
    # more of its heaviest, in the worst place.
    seen = np.maximum(sums.error, statistics.sd / np.sqrt(sums.effective_draws))
    unseen = np.maximum(statistics.extreme * sums.heaviest / sums.w, ROUNDING)
    return replace(statistics, exact=sums.mean, error=np.hypot(seen, unseen))


class _Scalars:
    """Those of a posterior that vary. `reference` holds unweighted draws of it."""

    def __init__(self, exact: Posterior, names: Sequence[str], reference: Values) -> None:
        self.exact, self.reference, sds = exact, reference, np.sqrt(np.diag(exact.covariance))
        self.varying = np.flatnonzero(sds > 8 * np.finfo(float).eps * np.abs(exact.flat_mean))
        self.mean, self.sd = exact.flat_mean[self.varying], sds[self.varying]
        self.names: list[str] = np.take(names, self.varying).tolist()

    def one_by_one(self) -> Statistics:
        exact, varying, names = self.exact, self.varying, self.names
        thresholds = np.quantile(stack(exact.shapes, self.reference), [TAIL, 1 - TAIL], axis=0)
        below = exact.cdf(thresholds) if exact.cdf else np.full(thresholds.shape, np.nan)
        low, high = thresholds[:, varying]

        def tails(values: Values) -> Array:
            flat = stack(exact.shapes, values)[..., varying]
            return np.concatenate([flat <= low, flat > high], axis=-1).astype(float)

        sides = [f"{name} {side}" for side in "↓↑" for name in names]
        chances = np.concatenate([below[0, varying], 1 - below[1, varying]])
        scores, variances = self._scores, (0.0, self.sd**2)
        return Statistics.join(
            [
                self._part("mean", names, scores, 0.0, 1, shown=(self.mean, self.sd)),
                self._part("variance", names, lambda v: scores(v) ** 2, 1.0, 2, shown=variances),
                self._part("tail", sides, tails, chances, 0.25, probability=True),
            ]
        )

    def medians(self) -> Statistics:
        """These show a shift where a coarse reference knows too little of the tails for a mean."""
        middle = np.median(self._scores(self.reference), axis=0)

        def below(values: Values) -> Array:
            return np.asarray(self._scores(values) <= middle, float)

        return self._part("below median", self.names, below, np.nan, 0.5, probability=True)

    def jointly(self, covariance: Array) -> list[Statistics]:
        if len(self.names) < 2:
            return []
        among = np.unique(np.linspace(0, len(self.names) - 1, MOST_JOINT).round().astype(int))
        sd, names = self.sd[among], np.take(self.names, among)
        correlation = covariance[np.ix_(*[self.varying[among]] * 2)] / np.outer(sd, sd)
        first, second = np.triu_indices(len(among), 1)
        strongest = np.argsort(-np.abs(correlation[first, second]), kind="stable")[:MOST_PAIRS]
        first, second = first[strongest], second[strongest]
        variances, axes = np.linalg.eigh(correlation)
        usable = np.flatnonzero(variances > 1e-8)[::-1]
        extreme = np.unique(np.concatenate([usable[: MOST_AXES // 2], usable[-MOST_AXES // 2 :]]))
        whitening = axes[:, extreme] / np.sqrt(variances[extreme])
        return [
            self._part(
                "covariance",
                [f"{names[i]}, {names[j]}" for i, j in zip(first, second, strict=True)],
                lambda v: (z := self._scores(v))[..., among[first]] * z[..., among[second]],
                correlation[first, second],
                2,
                shown=(0.0, sd[first] * sd[second]),
            ),
            self._part(
                "principal variance",
                [f"axis {len(among) - index}" for index in extreme],
                lambda v: (self._scores(v)[..., among] @ whitening) ** 2,
                1.0,
                2,
            ),
        ]

    def _scores(self, values: Values) -> Array:
        flat = stack(self.exact.shapes, values)[..., self.varying]
        return np.asarray((flat - self.mean) / self.sd)

    def _part(
        self,
        check: str,
        quantities: Sequence[str],
        evaluate: Callable[[Values], Array],
        value: Array | float,
        errors: float,
        **options: Any,
    ) -> Statistics:
        """The expected `value` is known to within so many of the posterior's own `errors`."""
        expected, error = np.broadcast_to(value, len(quantities)), errors * self.exact.error
        options |= {"error": error, "within_seen": self.exact.weighted is not None}
        return describe(check, quantities, evaluate, expected, self.reference, **options)
