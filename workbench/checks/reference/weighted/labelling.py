"""Keep one of the copies of a posterior whose components can swap labels.

A draw counts only if its labels are already those that bring it closest to one of the modes. Just
one of its relabellings does, so the proposal need cover one copy of each mode and not K! copies.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from workbench.checks.draws.relabel import Key, component_scalars, relabel, sorting_sites
from workbench.checks.reference.log_density import BatchedDensity
from workbench.exact.posterior import stack, unstack
from workbench.results import Array, Symmetry, Values


class Labelling:
    """`centres` are the modes. Distances are in the sds that `root` gives about the first."""

    def __init__(
        self, density: BatchedDensity, symmetry: Symmetry, centres: Sequence[Array], root: Array
    ) -> None:
        self._shapes, self._symmetry = dict(density.outputs), symmetry
        self._sites = sorting_sites(symmetry, self._shapes)
        self.log_copies = sum(math.lgamma(n + 1) for n in Counter(symmetry.kinds).values())
        points = np.concatenate([centres, centres[0] + 0.01 * root.T])
        values = component_scalars(
            self._sites, unstack(self._shapes, density.output_values(points))
        )
        pivots, moved = np.split(values, [len(centres)])
        unit = 100 * np.sqrt(np.sum((moved - pivots[0]) ** 2, axis=0).mean(axis=0))
        self._keys = [Key(self._sites, pivot, np.maximum(unit, 1e-100)) for pivot in pivots]

    def canonical(self, draws: Values) -> tuple[Values, Array]:
        """Relabel sites of shape (draw, ...). Also return each draw's distance from its mode."""
        each = [relabel(self._symmetry, draws, key) for key in self._keys]
        gaps = [
            np.sum(((component_scalars(self._sites, own) - key.pivot) / key.unit) ** 2, axis=(1, 2))
            for own, key in zip(each, self._keys, strict=True)
        ]
        nearest = np.argmin(gaps, axis=0)
        rows = np.arange(len(nearest))
        chosen = {name: np.array([own[name] for own in each])[nearest, rows] for name in draws}
        return chosen, np.sqrt(np.min(gaps, axis=0))

    def distances(self, outputs: Array) -> Array:
        return self.canonical(unstack(self._shapes, outputs))[1]

    def is_canonical(self, outputs: Array) -> Array:
        relabelled = stack(self._shapes, self.canonical(unstack(self._shapes, outputs))[0])
        return np.asarray(np.all(relabelled == outputs, axis=1))
