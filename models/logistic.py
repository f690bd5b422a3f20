"""Logistic and softmax regression, with or without flipped labels (CAM-1, WS-5 to WS-8)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from workbench.exact.logistic import logistic_posterior
from workbench.exact.posterior import Posterior
from workbench.models import _defaults as defaults
from workbench.models._defaults import Centred, Intercept
from workbench.models._inputs import inputs, labels
from workbench.models._logistic_prior import LogisticPrior, unit_information_prior
from workbench.models._logistic_sampling import SampledLogistic, Whitened, signed_columns
from workbench.models._separation import is_separable
from workbench.models._settings import Setting, check_correlation, check_setting, for_exact, setting
from workbench.models._text import describe_setting
from workbench.models._whitening import PrincipalAxes, design_notes
from workbench.models.linear import MOST_WEIGHTS
from workbench.results import Array, Prepared

__all__ = ["LogisticRegression"]

MOST_CLASSES = 100


@dataclass(frozen=True)
class LogisticRegression:
    """A linear classifier with a Gaussian prior on the weights. X is (n, d); y holds any labels.

    Two classes:  w ~ N(0, prior_sd² I),  P(larger label) = ε + (1 - 2ε) s(intercept + w'x)
    More:         w is (d, classes), and the sigmoid s becomes a softmax. A label that is flipped,
                  with probability ε, becomes any other with equal chance.

    The mode maximises the log likelihood minus λ‖w‖², with λ = 1 / (2 prior_sd²). A fixed
    `prior_sd` may have one value for each column. Left out, the prior follows the Fisher
    information, and `prior_correlation` holds the Cholesky factor of its correlation. `classes` is
    their number, counted if left out.
    """

    prior_sd: Setting = None
    epsilon: Setting = 0.0
    intercept: Intercept = True
    classes: int | None = None
    prior_correlation: Array | None = None
    __repr__ = describe_setting

    def __post_init__(self) -> None:
        learnt = isinstance(self.prior_sd, dist.Distribution)
        check_setting(self, "prior_sd", lower=0, ndim=0 if learnt else 1)
        check_correlation(self)
        if self.epsilon is None:
            object.__setattr__(self, "epsilon", 0.0)
        check_setting(self, "epsilon", 0, 0.5, closed=True)
        defaults.check_intercept(self)
        if self.classes is not None:
            if not isinstance(self.classes, int | np.integer) or self.classes < 2:
                raise ValueError(f"classes must be a count of 2 or more, got {self.classes!r}.")
            object.__setattr__(self, "classes", int(self.classes))

    def __call__(self, X: Any, y: Any = None) -> None:
        _, logits, epsilon = self.tell_prior(X)
        if not self._outputs:
            logits = jnp.stack([jnp.zeros_like(logits), logits], axis=-1)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", flipped_categorical(logits, epsilon), obs=y)

    def tell_prior(self, X: Any) -> tuple[Any, Any, Any]:
        """Inside a story: the weights, the logits at X, and ε."""
        sd, size = setting("prior_sd", self.prior_sd), X.shape[-1]
        if not self._outputs:
            prior = defaults.weight_prior(sd, self.prior_correlation, size)
        elif self.prior_correlation is None:
            zeros = jnp.zeros((size, *self._outputs))
            prior = dist.Normal(zeros, jnp.reshape(sd, (-1, 1))).to_event(2)
        else:
            factor = defaults.prior_factor(sd, self.prior_correlation)
            prior = dist.MatrixNormal(
                jnp.zeros((size, *self._outputs)), factor, jnp.eye(self._outputs[0])
            )
        w = numpyro.sample("w", prior)
        logits = defaults.linear_output(self._intercepts(), X, w)
        return w, logits, setting("epsilon", self.epsilon)

    @property
    def _outputs(self) -> tuple[int, ...]:
        """The shape of one row's logits."""
        return (self.classes,) if self.classes and self.classes > 2 else ()

    def _intercepts(self) -> Intercept:
        """The intercept, with its prior repeated for each logit."""

        def repeated(prior: Any) -> Any:
            shared = not self._outputs or not isinstance(prior, dist.Distribution)
            return prior if shared else prior.expand(self._outputs).to_event(1)

        if isinstance(self.intercept, Centred):
            return Centred(self.intercept.at, repeated(self.intercept.prior))
        return repeated(self.intercept)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        each = ("class",) if self._outputs else ()
        return {"w": ("feature", *each), "intercept": each, "centred_intercept": each}

    mathematics: ClassVar = (
        r"w \sim \mathcal{N}(0, C)",
        r"p_i = \mathrm{softmax}(b + w^\top x_i), \ \mathrm{a\ sigmoid\ if}\ K = 2",
        r"P(y_i = k \mid w) = (1 - \epsilon) \, p_{ik} + \epsilon \, (1 - p_{ik}) / (K - 1)",
    )

    def prepare(self, X: Any, y: Any = None) -> Prepared:
        X = inputs(X)
        if y is None:
            self._check_weights(X.shape[1])
            return Prepared(self, {"X": X})
        classes, y = self._labels(y, len(X))
        model = replace(self, classes=len(classes))
        model._check_weights(X.shape[1])
        if self.prior_sd is None or self.intercept is True:
            prior = model._default_prior(X, y)
            if self.prior_sd is None:
                model = replace(model, prior_sd=prior.sd, prior_correlation=prior.correlation)
            if self.intercept is True:
                level = dist.Normal(np.zeros(()), prior.level_sd, validate_args=False)
                model = replace(model, intercept=Centred(prior.at, level))
        return Prepared(model, {"X": X, "y": y}, classes)

    def _default_prior(self, X: Array, y: Array) -> LogisticPrior:
        offset = self.intercept if isinstance(self.intercept, float) else 0.0
        return unit_information_prior(
            X,
            y,
            self.classes or 2,
            centred=defaults.is_free(self.intercept),
            offset=0.0 if self._outputs else offset,  # a softmax ignores what all classes share
            epsilon=self.epsilon if isinstance(self.epsilon, float) else None,
        )

    @property
    def _flips(self) -> bool:
        return isinstance(self.epsilon, dist.Distribution) or bool(self.epsilon)

    def _labels(self, y: Any, rows: int) -> tuple[Array, Array]:
        """Where some of a stated number of classes do not occur, the labels must be positions."""
        if self._outputs:
            given, every = np.asarray(y), np.arange(self._outputs[0])
            if given.shape == (rows,) and given.dtype.kind in "iu" and np.isin(given, every).all():
                return every, given.astype(int)
        classes, y = labels(y, rows)
        measured = classes.dtype.kind == "f" and len(classes) > 2 and np.any(classes % 1)
        if measured or len(classes) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} distinct values, and a classifier takes up to "
                f"{MOST_CLASSES} words or whole numbers. If y is a measurement, use a regression."
            )
        if self.classes not in (None, len(classes)):
            raise ValueError(f"The model has {self.classes} classes, but y has {len(classes)}.")
        return classes, y

    def _check_weights(self, columns: int) -> None:
        if (size := columns * max(self._outputs, default=1)) > MOST_WEIGHTS:
            raise ValueError(
                f"The model would have {size:,} weights; the limit is {MOST_WEIGHTS:,}."
            )
        sized = {"prior_sd": self.prior_sd, "prior_correlation": self.prior_correlation}
        for name, value in (sized | {"intercept": self._centre}).items():
            if isinstance(value, np.ndarray) and len(value) != columns:
                raise ValueError(f"{name} is for {len(value)} columns, but X has {columns}.")

    @property
    def _centre(self) -> Array | None:
        return self.intercept.at if isinstance(self.intercept, Centred) else None

    def notes(self, X: Array, y: Array) -> list[str]:
        centred, default = defaults.is_free(self.intercept), self.prior_correlation is not None
        notes, design = design_notes(X, centred=centred) if default else [], X
        if default:  # so that a boundary along a thin axis is not lost in rounding
            axes = PrincipalAxes.of(X, centred=centred)
            kept = axes.spanned | axes.saturated
            design = (X - axes.columns.centre) @ (axes.unit_weights() * kept)
        if is_separable(design, y, self.classes or 2, intercept=centred):
            notes.append(
                "The classes are separable, wholly or in part, so the likelihood has no maximum. "
                "Only the prior bounds the weights, so the prior decides their size."
            )
        elif default and self._flips and self._default_prior(X, y).unbounded:
            notes.append(
                "A sharp boundary with flipped labels explains the data about as well as any "
                "other, so the prior decides the size of the weights."
            )
        return notes

    def shortcut(self, X: Array, y: Array) -> tuple[Any, dict[str, Array]] | None:
        if self._outputs:
            return None if self.prior_correlation is None else (Whitened(self), {"X": X, "y": y})
        origin = np.zeros(X.shape[1]) if self._centre is None else self._centre
        columns = signed_columns(X, y, origin)
        sampled = SampledLogistic(self, origin, self._flips, float(columns.shape[1] - len(X)))
        whitened = sampled if self.prior_correlation is None else Whitened(sampled)
        return whitened, {"columns": columns}

    def exact(self, X: Any, y: Any) -> Posterior:
        model, data, classes = self.prepare(X, y)
        assert classes is not None
        intercept = model._intercepts()
        settings = {
            "prior_sd": model.prior_sd,
            "intercept": getattr(intercept, "prior", intercept) or 0.0,
            "epsilon": model.epsilon,
        }
        return logistic_posterior(
            data["X"],
            data["y"],
            classes,
            lambda rows: inputs(rows, data["X"].shape[1]),
            {name: for_exact(value) for name, value in settings.items()},
            model._centre,
            model.prior_correlation,
        )

    @classmethod
    def example(cls) -> tuple[Self, dict[str, Array]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(40, 2))
        return cls(), {"X": X, "y": (rng.logistic(size=40) < 0.5 + X @ [1.5, -1.0]).astype(int)}


def flipped_categorical(logits: Any, epsilon: Any) -> dist.Distribution:
    """A softmax over the last axis, whose label moves to any other with total probability ε."""
    stray = epsilon / (logits.shape[-1] - 1)
    kept = jax.nn.log_softmax(logits) + jnp.log1p(-epsilon - stray)
    return dist.Categorical(logits=jnp.logaddexp(jnp.log(stray), kept))
