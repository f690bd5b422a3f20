"""Sort a hierarchy's sites by the pattern of their curvature.

Effects that touch only those of their own group make blocks, which cost time in proportion to the
groups. The rest are shared, and make one full matrix. Crossed effects would fill that in, so only
one set of blocks is coupled to it: the smallest, whose groups have the most data each.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from workbench.results import Array
from workbench.sampling.hierarchy.scales import FEWEST_EFFECTS, Hierarchy
from workbench.stories.sites import SiteShapes, flatten, size_of, unflatten

WIDEST_BLOCK = 6
SHARED_BY_CHOICE, MOST_SHARED = 48, 160  # coordinates
EXACTLY, NEARLY = 1e-6, 0.25  # how much of a block's curvature may lie outside it

type Curvature = Callable[[Array], Array]  # a direction -> each term's precision times it


@dataclass(frozen=True)
class Layout:
    latents: SiteShapes
    scales: SiteShapes
    bounded: tuple[bool, ...]  # for each coordinate of the scales
    blocks: tuple[SiteShapes, ...]  # the sites of each have as many groups
    shared: SiteShapes
    correlated: tuple[tuple[str, int], ...]  # as in `Hierarchy`
    exponents: tuple[tuple[float, ...], ...] = ()  # the scales' powers in each part of a quadratic
    tabulable: tuple[int, ...] = ()  # scales that may yet turn out to need a table
    tabulated: int | None = None  # the scale, if any, at many values of which it is frozen

    def split[A: (Array, jax.Array)](self, z: A) -> tuple[A, list[A], A]:
        """Return the scales, each set of blocks as (column, group), and the shared coordinates."""
        sites: dict[str, A] = unflatten(self.latents, z)
        xp = z.__array_namespace__()

        def flat(shapes: SiteShapes) -> A:
            return xp.concat([z[:0], *(sites[name].ravel() for name, _ in shapes)])

        blocks = [xp.concat([by_column(sites[name]) for name, _ in own]) for own in self.blocks]
        return flat(self.scales), blocks, flat(self.shared)

    def join(self, t: jax.Array, blocks: Sequence[jax.Array], shared: jax.Array) -> jax.Array:
        sites = unflatten(self.scales, t) | unflatten(self.shared, shared)
        for own, columns in zip(self.blocks, blocks, strict=True):
            for name, shape in own:
                width, axis = math.prod(shape) // max(shape), int(np.argmax(shape))
                moved = columns[:width].reshape(*np.delete(shape, axis), -1)
                sites[name], columns = jnp.moveaxis(moved, -1, axis), columns[width:]
        return flatten(self.latents, sites)

    @functools.cached_property
    def indices(self) -> tuple[Array, list[Array], Array]:
        """Where each part of `split` lies in the flat vector."""
        return self.split(np.arange(size_of(self.latents)))

    @property
    def cost(self) -> int:
        """Of the change of variables, in the units of `Traced.cost`."""
        _, blocks, shared = self.indices
        coupling = blocks[0].size * len(shared) * (len(shared) // 4 + 8) if blocks else 0
        return sum(10 * len(own) * own.size for own in blocks) + coupling + len(shared) ** 3 // 4


def by_column[A: (Array, jax.Array)](site: A) -> A:
    """A site's entries as (column, group). Its longest axis is taken for the groups."""
    if not site.ndim:
        return site.reshape(1, 1)
    moved = site.__array_namespace__().moveaxis(site, int(np.argmax(site.shape)), -1)
    return moved.reshape(-1, max(site.shape))


def find_layout(
    latents: SiteShapes, hierarchy: Hierarchy, curvature: Curvature, rng: np.random.Generator
) -> Layout | None:
    """Return None if too many coordinates depend on each other."""
    indices = unflatten(latents, np.arange(size_of(latents)))
    scales = tuple(site for site in latents if site[0] in hierarchy.scales)

    def are_blocks(sites: SiteShapes) -> bool:
        groups = {max(shape, default=1) for _, shape in sites}
        if len(groups) > 1 or min(groups) < FEWEST_EFFECTS:
            return False
        columns = np.concatenate([by_column(indices[name]) for name, _ in sites])
        if len(columns) > WIDEST_BLOCK:
            return False
        first, second = (probe_blocks(curvature, columns, size_of(latents), rng) for _ in range(2))
        outside, inside = (np.sum(own**2, axis=(1, 2, 3)) for own in (first - second, first))
        allowed = NEARLY if columns.size > SHARED_BY_CHOICE else EXACTLY
        return bool(np.all(outside <= allowed**2 * inside))

    blocks: list[SiteShapes] = []
    shared: SiteShapes = ()
    for site in sorted(set(latents) - set(scales), key=lambda site: (-math.prod(site[1]), site)):
        if joined := next((own for own in blocks if are_blocks((*own, site))), None):
            blocks[blocks.index(joined)] += (site,)
        elif are_blocks((site,)):
            blocks.append((site,))
        else:
            shared += (site,)
    blocks.sort(key=size_of)
    while len(blocks) > 1 and size_of(shared + blocks[0]) <= SHARED_BY_CHOICE:
        shared += blocks.pop(0)
    if size_of(shared) > MOST_SHARED:
        return None
    bounded = [name in hierarchy.bounded for name, shape in scales for _ in range(math.prod(shape))]
    return Layout(latents, scales, tuple(bounded), tuple(blocks), shared, hierarchy.correlated)


def probe_blocks(
    curvature: Curvature, columns: Array, size: int, rng: np.random.Generator
) -> Array:
    """Each term's blocks, as (term, row, column, group), from one product for each column.

    Random weights make whatever lies outside the blocks cancel, on average.
    """
    rows = []
    for column in columns:
        direction = random_direction(column, size, rng)
        rows.append(curvature(direction)[:, columns] / direction[column])
    return np.stack(rows, axis=1)


def random_direction(indices: Array, size: int, rng: np.random.Generator) -> Array:
    direction = np.zeros(size)
    direction[indices] = rng.choice([-1, 1], len(indices)) * rng.uniform(0.8, 1.2, len(indices))
    return direction
