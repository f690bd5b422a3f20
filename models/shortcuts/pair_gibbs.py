"""A Gibbs sweep over pairs of weights, which moves them between their prior's components.

Given the rest, two weights have a mixture of bivariate Gaussians for their posterior, so they can
be drawn afresh. Moving two at once lets correlated inputs trade their weights.
"""

import jax
import jax.numpy as jnp
import numpy as np

from workbench.results import Array, Tensor


def partner_table(columns: Array) -> Array:
    """For each column, the cumulative chance of pairing with each other one: most if alike."""
    unit = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    chances = (unit.T @ unit) ** 4 + 0.02 / len(unit.T)
    np.fill_diagonal(chances, 0)
    cumulative = np.cumsum(chances, axis=1)
    return np.asarray(cumulative / np.maximum(cumulative[:, -1:], 1e-300))


def redraw_pairs(
    key: Tensor,
    w: Tensor,
    columns: Tensor,
    target: Tensor,
    prior: tuple[Tensor, ...],
    partners: Tensor,
) -> tuple[Tensor, Tensor]:
    """Redraw each weight with a partner. Return the weights and the log Hastings ratio.

    The likelihood is exp(-‖columns w - target‖² / 2). `prior` holds the mixture's weights, and its
    means and sds as (weight, component). The sweep runs either way, which makes it reversible.
    """
    size, (shares, means, sds) = len(w), prior
    count = len(shares)

    def log_density(w: Tensor) -> Tensor:
        parts = jnp.log(shares / sds) - ((w[:, None] - means) / sds) ** 2 / 2
        return jax.nn.logsumexp(parts, axis=1).sum() - jnp.sum((columns @ w - target) ** 2) / 2

    # A lone weight is paired with a spare one that no row depends on.
    rows = jnp.pad(columns.T, ((0, 1), (0, 0)))
    all_means = jnp.pad(means, ((0, 1), (0, 0)))
    all_sds = jnp.pad(sds, ((0, 1), (0, 0)), constant_values=1.0)
    log_shares = jnp.log(shares)[:, None] + jnp.log(shares)

    def redraw(
        state: tuple[Tensor, Tensor], step: tuple[Tensor, ...]
    ) -> tuple[tuple[Tensor, Tensor], None]:
        (w, residual), (i, j, chance, noise) = state, step
        a, b = rows[i], rows[j]
        rest = residual + a * w[i] + b * w[j]
        aa, ab, bb, a_rest, b_rest = a @ a, a @ b, b @ b, a @ rest, b @ rest
        # Axis 0 is i's component and axis 1 is j's. Each weight is its mean + its sd × a score.
        mean_i, mean_j, sd_i, sd_j = (
            all_means[i, :, None],
            all_means[j],
            all_sds[i, :, None],
            all_sds[j],
        )
        pull_i, pull_j = a_rest - aa * mean_i - ab * mean_j, b_rest - ab * mean_i - bb * mean_j
        # L L' is the scores' precision, and L' times their mean is `first` and `second`.
        l11 = jnp.sqrt(1 + aa * sd_i**2)
        l21 = ab * sd_i * sd_j / l11
        l22 = jnp.sqrt(jnp.maximum(1 + bb * sd_j**2 - l21**2, 1))
        first = sd_i * pull_i / l11
        second = (sd_j * pull_j - l21 * first) / l22
        fit = mean_i * (a_rest + pull_i) + mean_j * (b_rest + pull_j) + first**2 + second**2
        masses = jnp.cumsum(jax.nn.softmax((log_shares + fit / 2 - jnp.log(l11 * l22)).ravel()))
        chosen = jnp.minimum(jnp.sum(masses < chance), count**2 - 1)
        score_j = (second + noise[1]) / l22
        score_i = (first + noise[0] - l21 * score_j) / l11
        new_i = (mean_i + sd_i * score_i).ravel()[chosen]
        new_j = (mean_j + sd_j * score_j).ravel()[chosen]
        return (w.at[i].set(new_i).at[j].set(new_j), rest - a * new_i - b * new_j), None

    uniform_key, normal_key = jax.random.split(key)
    pairing, choosing, direction = jax.random.uniform(uniform_key, (3, size))
    order = jnp.where(direction[0] < 0.5, jnp.arange(size), jnp.arange(size)[::-1])
    others = jnp.sum(partners[order] <= pairing[:, None], axis=1)
    steps = order, others, choosing, jax.random.normal(normal_key, (size, 2))
    (moved, _), _ = jax.lax.scan(redraw, (jnp.pad(w, (0, 1)), target - columns @ w), steps)
    return moved[:size], log_density(w) - log_density(moved[:size])
