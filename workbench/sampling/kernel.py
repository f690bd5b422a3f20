"""One chain's transitions: NumPyro's NUTS in whitened coordinates, then Metropolis moves.

Every choice that warm-up makes is an argument, so one compiled loop serves them all. The moves
keep the true density invariant:

- after NUTS on a stand-in, accept with probability min(1, r(new) / r(old)), r = true / stand-in;
- a jump drawn from the mixture of Laplace approximations at the chain's modes;
- the model's own proposals.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax, random
from jax.experimental.xla_metadata import xla_metadata_call
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from workbench.sampling.splitmix import SPLITMIX
from workbench.sampling.target import Operands, Program

MAX_TREE_DEPTH = 10
SHALLOW_TREE_DEPTH = 5  # enough for a whitened Gaussian
STEP_JITTER = 0.15  # on a whitened Gaussian, some fixed steps resonate and miss every U-turn
DAMPING = 0.15  # at the usual 0.05, a short warm-up ends well short of the step that it aims for
SMALL_MATRIX = 32  # rows
BUFFER_ELEMENTS, MOST_RECORDS = 2**20, 1100
STATISTICS = ("lp", "energy", "n_steps", "acceptance_rate", "diverging", "corrected", "jumped")


class Geometry(NamedTuple):
    """The whitening z = centre + scale u, and the modes to jump between, in terms of u."""

    centre: Any
    scale: Any
    inverse_scale: Any  # for a model's own proposals; otherwise empty
    mode_shares: Any  # cumulative, so that the last mode and any unused slot have 1
    mode_log_heights: Any  # of each weighted Gaussian at its centre
    mode_centres: Any
    mode_scales: Any
    mode_inverse_scales: Any


class Orders(NamedTuple):
    """What one call does. All are floats, so that they travel to the device as one array."""

    draws: Any
    leapfrog_budget: Any  # return early past this, for the progress bar and Ctrl-C
    thinning: Any
    target_accept: Any  # 0 freezes the step size and records the model's values
    student: Any  # follow the Student-t stand-in
    jumps: Any
    proposals: Any
    halts: Any  # return at the first divergence
    shallow: Any


class Chain(NamedTuple):
    u: Any
    gradient: Any
    key: Any
    energy: Any  # of the density that NUTS follows; NaN when it and `gradient` are out of date
    log_density: Any
    log_step: Any
    averaging: Any  # NumPyro's dual-averaging state


def mode_slots(size: int) -> int:
    """How many modes a chain can jump between. In high dimension, jumps are rarely accepted."""
    return 32 if size <= 12 else 8 if size <= 48 else 0


def record_width(program: Program) -> int:
    """A record is the statistics, then u and NUTS's move (warm-up) or the model's values."""
    outputs = sum(math.prod(shape) for _, shape in program.outputs)
    return len(STATISTICS) + max(2 * program.size, outputs)


def log_student(u: Any) -> Any:
    """A Student-t stand-in. It needs more degrees of freedom to stay close in more dimensions."""
    size = u.shape[-1]
    freedom = max(8, 2 * size)
    return -(freedom + size) / 2 * jnp.log1p(jnp.sum(u**2, axis=-1) / freedom)


def advance(
    program: Program, operands: Operands, geometry: Geometry, packed_orders: Any, chain: Chain
) -> tuple[Chain, Any, Any]:
    """Return the chain, a buffer of records, and how many of them were written."""
    orders, operands = Orders(*packed_orders), program.precompute(operands)
    student, adapting = program.suits_student and orders.student > 0, orders.target_accept > 0
    corrects = jnp.asarray(student | (program.stand_in is not None))
    width = record_width(program)
    capacity = max(1, min(MOST_RECORDS, BUFFER_ELEMENTS // width))

    stretch = _stretching(program, geometry.scale)

    def position(u: Any) -> Any:
        return geometry.centre + stretch(u, transposed=False)

    def guided(u: Any) -> Any:
        log_guide, slope = jax.value_and_grad(program.log_guide, 1)(operands, position(u))
        return -log_guide, -stretch(slope, transposed=True)

    @jax.jit  # so that it is traced once for its two uses
    def energy_and_gradient(u: Any) -> Any:
        if not program.suits_student:
            return guided(u)
        return lax.cond(student, jax.value_and_grad(lambda u: -log_student(u)), guided, u)

    # Differentiating through the branch would carry the dear side's residuals on the cheap side.
    potential = jax.custom_vjp(lambda u: energy_and_gradient(u)[0])
    potential.defvjp(energy_and_gradient, lambda gradient, scale: (scale * gradient,))
    start_nuts, step_nuts = hmc(potential, algo="NUTS")
    template = start_nuts(
        ParamInfo(chain.u, chain.energy, chain.gradient),
        num_warmup=0,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=(SHALLOW_TREE_DEPTH, MAX_TREE_DEPTH),
    )

    def transition(key: Any, chain: Chain) -> tuple[Chain, Any, Any]:
        nuts_key, jitter_key, moves_key = random.split(key, 3)
        energy, gradient = lax.cond(
            jnp.isnan(chain.energy),
            energy_and_gradient,
            lambda _: (chain.energy, chain.gradient),
            chain.u,
        )
        step_size = jnp.exp(chain.log_step + STEP_JITTER * (2 * random.uniform(jitter_key) - 1))
        nuts = step_nuts(
            template._replace(
                i=-orders.shallow,  # NumPyro takes the first depth before its warm-up's end, at 0
                z=chain.u,
                z_grad=gradient,
                potential_energy=energy,
                rng_key=nuts_key,
                adapt_state=template.adapt_state._replace(step_size=step_size),
            )
        )
        stayed = chain._replace(energy=energy, gradient=gradient)
        moved = stayed._replace(
            u=nuts.z,
            energy=nuts.potential_energy,
            gradient=nuts.z_grad,
            log_density=-nuts.potential_energy,
        )
        after, accepted = metropolis_moves(moves_key, _select(corrects, stayed, moved), moved)
        after = lax.cond(adapting, adapt_step, lambda chain, _: chain, after, nuts.accept_prob)
        statistics = (after.log_density, nuts.energy, nuts.num_steps, nuts.accept_prob)
        flags = (nuts.diverging, corrects & ~accepted[0], accepted[1:].any())
        return after, jnp.array([*statistics, *flags], float), nuts.z - chain.u

    def adapt_step(chain: Chain, accept_prob: Any) -> Chain:
        averaging = dual_averaging(gamma=DAMPING)[1](
            orders.target_accept - accept_prob, tuple(chain.averaging)
        )
        return chain._replace(log_step=averaging[0], averaging=jnp.array(averaging))

    def metropolis_moves(key: Any, chain: Chain, moved: Chain) -> tuple[Chain, Any]:
        """All kinds of move share one loop, so that the density is compiled once for them."""

        def elsewhere(chain: Chain, u: Any) -> Chain:
            return chain._replace(u=u, energy=jnp.asarray(jnp.nan))

        def correct(_key: Any, _index: Any, chain: Chain) -> tuple[Chain, Any]:
            return moved, moved.energy - chain.energy

        def jump(key: Any, _index: Any, chain: Chain) -> tuple[Chain, Any]:
            if not mode_slots(program.size):
                return chain, jnp.zeros(())
            u, log_ratio = _propose_mode(key, geometry, chain.u)
            return elsewhere(chain, u), log_ratio

        def propose(key: Any, index: Any, chain: Chain) -> tuple[Chain, Any]:
            assert program.propose is not None
            z = position(chain.u)
            proposed, log_ratio = program.propose(operands["propose"], _usual(key), index - 2, z)
            shift = (jnp.matmul if program.dense else jnp.multiply)(
                geometry.inverse_scale, proposed - z
            )
            return elsewhere(chain, chain.u + shift), log_ratio

        kinds = [correct, jump, propose] if program.propose else [correct, jump]

        def move(carry: tuple[Any, Chain, Any]) -> tuple[Any, Chain, Any]:
            index, chain, accepted = carry
            kind = jnp.minimum(index, 2)
            proposal_key, accept_key = random.split(random.fold_in(key, index))
            proposal, log_ratio = lax.switch(kind, kinds, proposal_key, index, chain)
            log_density = program.log_density(operands, position(proposal.u))
            log_ratio += log_density - chain.log_density
            accept = jnp.log(random.uniform(accept_key)) < log_ratio
            chain = _select(accept, proposal._replace(log_density=log_density), chain)
            following = jnp.where(index == 0, after_correction, index + 1)
            return following, chain, accepted | (accept & (jnp.arange(3) == kind))

        after_correction = jnp.where(orders.jumps > 0, 1, 2)
        start = (jnp.where(corrects, 0, after_correction), chain, jnp.zeros(3, bool))
        return lax.while_loop(lambda c: c[0] < 2 + orders.proposals, move, start)[1:]

    def padded(values: Any) -> Any:
        return jnp.pad(values, (0, width - len(STATISTICS) - values.size))

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        chain, records, count, leapfrogs, skipped, earlier = carry
        key, transition_key, values_key = random.split(chain.key, 3)
        chain, statistics, shift = transition(transition_key, chain._replace(key=key))
        leapfrogs += statistics[STATISTICS.index("n_steps")] + orders.proposals
        # A thinned draw reports a divergence or a jump in any of its transitions.
        sticky = jnp.array([name in ("diverging", "jumped") for name in STATISTICS])
        statistics = jnp.where(sticky, jnp.maximum(statistics, earlier), statistics)
        keep = skipped + 1 >= orders.thinning
        values = lax.cond(
            keep & ~adapting,
            lambda: padded(program.flat_outputs(operands, _usual(values_key), position(chain.u))),
            lambda: padded(jnp.concatenate([chain.u, shift])),
        )
        records = lax.dynamic_update_index_in_dim(
            records, jnp.concatenate([statistics, values]), count, 0
        )
        halted = keep & (orders.halts * statistics[STATISTICS.index("diverging")] > 0)
        leapfrogs = jnp.where(halted, jnp.inf, leapfrogs)
        skipped, earlier = jnp.where(keep, 0, skipped + 1), jnp.where(keep, 0.0, statistics)
        return chain, records, count + keep, leapfrogs, skipped, earlier

    def unfinished(carry: tuple[Any, ...]) -> Any:
        _, _, count, leapfrogs, skipped, _ = carry
        wanted = count < jnp.minimum(orders.draws, capacity)
        return wanted & ((leapfrogs < orders.leapfrog_budget) | (skipped > 0))

    chain = chain._replace(key=random.wrap_key_data(chain.key, impl=SPLITMIX))
    start = (chain, lax.empty((capacity, width), float), 0, 0.0, 0, jnp.zeros(len(STATISTICS)))
    chain, records, count, *_ = _as_one_kernel(partial(lax.while_loop, unfinished, step))(start)
    return chain._replace(key=random.key_data(chain.key)), records, count


def _stretching(program: Program, scale: Any) -> Callable[..., Any]:
    """Multiplication by the metric. A large matrix is skipped while only its diagonal is used."""
    widths = jnp.diag(scale) if program.dense else scale
    is_diagonal = jnp.count_nonzero(scale) == program.size

    def stretch(vector: Any, *, transposed: bool) -> Any:
        def in_full() -> Any:
            return vector @ scale if transposed else scale @ vector

        if not program.dense:
            return widths * vector
        if program.size <= SMALL_MATRIX:
            return in_full()
        return lax.cond(is_diagonal, lambda: widths * vector, in_full)

    return stretch


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """By itself, XLA compiles only the smallest loops whole, and steps through the rest."""
    if jax.default_backend() != "cpu":
        return function
    return xla_metadata_call(function, xla_cpu_small_call=True, inlineable=False)


def _usual(key: Any) -> Any:
    """A model gets JAX's default kind of key, which every distribution accepts."""
    return random.wrap_key_data(random.key_data(key), impl="threefry2x32")


