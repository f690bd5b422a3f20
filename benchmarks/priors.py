"""Do default priors leave the answer to the data? See docs/models/default-priors.md."""

import argparse
import itertools
import sys
import warnings
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from sklearn import gaussian_process, kernel_ridge, model_selection, neural_network, preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import workbench as wb
from benchmarks import _awkward
from benchmarks._awkward import Case
from workbench import models
from workbench.checks.draws.diagnostics import effective_size
from workbench.runtime import in_float64

WIDER = 10.0
MOST_SHIFT = 0.25  # posterior sds, beyond Monte Carlo error
ERRORS = 3.0  # Monte Carlo standard errors that are allowed for
MOST_RATIO = 1.25  # of held-out error to the peer's
MOST_APART = 0.05  # posterior sds, between raw and centred columns
TRAINING_ROWS = 150


@in_float64
def widened(value: Any) -> Any:
    """A model, or one of its priors, ten times as wide."""
    match value:
        case dist.Normal():
            return dist.Normal(value.loc, WIDER * value.scale)
        case dist.HalfNormal():
            return dist.HalfNormal(WIDER * value.scale)
        case dist.LogNormal():
            return dist.LogNormal(value.loc + np.log(WIDER), value.scale)
        case dist.LogUniform():
            return dist.LogUniform(value.low / WIDER, value.high * WIDER)
        case dist.Gamma():
            return dist.Gamma(value.concentration, value.rate / WIDER)
        case dist.Dirichlet():  # a uniform prior has no wider form, so Jeffreys's stands in
            return dist.Dirichlet(value.concentration / 2)
        case dist.Beta():
            return dist.Beta(value.concentration1 / 2, value.concentration0 / 2)
        case models.NormalInverseGamma():
            return replace(
                value, strength=value.strength / WIDER**2, shape=1.1, scale=value.scale / WIDER
            )
    if not hasattr(value, "__dataclass_fields__"):
        return value
    fields = {name: getattr(value, name) for name in vars(value)}
    scales = {"prior_sd", "prior_scale", "gate_sd"} | ({"scale"} if "at" in fields else set())
    return replace(
        value,
        **{
            name: WIDER * own if name in scales and own is not None else widened(own)
            for name, own in fields.items()
        },
    )


def quantities(fit: wb.Fit) -> Any:
    """What the likelihood depends on, as (chain, draw, quantity)."""
    draws = dict(fit.draws)
    if isinstance(fit.model, models.MixturePriorRegression):  # the rest is the prior itself
        draws = {name: draws[name] for name in ("w", "intercept", "noise_sd")}
    if len(fit.classes if fit.classes is not None else ()) > 2:  # only differences count
        draws = {name: own - own.mean(axis=-1, keepdims=True) for name, own in draws.items()}
    for name in {"gate_w", "gate_bias"} & set(draws):
        draws[name] = draws[name] - draws[name].mean(axis=2, keepdims=True)
    draws.pop("mu", None)  # exp(-rate)
    return np.concatenate([own.reshape(*own.shape[:2], -1) for own in draws.values()], axis=-1)


def shift(first: Any, second: Any) -> float:
    """The largest move of a mean beyond Monte Carlo error, in the first posterior's sds."""
    errors = [each.std(axis=(0, 1)) / np.sqrt(effective_size(each)) for each in (first, second)]
    moved = np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1)))
    return max(0.0, float(np.max((moved - ERRORS * np.hypot(*errors)) / first.std(axis=(0, 1)))))


def outputs(fit: wb.Fit) -> Any:
    """Each draw's output at the first training rows: a mean, a logit, or two logits' difference."""
    X, draws = fit.data["X"][:20], fit.draws
    found = np.einsum("nj,cdj...->cdn...", X, draws["w"]) + draws["intercept"][:, :, None]
    return found if found.ndim == 3 else found[..., 1] - found[..., 0]


