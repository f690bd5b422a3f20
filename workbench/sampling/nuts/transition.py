"""One transition of a chain: a step of NumPyro's NUTS, then the Metropolis moves."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax, random
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from workbench import compat
from workbench.sampling.nuts.moves import Move, metropolis_moves
from workbench.sampling.nuts.state import Chain, select
from workbench.sampling.nuts.whitened import Whitened

MAX_TREE_DEPTH = 10
SHALLOW_TREE_DEPTH = 5  # enough for a whitened Gaussian
STEP_JITTER = 0.15  # on a whitened Gaussian, some fixed steps resonate and miss every U-turn
DAMPING = 0.15  # at the usual 0.05, a short warm-up ends well short of the step that it aims for

type Transition = Callable[[jax.Array, Chain], tuple[Chain, jax.Array, jax.Array]]


def build_transition(posterior: Whitened, example: Chain) -> Transition:
    """Return (key, chain) -> the chain, its STATISTICS, and the move that NUTS made."""
    nuts_step, options = _build_nuts(posterior, example), posterior.options
    corrects = posterior.follows_stand_in

    def transition(key: jax.Array, chain: Chain) -> tuple[Chain, jax.Array, jax.Array]:
        nuts_key, jitter_key, moves_key = random.split(key, 3)
        step_size = jnp.exp(chain.log_step + STEP_JITTER * (2 * random.uniform(jitter_key) - 1))
        stayed, nuts = nuts_step(nuts_key, chain, step_size)
        moved = stayed._replace(
            u=nuts.z,
            energy=nuts.potential_energy,
            gradient=nuts.z_grad,
            log_density=-nuts.potential_energy,
        )
        # A move on a stand-in is only a proposal, which the first Metropolis move judges.
        after, accepted = metropolis_moves(
            posterior, moves_key, select(corrects, stayed, moved), moved
        )
        shortfall = options.target_accept - nuts.accept_prob
        after = lax.cond(options.adapting, _adapt_step, lambda chain, _: chain, after, shortfall)
        statistics = (after.log_density, nuts.energy, nuts.num_steps, nuts.accept_prob)
        flags = (nuts.diverging, ~corrects | accepted[Move.CORRECT], accepted[Move.JUMP :].any())
        return after, jnp.array([*statistics, *flags], float), nuts.z - chain.u

    return transition


def _build_nuts(posterior: Whitened, example: Chain) -> Callable[..., tuple[Chain, HMCState]]:
    """Return (key, chain, step size) -> the chain with its gradient up to date, and NUTS's end."""
    energy_and_gradient = jax.jit(lambda u: posterior.energy_and_gradient(u))  # traced once
    # Autodiff through the stand-in's branch would store the model's intermediates in both.
    potential = jax.custom_vjp(lambda u: energy_and_gradient(u)[0])
    potential.defvjp(energy_and_gradient, lambda gradient, scale: (scale * gradient,))
    start, step = hmc(potential, algo="NUTS")
    template = start(
        ParamInfo(example.u, example.energy, example.gradient),
        num_warmup=0,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=(SHALLOW_TREE_DEPTH, MAX_TREE_DEPTH),
    )

    def nuts_step(key: jax.Array, chain: Chain, step_size: jax.Array) -> tuple[Chain, HMCState]:
        known = (chain.energy, chain.gradient)
        energy, gradient = lax.cond(
            jnp.isnan(chain.energy), energy_and_gradient, lambda _: known, chain.u
        )
        state = template._replace(
            z=chain.u,
            z_grad=gradient,
            potential_energy=energy,
            rng_key=key,
            adapt_state=template.adapt_state._replace(step_size=step_size),
        )
        end = step(compat.with_depth_limit(state, posterior.options.shallow))
        return chain._replace(energy=energy, gradient=gradient), end

    return nuts_step


def _adapt_step(chain: Chain, shortfall: jax.Array) -> Chain:
    """Dual averaging, from how far the acceptance rate fell short of its target."""
    averaging = dual_averaging(gamma=DAMPING)[1](shortfall, tuple(chain.averaging))
    return chain._replace(log_step=averaging[compat.LAST_ITERATE], averaging=jnp.array(averaging))
