"""Find a mode by Newton's method, and keep the whitening of the curvature found there.

Each Hessian is taken in the coordinates that the last one whitened. So the search does not depend
on the units of the parameters, and never squares a bad condition number. It is a difference of
gradients, which compiles sooner than a second derivative and is ample for whitening.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from workbench.sampling.nuts.state import Operand
from workbench.sampling.target import Operands, Program

CONVERGED = 1e-4  # squared distance to the mode, in standard deviations
FLAT = 1e-10  # curvature below this share of the diagonal's is taken for none
NUDGE = 1e-4  # in standard deviations, once whitened
HALVINGS, DOUBLINGS = 60, 12
HESSIAN_ELEMENTS = 2**22  # held at once


class NewtonState(NamedTuple):
    z: Operand
    whitening: Operand  # L, with L L' the inverse of the (absolute) Hessian
    energy: Operand  # minus the log density
    distance: Operand  # squared length of the last Newton step, in standard deviations
    convex: Operand
    finished: Operand


def find_mode(
    program: Program, operands: Operands, state: NewtonState, iterations: int
) -> NewtonState:
    """Take up to `iterations` Newton steps."""

    def at_each(function: Callable[[jax.Array], Any], points: jax.Array) -> Any:
        if len(points) * program.evaluated.largest <= HESSIAN_ELEMENTS:
            return jax.vmap(function)(points)
        return lax.map(function, points)

    def energy_at(z: jax.Array) -> jax.Array:
        return -program.log_followed(operands, z)

    def iterate(carry: tuple[Any, NewtonState]) -> tuple[Any, NewtonState]:
        count, (z, basis, *_) = carry
        points = z + NUDGE * jnp.pad(basis.T, ((1, 0), (0, 0)))
        energies, gradients = at_each(jax.value_and_grad(energy_at), points)
        energy, gradient = energies[0], gradients[0]
        hessian = (gradients[1:] - gradient) @ basis / NUDGE
        finite = jnp.isfinite(energy) & jnp.isfinite(hessian).all() & jnp.isfinite(gradient).all()

        diagonal = jnp.abs(jnp.diag(hessian))
        unit = jnp.where(diagonal > 0, lax.rsqrt(diagonal), 1.0)
        balanced = jnp.where(finite, unit[:, None] * hessian * unit, jnp.eye(program.size))
        eigenvalues, axes = jnp.linalg.eigh(balanced)
        basis = (basis * unit) @ axes * lax.rsqrt(jnp.maximum(jnp.abs(eigenvalues), FLAT))
        slope = gradient @ basis
        distance = slope @ slope

        step = -basis @ slope
        length = _line_search(lambda t: energy_at(z + t * step), energy, distance)
        # An eigenvalue near zero is inaccurate, so whiten once more before trusting it.
        settled = (distance < CONVERGED) & (
            (jnp.abs(eigenvalues).min() > 100 * NUDGE) | (count > 2)
        )
        finished = ~finite | settled | ((length == 0) & (distance >= CONVERGED))
        z = jnp.where(finished, z, z + length * step)
        energy = jnp.where(finite, energy, jnp.inf)
        return count + 1, NewtonState(z, basis, energy, distance, eigenvalues[0] > FLAT, finished)

    return lax.while_loop(lambda c: (c[0] < iterations) & ~c[1].finished, iterate, (0, state))[1]


def _line_search(
    energy_along: Callable[[jax.Array], jax.Array], energy: jax.Array, distance: jax.Array
) -> jax.Array:
    """Halve the step until it descends, or double it while it beats the quadratic's forecast."""

    def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        length, best_length, best, _ = carry
        value = energy_along(length)
        better = value < best
        steep = (length > 1) | (energy - value > 0.55 * distance)
        longer = better & (length >= 1) & (length < 2**DOUBLINGS) & steep
        shorter = ~better & (best_length == 0) & (length > 2.0**-HALVINGS)
        return (
            jnp.where(longer, 2 * length, length / 2),
            jnp.where(better, length, best_length),
            jnp.where(better, value, best),
            longer | shorter,
        )

    start: tuple[Any, ...] = (1.0, 0.0, energy, distance >= CONVERGED)
    return lax.while_loop(lambda c: c[3], attempt, start)[1]
