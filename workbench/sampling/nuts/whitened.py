"""The posterior as the loop sees it: a density of whitened coordinates u."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
from jax import lax

from workbench.results import Array
from workbench.sampling.nuts.state import Geometry, RunOptions
from workbench.sampling.target import Operands, Program

SMALL_MATRIX = 32  # rows


def log_student(u: jax.Array | Array) -> jax.Array:
    """A Student-t stand-in. It needs more degrees of freedom to stay close in more dimensions."""
    size = u.shape[-1]
    freedom = max(8, 2 * size)
    return -(freedom + size) / 2 * jnp.log1p(jnp.sum(u**2, axis=-1) / freedom)


@dataclass(frozen=True)
class Whitened:
    program: Program
    operands: Operands
    geometry: Geometry
    options: RunOptions

    def __post_init__(self) -> None:
        _ = self._diagonal  # computed here, outside the loop

    @property
    def follows_stand_in(self) -> jax.Array:
        student = self.program.suits_student and self.options.student
        return jnp.asarray(student | (self.program.stand_in is not None))

    def position(self, u: jax.Array) -> jax.Array:
        return self.geometry.centre + self._scaled(u, transposed=False)

    def log_density(self, u: jax.Array) -> jax.Array:
        return self.program.log_density(self.operands, self.position(u))

    def energy_and_gradient(self, u: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of the density that NUTS follows, which may be a stand-in."""

        def of_model(u: jax.Array) -> tuple[jax.Array, jax.Array]:
            followed = jax.value_and_grad(self.program.log_followed, argnums=1)
            log_density, gradient = followed(self.operands, self.position(u))
            return -log_density, -self._scaled(gradient, transposed=True)

        if not self.program.suits_student:
            return of_model(u)
        of_student = jax.value_and_grad(lambda u: -log_student(u))
        return lax.cond(self.options.student, of_student, of_model, u)

    @cached_property
    def _diagonal(self) -> tuple[jax.Array, jax.Array]:
        """The scale's diagonal, and whether that is all of it."""
        scale = self.geometry.scale
        diagonal = jnp.diag(scale) if self.program.dense else scale
        return diagonal, jnp.count_nonzero(scale) == jnp.count_nonzero(diagonal)

    def _scaled(self, vector: jax.Array, *, transposed: bool) -> jax.Array:
        """A large matrix is skipped while only its diagonal is used."""
        scale, (diagonal, is_diagonal) = self.geometry.scale, self._diagonal

        def in_full() -> jax.Array:
            return vector @ scale if transposed else scale @ vector

        if not self.program.dense:
            return diagonal * vector
        if self.program.size <= SMALL_MATRIX:
            return in_full()
        return lax.cond(is_diagonal, lambda: diagonal * vector, in_full)
