"""Check a fit against an exact answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import jax
import numpy as np

from workbench.api import arguments
from workbench.api.datatree import read_draws
from workbench.api.fit import Fit
from workbench.api.prediction.predictor import Draw, Predictor
from workbench.checks.automatic import automatic_reference
from workbench.checks.density import check_density
from workbench.checks.diagnostics import Health, diagnose
from workbench.checks.predictions import probe_rows
from workbench.checks.relabel import relabel_chains
from workbench.checks.sequential import draw_until
from workbench.checks.verdict import Examiner, check_sites, without_reference
from workbench.exact.posterior import Posterior
from workbench.results import Array, Check, Data, NoReference, Values, Verdict
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target, offered
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import keys_from
from workbench.stories.sites import Site, describe

SHARES_DENSITY = (
    "The reference was computed from the model's own density, so this checks the sampler and not "
    "the story: a wrong prior or likelihood would be in both."
)
TRY_CALIBRATION = "wb.calibrate(model, data) checks the sampler by simulation instead."


def verify(
    fit: Any,
    exact: Posterior | None = None,
    *,
    model: Any = None,
    data: Data | None = None,
    resolution: float | None = None,
    budget: float = 300.0,
) -> Verdict:
    """Say whether draws agree with the exact posterior, and how small an error would have shown.

    `fit` is a Fit, or an ArviZ DataTree from any sampler. The exact answer is `exact`, or else the
    one that the model gives, or else one found from its density. A DataTree does not know its
    `model` and `data`; with them, the story's density and the predictions are checked too.

    With `resolution=0.01`, the fit's own model is sampled further until an error of 1% in any
    variance would be caught, for at most about `budget` seconds.
    """
    if exact is not None and not isinstance(exact, Posterior):
        raise TypeError(
            "exact must be a Posterior, from model.exact(...) or workbench.exact.by_hand; "
            f"got {type(exact).__name__}."
        )
    _check_request(fit, resolution, budget)
    subject = _Subject(fit, model, data)
    draws, labels, diverging = read_draws(subject.idata, list(subject.sites))
    notes = fit.notes if isinstance(fit, Fit) else ()

    def health_of(draws: Values, diverging: Array | None) -> Health:
        shown = [name for name in getattr(subject.model, "identified", draws) if name in draws]
        derived = [name for name, site in subject.sites.items() if site.kind == "deterministic"]
        return diagnose({name: draws[name] for name in shown or draws}, diverging, labels, derived)

    try:
        exact = exact or subject.reference(list(draws))
    except NoReference as why:
        symmetry = getattr(subject.model, "symmetry", None)
        health = health_of(relabel_chains(symmetry, draws) if symmetry else draws, diverging)
        return replace(without_reference(health, str(why)), notes=notes)

    check_sites(exact, draws)
    if subject.automatic:
        notes = (SHARES_DENSITY, *notes)
        if skipped := [name for name in subject.latent if name not in draws]:
            notes += (f"The draws lack {', '.join(skipped)}, so only the rest is checked.",)
    examiner = Examiner(exact, labels, subject.prediction(exact))
    draws = examiner.ordered(draws)
    health = health_of(draws, diverging)
    tally = examiner.tally(draws) if health.testable else None
    first = (health, tally, subject.density_checks(examiner))
    if resolution is None:
        verdict = examiner.verdict(*first)
    else:
        start = partial(_sampler_like, fit)
        verdict = draw_until(resolution, budget, examiner, start, health_of, first, exact.error)
    return replace(verdict, notes=(*verdict.notes, *notes))


def reference_for(fit: Fit) -> Posterior:
    """Return the answer that `verify` compares this fit with, or raise NoReference."""
    return _Subject(fit, None, None).reference(list(fit.draws))


def _check_request(fit: Any, resolution: Any, budget: Any) -> None:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and float(budget) > 0):
        raise ValueError(f"budget must be a positive number of seconds, got {budget!r}.")
    if resolution is None:
        return
    if not (isinstance(resolution, Real) and 0 < float(resolution) < 1):
        raise ValueError(
            f"resolution must lie between 0 and 1, such as 0.01 for 1%; got {resolution!r}."
        )
    if not isinstance(fit, Fit):
        raise ValueError("resolution= draws on with the sampler of a Fit, which a DataTree lacks.")


def _sampler_like(fit: Fit) -> Sampler:
    """New chains with the fit's model and options, on random numbers of their own."""
    options = fit.idata.attrs
    return Sampler(
        make_target(fit.model, fit.data),
        np.random.SeedSequence(int(options.get("seed", 0)), spawn_key=(1,)),
        fit.idata["posterior"].sizes["chain"],
        options.get("target_accept") or None,
    )


