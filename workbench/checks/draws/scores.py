"""Checks that need no reference. With g = ∇ log p in unconstrained coordinates z, right draws have

    E[g] = 0    and    E[(z - c) g] = -1,

which say that neither a small shift of one scalar nor a small stretch about c suits the density
better. So they see a wrong mean or width, in any dimension, but not a lost mode.

A wall, a jump or a very heavy tail breaks those identities. So a gradient only raises a suspicion,
which is then tried by a whole step T. For any density, Barker's chance of accepting the step,
p(Tz) |T| / (p(z) + p(Tz) |T|), has the same mean as that of the step back.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.checks.draws.diagnostics import effective_size
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE, POWER_Z
from workbench.checks.names import Labels, scalar_names
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.work import NUMPY_STEP
from workbench.results import Array, Check, Resolution, Values

SECONDS = 4.0  # nominal, for the gradients; the draws are thinned to fit
MOST_ELEMENTS = 16_000_000
FEWEST_DRAWS = 400
BATCHES = 48  # whose means give the Monte Carlo error
SUSPECTS = 3
WILD = 3.0  # a column's sd, over the half width of its central 68%
STEP_EFFICIENCY = 0.85  # of a whole step's test, beside the gradient's
NOT_RUN = "The score identities were not checked: "
LEFT_OUT = "score identities are too heavy-tailed to judge, and the resolution leaves them out."
IRREGULAR = (
    "The density has a wall, a jump or a very heavy tail, so the score identities say little."
)


class Scores(NamedTuple):
    checks: tuple[Check, ...] = ()
    resolution: Resolution | None = None
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check_scores(density: BatchedDensity, draws: Values, labels: Labels) -> Scores:
    """Judge draws of shape (chain, draw, ...) by the density itself."""
    if absent := [name for name, _ in density.latents if name not in draws]:
        return Scores(notes=(f"{NOT_RUN}the draws lack {', '.join(absent)}.",))
    pooled = {n: draws[n].reshape(-1, *draws[n].shape[2:]) for n, _ in density.latents}
    count = len(next(iter(pooled.values())))
    affordable = min(SECONDS / density.gradients.seconds, MOST_ELEMENTS / density.size)
    if min(count, affordable) < FEWEST_DRAWS:
        why = "there are too few draws." if count < FEWEST_DRAWS else "they would take too long."
        return Scores(notes=(NOT_RUN + why,))
    rows = np.linspace(0, count - 1, int(min(count, affordable)) // BATCHES * BATCHES).astype(int)
    points = density.points_of({name: values[rows] for name, values in pooled.items()})
    # A simplex, for one, has fewer unconstrained scalars than labels.
    same = [n for n, shape in density.latents if n in labels and draws[n].shape[2:] == shape]
    names = scalar_names(dict(density.latents), {name: labels[name] for name in same})
    # A draw that rounding put on a bound is infinite here, and one beyond it is NaN.
    if (outside := np.isnan(points).mean(axis=0)).max() > 0.01:
        fault = f"{outside.max():.0%} of the draws of {names[outside.argmax()]} are impossible."
        return Scores(faults=(fault,))
    with np.errstate(all="ignore"):
        return _Identities(density, points).judge(names)


class _Estimates(NamedTuple):
    """For each column of a series of draws."""

    mean: Array
    error: Array
    sd: Array
    spread: Array  # half the width of the central 68%

    @classmethod
    def of(cls, series: Array) -> "_Estimates":
        batches = series.reshape(BATCHES, -1, series.shape[1]).mean(axis=1)
        error = batches.std(axis=0, ddof=1) / np.sqrt(BATCHES)
        low, high = np.quantile(series[:: len(series) // FEWEST_DRAWS + 1], [0.16, 0.84], axis=0)
        return cls(batches.mean(axis=0), error, series.std(axis=0), (high - low) / 2)

    @property
    def z(self) -> Array:
        return np.nan_to_num(self.mean / self.error)


class _Identities:
    """The columns are a shift of each scalar, a stretch of each, and a stretch of all at once."""

    def __init__(self, density: BatchedDensity, points: Array) -> None:
        self._density, self._points = density, points
        self._heights, gradients = density.gradients(points)
        # A centre taken from the same draws would make them all look a little too narrow.
        halves = points.reshape(BATCHES // 2, 2, -1, density.size)  # each has every chain's draws
        centres = halves.mean(axis=(0, 2), keepdims=True)[:, ::-1]
        self._offsets = (halves - centres).reshape(points.shape)
        stretches = self._offsets * gradients + 1
        parts = map(_Estimates.of, (gradients, stretches, stretches.sum(axis=1, keepdims=True)))
        self._found = _Estimates(*map(np.concatenate, zip(*parts, strict=True)))
        self._limit = -special.stdtrit(BATCHES - 1, FALSE_ALARM_RATE / (2 * len(self._found.mean)))

    def judge(self, names: list[str]) -> Scores:
        found, limit, screened = self._found, self._limit, np.abs(self._found.z)
        if not (np.isfinite(self._heights).all() and np.isfinite(found.sd).all()):
            return Scores(notes=(f"{NOT_RUN}the density is not finite at some of the draws.",))
        # One wild gradient can swamp a whole column, and hide an error in it.
        wild, order = found.sd > WILD * found.spread, np.argsort(-screened)
        suspects = [column for column in order[:SUSPECTS] if screened[column] > 0.6 * limit]
        each = len(self._points) * 2 * (self._density.values.seconds + NUMPY_STEP * len(names))
        affordable = int(SECONDS / 2 / (0.01 + each))
        retried = list(dict.fromkeys([*suspects, *order[wild[order]][:affordable]]))
        for column in retried:
            self._retry(column)

        z = found.z
        kinds = np.repeat(["score shift", "score stretch"], [len(names), len(names) + 1])
        quantities = [*names, *names, "all parameters"]
        rows = zip(
            kinds,
            quantities,
            np.zeros(len(z)),
            found.mean,
            found.error,
            z,
            np.abs(z) <= limit,
            strict=True,
        )
        checks = [Check(*(np.asarray(entry).item() for entry in row)) for row in rows]
        if failed := [checks[column] for column in retried if not checks[column].passed]:
            return Scores(tuple(checks), faults=(_describe(failed[0]),))
        if np.any((screened > limit) & ~wild & (np.abs(z) < screened / 2)) or not found.sd.all():
            return Scores(tuple(checks[column] for column in retried), notes=(IRREGULAR,))
        judged = (~wild | np.isin(np.arange(len(z)), retried)) & (np.abs(z) <= limit)
        notes = () if judged.all() else (f"{np.sum(~judged):,} of {len(z):,} {LEFT_OUT}",)
        return Scores(tuple(compress(checks, judged)), self._resolution(judged), notes=notes)

    def _retry(self, column: int) -> None:
        """Estimate a column anew, from the chance of accepting a step less that of the step back.

        The step is about one sd, given the other scalars. The result is in the gradient's units.
        """
        found, (kind, scalar) = self._found, divmod(column, self._density.size)
        spread = found.spread[column]
        step = 1 / spread if kind == 0 and spread else 1 / max(spread, 2)
        moved = slice(None) if kind == 2 else slice(scalar, scalar + 1)
        chances = []
        for signed in (step, -step):
            points = self._points.copy()
            points[:, moved] += np.expm1(signed) * self._offsets[:, moved] if kind else signed
            log_jacobian = signed * points[:, moved].shape[1] if kind else 0
            rise = self._density.log_densities(points) - self._heights + log_jacobian
            chances.append(special.expit(rise))
        series = 2 * (chances[0] - chances[1])[:, None] / step
        (found.mean[column],), (error,), (found.sd[column],), _ = _Estimates.of(series)
        (ess,) = effective_size(series.reshape(4, -1, 1))  # a slow chain outlasts a batch
        found.error[column] = max(error, found.sd[column] / np.sqrt(ess))

    def _resolution(self, judged: Array) -> Resolution:
        """A shift of one sd moves the mean of g by at least its sd, by the Cramér-Rao bound, and
        a stretch moves its own statistic by that statistic's variance."""
        size, (_, error, sd, _) = self._density.size, self._found
        reach = judged * (self._limit + POWER_Z) * error / sd / STEP_EFFICIENCY
        stretches = reach[size:-1] / np.minimum(sd[size:-1], np.sqrt(2))
        return Resolution(float(np.max(reach[:size])), 100 * float(np.expm1(2 * stretches.max())))


def _describe(check: Check) -> str:
    words = ("high", "low") if check.check == "score shift" else ("wide", "narrow")
    return (
        f"The draws of {check.quantity} are too {words[check.z > 0]} for the model's density, "
        f"by {abs(check.z):.1f} Monte Carlo errors of a {check.check}."
    )
