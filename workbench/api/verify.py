"""Check a fit against an exact answer."""

from collections.abc import Callable
from typing import Any

from workbench.api import arguments
from workbench.api.datatree import read_draws
from workbench.api.fit import Fit
from workbench.api.predict import Predictor
from workbench.checks.density import check_density
from workbench.checks.diagnostics import diagnose
from workbench.checks.predictions import probe_rows
from workbench.checks.relabel import relabel_chains
from workbench.checks.verdict import Examiner, check_sites, without_reference
from workbench.exact.posterior import Posterior
from workbench.results import Array, Check, Data, NoReference, Values, Verdict
from workbench.sampling.story import Site, describe
from workbench.sampling.target import offered


def verify(
    fit: Any, exact: Posterior | None = None, *, model: Any = None, data: Data | None = None
) -> Verdict:
    """Say whether draws agree with the exact posterior, and how small an error would have shown.

    `fit` is a Fit, or an ArviZ DataTree from any sampler. The exact answer is `exact`, or else the
    one that the model gives. A DataTree does not know its `model` and `data`; with them, the
    story's density and the predictions are checked too.
    """
    if exact is not None and not isinstance(exact, Posterior):
        raise TypeError(f"exact must be what model.exact(...) returns, got {type(exact).__name__}.")
    subject = _Subject(fit, model, data)
    draws, labels, diverging = read_draws(subject.idata, list(subject.sites))

    def health_of(draws: Values) -> Any:
        shown = [name for name in getattr(subject.model, "identified", draws) if name in draws]
        derived = [name for name, site in subject.sites.items() if site.kind == "deterministic"]
        return diagnose({name: draws[name] for name in shown or draws}, diverging, labels, derived)

    try:
        exact = exact or subject.reference()
    except NoReference as why:
        symmetry = getattr(subject.model, "symmetry", None)
        return without_reference(
            health_of(relabel_chains(symmetry, draws) if symmetry else draws), str(why)
        )

    check_sites(exact, draws)
    examiner = Examiner(exact, labels, subject.prediction(exact, draws))
    draws = examiner.ordered(draws)
    health = health_of(draws)
    tally = examiner.tally(draws) if health.testable else None
    return examiner.verdict(health, tally, subject.density_checks(examiner))


def reference_for(fit: Fit) -> Posterior:
    """Return the answer that `verify` compares this fit with, or raise NoReference."""
    return _Subject(fit, None, None).reference()


class _Subject:
    """What is being checked: draws, and the model and data behind them if those are known."""

    def __init__(self, fit: Any, model: Any, data: Data | None) -> None:
        self.idata = fit.idata if isinstance(fit, Fit) else fit
        self.model: Any = None
        self.data: dict[str, Any] = {}
        self.classes: Array | None = None
        self.sites: dict[str, Site] = {}
        if model is not None:
            if data is None and isinstance(fit, Fit):
                data = fit.data
            self.model, self.data, self.classes = arguments.prepare(model, data)
            self.sites = describe(self.model, self.data)
        elif data is not None:
            raise ValueError("data= needs model= beside it.")
        elif isinstance(fit, Fit):
            self.model, self.data, self.classes, self.sites = (
                fit.model,
                fit.data,
                fit.classes,
                fit.sites,
            )

    def reference(self) -> Posterior:
        if self.model is None:
            raise NoReference("Pass exact=, or model= and data=, to compare these draws with one.")
        if not hasattr(self.model, "exact"):
            raise NoReference("The model has no exact form.")
        exact = self.model.exact(**self.data)
        if not isinstance(exact, Posterior):
            raise TypeError(f"model.exact must return a Posterior, got {type(exact).__name__}.")
        return exact

    def prediction(
        self, exact: Posterior, draws: Values
    ) -> tuple[Any, Callable[[Values], Any]] | None:
        """The exact prediction at a few rows, and a function that gives each draw's."""
        if exact.predict is None or "X" not in self.data or hasattr(self.model, "prediction"):
            return None
        if hasattr(self.model, "predictive") and not offered(self.model, "predictive"):
            return None  # a subclass changed a story that cannot be run at new rows
        rows = probe_rows(self.data["X"])
        expected = exact.predict(rows)
        classes = getattr(expected, "classes", None)  # a plain function declares none
        predictor = Predictor.of(self.model, self.sites, self.data, classes)
        name, shape = next(iter(exact.shapes.items()))

        def given_draws(values: Values) -> Any:
            leading = values[name].shape[: values[name].ndim - len(shape)]
            return predictor.given_each_draw(values, rows, leading)

        needed = [n for n, site in self.sites.items() if site.kind == "latent" and n in draws]
        return (expected, given_draws) if set(needed) <= set(exact.shapes) else None

    def density_checks(self, examiner: Examiner) -> list[Check]:
        """Evaluate both densities at the reference's own draws, where it has every latent site."""
        latent = [name for name, site in self.sites.items() if site.kind == "latent"]
        if (
            not latent
            or examiner.exact.log_density is None
            or set(latent) - set(examiner.reference)
        ):
            return []
        return check_density(self.model, self.data, examiner.exact, examiner.reference)
