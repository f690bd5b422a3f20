"""How a `Regression` shows itself: its sites' order and labels, its priors and its mathematics."""

import itertools
from collections.abc import Sequence

from workbench.models.formula.design import Design
from workbench.models.parts.regression.families import FAMILIES
from workbench.models.parts.regression.priors import Priors
from workbench.models.parts.settings import is_learnt
from workbench.models.parts.text import describe_setting

MOST_PRIORS_SHOWN = 20  # of the weights


def dims(design: Design) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {"w": ("feature",)}
    found |= dict.fromkeys(["cutpoints", "centred_cutpoints"], ("cutpoint",))
    for name in design.groups:
        term = f"{name}_term"
        found |= {f"{name}_sd": (term,), f"{name}_effect": (f"{name}_level", term)}
        found |= dict.fromkeys([f"{name}_correlation", f"{name}_cholesky"], (term, f"{term}_2"))
    return found


def coords(design: Design, ratings: Sequence[object] | None) -> dict[str, Sequence[str]]:
    found: dict[str, Sequence[str]] = {"feature": design.columns}
    found["cutpoint"] = [f"{low}|{high}" for low, high in itertools.pairwise(ratings or ())]
    for name, _, terms, *_ in design.groupings:
        found[f"{name}_level"] = design.groups[name]
        found[f"{name}_term"] = found[f"{name}_term_2"] = terms
    return found


def summarised(design: Design, family: str, priors: Priors) -> list[str]:
    """The coefficients, and then the scales. One that is fixed has no site."""
    sites = ["intercept"] * (design.intercept and family != "ordinal")
    sites += ["w"] * bool(design.columns)
    sites += [name for name in FAMILIES[family].parameters if name != "trials"]
    for grouping in design.groupings:
        sites += [f"{grouping.name}_sd", *[f"{grouping.name}_correlation"] * grouping.correlated]
    sites += [f"{smooth.name}_sd" for smooth in design.smooths]
    return [n for n in sites if n == "w" or n not in priors or is_learnt(priors[n])]


def effects(design: Design) -> list[str]:
    smooths = [f"{smooth.name}_weight" for smooth in design.smooths]
    return [*(f"{name}_effect" for name in design.groups), *smooths]


def prior_lines(design: Design, priors: Priors) -> list[str]:
    hidden = set(design.columns[MOST_PRIORS_SHOWN:])
    lines = [
        f"  {name} {'~' if is_learnt(priors[name]) else '='} {describe_setting(priors[name])}"
        for name in priors
        if name not in hidden
    ]
    for name, _, terms, _, correlated in design.groupings:
        if correlated and f"{name}_correlation" not in priors:
            lines.append(f"  {name}_correlation ~ LKJ(dimension={len(terms)}, concentration=1)")
    return lines + [f"  and {len(hidden):,} more, in fit.model.priors"] * bool(hidden)


def mathematics(design: Design, family: str) -> list[str]:
    parts = [
        (bool(design.formula.offsets), "o_i", ""),
        (design.intercept and family != "ordinal", "b", ""),
        (bool(design.columns), r"w^\top x_i", ""),
        (
            bool(design.groupings),
            r"\sum_g u_{g, j(i)}^\top z_{g, i}",
            r"u_{g, j} \sim \mathcal{N}(0, \Sigma_g)",
        ),
        (
            bool(design.smooths),
            r"\sum_s v_s^\top B_s(x_i)",
            r"v_s \sim \mathcal{N}(0, \tau_s^2 I)",
        ),
    ]
    return [
        *(prior for used, _, prior in parts if used and prior),
        r"\eta_i = " + (" + ".join(term for used, term, _ in parts if used) or "0"),
        rf"y_i \mid \eta_i \sim {FAMILIES[family].latex}",
    ]
