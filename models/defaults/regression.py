"""The default priors of `Regression`, all in units of how far the linear predictor η may stray."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpyro.distributions as dist
from scipy import optimize, special

from workbench.models.defaults.scales import WEAK, Scale, default_noise_sd, log_normal
from workbench.models.defaults.separation import is_separable
from workbench.models.defaults.whitening import PrincipalAxes, design_notes, g_prior
from workbench.models.formula.design import Design, Grouping, Smooth
from workbench.models.parts.regression.families import FAMILIES
from workbench.models.parts.settings import Setting
from workbench.results import Array, Values

# Small counts and labels say little about η one at a time, so their spread has a floor.
LEAST_SPREAD = {"count": 0.5, "successes": 1.6, "label": 1.6}
LEAST_GROUPED_SPREAD = 1.0
SHAPE_LOG_SD = 1.5
FEWEST_LEVELS = 8  # with fewer, a grouping's sd keeps its prior's tail
FAR_FROM_ZERO = 10.0  # sds of a column with group slopes
CLEAR_DISPERSION = 6.0  # standard errors


@dataclass(frozen=True)
class Pilot:
    """A quick fit of the ordinary terms alone, from which the scales are taken."""

    design: Design
    family: str
    data: Values
    classes: int  # of a bernoulli or an ordinal outcome

    def priors(self) -> tuple[dict[str, Setting], Array | None]:
        """A prior for every name, and the factor of the weights' correlation."""
        design, (level, spread) = self.design, self._scale
        width, correlation = WEAK * spread, None
        priors: dict[str, Setting] = {
            "centred_intercept": _normal(level, width),
            "centred_cutpoints": _normal(0.0, 2 * width),
        }
        if design.columns:
            sds, correlation = g_prior(self._axes, width)
            priors |= {name: _normal(0.0, sd) for name, sd in zip(design.columns, sds, strict=True)}
        priors |= {name: self._of_family(name) for name in FAMILIES[self.family].parameters}
        for grouping in design.groupings:
            priors[f"{grouping.name}_sd"] = _half_normal(width * self._unit_effects(grouping))
        for smooth in design.smooths:
            priors[f"{smooth.name}_sd"] = _half_normal(WEAK * max(spread, self._wiggle(smooth)))
        return priors, correlation

    def notes(self) -> list[str]:
        """Where the data leaves the answer to the prior."""
        X, design, parameters = self.data["X"], self.design, FAMILIES[self.family].parameters
        noises = sum(name in parameters for name in ("noise_sd", "shape"))
        notes = design_notes(X, centred=design.intercept, learnt_noises=noises) if X.size else []
        if self._is_unbounded:
            notes.append(
                "The terms separate some outcomes perfectly, as a level with only zeros or only "
                "censored times does. The likelihood has no maximum, so the prior decides their "
                "size."
            )
        for grouping in design.groupings:
            notes += self._group_notes(grouping, has_noise=bool(noises or self.classes))
        if self.family == "ordinal" and self._rarest_rating < 2:
            notes.append("A rating occurs once or never, so the prior decides its cutpoints.")
        if self.family == "student-t":
            notes.append(
                "Only outliers can show df. Without them, the prior decides how large it is."
            )
        if self.family == "negative-binomial" and (design.groupings or not self._is_overdispersed):
            notes.append(
                "The counts may vary no more than Poisson ones, given the terms. If so, the prior "
                "decides how large the concentration is."
            )
        return notes

    def _group_notes(self, grouping: Grouping, *, has_noise: bool) -> Iterator[str]:
        name, size, terms, slopes, _ = grouping
        if size < FEWEST_LEVELS:
            yield f"With only {size} levels, the prior decides how large {name}_sd can be."
        if has_noise and size * len(terms) >= len(self._rough):
            yield (
                f"{name} has as many effects as there are rows, so the data cannot tell them from "
                "noise, and the prior decides."
            )
        for term, at in zip(terms, slopes, strict=True):
            if at is not None and None in slopes:
                centre, spread = Scale.of(self.data["Z"][:, at])
                if abs(centre) > FAR_FROM_ZERO * spread:
                    yield (
                        f"The intercepts of {name} are at {term} = 0, far from the data, so their "
                        f"sd says little. Centre it in the bracket, as I({term} - {centre:.4g})."
                    )

    @property
    def _kind(self) -> str:
        return FAMILIES[self.family].outcome

    @cached_property
    def _axes(self) -> PrincipalAxes:
        return PrincipalAxes.of(self.data["X"], centred=self.design.intercept)

    @cached_property
    def _white(self) -> Array:
        """The rows, in columns that are orthogonal and have a mean square of 1."""
        X = self.data["X"]
        if X.size:
            axes = self._axes
            standard = (X - axes.columns.centre) / axes.columns.spread
            X = standard @ (axes.directions / axes.sds)[:, axes.spanned]
        return np.column_stack([X, np.ones((len(X), int(self.design.intercept)))])

    @property
    def _trials(self) -> Array | int:
        """A rating counts as so many successes, out of the highest."""
        return self.data.get("trials", self.classes - 1)

    @property
    def _rarest_rating(self) -> int:
        return int(np.bincount(self.data["y"].astype(int), minlength=self.classes).min())

    @cached_property
    def _rough(self) -> Array:
        """Each row's own guess at η, less its offset."""
        y = self.data["y"]
        if self._kind in ("successes", "label"):
            y = special.logit((y + 0.5) / (self._trials + 1))
        elif self._kind != "number":
            y = np.log(y + 0.5 * (self._kind == "count"))
        return np.asarray(y - self.data.get("offset", 0.0))

    @cached_property
    def _fitted(self) -> Array:
        """η less its offset, by least squares or, for counts and labels, by maximum likelihood."""
        rows, y, offset = self._white, self.data["y"], self.data.get("offset", 0.0)
        start = self._rough @ rows / len(rows)
        if self._kind not in LEAST_SPREAD or self._is_unbounded or not rows.size:
            return np.asarray(rows @ start)

        def loss(weights: Array) -> tuple[float, Array]:
            eta = offset + rows @ weights
            if self._kind == "count":
                total = mean = np.exp(np.minimum(eta, 300))
            else:
                total, mean = self._trials * np.logaddexp(0, eta), self._trials * special.expit(eta)
            return float(np.sum(total - y * eta)), (mean - y) @ rows

        return np.asarray(rows @ optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x)

    @cached_property
    def _scale(self) -> tuple[float, float]:
        """Where η lies, and how far it strays from there."""
        centred = self.design.intercept
        level, spread = map(float, Scale.of(self._rough, centred=centred))
        if self._kind not in LEAST_SPREAD:  # censoring hides part of the spread
            return level, spread / np.mean(self.data.get("event", 1))
        level = self._fitted.mean() * centred
        fitted = np.sqrt(np.mean((self._fitted - level) ** 2))
        spread = spread if np.ptp(self._rough) else 0.0
        least = max(LEAST_SPREAD[self._kind], LEAST_GROUPED_SPREAD * bool(self.design.groupings))
        return level, max(spread, fitted * (1 + (self.classes > 2)), least)

    def _of_family(self, name: str) -> Setting:
        if name == "noise_sd":
            spare_rows = (
                len(self._rough) * np.mean(self.data.get("event", 1)) - self._white.shape[1]
            )
            return default_noise_sd(Scale(*map(np.asarray, self._scale)), spare_rows)
        if name == "df":
            return dist.Gamma(2.0, 0.1, validate_args=False)
        if name == "shape":
            sd = max(np.std(self._rough - self._fitted), 1e-3 * self._scale[1])
            gamma_shape = (1 + np.sqrt(1 + 2 * sd**2)) / (2 * sd**2)  # var(log y) ≈ 1/k + 1/2k²
            return log_normal(gamma_shape if self.family == "gamma" else 1.28 / sd, SHAPE_LOG_SD)
        if name == "concentration":
            excess = max(np.sum(self._pearson - 1), 0.1 * len(self._pearson))
            return log_normal(max(self._means.sum() / excess, 0.1), SHAPE_LOG_SD)
        return None

    @cached_property
    def _means(self) -> Array:
        return np.asarray(np.exp(self._fitted + self.data.get("offset", 0.0)))

    @cached_property
    def _pearson(self) -> Array:
        return np.asarray((self.data["y"] - self._means) ** 2 / np.maximum(self._means, 1e-3))

    @property
    def _is_overdispersed(self) -> bool:
        return bool(np.mean(self._pearson) > 1 + CLEAR_DISPERSION * np.sqrt(2 / len(self._pearson)))

    def _unit_effects(self, grouping: Grouping) -> Array:
        """For each term, the size of effect that moves η by 1, where the others may offset it."""
        rows = len(self._rough)
        Z = [np.ones(rows) if at is None else self.data["Z"][:, at] for at in grouping.slopes]
        return g_prior(PrincipalAxes.of(np.column_stack(Z), centred=False), 1.0)[0]

    def _wiggle(self, smooth: Smooth) -> float:
        """The sd of a smooth's weights that best explains the residuals."""
        basis, residuals = (
            self.data["basis"][:, smooth.start : smooth.stop],
            self._rough - self._fitted,
        )
        lengths = np.linalg.norm(basis, axis=0)
        along = residuals @ basis / lengths
        noise = max(np.var(residuals) - np.sum(along**2) / len(basis), 1e-6 * self._scale[1] ** 2)
        sds = self._scale[1] * np.geomspace(1, 1e4, 41)
        variances = noise + (sds[:, None] * lengths) ** 2
        return float(sds[np.argmin(np.sum(np.log(variances) + along**2 / variances, axis=1))])

    @cached_property
    def _is_unbounded(self) -> bool:
        """Whether η can go to infinity in some rows, and lower the likelihood of none."""
        y = self.data["y"]
        if "event" in self.data:
            cannot_fall, cannot_rise = np.ones(len(y), bool), self.data["event"] > 0
        elif self._kind in LEAST_SPREAD:
            cannot_fall, cannot_rise = (
                y > 0,
                y < (np.inf if self._kind == "count" else self._trials),
            )
        else:
            return False
        row, side = np.nonzero(np.column_stack([cannot_rise, cannot_fall]))
        return bool(self._white.size) and is_separable(self._white[row], side, 2, intercept=False)


def _normal(mean: float, sd: float) -> dist.Distribution:
    return dist.Normal(mean, sd, validate_args=False)


def _half_normal(scale: Array | float) -> dist.Distribution:
    return dist.HalfNormal(np.asarray(scale), validate_args=False)
