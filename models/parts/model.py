"""The base class of the built-in models. It checks settings and data, and fills in defaults.

Both are declared by annotation. In `Annotated[type, reader]`, the reader takes a name and a value,
and returns the value in its clean form or says what is wrong with it.
"""

import difflib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, get_args

from workbench.contract import Contract
from workbench.models.parts.inputs import encode_labels, read_labels
from workbench.models.parts.settings import shape_of
from workbench.models.parts.text import describe_setting
from workbench.results import Array, Prepared

type Reader = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Settings:
    """A frozen dataclass whose fields go through their readers. None is left for a default."""

    exclusive: ClassVar[tuple[str, ...]] = ()  # two settings, of which only one may be given

    def __init_subclass__(cls) -> None:
        cls.__repr__ = describe_setting  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if (reader := _reader(entry.type)) and (value is not None or entry.default is not None):
                self._set(entry.name, reader(entry.name, value))
            # A scale that is left to the data brings its own correlation.
            stem, _, kind = entry.name.rpartition("_")
            scales = (getattr(self, f"{stem}_{word}", None) for word in ("sd", "scale"))
            if kind == "correlation" and all(scale is None for scale in scales):
                self._set(entry.name, None)
        if sum(getattr(self, name) is not None for name in self.exclusive) > 1:
            raise ValueError(f"Give {' or '.join(self.exclusive)}, not both.")

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Model(Settings):
    """A subclass tells its story in `__call__`, with its observations as None by default.

    It may define `check`, which refuses data that does not suit its settings, and `defaults`, which
    returns values for those that were left out. Each names the arguments that it needs, and is
    called if the data has them. `classes` holds a classifier's labels.
    """

    by_row: ClassVar[tuple[str, ...]] = ()
    _readers: ClassVar[dict[str, Reader | None]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() - Contract.members():
            if near := difflib.get_close_matches(name, Contract.members(), n=1, cutoff=0.87):
                raise TypeError(f"{cls.__name__}.{name} would be ignored. Is it {near[0]}?")
        if "__call__" in vars(cls):
            arguments = list(_parameters(vars(cls)["__call__"]).values())[1:]
            known = cls._readers
            cls._readers = {a.name: _reader(a.annotation) or known.get(a.name) for a in arguments}
            cls.by_row = tuple(name for name, reader in cls._readers.items() if reader)

    def prepare(self, *arguments: Any, **named: Any) -> Prepared:
        """Check the data and fill in the defaults. Preparing twice changes nothing."""
        given = dict(zip(self._readers, arguments, strict=False)) | named
        data, classes = {}, None
        for name, reader in self._readers.items():
            if given.get(name) is not None:
                data[name] = reader(name, given[name]) if reader else given[name]
            if name in data and reader is read_labels:
                classes, data[name] = self.encode_labels(data[name])
        rows = [(name, len(data[name])) for name in self.by_row if name in data]
        for name, count in rows[1:]:
            if count != rows[0][1]:
                first, wanted = rows[0]
                raise ValueError(
                    f"{first} and {name} differ in length: {first} has {wanted} rows and {name} "
                    f"has {count}."
                )
        known = data if classes is None else data | {"classes": classes}
        self._call("check", known)
        found = self._call("defaults", known) or {}
        filled = {name: value for name, value in found.items() if self.leaves_out(name)}
        return Prepared(replace(self, **filled) if filled else self, data, classes)

    def encode_labels(self, labels: Array) -> tuple[Array | None, Array]:
        """Return the classes, and each row's position among them."""
        return encode_labels(labels, getattr(self, "classes", None))

    def leaves_out(self, name: str) -> bool:
        """Whether a setting is left to the data. An intercept says so by True."""
        return getattr(self, name) is None or getattr(self, name) is True

    def check_columns(self, count: int, *names: str) -> None:
        """Refuse any of these settings that was given for some other number of columns."""
        for name in names:
            value = getattr(self, name)
            shape = shape_of(getattr(value, "at", value))
            if shape and shape[-1] != count:
                raise ValueError(f"{name} is for {shape[-1]} columns, but X has {count}.")

    def _call(self, hook: str, known: dict[str, Any]) -> Any:
        if (method := getattr(type(self), hook, None)) is None:
            return None
        wanted = list(_parameters(method).values())[1:]
        if any(each.default is each.empty and each.name not in known for each in wanted):
            return None
        return method(
            self, **{each.name: known[each.name] for each in wanted if each.name in known}
        )


def check_limit(count: int, most: int, things: str = "weights") -> None:
    if count > most:
        raise ValueError(f"The model would have {count:,} {things}; the limit is {most:,}.")


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _reader(annotation: Any) -> Reader | None:
    """Of `Annotated[type, reader]`, or of that `| None`."""
    found = (getattr(part, "__metadata__", ()) for part in (annotation, *get_args(annotation)))
    return next((metadata[-1] for metadata in found if metadata), None)
