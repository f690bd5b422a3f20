"""A model's settings as text that reads like the code that would make them."""

import dataclasses
import inspect
from typing import Any

import numpy as np
from numpyro import distributions as dist

MOST_SHOWN = 8  # numbers of one array
STORED_AS = {
    "base_distribution": "base_dist",
    "batch_shape": "_batch_shape",
    "mixing_distribution": "_mixing_distribution",
    "component_distribution": "_component_distribution",
    "component_distributions": "_component_distributions",
}


def describe_setting(value: Any) -> str:
    """Describe a model, a kernel, a prior, an array or a number, to about four digits."""
    if isinstance(value, dist.Distribution | dist.transforms.Transform):
        return _call(type(value).__name__, constructor_arguments(value))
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


def constructor_arguments(value: Any) -> dict[str, Any]:
    """The arguments that would make a NumPyro distribution or transform again."""
    held = {name: part for name, part in vars(value).items() if part is not None}
    if "scale_tril" in held:  # the other forms of a covariance are derived from it
        held = {name: part for name, part in held.items() if not name.endswith("_matrix")}
    names = list(inspect.signature(type(value).__init__).parameters)[1:]
    return {name: held[key] for name in names if (key := STORED_AS.get(name, name)) in held}


def _call(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{k}={describe_setting(v)}' for k, v in arguments.items())})"