def _select(condition: Any, chosen: Chain, other: Chain) -> Chain:
    return Chain(*(lax.select(condition, a, b) for a, b in zip(chosen, other, strict=True)))


def _propose_mode(key: Any, geometry: Geometry, u: Any) -> tuple[Any, Any]:
    """Draw from the mixture of Laplace approximations; return it and the log Hastings ratio."""
    mode_key, noise_key = random.split(key)
    mode = jnp.sum(geometry.mode_shares < random.uniform(mode_key))
    noise = random.normal(noise_key, u.shape)
    proposed = geometry.mode_centres[mode] + geometry.mode_scales[mode] @ noise

    # A loop, because most slots are unused.
    def add_mode(mode: Any, log_proposals: Any) -> Any:
        offsets = jnp.stack([u, proposed])[:, None] - geometry.mode_centres[mode]
        squares = jnp.sum(jnp.sum(geometry.mode_inverse_scales[mode] * offsets, -1) ** 2, -1)
        return jnp.logaddexp(log_proposals, geometry.mode_log_heights[mode] - squares / 2)

    used = jnp.sum(geometry.mode_shares < 1) + 1
    backwards, forwards = lax.fori_loop(0, used, add_mode, jnp.full(2, -jnp.inf))
    return proposed, backwards - forwards
