"""What passes between Python and the compiled loop.

Every choice that warm-up makes is one of these arguments, so one compiled loop serves them all.
"""

from typing import Any, NamedTuple

import jax

STATISTICS = ("lp", "energy", "n_steps", "acceptance_rate", "diverging", "passed", "jumped")
# A move on a stand-in has "passed" if the Metropolis step accepts it.

type Operand = Any  # a NumPy array on its way in, and a JAX array inside the loop


class Geometry(NamedTuple):
    """The whitening z = centre + scale u, and the modes to jump between, in terms of u."""

    centre: Operand
    scale: Operand
    bend: Operand  # for a bent Student-t stand-in; empty where there can be none
    inverse_scale: Operand  # for a model's own proposals; otherwise empty
    mode_shares: Operand  # cumulative, so that the last mode and any unused slot have 1
    mode_log_peaks: Operand  # the log density of each weighted Gaussian at its centre
    mode_centres: Operand
    mode_scales: Operand
    mode_inverse_scales: Operand


class RunOptions(NamedTuple):
    """What one call does. They travel as one array of floats, which is quicker than nine."""

    draws: Operand
    leapfrog_budget: Operand  # return early past this, for the progress bar and Ctrl-C
    thinning: Operand
    target_accept: Operand  # 0 freezes the step size and records the model's values
    proposals: Operand
    student: Operand  # whether to follow the Student-t stand-in
    jumps: Operand  # whether to jump between modes
    halts: Operand  # whether to return at the first divergence
    shallow: Operand  # whether to cut trajectories short

    @classmethod
    def unpack(cls, packed: jax.Array) -> "RunOptions":
        first_flag = cls._fields.index("student")
        return cls(*packed[:first_flag], *(packed[first_flag:] > 0))

    @property
    def adapting(self) -> jax.Array:
        return self.target_accept > 0


class Chain(NamedTuple):
    u: Operand
    gradient: Operand
    key: Operand
    energy: Operand  # of the density that NUTS follows; NaN when it and `gradient` are out of date
    log_density: Operand
    log_step: Operand
    averaging: Operand  # NumPyro's dual-averaging state


def mode_slots(size: int) -> int:
    """How many modes a chain can jump between. In high dimension, jumps are rarely accepted."""
    return 32 if size <= 12 else 8 if size <= 48 else 0


def select(condition: jax.Array, chosen: Chain, other: Chain) -> Chain:
    return Chain(*(jax.lax.select(condition, a, b) for a, b in zip(chosen, other, strict=True)))
