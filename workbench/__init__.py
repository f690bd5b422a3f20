"""Bayesian models whose answers are checked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.api.fit import Fit as Fit
    from workbench.api.fitting import fit as fit
    from workbench.api.fitting import simulate as simulate
    from workbench.api.verify import verify as verify
    from workbench.exact.posterior import Posterior as Posterior
    from workbench.results import Classification as Classification
    from workbench.results import NoReference as NoReference
    from workbench.results import Prediction as Prediction
    from workbench.results import Verdict as Verdict
    from workbench.sampling.cache import enable_compilation_cache as enable_compilation_cache

# Each name is imported on first use, so that `workbench --help` does not wait for JAX.
_HOMES = {
    "Classification": "results",
    "Fit": "api.fit",
    "NoReference": "results",
    "Posterior": "exact.posterior",
    "Prediction": "results",
    "Verdict": "results",
    "calibrate": "api.calibrate",
    "compare": "api.compare",
    "enable_compilation_cache": "sampling.cache",
    "fit": "api.fitting",
    "load": "api.saving",
    "simulate": "api.fitting",
    "table": "data.table",
    "verify": "api.verify",
}
_MODULES = {"models": "models", "plots": "api.plots"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"workbench.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
