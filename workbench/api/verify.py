"""Check a fit against a reference, or against its own density where there is none."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
import xarray as xr

from workbench.api import arguments
from workbench.api.base_fit import BaseFit
from workbench.api.datatree import count_depth_limited, read_draws
from workbench.api.prediction.predictor import Draw, Predictor
from workbench.checks.draws.density import check_density
from workbench.checks.draws.diagnostics import Diagnosis, diagnose
from workbench.checks.draws.predictions import probe_rows
from workbench.checks.draws.relabel import relabel_chains
from workbench.checks.draws.scores import Scores, check_scores
from workbench.checks.draws.sequential import draw_until
from workbench.checks.draws.shortcut import check_shortcut
from workbench.checks.draws.verdict import (
    ReferenceTests,
    check_sites,
    with_shortcut,
    without_reference,
)
from workbench.checks.reference.automatic import automatic_reference
from workbench.checks.reference.log_density import BatchedDensity
from workbench.checks.reference.work import Work
from workbench.contract import Contract, Story
from workbench.exact.posterior import Posterior
from workbench.progress import shown_as
from workbench.results import Array, Check, Data, NoReference, Values, Verdict
from workbench.sampling.merging.merge import merge_rows
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import keys_from
from workbench.stories.sites import Site, describe

SHARES_DENSITY = (
    "The reference was computed from the model's own density, so this checks the sampler and not "
    "the story: a wrong prior or likelihood would be in both."
)
TRY_CALIBRATION = "wb.calibrate(model, data) checks the sampler by simulation instead."
OVERLOOKED = "The draws reach likely values that importance sampling missed, so it is set aside."

_FOUND: WeakKeyDictionary[BaseFit, Posterior | str] = WeakKeyDictionary()  # or why there is none


@shown_as("verifying")
def verify(
    fit: BaseFit | xr.DataTree,
    exact: Posterior | None = None,
    *,
    model: Story | None = None,
    data: Data | None = None,
    resolution: float | None = None,
    budget: float = 300.0,
) -> Verdict:
    """Say whether draws agree with the exact posterior, and how small an error would have shown.

    Each mean, variance and tail is judged by z = (sampled - exact) / Monte Carlo error, against a
    limit that a correct fit passes 999 times in 1,000.

    Args:
        fit: A Fit, or an ArviZ DataTree from any sampler.
        exact: The answer. By default it is the model's own, or else one found from its density.
        model, data: Those of a DataTree. With them, the density and predictions are checked too.
        resolution: Sample further, until an error of this share in any variance would be caught.
        budget: The seconds, roughly, that `resolution` may take.

    Example:
        >>> wb.verify(wb.fit(*wb.models.LinearRegression.example())).status
        'pass'
    """
    _check_request(fit, resolution, budget)
    return Subject(fit, exact, model, data).verdict(resolution, budget)


def reference_for(fit: BaseFit) -> Posterior:
    """Return the answer that `verify` compares this fit with, or raise NoReference."""
    if isinstance(found := Subject(fit).reference, NoReference):
        raise found
    return found


def _check_request(fit: Any, resolution: Any, budget: Any) -> None:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and float(budget) > 0):
        raise ValueError(f"budget must be a positive number of seconds, got {budget!r}.")
    if resolution is None:
        return
    if not (isinstance(resolution, Real) and 0 < float(resolution) < 1):
        raise ValueError(
            f"resolution must lie between 0 and 1, such as 0.01 for 1%; got {resolution!r}."
        )
    if not isinstance(fit, BaseFit):
        raise ValueError("resolution= draws on with the sampler of a Fit, which a DataTree lacks.")


def _checked(exact: object) -> Posterior:
    if isinstance(exact, Posterior):
        return exact
    raise TypeError(
        "exact must be a Posterior, as from model.exact(...) or workbench.exact.by_hand; "
        f"got {type(exact).__name__}."
    )


class Subject:
    """What is being checked: draws, and the model and data behind them if those are known."""

    def __init__(
        self,
        fit: BaseFit | xr.DataTree,
        exact: Posterior | None = None,
        model: Story | None = None,
        data: Data | None = None,
    ) -> None:
        self.fit = fit if isinstance(fit, BaseFit) else None
        self.model: Any = None
        self.data: dict[str, Any] = {}
        self.sites: dict[str, Site] = {}
        if model is not None:
            data = self.fit.data if data is None and self.fit else data
            self.model, self.data, _ = arguments.prepare(model, data)
            self.sites = describe(self.model, self.data)
        elif data is not None:
            raise ValueError("data= needs model= beside it.")
        elif self.fit:
            self.model, self.data, self.sites = self.fit.model, self.fit.data, self.fit.sites
        self.contract, self._given = Contract(self.model), exact
        self._is_fits_own = model is None and self.fit is not None
        idata = fit.idata if isinstance(fit, BaseFit) else fit
        self.draws, self.labels, self.diverging = read_draws(idata, list(self.sites))
        self._depth_limited = count_depth_limited(idata)

    @cached_property
    def reference(self) -> Posterior | NoReference:
        """The answer that was given, the model's own or an automatic one; or why there is none."""
        if self._given is not None:
            return _checked(self._given)
        if self.fit is None or not self._is_fits_own:
            found = self._search()
        elif not (found := _FOUND.get(self.fit, "")):
            found = _FOUND[self.fit] = self._search()
        return NoReference(found) if isinstance(found, str) else found

    def verdict(self, resolution: float | None = None, budget: float = 0.0) -> Verdict:
        if isinstance(exact := self.reference, NoReference):
            verdict = self._without_reference(str(exact))
        else:
            verdict = self._against(exact, resolution, budget)
            if verdict.status == "fail" and exact.weighted and exact.weighted.overlooks(self.draws):
                verdict = self._without_reference(f"{OVERLOOKED} {TRY_CALIBRATION}")
        if self.fit is None:
            return verdict
        if name := self.fit.idata.attrs.get("shortcut"):
            checks = check_shortcut(self.fit.model, self.fit.data, self.fit.latent_draws())
            verdict = with_shortcut(verdict, name, checks)
        return replace(verdict, notes=(*verdict.notes, *self.fit.notes))

    def _search(self) -> Posterior | str:
        if self.model is None:
            return "Pass exact=, or model= and data=, to compare these draws with one."
        refusals = []
        try:
            if self.contract.exact:
                return _checked(self.contract.exact(**self.data))
        except NoReference as refusal:
            refusals.append(str(refusal))
        try:
            return automatic_reference(
                self.contract.marginal or self.model, self.data, list(self.draws)
            )
        except NoReference as refusal:
            return " ".join([*refusals, str(refusal), TRY_CALIBRATION]).strip()

    def _without_reference(self, why: str) -> Verdict:
        symmetry, scores = self.contract.symmetry, Scores()
        draws = relabel_chains(symmetry, self.draws) if symmetry else self.draws
        diagnosis = self._diagnose(draws, self.diverging)
        if self.model is not None and diagnosis.testable:
            density = BatchedDensity(self.model, self.data, self._sites("latent"), Work(inf))
            scores = check_scores(density, self.draws, self.labels)
        return without_reference(diagnosis, why, scores)

    def _against(self, exact: Posterior, resolution: float | None, budget: float) -> Verdict:
        check_sites(exact, self.draws)
        tests = ReferenceTests(exact, self.labels, self._prediction(exact))
        draws = tests.ordered(self.draws)
        diagnosis = self._diagnose(draws, self.diverging)
        first = (
            diagnosis,
            tests.tally(draws) if diagnosis.testable else None,
            self._density(tests),
        )
        if resolution is None:
            verdict = tests.verdict(*first)
        else:
            more = (self._new_sampler, self._diagnose, first, exact.error)
            verdict = draw_until(resolution, budget, tests, *more)
        notes = [SHARES_DENSITY] if exact.shares_density else []
        if notes and (skipped := [n for n in self._sites("latent") if n not in exact.shapes]):
            lacking = "reference lacks" if set(skipped) <= set(draws) else "draws lack"
            notes.append(f"The {lacking} {', '.join(skipped)}, so only the rest is checked.")
        if elements := [name for name in exact.shapes if name not in self.draws]:
            site = elements[0].partition("[")[0]
            notes.append(f"Of {site}, the reference has {len(elements)} elements to compare.")
        return replace(verdict, notes=(*verdict.notes, *notes))

    def _covered(self, exact: Posterior) -> tuple[Story, list[str]]:
        """The story and its latent sites, or else the marginal story if only that is covered."""
        latent = self._sites("latent")
        if (marginal := self.contract.marginal) and set(latent) - set(exact.shapes):
            return marginal, [name for name in describe(marginal, self.data) if name in latent]
        return self.model, latent

    def _sites(self, kind: str) -> list[str]:
        return [name for name, site in self.sites.items() if site.kind == kind]

    def _diagnose(self, draws: Values, diverging: Array | None) -> Diagnosis:
        shown = {name: draws[name] for name in self.contract.identified or () if name in draws}
        derived = self._sites("deterministic")
        return diagnose(shown or draws, diverging, self.labels, derived, self._depth_limited)

    def _new_sampler(self) -> Sampler:
        """New chains with the fit's model and options, on random numbers of their own."""
        assert self.fit is not None
        options = self.fit.idata.attrs
        shortcuts = options.get("shortcuts", True)
        return Sampler(
            merge_rows(make_target(self.fit.model, self.fit.data, shortcuts=shortcuts)),
            np.random.SeedSequence(int(options.get("seed", 0)), spawn_key=(1,)),
            self.fit.idata["posterior"].sizes["chain"],
            options.get("target_accept") or None,
        )

    def _prediction(self, exact: Posterior) -> tuple[Any, Callable[[Values], Any]] | None:
        """The exact prediction at a few rows of X, and a function that gives each draw's."""
        contract, latent, observed = self.contract, self._covered(exact)[1], self._sites("observed")
        if not (latent and exact.predicts) or "X" not in self.data or contract.prediction:
            return None
        if not (contract.can_predict and len(observed) == 1 and set(latent) <= set(exact.shapes)):
            return None
        rows = {"X": probe_rows(self.data["X"])}
        expected = exact.predict(rows["X"])
        predictor = Predictor(self.model, self.data if contract.predictive else {}, observed[0])
        summary = Predictor.probabilities if hasattr(expected, "classes") else Predictor.moments

        def given_draws(values: Values) -> Any:
            first = values[latent[0]]
            leading = first.shape[: first.ndim - len(exact.shapes[latent[0]])]
            pooled = {name: values[name].reshape(-1, *exact.shapes[name]) for name in latent}
            each = Draw(pooled, keys_from(0, int(np.prod(leading))))
            results = over_draws(lambda g, draw: summary(g[0], draw, g[1]), (predictor, rows), each)
            return jax.tree.map(lambda r: r.reshape(*leading, *r.shape[1:]), results)

        return expected, given_draws

    def _density(self, tests: ReferenceTests) -> list[Check]:
        """Evaluate both densities at the reference's own draws, where it has every latent site."""
        exact, points = tests.exact, tests.reference
        story, latent = self._covered(exact)
        if not latent or exact.log_density is None or set(latent) - set(points):
            return []
        if np.isnan(exact.log_evidence):  # unknown, but it must be the same at every point
            found = [check.sampled for check in check_density(story, self.data, exact, points)]
            exact = replace(exact, log_evidence=float(np.median(found)))
        return check_density(story, self.data, exact, points)
