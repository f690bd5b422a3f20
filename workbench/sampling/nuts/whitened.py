"""The posterior as the loop sees it: a density of whitened coordinates u."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
from jax import lax

from workbench.sampling.nuts.state import Geometry, RunOptions
from workbench.sampling.nuts.student import bent, log_student
from workbench.sampling.target import Operands, Program

SMALL_MATRIX = 32  # rows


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
        return self._unwhitened(bent(u, self.geometry.bend)[0] if self.geometry.bend.size else u)

    def log_bend(self, u: jax.Array) -> jax.Array | float:
        """The log Jacobian of the bend."""
        return bent(u, self.geometry.bend)[1] if self.geometry.bend.size else 0.0

    def log_density(self, u: jax.Array) -> jax.Array:
        return self.program.log_density(self.operands, self.position(u))

    def energy_and_gradient(self, u: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of the density that NUTS follows, which may be a stand-in."""

        def of_model(u: jax.Array) -> tuple[jax.Array, jax.Array]:
            followed = jax.value_and_grad(self.program.log_followed, argnums=1)
            # Only a Student-t is bent.
            log_density, gradient = followed(self.operands, self._unwhitened(u))
            return -log_density, -self._scaled(gradient, transposed=True)

        if not self.program.suits_student:
            return of_model(u)
        of_student = jax.value_and_grad(lambda u: -log_student(u))
        return lax.cond(self.options.student, of_student, of_model, u)

    def _unwhitened(self, u: jax.Array) -> jax.Array:
        return self.geometry.centre + self._scaled(u, transposed=False)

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
