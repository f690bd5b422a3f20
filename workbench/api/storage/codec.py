"""Models and their data as JSON and arrays. Only the classes listed here are ever built."""

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from numpyro import distributions as dist

from workbench import compat, models
from workbench.api.storage.same_prior import is_same_prior
from workbench.models.parts.text import constructor_arguments
from workbench.results import Array
from workbench.runtime import in_float64

NUMPYRO_KINDS = {
    "distribution": (dist, dist.Distribution),
    "transform": (dist.transforms, dist.transforms.Transform),
    "constraint": (dist.constraints, dist.constraints.Constraint),
}

# What defaults resolve to, and where. The two called Standardised are told apart by their fields.
PARTS = {
    "Centred": ["parts.linear"],
    "CovariancePrior": ["outputs"],
    "Level": ["outputs"],
    "Standardised": ["network", "sign"],
}


def numpyro_class(kind: str, name: str) -> Any:
    """NumPyro's public distribution, transform or constraint of that name, or None."""
    module, base = NUMPYRO_KINDS[kind]
    found = None if name.startswith("_") else vars(module).get(name)
    return found if isinstance(found, type) and issubclass(found, base) else None


@functools.cache
def _numpyro_names() -> dict[type, tuple[str, str]]:
    """Each class's kind and public name. A constraint's own name is private."""
    return {
        found: (kind, name)
        for kind, (module, _) in NUMPYRO_KINDS.items()
        for name in vars(module)
        if (found := numpyro_class(kind, name))
    }


@functools.cache
def _named_constraints() -> dict[str, dist.constraints.Constraint]:
    """Those that take no arguments, such as `positive`."""
    module, base = NUMPYRO_KINDS["constraint"]
    return {name: found for name, found in vars(module).items() if isinstance(found, base)}


def model_class(name: str, fields: Iterable[str] = ()) -> Any:
    """The exported class or the part of that name, or None. Files never name a module."""
    if name[:1].isupper() and name in dir(models):
        return getattr(models, name)
    for module in PARTS.get(name, ()):
        kind = getattr(import_module(f"{models.__name__}.{module}"), name)
        if set(fields) <= set(_fields(kind)):
            return kind
    return None


def _design_class() -> Any:
    """Its formula is parsed again on loading, over the same closed list of functions."""
    return import_module(f"{models.__name__}.formula.design").Design


def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]


def is_ours(value: Any) -> bool:
    kind = type(value)
    return dataclasses.is_dataclass(kind) and model_class(kind.__name__, _fields(kind)) is kind


@in_float64
def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON. Numeric arrays go into `arrays`, and are referred to by name."""

    def each(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode(part, arrays) for name, part in parts.items()}

    name = type(value).__name__
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if is_ours(value):
        settings = {field: getattr(value, field) for field in _fields(type(value))}
        return {"class": name, "settings": each(settings)}
    if name == "Design" and type(value) is _design_class():
        return {"design": each(value.learnt)}
    if compat.is_inverse(value):
        return {"inverse": encode(value.inv, arrays)}
    if named := [name for name, fixed in _named_constraints().items() if fixed is value]:
        return {"constraint": named[0]}
    if found := _numpyro_names().get(type(value)):
        kind, public_name = found
        arguments = constructor_arguments(value)
        if kind == "distribution":
            arguments["validate_args"] = compat.validates(value)
        encoded = {kind: public_name, "settings": each(arguments)}
        _check_round_trip(value, encoded, arrays)
        return encoded
    if type(value) is list:
        return [encode(part, arrays) for part in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": each(value)}
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "biufU":
        if array.dtype.kind == "U" or array.size <= 1:
            return {
                "values": array.ravel().tolist(),
                "shape": array.shape,
                "dtype": array.dtype.str,
            }
        key = f"array_{len(arrays)}"
        arrays[key] = array
        return {"array": key}
    raise ValueError(
        f"A {name} cannot be saved. A fit's settings and data may hold numbers, text, arrays, "
        "lists, dicts, NumPyro's distributions and the classes of workbench.models."
    )


@in_float64
def decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    def each(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode(part, arrays) for name, part in parts.items()}

    match value:
        case list():
            return [decode(part, arrays) for part in value]
        case {"tuple": parts}:
            return tuple(decode(parts, arrays))
        case {"dict": parts}:
            return each(parts)
        case {"array": name}:
            return arrays[name]
        case {"values": values, "shape": shape, "dtype": dtype}:
            return np.array(values, None if "U" in dtype else dtype).reshape(shape)
        case {"class": name, "settings": settings}:
            return _build(model_class(name, settings), name, each(settings))
        case {"design": learnt}:
            return _design_class()(**each(learnt))
        case {"distribution": name, "settings": settings}:
            return _build(numpyro_class("distribution", name), name, each(settings))
        case {"transform": name, "settings": settings}:
            return _build(numpyro_class("transform", name), name, each(settings))
        case {"constraint": name, "settings": settings}:
            return _build(numpyro_class("constraint", name), name, each(settings))
        case {"constraint": name} if name in _named_constraints():
            return _named_constraints()[name]
        case {"inverse": transform}:
            return decode(transform, arrays).inv
        case dict():
            raise ValueError(f"it holds a value of an unknown kind, with keys {list(value)}")
    return value


def _build(kind: Any, name: str, settings: dict[str, Any]) -> Any:
    if kind is None:
        raise ValueError(f"it needs {name!r}, which this release does not have")
    if "validate_args" not in inspect.signature(kind.__init__).parameters:
        settings.pop("validate_args", None)
    return kind(**settings)


def _check_round_trip(original: Any, encoded: Any, arrays: Mapping[str, Array]) -> None:
    """NumPyro does not record its constructors' arguments, so the ones inferred are tried out."""
    refusal = f"This {type(original).__name__} cannot be saved, since it would not load as it is"
    try:
        rebuilt = decode(encoded, arrays)
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        raise ValueError(f"{refusal}: {error}") from None
    if not is_same_prior(original, rebuilt):
        raise ValueError(f"{refusal}. Write it in terms of other distributions or transforms.")