class _Subject:
    """What is being checked: draws, and the model and data behind them if those are known."""

    def __init__(self, fit: Any, model: Any, data: Data | None) -> None:
        self.idata = fit.idata if isinstance(fit, Fit) else fit
        self.model: Any = None
        self.data: dict[str, Any] = {}
        self.sites: dict[str, Site] = {}
        self.automatic = False
        if model is not None:
            if data is None and isinstance(fit, Fit):
                data = fit.data
            self.model, self.data, _ = arguments.prepare(model, data)
            self.sites = describe(self.model, self.data)
        elif data is not None:
            raise ValueError("data= needs model= beside it.")
        elif isinstance(fit, Fit):
            self.model, self.data, self.sites = fit.model, fit.data, fit.sites

    @property
    def latent(self) -> list[str]:
        return [name for name, site in self.sites.items() if site.kind == "latent"]

    def reference(self, drawn: list[str]) -> Posterior:
        """The model's own exact answer or, failing that, an automatic one for the `drawn` sites."""
        if self.model is None:
            raise NoReference("Pass exact=, or model= and data=, to compare these draws with one.")
        refusal = None
        if hasattr(self.model, "exact"):
            try:
                exact = self.model.exact(**self.data)
            except NoReference as why:
                refusal = why
            else:
                if isinstance(exact, Posterior):
                    return exact
                raise TypeError(
                    "model.exact must return a Posterior (workbench.exact.by_hand builds one), "
                    f"got {type(exact).__name__}."
                )
        self.automatic = True
        try:
            return automatic_reference(self.model, self.data, drawn)
        except NoReference as why:
            raise NoReference(f"{refusal or why} {TRY_CALIBRATION}") from None

    def prediction(self, exact: Posterior) -> tuple[Any, Callable[[Values], Any]] | None:
        """The exact prediction at a few rows, and a function that gives each draw's."""
        if exact.predict is None or "X" not in self.data or hasattr(self.model, "prediction"):
            return None
        if hasattr(self.model, "predictive") and not offered(self.model, "predictive"):
            return None  # a subclass changed a story that cannot be run at new rows
        observed = [name for name, site in self.sites.items() if site.kind == "observed"]
        needed = self.latent
        if len(observed) != 1 or not set(needed) <= set(exact.shapes):
            return None
        rows = {"X": probe_rows(self.data["X"])}
        expected = exact.predict(rows["X"])
        trained = self.data if offered(self.model, "predictive") else {}
        predictor = Predictor(self.model, trained, observed[0])
        summary = Predictor.probabilities if hasattr(expected, "classes") else Predictor.moments

        def given_draws(values: Values) -> Any:
            first = values[needed[0]]
            leading = first.shape[: first.ndim - len(exact.shapes[needed[0]])]
            pooled = {name: values[name].reshape(-1, *exact.shapes[name]) for name in needed}
            each = Draw(pooled, keys_from(0, int(np.prod(leading))))
            results = over_draws(lambda g, draw: summary(g[0], draw, g[1]), (predictor, rows), each)
            return jax.tree.map(lambda r: r.reshape(*leading, *r.shape[1:]), results)

        return expected, given_draws

    def density_checks(self, examiner: Examiner) -> list[Check]:
        """Evaluate both densities at the reference's own draws, where it has every latent site."""
        exact, points = examiner.exact, examiner.reference
        if not self.latent or exact.log_density is None or set(self.latent) - set(points):
            return []
        if np.isnan(exact.log_evidence):  # unknown, but it must be the same at every point
            found = [check.sampled for check in check_density(self.model, self.data, exact, points)]
            exact = replace(exact, log_evidence=float(np.median(found)))
        return check_density(self.model, self.data, exact, points)
