"""A model's settings as text that reads like the code that would make them."""

import dataclasses
import inspect
from typing import Any

import numpy as np
from numpyro import distributions as dist

MOST_SHOWN = 8  # numbers of one array


def describe_setting(value: Any) -> str:
    """Describe a model, a kernel, a prior, an array or a number, to about four digits."""
    if isinstance(value, dist.Distribution):
        name, arguments = distribution_arguments(value)
        return _call(name, arguments)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _call(type(value).__name__, {k: v for k, v in fields.items() if v is not None})
    if isinstance(value, tuple | list):
        return f"({', '.join(map(describe_setting, value))})"
    if isinstance(value, float):
        # A far origin, such as a year or a timestamp, keeps its whole digits.
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if not array.ndim:
            return describe_setting(array.item())
        if array.size > MOST_SHOWN:
            return f"<{' × '.join(map(str, array.shape))} values>"
        return f"[{', '.join(map(describe_setting, array))}]"
    return getattr(value, "__name__", None) or repr(value)


def distribution_arguments(prior: Any) -> tuple[str, dict[str, Any]]:
    """The name of a distribution's class, and the constructor's arguments that it still holds."""
    aliases = {"base_distribution": "base_dist", "batch_shape": "_batch_shape"}
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(prior).__init__).parameters.items():
        # An optional argument after one that is held is another way to say the same thing.
        alternative = parameter.default is None and any(
            key.endswith(("_matrix", "_tril")) for key in arguments
        )
        if name not in ("self", "validate_args") and not alternative:
            value = getattr(prior, aliases.get(name, name), None)
            if value is not None:
                arguments[name] = value
    return type(prior).__name__, arguments


def _call(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{k}={describe_setting(v)}' for k, v in arguments.items())})"
