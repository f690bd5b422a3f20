"""Generalised linear, additive and mixed models, written as a formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd

from workbench.contract import Reads, vetted
from workbench.models.defaults.regression import Pilot
from workbench.models.formula import outcomes
from workbench.models.formula.design import Design
from workbench.models.formula.terms import INTERCEPT, parse
from workbench.models.parts.inputs import Matrix, Numbers, WholeNumbers
from workbench.models.parts.model import Model
from workbench.models.parts.regression import names, predictor
from workbench.models.parts.regression.arguments import (
    Columns,
    Formula,
    Levels,
    Order,
    check_arrays,
)
from workbench.models.parts.regression.families import FAMILIES
from workbench.models.parts.regression.likelihoods import RightCensored
from workbench.models.parts.regression.priors import (
    Priors,
    by_slot,
    left_out,
    read_priors,
    slots_of,
    untied,
)
from workbench.models.parts.settings import Correlation, OneOf
from workbench.results import Array, Prepared, Tensor, Values

# Defaults for the arrays that a formula may not need
UNUSED: Tensor = ()
NO_OFFSET: Tensor = 0.0
ONE_TRIAL: Tensor = 1


@vetted
@dataclass(frozen=True)
class Regression(Model):
    """A linear predictor and a family. `wb.fit` takes it with a file or a data frame.

    Model:  η = offset + intercept + X w + Σ Z effect[group] + Σ basis weight,   y ~ family(η)
            effect ~ N(0, diag(sd) correlation diag(sd)) for each level of a group
            weight ~ N(0, sd² I) for each smooth

    Args:
        formula: As in R and lme4, such as "y ~ x * sex + s(age) + (x | subject)".
        family: normal, student-t, lognormal, gamma, weibull, bernoulli, binomial, poisson,
            negative-binomial or ordinal.
        priors: By the name of a term, a column or a site, in the data's units. A number fixes that
            parameter. Those left out are scaled to the data.
        order: An ordinal or bernoulli outcome's labels, from lowest to highest.
        prior_correlation: The Cholesky factor of the correlation of the weights' Normal priors.
        mean_row, design: These are learnt from the table.

    Example:
        >>> model = Regression("body_mass_g ~ flipper_length_mm + (1 | species)")
        >>> wb.fit(model, "penguins.csv").draws["species_effect"].shape
        (4, 1000, 3, 1)
    """

    formula: Formula
    family: Annotated[str, OneOf(tuple(FAMILIES))] = "normal"
    priors: Annotated[Any, read_priors] = None
    order: Order | None = None
    prior_correlation: Correlation | None = None
    mean_row: Array | None = None
    design: Design | None = None

    def __call__(
        self,
        X: Columns,
        y: Numbers | None = None,
        group: Levels = (),
        Z: Matrix = UNUSED,
        basis: Matrix = UNUSED,
        offset: Numbers = NO_OFFSET,
        trials: WholeNumbers = ONE_TRIAL,
        event: WholeNumbers = UNUSED,
    ) -> None:
        design, priors = self.learnt, self.priors
        w = predictor.weights(design.columns, priors, self.prior_correlation)
        eta, known = offset + (X - self.mean_row) @ w, {"trials": trials}
        if self.family == "ordinal":
            known["cutpoints"] = predictor.cutpoints(
                priors, self.mean_row @ w, len(self.order or ()) - 1
            )
        elif design.intercept:
            eta += predictor.intercept(priors, self.mean_row @ w)
        for at, grouping in enumerate(design.groupings):
            effects = predictor.group_effects(grouping, priors)
            eta += predictor.at_rows(grouping, effects, group[:, at], Z)
        for smooth in design.smooths:
            eta += basis[:, smooth.start : smooth.stop] @ predictor.smooth_weights(smooth, priors)
        outcome = predictor.outcome(FAMILIES[self.family], eta, priors, known)
        if len(event):
            outcome = RightCensored(outcome, event == 0)
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", outcome, obs=y)

    # From a table to the story's arguments

    def __post_init__(self) -> None:
        self._set("priors", self.priors or {})
        super().__post_init__()
        formula = parse(self.formula)
        outcomes.check_outcome(formula.outcome, self.family)
        if self.family == "ordinal" and INTERCEPT not in formula.terms:
            raise ValueError("An ordinal model has cutpoints for an intercept, so leave out the 0.")
        if self.order and FAMILIES[self.family].outcome != "label":
            raise ValueError(f"order is for the ordinal and bernoulli families, not {self.family}.")
        if self.order and self.family == "bernoulli" and len(self.order) > 2:
            raise ValueError(
                f"A bernoulli outcome has two labels, and order has {len(self.order)}."
            )

    @property
    def named_columns(self) -> Reads:
        reads = parse(self.formula).reads
        is_words = any(isinstance(label, str) for label in self.order or ())
        return reads._replace(categories=reads.categories + reads.outcomes * is_words)

    def learn_design(self, frame: pd.DataFrame) -> tuple[Self, Values]:
        design, outcome = Design.learn(self.formula, frame), parse(self.formula).outcome
        model = replace(self, design=design)
        if self.design and self.design.columns != design.columns:
            model = replace(model, mean_row=None, prior_correlation=None)
        if not set(outcome.columns) <= set(frame):  # the story can still be simulated
            return model, model.design_rows(frame)
        if FAMILIES[self.family].outcome == "label" and not self.order:
            model = replace(model, order=outcomes.learn_classes(outcome, self.family, frame))
        observed = outcomes.observations(outcome, self.family, model.order, frame)
        return model, model.design_rows(frame) | observed

    def design_rows(self, frame: pd.DataFrame) -> Values:
        return self.learnt.arrays(frame) | outcomes.trials_of(self.learnt.formula.outcome, frame)

    @property
    def learnt(self) -> Design:
        if self.design is None or self.design.learnt["formula"] != self.formula:
            raise ValueError("This formula has not met a table yet. Pass a file or a data frame.")
        return self.design

    def prepare(self, *arguments: Any, **named: Any) -> Prepared:
        design, data = self.learnt, super().prepare(*arguments, **named).data
        check_arrays(design, data)
        slots = slots_of(design, FAMILIES[self.family].parameters)
        priors, correlation = by_slot(self.priors, design, slots), self.prior_correlation
        if (left := left_out(slots, priors)) and "y" in data:
            defaults, usual = self._pilot(data).priors()
            if usual is not None and any(name in design.columns for name in left):
                correlation = untied(usual, np.array([name in priors for name in design.columns]))
            priors |= {name: defaults[name] for name in left}
        ordered = Priors({name: priors[name] for name in slots if name in priors})
        if correlation is not None:
            self.check_columns(len(design.columns), "prior_correlation")
            alone = [name not in ordered.normal for name in design.columns]
            correlation = untied(correlation, np.array(alone))
        mean_row = data["X"].mean(axis=0) * design.intercept
        model = replace(
            self,
            priors=ordered,
            prior_correlation=correlation,
            mean_row=mean_row if self.mean_row is None else self.mean_row,
        )
        return Prepared(model, data, np.array(self.order) if self.order else None)

    def notes(self, **data: Array) -> list[str]:
        return self._pilot(data).notes()

    def _pilot(self, data: Values) -> Pilot:
        return Pilot(self.learnt, self.family, data, len(self.order or ()))

    # New groups

    def in_new_group(self, X: Array, group: Array | None = None, **_: Array) -> Array:
        sizes = [grouping.size for grouping in self.learnt.groupings]
        return np.zeros(len(X), bool) if group is None else np.any(group >= sizes, axis=1)

    def with_new_groups(
        self, key: Tensor, draw: dict[str, Tensor], group: Tensor, **rows: Tensor
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Give each row an effect of its own: its level's, or a fresh one if the level is new."""
        draw = dict(draw)
        for at, grouping in enumerate(self.learnt.groupings):
            name, level = f"{grouping.name}_effect", group[:, at]
            own_key = jax.random.fold_in(key, at)
            fresh = predictor.fresh_effects(grouping, self.priors, draw, own_key, level)
            draw[name] = jnp.where(level[:, None] < grouping.size, draw[name][level], fresh)
        return draw, rows | {"group": jnp.indices(group.shape)[0]}

    # For the reader

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return names.dims(self.learnt)

    @property
    def dim_labels(self) -> dict[str, Sequence[str]]:
        return names.coords(self.learnt, self.order if self.family == "ordinal" else None)

    @property
    def summarised(self) -> list[str]:
        return names.summarised(self.learnt, self.family, self.priors)

    @property
    def identified(self) -> list[str]:
        return self.summarised + names.effects(self.learnt)

    @property
    def baseline_levels(self) -> list[str]:
        return self.learnt.baselines

    @property
    def class_scores(self) -> Array | None:
        if self.family != "ordinal" or not self.order:
            return None
        is_words = isinstance(self.order[0], str)
        return np.arange(len(self.order)) + 1.0 if is_words else np.array(self.order, float)

    @property
    def printed_lines(self) -> list[str]:
        heading = f"{self.formula}, with the {self.family} family and these priors:"
        return [heading, *names.prior_lines(self.learnt, self.priors)]

    @property
    def mathematics(self) -> list[str]:
        return names.mathematics(self.learnt, self.family)

    @classmethod
    def example(cls) -> tuple[Self, Values]:
        rng = np.random.default_rng(0)
        x, site = rng.normal(size=120), np.arange(120) % 12
        y = 1.0 + 0.4 * x + 0.8 * rng.normal(size=12)[site] + rng.normal(size=120)
        frame = pd.DataFrame({"y": y, "x": x, "site": site})
        return cls("y ~ x + (1 | site)").learn_design(frame)
