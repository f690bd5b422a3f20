"""Names for the scalars in a set of sites, such as w[bill_length]."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.exact.posterior import Shapes

type Labels = Mapping[str, Sequence[Sequence[Any]]]  # for each site, the labels along each axis


def scalar_names(shapes: Shapes, labels: Labels) -> list[str]:
    return [
        f"{name}[{', '.join(map(str, index))}]" if shape else name
        for name, shape in shapes.items()
        for index in itertools.product(*labels.get(name, map(range, shape)))
    ]
