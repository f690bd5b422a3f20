"""Average over thousands of draws by evaluating five points on each of their axes.

The points ±√d along d whitened axes have the draws' own mean and covariance, so they give the
draws' average of any quadratic exactly. Across the narrow posterior of a long table, almost every
row's prediction is that nearly quadratic. The centre and two far points measure what is left over,
row by row, and a row at which it could matter is not trusted.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from workbench.exact.posterior import stack, unstack
from workbench.results import Array, Tensor, Values

FAR = 5  # at least so many sds are seen in every direction, which exposes a kink or a step
STEPS = np.array([0.0, 1, -1, FAR, -FAR])
MANY_ROWS = 25_000  # with fewer, compiling costs more than is saved
LEAST_SAVING = 4
TOLERANCE = 0.25  # for the size of what is left over, in Monte Carlo errors; it mostly cancels


class Expansion(NamedTuple):
    """Along one axis or, once averaged, along them all."""

    mean: Tensor
    variance: Tensor
    left_over: Tensor  # the squares of the cubic and quartic terms

    @classmethod
    def of(cls, values: Tensor) -> "Expansion":
        """`values` has a leading axis of STEPS."""
        centre, up, down, far_up, far_down = values
        odd, even = (up - down) / 2, (up + down) / 2 - centre
        cubic = ((far_up - far_down) / 2 - FAR * odd) / (FAR**3 - FAR)
        quartic = ((far_up + far_down) / 2 - centre - FAR**2 * even) / (FAR**4 - FAR**2)
        return cls(centre + even, odd**2 + even**2, cubic**2 + quartic**2)

    def is_trusted(self, draws: int) -> Array:
        """For each row. One at which a point left the parameters' support has NaN, and is not."""
        close = np.isfinite(self.variance) & (
            self.left_over * draws <= TOLERANCE**2 * self.variance
        )
        return np.asarray(close.reshape(len(close), -1).all(axis=1))


def stencil_for(draws: Values, rows: int) -> Values | None:
    """Each site's points as (axis, step, ...), or None if they would not pay."""
    shapes = {name: values.shape[1:] for name, values in draws.items()}
    size, count = sum(map(math.prod, shapes.values())), len(next(iter(draws.values())))
    continuous = all(values.dtype.kind == "f" for values in draws.values())
    if rows < MANY_ROWS or LEAST_SAVING * len(STEPS) * size > count or not continuous:
        return None
    flat = stack(shapes, draws)
    centre = flat[0] + (flat - flat[0]).mean(axis=0)
    whitened, root = np.linalg.qr((flat - centre) / np.sqrt(count))
    free = np.abs(np.diag(root)) > 1e-10 * np.linalg.norm(root, axis=0)  # a simplex has one fewer
    if np.linalg.norm(whitened[:, free], axis=1).max() > FAR * np.sqrt(size / count):
        return None  # the tails are so heavy that some draws lie beyond the far points
    # Turned at random, the points are spread along any one direction much as draws are.
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size))).Q
    axes = np.sqrt(size) * turn @ root
    return unstack(shapes, centre + STEPS[:, None] * axes[:, None])


def each_expansion(function: Callable[[Expansion], Any], results: Any) -> Any:
    return jax.tree.map(function, results, is_leaf=lambda part: isinstance(part, Expansion))
