"""netCDF files that end in a checksum, and that survive a full disk and Ctrl-C.

HDF5's own checksums leave out text, such as a fit's JSON. Ours covers every byte, and is tested
before HDF5 reads any. It follows the end of the HDF5 data, where other readers do not look.
"""

import io
import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.api.storage.files import Kind, replacing, start_of

if TYPE_CHECKING:  # a destination is checked before anything slow is imported
    import xarray as xr

HDF5_START = b"\x89HDF\r\n\x1a\n"
LENGTH_OFFSETS = {b"\x00": 40, b"\x01": 44}  # in the header, by its version; later ones have 28
BLOCK_BYTES = 1 << 20
UNREADABLE = (OSError, ValueError, KeyError, RuntimeError)
GROUP = "workbench"  # holds what makes draws a fit
FIT = Kind("a saved fit", lambda path: holds(path, GROUP, "format"))


def write(tree: "xr.DataTree", path: str | os.PathLike[str], kind: Kind) -> None:
    # HDF5 crashes the process when a write fails, so it writes to memory and Python to the disk.
    memory = io.BytesIO()
    _interruptible(lambda: tree.to_netcdf(memory, engine="h5netcdf"))
    content = memory.getvalue()  # not a view, which Python 3.12.1 can crash in collecting
    with replacing(path, kind) as file:
        file.write(content)
        file.write(_ending(zlib.crc32(content)))


def read(path: Path, needing: str) -> "xr.DataTree":
    """A file without the group `needing` may be huge, so its arrays are left unread."""
    import xarray as xr

    def load() -> xr.DataTree:
        with xr.open_datatree(path.resolve(), engine="h5netcdf", phony_dims="sort") as tree:
            return tree.load() if needing in tree.children else tree

    try:
        _check_bytes(path)
        return _interruptible(load)
    except UNREADABLE as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from None


def holds(path: Path, group: str, attribute: str | None = None) -> bool:
    """Whether this is a netCDF file with such a group, and the group has such an attribute."""
    import h5py

    def look() -> bool:
        with h5py.File(path) as file:
            return group in file and (attribute is None or attribute in file[group].attrs)

    try:
        return _interruptible(look)
    except UNREADABLE:
        return False


def _check_bytes(path: Path) -> None:
    header = start_of(path)
    offset = LENGTH_OFFSETS.get(header[8:9], 28)
    length = int.from_bytes(header[offset : offset + 8], "little")
    if length > path.stat().st_size:
        raise ValueError("its end is missing.")
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, length, BLOCK_BYTES):
            checksum = zlib.crc32(file.read(min(BLOCK_BYTES, length - start)), checksum)
        # A file from an earlier release, or one that another program rewrote, has no checksum.
        if file.read(BLOCK_BYTES) not in (b"", _ending(checksum)):
            raise ValueError("it does not match its checksum.")


def _ending(checksum: int) -> bytes:
    return f"workbench crc32 {checksum:08x}\n".encode()


def _interruptible[R](function: Callable[[], R]) -> R:
    """h5py's finalisers swallow a Ctrl-C that lands in them. It lands only on the main thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()
