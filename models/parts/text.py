"""A model's settings as text that reads like the code that would make them."""

import dataclasses
import inspect
from pathlib import PurePath
from typing import Any

import numpy as np
from numpyro import distributions as dist

from workbench import compat

MOST_SHOWN = 8  # numbers of one array
# Arguments that some classes do not keep, but give back as a property.
COMPUTED = ("mean", "concentration", "scale_tril", "correlation_cholesky", "event_dim")
# Each of these says again what a Cholesky factor does, and a constructor takes only one form.
REDUNDANT = ("covariance_matrix", "precision_matrix", "scale_matrix", "rate_matrix")


def describe_setting(value: Any) -> str:
    """Describe a model, a kernel, a prior, an array or a number, to about four digits."""
    if isinstance(value, dist.Distribution | dist.transforms.Transform):
        return _call(type(value).__name__, constructor_arguments(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _call(type(value).__name__, {k: v for k, v in fields.items() if v is not None})
    if isinstance(value, PurePath):  # its folders would name the user in a report
        return repr(value.name)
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
    """The arguments that would make a NumPyro distribution, transform or constraint again."""
    arguments = {}
    for name, parameter in list(inspect.signature(type(value).__init__).parameters.items())[1:]:
        part = compat.stored_argument(value, name)
        if part is None and name in COMPUTED:
            part = getattr(value, name, None)
        is_usual_domain = name == "domain" and part is parameter.default
        if part is not None and name not in (*REDUNDANT, "validate_args") and not is_usual_domain:
            arguments[name] = part
    return arguments


def _call(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{k}={describe_setting(v)}' for k, v in arguments.items())})"
