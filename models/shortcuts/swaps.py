"""Metropolis proposals in which two components of a mixture trade places."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.results import Symmetry

type Unconstrained = Mapping[str, jax.Array]
type Proposal = tuple[dict[str, jax.Array], jax.Array]  # the changed sites, and the Hastings ratio


@vetted
class Swaps(NamedTuple):
    always: int
    while_jumping: int


def count_swaps(count: int, symmetry: Symmetry | None) -> Swaps:
    """How many swaps follow a transition. If all components are alike, one order usually serves."""
    alike = symmetry is not None and len(set(symmetry.kinds)) == 1
    return Swaps(0, count - 1) if alike else Swaps(count - 1, 0)


def swap_two(key: jax.Array, z: Unconstrained, count: int) -> Proposal:
    """Propose that two components trade places, in every site of `z`.

    Components that are nearly alike give a mode for each order, of unequal mass. NUTS cannot
    cross between them.
    """
    first, second = (jax.random.uniform(key, (2,)) * count).astype(int)
    labels = jnp.arange(count)
    order = jnp.where(labels == first, second, jnp.where(labels == second, first, labels))
    swapped = {name: value[order] for name, value in z.items() if name != "weights"}
    if "weights" not in z:
        return swapped, jnp.zeros(())
    simplex = dist.biject_to(dist.constraints.simplex)
    shares = simplex(z["weights"])
    swapped["weights"] = simplex.inv(shares[order])
    before = simplex.log_abs_det_jacobian(z["weights"], shares)
    return swapped, before - simplex.log_abs_det_jacobian(swapped["weights"], shares[order])
