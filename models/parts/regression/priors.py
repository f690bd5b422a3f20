"""The priors of `Regression`, each under the name of its weight or its site."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.models.formula.design import Design
from workbench.models.parts.settings import InRange, Setting, is_learnt, shape_of, support_bounds
from workbench.models.parts.text import describe_setting
from workbench.results import Array

LEVELS = ("intercept", "cutpoints")  # each has a prior at zero, or one at the mean row


@vetted
@jax.tree_util.register_pytree_node_class
class Priors(Mapping[str, Setting]):
    """A read-only dict. Its Normals are held as two arrays, so that thousands compile as one."""

    def __init__(self, priors: Mapping[str, Setting]) -> None:
        normal: dict[str, dist.Normal] = {n: p for n, p in priors.items() if type(p) is dist.Normal}
        normal = {name: prior for name, prior in normal.items() if not prior.batch_shape}
        self.names = tuple(priors)
        self.normal = {name: at for at, name in enumerate(normal)}
        self.means = np.array([prior.loc for prior in normal.values()], float)
        self.sds = np.array([prior.scale for prior in normal.values()], float)
        self.others = {name: prior for name, prior in priors.items() if name not in normal}

    def __getitem__(self, name: str) -> Setting:
        if (at := self.normal.get(name)) is None:
            return self.others[name]
        return dist.Normal(self.means[at], self.sds[at], validate_args=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __or__(self, other: Mapping[str, Setting]) -> dict[str, Setting]:
        return {**self, **other}

    def __repr__(self) -> str:
        return f"{{{', '.join(f'{n!r}: {describe_setting(p)}' for n, p in self.items())}}}"

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.means, self.sds, self.others), (self.names, tuple(self.normal))

    @classmethod
    def tree_unflatten(cls, names: Any, parts: Any) -> Self:
        priors = object.__new__(cls)
        priors.names, priors.normal = names[0], {name: at for at, name in enumerate(names[1])}
        priors.means, priors.sds, priors.others = parts
        return priors


class Slot(NamedTuple):
    """What a prior of some name must be."""

    kind: str  # "real", "positive", "cutpoints" or "correlation"
    size: int = 0  # of a grouping's terms


def read_priors(name: str, value: Any) -> Priors:
    """Which names are right, and what each needs, is known only once the data is."""
    if isinstance(value, Priors):
        return value
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise ValueError(
            f"{name} must be a dict by name, such as {{'x': dist.Normal(0, 1)}}; "
            f"got {describe_setting(value)}."
        )
    read = InRange(axes=1, learnt_axes=2)
    return Priors(
        {
            key: prior if _is_lkj(prior) else read(f"The prior of {key}", prior)
            for key, prior in value.items()
        }
    )


def slots_of(design: Design, parameters: Sequence[str]) -> dict[str, Slot]:
    """Every name that takes a prior. An intercept and cutpoints each have two."""
    level = "cutpoints" if "cutpoints" in parameters else "intercept"
    slots = [(name, Slot("real")) for name in design.columns]
    if design.intercept:
        kind = Slot("real" if level == "intercept" else level)
        slots = [(level, kind), (f"centred_{level}", kind), *slots]
    slots += [(name, Slot("positive")) for name in parameters if name not in (level, "trials")]
    for name, _, terms, _, correlated in design.groupings:
        slots.append((f"{name}_sd", Slot("positive", len(terms))))
        slots += [(f"{name}_correlation", Slot("correlation", len(terms)))] * correlated
    slots += [(f"{smooth.name}_sd", Slot("positive")) for smooth in design.smooths]
    found: dict[str, Slot] = {}
    for name, slot in slots:
        if name in found:
            raise ValueError(f"{name!r} would name two parameters. Rename its column.")
        found[name] = slot
    return found


def by_slot(priors: Priors, design: Design, slots: dict[str, Slot]) -> dict[str, Setting]:
    """Check each prior. One that names a term goes to each of its columns that has no other."""
    targets: dict[str, list[str]] = {}
    for column in design.weights:
        stems = (f.parts[0] if f.operation == "C" else f for f, _ in column.parts)
        for term in {column.term, ":".join(stem.text for stem in stems)}:
            targets.setdefault(_key(term), []).append(column.name)
    own_names = {_key(name): name for name in slots}
    found: dict[str, Setting] = {}
    for name, prior in priors.items():
        if name in slots or _key(name) in own_names:
            found[name if name in slots else own_names[_key(name)]] = prior
        elif _key(name) in targets:
            found = dict.fromkeys(targets[_key(name)], prior) | found
        else:
            near = difflib.get_close_matches(name, slots)
            hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            known = ", ".join(list(slots)[:30]) + ", …" * (len(slots) > 30)
            raise ValueError(
                f"There is a prior for {name!r}, but the model has no such term.{hint} "
                f"Its names are: {known}."
            )
    for name, prior in found.items():
        _check(name, prior, slots[name])
        if f"centred_{name}" in found and name in LEVELS:
            raise ValueError(f"Give a prior for {name} or for centred_{name}, not both.")
    return found


def left_out(slots: dict[str, Slot], priors: Mapping[str, Setting]) -> list[str]:
    """The names that need a default. A correlation's is uniform, whatever the data."""
    given = {*priors, *(f"centred_{name}" for name in LEVELS if name in priors), *LEVELS}
    return [n for n, slot in slots.items() if n not in given and slot.kind != "correlation"]


def untied(correlation: Array, alone: Array) -> Array:
    """The factor of the same correlation, but with the weights marked `alone` independent."""
    if not (correlation - np.eye(len(alone)))[alone[:, None] | alone].any():
        return correlation
    factor = np.eye(len(alone))
    lower = np.linalg.qr(correlation[~alone].T, mode="r").T
    factor[np.ix_(~alone, ~alone)] = lower * np.sign(np.diag(lower))
    return factor


def _check(name: str, prior: Any, slot: Slot) -> None:
    if (slot.kind == "correlation") != _is_lkj(prior) or (
        _is_lkj(prior) and (prior.shape() != (slot.size, slot.size))
    ):
        wanted = f"dist.LKJ({slot.size}, concentration)" if slot.kind == "correlation" else "scalar"
        raise ValueError(f"The prior of {name} must be {wanted}; got {describe_setting(prior)}.")
    if slot.kind == "correlation":
        return
    InRange(0 if slot.kind == "positive" else -np.inf, axes=1, learnt_axes=1)(name, prior)
    if shape_of(prior) not in {(), (slot.size,)}:
        each = f", or one for each of its {slot.size} terms" if slot.size else ""
        raise ValueError(f"{name} takes one prior{each}; got shape {shape_of(prior)}.")
    if slot.kind == "cutpoints" and not (
        is_learnt(prior) and np.isinf(np.array(support_bounds(prior))).all()
    ):
        raise ValueError(f"{name} needs a prior over all numbers, such as dist.Normal(0, 5).")


def _is_lkj(prior: object) -> bool:
    return isinstance(prior, dist.LKJ | dist.LKJCholesky)


def _key(name: str) -> str:
    """A name however it is spaced and quoted."""
    return re.sub(r"[\s`]", "", name).replace("**", "^").replace("'", '"')
