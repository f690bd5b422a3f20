"""Reduce any number of rows to one small triangle, in bounded memory."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from workbench.results import Array

BLOCK_ELEMENTS = 2**17  # stays in cache


def reduce_rows(rows: Callable[[slice], Array], count: int, width: int) -> Array:
    """Return R from a QR of the (count, width) matrix A whose blocks `rows` gives: R'R = A'A."""
    step, triangle = max(BLOCK_ELEMENTS // width, width), np.zeros((width, width))
    if count < width:
        return np.linalg.qr(rows(slice(None)), mode="r")
    for start in range(0, count, step):
        # LAPACK's update of a triangle by the rows below it.
        triangle = lapack.dtpqrt(
            0, min(width, 16 + width // 48), triangle, rows(slice(start, start + step))
        )[0]
    return triangle
