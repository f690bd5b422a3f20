"""Write a file whole or not at all, and only over an earlier one of its kind."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

START_BYTES = 65_536  # enough to tell what a file is


class Kind(NamedTuple):
    """A kind of file that workbench writes, and how to tell one from anything else."""

    name: str
    recognises: Callable[[Path], bool]


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


class SomeoneElsesFile(FileExistsError, ValueError):
    """The destination holds a file of another kind, which is never replaced."""


def check_destination(path: str | os.PathLike[str], kind: Kind) -> Path:
    """Return where the file will really be, or say why it cannot be written there."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise PermissionError(f"Cannot write {path}: it or its folder is read-only.")
    if target.exists() and target.stat().st_size and not kind.recognises(target):
        raise SomeoneElsesFile(
            f"{path} exists and is not {kind.name}, so it is left alone. "
            "Move it, or write somewhere else."
        )
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], kind: Kind) -> Iterator[BinaryIO]:
    """Yield a file to write, which takes the place of `path` only once it is complete."""
    target = check_destination(path, kind)
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # it names the draft, or no file at all
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