def sweep(cases: list[Case], seed: int) -> list[str]:
    print("| Model | Data | Verdict | Shift | Centring | Says that the prior decides |")
    print("|---|---|---|---|---|---|")
    verdicts, wrong, noted = Counter[str](), [], 0
    for case in cases:
        fit = wb.fit(case.model, case.data, seed=seed)
        status, says = wb.verify(fit).status, any("prior decides" in note for note in fit.notes)
        wide = wb.fit(widened(fit.model), case.data, seed=seed + 1)
        moved, apart = shift(quantities(fit), quantities(wide)), None
        if case.centred is not None:
            centred = wb.fit(case.model, case.data | {"X": case.centred}, seed=seed + 2)
            apart = shift(outputs(fit), outputs(centred))
        kind = type(case.model).__name__
        cells = [
            kind,
            case.name,
            f"`{status}`",
            f"{moved:.2f}",
            "" if apart is None else f"{apart:.2f}",
        ]
        print(f"| {' | '.join(cells)} | {'yes' * says} |", flush=True)
        verdicts[status] += 1
        noted += says
        if (moved > MOST_SHIFT and not says) or (apart or 0) > MOST_APART or status == "fail":
            wrong.append(f"{kind}, {case.name}")
    print(f"\n{len(cases)} fits: {dict(verdicts)}. {noted} say that the prior decides.\n")
    return wrong


def peers() -> dict[type, Any]:
    """Each is tuned by cross-validation or, for the GP, by marginal likelihood."""
    kernels = gaussian_process.kernels
    kernel = kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
    ridge = {"alpha": np.logspace(-8, 1, 10), "gamma": np.logspace(-4, 2, 13)}
    network = neural_network.MLPRegressor(
        hidden_layer_sizes=(4,), activation="tanh", solver="lbfgs", max_iter=500, random_state=0
    )
    tuned = {
        models.RBFRegression: model_selection.GridSearchCV(
            kernel_ridge.KernelRidge(kernel="rbf"), ridge, scoring="neg_mean_squared_error"
        ),
        models.GaussianProcess: gaussian_process.GaussianProcessRegressor(
            kernel, n_restarts_optimizer=3, random_state=0
        ),
        models.NeuralNetwork: model_selection.GridSearchCV(
            network, {"alpha": np.logspace(-4, 1, 6)}, scoring="neg_mean_squared_error"
        ),
    }
    scaler = preprocessing.StandardScaler
    return {
        kind: TransformedTargetRegressor(make_pipeline(scaler(), peer), transformer=scaler())
        for kind, peer in tuned.items()
    }


def held_out(seed: int, only: str) -> list[str]:
    print("| Model | Data | Verdict | Held-out RMSE | The peer's | Ratio |")
    print("|---|---|---|---|---|---|")
    wrong = []
    for (kind, peer), (name, X, y) in itertools.product(peers().items(), _awkward.curves(seed)):
        if only not in f"{kind.__name__}, {name}":
            continue
        seen, new = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
        fit = wb.fit(kind(), {"X": X[seen], "y": y[seen]}, seed=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predictions = (
                fit.predict({"X": X[new]}).mean,
                peer.fit(X[seen], y[seen]).predict(X[new]),
            )
        ours, theirs = (np.sqrt(np.mean((each - y[new]) ** 2)) for each in predictions)
        status = wb.verify(fit).status
        figures = f"{ours:.3g} | {theirs:.3g} | {ours / theirs:.2f}"
        print(f"| {kind.__name__} | {name} | `{status}` | {figures} |", flush=True)
        if ours > MOST_RATIO * theirs or status == "fail":
            wrong.append(f"{kind.__name__}, {name}")
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='run the rows whose "model, data" has this text')
    options = parser.parse_args()
    families = _awkward.regressions, _awkward.classifiers, _awkward.mixtures
    cases = [case for family in families for case in family(options.seed)]
    chosen = [case for case in cases if options.only in f"{type(case.model).__name__}, {case.name}"]
    wrong = sweep(chosen, options.seed) + held_out(options.seed, options.only)
    for name in wrong:
        print(f"Short of the mark: {name}", file=sys.stderr)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
