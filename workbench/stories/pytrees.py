"""Separate a model and its data into numbers, which become arguments, and a hashable skeleton.

Unlike `jax.tree.flatten`, this opens any dataclass, so a user's model needs no registering.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution


def split(value: Any) -> tuple[list[Any], Any]:
    """Separate the floats and numeric arrays in `value` from the skeleton that holds them."""
    numbers: list[Any] = []

    def skeleton(node: Any) -> Any:
        leaves, tree = jax.tree.flatten(node)
        return tree, tuple(slot(leaves[index]) for index in _leaf_order(tree))

    def slot(leaf: Any) -> tuple[Any, ...]:
        if isinstance(leaf, float | np.floating):
            leaf = np.asarray(leaf, float)
        if isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind in "fiub":
            numbers.append(np.asarray(leaf, float) if leaf.dtype.kind == "f" else leaf)
            return "number", leaf.shape, numbers[-1].dtype
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            names = tuple(entry.name for entry in dataclasses.fields(leaf))
            return "dataclass", _ByType(leaf), names, skeleton([getattr(leaf, n) for n in names])
        return "static", type(leaf), leaf

    return numbers, skeleton(value)


def join(skeleton: Any, numbers: Iterator[Any]) -> Any:
    """Undo `split`, without running any constructor's checks on traced values."""

    def fill(kind: str, *parts: Any) -> Any:
        if kind == "number":
            return next(numbers)
        if kind == "static":
            return parts[1]
        filled = copy.copy(parts[0].instance)
        for name, value in zip(parts[1], join(parts[2], numbers), strict=True):
            object.__setattr__(filled, name, value)
        return filled

    tree, slots = skeleton
    leaves = {index: fill(*slot) for index, slot in zip(_leaf_order(tree), slots, strict=True)}
    return tree.unflatten([leaves[index] for index in range(len(leaves))])


def classes_in(skeleton: Any) -> Iterator[type]:
    """The type of every container, dataclass and constant that a skeleton holds."""
    tree, slots = skeleton
    nodes = [tree]
    for node in nodes:
        nodes += node.children()
        yield (node.node_data() or (tuple,))[0]
    for kind, *parts in slots:
        if kind == "dataclass":
            yield type(parts[0].instance)
            yield from classes_in(parts[2])
        elif kind == "static":
            yield Callable if callable(parts[1]) else parts[0]  # type: ignore[misc]


def _leaf_order(tree: Any, start: int = 0) -> list[int]:
    """NumPyro lists a distribution's fields in an order that changes from process to process. A
    program that took them so would seldom be found in the compilation cache."""
    if tree.num_leaves < 2:
        return [start] * tree.num_leaves
    parts = []
    for child in tree.children():
        parts.append(_leaf_order(child, start))
        start += child.num_leaves
    kind = tree.node_data()[0]
    names = kind.gather_pytree_data_fields() if issubclass(kind, Distribution) else ()
    if len(names) == len(parts):
        parts = [part for _, part in sorted(zip(names, parts, strict=True))]
    return [index for part in parts for index in part]


class _ByType:
    """An instance that compares by its type, since the skeleton lists its fields."""

    def __init__(self, instance: Any) -> None:
        self.instance = instance

    def __hash__(self) -> int:
        return hash(type(self.instance))

    def __eq__(self, other: Any) -> bool:
        return type(self.instance) is type(other.instance)
