"""Follow a scale that has no power, such as a kernel's lengthscale, by a table of frozen points."""

from dataclasses import replace

import jax
import numpy as np

from workbench.results import Array
from workbench.sampling.hierarchy.search import Followed, Search, in_coordinates

NODES = 32
TRIAL_SDS = 3.0
WORTH_A_TABLE = 2.0  # nats that freezing afresh regains there, of the 4.5 that were lost
DEPTH = 15.0  # nats by which the marginal falls before the table ends
WIDEST = 5.0  # in a log scale, to each side


def tabulate(search: Search, found: Followed) -> Followed:
    """Choose the one scale that needs it most. Return `found` if none does."""
    regained = {scale: _regained(search, found, scale) for scale in search.layout.tabulable}
    if not (needy := [scale for scale, nats in regained.items() if nats > WORTH_A_TABLE]):
        return found
    scale = max(needy, key=regained.__getitem__)
    grid = np.linspace(*(_end(search, found, scale, side) for side in (-1, 1)), NODES)
    nodes, middle = {}, np.searchsorted(grid, found.t[scale])
    for outwards in (grid[middle:], grid[:middle][::-1]):
        z = found.z
        for value in outwards:
            target, z = search.settle(_moved(search, z, scale, value))
            nodes[value] = target.operands["frozen"]
    table = jax.tree.map(lambda *parts: np.stack(parts), *(nodes[value] for value in grid))
    layout = replace(search.layout, tabulable=(), tabulated=scale)
    target = in_coordinates(search.raw, layout, table._replace(grid=grid))
    return search.climb(target, found.t, found.concave) or found


def _regained(search: Search, found: Followed, scale: int) -> float:
    reach = TRIAL_SDS * np.linalg.norm(found.t_scale[scale])
    target, z = search.settle(_moved(search, found.z, scale, found.t[scale] + reach))
    t = z[search.layout.indices[0]]
    return search.marginal(target, t) - search.marginal(found.target, t)


def _end(search: Search, found: Followed, scale: int, side: int) -> float:
    """Walk out, in growing strides, until the marginal has fallen away."""
    z, peak = found.z, search.marginal(found.target, found.t)
    reach = TRIAL_SDS * float(np.linalg.norm(found.t_scale[scale]))
    while reach < WIDEST:
        target, z = search.settle(_moved(search, z, scale, found.t[scale] + side * reach))
        height = search.marginal(target, z[search.layout.indices[0]])
        if not height > (peak := max(peak, height)) - DEPTH:
            break
        reach *= 1.4
    return float(found.t[scale] + side * min(reach, WIDEST))


def _moved(search: Search, z: Array, scale: int, value: float) -> Array:
    moved = z.copy()
    moved[search.layout.indices[0][scale]] = value
    return moved
