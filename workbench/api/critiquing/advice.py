"""What to try, in the terms of the model that was fitted: a formula, a class or a function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.checks.critique.residuals import Input, Outcome
from workbench.contract import Contract, is_vetted

MANY_LEVELS = 6  # from here on, levels do better as a group than with a weight each
MOST_RATINGS = 10
FEWEST_ON_A_CURVE = 40  # distinct values
LINEAR = ("LinearRegression", "LogisticRegression", "MixturePriorRegression")
MORE_FLEXIBLE = {
    "RBFRegression": "more centres with a smaller alpha, or leave both to their defaults",
    "GaussianProcess": "a shorter or a learnt lengthscale, or a rougher kernel",
    "NeuralNetwork": "more hidden units, or a wider prior on the weights",
    "MixtureOfExperts": "more experts",
}
DISTRIBUTIONS = {
    "student-t": "dist.StudentT",
    "lognormal": "dist.LogNormal",
    "gamma": "dist.Gamma",
    "negative-binomial": "dist.NegativeBinomial2",
    "bernoulli": "dist.Bernoulli",
    "ordinal": "dist.OrderedLogistic",
}


@dataclass(frozen=True)
class Advice:
    fit: BaseFit
    outcome: Outcome | None
    left_out: Sequence[str]

    def for_prior(self) -> str:
        default = ", or leave it out for a default that is scaled to the data" * self._is_built_in
        return f"try a wider prior{default}"

    def for_trend(self, along: Input, *, is_straight: bool) -> str:
        if is_straight and along.name in self.left_out:
            return f"try {along.name} as an input"
        if is_straight and self._takes_terms:
            return f"try {_term(along)} as a term of its own, with a wide prior"
        if not _is_many(along):
            return self.for_groups(along)
        own = "a term" if is_straight else "a curved term"
        return self._try(f"s({_term(along)})", f"{own} in {along.name}")

    def for_groups(self, by: Input) -> str:
        own = f"an effect for each value of {by.name}"
        return self._try(f"(1 | {_term(by)})" if _is_many(by) else _as_category(by), own)

    def for_interaction(self, first: Input, second: Input, *, is_surface: bool) -> str:
        one, other = _term(first), _term(second)
        term = f"poly({one}, 4) * poly({other}, 4)" if is_surface else f"{one} * {other}"
        if second.kind == "category" and _is_many(second):
            term = f"({one} | {other})"
        elif first.kind == "category" and _is_many(first):
            term = f"({other} | {one})"
        return self._try(term, f"an interaction of {first.name} and {second.name}")

    def for_link(self) -> str:
        if self._name == "LogisticRegression":
            return "try curved terms, or a learnt epsilon if some labels may be wrong"
        return self._try("another family, or s() terms", "another link, or curved terms")

    def for_spread(self, name: str, *, grows: bool) -> str:
        if other := self._other_kind:
            return other
        if grows and self._is_positive and self._family not in ("lognormal", "gamma", "weibull"):
            return f"try {self._with('lognormal')}"
        scale = "dispersion" if self.is_count else "noise sd"
        return f"try {self._own}a {scale} that depends on {name}"

    def for_correlation(self, drifting: Sequence[Input]) -> str:
        """Inputs that drift along with the rows could be hiding a curve."""
        lags = "try the previous row's outcome and inputs as further inputs"
        if smooth := [each for each in drifting if len(np.unique(each.values)) > FEWEST_ON_A_CURVE]:
            curve = self.for_trend(smooth[0], is_straight=False)
            return f"{lags}, or if this is a curve along {smooth[0].name}, {curve}"
        groups = "(1 | site)" if self._takes_terms else "an effect for each"
        return f"{lags}, or {groups} if neighbouring rows share a site or a subject"

    def for_calibration(self, *, narrow: bool) -> str:
        if self._more_components or not self.is_count:
            return self._more_components or "try a noise sd that is learnt, under a wide prior"
        if not narrow:
            return f"try {self._own}a narrower distribution, such as dist.Binomial"
        if self._family in ("binomial", "negative-binomial"):
            return "try an effect for each row, as (1 | row) with a column of row numbers"
        if self._is_built_in:
            return f"try {self._with('negative-binomial')}"
        return "try dist.NegativeBinomial2, or dist.BetaBinomial for successes out of trials"

    def for_skew(self, *, right: bool) -> str:
        if other := self._other_kind:
            return other
        if self._is_positive and (right or self._family == "lognormal"):
            other = "gamma" if self._family == "lognormal" and not right else "lognormal"
            if other != self._family:
                return f"try {self._with(other)}"
        if self._is_positive and self._family in ("normal", "student-t", "gamma"):
            return 'try family="weibull"'
        return f"try a transform of the outcome, or {self._own}a skewed distribution"

    def for_tails(self, *, heavy: bool) -> str:
        if other := self._other_kind:
            return other
        if not heavy:
            return "look for an input that is missing, such as two kinds of row, or for bounds"
        if self._family in ("lognormal", "gamma", "weibull") and "event" not in self.fit.data:
            return 'try family="student-t" on the log of the outcome'
        return f"try {self._robust}" if self._robust else f"try {self._own}heavier tails"

    def for_zeros(self, *, many: bool) -> str:
        if many:
            return f"try {self._own}dist.ZeroInflatedPoisson or dist.ZeroInflatedNegativeBinomial2"
        return f"if a zero could not have been recorded, try {self._own}a truncated distribution"

    def for_sway(self, them: str, odd_input: str) -> str:
        other = f"a transform of {odd_input}" if odd_input else self._robust
        return f"check {them} for errors" + f", or try {other}" * bool(other)

    @property
    def is_count(self) -> bool:
        return self.outcome is not None and self.outcome.kind == "count"

    @property
    def _name(self) -> str:
        return Contract(self.fit.model).name if self._is_built_in else ""

    @property
    def _is_built_in(self) -> bool:
        return is_vetted(type(self.fit.model))

    @property
    def _takes_terms(self) -> bool:
        """Whether a formula could say the same as this model, and more."""
        is_softmax = self.fit.classes is not None and len(self.fit.classes) > 2
        return self._name == "Regression" or (self._name in LINEAR and not is_softmax)

    @property
    def _family(self) -> str:
        return str(self.fit.model.family) if self._name == "Regression" else ""

    @property
    def _own(self) -> str:
        return "a function of your own with " * self._is_built_in

    @property
    def _is_positive(self) -> bool:
        return (
            self.outcome is not None and self.outcome.kind == "number" and self.outcome.y.min() > 0
        )

    @property
    def _more_components(self) -> str:
        return "try more components" * self._name.endswith("Mixture")

    @property
    def _other_kind(self) -> str:
        """Where the outcome is not the kind of thing that the model takes it for."""
        assert self.outcome is not None
        y = self.outcome.y
        if self._more_components or self.outcome.kind != "number" or np.any(y % 1):
            return self._more_components
        if len(np.unique(y)) == 2:
            return f"try {self._with('bernoulli')}"
        if len(np.unique(y)) <= MOST_RATINGS and y.min() > 0:
            return f"try {self._with('ordinal')}"
        return f"try {self._with('negative-binomial')}" * bool(y.min() == 0)

    @property
    def _robust(self) -> str:
        """A family that discounts outliers, if there is one for this outcome."""
        if self._family:
            other = {"normal": "student-t", "poisson": "negative-binomial"}.get(self._family)
            return self._with(other) if other and "event" not in self.fit.data else ""
        return self._with("student-t") * (
            self.outcome is not None and self.outcome.kind == "number"
        )

    def _try(self, term: str, own: str) -> str:
        if self._takes_terms:
            return f"try {term}{'' if self._family else ' in a Regression'}"
        return f"try {MORE_FLEXIBLE.get(self._name) or self._own + own}"

    def _with(self, family: str) -> str:
        if self._takes_terms:
            return f'{"" if self._family else "a Regression with "}family="{family}"'
        return self._own + DISTRIBUTIONS[family]


def _term(column: Input) -> str:
    """Its name in a formula. The column of an array has none yet."""
    if "[:, " in column.name:
        return "x"
    return column.name if column.name.replace(".", "_").isidentifier() else f"`{column.name}`"


def _as_category(column: Input) -> str:
    return f"{_term(column)} as a term" if column.kind == "category" else f"C({_term(column)})"


def _is_many(column: Input) -> bool:
    return len(np.unique(column.values)) >= MANY_LEVELS
