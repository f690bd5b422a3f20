"""The Metropolis-Hastings moves that follow NUTS. Each keeps the true posterior invariant."""

from enum import IntEnum

import jax
import jax.numpy as jnp
from jax import lax, random

from workbench.sampling.nuts.splitmix import as_default_key
from workbench.sampling.nuts.state import Chain, Geometry, mode_slots, select
from workbench.sampling.nuts.whitened import Whitened

type Proposal = tuple[Chain, jax.Array]  # and its log Hastings ratio


class Move(IntEnum):
    """In the order in which they are made. A move's index runs on through the model's proposals."""

    CORRECT = 0  # accept NUTS's move on a stand-in with the ratio of true / stand-in, new to old
    JUMP = 1  # an independence proposal, from the mixture of Laplace approximations at the modes
    PROPOSE = 2  # the model's own


def metropolis_moves(
    posterior: Whitened, key: jax.Array, chain: Chain, after_nuts: Chain
) -> tuple[Chain, jax.Array]:
    """Return the chain, and whether a move of each kind was accepted.

    All the kinds share one loop, so that the density is compiled once for them.
    """
    kinds = [
        lambda key, index, chain: _correct(posterior, chain, after_nuts),
        lambda key, index, chain: _jump(posterior.geometry, key, chain),
    ]
    if posterior.program.propose:
        kinds.append(lambda key, index, chain: _propose(posterior, key, index, chain))
    after_correction = jnp.where(posterior.options.jumps, Move.JUMP.value, Move.PROPOSE.value)

    def move(carry: tuple[jax.Array, Chain, jax.Array]) -> tuple[jax.Array, Chain, jax.Array]:
        index, chain, accepted = carry
        kind = jnp.minimum(index, Move.PROPOSE.value)
        proposal_key, accept_key = random.split(random.fold_in(key, index))
        proposal, log_ratio = lax.switch(kind, kinds, proposal_key, index, chain)
        log_density = posterior.log_density(proposal.u)
        log_ratio += log_density - chain.log_density
        accept = jnp.log(random.uniform(accept_key)) < log_ratio
        chain = select(accept, proposal._replace(log_density=log_density), chain)
        following = jnp.where(index == Move.CORRECT.value, after_correction, index + 1)
        return following, chain, accepted | (accept & (jnp.arange(len(Move)) == kind))

    first = jnp.where(posterior.follows_stand_in, Move.CORRECT.value, after_correction)
    end = Move.PROPOSE.value + posterior.options.proposals
    start = (first, chain, jnp.zeros(len(Move), bool))
    return lax.while_loop(lambda carry: carry[0] < end, move, start)[1:]


def _correct(posterior: Whitened, chain: Chain, after_nuts: Chain) -> Proposal:
    after, before = (end.energy + posterior.log_bend(end.u) for end in (after_nuts, chain))
    return after_nuts, after - before


def _moved_to(chain: Chain, u: jax.Array) -> Chain:
    return chain._replace(u=u, energy=jnp.asarray(jnp.nan))


def _propose(posterior: Whitened, key: jax.Array, index: jax.Array, chain: Chain) -> Proposal:
    program, z = posterior.program, posterior.position(chain.u)
    assert program.propose is not None
    proposed, log_ratio = program.propose(
        posterior.operands["propose"], as_default_key(key), index - Move.PROPOSE.value, z
    )
    times = jnp.matmul if program.dense else jnp.multiply
    shift = times(posterior.geometry.inverse_scale, proposed - z)
    return _moved_to(chain, chain.u + shift), log_ratio


def _jump(geometry: Geometry, key: jax.Array, chain: Chain) -> Proposal:
    if not mode_slots(len(chain.u)):
        return chain, jnp.zeros(())
    mode_key, noise_key = random.split(key)
    mode = jnp.sum(geometry.mode_shares < random.uniform(mode_key))
    noise = random.normal(noise_key, chain.u.shape)
    proposed = geometry.mode_centres[mode] + geometry.mode_scales[mode] @ noise

    # A loop, because most slots are unused.
    def add_mode(mode: jax.Array, log_proposals: jax.Array) -> jax.Array:
        offsets = jnp.stack([chain.u, proposed])[:, None] - geometry.mode_centres[mode]
        squares = jnp.sum(jnp.sum(geometry.mode_inverse_scales[mode] * offsets, -1) ** 2, -1)
        return jnp.logaddexp(log_proposals, geometry.mode_log_peaks[mode] - squares / 2)

    used = jnp.sum(geometry.mode_shares < 1) + 1
    backwards, forwards = lax.fori_loop(0, used, add_mode, jnp.full(2, -jnp.inf))
    return _moved_to(chain, proposed), backwards - forwards
