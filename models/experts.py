"""A mixture of linear experts, behind a fixed or a softmax gate (TOR-2, OX-2)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import softmax

from workbench.exact.experts import experts_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import _mixing as mixing
from workbench.models._defaults import WEAK, Centred, Intercept, Scale
from workbench.models._inputs import inputs, targets
from workbench.models._logistic_prior import USUAL_EPSILON, LogisticPrior, unit_information_prior
from workbench.models._reduced import reduce_data, refuse_exact_fit
from workbench.models._rough_lines import RoughLines, rough_lines
from workbench.models._settings import Setting, check_correlation, check_setting, for_exact, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, g_prior
from workbench.models.linear import linear_notes
from workbench.results import Array, NoReference, Prepared, Symmetry, Values

__all__ = ["MixtureOfExperts"]

MOST_WEIGHTS = 1000
GATE_WIDTH = 2.0  # times a classifier's prior, since a gate is often meant to be sharp
BY_EXPERT = ("w", "centred_intercept", "intercept", "gate_w", "gate_bias", "weights")


@dataclass(frozen=True)
class MixtureOfExperts:
    """Several lines, of which a gate picks one for each row. X is (n, d) and y is (n,).

    Model:      w_j ~ N(0, prior_sd² I),  y | x ~ Σ_j π_j(x) N(intercept_j + w_j'x, noise_sd²)
    Posterior:  with a fixed gate, a Gaussian for each way of assigning the rows to experts

    `weights` sets the gate. A list of shares fixes π; a Dirichlet prior learns it. A count gives
    that many experts, with π(x) = softmax(gate_bias + gate_w x) and gate_w ~ N(0, gate_sd²).
    Left out, `prior_sd` is a regression's default and `gate_sd` a classifier's, whose
    correlations have the Cholesky factors `prior_correlation` and `gate_correlation`.
    """

    weights: Any = 2
    prior_sd: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    gate_sd: Setting = None
    prior_correlation: Array | None = None
    gate_correlation: Array | None = None
    gate_intercept: Centred | None = None  # where gate_bias is the logit, and its prior

    dims: ClassVar = dict.fromkeys(BY_EXPERT, ("expert",)) | dict.fromkeys(
        ["w", "gate_w"], ("expert", "feature")
    )
    mathematics: ClassVar = (
        r"w_j \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \sum_j \pi_j(x_i) \, \mathcal{N}(b_j + w_j^\top x_i, \sigma^2)",
    )
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        mixing.check_weights(self)
        if self.count == 1:
            object.__setattr__(self, "weights", np.ones(1))
        if self.gate_sd is not None and not self.gated:
            raise ValueError("gate_sd is for a softmax gate: give weights as a count, from 2.")
        for name in ("prior_sd", "gate_sd"):
            learnt = isinstance(getattr(self, name), dist.Distribution)
            check_setting(self, name, lower=0, ndim=0 if learnt else 1)
        if not isinstance(self.gate_intercept, Centred | None):
            raise ValueError("gate_intercept comes with the default gate_sd; leave it out.")
        check_correlation(self)
        check_correlation(self, "gate_correlation", "gate_sd")
        check_setting(self, "noise_sd", lower=0)
        defaults.check_intercept(self)

    def __call__(self, X: Any, y: Any = None) -> None:
        def one_each(sd: Any, correlation: Array | None) -> dist.Distribution:
            prior = defaults.weight_prior(sd, correlation, X.shape[1])
            return prior.expand([self.count]).to_event(1)

        prior_sd = setting("prior_sd", self.prior_sd)
        w = numpyro.sample("w", one_each(prior_sd, self.prior_correlation))
        outputs = defaults.linear_output(_one_each(self.intercept, self.count), X, w.T)
        if self.gated:
            gate_sd = setting("gate_sd", self.gate_sd)
            gate_w = numpyro.sample("gate_w", one_each(gate_sd, self.gate_correlation))
            bias = self.gate_intercept.prior if self.gate_intercept else dist.Normal(0.0, WEAK)
            gate_bias = numpyro.sample("gate_bias", bias.expand([self.count]).to_event(1))
            gate = dist.Categorical(logits=gate_bias + self._centred(X) @ gate_w.T)
        else:
            gate = dist.Categorical(setting("weights", self.weights))
        experts = dist.Normal(outputs, setting("noise_sd", self.noise_sd))
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.MixtureSameFamily(gate, experts), obs=y)

    @property
    def count(self) -> int:
        return mixing.count_of(self.weights)

    @property
    def gated(self) -> bool:
        return isinstance(self.weights, int)

    @property
    def symmetry(self) -> Symmetry | None:
        return mixing.symmetry_of(BY_EXPERT, mixing.kinds_of(self.count, [self.weights]))

    def _centred(self, X: Any) -> Any:
        return X - getattr(self.gate_intercept or self.intercept, "at", 0.0)

    def gate(self, draws: Values, X: Any) -> Array:
        """The posterior mean of π(x), as (row, expert), from a fit's `draws`."""
        if not self.gated:
            shares = np.reshape(draws.get("weights", self.weights), (-1, self.count))
            return np.tile(shares.mean(axis=0), (len(inputs(X)), 1))
        slopes, biases = draws["gate_w"], draws["gate_bias"]
        rows = self._centred(inputs(X, slopes.shape[-1]))
        return np.array([softmax(biases + slopes @ x, axis=-1).mean(axis=(0, 1)) for x in rows])

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        if (size := self.count * X.shape[1]) > MOST_WEIGHTS:
            raise ValueError(
                f"The model would have {size:,} weights; the limit is {MOST_WEIGHTS:,}."
            )
        at = getattr(self.intercept, "at", None)
        for name, value in {
            "prior_sd": self.prior_sd,
            "gate_sd": self.gate_sd,
            "intercept": at,
        }.items():
            mixing.check_fits(name, value, X.shape[1:], "the columns of X")
        for name in ("prior_correlation", "gate_correlation"):
            if (factor := getattr(self, name)) is not None and len(factor) != X.shape[1]:
                raise ValueError(f"{name} is for {len(factor)} columns, but X has {X.shape[1]}.")
        if y is None:
            return Prepared(self, {"X": X})
        y = targets(y, len(X))
        return Prepared(self._with_defaults(X, y), {"X": X, "y": y})

    def _with_defaults(self, X: Array, y: Array) -> Self:
        axes = PrincipalAxes.of(X, centred=defaults.is_free(self.intercept))
        output, model = defaults.output_scale(y, self.intercept), self
        if self.noise_sd is None:
            spare_rows = len(y) - self.count * X.shape[1]
            model = replace(model, noise_sd=defaults.default_noise_sd(output, spare_rows))
        if self.prior_sd is None:
            # An expert for a small part of the inputs can be steep, and stray far from y elsewhere.
            output = Scale(output.centre, np.maximum(output.spread, self._reach(X, y)))
            sd, correlation = g_prior(axes, WEAK * output.spread)
            model = replace(model, prior_sd=sd, prior_correlation=correlation)
        if self.gated and self.gate_sd is None:
            gate = self._default_gate(X, y)
            bias = dist.Normal(np.zeros(()), GATE_WIDTH * gate.level_sd, validate_args=False)
            model = replace(
                model,
                gate_sd=GATE_WIDTH * gate.sd,
                gate_correlation=gate.correlation,
                gate_intercept=Centred(gate.at, bias),
            )
        intercept = defaults.default_intercept(self.intercept, axes.columns, output)
        return replace(model, intercept=intercept)

    def _rough(self, X: Array, y: Array, rng: np.random.Generator | None = None) -> RoughLines:
        offset = self.intercept if isinstance(self.intercept, float) else 0.0
        free = defaults.is_free(self.intercept)
        return rough_lines(rng or np.random.default_rng(0), X, y - offset, self.count, free=free)

    def _reach(self, X: Array, y: Array) -> float:
        """How far the rough lines, of those with rows to spare, stray from their own mean."""
        rough = self._rough(X, y)
        best = rough.noise_sds.argmin()
        held = rough.members[best].sum(axis=1) > 3 * (X.shape[1] + 1)
        outputs = X[rough.rows] @ rough.slopes[best, held].T
        return float(Scale.of(outputs).spread.max(initial=0.0))

    def _default_gate(self, X: Array, y: Array) -> LogisticPrior:
        """A classifier's default, for the rough lines' rows as labels, some of them wrong."""
        rough = self._rough(X, y)
        labels = rough.members[rough.noise_sds.argmin()].argmax(axis=0)
        return unit_information_prior(
            X[rough.rows], labels, self.count, centred=True, offset=0.0, epsilon=USUAL_EPSILON
        )

    def notes(self, X: Array, y: Array) -> list[str]:
        notes = [] if self.prior_correlation is None else linear_notes(self, X)
        if self.gate_correlation is not None and self._default_gate(X, y).unbounded:
            notes.append(
                "The experts' regions hardly overlap, so the prior decides how sharp the gate is."
            )
        return notes

    def shortcut(self, X: Array, y: Array) -> None:
        """There is none, but this is where a fit with no noise to learn is refused."""
        if isinstance(self.noise_sd, dist.Distribution):
            refuse_exact_fit(
                **reduce_data(X, y, np.asarray, self.intercept), intercept=self.intercept
            )

    def starts(self, rng: np.random.Generator, X: Array, y: Array) -> list[dict[str, Any]]:
        rough, at = self._rough(X, y, rng), getattr(self.intercept, "at", np.zeros(X.shape[1]))
        level = "centred_intercept" if isinstance(self.intercept, Centred) else "intercept"
        starts = []
        for w, at_zero, noise_sd in zip(rough.slopes, rough.levels, rough.noise_sds, strict=True):
            start = {"w": w, level: at_zero + w @ at, "gate_w": 0.0, "gate_bias": 0.0}
            if isinstance(self.noise_sd, dist.Distribution):
                start["noise_sd"] = mixing.unconstrained(self.noise_sd, noise_sd)
            starts.append(start)
        return starts

    def proposals(self, **_: Any) -> int:
        return mixing.count_swaps(self.count, self.symmetry).always

    def swaps(self, **_: Any) -> int:
        return mixing.count_swaps(self.count, self.symmetry).while_jumping

    def propose(self, key: Any, index: Any, z: dict[str, Any], **_: Any) -> tuple[Any, Any]:
        return mixing.swap_two(key, {name: z[name] for name in BY_EXPERT if name in z}, self.count)

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, _ = self.prepare(X, y)
        if not isinstance(model.weights, np.ndarray) or isinstance(
            model.prior_sd, dist.Distribution
        ):
            raise NoReference("Enumeration needs a fixed gate and a fixed prior_sd.")
        posterior = experts_posterior(
            data["X"],
            data["y"],
            lambda rows: inputs(rows, data["X"].shape[1]),
            gate=model.weights,
            prior_sd=model.prior_sd,
            correlation=model.prior_correlation,
            noise_sd=for_exact(model.noise_sd),
            intercept=defaults.intercept_for_exact(model.intercept),
        )
        return replace(posterior, symmetry=model.symmetry)

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(10, 1))
        y = np.resize([1.5, -1.0], 10) * X[:, 0] + 0.5 * rng.normal(size=10)
        return cls([0.5, 0.5], prior_sd=1.0, noise_sd=0.7, intercept=dist.Normal(0.0, 0.5)), {
            "X": X,
            "y": y,
        }


def _one_each(intercept: Intercept, count: int) -> Intercept:
    """Give each expert its own intercept, under the same prior."""
    if isinstance(intercept, Centred):
        return replace(intercept, prior=intercept.prior.expand([count]).to_event(1))
    if isinstance(intercept, dist.Distribution):
        return intercept.expand([count]).to_event(1)
    return intercept
