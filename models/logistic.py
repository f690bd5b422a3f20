"""Logistic and softmax regression, with or without flipped labels (CAM-1, WS-5 to WS-8)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import ArrayLike

from workbench.contract import Story, vetted
from workbench.exact.logistic import logistic_posterior
from workbench.exact.posterior import Posterior
from workbench.models.defaults.logistic import (
    LogisticPrior,
    separation_notes,
    unit_information_prior,
)
from workbench.models.defaults.whitening import design_notes
from workbench.models.parts.inputs import Labels, Matrix, new_rows
from workbench.models.parts.labels import noisy_labels
from workbench.models.parts.linear import (
    MOST_WEIGHTS,
    Centred,
    Intercept,
    is_free,
    linear_output,
    prior_factor,
    weight_prior,
)
from workbench.models.parts.model import Model, check_limit
from workbench.models.parts.references import for_exact
from workbench.models.parts.settings import (
    ClassCount,
    Correlation,
    FlipRate,
    PositiveEach,
    is_learnt,
    setting,
)
from workbench.models.shortcuts.logistic import NonCentredWeights, SignedMargins, signed_columns
from workbench.models.shortcuts.long_logistic import ExpandedMargins, expansion_of
from workbench.results import Array, Tensor


@vetted
@dataclass(frozen=True)
class LogisticRegression(Model):
    """A linear classifier with a Gaussian prior on the weights. X is (n, d); y holds any labels.

    Two classes:  w ~ N(0, prior_sd² I),  P(larger label) = ε + (1 - 2ε) s(intercept + w'x)
    More:         w is (d, classes), and the sigmoid s becomes a softmax. A label that is flipped,
                  with probability ε, becomes any other with equal chance.

    The mode maximises the log likelihood minus λ‖w‖², with λ = 1 / (2 prior_sd²).

    Args:
        prior_sd: As for `LinearRegression`. Left out, the prior follows the Fisher information.
        epsilon: ε, from 0 to 1/2, or a prior within that range.
        intercept, prior_correlation: As for `LinearRegression`.
        classes: Their number. It is counted if left out.

    Example:
        >>> _, data = LogisticRegression.example()
        >>> fit = wb.fit(LogisticRegression(), data)
        >>> fit.draws["w"].shape
        (4, 1000, 2)
    """

    prior_sd: PositiveEach = None
    epsilon: FlipRate = None
    intercept: Intercept = True
    classes: ClassCount | None = None
    prior_correlation: Correlation | None = None

    mathematics: ClassVar = (
        r"w \sim \mathcal{N}(0, C)",
        r"p_i = \mathrm{softmax}(b + w^\top x_i), \ \mathrm{a\ sigmoid\ if}\ K = 2",
        r"P(y_i = k \mid w) = (1 - \epsilon) \, p_{ik} + \epsilon \, (1 - p_{ik}) / (K - 1)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("epsilon", 0.0 if self.epsilon is None else self.epsilon)

    def __call__(self, X: Matrix, y: Labels | None = None) -> None:
        w = numpyro.sample("w", self._weight_prior(X.shape[1], setting("prior_sd", self.prior_sd)))
        logits = linear_output(self.intercept, X, w)
        epsilon = setting("epsilon", self.epsilon)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", noisy_labels(logits, epsilon), obs=y)

    def _weight_prior(self, size: int, sd: Tensor) -> dist.Distribution:
        """Each class's column of weights has the same prior."""
        if not self._outputs:
            return weight_prior(size, sd, self.prior_correlation)
        zeros = jnp.zeros((size, *self._outputs))
        if self.prior_correlation is None:
            return dist.Normal(zeros, jnp.reshape(sd, (-1, 1))).to_event(2)
        return dist.MatrixNormal(
            zeros, prior_factor(sd, self.prior_correlation), jnp.eye(zeros.shape[1])
        )

    @property
    def _outputs(self) -> tuple[int, ...]:
        """The shape of one row's logits."""
        return (self.classes,) if self.classes and self.classes > 2 else ()

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        each = ("class",) if self._outputs else ()
        return {"w": ("feature", *each), "intercept": each, "centred_intercept": each}

    def check(self, X: Array, classes: Array | None = None) -> None:
        count = self.classes or (2 if classes is None else len(classes))
        check_limit(X.shape[1] * (count if count > 2 else 1), MOST_WEIGHTS)
        self.check_columns(X.shape[1], "prior_sd", "prior_correlation", "intercept")

    def defaults(self, X: Array, y: Array, classes: Array) -> dict[str, object]:
        found: dict[str, object] = {"classes": len(classes)}
        if self.prior_sd is None or self.intercept is True:
            prior = self._default_prior(X, y, len(classes))
            level = dist.Normal(np.zeros(()), prior.level_sd, validate_args=False)
            found["intercept"] = Centred(prior.at, level)
            if self.prior_sd is None:
                found |= {"prior_sd": prior.sd, "prior_correlation": prior.correlation}
        return found

    def _default_prior(self, X: Array, y: Array, count: int) -> LogisticPrior:
        # A softmax ignores what all the classes share.
        offset = self.intercept if isinstance(self.intercept, float) and count == 2 else 0.0
        epsilon = self.epsilon if isinstance(self.epsilon, float) else None
        centred = is_free(self.intercept)
        return unit_information_prior(X, y, count, centred=centred, offset=offset, epsilon=epsilon)

    @property
    def _flips(self) -> bool:
        return is_learnt(self.epsilon) or bool(self.epsilon)

    def notes(self, X: Array, y: Array) -> list[str]:
        centred, default = is_free(self.intercept), self.prior_correlation is not None
        count = self.classes or 2
        notes = separation_notes(X, y, count, centred=centred, whiten=default)
        if not notes and default and self._flips and self._default_prior(X, y, count).unbounded:
            notes.append(
                "A sharp boundary with flipped labels explains the data about as well as any "
                "other, so the prior decides the size of the weights."
            )
        return [*(design_notes(X, centred=centred) if default else ()), *notes]

    def shortcut(self, X: Array, y: Array) -> tuple[Story, dict[str, Any]] | None:
        correlated = self.prior_correlation is not None
        if self._outputs:
            return (NonCentredWeights(self), {"X": X, "y": y}) if correlated else None
        columns = signed_columns(X, y, getattr(self.intercept, "at", np.zeros(X.shape[1])))
        expands = isinstance(self.intercept, Centred) and not self._flips
        if expands and (expansion := expansion_of(columns)):
            return ExpandedMargins(self), {"columns": columns, "expansion": expansion}
        story = SignedMargins(self, self._flips, float(columns.shape[1] - len(X)))
        return NonCentredWeights(story) if correlated else story, {"columns": columns}

    def exact(self, X: ArrayLike, y: ArrayLike) -> Posterior:
        model, data, classes = self.prepare(X, y)
        assert classes is not None
        level = getattr(model.intercept, "prior", model.intercept) or 0.0
        if is_learnt(level) and len(classes) > 2:
            level = level.expand([len(classes)]).to_event(1)
        settings = {"prior_sd": model.prior_sd, "intercept": level, "epsilon": model.epsilon}
        return logistic_posterior(
            data["X"],
            data["y"],
            classes,
            lambda rows: new_rows(rows, data["X"].shape[1]),
            {name: for_exact(value) for name, value in settings.items()},
            getattr(model.intercept, "at", None),
            model.prior_correlation,
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(40, 2))
        return cls(), {"X": X, "y": (rng.logistic(size=40) < 0.5 + X @ [1.5, -1.0]).astype(int)}
