"""A mixture of linear experts, behind a fixed or a softmax gate (TOR-2, OX-2)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike
from scipy.special import softmax

from workbench.contract import vetted
from workbench.exact.experts import experts_posterior
from workbench.exact.posterior import Posterior
from workbench.models.defaults.lines import RoughLines, rough_lines
from workbench.models.defaults.logistic import USUAL_EPSILON, LogisticPrior, unit_information_prior
from workbench.models.defaults.scales import (
    WEAK,
    Scale,
    default_noise_sd,
    noise_and_intercept,
    output_scale,
)
from workbench.models.defaults.whitening import PrincipalAxes, g_prior, regression_notes
from workbench.models.parts import mixing, priors
from workbench.models.parts.inputs import Matrix, Numbers, new_rows, read_matrix
from workbench.models.parts.linear import Centred, Intercept, is_free, linear_output, weight_prior
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import for_exact, intercept_for_exact
from workbench.models.parts.settings import Correlation, Positive, PositiveEach, setting
from workbench.models.shortcuts.linear import reduce_data, refuse_exact_fit
from workbench.models.shortcuts.swaps import Proposal, Unconstrained, count_swaps, swap_two
from workbench.results import Array, NoReference, Symmetry, Tensor, Values

MOST_WEIGHTS = 1000
GATE_WIDTH = 2.0  # times a classifier's prior, since a gate is often meant to be sharp
BY_EXPERT = ("w", "centred_intercept", "intercept", "gate_w", "gate_bias", "weights")


@vetted
@dataclass(frozen=True)
class MixtureOfExperts(Model):
    """Several lines, of which a gate picks one for each row. X is (n, d) and y is (n,).

    Model:      w_j ~ N(0, prior_sd² I),  y | x ~ Σ_j π_j(x) N(intercept_j + w_j'x, noise_sd²)
    Posterior:  with a fixed gate, a Gaussian for each way of assigning the rows to experts

    Args:
        weights: The gate. A list of shares fixes π, and a Dirichlet prior learns it. A count gives
            that many experts, with π(x) = softmax(gate_bias + gate_w x).
        prior_sd, noise_sd, intercept, prior_correlation: As for `LinearRegression`.
        gate_sd, gate_correlation: The prior on gate_w. Left out, it is a classifier's default.
        gate_intercept: Where gate_bias is the logit, and its prior. It comes with that default.

    Example:
        >>> _, data = MixtureOfExperts.example()
        >>> fit = wb.fit(MixtureOfExperts([0.5, 0.5], prior_sd=1.0, noise_sd=0.7), data)
        >>> fit.draws["w"].shape
        (4, 1000, 2, 1)
    """

    weights: mixing.Weights = 2
    prior_sd: PositiveEach = None
    noise_sd: Positive = None
    intercept: Intercept = True
    gate_sd: PositiveEach = None
    prior_correlation: Correlation | None = None
    gate_correlation: Correlation | None = None
    gate_intercept: Centred | None = None

    dims: ClassVar = dict.fromkeys(BY_EXPERT, ("expert",)) | dict.fromkeys(
        ["w", "gate_w"], ("expert", "feature")
    )
    mathematics: ClassVar = (
        r"w_j \sim \mathcal{N}(0, C)",
        r"y_i \mid w \sim \sum_j \pi_j(x_i) \, \mathcal{N}(b_j + w_j^\top x_i, \sigma^2)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gate_sd is not None and not self.gated:
            raise ValueError("gate_sd is for a softmax gate: give weights as a count, from 2.")
        if not isinstance(self.gate_intercept, Centred | None):
            raise ValueError("gate_intercept comes with the default gate_sd; leave it out.")

    def __call__(self, X: Matrix, y: Numbers | None = None) -> None:
        def one_each(sd: Tensor, correlation: Array | None) -> dist.Distribution:
            prior = weight_prior(X.shape[1], sd, correlation)
            return prior.expand([self.count]).to_event(1)

        prior_sd = setting("prior_sd", self.prior_sd)
        w = numpyro.sample("w", one_each(prior_sd, self.prior_correlation))
        outputs = linear_output(self.intercept, X, w.T)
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

    def _centred(self, X: Array) -> Array:
        return X - getattr(self.gate_intercept or self.intercept, "at", 0.0)

    def gate(self, draws: Values, X: ArrayLike) -> Array:
        """The posterior mean of π(x), as (row, expert), from a fit's `draws`."""
        if not self.gated:
            shares = np.reshape(draws.get("weights", self.weights), (-1, self.count))
            return np.tile(shares.mean(axis=0), (len(read_matrix("X", X)), 1))
        slopes, biases = draws["gate_w"], draws["gate_bias"]
        rows = self._centred(new_rows(X, slopes.shape[-1]))
        return np.array([softmax(biases + slopes @ x, axis=-1).mean(axis=(0, 1)) for x in rows])

    def check(self, X: Array, y: Array | None = None) -> None:
        check_limit(self.count * X.shape[1], MOST_WEIGHTS)
        sized = ("prior_sd", "gate_sd", "prior_correlation", "gate_correlation", "intercept")
        self.check_columns(X.shape[1], *sized)
        if y is not None and not isinstance(self.noise_sd, float):
            level = (
                Centred(X.mean(axis=0), dist.Normal()) if self.intercept is True else self.intercept
            )
            refuse_exact_fit(**reduce_data(X, y, np.asarray, level), intercept=level)

    def defaults(self, X: Array, y: Array) -> dict[str, object]:
        axes, output = (
            PrincipalAxes.of(X, centred=is_free(self.intercept)),
            output_scale(y, self.intercept),
        )
        spare_rows = len(y) - self.count * X.shape[1]
        found: dict[str, object] = {"noise_sd": default_noise_sd(output, spare_rows)}
        if self.prior_sd is None:
            # An expert for a small part of the inputs can be steep, and stray far from y elsewhere.
            output = Scale(output.centre, np.maximum(output.spread, self._reach(X, y)))
            found["prior_sd"], found["prior_correlation"] = g_prior(axes, WEAK * output.spread)
        if self.gated and self.gate_sd is None:
            gate = self._default_gate(X, y)
            bias = dist.Normal(np.zeros(()), GATE_WIDTH * gate.level_sd, validate_args=False)
            found |= {"gate_sd": GATE_WIDTH * gate.sd, "gate_correlation": gate.correlation}
            found["gate_intercept"] = Centred(gate.at, bias)
        return noise_and_intercept(axes.columns, output, spare_rows) | found

    def _rough(self, X: Array, y: Array, rng: np.random.Generator | None = None) -> RoughLines:
        offset = self.intercept if isinstance(self.intercept, float) else 0.0
        free = is_free(self.intercept)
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
        notes = (
            []
            if self.prior_correlation is None
            else regression_notes(X, self.intercept, self.noise_sd)
        )
        if self.gate_correlation is not None and self._default_gate(X, y).unbounded:
            notes.append(
                "The experts' regions hardly overlap, so the prior decides how sharp the gate is."
            )
        return notes

    def starts(self, rng: np.random.Generator, X: Array, y: Array) -> list[dict[str, Any]]:
        rough, at = self._rough(X, y, rng), getattr(self.intercept, "at", np.zeros(X.shape[1]))
        level = "centred_intercept" if isinstance(self.intercept, Centred) else "intercept"
        starts = []
        for w, at_zero, noise_sd in zip(rough.slopes, rough.levels, rough.noise_sds, strict=True):
            start = {"w": w, level: at_zero + w @ at, "gate_w": 0.0, "gate_bias": 0.0}
            if isinstance(self.noise_sd, dist.Distribution):
                start["noise_sd"] = priors.unconstrained(self.noise_sd, noise_sd)
            starts.append(start)
        return starts

    def proposals(self, **_: object) -> int:
        return count_swaps(self.count, self.symmetry).always

    def swaps(self, **_: object) -> int:
        return count_swaps(self.count, self.symmetry).while_jumping

    def propose(self, key: jax.Array, index: jax.Array, z: Unconstrained, **_: object) -> Proposal:
        return swap_two(key, {name: z[name] for name in BY_EXPERT if name in z}, self.count)

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, _ = self.prepare(X, y)
        if not isinstance(model.weights, np.ndarray) or isinstance(
            model.prior_sd, dist.Distribution
        ):
            raise NoReference("Enumeration needs a fixed gate and a fixed prior_sd.")
        posterior = experts_posterior(
            data["X"],
            data["y"],
            lambda rows: new_rows(rows, data["X"].shape[1]),
            gate=model.weights,
            prior_sd=model.prior_sd,
            correlation=model.prior_correlation,
            noise_sd=for_exact(model.noise_sd),
            intercept=intercept_for_exact(model.intercept),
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
