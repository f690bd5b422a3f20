"""The loops that stand in for library calls give the libraries' own results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.linalg import solve_triangular

from workbench import compat
from workbench.runtime import in_float64
from workbench.sampling.plain_loops import LOOPS

INDEX = np.array([3, 0, 3, -1, 9, 1])  # repeated, negative, and out of range
FUNCTIONS = {
    "a gather": lambda a: a[0][INDEX],
    "columns": lambda a: a[:, :, INDEX],
    "pairs": lambda a: a[1][INDEX, INDEX[::-1]],
    "along an axis": lambda a: jnp.take_along_axis(a[0], INDEX[:4, None], 1),
    "a clipped update": lambda a: a[0].at[INDEX].add(a[1, 0], mode="clip"),
    "a set": lambda a: a.at[:, INDEX[3:], 2].set(a[:, :3, 0] ** 2),
    "products": lambda a: jnp.einsum("bij,bkj->bki", a, a[:, :3]) + (a[0, :3] @ a[1].T),
    "a long product": lambda a: a.reshape(2, -1) @ a.reshape(-1, 2),
    "cholesky": lambda a: jnp.linalg.cholesky(a @ a.mT + jnp.eye(4)),
    "solves": lambda a: solve_triangular(a + 5, solve_triangular(a + 5, a, lower=True), trans="T"),
    "a unit solve": lambda a: solve_triangular(a[0], a[1, 0], unit_diagonal=True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@in_float64
def test_values_and_gradients_are_the_librarys_own(name):
    a = np.random.default_rng(0).normal(size=(2, 4, 4))
    function = jax.jit(jax.value_and_grad(lambda a: jnp.nansum(jnp.sin(FUNCTIONS[name](a)))))
    lowered = compat.lower_with(function.trace(a), LOOPS)
    if jax.default_backend() == "cpu":
        assert "stablehlo.scatter" not in lowered.as_text()
        assert "lapack" not in lowered.as_text()
    for found, expected in zip(lowered.compile()(a), function(a), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
