"""Reduce any number of rows to one small triangle, in bounded memory.

The exact layer has a reduction of its own, so that a fault in this one would show.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from workbench.results import Array

BLOCK_ELEMENTS = 2**17  # stays in cache


def reduce_rows(rows: Callable[[slice], Array], count: int, width: int) -> Array:
    """Return R from a QR of the (count, width) matrix A whose blocks `rows` gives: R'R = A'A."""
    step = max(BLOCK_ELEMENTS // width, 2 * width)
    triangle = np.empty((0, width))
    for start in range(0, count, step):
        block = rows(slice(start, start + step))
        stacked = np.empty((len(triangle) + len(block), width), order="F")
        np.concatenate([triangle, block], out=stacked)
        packed = lapack.dgeqrt(min(8 + width // 16, *stacked.shape), stacked, overwrite_a=True)[0]
        triangle = np.triu(packed[:width])
    return triangle
