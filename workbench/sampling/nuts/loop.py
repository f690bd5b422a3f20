"""The compiled loop: make transitions, thin them, and record those that are kept."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax, random

from workbench import compat
from workbench.sampling.nuts.splitmix import SPLITMIX, as_default_key
from workbench.sampling.nuts.state import STATISTICS, Chain, Geometry, Operand, RunOptions
from workbench.sampling.nuts.transition import Transition, build_transition
from workbench.sampling.nuts.whitened import Whitened
from workbench.sampling.target import Operands, Program

BUFFER_ELEMENTS, MOST_RECORDS = 2**20, 1100


class _Progress(NamedTuple):
    chain: Chain
    records: jax.Array
    count: Operand  # of records written
    leapfrogs: Operand
    skipped: Operand  # transitions since the last record
    earlier: jax.Array  # their statistics


def advance(
    program: Program, operands: Operands, geometry: Geometry, packed: jax.Array, chain: Chain
) -> tuple[Chain, jax.Array, jax.Array]:
    """Return the chain, a buffer of records, and how many of them were written.

    A record is the STATISTICS, then the model's values or, in warm-up, u and NUTS's move.
    """
    options = RunOptions.unpack(packed)
    posterior = Whitened(program, program.hoist(operands), geometry, options)
    width = len(STATISTICS) + max(2 * program.size, program.output_size)
    capacity = max(1, min(MOST_RECORDS, BUFFER_ELEMENTS // width))

    def unfinished(progress: _Progress) -> jax.Array:
        wanted = progress.count < jnp.minimum(options.draws, capacity)
        return wanted & ((progress.leapfrogs < options.leapfrog_budget) | (progress.skipped > 0))

    step = partial(_step, posterior, build_transition(posterior, chain))
    chain = chain._replace(key=random.wrap_key_data(chain.key, impl=SPLITMIX))
    records = lax.empty((capacity, width), float)
    start = _Progress(chain, records, 0, 0.0, 0, jnp.zeros(len(STATISTICS)))
    end = compat.as_one_kernel(partial(lax.while_loop, unfinished, step))(start)
    return end.chain._replace(key=random.key_data(end.chain.key)), end.records, end.count


def _step(posterior: Whitened, transition: Transition, progress: _Progress) -> _Progress:
    options, width = posterior.options, progress.records.shape[1] - len(STATISTICS)
    key, transition_key, values_key = random.split(progress.chain.key, 3)
    chain, statistics, shift = transition(transition_key, progress.chain._replace(key=key))
    leapfrogs = progress.leapfrogs + statistics[STATISTICS.index("n_steps")] + options.proposals
    # A thinned draw reports a divergence, a pass or a jump in any of its transitions.
    sticky = jnp.array([name in ("diverging", "passed", "jumped") for name in STATISTICS])
    statistics = jnp.where(sticky, jnp.maximum(statistics, progress.earlier), statistics)
    keep = progress.skipped + 1 >= options.thinning

    def padded(values: jax.Array) -> jax.Array:
        return jnp.pad(values, (0, width - values.size))

    def outputs() -> jax.Array:
        z, key = posterior.position(chain.u), as_default_key(values_key)
        return padded(posterior.program.flat_outputs(posterior.operands, key, z))

    values = lax.cond(
        keep & ~options.adapting, outputs, lambda: padded(jnp.concatenate([chain.u, shift]))
    )
    record = jnp.concatenate([statistics, values])
    halted = keep & options.halts & (statistics[STATISTICS.index("diverging")] > 0)
    return _Progress(
        chain,
        lax.dynamic_update_index_in_dim(progress.records, record, progress.count, 0),
        progress.count + keep,
        jnp.where(halted, jnp.inf, leapfrogs),
        jnp.where(keep, 0, progress.skipped + 1),
        jnp.where(keep, 0.0, statistics),
    )
