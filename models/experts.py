"""A mixture of linear experts, behind a fixed or a softmax gate (TOR-2, OX-2)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import softmax

from workbench.exact.experts import experts_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models import _mixing as mixing
from workbench.models._clusters import rough_clusters
from workbench.models._defaults import WEAK, Centred, Intercept, Scale
from workbench.models._inputs import inputs, targets
from workbench.models._reduced import reduce_data, refuse_exact_fit
from workbench.models._settings import Setting, check_correlation, check_setting, for_exact, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, g_prior
from workbench.models.linear import linear_notes, with_defaults
from workbench.results import Array, NoReference, Prepared, Symmetry, Values

__all__ = ["MixtureOfExperts"]

MOST_WEIGHTS = 1000
START_ROWS = 500
START_STEPS = 8
BY_EXPERT = ("w", "centred_intercept", "intercept", "gate_w", "gate_bias", "weights")


@dataclass(frozen=True)
class MixtureOfExperts:
    """Several lines, of which a gate picks one for each row. X is (n, d) and y is (n,).

    Model:      w_j ~ N(0, prior_sd² I),  y | x ~ Σ_j π_j(x) N(intercept_j + w_j'x, noise_sd²)
    Posterior:  with a fixed gate, a Gaussian for each way of assigning the rows to experts

    `weights` sets the gate. A list of shares fixes π; a Dirichlet prior learns it. A count gives
    that many experts, with π(x) = softmax(gate_bias + gate_w x) and gate_w ~ N(0, gate_sd²).
    Left out, `prior_sd` and `gate_sd` are g-priors, whose correlations have the Cholesky factors
    `prior_correlation` and `gate_correlation`.
    """

    weights: Any = 2
    prior_sd: Setting = None
    noise_sd: Setting = None
    intercept: Intercept = True
    gate_sd: Setting = None
    prior_correlation: Array | None = None
    gate_correlation: Array | None = None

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
        check_correlation(self)
        check_correlation(self, "gate_correlation")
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
            bias = dist.Normal(jnp.zeros(self.count), WEAK)
            gate_bias = numpyro.sample("gate_bias", bias.to_event(1))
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
        return X - getattr(self.intercept, "at", 0.0)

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
        if y is None:
            return Prepared(self, {"X": X})
        y = targets(y, len(X))
        centred = defaults.is_free(self.intercept)
        axes = PrincipalAxes.of(X, centred=centred)
        output = defaults.output_scale(y, self.intercept)
        model = with_defaults(self, axes.columns, output)
        if self.prior_sd is None:
            sd, correlation = g_prior(axes, WEAK * output.spread)
            model = replace(model, prior_sd=sd, prior_correlation=correlation)
        if self.gated and self.gate_sd is None:
            sd, correlation = g_prior(axes, 2 * WEAK)
            model = replace(model, gate_sd=sd, gate_correlation=correlation)
        return Prepared(model, {"X": X, "y": y})

    def notes(self, X: Array, y: Array) -> list[str]:
        return [] if self.prior_correlation is None else linear_notes(self, X)

    def shortcut(self, X: Array, y: Array) -> None:
        """There is none, but this is where a fit with no noise to learn is refused."""
        if isinstance(self.noise_sd, dist.Distribution):
            refuse_exact_fit(
                **reduce_data(X, y, np.asarray, self.intercept), intercept=self.intercept
            )

    def starts(self, rng: np.random.Generator, X: Array, y: Array) -> list[dict[str, Any]]:
        """Fit a line to each of some rough clusters, and let the lines compete for the rows."""
        chosen = rng.choice(len(y), min(len(y), START_ROWS), replace=False)
        free = defaults.is_free(self.intercept)
        origin = y.mean() if free else float(self.intercept)  # type: ignore[arg-type]
        design = np.column_stack([self._centred(X[chosen]), np.full(len(chosen), free)])
        unit = Scale.of(design, centred=False).spread
        design, target = design / unit, y[chosen] - origin
        clustered = rough_clusters(rng, np.column_stack([design, target]), self.count, tries=3)
        scattered = rng.dirichlet(np.full(self.count, 0.1), (3, len(target))).mT
        members = np.concatenate([clustered, scattered])
        for _ in range(START_STEPS):
            weighted = members[..., None, :] * design.T
            gram = weighted @ design + 0.1 * np.eye(len(unit))
            lines = np.linalg.solve(gram, (weighted @ target)[..., None])[..., 0]
            squares = (target - lines @ design.T) ** 2
            variance = np.mean(np.sum(members * squares, axis=1), axis=1) + 1e-300
            members = softmax(-squares / (2 * variance[:, None, None]), axis=1)
        level = "centred_intercept" if isinstance(self.intercept, Centred) else "intercept"
        starts = []
        for line, noise_sd in zip(lines / unit, np.sqrt(variance), strict=True):
            start = {
                "w": line[:, :-1],
                level: origin + line[:, -1],
                "gate_w": 0.0,
                "gate_bias": 0.0,
            }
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
