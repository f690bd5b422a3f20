"""Files and data frames to named arrays."""

from workbench.data.table import Table, read_frame

__all__ = ["Table", "read_frame"]
