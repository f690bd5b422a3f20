"""Checks that need no reference. With g = ∇ log p in unconstrained coordinates z, right draws have

    E[g] = 0    and    E[(z - c) g] = -1,

which say that neither a small shift of one scalar nor a small stretch about c suits the density
better. So they see a wrong mean or width, in any dimension, but not a lost mode.

A wall, a jump or a very heavy tail breaks those identities. So a gradient only raises a suspicion,
which is then tried by a whole step T. For any density, Barker's chance of accepting the step,
p(Tz) |T| / (p(z) + p(Tz) |T|), has the same mean as that of the step back.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.checks.draws.diagnostics import effective_size
from workbench.checks.draws.moment_tests import FALSE_ALARM_RATE, POWER_Z
from workbench.checks.names import Labels, scalar_names
from workbench.checks.reference.log_density import BatchedDensity
from workbench.results import Array, Check, Resolution, Values

SECONDS = 4.0  # nominal, for the gradients; the draws are thinned to fit
MOST_ELEMENTS = 16_000_000
FEWEST_DRAWS = 400
BATCHES = 48  # whose means give the Monte Carlo error
SUSPECTS = 3
WILD = 3.0  # a column's sd, over the half width of its central 68%
STEP_EFFICIENCY = 0.85  # of a whole step's test, beside the gradient's
NOT_RUN = "The score identities were not checked: "
IRREGULAR = (
    "The density has a wall, a jump or a very heavy tail, so the score identities say little."
)


class Scores(NamedTuple):
    checks: tuple[Check, ...] = ()
    resolution: Resolution | None = None
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check_scores(density: BatchedDensity, draws: Values, labels: Labels) -> Scores:
    """Sites are (chain, draw, ...)."""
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
    names = scalar_names(dict(density.latents), labels)
    # A draw that rounding put on a bound is infinite here, and one beyond it is NaN.
    if (outside := np.isnan(points).mean(axis=0)).max() > 0.01:
        fault = f"{outside.max():.0%} of the draws of {names[outside.argmax()]} are impossible."
        return Scores(faults=(fault,))
    with np.errstate(all="ignore"):
        return _Identities(density, points).judge(names)


class _Identities:
    """The columns are a shift of each scalar, a stretch of each, and a stretch of all at once."""

    def __init__(self, density: BatchedDensity, points: Array) -> None:
        self._density, self._points = density, points
        self._heights, gradients = density.gradients(points)
        # A centre taken from the same draws would make them all look a little too narrow.
        first, second = np.split(points, 2)
        self._offsets = np.concatenate([first - second.mean(axis=0), second - first.mean(axis=0)])
        stretches = self._offsets * gradients + 1
        self._terms = [gradients, stretches, stretches.sum(axis=1, keepdims=True)]

    def judge(self, names: list[str]) -> Scores:
        if not all(np.isfinite(part).all() for part in (self._heights, *self._terms)):
            return Scores(notes=(f"{NOT_RUN}the gradient is not finite at some of the draws.",))
        means, errors, sds = map(np.concatenate, zip(*map(_average, self._terms), strict=True))
        limit = -special.stdtrit(BATCHES - 1, FALSE_ALARM_RATE / (2 * len(means)))
        z = np.nan_to_num(means / errors)
        # One wild gradient can swamp a whole column, and hide an error in it.
        spreads = (
            np.concatenate([np.ptp(np.quantile(t, [0.16, 0.84], axis=0), 0) for t in self._terms])
            / 2
        )
        wild, alarming, order = sds > WILD * spreads, np.abs(z) > limit, np.argsort(-np.abs(z))
        suspects = [column for column in order[:SUSPECTS] if abs(z[column]) > 0.6 * limit]
        each = 0.01 + 2 * len(self._points) * self._density.values.seconds
        retried = list(dict.fromkeys([*suspects, *order[wild[order]][: int(SECONDS / 2 / each)]]))
        for column in retried:
            steps = self._by_steps(column, spreads[column])[:, None]
            (means[column],), (error,), (sds[column],) = _average(steps)
            (ess,) = effective_size(steps.reshape(4, -1, 1))  # a slow chain outlasts a batch
            errors[column] = max(error, sds[column] / np.sqrt(ess))
        screened, z = z, np.nan_to_num(means / errors)

        kinds = np.repeat(["score shift", "score stretch"], [len(names), len(names) + 1])
        quantities = [*names, *names, "all parameters"]
        rows = zip(kinds, quantities, 0 * z, means, errors, z, np.abs(z) <= limit, strict=True)
        checks = [Check(*(np.asarray(entry).item() for entry in row)) for row in rows]
        resolution = self._resolution(errors / sds, sds, limit)
        if failed := [checks[column] for column in retried if not checks[column].passed]:
            return Scores(tuple(checks), resolution, (_describe(failed[0]),))
        refuted = alarming & ~wild & (np.abs(z) < np.abs(screened) / 2)
        if refuted.any() or np.delete(wild, np.array(retried, int)).any() or not np.all(sds > 0):
            return Scores(tuple(checks[column] for column in retried), notes=(IRREGULAR,))
        return Scores(tuple(check for check in checks if check.passed), resolution)

    def _by_steps(self, column: int, spread: float) -> Array:
        """For each draw, the chance of accepting a step less that of the step back.

        The step is about one sd, given the other scalars. The result is in the gradient's units.
        """
        kind, scalar = divmod(column, self._density.size)
        step = 1 / spread if kind == 0 and spread else 1 / max(spread, 2)
        moved = slice(None) if kind == 2 else slice(scalar, scalar + 1)
        chances = []
        for signed in (step, -step):
            points = self._points.copy()
            points[:, moved] += np.expm1(signed) * self._offsets[:, moved] if kind else signed
            log_jacobian = signed * points[:, moved].shape[1] if kind else 0
            rise = self._density.log_densities(points) - self._heights + log_jacobian
            chances.append(special.expit(rise))
        return np.asarray(2 * (chances[0] - chances[1]) / step)

    def _resolution(self, noise: Array, sds: Array, limit: float) -> Resolution:
        """A shift of one sd moves the mean of g by at least its sd, by the Cramér-Rao bound, and
        a stretch moves its own statistic by that statistic's variance."""
        size, reach = self._density.size, (limit + POWER_Z) * noise / STEP_EFFICIENCY
        stretches = reach[size:-1] / np.minimum(sds[size:-1], np.sqrt(2))
        return Resolution(float(np.max(reach[:size])), 100 * float(np.expm1(2 * stretches.max())))


def _average(series: Array) -> tuple[Array, Array, Array]:
    """Each column's mean, that mean's Monte Carlo error, and the column's sd."""
    batches = series.reshape(BATCHES, -1, series.shape[1]).mean(axis=1)
    errors = batches.std(axis=0, ddof=1) / np.sqrt(BATCHES)
    return batches.mean(axis=0), errors, series.std(axis=0)


def _describe(check: Check) -> str:
    words = ("high", "low") if check.check == "score shift" else ("wide", "narrow")
    return (
        f"The draws of {check.quantity} are too {words[check.z > 0]} for the model's density, "
        f"by {abs(check.z):.1f} Monte Carlo errors of a {check.check}."
    )
